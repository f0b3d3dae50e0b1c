"""torch.compile with the backend: partitions, aliasing, updates, dynamic shapes and errors."""

import collections
import copy
import inspect
import json
import random
import re
import sys

import pytest
import torch
from helpers import IS_FULL, ROOT, counting, run_python
from programs import random_program
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional as F
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint
from watching import watching

import hotfuse as hf
import hotfuse.torch
from hotfuse.torch._evaluate import check_whole, evaluate
from hotfuse.torch._partition import Region, partition


@pytest.fixture(autouse=True)
def fresh():
    torch.compiler.reset()
    torch.manual_seed(0)


def compiled(function, **options):
    return torch.compile(function, backend="hotfuse", **{"fullgraph": True, **options})


def same_as_eager(function, *arguments, **options):
    """Compares the results, their strides and the arguments afterwards. Returns the Watch."""
    ours, theirs = copy.deepcopy(arguments), copy.deepcopy(arguments)
    torch.manual_seed(1)
    expected = function(*theirs)
    torch.manual_seed(1)
    with watching() as watch:
        found = compiled(function, **options)(*ours)
    assert_close(found, expected, equal_nan=True, check_stride=True)
    assert_close(ours, theirs, equal_nan=True)
    return watch


def test_the_name_alone_finds_the_backend_which_needs_no_compiler_and_no_inductor():
    source = """
        import sys, torch
        x = torch.arange(3.0, requires_grad=True)
        torch.compile(lambda x: (x * x).sum(), backend="hotfuse")(x).backward()
        print(x.grad.tolist(), sys.modules["hotfuse"].stats()["launches"])
        print("torch._inductor.compile_fx" in sys.modules)
    """
    found = run_python(source, PATH="", CXX="/nonexistent", CC="/nonexistent")
    assert found.split("\n") == ["[0.0, 2.0, 4.0] 2", "False", ""]


def test_the_samples_in_the_guide_run():
    samples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/pytorch.md").read_text(), re.DOTALL)
    assert len(samples) == 2
    exec("\n".join(samples), {"__name__": "guide"})


def test_launches_borrow_torchs_threads_but_a_forked_child_has_its_own():
    source = """
        import glob, os, torch

        def threads(name):
            tasks = glob.glob("/proc/self/task/*")
            return [task for task in tasks if open(task + "/comm").read().strip() == name]

        def nanoseconds(tasks):
            return sum(int(open(task + "/schedstat").read().split()[0]) for task in tasks)

        torch.set_num_threads(2)
        x, before = torch.empty(1 << 21), set(glob.glob("/proc/self/task/*"))
        x.fill_(1e-40)
        (second,) = set(glob.glob("/proc/self/task/*")) - before
        function = torch.compile(lambda x: x * 2, backend="hotfuse")
        expected = (x * 2).numpy()

        def is_right_and_shared(count):
            torch.set_num_threads(count)
            function(x)  # Dynamo compiles for each count.
            start = nanoseconds([second])
            is_right = all((function(x).numpy() == expected).all() for _ in range(5))
            return is_right, nanoseconds([second]) > start

        print(is_right_and_shared(1), is_right_and_shared(2), threads("hotfuse-worker"), flush=True)
        if os.fork() == 0:
            is_right = (function(x).numpy() == expected).all()
            print(is_right, len(threads("hotfuse-worker")), flush=True)
            os._exit(0)
        os.wait()
    """
    found = run_python(source, HOTFUSE_THREADS=2, OMP_WAIT_POLICY="passive", timeout=200)
    assert found.splitlines() == ["(True, False) (True, True) []", "True 1"]


def test_a_steady_call_is_one_launch_with_no_copy_allocation_or_trace():
    function = compiled(lambda x, bias: F.gelu(x.T[::2] * 2 + bias).softmax(-1))
    x, bias = torch.randn(30, 40), torch.randn(30)
    function(x, bias)
    with counting() as rise:
        function(x, bias)
    assert (rise["launches"], rise["allocations"], rise["traces"], rise["compiles"]) == (1, 0, 0, 0)


def test_what_hotfuse_lacks_runs_in_torch_between_two_regions():
    def function(x, w):
        early = x.cos().sum()
        return torch.sort(F.conv1d(x.sin(), w))[0].tanh() + early + torch.lgamma(w).sum()

    watch = same_as_eager(function, torch.randn(2, 3, 9), torch.rand(4, 3, 2))
    assert set(watch.in_torch) == {"aten.convolution", "aten.sort", "aten.lgamma"}
    assert watch.regions == 2


