"""Results as tables for the terminal, and as JSON."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from machine import Limits
from results import Bound, Result, Series


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:#.3g}".rstrip(".") if seconds < 0.1 else f"{seconds * 1e3:.0f}"


def describe(series: Series) -> str:
    if series.problem:
        return series.problem
    low, high = series.quartiles
    text = f"{milliseconds(series.median):>8} ms  ({milliseconds(low)} to {milliseconds(high)})"
    if series.launches is not None:
        text += f"  launches: {series.launches:g}"
    elif series.compiles is not None:
        text += f"  compiles: {series.compiles}  interpreted launches: {series.interpreted}"
    if series.later_seconds:
        text += f"  later: {milliseconds(series.later_median)} ms"
    return text


def details(result: Result) -> str:
    """Every series, with its median and its quartiles."""
    lines = (f"  {series.label:<35}{describe(series)}" for series in result.series)
    return "\n".join([result.title, *lines])


def judged(figure: float | None, pattern: str, met: bool | None) -> str:
    if figure is None:
        return ""
    return pattern.format(figure) + {True: " met", False: " MISSED", None: ""}[met]


def summary_row(result: Result, limits: Limits | None) -> list[str]:
    ours, peer, verdict = result.series[0], result.fastest_peer(), result.verdict()
    share = result.share_of(limits)
    return [
        result.title,
        "none" if ours.problem else milliseconds(ours.median),
        f"{peer.system} {peer.form}" if peer else "",
        milliseconds(peer.median) if peer else "",
        judged(verdict.speedup, "{:.2f}x", None),
        {True: "yes", False: "NO", None: ""}[verdict.level],
        judged(verdict.target, "{:g}x", verdict.target_met),
        judged(ours.launches, "{:g}", verdict.launches_met),
        judged(verdict.over_by_hand, "{:.2f}x", verdict.by_hand_met),
        "{:.0%} of {}".format(*share) if share else "",
    ]


def describe_bound(bound: Bound) -> str:
    limit = judged(bound.limit, "{:.3g}", bound.met)
    return f"{bound.title}: {bound.figure:.3g} {bound.unit}, target {limit}"


def summary(results: Sequence[Result], bounds: Sequence[Bound], limits: Limits | None) -> str:
    """A row for each, and then every problem again, so that none scrolls past."""
    heading = ["Workload", "ms", "Fastest peer", "ms", "Speedup", "Level", "Target", "Launches"]
    rows = [
        [*heading, "Over by-hand", "Of the machine"],
        *(summary_row(r, limits) for r in results),
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    lines += map(describe_bound, bounds)
    for result in results:
        lines += [f"{result.title}: {s.label}: {s.problem}" for s in result.series if s.problem]
    return "\n".join(lines)


def as_json(result: Result, limits: Limits | None) -> dict[str, Any]:
    return {
        "workload": result.workload.name,
        "start": result.start,
        "share_of_limit": result.share_of(limits),
        **dataclasses.asdict(result.verdict()),
        "series": [
            {**dataclasses.asdict(series), "median": series.median if series.seconds else None}
            for series in result.series
        ],
    }
