"""PyTorch's own samples of the operations in lowered.txt against eager mode, forward and backward.

The slice is one seeded sample of each. HOTFUSE_TEST_FULL=1 runs every float32 sample, and some of
each other dtype. `pytest -s` prints the counts.
"""

import collections
import functools
import math
import os
import random
from pathlib import Path

import pytest
import torch
from helpers import IS_FULL
from opinfo import BREAKS_THE_GRAPH, DTYPES, OPS, check, samples_of
from torch.testing._internal.opinfo.core import BinaryUfuncInfo, SampleInput, UnaryUfuncInfo

import hotfuse as hf
from hotfuse.torch._lowerings import LOWERINGS
from hotfuse.torch._lowerings.table import overload

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")

NAMES = Path(__file__).with_name("lowered.txt").read_text().partition("\n")[2].split()
SEED = os.environ.get("HOTFUSE_TEST_SEED", "0")
OF_EACH_OTHER_DTYPE = 2
BY_DESIGN = ("it draws from PyTorch's random generator", "a mask decides a shape", "it multiplies")
# What PyTorch runs for some samples of an operation, mostly in the backward pass.
IN_PART = {
    "prod": {"aten.cumprod"},
    "masked.prod": {"aten.cumprod"},
    "take": {"aten.put"},
    "index_fill": {"aten._unique"},
    "repeat_interleave": {"aten.repeat_interleave"},
}
counts, lowered = collections.Counter(), set()


@pytest.fixture(scope="module", autouse=True)
def report():
    before = hf.options()["compile"]
    yield
    hf.set_options(compile=before)
    print(f"\n{len(NAMES)} OpInfos: {dict(counts)}")
    print(
        f"{len(LOWERINGS)} lowerings, not reached:", *(op for op in LOWERINGS if op not in lowered)
    )


def chosen_samples(op, draws):
    dtypes = [dtype for dtype in DTYPES if dtype in op.supported_dtypes("cpu")]
    if "linear" in op.variant_test_name or op.full_name.endswith(("bicubic", "bilinear")):
        # PyTorch decomposes these for every backend, and then rounds bytes otherwise.
        dtypes = [dtype for dtype in dtypes if dtype is not torch.uint8]
    for dtype in dtypes if IS_FULL else [draws.choice([dtypes[0], draws.choice(dtypes)])]:
        samples = list(enumerate(samples_of(op, dtype)))
        if not IS_FULL or dtype is not dtypes[0]:
            samples = draws.sample(
                samples, min(len(samples), OF_EACH_OTHER_DTYPE if IS_FULL else 1)
            )
        for number, sample in samples:
            yield dtype, number, sample


def check_lowered(op, sample, dtype, draws, each_alone=False):
    # The tiers give the same bits, and interpreting takes a fraction of the time.
    hf.set_options(compile="wait" if draws.random() < 0.1 else "off")
    watch, gradients = check(op, sample, dtype, each_alone)
    in_torch = {name for name, reason in watch.in_torch.items() if reason not in BY_DESIGN}
    assert in_torch <= IN_PART.get(op.full_name, set()), watch.in_torch
    # Each region that was planned was also traced, and so called.
    assert watch.graphs > 0 and watch.counts["traces"] >= watch.regions
    lowered.update(watch.lowered)
    if op.full_name not in OPS:
        return
    counts["samples"] += 1
    counts["with gradients"] += gradients > 0
    counts["with a part in PyTorch"] += bool(watch.in_torch)
    counts["with a launch"] += watch.counts["launches"] > 0


@pytest.mark.parametrize("name", NAMES)
def test_samples(name):
    op, draws = OPS[name], random.Random(name + SEED)
    for dtype, number, sample in chosen_samples(op, draws):
        try:
            check_lowered(op, sample, dtype, draws)
        except BREAKS_THE_GRAPH:
            counts["not for a backend"] += 1
        except Exception as error:
            error.add_note(f"sample {number} of {dtype}: {sample.summary()}")
            raise


