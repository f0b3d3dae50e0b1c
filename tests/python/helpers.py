import contextlib
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np

import hotfuse as hf

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(hf.__file__).parents[2]
IS_FULL = os.environ.get("HOTFUSE_TEST_FULL") == "1"


def run(*command, cwd=None, timeout=600, **variables):
    """The output of a command that must succeed. A variable of None is removed."""
    environment = {k: str(v) for k, v in {**os.environ, **variables}.items() if v is not None}
    done = subprocess.run(
        list(map(str, command)),
        env=environment,
        cwd=cwd,
        text=True,
        capture_output=True,
        timeout=timeout,
    )
    assert done.returncode == 0, f"status {done.returncode}\n{done.stdout}\n{done.stderr}"
    return done.stdout


def run_python(source, **others):
    return run(sys.executable, "-c", textwrap.dedent(source), **others)


@contextlib.contextmanager
def counting():
    """Gives a dict, which afterwards holds how much each counter rose."""
    before, rise = hf.stats(), {}
    yield rise
    rise.update({name: count - before[name] for name, count in hf.stats().items()})


def same(found, expected):
    assert isinstance(found, hf.Array)
    np.testing.assert_array_equal(np.asarray(found), expected, strict=True)


def close(found, expected, tolerance=1e-5):
    """For trees of any library's arrays."""
    leaves, structure = hf.tree_flatten(found)
    wanted, wanted_structure = hf.tree_flatten(expected)
    assert structure == wanted_structure
    for one, other in zip(leaves, wanted, strict=True):
        assert one.shape == np.shape(other)
        np.testing.assert_allclose(np.asarray(one), other, rtol=tolerance, atol=tolerance)
