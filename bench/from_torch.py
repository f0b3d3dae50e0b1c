"""Training PyTorch modules with Hotfuse and with Inductor: the first step, and a steady one.

Each form starts in a fresh process with empty caches, and again with what that left. The warm
processes then take turns, by run.py's method. A process's first losses are checked against eager
PyTorch in float64 before its times count. The exit status is 1 if Hotfuse is wrong or fails.
"""

import argparse
import contextlib
import dataclasses
import json
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import report
from contender import HOTFUSE, Contender, Places
from machine import describe_machine
from measure import TURN_SECONDS, empty, noting_failure
from peer import load_arrays
from references import Array
from results import Result, Series
from workloads import LEVEL, Workload

SERVER = "models"  # As a contender, peer_models.py.
CHECKED_STEP = 12
COLD_TARGET, WHOLE_TARGET = 5, 4

INDUCTOR = ["inductor/compile", "inductor/compile+cpp"]
WHOLE_INDUCTOR = ["inductor/whole", "inductor/whole+cpp"]
FORMS = {
    "mlp": ["hotfuse/compile", "hotfuse/whole", *INDUCTOR, *WHOLE_INDUCTOR],
    "transformer_block": ["hotfuse/compile", "hotfuse/whole", *INDUCTOR],
}


def batch_of(model: str) -> list[Array]:
    """One batch, so that a call is one step."""
    random = np.random.default_rng(0)
    if model == "mlp":
        x = random.standard_normal((1, 500, 2))
        return [x, np.sin(x[..., :1] * x[..., 1:])]
    return list(random.standard_normal((2, 1, 8, 64, 128)))


class Race:
    """All the forms of one model."""

    def __init__(self, model: str, forms: Sequence[str], places: Places) -> None:
        self._forms, self._places = forms, places
        self._expected: list[Array] = []
        self.workload = Workload(model, lambda: self._expected, 1e-4, 0, calls=CHECKED_STEP)
        self.series: dict[tuple[str, str], list[Series]] = {}
        self._write_inputs(np.float64)
        with contextlib.closing(Contender(SERVER, places)) as eager:
            _, self._expected = self._load(eager, "eager")
        self._write_inputs(np.float32)

    def run(self, starts: int, rounds: int) -> None:
        with contextlib.ExitStack() as stack:
            for form in self._forms:
                self._start(form, "cold").close()
            for _ in range(starts - 1):
                for form in self._forms:
                    self._start(form, "warm").close()
            turns = []
            for form in self._forms:
                for tuned in (False, True):
                    contender = self._start(form, "steady" if tuned else "warm", tuned)
                    stack.callback(contender.close)
                    turns.append((form, contender))
            for done in range(rounds):
                for form, contender in turns[:: -1 if done % 2 else 1]:
                    self._time(form, contender)

    def result(self, start: str, forms: Sequence[str], target: float | None) -> Result:
        """The first of `forms` is Hotfuse's. Like a peer, it counts with its better malloc."""
        ours, *peers = (self.series.get((start, form), []) for form in forms)
        ours.sort(key=lambda series: -1 if series.problem else series.median)
        return Result(self.workload, start, [*ours, *(s for each in peers for s in each)], target)

    def _write_inputs(self, dtype: type) -> None:
        empty(self._places.scratch / "inputs")
        for index, array in enumerate(batch_of(self.workload.name)):
            np.save(self._places.scratch / "inputs" / f"{index}.npy", array.astype(dtype))

    def _load(self, contender: Contender, form: str) -> tuple[float, list[Array]]:
        empty(self._places.scratch / "outputs")
        (seconds,) = contender.ask("load", self.workload.name, form, self.workload.calls)
        return float(seconds), load_arrays(self._places.scratch / "outputs")

    def _series(self, start: str, form: str, tuned: bool) -> Series:
        known = self.series.setdefault((start, form), [])
        if not any(series.tuned_malloc == tuned for series in known):
            system, name = form.split("/")
            known.append(Series(system, name, tuned))
        return next(series for series in known if series.tuned_malloc == tuned)

    def _start(self, form: str, start: str, tuned: bool = False) -> Contender:
        caches = self._places.caches / self.workload.name / form
        caches.mkdir(parents=True, exist_ok=True)
        # Inductor keeps its precompiled headers in the temporary folder.
        settings = {**self._places.settings, "TMPDIR": str(caches)}
        places = dataclasses.replace(self._places, caches=caches, settings=settings)
        contender = Contender(SERVER, places, tuned)
        series = self._series(start, form, tuned)
        with noting_failure(series):
            seconds, outputs = self._load(contender, form)
            series.disagreement = self.workload.disagreement(outputs, self.workload.reference())
            if start != "steady":
                series.seconds.append(seconds)
        if series.problem:
            self._series("steady", form, tuned).failure = series.problem
        return contender

    def _time(self, form: str, contender: Contender) -> None:
        series = self._series("steady", form, contender.tuned_malloc)
        if not series.problem:
            with noting_failure(series):
                series.seconds.append(float(contender.ask("time", form, 2 * TURN_SECONDS)[0]))


def results_of(race: Race) -> Iterator[Result]:
    compiled = ["hotfuse/compile", *INDUCTOR]
    yield race.result("cold", compiled, COLD_TARGET)
    yield race.result("warm", compiled, round(1 / LEVEL, 2))
    yield race.result("steady", compiled, None)
    name = race.workload.name
    race.workload = dataclasses.replace(race.workload, name=f"{name}, whole step")
    whole = ["hotfuse/whole", *INDUCTOR, *WHOLE_INDUCTOR]
    yield race.result("cold", whole, None)
    yield race.result("warm", whole, None)
    yield race.result("steady", whole, WHOLE_TARGET if name == "mlp" else None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    build = Path(__file__).resolve().parent.parent / "build"
    parser.add_argument("--model", choices=list(FORMS), help="only this one")
    parser.add_argument("--build", type=Path, default=build, help="the build folder (build)")
    parser.add_argument("--rounds", type=int, default=15, help="turns for each process (15)")
    parser.add_argument("--starts", type=int, default=3, help="warm starts of each form (3)")
    parser.add_argument("--json", type=Path, help="a file for the results")
    arguments = parser.parse_args()
    build = arguments.build.resolve()
    if not (build / "python").is_dir():
        parser.error("build with -DHOTFUSE_BUILD_PYTHON=ON")

    print(describe_machine())
    results = []
    (build / "bench").mkdir(exist_ok=True)
    # On a real disk, where /tmp is in memory.
    with tempfile.TemporaryDirectory(dir=build / "bench") as scratch:
        # With pip's bytecode, nothing that a first step imports is parsed on its time.
        places = Places(build, Path(scratch), Path(scratch), {"PYTHONPYCACHEPREFIX": ""})
        for model in [arguments.model] if arguments.model else FORMS:
            race = Race(model, FORMS[model], places)
            race.run(arguments.starts, max(arguments.rounds, 1))
            for result in results_of(race):
                print(f"\n{report.details(result)}", flush=True)
                results.append(result)
    print(f"\n{report.summary(results, [], None)}")
    if arguments.json:
        arguments.json.write_text(json.dumps([report.as_json(r, None) for r in results], indent=1))
    series = [each for result in results for each in result.series]
    sys.exit(any(each.problem for each in series if each.system == HOTFUSE))


if __name__ == "__main__":
    main()
