"""Times Hotfuse beside JAX, PyTorch, Numba and NumPy, after checking that their answers agree.

The exit status is 1 if an answer is wrong or Hotfuse fails. docs/performance.md gives the method.
"""

import argparse
import contextlib
import dataclasses
import importlib.util
import json
import os
import re
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import report
from contender import FROM_PYTHON, HOTFUSE, PEERS, Contender, ContenderError, Places
from first_result import Starts, epoch_bounds, find
from gpu_compile import beside_vendors, to_cubin
from machine import AVX2, describe_machine, keep_cpus, kept_busy, measure_limits
from measure import Trial, started
from memory import memory_bounds
from results import Bound, Result
from sweeps import SWEEPS
from workloads import FIRST_EPOCH, FIRST_STEP, WORKLOADS, Sooner, Workload

FIRST_RESULT_ROUNDS = 5
CPU_PEERS = ("numba", "numpy")


def workloads_named(name: str) -> list[Workload]:
    found = [w for w in WORKLOADS + SWEEPS if f"{w.name}/".startswith(f"{name}/")]
    if not found:
        names = ", ".join(dict.fromkeys([w.name for w in WORKLOADS] + [w.family for w in SWEEPS]))
        raise argparse.ArgumentTypeError(f"'{name}' is not one of {names}")
    return found


def peers_named(text: str) -> list[str]:
    names = [] if text == "none" else text.split(",")
    for name in names:
        if name not in PEERS:
            raise argparse.ArgumentTypeError(f"'{name}' is not one of {', '.join(PEERS)}, none")
    return names


def device_named(text: str) -> str:
    if not re.fullmatch(r"cpu|(cuda|hip):\d+", text):
        raise argparse.ArgumentTypeError(f"'{text}' is not cpu, cuda:N or hip:N")
    return text


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    build = Path(__file__).resolve().parent.parent / "build"
    add(
        "workloads", nargs="*", type=workloads_named, help="such as chain/256, or sweep (the named)"
    )
    add("--peers", type=peers_named, help="some of jax,torch,numba,numpy, or none (all there)")
    add("--device", type=device_named, default="cpu", help="cpu, cuda:N or hip:N, for all (cpu)")
    add("--only", choices=["steady", "first"], help="the steady state, or the first result")
    add("--rounds", type=int, default=15, metavar="N", help="turns for each contender (15)")
    add("--json", type=Path, metavar="FILE", help="also write every time and verdict here")
    add("--plots", type=Path, metavar="DIR", help="also draw the results here")
    add("--cpus", type=int, metavar="N", help="use only so many CPUs (all)")
    add("--avx2", action="store_true", help="keep every contender from AVX-512")
    add("--busy", action="store_true", help="keep each CPU busy with another process")
    add("--build", type=Path, default=build, metavar="DIR", help="the build folder (build)")
    arguments = parser.parse_args()

    arguments.build = arguments.build.resolve()
    if not (program := arguments.build / "bench" / "workloads").is_file():
        parser.error(f"there is no {program}; build with -DHOTFUSE_BUILD_BENCHMARKS=ON")
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    if arguments.cpus is not None and arguments.cpus < 1:
        parser.error("--cpus must be at least 1")
    for path in arguments.json, arguments.plots:
        if path and not path.parent.is_dir():
            parser.error(f"there is no folder {path.parent}")
    arguments.workloads = [w for group in arguments.workloads for w in group] or WORKLOADS
    names = [workload.name for workload in arguments.workloads]
    if FIRST_EPOCH in names and FIRST_STEP not in names:  # The epoch's target is set by the step's.
        arguments.workloads = arguments.workloads + workloads_named(FIRST_STEP)
    if arguments.only:
        is_first = arguments.only == "first"
        arguments.workloads = [
            w for w in arguments.workloads if (w.first_result if is_first else w.steady)
        ]
        if not arguments.workloads:
            parser.error(f"--only {arguments.only} leaves none of these workloads")
    if arguments.device != "cpu":
        if any(workload.inputs for workload in arguments.workloads):
            parser.error("of the sweeps, only those of networks run on a GPU")
        if set(CPU_PEERS) & set(arguments.peers or []):
            parser.error("Numba's and NumPy's workloads are written for the CPU")
        # The targets for speed are the CPU's.
        arguments.workloads = [
            dataclasses.replace(
                w,
                target=None,
                first_result=w.first_result and Sooner(),
                interpreted=False,
                gpu_compile=False,
            )
            for w in arguments.workloads
        ]
    return arguments


