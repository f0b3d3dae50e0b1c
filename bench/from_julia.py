"""A hand-written Adam update under Hotfuse.jl's @fuse, beside Julia's own broadcasts.

Each first update is timed in a new process, and Hotfuse's has an empty kernel cache. The exit
status is 1 if the two sides give different answers.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import report
from machine import describe_machine
from results import Bound

ROOT = Path(__file__).resolve().parent.parent
TIMES_SOONER = 5


class Julia:
    def __init__(self, program: str, build: Path, scratch: Path) -> None:
        self.program = program
        self.scratch = scratch
        inherited = {
            k: v for k, v in os.environ.items() if not k.startswith(("HOTFUSE_", "JULIA_"))
        }
        self.environment = inherited | {
            "JULIA_DEPOT_PATH": f"{build / 'bench' / 'julia-depot'}:",
            "JULIA_LOAD_PATH": f"{ROOT / 'frontend' / 'julia'}:@stdlib",
            "HOTFUSE_LIBRARY": str(build / "lib" / "libhotfuse.so.0"),
        }

    def run(self, *arguments: str | Path) -> str:
        environment = self.environment | {"HOTFUSE_CACHE_DIR": tempfile.mkdtemp(dir=self.scratch)}
        command = [self.program, "--startup-file=no", *arguments]
        return subprocess.check_output(command, env=environment, text=True)

    def rows(self, *arguments: str) -> list[list[float]]:
        text = self.run(ROOT / "bench" / "adam.jl", *arguments)
        return [[float(word) for word in line.split()] for line in text.splitlines()]


def first_update(julia: Julia, rounds: int) -> Bound:
    times: dict[str, list[float]] = {"base": [], "fused": []}
    answers = set()
    for _ in range(rounds):
        for side, series in times.items():
            ((seconds, answer),) = julia.rows("first", side)
            series.append(1e3 * seconds)
            answers.add(answer)
    if len(answers) != 1:
        sys.exit(f"the first updates differ: {sorted(answers)}")
    for side, series in times.items():
        spread = f"{min(series):.0f} to {max(series):.0f}"
        print(f"first update, {side}: {statistics.median(series):.0f} ms ({spread})")
    base, fused = map(statistics.median, times.values())
    return Bound("The first update", fused / base, 1 / TIMES_SOONER, "times that of Base")


def later_updates(julia: Julia, rounds: int) -> list[Bound]:
    bounds = []
    for elements, base, fused, allocated in julia.rows("steady", str(rounds)):
        size = f"{elements:,.0f} elements"
        print(f"{size}: base {1e6 * base:.2f} us, fused {1e6 * fused:.2f} us, {allocated:.0f} B")
        bounds.append(Bound(f"A later update of {size}", fused / base, 1, "times that of Base"))
    return bounds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--build", type=Path, default=ROOT / "build", help="the build folder (build)"
    )
    parser.add_argument("--julia", default="julia", help="the program (julia)")
    parser.add_argument("--rounds", type=int, default=7, help="turns for each side (7)")
    arguments = parser.parse_args()
    if shutil.which(arguments.julia) is None:
        parser.error(f"there is no program {arguments.julia}; name one with --julia")
    rounds = max(arguments.rounds, 1)

    print(describe_machine())
    with tempfile.TemporaryDirectory(prefix="hotfuse-bench-") as scratch:
        julia = Julia(arguments.julia, arguments.build.resolve(), Path(scratch))
        start = time.perf_counter()
        version = julia.run("-e", "using Hotfuse; print(VERSION)")
        print(f"Julia {version}; the package was ready after {time.perf_counter() - start:.0f} s")
        loading = float(julia.run("-e", "print(@elapsed @eval using Hotfuse)"))
        print(f"using Hotfuse: {1e3 * loading:.0f} ms")
        bounds = [first_update(julia, rounds), *later_updates(julia, rounds)]
    print("", *map(report.describe_bound, bounds), sep="\n")


if __name__ == "__main__":
    main()
