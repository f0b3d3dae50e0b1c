"""The public names are those listed, agree with the .fuse built-ins, and serve earlier programs."""

import inspect
import re
import sys

import numpy as np
import pytest
from helpers import ROOT, run, same

import hotfuse as hf

MODULES = {"": hf, "nn.": hf.nn, "ode.": hf.ode, "optim.": hf.optim, "random.": hf.random}
NOT_CONSTRUCTED = [
    "Array",
    "Batch",
    "Bundle",
    "BundledFunction",
    "DType",
    "Program",
    "StateError",
    "Status",
]
FUNCTIONS = {
    prefix + name: getattr(module, name)
    for prefix, module in MODULES.items()
    for name in module.__all__
    if callable(getattr(module, name)) and not isinstance(getattr(module, name), hf.DType)
}


def public(thing):
    return sorted(name for name in dir(thing) if not name.startswith("_"))


def describe(name, member):
    """Its name and, if Python knows them, its parameters."""
    try:
        parameters = inspect.signature(member).parameters.values()
    except (TypeError, ValueError):
        return name
    bare = [each.replace(annotation=each.empty) for each in parameters]
    is_written_in_python = inspect.isfunction(member) or isinstance(member, type)
    return f"{name}{inspect.Signature(bare)}" if is_written_in_python else name


def members(name, kind):
    """Those that Hotfuse gave the class."""
    bases = [base for base in kind.__mro__ if not base.__module__.startswith("hotfuse")]
    own = set(dir(kind)).difference(*map(dir, bases)) | set(getattr(kind, "__members__", ()))
    return [describe(f"{name}.{m}", getattr(kind, m)) for m in sorted(own) if m[0] != "_"]


def surface():
    lines = []
    for prefix, module in MODULES.items():
        assert set(public(module)) - {"torch"} == set(module.__all__)
        for name in sorted(module.__all__):
            member = getattr(module, name)
            lines.append(
                prefix + name if name in NOT_CONSTRUCTED else describe(prefix + name, member)
            )
            lines += members(prefix + name, member) if isinstance(member, type) else []
    return lines


def test_the_public_names_and_signatures_are_those_listed():
    assert surface() == (ROOT / "frontend/python/names.txt").read_text().splitlines()


@pytest.mark.parametrize("program", sorted(ROOT.glob("tests/compatibility/*/program.py")))
def test_the_program_of_each_release_runs(program, tmp_path):
    run(sys.executable, "-B", program, cwd=tmp_path, HOTFUSE_COMPILE="background")


def evaluate(expression):
    return hf.Program.parse(f"fuse 1\noutput y = {expression}\n")({})


def options_of_builtin(name):
    """The parameters that may be left out, from the message for one that it lacks."""
    with pytest.raises((TypeError, ValueError)) as refusal:
        evaluate(f"{name}(absent=0)")
    message = str(refusal.value).partition("\n")[0]
    if re.search("unknown name|there is no|did you mean", message.partition("absent")[0]):
        return None
    return set(re.findall(r"(\w+)=\.\.\.", message))


def test_a_builtin_has_the_options_of_the_function_of_its_name():
    missing = set()
    for name, function in FUNCTIONS.items():
        options = options_of_builtin(name)
        if options is None:
            missing.add(name)
        elif options:
            assert options <= inspect.signature(function).parameters.keys(), name
    in_cpp = (ROOT / "docs/api.md").read_text().partition("## Functions")[2].split("\n\n")[1]
    assert "tensordot" in in_cpp and not missing.intersection(re.findall(r"\w+", in_cpp))
    assert all(
        name[name.index(".") + 1].isupper() for name in missing - {"ode.check"} if "." in name
    )


def test_every_elementwise_function_of_cpp_is_in_each_language_and_its_manual():
    header = (ROOT / "frontend/include/hotfuse/elementwise.hpp").read_text()
    declared = set(re.findall(r"^HOTFUSE_API Array (\w+)\(", header, re.MULTILINE))
    assert {"exp", "atan2", "clip"} <= declared
    assert {name for name in declared if options_of_builtin(name) is None} == set()
    assert declared - FUNCTIONS.keys() == set()
    for page in ("api.md", "fuse-format.md"):
        code = " ".join(re.findall(r"`([^`\n]+)`", (ROOT / "docs" / page).read_text()))
        assert declared - set(re.findall(r"\w+", code)) == set(), page


@pytest.mark.parametrize("name", ["sgd", "rmsprop", "adagrad", "adam", "adamw", "lion"])
def test_an_optimizers_defaults_are_those_of_cpp(name):
    slopes = [[1e-9, 0.5, 1.0], [1e-9, -0.25, -0.085], [2e-9, 2.0, -0.3]]
    optimizer, builtin = getattr(hf.optim, name)(0.125), f"optim.{name}(0.125)"
    state, text = optimizer.init(hf.ones(3, hf.float64)), f"{builtin}.init(ones(3, float64))"
    for slope in slopes:
        state = optimizer.update(state, np.float64(slope))
        text = f"{builtin}.update({text}, float64({slope}))"
    np.testing.assert_allclose(evaluate(text + ".params")["y"], state.params, rtol=1e-12)


@pytest.mark.parametrize(
    "call",
    [
        "count_nonzero(x, axis=1, keepdims=True)",
        "diff(x * x, axis=2, n=2)",
        "moveaxis(x, [0, 1], [-1, 0])",
        "stack(unstack(x, axis=1))",
        "stack(broadcast_arrays(x[0], x[:, :1]))",
        "stack(meshgrid(x[0, 0], x[0, :, 0]))",
        "stack(meshgrid(x[0, 0], x[0, :, 0], indexing='ij'))",
        "tile(x, [2, 1])",
        "repeat(x, 2, axis=1) + repeat(x, 2)[3]",
        "tril(x) + 2 * triu(x, k=1)",
        "tensordot(x, x[0]) + tensordot(x, x[0].T, axes=[[2, 1], [0, 1]])",
        "vecdot(x, x + 1, axis=1) + vecdot(x, x)[0, 0]",
    ],
)
def test_builtins_that_rearrange_do_as_numpys(call):
    source = "(lambda x: " + call + ")(reshape(arange(24), (2, 3, 4)))"
    same(evaluate(source)["y"], eval(source, vars(np).copy()))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ("unstack(broadcast_to(1, 2 ** 40))", "past the limit"),
        ("unstack(zeros(2), axis=1)", "axis"),
        ("meshgrid(zeros(2), indexing='ji')", '"xy" or "ij"'),
        ("meshgrid(zeros(2), order='ij')", "'order' is not a parameter"),
        ("tensordot(zeros(2), zeros(2), axes=-1)", "a count of axes"),
        ("tensordot(zeros(2), zeros(2), axes=[0])", "each of the two arrays"),
    ],
)
def test_they_refuse_what_makes_no_sense(call, cause):
    with pytest.raises((TypeError, ValueError, IndexError), match=cause):
        evaluate(call)
