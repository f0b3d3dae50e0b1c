"""Compiles by_hand.cu with NVRTC, and launches its kernels through the CUDA driver."""

import ctypes
import os
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

THREADS = 256


def check(status: int) -> None:
    if status != 0:
        raise RuntimeError(f"a CUDA call failed with status {status}")


def compile_for(target: str) -> tuple[str, str]:
    """The PTX, and what ptxas says as it assembles that."""
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "lib64", "libnvrtc.so")
    path = Path(os.environ.get("HOTFUSE_NVRTC") or toolkit)
    # Some builds of NVRTC look for these only on the loader's path.
    for builtins in path.parent.glob("libnvrtc-builtins.so.*"):
        ctypes.CDLL(str(builtins))
    nvrtc = ctypes.CDLL(str(path))
    source, program = Path(__file__).with_suffix(".cu").read_bytes(), c_void_p()
    check(nvrtc.nvrtcCreateProgram(byref(program), source, b"by_hand.cu", 0, None, None))
    options = (c_char_p * 2)(f"-arch={target}".encode(), b"--ptxas-options=-v")
    check(nvrtc.nvrtcCompileProgram(program, len(options), options))

    def fetch(what: str) -> str:
        size = c_size_t()
        check(nvrtc[f"nvrtcGet{what}Size"](program, byref(size)))
        text = ctypes.create_string_buffer(size.value)
        check(nvrtc[f"nvrtcGet{what}"](program, text))
        return text.value.decode()

    return fetch("PTX"), fetch("ProgramLog")


class Device:
    def __init__(self, ptx: str) -> None:
        self._cuda = cuda = ctypes.CDLL("libcuda.so.1")
        context, self._module = c_void_p(), c_void_p()
        check(cuda.cuInit(0))
        check(cuda.cuDevicePrimaryCtxRetain(byref(context), 0))
        check(cuda.cuCtxPushCurrent_v2(context))
        check(cuda.cuModuleLoadData(byref(self._module), ptx.encode()))

    def upload(self, array: Any) -> c_uint64:
        address, size = c_uint64(), c_size_t(array.nbytes)
        check(self._cuda.cuMemAlloc_v2(byref(address), size))
        check(self._cuda.cuMemcpyHtoDAsync_v2(address, c_void_p(array.ctypes.data), size, None))
        check(self._cuda.cuStreamSynchronize(None))
        return address

    def download(self, address: c_uint64, like: Any) -> Any:
        array = np.empty_like(like)
        size = c_size_t(array.nbytes)
        check(self._cuda.cuMemcpyDtoHAsync_v2(c_void_p(array.ctypes.data), address, size, None))
        check(self._cuda.cuStreamSynchronize(None))
        return array

    def launch(self, name: str, blocks: int, *arguments: c_uint64 | int) -> None:
        function = c_void_p()
        check(self._cuda.cuModuleGetFunction(byref(function), self._module, name.encode()))
        values = [c_int(each) if isinstance(each, int) else each for each in arguments]
        pointers = (c_void_p * len(values))(*map(ctypes.addressof, values))
        shape = blocks, 1, 1, THREADS, 1, 1
        check(self._cuda.cuLaunchKernel(function, *shape, 0, None, pointers, None))


def blocks_for(threads: int) -> int:
    return -(-threads // THREADS)


def by_rows(name: str, device: Device, *inputs: Any) -> Any:
    out = device.upload(inputs[0])
    device.launch(name, len(inputs[0]), out, *map(device.upload, inputs), inputs[0].shape[1])
    return device.download(out, inputs[0])


def adam(device: Device, *inputs: Any) -> Any:
    """Returns the first moments."""
    p, g, m, v = map(device.upload, inputs)
    device.launch("adam", blocks_for(inputs[0].size), p, g, m, v, inputs[0].size)
    return device.download(m, inputs[0])


def mlp_adam(device: Device, x: Any, y: Any, *state: Any) -> Any:
    """`state` is the parameters and their two moments. Returns the first weight's first moment."""
    third = len(state) // 3
    flat = [np.concatenate([a.ravel() for a in state[i * third :][:third]]) for i in range(3)]
    p, m, v = map(device.upload, flat)
    blocks, size = blocks_for(len(x)), flat[0].size
    warps = blocks * THREADS // 32
    partials = device.upload(np.zeros((warps, size), np.float32))
    device.launch("mlp_gradients", blocks, partials, p, device.upload(x), device.upload(y), len(x))
    device.launch("mlp_update", blocks_for(size), p, partials, m, v, warps)
    return device.download(m, state[0])
