"""DLPack both ways: nothing is copied, and nobody's memory is written."""

import ctypes
import functools
import gc
import mmap
import os
import sysconfig
import weakref
from pathlib import Path

import jax.numpy as jnp
import nanobind
import numpy as np
import pytest
import torch
from helpers import BUILD, ROOT, counting, run, run_python, same

import hotfuse as hf

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32)]
DTYPES = ["bool", *INTEGERS, "float16", "bfloat16", "float32"]
increment = hf.jit(lambda x: x + 1, donate_argnums=0)


def address(x):
    return np.from_dlpack(x).ctypes.data


def test_numpy_views_of_any_strides():
    base = np.arange(60.0).reshape(5, 12)
    for view in (
        base,
        base.T,
        base[::-2, 1::3],
        np.broadcast_to(base[0], (3, 12)),
        base[2, 3, ...],
    ):
        for ours in (hf.asarray(view), hf.from_dlpack(view), hf.flip(hf.flip(view))):
            for back in (np.asarray(ours), np.from_dlpack(ours)):
                assert (back.ctypes.data, back.strides) == (view.ctypes.data, view.strides)
                assert not back.flags.writeable
        with counting() as rise:
            same(hf.jit(lambda x: x * 2)(view), view * 2)
        assert rise["launches"] == 1


@pytest.mark.parametrize("name", [*DTYPES, "int64", "uint64", "float64"])
def test_pytorch(name):
    tensor = torch.arange(24).reshape(4, 6).to(getattr(torch, name)).T[1::2]
    ours = hf.from_dlpack(tensor)
    assert (ours.dtype, ours.tolist()) == (name, tensor.tolist())
    back = torch.from_dlpack(ours)
    assert (back.data_ptr(), back.stride()) == (tensor.data_ptr(), tensor.stride())
    assert back.dtype == tensor.dtype
    assert hf.jit(hf.flip)(tensor).tolist() == [row[::-1] for row in tensor.tolist()[::-1]]


def test_what_pytorch_cannot_express_in_dlpack():
    for take in (torch.from_dlpack, torch.as_tensor):
        assert take(hf.arange(3)[::-1]).tolist() == [2, 1, 0]
    assert hf.asarray(torch.tensor([1 + 2j]).conj().imag).tolist() == [-2]


@pytest.mark.parametrize("name", DTYPES)
def test_jax(name):
    theirs = jnp.arange(12).reshape(3, 4).astype(name)
    ours = hf.asarray(theirs)
    assert (ours.dtype, ours.tolist()) == (name, theirs.tolist())
    assert torch.from_dlpack(ours).data_ptr() == theirs.unsafe_buffer_pointer()
    own = hf.ones((64, 64), name)
    assert jnp.from_dlpack(own).unsafe_buffer_pointer() == torch.from_dlpack(own).data_ptr()


def test_donation_never_writes_another_librarys_memory():
    # A write there would be a segmentation fault.
    protected = np.frombuffer(mmap.mmap(-1, 4096, prot=mmap.PROT_READ), np.float32)
    for theirs in (protected, np.zeros(1024, np.float32), torch.zeros(1024), jnp.zeros(1024, "f")):
        for argument in (theirs, hf.from_dlpack(theirs)):
            same(increment(argument), np.ones(1024, np.float32))
        assert not np.asarray(theirs).any()


@pytest.mark.parametrize("export", [np.asarray, torch.from_dlpack, jnp.from_dlpack])
def test_what_was_exported_survives_donation_and_deletion(export):
    x = hf.zeros(1024)
    theirs = export(x)
    x = increment(increment(x))
    del x
    hf.ones(1024)
    hf.trim_memory()
    assert not np.asarray(theirs).any()


def test_borrowed_memory_lives_as_long_as_its_views():
    for borrow in (hf.asarray, lambda x: hf.asarray(torch.from_numpy(x))):
        source = np.arange(5.0)
        reference, view = weakref.ref(source), borrow(source)[1:]
        del source
        gc.collect()
        assert reference() is not None and view.tolist() == [1, 2, 3, 4]
        del view
        assert reference() is None


def assigned(value):
    x = hf.zeros(3, hf.float64)
    x[:] = value
    return x


