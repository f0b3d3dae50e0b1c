"""The command's flags and variables, and the stored files. Run it in an empty folder.

Its argument is the command. Nothing here depends on how programs are fused, or on the wording of
what is printed for people.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import reference
from reference import close

HERE = Path(__file__).resolve().parent
TRAIN, BUNDLE, PROFILE = HERE / "train.fuse", HERE / "app.hfb", HERE / "profile.json"


def hotfuse(*words, status=0, **settings):
    variables = {f"HOTFUSE_{name.upper()}": str(value) for name, value in settings.items()}
    done = subprocess.run(
        [sys.argv[1], *map(str, words)],
        env=os.environ | {"HOTFUSE_CACHE_DIR": "cache", "HOTFUSE_COMPILE": "wait"} | variables,
        capture_output=True,
        encoding="utf-8",
    )
    assert done.returncode == status, f"{words}: {done.returncode}\n{done.stdout}{done.stderr}"
    return done.stdout


def check_training(expected, *flags, **settings):
    hotfuse("run", TRAIN, "--output", "out", *flags, **settings)
    close(np.load("out/model.params.npy"), expected[0])
    close(np.load("out/loss.npy"), expected[1])


def check_run():
    hotfuse("run", HERE / "operations.fuse", "--output", "all", "--seed", 1, compile="off")
    for name, expected in reference.operations().items():
        close(np.load(f"all/{name}.npy"), expected, name)

    check_training(reference.train(), trace="trace.json")
    assert json.loads(Path("trace.json").read_text())["traceEvents"]
    check_training(reference.train(epochs=3), "--resume", "out", "--epochs", 1)
    np.save("rate.npy", np.float32(0.5))
    flags = ["--input", "rate=rate.npy", "--batch", 3, "--epochs", 1]
    check_training(reference.train(3, 1, 0.5), *flags, compile="background")


def check_variables():
    settings = {"cache_size": "500M", "cache_shared": 0, "threads": 2, "cpu_target": "host"}
    settings |= {"fusion": 0, "fast_math": 1, "flush_subnormals": "on", "device": "cpu"}
    settings |= {"gpu_compiler": "vendor", "gpu_memory": "2G", "compile": "off"}
    check_training(reference.train(), **settings)
    for name in [*settings, "remote_cache"]:
        hotfuse("run", TRAIN, status=1, **{name: "nonsense"})
    hotfuse("run", TRAIN, status=1, compile="forbid", cache_size=0)
    hotfuse("run", TRAIN, "--batch", "none", status=2)


def check_tools():
    assert hotfuse("--version").startswith("hotfuse ")
    parts = "graph,launches,resources,kernels,code,llvm,source"
    assert hotfuse("explain", TRAIN, "--target", "sm_90", "--show", parts, "--output", "code")
    assert list(Path("code").glob("*.ptx"))
    hotfuse("explain", TRAIN, "--draw", "plan.dot")
    assert "digraph" in Path("plan.dot").read_text()
    assert hotfuse("doctor")
    for words in ["stats"], ["list", "--verbose"], ["verify"], ["prune"], ["clear"]:
        hotfuse("cache", *words)


def check_bundle():
    """Whether its machine code still serves is not promised, but that it does no harm is."""
    listing = hotfuse("inspect", HERE / "scaled.hfb", "--extract", "extracted")
    assert all(word in listing for word in ("scaled", "offset", "x86-64", "sm_90"))
    assert list(Path("extracted").glob("*.ptx"))
    check_training(reference.train(), bundle=BUNDLE, cache_size=0)

    hotfuse("precompile", "--target", "host", "-o", "renewed.hfb", BUNDLE)
    assert "operations" in hotfuse("inspect", "renewed.hfb")
    hotfuse("precompile", "--output", "new.hfb", TRAIN)
    check_training(reference.train(), bundle="new.hfb", compile="forbid", cache_size=0)
    hotfuse("cache", "import", "new.hfb", cache_dir="imported")
    check_training(reference.train(), compile="forbid", cache_dir="imported")


def fields(node, path=""):
    """Each value of a JSON document that is not a list or an object, by its path."""
    if not isinstance(node, list | dict):
        return {path: node}
    parts = node.items() if isinstance(node, dict) else enumerate(node)
    return {k: v for key, part in parts for k, v in fields(part, f"{path}/{key}").items()}


def check_profile():
    assert hotfuse("profile", PROFILE, "--json", "a.json", "--html", "a.html", "--trace", "a.trace")
    stored, again = (json.loads(path.read_text()) for path in (PROFILE, Path("a.json")))
    del stored["advice"], stored["version"]
    found = fields(again)
    for path, value in fields(stored).items():
        assert found[path] == value or abs(found[path] - value) < 1e-8, path
    assert json.loads(Path("a.trace").read_text())["traceEvents"]
    assert "<html" in Path("a.html").read_text(encoding="utf-8")

    limits = ["--max-compiles", 1000, "--max-first-step", "1000s", "--compare", PROFILE]
    trials = ["--target", "sm_90", "--compiler", "llvm"]
    hotfuse("profile", "--cold", *limits, *trials, "--json", "b.json", TRAIN)
    assert json.loads(Path("b.json").read_text()).keys() >= stored.keys()
    hotfuse("profile", "--cold", "--max-compiles", 0, "--", sys.argv[1], "run", TRAIN, status=1)


check_run()
check_variables()
check_tools()
check_bundle()
check_profile()
