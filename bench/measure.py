"""The two measurements: the steady state, and the time to the first result.

In both, an answer is checked before its time counts, and the contenders take turns.
"""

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


class Trial:
    """A workload, with its inputs on disk and the answer that they should give."""

    def __init__(self, workload: Workload, hotfuse: Contender, places: Places) -> None:
        self._workload = workload
        self._places = places
        empty(places.scratch / "inputs")
        hotfuse.ask("inputs", workload.name)
        self._forms = hotfuse.ask("forms", workload.name)
        inputs = load_arrays(places.scratch / "inputs")
        self._dtype = inputs[0].dtype
        self._expected = workload.reference(*(array.astype(np.float64) for array in inputs))

    def steady(self, contenders: Sequence[Contender], rounds: int) -> Result:
        """The first contender is Hotfuse."""
        result = Result(self._workload, "steady", [])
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

    def first_result(self, with_jax: bool, rounds: int) -> list[Result]:
        """Each time is from a fresh process. A warm one has the cache that a cold one left."""
        forms = [(HOTFUSE, self._forms[0])] + ([("jax", "jit")] if with_jax else [])
        cold, warm = (
            Result(self._workload, start, [Series(*form) for form in forms])
            for start in ("cold", "warm")
        )
        for _ in range(rounds):
            # Beside the lasting caches, so as to be on a real disk where /tmp is in memory.
            with tempfile.TemporaryDirectory(dir=self._places.caches) as caches:
                places = dataclasses.replace(self._places, caches=Path(caches))
                for series in cold.series + warm.series:
                    if not series.problem:
                        self._time_first_call(series, places)
        return [cold, warm]

    def _load_forms(self, contender: Contender) -> Iterator[tuple[Contender, Series]]:
        try:
            forms = contender.ask("forms", self._workload.name)
        except ContenderError as error:
            series = Series(contender.system, "itself", contender.tuned_malloc, failure=str(error))
            yield contender, series
            return
        for form in forms:
            series = Series(contender.system, form, contender.tuned_malloc)
            with noting_failure(series):
                self._load(contender, series)
            yield contender, series

    def _load(self, contender: Contender, series: Series) -> list[str]:
        folder = self._places.scratch / "outputs"
        empty(folder)
        reply = contender.ask("load", self._workload.name, series.form, self._workload.calls)
        outputs = load_arrays(folder)
        series.disagreement = self._workload.disagreement(outputs, self._expected)
        if others := {output.dtype for output in outputs} - {self._dtype}:
            series.disagreement = f"it gave {others.pop()}, not {self._dtype}"
        return reply

    def _time(self, contender: Contender, series: Series) -> None:
        with noting_failure(series):
            seconds, *launches = contender.ask("time", series.form, TURN_SECONDS)
            series.seconds.append(float(seconds) / self._workload.steps)
            if launches:
                series.launches = float(launches[0]) / self._workload.steps

    def _time_first_call(self, series: Series, places: Places) -> None:
        with noting_failure(series), contextlib.closing(Contender(series.system, places)) as fresh:
            seconds, *compiles = self._load(fresh, series)
            series.seconds.append(float(seconds))
            if compiles:
                series.compiles = max(series.compiles or 0, int(compiles[0]))