def test_a_profile_lists_what_ran_in_torch_and_gives_kernels_the_users_lines():
    def function(x):
        y = x.sin()
        z = y.cummax(0)[0]
        return z.exp().sum()

    first = function.__code__.co_firstlineno
    hf.wait_for_compiles()  # Or an earlier test's kernel could be in the profile.
    with hf.Profiler() as profiler:
        compiled(function)(torch.randn(9, requires_grad=True)).backward()
    (process,) = json.loads(profiler.json())["processes"]
    (fallback,) = [cause for cause in process["causes"] if cause["event"] == "fallback"]
    assert fallback["subject"] == "aten.cummax"
    assert fallback["source"] == {"file": __file__, "line": first + 2}
    assert f"aten.cummax at test_backend.py:{first + 2}" in profiler.summary()
    lines = collections.defaultdict(set)
    for kernel in process["kernels"]:
        lines[kernel["name"].partition(":")[0]] |= {at["line"] - first for at in kernel["sources"]}
    assert lines == {
        "torch.compile forward, region 1": {1},
        "torch.compile forward, region 2": {3},
        "torch.compile backward, region 1": {1, 2, 3},
    }


def test_a_model_of_torchs_own_modules_has_the_line_that_called_it():
    model = compiled(torch.nn.Sequential(torch.nn.Conv1d(1, 2, 2), torch.nn.ReLU()))
    with hf.Profiler() as profiler:
        _, line = model(torch.randn(1, 1, 5)), sys._getframe().f_lineno
    assert f"aten.convolution at test_backend.py:{line}" in profiler.summary()


def test_attention_keeps_the_digits_of_float64_in_its_gradients():
    inputs = [torch.randn(2, 2, n, 8, dtype=float, requires_grad=True) for n in (3, 6, 6)]
    found, expected = (
        torch.autograd.grad(attend(*inputs).square().sum(), inputs)
        for attend in (compiled(F.scaled_dot_product_attention), F.scaled_dot_product_attention)
    )
    assert_close(found, expected, rtol=0, atol=1e-13)


def test_dtypes_that_hotfuse_lacks_run_in_torch():
    def function(x):
        return (torch.fft.fft(x * 2) * 1j).conj().imag + x.to(torch.float8_e5m2).float()

    watch = same_as_eager(function, torch.randn(8))
    assert watch.in_torch["aten.mul"].startswith("Hotfuse has no complex")
    assert watch.in_torch["aten._to_copy"] == "Hotfuse has no float8_e5m2"


def test_random_numbers_are_those_of_eager_mode():
    def function(x):
        return F.dropout(x.exp(), 0.5) + torch.rand_like(x) * torch.randn(5).sin()

    same_as_eager(function, torch.randn(7, 5))


def test_a_custom_operation_that_writes_keeps_its_place():
    @torch.library.custom_op("hotfuse_test::double_", mutates_args=["x"])
    def double(x: torch.Tensor) -> None:
        x.mul_(2)

    def function(x):
        before = x + 1
        double(x)
        return before, x + 1

    same_as_eager(function, torch.randn(5))


def test_a_branch_and_a_shape_that_depend_on_values():
    def function(x):
        kept = x[x > 0].exp()
        y = torch.cond(x.sum() > 0, torch.sin, torch.cos, [x * 2])
        return kept / kept.sum() + kept.shape[0], y + x.max().item()

    with torch._dynamo.config.patch(
        capture_dynamic_output_shape_ops=True, capture_scalar_outputs=True
    ):
        fast = compiled(function)
        for x in (torch.randn(9), torch.rand(9), -torch.rand(9), torch.eye(3).flatten()):
            assert_close(fast(x), function(x))


def test_results_have_the_strides_of_eager_mode():
    def function(image, matrix):
        return (
            image.relu() * 2,
            matrix.T + 1,
            (matrix * 2).T,
            matrix.T.contiguous(),
            matrix[::2] * 3,
        )

    image = torch.randn(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)
    for dynamic in (False, True):
        same_as_eager(function, image, torch.randn(6, 7), dynamic=dynamic)


