"""Runs the built command, named by HOTFUSE_COMMAND, in a scratch folder with a cache of its own."""

import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
COMMAND = Path(os.environ["HOTFUSE_COMMAND"]).resolve()
IS_FULL = os.environ.get("HOTFUSE_TEST_FULL") == "1"


def figure(name, text):
    return float(re.search(rf"^{name}(?::| =) ([-+.e\d]+)", text, re.MULTILINE).group(1))


class CommandTest(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory(prefix="hotfuse é ")
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)
        self.cache = self.folder / "cache"

    def environment(self, changes=None):
        """A variable that is changed to None is unset."""
        every = {**os.environ, "HOTFUSE_CACHE_DIR": str(self.cache), **(changes or {})}
        return {name: value for name, value in every.items() if value is not None}

    def hotfuse(self, *arguments, program="hotfuse", status=0, env=None, **options):
        done = subprocess.run(
            [COMMAND.parent / program, *map(str, arguments)],
            cwd=self.folder,
            env=self.environment(env),
            capture_output=True,
            encoding="utf-8",
            check=False,
            **options,
        )
        self.assertEqual(done.returncode, status, done.stdout + done.stderr)
        return done

    def refused(self, cause, *arguments, status=1, **options):
        done = self.hotfuse(*arguments, status=status, **options)
        self.assertIn(cause, done.stderr)
        self.assertEqual(done.stdout, "")

    def program(self, body):
        (self.folder / "p.fuse").write_text("fuse 1\n" + body, encoding="utf-8")
        return "p.fuse"

    def inputs(self, **arrays):
        flags = []
        for name, array in arrays.items():
            np.save(self.folder / f"{name}.npy", array)
            flags += ["--input", f"{name}={name}.npy"]
        return flags

    def output(self, name, folder="out"):
        return np.load(self.folder / folder / f"{name}.npy")
