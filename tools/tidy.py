"""Runs clang-tidy on C++ sources, several to a translation unit.

Most of the time for one source goes to the standard library's headers, which this parses once for a
whole folder. Sources whose private names clash are checked apart.
"""

import argparse
import json
import re
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

CONFIG = Path(__file__).resolve().parent.parent / ".clang-tidy"
MOST_SOURCES = 16
ONLY_FOR_GCC = "-fno-reorder-blocks-and-partition"
COMPILE_ERROR = re.compile(r"^(.+?):\d+:\d+: error: .*\[clang-diagnostic-error\]$", re.MULTILINE)


@dataclass
class Batch:
    sources: list[Path]
    flags: tuple[str, ...]


def read_flags(build: Path) -> dict[Path, tuple[str, ...]]:
    """Each source's compiler flags. CMake ends every command with `-o OBJECT -c SOURCE`."""
    entries = json.loads((build / "compile_commands.json").read_text())
    commands = {Path(e["file"]).resolve(): e["command"].replace(ONLY_FOR_GCC, "") for e in entries}
    return {source: tuple(shlex.split(command)[1:-4]) for source, command in commands.items()}


def make_batches(sources: list[Path], flags: dict[Path, tuple[str, ...]]) -> list[Batch]:
    """Neighbours that are compiled alike go together. The largest batches come first."""
    groups = defaultdict(list)
    for source in sorted(sources):
        groups[source.parent, flags[source]].append(source)
    batches = [
        Batch(group[start : start + MOST_SOURCES], shared)
        for (_, shared), group in groups.items()
        for start in range(0, len(group), MOST_SOURCES)
    ]
    return sorted(batches, key=lambda batch: -len(batch.sources))


def check(tidy: str, batch: Batch) -> str:
    """The findings, which are empty if there are none."""
    with tempfile.NamedTemporaryFile("w", suffix=".cpp") as unit:
        unit.writelines(f'#include "{source}"\n' for source in batch.sources)
        unit.flush()
        main = batch.sources[0] if len(batch.sources) == 1 else unit.name
        command = [tidy, "--quiet", f"--config-file={CONFIG}", str(main), "--", *batch.flags]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode == 0:
        return ""
    broken = {Path(name).resolve() for name in COMPILE_ERROR.findall(result.stdout)}
    if not broken or len(batch.sources) == 1:
        return result.stdout or result.stderr or f"{tidy} ended with status {result.returncode}\n"
    # Each part is smaller than the batch, so a real error ends up in a batch of one.
    apart = [source for source in batch.sources[1:] if source in broken] or batch.sources[:1]
    rest = [source for source in batch.sources if source not in apart]
    return check(tidy, Batch(apart, batch.flags)) + check(tidy, Batch(rest, batch.flags))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tidy", default="clang-tidy", help="the program to run")
    parser.add_argument("--build", type=Path, required=True, help="a configured build folder")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("sources", type=Path, nargs="+")
    arguments = parser.parse_args()

    flags = read_flags(arguments.build)
    sources = [source.resolve() for source in arguments.sources]
    unbuilt = [source for source in sources if source not in flags]
    for source in unbuilt:
        print(f"{source}: error: no target in {arguments.build} builds this")
    failed = bool(unbuilt)
    batches = make_batches([source for source in sources if source in flags], flags)
    with ThreadPoolExecutor(arguments.jobs) as pool:
        for findings in pool.map(lambda batch: check(arguments.tidy, batch), batches):
            print(findings, end="", flush=True)
            failed |= bool(findings)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
