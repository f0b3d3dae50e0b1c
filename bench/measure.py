"""A workload's steady state. An answer is checked before its time counts, and all take turns."""

import contextlib
import dataclasses
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from contender import HOTFUSE, Contender, ContenderError, Places
from peer import load_arrays
from results import Result, Series
from workloads import Workload

TURN_SECONDS = 0.05

# A peer that is so many times slower than the fastest, after so many rounds, sits out the rest.
HOPELESS_RATIO = 3
HOPELESS_ROUNDS = 3


def empty(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()


@contextlib.contextmanager
def noting_failure(series: Series) -> Iterator[None]:
    try:
        yield
    except ContenderError as error:
        series.failure = str(error)


@contextlib.contextmanager
def empty_caches(places: Places, **settings: str) -> Iterator[Places]:
    # Beside the lasting caches, so as to be on a real disk where /tmp is in memory.
    with tempfile.TemporaryDirectory(dir=places.caches) as caches:
        yield dataclasses.replace(places, caches=Path(caches), settings=settings)


@contextlib.contextmanager
def started(peers: Sequence[str], places: Places, on_cpu: bool = True) -> Iterator[list[Contender]]:
    """Hotfuse, and then each peer. On the CPU a peer comes twice, the second with malloc tuned."""
    mallocs = (False, True) if on_cpu else (False,)
    starts = [(HOTFUSE, False), *((peer, tuned) for peer in peers for tuned in mallocs)]
    with contextlib.ExitStack() as stack:
        yield [
            stack.enter_context(contextlib.closing(Contender(system, places, tuned)))
            for system, tuned in starts
        ]


class Trial:
    """A workload, with its inputs on disk and the answer that they should give."""

    def __init__(self, workload: Workload, hotfuse: Contender, places: Places) -> None:
        self.workload = workload
        self.places = places
        empty(places.scratch / "inputs")
        if workload.inputs:
            for index, array in enumerate(workload.inputs()):
                np.save(places.scratch / "inputs" / f"{index}.npy", array)
        else:
            hotfuse.ask("inputs", workload.name)
        self.form = hotfuse.ask("forms", workload.name)[0]  # The one of Hotfuse's that is judged.
        inputs = load_arrays(places.scratch / "inputs")
        self._dtype = inputs[0].dtype
        self._expected = workload.reference(*(array.astype(np.float64) for array in inputs))
        self._cost = workload.cost and workload.cost(inputs, self._expected)

    def steady(self, contenders: Sequence[Contender], rounds: int) -> Result:
        """The first contender is Hotfuse."""
        result = Result(self.workload, "steady", [], self.workload.target, self._cost)
        turns = [turn for contender in contenders for turn in self._load_forms(contender)]
        result.series = [series for _, series in turns]
        for done in range(rounds):
            if done == HOPELESS_ROUNDS and (fastest := result.fastest_peer()):
                limit = HOPELESS_RATIO * fastest.median
                turns = [
                    (contender, series)
                    for contender, series in turns
                    if series.system == HOTFUSE or min(series.seconds, default=0) < limit
                ]
            # Back and forth, so that nobody always follows the same one.
            for contender, series in turns[:: -1 if done % 2 else 1]:
                if not series.problem:
                    self._time(contender, series)
        for contender in contenders:
            with contextlib.suppress(ContenderError):  # A dead one has nothing to clear.
                contender.ask("clear")
        return result

    def interpreted(self, with_numpy: bool, rounds: int) -> Result:
        """The steady state with no compiled code, beside NumPy."""
        with (
            empty_caches(self.places, HOTFUSE_COMPILE="off") as places,
            started(["numpy"] if with_numpy else [], places) as contenders,
        ):
            series = self.steady(contenders, rounds).series
        return Result(self.workload, "interpreted", series, target=1)

    def load_request(self, form: str) -> tuple[object, ...]:
        return "load", self.workload.name, form, self.workload.calls

    def load(self, contender: Contender, series: Series) -> float:
        """Checks the answer, and returns the seconds that the first call took."""
        folder = self.places.scratch / "outputs"
        empty(folder)
        seconds, *counts = contender.ask(*self.load_request(series.form))
        outputs = load_arrays(folder)
        series.disagreement = self.workload.disagreement(outputs, self._expected)
        if others := {output.dtype for output in outputs} - {self._dtype}:
            series.disagreement = f"it gave {others.pop()}, not {self._dtype}"
        if counts:
            series.compiles = max(series.compiles or 0, int(counts[0]))
            series.interpreted = max(series.interpreted or 0, int(counts[1]))
        return float(seconds)

    def _load_forms(self, contender: Contender) -> Iterator[tuple[Contender, Series]]:
        try:
            forms = contender.ask("forms", self.workload.name)
        except ContenderError as error:
            series = Series(contender.system, "itself", contender.tuned_malloc, failure=str(error))
            yield contender, series
            return
        for form in forms:
            series = Series(contender.system, form, contender.tuned_malloc)
            with noting_failure(series):
                self.load(contender, series)
            yield contender, series

    def _time(self, contender: Contender, series: Series) -> None:
        with noting_failure(series):
            seconds, *launches = contender.ask("time", series.form, TURN_SECONDS)
            series.seconds.append(float(seconds) / self.workload.steps)
            if launches:
                series.launches = float(launches[0]) / self.workload.steps
