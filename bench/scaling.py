"""How time and memory grow with the nodes of a graph and the tensors of a step.

Each size runs in a fresh process with an empty cache. Ten times the size should cost at most about
ten times as much. The exit status is 1 if an answer is wrong.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from contender import Places, environment

ABOUT_TEN = 15
FIGURES = ("first call, ms", "until compiled, ms", "a later call, ms", "added memory, MiB")

Problem = tuple[Callable[..., Any], list[Any]]


def long_chain(xp: Any, nodes: int) -> Problem:
    def function(x: Any) -> list[Any]:
        y = x
        for i in range(nodes // 4):
            y = xp.abs(y * 0.5 - x) if i % 3 else xp.maximum(y * 0.5, x) + x
        return [y]

    return function, [np.linspace(-1, 1, 1000, dtype=np.float32)]


def layers(xp: Any, nodes: int) -> Problem:
    def function(x: Any, weight: Any) -> list[Any]:
        for _ in range(nodes // 5):
            x = xp.tanh(x @ weight)
            x = x - xp.mean(x, axis=1, keepdims=True) + 0.5
        return [x]

    random = np.random.default_rng(0)
    return function, [random.random((64, 8), np.float32), random.random((8, 8), np.float32) / 8]


def many_tensors(xp: Any, tensors: int) -> Problem:
    def function(*all_: Any) -> list[Any]:
        norm = sum(xp.sum(x * x) for x in all_)
        return [x - 0.1 * x / xp.sqrt(norm) for x in all_]

    return function, [np.full((1 + i % 5, 20 + i % 7), i % 3, np.float32) for i in range(tensors)]


SWEEPS = {
    "nodes, elementwise": (long_chain, (100, 1000, 10_000, 100_000)),
    "nodes, layers": (layers, (100, 1000, 10_000, 100_000)),
    "tensors": (many_tensors, (10, 100, 1000, 10_000)),
}


def peak_mib() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def measure(name: str, size: int) -> list[float]:
    """The FIGURES, in this process."""
    import hotfuse as hf

    make = SWEEPS[name][0]
    function, inputs = make(hf, size)
    arrays, jitted = [hf.array(each) for each in inputs], hf.jit(function)
    before, start = peak_mib(), time.perf_counter()
    jitted(*arrays)
    first = time.perf_counter() - start
    hf.wait_for_compiles()
    compiled = time.perf_counter() - start
    later = []
    for _ in range(9):
        start = time.perf_counter()
        results = jitted(*arrays)
        later.append(time.perf_counter() - start)
    memory = peak_mib() - before
    expected = make(np, size)[0](*(each.astype(np.float64) for each in inputs))
    for found, wanted in zip(results, expected, strict=True):
        np.testing.assert_allclose(np.asarray(found), wanted, rtol=1e-4, atol=1e-4)
    return [1e3 * first, 1e3 * compiled, 1e3 * float(np.median(later)), memory]


def in_fresh_process(name: str, size: int, build: Path) -> list[float]:
    with tempfile.TemporaryDirectory() as cache:
        places = Places(build, Path(cache), Path(cache), {"HOTFUSE_DEVICE": "cpu"})
        command = [sys.executable, __file__, "--one", name, str(size)]
        return list(json.loads(subprocess.check_output(command, env=environment(places))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    build = Path(__file__).resolve().parent.parent / "build"
    parser.add_argument("--build", type=Path, default=build, help="the build folder (build)")
    parser.add_argument("--one", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.one:
        print(json.dumps(measure(arguments.one[0], int(arguments.one[1]))))
        return
    for name, (_, sizes) in SWEEPS.items():
        print(f"\n{name:<20}" + "".join(f"{figure:>26}" for figure in FIGURES))
        smaller: list[float] = []
        for size in sizes:
            figures = in_fresh_process(name, size, arguments.build.resolve())
            cells = [f"{figure:.4g}" for figure in figures]
            for i, before in enumerate(smaller):
                if before > 0:
                    growth = figures[i] / before
                    cells[i] += f" ({growth:.1f}x{', MISSED' if growth > ABOUT_TEN else ''})"
            print(f"{size:<20,}" + "".join(f"{cell:>26}" for cell in cells), flush=True)
            smaller = figures


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError:
        sys.exit(1)
