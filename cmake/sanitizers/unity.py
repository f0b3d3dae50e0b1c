"""A compiler launcher for CMake's unity builds with Clang, which allows private names to clash.

A batch that does not compile is cut before the source at fault, and the parts' objects are joined.
"""

import os
import re
import subprocess
import sys
from pathlib import Path


def with_value(command: list[str], flag: str, value: Path) -> list[str]:
    at = command.index(flag) + 1
    return [*command[:at], str(value), *command[at + 1 :]]


def compile_parts(command: list[str], includes: list[str], stem: Path) -> list[Path]:
    """Gives the objects. Beside each are its source, and the list of the files that it read."""
    source, output = stem.with_suffix(".cpp"), stem.with_suffix(".o")
    source.write_text("".join(includes))
    part = with_value(with_value(command, "-c", source), "-o", output)
    part = with_value(part, "-MF", stem.with_suffix(".d"))
    done = subprocess.run([*part, "-w", "-Wfatal-errors"], capture_output=True, check=False)
    if done.returncode == 0:
        return [output]
    errors = done.stderr.decode(errors="replace")
    if len(includes) == 1:
        sys.exit(errors)
    line = re.search(rf"{re.escape(source.name)}:(\d+)", errors)
    cut = max(1, int(line[1]) - 1 if line else len(includes) // 2)
    before = compile_parts(command, includes[:cut], stem.with_name(f"{stem.name}a"))
    return before + compile_parts(command, includes[cut:], stem.with_name(f"{stem.name}b"))


def main() -> None:
    command = sys.argv[1:]
    batch, output, read = (Path(command[command.index(flag) + 1]) for flag in ("-c", "-o", "-MF"))
    if batch.parent.name != "Unity" or batch.suffix != ".cxx":
        os.execvp(command[0], command)
    includes = re.findall(r"^#include .*\n", batch.read_text(), re.MULTILINE)
    parts = compile_parts(command, includes, batch.with_name(f"{batch.stem}_part"))
    subprocess.run([command[0], "-fuse-ld=lld", "-r", "-o", output, *parts], check=True)
    read.write_text("".join(part.with_suffix(".d").read_text() for part in parts))


if __name__ == "__main__":
    main()
