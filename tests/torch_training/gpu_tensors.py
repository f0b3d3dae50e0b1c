"""Run on a stand-in GPU, which PyTorch cannot use. These tensors have its C exchange API instead.

The stand-ins run nothing until it is waited for, so a missing wait in either direction reads NaN.
"""

import ctypes
import sys
from ctypes import CFUNCTYPE, POINTER, byref, c_int, c_int64, c_size_t, c_uint8, c_void_p, py_object

import numpy as np

import hotfuse as hf
from hotfuse import _core

IS_CUDA = sys.argv[1] == "cuda"
DEVICE_TYPE, COUNT = 2 if IS_CUDA else 10, 64
driver = ctypes.CDLL("libcuda.so.1" if IS_CUDA else "libamdhip64.so.7")


def call(cuda, hip, *arguments):
    assert getattr(driver, cuda if IS_CUDA else hip)(*arguments) == 0


class Description(ctypes.Structure):
    _fields_ = (
        *(("data", c_void_p), ("device", c_int * 2), ("ndim", c_int), ("dtype", c_uint8 * 4)),
        *(("shape", POINTER(c_int64)), ("strides", POINTER(c_int64)), ("offset", c_int64)),
    )


shape, strides = c_int64(COUNT), c_int64(1)
stream, context = c_void_p(), c_void_p()


@CFUNCTYPE(c_int, py_object, POINTER(Description))
def describe(tensor, out):
    layout = ctypes.pointer(shape), ctypes.pointer(strides)
    out[0] = Description(tensor.address, (DEVICE_TYPE, 0), 1, (2, 32, 1, 0), *layout, 0)
    return 0


@CFUNCTYPE(c_int, c_int, c_int, POINTER(c_void_p))
def current_stream(device_type, index, out):
    out[0] = stream if (device_type, index) == (DEVICE_TYPE, 0) else None
    return 0


VERSION_1_3, NAME = 3 << 32 | 1, b"dlpack_exchange_api"
functions = (ctypes.cast(function, c_void_p) for function in (describe, current_stream))
table = (c_void_p * 7)(VERSION_1_3, None, None, None, None, *functions)
ctypes.pythonapi.PyCapsule_New.restype = py_object


class Tensor:
    __dlpack_c_exchange_api__ = ctypes.pythonapi.PyCapsule_New(table, NAME, None)

    def __init__(self):
        self.address, self.size = c_void_p(), c_size_t(4 * COUNT)
        call("cuMemAlloc_v2", "hipMalloc", byref(self.address), self.size)

    def write(self, values):
        self.values = values.astype(np.float32)
        source = c_void_p(self.values.ctypes.data)
        call("cuMemcpyHtoDAsync_v2", "hipMemcpyHtoDAsync", self.address, source, self.size, stream)

    def read(self):
        values = np.zeros(COUNT, np.float32)
        target = c_void_p(values.ctypes.data)
        call("cuMemcpyDtoHAsync_v2", "hipMemcpyDtoHAsync", target, self.address, self.size, stream)
        call("cuStreamSynchronize", "hipStreamSynchronize", stream)
        return values.tolist()


if IS_CUDA:
    call("cuInit", "", 0)
    call("cuDevicePrimaryCtxRetain", "", byref(context), 0)
    call("cuCtxPushCurrent_v2", "", context)

function, total, x = _core.TensorFunction("update", __file__, 1), Tensor(), Tensor()
for rate in (2, 3, 4):  # Each on a new stream, which only the exchange API tells of.
    call("cuStreamCreate", "hipStreamCreateWithFlags", byref(stream), 1)
    total.write(np.full(COUNT, 100 * rate))
    x.write(np.arange(COUNT))
    before = hf.stats()
    function.run(lambda old, given: [old[0] + given[0] * given[1]], [total], [x, float(rate)])
    after = hf.stats()
    assert total.read() == [rate * (100 + i) for i in range(COUNT)]
print({name: after[name] - before[name] for name in ("launches", "traces", "allocations")})
