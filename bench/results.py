"""What was measured, and the verdicts that follow from it."""

import statistics
from dataclasses import dataclass, field

from contender import HOTFUSE
from machine import Limits
from workloads import LEVEL, Cost, Workload

PAST_THE_CACHE = 60e6  # In bytes. With fewer, the memory's bandwidth is no limit.

PEER_SECONDS = (
    5  # Once a peer's fresh processes have been timed for so long, it takes no more turns.
)


@dataclass
class Series:
    """The times of one form in one process."""

    system: str
    form: str
    tuned_malloc: bool = False
    seconds: list[float] = field(default_factory=list)  # Of a step, for each round.
    later_seconds: list[float] = field(default_factory=list)  # Of a later call in that process.
    launches: float | None = None  # In a step.
    compiles: int | None = None  # In the first call.
    interpreted: int | None = None  # Launches, in the first call.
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

    def is_due(self, round_number: int) -> bool:
        """In fresh processes. A peer's is slow to start, so it takes every other turn."""
        if self.problem:
            return False
        return self.system == HOTFUSE or (
            round_number % 2 == 0 and sum(self.seconds) < PEER_SECONDS
        )

    @property
    def later_median(self) -> float:
        return statistics.median(self.later_seconds)

    @property
    def quartiles(self) -> tuple[float, float]:
        if len(self.seconds) < 2:
            return self.median, self.median
        low, _, high = statistics.quantiles(self.seconds, method="inclusive")
        return low, high


def time_ratio(series: Series, base: Series) -> float:
    """The median ratio of two times from one round, which a drift in the machine's speed spares."""
    if len(series.seconds) != len(base.seconds):  # One of them sat out some rounds.
        return series.median / base.median
    return statistics.median(a / b for a, b in zip(series.seconds, base.seconds, strict=True))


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
class Bound:
    """A figure that must not pass a limit."""

    title: str
    figure: float
    limit: float
    unit: str

    @property
    def met(self) -> bool:
        return self.figure <= self.limit


@dataclass
class Result:
    workload: Workload
    start: str  # "steady", or what else was timed, such as "cold", "interpreted" or "to PTX".
    series: list[Series]  # The first is the form of Hotfuse's that is judged.
    target: float | None  # How many times as fast as the fastest peer.
    cost: Cost | None = None

    @property
    def title(self) -> str:
        return self.workload.name + ("" if self.start == "steady" else f", {self.start}")

    def share_of(self, limits: Limits | None) -> tuple[float, str] | None:
        """How near Hotfuse comes to the limit that binds it, and which that is."""
        if not limits or not self.cost or self.series[0].problem:
            return None
        seconds = self.series[0].median
        if self.cost.flops:
            return self.cost.flops / limits.flops / seconds, "FLOP/s"
        share = self.cost.bytes / limits.bytes_per_second / seconds
        return (share, "bandwidth") if self.cost.bytes >= PAST_THE_CACHE else None

    def fastest_peer(self) -> Series | None:
        timed = [s for s in self.series if s.system != HOTFUSE and s.seconds and not s.problem]
        return min(timed, key=lambda series: series.median, default=None)

    def _is_as_named(self) -> bool:
        """Whether the counts show that Hotfuse's kernels came from where the start says."""
        ours = self.series[0]
        if self.start in ("warm", "bundled"):
            return not ours.compiles and not ours.interpreted
        if self.start == "interpreted":
            return bool(ours.interpreted) and not ours.compiles
        return self.start == "cold" or not ours.interpreted

    def verdict(self) -> Verdict:
        workload, ours, peer = self.workload, self.series[0], self.fastest_peer()
        verdict = Verdict(target=self.target)
        if ours.problem:
            return verdict
        if peer:
            verdict.fastest_peer = peer.label
            verdict.speedup = time_ratio(peer, ours)
            if self.start == "steady":
                verdict.level = verdict.speedup >= 1 / LEVEL
            if verdict.target:
                verdict.target_met = verdict.speedup >= verdict.target and self._is_as_named()
        if self.start != "steady":
            return verdict
        if workload.launches and ours.launches is not None:
            verdict.launches_met = ours.launches <= workload.launches
        for series in self.series:
            if (series.system, series.form) == (HOTFUSE, "by-hand") and not series.problem:
                verdict.over_by_hand = time_ratio(ours, series)
                if workload.by_hand:
                    verdict.by_hand_met = verdict.over_by_hand <= workload.by_hand
        return verdict