def version_of(contender: Contender) -> str:
    try:
        return " ".join(contender.ask("version"))
    except ContenderError as error:
        return f"FAILED ({error})"


def measure_all(
    arguments: argparse.Namespace,
    contenders: Sequence[Contender],
    from_python: Contender,
    places: Places,
) -> Iterator[Result]:
    peers = [contender.system for contender in contenders[1:]]
    rounds = min(arguments.rounds, FIRST_RESULT_ROUNDS)
    for workload in arguments.workloads:
        ours = from_python if workload.inputs else contenders[0]
        trial = Trial(workload, ours, places)
        if arguments.only != "first" and workload.steady:
            yield trial.steady([ours, *contenders[1:]], arguments.rounds)
        if arguments.only == "steady" or not workload.first_result:
            continue
        starts = Starts(trial, peers, with_bundle=arguments.device == "cpu").measure(rounds)
        yield from starts
        if workload.interpreted:
            yield trial.interpreted("numpy" in peers, rounds)
        if workload.gpu_compile:
            yield from beside_vendors(workload, places, rounds)
            if workload.name == FIRST_STEP:
                yield to_cubin(workload, starts[0].series[1:], places, rounds)


def measure_bounds(results: Sequence[Result], places: Places) -> list[Bound]:
    cold_epoch = find(results, FIRST_EPOCH, "cold")
    if not cold_epoch or not cold_epoch.target:
        return []
    return [*epoch_bounds(results), *memory_bounds(places, len(cold_epoch.series[0].seconds) or 1)]


def main() -> int:
    arguments = parse_arguments()
    os.environ["HOTFUSE_DEVICE"] = arguments.device  # The peers follow it too.
    on_cpu = arguments.device == "cpu"
    if arguments.cpus:
        keep_cpus(arguments.cpus)
    peers = arguments.peers
    absent = {}
    if peers is None:
        wanted = [peer for peer in PEERS if on_cpu or peer not in CPU_PEERS]
        peers = [peer for peer in wanted if importlib.util.find_spec(peer)]
        absent = {peer: "is not installed" for peer in wanted if peer not in peers}

    results = []
    with contextlib.ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="hotfuse-bench-")))
        caches = arguments.build / "bench" / "caches"
        caches.mkdir(exist_ok=True)
        # The steady state is that of compiled code, and so are the answers that are checked for it.
        settings = {"HOTFUSE_COMPILE": "wait"}
        places = Places(arguments.build, scratch, caches, settings, AVX2 if arguments.avx2 else {})
        contenders = stack.enter_context(
            started(peers, places, on_cpu and arguments.only != "first")
        )
        from_python = stack.enter_context(contextlib.closing(Contender(FROM_PYTHON, places)))
        versions = {contender.system: version_of(contender) for contender in contenders} | absent
        limits = measure_limits(places) if on_cpu else None
        if arguments.busy:
            stack.enter_context(kept_busy())
        conditions = [f"--{flag}" for flag in ("avx2", "busy") if getattr(arguments, flag)]
        print(f"{describe_machine()}; on {arguments.device}", *conditions, limits or "")
        print(", ".join(f"{system} {version}" for system, version in versions.items()), flush=True)
        for result in measure_all(arguments, contenders, from_python, places):
            results.append(result)
            print(f"\n{report.details(result)}", flush=True)
        bounds = measure_bounds(results, places)

    print(f"\n{report.summary(results, bounds, limits)}")
    if arguments.json:
        document = {
            "machine": describe_machine(),
            "device": arguments.device,
            "conditions": conditions,
            "limits": limits and dataclasses.asdict(limits),
            "versions": versions,
            "results": [report.as_json(result, limits) for result in results],
            "bounds": [{**dataclasses.asdict(bound), "met": bound.met} for bound in bounds],
        }
        arguments.json.write_text(json.dumps(document, indent=1) + "\n")
    if arguments.plots:
        importlib.import_module("plots").write_plots(
            results, arguments.plots
        )  # It needs matplotlib.
    series = [series for result in results for series in result.series]
    return int(any(s.disagreement or (s.failure and s.system == HOTFUSE) for s in series))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except ContenderError as error:
        sys.exit(f"run.py: Hotfuse failed: {error}")
