"""Results as pictures: the speedups beside their targets, and a panel for each sweep."""

import itertools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from contender import HOTFUSE
from matplotlib import rcParams
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, NullLocator
from results import Result

COLOURS = {
    HOTFUSE: "#d1495b",
    "jax": "#00798c",
    "torch": "#edae49",
    "numpy": "#30638e",
    "numba": "#6a994e",
}
COLUMNS = 4
# What a sweep's size counts, by the end of its name.
SIZES = {
    "rows": "width of a row",
    "columns": "columns",
    "recurrent": "width",
    "width": "width",
    "depth": "layers",
    "batch": "batch",
    "ensemble": "trajectories",
}

rcParams.update({"svg.fonttype": "none", "svg.hashsalt": HOTFUSE, "font.size": 9})


def label_plainly(axis: Any, formatter: Any = "{x:g}") -> None:
    """A logarithmic axis, with ticks between the powers of ten only if it has few of those."""
    low, high = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 100 * low else (1,)))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(formatter)


def draw_speedups(axes: Any, results: Sequence[Result]) -> None:
    for row, result in enumerate(results):
        speedup = result.verdict().speedup or 1
        axes.barh(row, speedup - 1, left=1, color=COLOURS[HOTFUSE], height=0.6)
        axes.annotate(f" {speedup:.3g}x", (max(speedup, result.target or 1, 1), row), va="center")
        if result.target:
            axes.plot(result.target, row, "k|", markersize=12)
    axes.set_yticks(range(len(results)), [each.title.removeprefix("sweep/") for each in results])
    axes.set(xscale="log", ylim=(len(results) - 0.5, -0.5))
    axes.set_xlabel("times as fast as the fastest peer; a tick is the target")
    axes.margins(x=0.12)
    label_plainly(axes.xaxis)


def draw_sweep(axes: Any, name: str, results: Sequence[Result]) -> None:
    for system, colour in COLOURS.items():
        best = {}
        for result in results:
            series = [
                s for s in result.series if s.system == system and s.seconds and not s.problem
            ]
            if series:
                best[result.workload.size] = 1e3 * min(each.median for each in series)
        if best:
            axes.loglog(list(best), list(best.values()), ".-", color=colour, label=system)
    size = next((label for end, label in SIZES.items() if name.endswith(end)), "elements")
    axes.set(title=name.removeprefix("sweep/"), xlabel=size, ylabel="ms")
    label_plainly(axes.xaxis, EngFormatter(sep=""))
    label_plainly(axes.yaxis)
    axes.legend(frameon=False, fontsize=7)


def save(figure: Any, path: Path) -> None:
    figure.savefig(path, metadata={"Date": None})


def write_plots(results: Sequence[Result], folder: Path) -> None:
    results = [result for result in results if result.verdict().speedup]
    bars: dict[str, list[Result]] = {"steady": [], "first-result": [], "sweep-points": []}
    series: list[Result] = []
    for result in results:
        if result.start != "steady":
            bars["first-result"].append(result)
        elif not result.workload.name.startswith("sweep/"):
            bars["steady"].append(result)
        else:
            (series if result.workload.size else bars["sweep-points"]).append(result)
    folder.mkdir(exist_ok=True)
    for name, some in bars.items():
        if some:
            figure = Figure((7, 0.8 + 0.24 * len(some)), layout="constrained")
            draw_speedups(figure.add_subplot(), some)
            save(figure, folder / f"{name}.svg")
    series.sort(key=lambda result: result.workload.family)
    groups = [
        (name, list(some)) for name, some in itertools.groupby(series, lambda r: r.workload.family)
    ]
    if groups:
        rows = math.ceil(len(groups) / COLUMNS)
        figure = Figure((2.8 * COLUMNS, 2.3 * rows), layout="constrained")
        for place, (name, some) in enumerate(groups, 1):
            draw_sweep(figure.add_subplot(rows, COLUMNS, place), name, some)
        save(figure, folder / "sweeps.svg")