def test_results_alias_what_they_alias_in_eager_mode():
    def function(x):
        y = x + 1
        return x[1:], y, y.T, y[0], x.clone(), x + 1

    x = torch.zeros(3, 3)
    tail, y, turned, row, clone, twin = compiled(function)(x)
    tail.fill_(5)
    row.fill_(7)
    assert x[:, 0].tolist() == [0, 5, 5] and y[:, 0].tolist() == turned[0].tolist() == [7, 1, 1]
    assert clone.unique().tolist() == [0] and twin.unique().tolist() == [1]


def test_as_strided_reads_the_storage_that_eager_mode_would_have():
    def function(x):
        y = (x * 2).T
        y[1:3] += 1
        return y.as_strided((2, 3), (1, 5), 2) + 1, y[1:].unfold(1, 2, 1).sum(-1)

    same_as_eager(function, torch.randn(4, 5))


def test_an_update_in_place_is_one_launch_on_the_tensors_own_memory():
    def update(weight, mean, grad):
        mean.lerp_(grad, 0.1)
        weight.addcdiv_(mean, grad.abs() + 1, value=-0.5)

    tensors = [torch.randn(6, 10)[:, ::2] for _ in range(3)]
    expected, versions = [x.clone() for x in tensors], [x._version for x in tensors]
    update(*expected)
    with watching() as watch:
        compiled(update)(*tensors)
    assert_close(tensors, expected)
    assert not watch.in_torch and watch.counts["launches"] == 1
    assert [x._version > old for x, old in zip(tensors, versions, strict=True)] == [1, 1, 0]


def swap(a, b):
    kept = a.clone()
    a.copy_(b)
    b.copy_(kept)


def read_in_torch_then_write(a, b):
    ordered = a.sort()[0]
    a.mul_(-2)
    return ordered, a.sort()[0], a


def shift(a, b):
    a[2:] = a[:-2] * 10 + b[2:]
    b.copy_(b.flip(0) - a)


@pytest.mark.parametrize("function", [swap, read_in_torch_then_write, shift])
def test_an_update_in_place_does_not_change_what_was_read_before(function):
    same_as_eager(function, torch.randn(50_000), torch.randn(50_000))


@pytest.mark.parametrize(
    "views",
    [
        lambda x: (x, x),
        lambda x: (x[:-1], x[1:]),
        lambda x: (x[:, :2], x[:, 2:]),
        lambda x: (x[:, ::2], x[:, 1::2]),
        lambda x: (x, x.T),
    ],
)
def test_updates_of_inputs_that_share_memory(views):
    def function(a, b):
        a.mul_(2)
        b.add_(1)
        return a + b

    ours = torch.randn(4, 4)
    theirs = ours.clone()
    assert_close(compiled(function)(*views(ours)), function(*views(theirs)))
    assert_close(ours, theirs)


