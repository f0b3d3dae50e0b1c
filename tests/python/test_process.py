"""Living in a Python process: imports, other libraries, threads, signals, children and exit."""

import gc
import sys
import textwrap
import threading

import numpy as np
import pytest
from helpers import counting, run, run_python, same

import hotfuse as hf


def test_import_loads_little_and_starts_nothing():
    run_python("""
        import os, sys
        before = set(sys.modules)
        import hotfuse
        assert not {"numpy", "inspect", "json", "dataclasses"} & set(sys.modules) - before
        assert len(os.listdir("/proc/self/task")) == 1
        try:
            print(os.waitpid(-1, os.WNOHANG))
        except ChildProcessError:
            maps = open("/proc/self/maps").read()
            sys.exit("LLVM" in maps or "openblas" in maps)
        sys.exit("there is a child")
    """)


OTHERS = """
    def pytorch():
        import torch
        assert (torch.ones(300, 300) @ torch.ones(300, 300))[0, 0] == 300

    def xla():
        import jax
        assert jax.jit(lambda x: x * 2)(3.0) == 6

    def llvmlite():
        import llvmlite.binding as llvm
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        module = llvm.parse_assembly("define i32 @f() { ret i32 7 }")
        assert llvm.Target.from_default_triple().create_target_machine().emit_object(module)

    def triton():
        from triton._C.libtriton import llvm
        llvm.init_targets()
        source, target = "define i32 @f() { ret i32 7 }", ("nvptx64-nvidia-cuda", "sm_80", "")
        assert ".target sm_80" in llvm.translate_to_asm(source, *target, [], True, False)

    def hiprtc():
        import ctypes, os
        library = ctypes.CDLL(os.environ["HOTFUSE_HIPRTC"])
        program = ctypes.c_void_p()
        source = b'extern "C" __global__ void f(int* x) { *x = 1; }'
        assert library.hiprtcCreateProgram(ctypes.byref(program), source, b"f.hip", 0, 0, 0) == 0
        flags = (ctypes.c_char_p * 1)(b"--offload-arch=gfx906")
        assert library.hiprtcCompileProgram(program, 1, flags) == 0

    def ours(dtype):
        import hotfuse as hf
        x, before = hf.ones((300, 300), dtype), hf.stats()["compiles"]
        assert hf.jit(lambda x: hf.tanh(x @ x).sum())(x) == x.size
        assert hf.stats()["compiles"] > before
"""


@pytest.mark.parametrize(
    "order", ["ours('float32'); {}; ours('float64')", "{}; ours('float32'); {}"]
)
def test_it_loads_before_and_after_others(order):
    calls = "pytorch(); xla(); llvmlite(); triton(); hiprtc()"
    source = textwrap.dedent(OTHERS) + order.format(calls, calls)
    run_python(source, HOTFUSE_CACHE_SIZE=0, JAX_PLATFORMS="cpu")


