"""The time to the first result. Each time is from a fresh process."""

import contextlib
import os
from collections.abc import Iterator, Sequence

from contender import HOTFUSE, Contender, Places, run_tool
from measure import TURN_SECONDS, Trial, empty_caches, noting_failure
from results import Bound, Result, Series
from workloads import FIRST_EPOCH, FIRST_STEP

# The peers' forms that are timed cold. A first epoch must also beat those of OTHER_FORMS.
FORMS = [("jax", "jit")]
OTHER_FORMS = [("jax", "scan"), ("numpy", "eager"), ("torch", "eager"), ("torch", "compile")]


class Starts:
    """The ways to start a workload, beside the peers."""

    def __init__(self, trial: Trial, peers: Sequence[str], with_bundle: bool) -> None:
        self._trial = trial
        self._bundle = trial.places.scratch / "workload.hfb" if with_bundle else None
        self._is_epoch = trial.workload.name == FIRST_EPOCH
        forms = FORMS + OTHER_FORMS if self._is_epoch else FORMS
        self._cold_peers = [Series(*form) for form in forms if form[0] in peers]
        self._warm_peers = [Series(*form) for form in FORMS if form[0] in peers]
        self._ours = {
            start: Series(HOTFUSE, trial.form) for start in ("cold", "wait", "warm", "bundled")
        }

    def measure(self, rounds: int) -> list[Result]:
        if self._bundle:
            with noting_failure(self._ours["bundled"]):
                self._make_bundle()
        for number in range(rounds):
            self._take_turns(number)
        workload = self._trial.workload
        sooner = workload.first_result
        assert sooner is not None
        cold, wait, warm, bundled = self._ours.values()
        cold_jax = [s for s in self._cold_peers if (s.system, s.form) in FORMS]
        results = [
            Result(workload, "cold", [cold, *self._cold_peers], sooner.cold),
            Result(workload, "cold, all compiled", [wait, *cold_jax], sooner.compiled),
            Result(workload, "warm", [warm, *self._warm_peers], sooner.warm),
        ]
        if self._bundle:
            results.append(Result(workload, "bundled", [bundled, *self._warm_peers], sooner.warm))
        return results

    def _make_bundle(self) -> None:
        trial = self._trial
        target = os.environ.get("HOTFUSE_CPU_TARGET", "host")
        with empty_caches(trial.places) as places:
            record = [places.command, "precompile", "--target", target, "-o", self._bundle]
            request = " ".join(map(str, trial.load_request(trial.form)))
            run_tool([*record, "--", places.program, "--serve"], places, f"{request}\n")

    def _take_turns(self, round_number: int) -> None:
        """A warm process has the cache that a cold one left, in the default mode."""
        lasting, ours = self._trial.places, self._ours
        with empty_caches(lasting) as places:
            for series in (ours["cold"], ours["warm"]):
                self._time(series, places)
        with empty_caches(lasting, HOTFUSE_COMPILE="wait") as places:
            self._time(ours["wait"], places)
        if self._bundle:
            bundled = {"HOTFUSE_COMPILE": "forbid", "HOTFUSE_BUNDLE": str(self._bundle)}
            with empty_caches(lasting, **bundled) as places:
                self._time(ours["bundled"], places)
        for cold in self._cold_peers:
            if not cold.is_due(round_number):
                continue
            warm = [s for s in self._warm_peers if s.label == cold.label]
            with empty_caches(lasting) as places:
                for series in (cold, *warm):
                    self._time(series, places)

    def _time(self, series: Series, places: Places) -> None:
        if series.problem:
            return
        with noting_failure(series), contextlib.closing(Contender(series.system, places)) as fresh:
            series.seconds.append(self._trial.load(fresh, series))
            if self._is_epoch and series.system == HOTFUSE:
                series.later_seconds.append(float(fresh.ask("time", series.form, TURN_SECONDS)[0]))


def find(results: Sequence[Result], name: str, start: str) -> Result | None:
    return next((r for r in results if (r.workload.name, r.start) == (name, start)), None)


def epoch_bounds(results: Sequence[Result]) -> Iterator[Bound]:
    """A first epoch may cost what a later one does, plus what the first step is allowed."""
    for start in ("warm", "bundled"):
        epoch, step = find(results, FIRST_EPOCH, start), find(results, FIRST_STEP, start)
        jax = step.fastest_peer() if step else None
        if epoch and not epoch.series[0].problem and step and step.target and jax:
            later, allowed = epoch.series[0].later_median * 1e3, jax.median / step.target * 1e3
            yield Bound(
                f"{FIRST_EPOCH}, {start}: the first epoch (a later one takes {later:.3g} ms)",
                epoch.series[0].median * 1e3,
                later + allowed,
                "ms",
            )
