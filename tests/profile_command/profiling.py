"""Runs `hotfuse profile` in a scratch folder, with a cache of its own."""

import json
import os
import subprocess
import sys
import textwrap

from helpers import BUILD, ROOT

BIN = BUILD / "bin"
MLP_ADAM = ROOT / "examples" / "mlp_adam.fuse"
PYTHON = ["--", sys.executable]
PRELUDE = "import json, os, sys, time\nimport numpy as np\nimport hotfuse as hf\n"
SMALL = "fuse 1\ninput x: float32[64]\noutput y = exp(x) + 1\n"

# Markup, both quotes, what a shell or a format string would expand, and three scripts.
ODD = "<img src=x onerror=alert(1)> <!-- '\" $(touch bad) {0} %s \\ é 漢字 😀"


class Place:
    def __init__(self, folder):
        self.folder = folder
        self.cache = folder / "cache"
        self.temporary = folder / "temporary"
        self.temporary.mkdir()

    def environment(self, **changes):
        return {
            **os.environ,
            "PATH": f"{BIN}:{os.environ['PATH']}",
            "TMPDIR": str(self.temporary),
            "HOTFUSE_CACHE_DIR": str(self.cache),
            "HOTFUSE_COMPILE": "wait",
            "OPENBLAS_NUM_THREADS": "1",
            **{name: str(value) for name, value in changes.items()},
        }

    def start(self, *arguments, **variables):
        return subprocess.Popen(
            [BIN / "hotfuse", "profile", *arguments],
            cwd=self.folder,
            env=self.environment(**variables),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            start_new_session=True,
        )

    def finish(self, process, status=0):
        out, err = process.communicate(timeout=300)
        assert process.returncode == status, out + err
        assert not list(self.temporary.glob("hotfuse-*"))
        return subprocess.CompletedProcess(process.args, status, out, err)

    def profile(self, *arguments, status=0, **variables):
        return self.finish(self.start(*arguments, **variables), status)

    def saved(self, *arguments, name="p.json", **others):
        """The screen and the saved profile."""
        return self.profile("--json", name, *arguments, **others).stdout, self.read(name)

    def read(self, name="p.json"):
        return json.loads((self.folder / name).read_text(encoding="utf-8"))

    def write(self, name, text):
        (self.folder / name).write_text(text, encoding="utf-8")
        return name

    def script(self, body, name="job.py"):
        return self.write(name, PRELUDE + textwrap.dedent(body))

    def line(self, mark, name="job.py"):
        """The number of the one line that holds `mark`."""
        lines = (self.folder / name).read_text(encoding="utf-8").splitlines()
        [number] = [n for n, line in enumerate(lines, 1) if mark in line]
        return number


def only(items, **fields):
    [found] = [item for item in items if all(item[k] == v for k, v in fields.items())]
    return found


def seconds_in(stretch, phase):
    return sum(each["seconds"] for each in stretch["phases"] if each["phase"] == phase)


def flowed(text):
    return " ".join(text.split())