@pytest.mark.parametrize("wrap", [np.asarray, torch.from_numpy])
@pytest.mark.parametrize(
    "use",
    [
        hf.jit(lambda x: x),
        hf.positive,
        assigned,
        lambda x: hf.zeros(3, hf.float64).at[:].set(x),
        lambda x: hf.pad(x, 0),
        lambda x: hf.concat([x]),
        lambda x: hf.optim.adam(0.1).init(x).params,
        lambda x: hf.scan(lambda c, _: (c, None), x, length=0)[0],
        lambda x: hf.grad(lambda y: (y.sum(), y), has_aux=True)(x)[1],
        lambda x: functools.partial(hf.vjp(lambda y: y * y, x)[1], np.full(3, 0.5)),
    ],
)
def test_a_result_keeps_its_value_when_the_argument_is_written_to(use, wrap):
    source = np.ones(3)
    result = use(wrap(source))
    source[:] = 7
    same(result()[0] if callable(result) else result, np.ones(3))


def test_a_copy_is_made_when_asked_for():
    source = np.zeros(3)
    copies = [hf.array(source), hf.from_dlpack(source, copy=True), hf.astype(source, "float64")]
    source[:] = 1
    for x in copies:
        for out in (np.array(x), np.from_dlpack(x, copy=True)):
            out[:] = 2
        assert x.tolist() == [0, 0, 0]


def test_a_producer_from_before_dlpack_1_and_what_cannot_be_taken():
    class Old:
        def __init__(self, array, device=1):
            self.array, self.device = array, device

        def __dlpack_device__(self):
            return self.device, 0

        def __dlpack__(self, stream=None):
            return self.array.__dlpack__()

    source = np.arange(3.0)
    assert address(hf.from_dlpack(Old(source))) == source.ctypes.data
    with pytest.raises(BufferError, match="device type 8"):
        hf.from_dlpack(Old(source, 8))
    with pytest.raises(TypeError, match="not a supported dtype"):
        hf.from_dlpack(torch.ones(2, dtype=torch.complex64))
    with pytest.raises(ValueError, match="not a stream of cpu"):
        hf.ones(2).__dlpack__(stream=5)


def head_of(capsule):
    """A DLManagedTensorVersioned in words: the version, the context, the deleter and the flags."""
    pointer = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_uint64), ctypes.py_object, ctypes.c_char_p)
    return pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor_versioned")


def test_a_capsule_says_whether_it_is_a_copy():
    read_only, is_copied = 1, 2
    for copy, flags in [(None, read_only), (False, read_only), (True, is_copied)]:
        capsule = hf.ones(2).__dlpack__(max_version=(1, 0), copy=copy)
        assert head_of(capsule)[3] == flags


def test_no_other_kind_of_memory_is_given_than_was_asked_for():
    pinned = (3, 0)
    with pytest.raises(BufferError, match="no memory of device type 3"):
        hf.ones(2).__dlpack__(dl_device=pinned)


def test_a_capsule_of_another_major_version_is_freed_unread():
    class Future:
        def __dlpack_device__(self):
            return 1, 0

        def __dlpack__(self, max_version):
            source = np.ones(2)
            self.source = weakref.ref(source)
            capsule = source.__dlpack__(max_version=max_version)
            head_of(capsule)[0] = 2
            return capsule

    producer = Future()
    with pytest.raises(BufferError, match="returned DLPack 2"):
        hf.from_dlpack(producer)
    gc.collect()
    assert producer.source() is None


SAME_LAYOUTS = """
    #include <dlpack.h>
    #include <cstddef>
    #include "frontend/python/dlpack_layout.hpp"
    #include "tests/vendor/same_abi.hpp"

    using namespace hotfuse::python;
    #define PLACE(A, a, B, b) static_assert(offsetof(A, a) == offsetof(B, b))
    #define TYPE(member) std::remove_pointer_t<decltype(member)>
    #define FUNCTION(a, b) PLACE(ExchangeApi, a, DLPackExchangeAPI, b); \
      static_assert(hotfuse::abi::kCalls<TYPE(ExchangeApi::a), TYPE(DLPackExchangeAPI::b)>)

    static_assert(nanobind::dlpack::major_version == DLPACK_MAJOR_VERSION);
    static_assert(ManagedTensor::kIsCopied == DLPACK_FLAG_BITMASK_IS_COPIED);
    PLACE(ManagedTensor, version.major, DLManagedTensorVersioned, version.major);
    PLACE(ManagedTensor, deleter, DLManagedTensorVersioned, deleter);
    PLACE(ManagedTensor, flags, DLManagedTensorVersioned, flags);
    PLACE(ManagedTensor, tensor, DLManagedTensorVersioned, dl_tensor);
    PLACE(ExchangeApi, version.major, DLPackExchangeAPI, header.version.major);
    PLACE(ExchangeApi, earlier, DLPackExchangeAPI, header.prev_api);
    FUNCTION(to_managed, managed_tensor_from_py_object_no_sync);
    FUNCTION(describe, dltensor_from_py_object_no_sync);
    FUNCTION(current_stream, current_work_stream);
"""


