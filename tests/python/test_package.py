"""The wheel, the stubs, the examples and the samples in the docs."""

import inspect
import re
import struct
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import BUILD, IS_FULL, ROOT, run

import hotfuse as hf

EXAMPLES = ROOT / "examples"
GUIDE = (ROOT / "docs/python.md").read_text()


def figures(pattern, text):
    found = re.findall(pattern.replace("#", r"([-+.e\d]+)"), text)
    assert found, text
    return [float(each) for each in found]


def both(name, *arguments, cwd=None):
    ours = run(sys.executable, EXAMPLES / f"{name}.py", *arguments)
    return ours, run(BUILD / "bin" / name, *arguments, cwd=cwd)


def assert_same_launches(python, cpp):
    assert set(figures("# launch", python)) == set(figures("# launch", cpp))


def test_logit_grad():
    python, cpp = both("logit_grad")
    assert_same_launches(python, cpp)
    errors = figures("at most #", python)
    assert max(errors[:3]) < 1e-6 and max(errors[3:]) < 1e-15


def test_softmax_loss():
    python, cpp = both("softmax_loss")
    assert python == cpp


def test_mlp_adam():
    python, cpp = both("mlp_adam")
    assert set(figures("# launches", python)) == {float(cpp.splitlines()[-1].split()[3])}
    assert figures("loss #", python)[-1] < 0.01


def test_ode_classifier(tmp_path):
    rng = np.random.default_rng(0)
    patterns = rng.integers(0, 200, (10, 28, 28))
    for prefix in ("train", "t10k"):
        labels = rng.integers(0, 10, 1280)
        images = patterns[labels] + rng.integers(0, 50, (1280, 28, 28))
        for name, array in ("images-idx3", images), ("labels-idx1", labels):
            header = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape)
            (tmp_path / f"{prefix}-{name}-ubyte").write_bytes(header + array.astype("u1").tobytes())
    python, cpp = both("ode_classifier", tmp_path, 3)
    assert_same_launches(python, cpp)
    assert figures("loss #", python) == pytest.approx(figures("loss #", cpp), abs=1e-3)


def test_small_ode(tmp_path):
    python = run(sys.executable, EXAMPLES / "small_ode.py")
    assert_same_launches(python, run(BUILD / "bin/small_ode", "--iterations", 2, cwd=tmp_path))
    assert figures("error #", python)[-1] < 0.01


def test_the_samples_in_the_guide_run(tmp_path):
    samples = re.findall(r"```python\n(.*?)```", GUIDE, re.DOTALL)
    assert len(samples) > 5
    (tmp_path / "samples.py").write_text("\n".join(samples))
    run(sys.executable, "samples.py", cwd=tmp_path)


def test_every_public_name_has_a_docstring_and_is_in_the_guide():
    text = (
        GUIDE + (ROOT / "docs/api.md").read_text().partition("## Functions")[2].partition("##")[0]
    )
    words = set(re.findall(r"\w+", text))
    for module in (hf, hf.nn, hf.ode, hf.optim, hf.random):
        for name in module.__all__:
            member = getattr(module, name)
            assert name in words or isinstance(member, hf.DType), name
            assert inspect.getdoc(member) or not callable(member), name


def test_the_stubs_name_what_the_extension_has():
    stubs = (Path(hf.__file__).parent / "_core.pyi").read_text()
    top = set(re.findall(r"^(?:def |class )?(\w+)[(:]", stubs, re.MULTILINE))
    only_types = {"ArrayLike", "Ints", "Axes", "_HasArray", "_HasDLPack", "__version__"}
    assert top - only_types == {name for name in vars(hf._core) if name[0] != "_"}
    body = stubs.partition("class Array:")[2].partition("\nclass ")[0]
    methods = set(re.findall(r"def (\w+)", body))
    assert {name for name in vars(hf.Array) if name[0] != "_"} <= methods <= set(vars(hf.Array))


def pip(python, *arguments):
    run(sys.executable, "-m", "pip", "--python", python, "-q", *arguments, timeout=7200)


def install_built_wheel(python, folder):
    """By the project's own pyproject.toml, but from what the build tree holds."""
    choices = [
        f"source-dir={ROOT}/tests/python/prebuilt",
        f"define.BUILT={BUILD}",
        "version=>=3.25",
    ]
    settings = [f"--config-settings=cmake.{choice}" for choice in choices]
    flags = ["-q", "--no-deps", "--no-build-isolation", "-w", folder]
    run(sys.executable, "-m", "pip", "wheel", *flags, *settings, ROOT)
    (wheel,) = folder.glob("hotfuse-*.whl")
    pip(python, "install", "--no-compile", wheel)


def install_from_git(python, folder):
    pip(python, "install", f"git+{ROOT.as_uri()}")


@pytest.mark.parametrize("install", [install_built_wheel, *[install_from_git] * IS_FULL])
def test_an_installed_package_needs_nothing_else(install, tmp_path):
    home = tmp_path / "a venv"
    run(sys.executable, "-m", "venv", "--without-pip", home)
    install(home / "bin/python", tmp_path)

    def alone(*command):
        clean = {"PYTHONPATH": None, "PATH": home / "bin", "HOTFUSE_CACHE_DIR": tmp_path / "cache"}
        return run(*command, cwd=tmp_path, **clean)

    assert figures("loss #", alone(home / "bin/python", EXAMPLES / "mlp_adam.py"))[-1] < 0.01
    maps = alone(
        home / "bin/python",
        "-c",
        "import hotfuse as hf; x = hf.ones((500, 500)); assert hf.exp(x @ x - 500).min() == 1;"
        "assert hf.stats()['compiles']; print(open('/proc/self/maps').read())",
    )
    loaded = set(re.findall(r"/.*(?:hotfuse|blas|LLVM).*\.so.*", maps))
    assert all(path.startswith(str(home)) for path in loaded), loaded
    assert any("openblas" in path for path in loaded)
    doctor = alone(home / "bin/hotfuse", "doctor")
    assert f"{home}/lib" in doctor and "OpenBLAS 0." in doctor

    (package,) = home.glob("lib/*/site-packages/hotfuse")
    assert (package / "py.typed").exists() and (package / "_core.pyi").exists()
    binaries = [*package.glob("**/*.so*"), *package.glob("bin/*"), *package.glob("libexec/*/*")]
    needed = set(re.findall(r"NEEDED.*\[(?:lib)?([a-z+]+)", run("readelf", "-d", *binaries)))
    assert needed <= {"c", "m", "ld", "stdc++", "gcc", "hotfuse"}
