"""What calling Hotfuse from Python costs: a small call, a step of mlp_adam, and the import.

The method is run.py's. The exit status is 1 if an answer is wrong or Hotfuse fails.
"""

import argparse
import contextlib
import importlib.util
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import references
import report
from contender import FROM_PYTHON, Contender, Places, environment
from machine import describe_machine
from measure import Trial, started
from results import Bound, Result, time_ratio
from run import workloads_named
from workloads import Workload

SMALL_CALL = Workload("chain/16", references.chain, 1e-5, 1e-5)
TIMES_THE_FASTEST_PEER = 3
TIMES_CPP = 1.4


def measure(workload: Workload, peers: list[str], places: Places, rounds: int) -> Result:
    """The first series is from C++, and the second from Python."""
    with (
        started(peers, places) as (cpp, *others),
        contextlib.closing(Contender(FROM_PYTHON, places)) as ours,
    ):
        result = Trial(workload, cpp, places).steady([cpp, ours, *others], rounds)
    # The other forms return no new array, or make no call for each step.
    result.series = [series for series in result.series if series.form not in ("donating", "scan")]
    print(f"\n{report.details(result)}", flush=True)
    if any(series.problem for series in result.series[:2]):
        sys.exit(1)
    return result


def import_milliseconds(module: str, places: Places, rounds: int) -> float:
    source = (
        f"import time; t = time.perf_counter(); import {module}; print(time.perf_counter() - t)"
    )
    command = [sys.executable, "-c", source]
    times = [
        float(subprocess.check_output(command, env=environment(places))) for _ in range(rounds)
    ]
    return 1e3 * statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    build = Path(__file__).resolve().parent.parent / "build"
    parser.add_argument("--build", type=Path, default=build, help="the build folder (build)")
    parser.add_argument("--rounds", type=int, default=15, help="turns for each contender (15)")
    arguments = parser.parse_args()
    build, rounds = arguments.build.resolve(), max(arguments.rounds, 1)
    if not (build / "python").is_dir() or not (build / "bench" / "workloads").is_file():
        parser.error("build with -DHOTFUSE_BUILD_PYTHON=ON and -DHOTFUSE_BUILD_BENCHMARKS=ON")

    print(describe_machine())
    with tempfile.TemporaryDirectory(prefix="hotfuse-bench-") as scratch:
        settings = {"HOTFUSE_COMPILE": "wait", "HOTFUSE_DEVICE": "cpu"}
        places = Places(build, Path(scratch), Path(scratch), settings)
        peers = [peer for peer in ("jax", "torch") if importlib.util.find_spec(peer)]
        _, small, *others = measure(SMALL_CALL, peers, places, rounds).series
        cpp, step = measure(workloads_named("mlp_adam")[0], [], places, rounds).series
        ours, numpy = (import_milliseconds(name, places, rounds) for name in ("hotfuse", "numpy"))

    bounds = [
        Bound("A step of mlp_adam", time_ratio(step, cpp), TIMES_CPP, "times that from C++"),
        Bound("import hotfuse, beside import numpy", ours, numpy, "ms"),
    ]
    if timed := [series for series in others if not series.problem]:
        peer = min(timed, key=lambda series: series.median)
        ratio, limit = time_ratio(small, peer), 1 / TIMES_THE_FASTEST_PEER
        bounds.append(Bound("The small call", ratio, limit, f"times that of {peer.label}"))
    print("", *map(report.describe_bound, bounds), sep="\n")


if __name__ == "__main__":
    main()
