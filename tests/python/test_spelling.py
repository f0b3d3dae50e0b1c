"""Paths, settings and locales as people have them."""

import json
import os
import re
import sys

import numpy as np
import pytest
from helpers import run, run_python, same

import hotfuse as hf

# A space, UTF-8, and a byte of Latin-1.
ODD = "a ü " + os.fsdecode(b"\xe9")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / ODD).mkdir()
    return tmp_path / ODD


def test_a_path_may_hold_any_bytes(folder):
    x = np.float32([1.5, 2])
    hf.save_npy(folder / "x.npy", x)
    same(hf.load_npy(folder / "x.npy"), x)
    hf.save(folder / "tree", [x])
    same(hf.load(folder / "tree")[0], x)
    precompiler = hf.Precompiler()
    precompiler.add_function("f", lambda given: {"y": given["x"] * 2}, {"x": x})
    precompiler.write(folder / "app.hfb")
    same(hf.Bundle.load(folder / "app.hfb").function("f")({"x": x})["y"], x * 2)


@pytest.mark.parametrize("load", [hf.load_npy, hf.load_idx, hf.Program.load, hf.Bundle.load])
def test_an_error_shows_such_a_path(folder, load):
    (folder / "bad").write_text("nothing of the kind")
    with pytest.raises(ValueError, match=re.escape("a ü ") + ".*/bad"):
        load(folder / "bad")


def test_a_script_and_its_settings_may_live_there(folder):
    source = """if True:
        import os, sys, hotfuse as hf
        assert hf.options()["cache_dir"] == os.path.dirname(__file__) + "/cache"
        with hf.Profiler() as profiler:
            assert hf.jit(lambda x: x * 3)(hf.ones(2))[0] == 3
        profiler.summary().encode(), profiler.html().encode(), profiler.trace().encode()
        print(profiler.json())
    """
    (folder / "train.py").write_text(source)
    saved = run(
        *(sys.executable, folder / "train.py"),
        HOTFUSE_CACHE_DIR=f'"{folder}/cache"\r',
        HOTFUSE_COMPILE="Wait ",
    )
    assert any("x * 3" in line["text"] for line in json.loads(saved)["lines"])
    assert list(folder.glob("cache/*.hfk"))


def test_a_bad_variable_is_named():
    source = """
        try:
            import hotfuse
            hotfuse.ones(2) + 1
        except ValueError as error:
            print(ascii(error))
    """
    assert 'HOTFUSE_CACHE_SIZE is "1,5G"' in run_python(source, HOTFUSE_CACHE_SIZE="1,5G")
    assert "HOTFUSE_DEVICE is" in run_python(source, HOTFUSE_DEVICE=ODD)


def test_a_turkish_locale_changes_no_number_and_no_word(tmp_path):
    run("localedef", "-i", "tr_TR", "-f", "ISO-8859-9", tmp_path / "tr")
    source = """
        import json, locale
        locale.setlocale(locale.LC_ALL, "")
        assert locale.str(1.5) == "1,5"
        import hotfuse as hf
        assert (hf.options()["compile"], hf.options()["cache_size"]) == ("wait", 1536)
        with hf.Profiler() as profiler:
            y = hf.Program.parse("fuse 1\\noutput y = ones(2) * 1234.5")({})["y"]
        assert json.loads(profiler.json())["seconds"] > 0
        assert json.loads(profiler.trace())["traceEvents"]
        print(repr(y))
    """
    variables = {"HOTFUSE_COMPILE": "WAIT", "HOTFUSE_CACHE_SIZE": "1.5KIB"}
    said = run_python(
        source, LOCPATH=tmp_path, LC_ALL="tr", HOTFUSE_CACHE_DIR=tmp_path / "cache", **variables
    )
    assert "[1234.5, 1234.5]" in said