def test_our_layouts_are_those_of_the_dlpack_header_that_pytorch_ships(tmp_path):
    folders = [
        ROOT,
        nanobind.include_dir(),
        sysconfig.get_path("include"),
        Path(torch.__file__).parent / "include/ATen",
    ]
    check = tmp_path / "check.cpp"
    check.write_text(SAME_LAYOUTS)
    compiler = os.environ.get("CXX", "c++")
    run(compiler, "-std=c++20", "-fsyntax-only", *(f"-I{each}" for each in folders), check)


ON_A_GPU = """
    import ctypes, pickle
    import numpy as np
    import hotfuse as hf

    device = hf.default_device()
    is_cuda = device == "cuda:0"
    driver = ctypes.CDLL("libcuda.so.1" if is_cuda else "libamdhip64.so.7")
    void, size = ctypes.c_void_p, ctypes.c_size_t

    def call(cuda, hip, *arguments):
        assert getattr(driver, cuda if is_cuda else hip)(*arguments) == 0

    def address(capsule):
        pointer = ctypes.pythonapi.PyCapsule_GetPointer
        pointer.restype = ctypes.POINTER(void)
        pointer.argtypes = [ctypes.py_object, ctypes.c_char_p]
        return void(pointer(capsule, b"dltensor")[0])

    x = hf.asarray(np.arange(64, dtype=np.float32))
    assert x.device == device and x.__dlpack_device__() == (2 if is_cuda else 10, 0)
    stream, context = void(), void()
    if is_cuda:
        call("cuDevicePrimaryCtxRetain", "", ctypes.byref(context), 0)
        call("cuCtxPushCurrent_v2", "", context)
    call("cuStreamCreate", "hipStreamCreateWithFlags", ctypes.byref(stream), 1)

    # The stand-ins run nothing until it is waited for, so a missing wait reads NaN.
    y = x * 2
    capsule = y.__dlpack__(stream=stream.value)
    out = np.zeros(64, np.float32)
    call("cuMemcpyDtoHAsync_v2", "hipMemcpyDtoHAsync", void(out.ctypes.data), address(capsule),
         size(256), stream)
    call("cuStreamSynchronize", "hipStreamSynchronize", stream)
    assert out.tolist() == list(range(0, 128, 2)), out

    class Producer:
        __dlpack_device__ = y.__dlpack_device__

        def __dlpack__(self, stream, max_version):
            assert stream == hf.own_stream(device) != 0
            return y.__dlpack__(stream=stream, max_version=max_version)

    view = hf.from_dlpack(Producer())
    assert address(view.__dlpack__(stream=-1)).value == address(capsule).value
    assert hf.jit(lambda v: v + 1, donate_argnums=0)(view)[3].item() == 7 and y[3].item() == 6

    with hf.on_stream(device, stream.value):
        z = y + 1
    call("cuMemcpyDtoHAsync_v2", "hipMemcpyDtoHAsync", void(out.ctypes.data),
         address(z.__dlpack__(stream=-1)), size(256), stream)
    call("cuStreamSynchronize", "hipStreamSynchronize", stream)
    assert out[3] == 7

    # As PyTorch does: it queues a read on the default stream, and drops the tensor.
    pinned = void()
    call("cuMemHostAlloc", "hipHostMalloc", ctypes.byref(pinned), size(256), 0)
    triple = hf.jit(lambda v: v * 3)
    lent = triple(x).__dlpack__()
    place = address(lent)
    call("cuMemcpyDtoHAsync_v2", "hipMemcpyDtoHAsync", pinned, place, size(256), None)
    del lent
    successor = triple(y).block_until_ready()
    assert address(successor.__dlpack__(stream=-1)).value == place.value
    call("cuStreamSynchronize", "hipStreamSynchronize", None)
    assert ctypes.cast(pinned, ctypes.POINTER(ctypes.c_float))[1] == 3

    for forbidden in (0,) if is_cuda else (1, 2):
        try:
            y.__dlpack__(stream=forbidden)
        except ValueError:
            continue
        raise AssertionError(forbidden)
    assert np.from_dlpack(y, device="cpu")[3] == np.asarray(y)[3] == 6
    assert pickle.loads(pickle.dumps(y)).device == y.copy().device == device
    assert y.to_device("cpu").copy().device == "cpu"
    print(repr(y[:2]))
"""


@pytest.mark.parametrize("device", ["cuda:0", "hip:0"])
def test_streams_wait_for_each_other(device):
    printed = run_python(ON_A_GPU, HOTFUSE_DEVICE=device, LD_LIBRARY_PATH=BUILD / "tests/standins")
    assert printed == f"Array([0., 2.], dtype=float32, device='{device}')\n"