def edge_values(dtype):
    if dtype.is_floating_point:
        sizes = [0.0, 1e-30, 0.5, 1.0, 1.5, 2.5, 3.0, 100.0, 1e30, math.inf]
        return torch.tensor([math.nan, *sizes, *[-size for size in sizes]], dtype=dtype)
    limits = torch.iinfo(dtype)
    return torch.tensor([limits.min + 1, -7, -2, -1, 0, 1, 2, 3, 7, 8, 64, limits.max]).to(dtype)


ELEMENTWISE = [name for name in NAMES if isinstance(OPS[name], UnaryUfuncInfo | BinaryUfuncInfo)]
if not IS_FULL:
    ELEMENTWISE = random.Random(SEED).sample(ELEMENTWISE, len(ELEMENTWISE) // 3)


@pytest.mark.parametrize("name", ELEMENTWISE)
def test_edge_values(name):
    op, draws = OPS[name], random.Random(name + SEED)
    for dtype in op.supported_dtypes("cpu") & {torch.float32, torch.int8}:
        x = edge_values(dtype)
        if name in ("byte", "char", "short", "int", "long"):
            x = x[x.abs() <= 100]  # PyTorch does not define the rest.
        args, kwargs = [], op.sample_kwargs("cpu", dtype, x)[0]
        if isinstance(op, BinaryUfuncInfo):
            refuses_zero = op.rhs_make_tensor_kwargs.get("exclude_zero") and dtype is torch.int8
            args = [(x[x != 0] if refuses_zero else x)[:, None].clone()]
        check_lowered(op, SampleInput(x, *args, **kwargs), dtype, draws, each_alone=True)


def is_on_numbers(operation):
    """Whether it takes tensors and a number, and nothing else. Few OpInfos reach these forms."""
    needed = [
        str(each.type) for each in operation._schema.arguments if not each.has_default_value()
    ]
    return set(needed) == {"Tensor", "number"}


def direct(operation):
    """What `check` needs of an OpInfo."""
    function = functools.partial(operation)
    function.name = function.full_name = str(operation)
    return function


@pytest.mark.parametrize("operation", list(filter(is_on_numbers, LOWERINGS)), ids=str)
def test_forms_with_a_number(operation):
    draws, ran = random.Random(str(operation) + SEED), 0
    cases = [(torch.float32, 2.5), (torch.int8, 3), (torch.int64, 0.5), (torch.bfloat16, -2)]
    for dtype, number in draws.sample(cases, len(cases)):
        given = {
            each.name: torch.tensor([-7, -2, 1, 2, 3, 6], dtype=dtype).roll(place)
            if str(each.type) == "Tensor"
            else number
            for place, each in enumerate(operation._schema.arguments)
            if not each.has_default_value()
        }
        if "mask" in given:
            given["mask"] = given["mask"] > 1
        try:
            operation(*given.values())
        except (RuntimeError, TypeError):  # It is not for this dtype.
            continue
        check_lowered(direct(operation), SampleInput(*given.values()), dtype, draws, True)
        ran += 1
        if not IS_FULL:
            break
    assert ran and operation in lowered


@pytest.mark.parametrize(
    ("name", "arguments", "keywords"),
    [
        ("fill.Tensor", [torch.tensor(2.5)], {}),
        ("__lshift__.Tensor", [torch.tensor([1, 62, 64])], {}),
        ("__rshift__.Tensor", [torch.tensor([1, 62, 64])], {}),
        ("div.Scalar_mode", [-2], {"rounding_mode": "trunc"}),
        ("scatter.value_reduce", [0, torch.tensor([2, 0, 2]), 4], {"reduce": "add"}),
    ],
)
def test_forms_that_no_opinfo_reaches(name, arguments, keywords):
    sample = SampleInput(torch.tensor([-7, 2, 5]), *arguments, **keywords)
    check_lowered(direct(overload(name)), sample, torch.int64, random.Random(name))
    assert overload(name) in lowered