def set_a_row(x):
    x[0] = 1
    return x[len(x) // 2], x.view(len(x), -1, 2)


def scale_through_a_view(x):
    turned = x.T.mul_(2)
    return turned[:, 1 : len(x) - 1], x.as_strided((len(x),), (1,)), x.split([len(x) - 2, 2])[1]


def copy_from_a_result(x):
    y = x + 1
    x.copy_(y)
    return x[len(x) // 2], y[len(x) // 2]


def add_dropout_from_a_checkpoint(x):
    x += checkpoint(lambda y: F.dropout(y).sin(), x.clone(), use_reentrant=False)
    return (x[len(x) // 2],)


@pytest.mark.filterwarnings("ignore:remat_using_tags")
@pytest.mark.parametrize("trains", [False, True])
@pytest.mark.parametrize(
    "function", [set_a_row, scale_through_a_view, copy_from_a_result, add_dropout_from_a_checkpoint]
)
def test_views_of_an_updated_slice_with_dynamic_shapes(function, trains):
    def outcome(function, part):
        torch.manual_seed(1)
        leaf = torch.arange(48.0).view(6, 8).requires_grad_(trains)
        whole = leaf.clone()
        results = function(whole[part])
        grads = torch.autograd.grad(sum(y.sin().sum() for y in results), leaf) if trains else ()
        results, whole = [y.detach() for y in results], whole.detach()
        before = [y.clone() for y in results]
        return before, whole.neg_(), results, grads

    fast = compiled(function, dynamic=True)
    for part in (slice(1, None), (slice(1, None), slice(None, None, 2))):
        assert_close(outcome(fast, part), outcome(function, part))


def test_a_view_of_an_input_that_is_transposed_in_place():
    def function(x):
        torch.ops.aten.t_(x)
        return x[0]

    same_as_eager(function, torch.randn(3, 4))


def test_one_graph_serves_every_size_and_compiles_nothing_more_within_a_class():
    def loss(x, w):
        rows = x.shape[0]
        y = torch.cat([x @ w, torch.ones(2, 4)]).view(rows * 2 + 4, 2)[1:]
        return (y.sin() * torch.arange(y.shape[0])[:, None]).sum() / rows

    fast, w = compiled(loss), torch.randn(3, 4, requires_grad=True)

    def compare(rows):
        x = torch.randn(rows, 3, requires_grad=True)
        torch._dynamo.mark_dynamic(x, 0)
        found, expected = ((y, torch.autograd.grad(y, (x, w))) for y in (fast(x, w), loss(x, w)))
        assert_close(found, expected, rtol=1e-4, atol=1e-3)

    with watching() as watch:
        for rows in (100, 2, 7):
            compare(rows)
        hf.wait_for_compiles()
        with counting() as rise:
            for rows in (101, 333, 100):
                compare(rows)
    assert watch.graphs == 2 and not watch.in_torch
    assert rise["compiles"] == rise["cache_misses"] == 0


def test_a_changing_number_is_not_traced_again():
    def function(x, step, rate):
        return (x + step) * rate

    fast, x = compiled(function, dynamic=True), torch.randn(5)
    fast(x, 2, 0.5)
    with counting() as rise:
        for step in range(3, 8):
            assert_close(fast(x, step, 1 / step), function(x, step, 1 / step))
    assert rise["traces"] == 0 and rise["launches"] == 5


def test_promotion_is_pytorchs():
    def function(small, whole, half, wide):
        return (
            (small + 300, small * -1, small < 300, small + whole[0], small / 2, small.sum()),
            (whole * half, whole + 0.5, half * wide[0], half + wide, whole == 2.5, half > 0.1),
            (whole // -2, whole % -3, whole.fmod(-3), whole.div(-2, rounding_mode="trunc")),
            ((whole > 0) + (whole > 1), whole * 2**40, wide * 0.1, torch.where(whole > 0, 1, half)),
        )

    small, whole = torch.tensor([0, 100, 200], dtype=torch.uint8), torch.tensor([-7, 2, 2049])
    half, wide = torch.tensor([0.1, 2, 3]).half(), torch.tensor([1 / 3, 1e300, 5], dtype=float)
    assert not same_as_eager(function, small, whole, half, wide).in_torch


@pytest.mark.parametrize("dtype", [torch.int16, torch.int32, torch.uint32, torch.int64])
def test_a_number_that_does_not_fit_an_integer_dtype_wraps(dtype):
    def function(x, number):
        return x & 0xFFFF0000, x * 2654435761, x ^ -1, x * 0x9E3779B97F4A7C15, x * number

    fast, x = compiled(function, dynamic=True), torch.tensor([1, -5, 70_000]).to(dtype)
    for number in (2**33 + 3, -(2**31) - 7):
        assert_close(fast(x, number), function(x, number))


def test_a_range_of_integers_with_bounds_that_are_not_whole():
    bounds = (0, 5, 1.5), (-1.5, 3.7, 2.5), (5.5, 0, -1.5), (0, 2.5, 1)
    dtypes = torch.int32, torch.int64
    same_as_eager(lambda: [torch.arange(*each, dtype=to) for each in bounds for to in dtypes])


def test_autocast():
    layer, x = (
        torch.nn.Sequential(torch.nn.Linear(8, 256), torch.nn.Linear(256, 256)),
        torch.randn(200, 8),
    )
    with torch.autocast("cpu"), watching() as watch:
        assert_close(compiled(layer)(x), layer(x), rtol=0.02, atol=0.02)
    assert list(watch.in_torch.values()) == [
        "PyTorch has the hardware's matrix units for wide 16-bit products"
    ]


@pytest.mark.parametrize(
    ("function", "bad", "error", "message"),
    [
        (lambda x, i: F.embedding(i, x), -1, IndexError, "out of bounds .* of size 3"),
        (lambda x, i: x[i, i], -4, IndexError, "out of bounds .* of size 3"),
        (lambda x, i: x.scatter(1, i[None], 2.0), 4, RuntimeError, "out of bounds .* of size 4"),
        (lambda x, i: F.cross_entropy(x, i), 4, IndexError, "out of bounds for 4 classes"),
        (lambda x, i: x[i] + (7 // i)[:, None], 0, RuntimeError, "ZeroDivisionError"),
    ],
)
def test_values_that_eager_mode_refuses_are_refused_with_their_line(function, bad, error, message):
    fast, x = compiled(function), torch.randn(3, 4)
    wrong, right = torch.tensor([1, bad, 2]), torch.tensor([1, 2, 2])
    with pytest.raises(error):
        function(x, wrong)
    place = f"{__file__}:{function.__code__.co_firstlineno}: "
    with pytest.raises(error, match=message) as caught:
        fast(x, wrong)
    assert place in str(caught.value)
    assert_close(fast(x, right), function(x, right))


def test_gradients_that_have_no_memory_of_their_own():
    x = torch.randn(5, requires_grad=True)
    fast = compiled(lambda x: x.sin())
    assert_close(torch.autograd.grad(fast(x).sum(), x)[0], x.cos())
    assert torch.autograd.grad(fast(x).sgn().sum(), x)[0].tolist() == [0] * 5


def test_checkpointing_and_a_second_backward_pass():
    def function(x):
        inner = checkpoint(lambda y: y.T.sin().exp(), x, use_reentrant=False)
        return (inner @ x).sum()

    x = torch.randn(3, 4, requires_grad=True)
    loss, expected = compiled(function)(x), torch.autograd.grad(function(x), x)
    for _ in range(2):
        assert_close(torch.autograd.grad(loss, x, retain_graph=True), expected)


def test_a_long_chain_of_views_needs_no_stack():
    def function(x):
        for _ in range(150):
            x = x.T
        return x + 1, x

    graph = make_fx(function)(torch.randn(2, 3))
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(len(inspect.stack(0)) + 100)
    try:
        steps = partition(graph.graph).steps
    finally:
        sys.setrecursionlimit(limit)
    assert sum(isinstance(step, Region) for step in steps) == 1


def test_a_region_has_one_device_and_takes_host_scalars():
    def function(host, scale, gpu):
        return (gpu * scale.exp()).sum() + host.sin().to(gpu.device), host.cos()

    with FakeTensorMode():
        inputs = torch.empty(3), torch.empty(()), torch.empty(3, device="cuda")
        parts = partition(make_fx(function)(*inputs).graph)
    regions = [step for step in parts.steps if isinstance(step, Region)]
    assert list(parts.refusals.values()) == ["it goes from one device to another"]
    assert [region.device.type for region in regions] == ["cpu", "cuda", "cpu", "cuda", "cpu"]


def test_a_whole_graph_is_evaluated_on_tracers_or_refused_by_name():
    x = torch.randn(3, 4)
    graph = make_fx(lambda x: (x.softmax(0) * torch.tensor([1.0, 2, 3, 4])).sum(1))(x)
    check_whole(graph.graph)
    (found,) = hf.jit(lambda x: evaluate(graph, [x]))(x)
    assert_close(torch.from_dlpack(found), graph(x))
    with pytest.raises(
        NotImplementedError, match=r"aten\.sort at .*: Hotfuse has no such operation"
    ):
        check_whole(make_fx(torch.sort)(x).graph)


def test_inductors_settings_are_refused():
    with pytest.raises(Exception, match="given mode, which only Inductor has"):
        compiled(lambda x: x + 1, mode="max-autotune")(torch.ones(1))


@pytest.mark.parametrize("seed", range(300 if IS_FULL else 12))
def test_random_programs_of_views_updates_and_operations_in_torch(seed):
    trains, is_dynamic, scope = seed % 3 == 0, seed % 4 == 1, {"torch": torch}
    source = random_program(random.Random(seed), trains)
    print(source)
    exec(source, scope)

    def outcome(function, size):
        torch.manual_seed(seed)
        inputs = [
            torch.randn(size, size, dtype=float, requires_grad=trains and i < 2) for i in range(3)
        ]
        results = function(*inputs)
        if trains:
            sum(y.square().sum() for y in results).backward()
        return results, inputs, [torch.zeros_like(x) if x.grad is None else x.grad for x in inputs]

    fast = compiled(scope["program"], dynamic=is_dynamic)
    for size in (5, 8)[: 1 + is_dynamic]:
        assert_close(outcome(fast, size), outcome(scope["program"], size))