def test_eight_threads_first_call_one_function():
    def work(i):
        barrier.wait()
        for _ in range(50):
            results[i] = f({"x": np.full(1000, i, np.int16)}, i)
            hf.grad(hf.sin)(float(i))

    hf.grad(hf.sin)(1.0)
    f = hf.jit(lambda tree, i: (tree["x"] * 41 + i) // 7)
    barrier, results = threading.Barrier(8), {}
    threads = [threading.Thread(target=work, args=(i,)) for i in range(8)]
    with counting() as rise:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    for i in range(8):
        same(results[i], np.full(1000, 6 * i, np.int16))
    assert rise["compiles"] + rise["cache_hits"] == 1


ENDLESS = """
    import os, signal, threading, time
    import hotfuse as hf
    loop = hf.jit(lambda n: hf.while_loop(lambda i: i != n, lambda i: (i + 2) % 1000, 0))
    assert loop(4) == 4
    hf.wait_for_compiles()
"""


@pytest.mark.parametrize("mode", ["wait", "off"])
def test_other_threads_run_during_a_loop_and_ctrl_c_stops_it(mode):
    # Only another thread can send the signal, and only if the loop has released the GIL.
    rest = """
    def refuse(*_):
        raise TimeoutError

    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGUSR1, refuse)
    for number, expected in (signal.SIGINT, KeyboardInterrupt), (signal.SIGUSR1, TimeoutError):
        try:
            threading.Timer(0.3, os.kill, (os.getpid(), number)).start()
            loop(1)
        except expected:
            print(loop(6))
    """
    assert run_python(ENDLESS + rest, timeout=60, HOTFUSE_COMPILE=mode) == "6\n6\n"


def test_exit_while_daemon_threads_compute():
    rest = """
    def again():
        while True:
            loop(4), hf.grad(hf.sin)(1.0), hf.ones(1 << 20) * 2

    for work in (lambda: loop(1)), again:
        threading.Thread(target=work, daemon=True).start()
    time.sleep(0.3)
    """
    run_python(ENDLESS + rest, timeout=60)


@pytest.mark.parametrize("mode", ["wait", "background"])
def test_exit_in_the_middle_of_a_compile(mode):
    source = """
        import itertools, threading
        import hotfuse as hf

        def chain(x, n):
            for i in range(n):
                x = hf.sin(x) * (i + 2)
            return x

        def work():
            for n in itertools.count(20):
                hf.jit(chain, static_argnums=1)(hf.ones(99), n)
                started.set()

        started = threading.Event()
        threading.Thread(target=work, daemon=True).start()
        started.wait()
    """
    run_python(source, timeout=60, HOTFUSE_COMPILE=mode, HOTFUSE_CACHE_SIZE=0)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_multiprocessing(method, tmp_path):
    source = """
        import multiprocessing, sys, threading
        import hotfuse as hf

        @hf.jit
        def total(x):
            return {"sum": (x * x).sum()}

        def busy():
            while not done.is_set():
                total(hf.ones(1 << 20))

        if __name__ == "__main__":
            done = threading.Event()
            total(hf.ones(1 << 20))
            threading.Thread(target=busy).start()
            parts = [hf.full(1 << 20, 2, dtype) for dtype in ("float32", "int32", "float64")]
            with multiprocessing.get_context(sys.argv[1]).Pool(2) as pool:
                print(*(int(result["sum"]) >> 20 for result in pool.map(total, parts)))
            done.set()
    """
    (tmp_path / "main.py").write_text(textwrap.dedent(source))
    printed = run(sys.executable, tmp_path / "main.py", method, HOTFUSE_CACHE_SIZE=0, timeout=120)
    assert printed == "4 4 4\n"


def test_the_librarys_warnings_are_pythons(tmp_path):
    (tmp_path / "file").touch()
    source = """
        import time, warnings
        import hotfuse as hf
        with warnings.catch_warnings(record=True) as caught:
            assert (hf.ones(3) * 2).tolist() == [2, 2, 2]
            hf.wait_for_compiles()
            time.sleep(0.01)
        print([(w.category.__name__, "cache" in str(w.message)) for w in caught])
    """
    printed = run_python(source, HOTFUSE_CACHE_DIR=tmp_path / "file/cache")
    assert printed == "[('RuntimeWarning', True)]\n"


def test_calls_leak_no_objects():
    x = np.ones(3)
    step = hf.jit(lambda tree, mode: [tree["x"] + 1], static_argnums=1)

    def work():
        for _ in range(300):
            np.asarray(hf.from_dlpack(step({"x": x}, "a")[0])[1:])
            hf.grad(lambda y: hf.scan(lambda c, r: (c * r, None), y, x)[0].sum())(x)
        gc.collect()
        return sys.getallocatedblocks(), sys.getrefcount(x)

    first, second = work(), work()
    assert second[0] < first[0] + 100 and second[1] == first[1]
