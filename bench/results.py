"""What was measured, and the verdicts that follow from it."""

import statistics
from dataclasses import dataclass, field

from contender import HOTFUSE
from workloads import LEVEL, Workload


@dataclass
class Series:
    """The times of one form in one process."""

    system: str
    form: str
    tuned_malloc: bool = False
    seconds: list[float] = field(default_factory=list)  # Of a step, for each round.
    launches: float | None = None  # In a step.
    compiles: int | None = None  # Before the first result.
    failure: str | None = None  # Why it could not run.
    disagreement: str | None = None  # How its answer was wrong.

    @property
    def label(self) -> str:
        return f"{self.system} {self.form}" + (", tuned malloc" if self.tuned_malloc else "")

    @property
    def problem(self) -> str | None:
        if self.disagreement:
            return f"WRONG ANSWER: {self.disagreement}"
        return f"FAILED: {self.failure}" if self.failure else None

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    @property
    def quartiles(self) -> tuple[float, float]:
        if len(self.seconds) < 2:
            return self.median, self.median
        low, _, high = statistics.quantiles(self.seconds, method="inclusive")
        return low, high


def time_ratio(series: Series, base: Series) -> float:
    """The median ratio of two times from one round, which a drift in the machine's speed spares."""
    return statistics.median(a / b for a, b in zip(series.seconds, base.seconds, strict=False))


@dataclass
class Verdict:
    """A field is None where there is no such bar, or nothing to compare with."""

    fastest_peer: str | None = None
    speedup: float | None = None
    level: bool | None = None
    target: float | None = None
    target_met: bool | None = None
    launches_met: bool | None = None
    over_by_hand: float | None = None
    by_hand_met: bool | None = None


@dataclass
class Result:
    workload: Workload
    start: str  # "steady", or for the time to the first result, "cold" or "warm".
    series: list[Series]  # The first is the form of Hotfuse's that is judged.

    @property
    def title(self) -> str:
        return self.workload.name + ("" if self.start == "steady" else f", {self.start} start")

    def fastest_peer(self) -> Series | None:
        timed = [s for s in self.series if s.system != HOTFUSE and s.seconds and not s.problem]
        return min(timed, key=lambda series: series.median, default=None)

    def verdict(self) -> Verdict:
        workload, ours, peer = self.workload, self.series[0], self.fastest_peer()
        verdict = Verdict(target=workload.target)
        if self.start != "steady" and workload.first_result:
            verdict.target = workload.first_result[self.start == "warm"] or None
        if ours.problem:
            return verdict
        if peer:
            verdict.fastest_peer = peer.label
            verdict.speedup = time_ratio(peer, ours)
            if self.start == "steady":
                verdict.level = verdict.speedup >= 1 / LEVEL
            if verdict.target:
                verdict.target_met = verdict.speedup >= verdict.target
        if workload.launches and ours.launches is not None:
            verdict.launches_met = ours.launches <= workload.launches
        for series in self.series:
            if (series.system, series.form) == (HOTFUSE, "by-hand") and not series.problem:
                verdict.over_by_hand = time_ratio(ours, series)
                if workload.by_hand:
                    verdict.by_hand_met = verdict.over_by_hand <= workload.by_hand
        return verdict
