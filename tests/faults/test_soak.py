"""What a Python process holds levels off. With -s, a full run also prints its speed."""

import ctypes
import gc
import os
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from helpers import IS_FULL, counting

import hotfuse as hf
from hotfuse import nn, optim

KEPT_KERNELS = 512


class MallocInfo(ctypes.Structure):
    _fields_ = [("words", ctypes.c_size_t * 10)]


mallinfo = ctypes.CDLL(None).mallinfo2
mallinfo.restype = MallocInfo


def holdings():
    gc.collect()
    words = mallinfo().words
    return {
        "heap": words[4] + words[7],  # Mapped, and in use.
        "objects": sys.getallocatedblocks(),
        "mappings": Path("/proc/self/maps").read_text().count("\n"),
        "files": len(os.listdir("/proc/self/fd")),
    }


def assert_level(warm_up, count, work):
    """Calls `work` with each number, until the bounded tables are full and then `count` times."""
    for number in range(warm_up):
        work(number)
    before = holdings()
    for first in range(warm_up, warm_up + count, count // 8):
        start = time.process_time()
        for number in range(first, first + count // 8):
            work(number)
        if IS_FULL:
            print(f"{8e6 * (time.process_time() - start) / count:.2f} us of CPU each", holdings())
    rise = {name: held - before[name] for name, held in holdings().items()}
    assert rise["heap"] < min(64 * count, 256 << 10), rise
    assert rise["objects"] < 200 and rise["mappings"] < 16 and rise["files"] <= 0, rise


@pytest.fixture
def compile_mode(tmp_path):
    before = hf.options()
    yield lambda mode: hf.set_options(compile=mode, cache_dir=tmp_path)
    hf.set_options(compile=before["compile"], cache_dir=before["cache_dir"])


def test_steps_of_training_hold_nothing_and_cause_no_work(compile_mode):
    compile_mode("wait")
    adam = optim.adam(3e-3)
    x = np.linspace(-1, 1, 32, dtype=np.float32).reshape(32, 1)

    def loss(net, x):
        return nn.mean_squared_error(net[1](hf.tanh(net[0](x))), x * x)

    @hf.jit
    def step(state, x):
        value, grads = hf.value_and_grad(loss)(state.params, x)
        return adam.update(state, grads), value

    state, value = adam.init(nn.dense_layers([1, 8, 1], seed=1)), None

    def work(_):
        nonlocal state, value
        state, value = step(state, x)
        assert float(value) >= 0

    for number in range(100):
        work(number)
    with counting() as rise:
        assert_level(100, 1_000_000 if IS_FULL else 8_000, work)
    assert (rise["traces"], rise["compiles"], rise["allocations"]) == (0, 0, 0)
    assert float(value) < 1e-3


def test_functions_with_names_lines_and_kernels_of_their_own_give_all_back(compile_mode):
    compile_mode("wait" if IS_FULL else "off")
    one = np.ones(1, np.float32)

    def work(number):
        body = "(" * 15 + "x" + "".join(f" {'*+'[number >> bit & 1]} two)" for bit in range(15))
        function = eval(f"lambda x, two, label: {body}")
        function.__code__ = function.__code__.replace(co_firstlineno=number + 1)
        # A name in the source would grow Python's own table of names.
        function.__name__ = function.__qualname__ = f"f{number}"
        found = hf.jit(function, static_argnums=2)(one, 2.0, f"label {number}")
        assert found.tolist() == function(one, 2.0, "").tolist()

    warm_up, count = 2 * KEPT_KERNELS, 20_000 if IS_FULL else 2 * KEPT_KERNELS
    with counting() as rise:
        assert_level(warm_up, count, work)
    assert rise["cache_misses"] == warm_up + count
    assert rise["compiles"] == (warm_up + count if IS_FULL else 0)
