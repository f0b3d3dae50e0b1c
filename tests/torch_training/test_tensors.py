"""Calls that read torch tensors and write into them."""

import sys
from pathlib import Path

import pytest
import torch
from helpers import BUILD, counting, run, run_python
from torch.testing._internal.two_tensor import TwoTensor

import hotfuse as hf
from hotfuse.torch._tensors import jit_into


def scaled_add():
    return jit_into(lambda old, given: [old[0] + given[0] * given[1]])


def python_frames(function):
    names = []
    sys.setprofile(lambda frame, event, _: event == "call" and names.append(frame.f_code.co_name))
    try:
        function()
    finally:
        sys.setprofile(None)
    return names[1:]


def test_a_steady_call_is_one_launch_and_runs_no_python():
    call, total, x = scaled_add(), torch.zeros(40, 30), torch.ones(40, 30, requires_grad=True)
    call([total], [x, 1.5])
    with counting() as rise:
        assert python_frames(lambda: call([total], [x, 2.5])) == []
    assert (rise["launches"], rise["traces"], rise["allocations"]) == (1, 0, 0)
    assert total.eq(4).all()

    double = hf.jit(lambda x: 2 * x)
    assert double(total).tolist() == (2 * total).tolist()
    assert python_frames(lambda: double(total)) == []


@pytest.mark.parametrize(
    "view", [torch.t, lambda x: x[1::2, 3:], lambda x: x[2, 3], lambda x: x[:0]]
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int8])
def test_only_the_elements_of_a_view_are_written(view, dtype):
    ours = torch.arange(48).reshape(6, 8).to(dtype)
    expected, x = ours.clone(), torch.tensor(3, dtype=dtype).expand_as(view(ours))
    scaled_add()([view(ours)], [x, 2])
    view(expected).add_(6)
    assert torch.equal(ours, expected)


def test_an_argument_may_overlap_the_destination():
    x = torch.arange(100_000.0)
    expected = x[1:] + 2 * x[:-1]
    scaled_add()([x[1:]], [x[:-1], 2])
    assert torch.equal(x[1:], expected)


def test_each_call_sees_its_own_view_of_one_address():
    call, x = (
        jit_into(lambda _, given: [hf.astype(given[0][-1].sum(), hf.float64)]),
        torch.rand(4, 4),
    )
    total = torch.zeros((), dtype=torch.float64)
    for view in (x, x.T, x[:3], x[:3].view(torch.int32), x[:3], x[1:], x[1], x[1:]):
        call([total], [view])
        assert total.item() == pytest.approx(view[-1].sum().item())


def test_a_forked_child_keeps_to_torchs_number_of_threads():
    source = """
        import glob, os, time, torch
        from hotfuse.torch._tensors import jit_into

        if os.fork() == 0:
            call, x = jit_into(lambda old, _: [old[0] + 1]), torch.empty(1 << 22)
            for count in (1, 2):
                torch.set_num_threads(count)
                call([x], [])
                time.sleep(0.5)  # A new thread names itself.
                names = [open(name).read() for name in glob.glob("/proc/self/task/*/comm")]
                print(names.count("hotfuse-worker\\n"), end="", flush=True)
            os._exit(0)
        os.wait()
    """
    assert run_python(source, HOTFUSE_THREADS=2) == "01"


def test_what_torch_does_lazily():
    total = torch.zeros(1)
    scaled_add()([total], [torch.tensor([1 + 2j]).conj().imag, 1])
    assert total.item() == -2
    shared = total._lazy_clone()
    scaled_add()([shared], [torch.ones(1), 1])
    assert (total.item(), shared.item()) == (-2, -1)


@pytest.mark.parametrize(
    ("destination", "error", "message"),
    [
        (torch.zeros(1).expand(3), ValueError, "overlap"),
        (torch.zeros(3, dtype=torch.int32), TypeError, "int32"),
        (torch.zeros(3, dtype=torch.complex64), TypeError, "not a supported dtype"),
        (torch.zeros(3, dtype=torch.complex64).conj().imag, ValueError, "negated view"),
        (torch.zeros(3, device="meta"), (BufferError, RuntimeError), "meta"),
        (torch.zeros(3).to_sparse(), (BufferError, RuntimeError), "storage"),
        (TwoTensor(torch.zeros(4), torch.zeros(4))[1:], TypeError, "plain tensor, not TwoTensor"),
        ([0.0] * 3, TypeError, "cannot write to list"),
    ],
)
def test_destinations_that_are_refused(destination, error, message):
    with pytest.raises(error, match=message):
        scaled_add()([destination], [torch.ones(3), 1.0])


@pytest.mark.parametrize("kind", ["cuda", "hip"])
def test_a_gpu_call_takes_its_place_on_the_current_stream_with_no_copy(kind):
    program = Path(__file__).with_name("gpu_tensors.py")
    printed = run(sys.executable, program, kind, LD_LIBRARY_PATH=BUILD / "tests/standins")
    assert printed == "{'launches': 1, 'traces': 0, 'allocations': 0}\n"


def test_a_bundle_resizes_destinations_with_their_results(tmp_path):
    call = jit_into(lambda _, given: [given[0].T @ given[1], given[0] @ given[2].T])

    def take(rows):
        x, y, weight = torch.ones(rows, 32), torch.ones(rows, 24), torch.ones(20, 32)
        results = [torch.empty(32, 24), torch.empty(rows, 20)]
        call(results, [x, y, weight])
        assert results[0].eq(rows).all() and results[1].eq(32).all()

    precompiler, before = hf.Precompiler(), hf.options()
    precompiler.add_calls(lambda: take(256))
    precompiler.write(tmp_path / "app.hfb", targets=["host"])
    bundle = hf.Bundle.load(tmp_path / "app.hfb")
    try:
        hf.set_options(compile="forbid", cache_size=0)
        take(20_000)
    finally:
        hf.set_options(compile=before["compile"], cache_size=before["cache_size"])
    assert len(bundle.targets) == 1
