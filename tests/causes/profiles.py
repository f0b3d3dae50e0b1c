"""Taking a profile of a program in each language, and finding the lines that it should name."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from helpers import BUILD

HERE = Path(__file__).parent
COMMAND = BUILD / "bin/hotfuse"


def at(file, word):
    """The line of `file` that ends in "at: WORD", as a profile gives it."""
    lines = Path(file).read_text(encoding="utf-8").splitlines()
    (number,) = [n for n, line in enumerate(lines, 1) if re.search(rf"at: {word}$", line)]
    return Path(file).name, number


def place(source):
    return Path(source["file"]).name, source["line"]


class Profile:
    def __init__(self, text, errors=""):
        (process,) = json.loads(text)["processes"]
        self.errors = errors
        self.counts = process["counts"]
        self.kernels = process["kernels"]
        self.traces = [cause for cause in process["causes"] if cause["event"] == "trace"]
        self.misses = [cause for cause in process["causes"] if cause["event"] == "miss"]
        assert sum(miss["count"] for miss in self.misses) == self.counts["cache_misses"]

    def trace(self, subject, reason):
        (found,) = [c for c in self.traces if (c["subject"], c["reason"]) == (subject, reason)]
        return found

    def lines(self, function):
        """Of all its kernels."""
        own = [kernel for kernel in self.kernels if kernel["name"].startswith(function + ": ")]
        return {place(source) for kernel in own for source in kernel["sources"]}


def run(folder, *command, **variables):
    environment = {**os.environ, "HOTFUSE_CACHE_DIR": str(folder / "cache"), **variables}
    environment.setdefault("HOTFUSE_COMPILE", "wait")
    done = subprocess.run(
        list(map(str, command)), env=environment, cwd=folder, capture_output=True, encoding="utf-8"
    )
    assert done.returncode == 0, done.stderr
    return done


def of_cpp(folder, *words, level=0, **variables):
    done = run(folder, BUILD / f"tests/planted_O{level}", *words, **variables)
    return Profile(done.stdout, done.stderr)


def of_python(folder, *words, **variables):
    done = run(folder, sys.executable, HERE / "planted.py", *words, **variables)
    return Profile(done.stdout, done.stderr)


def of_fuse(folder, body, *flags, name="p.fuse", **variables):
    (folder / name).write_text("fuse 1\n" + body, encoding="utf-8")
    done = run(folder, COMMAND, "profile", "--json", "profile.json", *flags, name, **variables)
    return Profile((folder / "profile.json").read_text(encoding="utf-8"), done.stderr)
