"""DLPack's versions and streams, in both directions, and the way out to NumPy."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

from . import _core, _dtypes
from ._core import Array

# DLPack's device types. Pinned host memory counts as the CPU's, and managed memory as CUDA's.
_TYPES = {"cpu": 1, "cuda": 2, "hip": 10}
_KINDS = {1: "cpu", 2: "cuda", 3: "cpu", 10: "hip", 11: "cpu", 13: "cuda"}
_DEFAULT_STREAM = {"cuda": 1, "hip": 0}
_FORBIDDEN_STREAMS = {"cuda": (0,), "hip": (1, 2)}
_NO_WAIT = -1


def _device_name(pair: tuple[int, int], operation: str) -> str:
    kind = _KINDS.get(int(pair[0]))
    if kind is None:
        raise BufferError(f"{operation}: DLPack's device type {int(pair[0])} is not supported")
    return kind if kind == "cpu" else f"{kind}:{pair[1]}"


def take_over(producer: Any, operation: str) -> Array:
    device = _device_name(producer.__dlpack_device__(), operation)
    if hasattr(producer, "resolve_neg"):  # PyTorch would export a lazily negated tensor as it is.
        producer = producer.resolve_neg()
    asked: dict[str, Any] = {}
    if device != "cpu":
        asked["stream"] = own_stream(device) or _DEFAULT_STREAM[device.partition(":")[0]]
    try:
        capsule = producer.__dlpack__(max_version=(1, 1), **asked)
    except TypeError:  # It is older than DLPack 1.0.
        capsule = producer.__dlpack__(**asked)
    return _core.import_capsule(capsule, device)


def dlpack_device(self: Array) -> tuple[int, int]:
    """DLPack's device type, and the device's number."""
    _core.require_elements(self, "__dlpack_device__")
    kind, _, index = str(self.device).partition(":")
    return _TYPES[kind], int(index or 0)


def _is_called_by(package: str) -> bool:
    consumer = sys._getframe(1).f_back
    name = consumer.f_globals.get("__name__", "") if consumer else ""
    return str(name).partition(".")[0] == package


def dlpack(
    self: Array,
    /,
    *,
    stream: int | None = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:
    """A capsule that shares the elements, to be read and not written. `stream` waits for them."""
    own = _device_name(dlpack_device(self), "__dlpack__")
    device = own if dl_device is None else _device_name(dl_device, "__dlpack__")
    if device != own and copy is False:
        raise BufferError(f"__dlpack__: going from {own} to {device} is a copy, but copy is False")
    kind = device.partition(":")[0]
    if dl_device is not None and int(dl_device[0]) != _TYPES[kind]:
        raise BufferError(f"__dlpack__: Hotfuse has no memory of device type {int(dl_device[0])}")
    if stream not in (None, _NO_WAIT) and (
        kind == "cpu" or stream < _NO_WAIT or stream in _FORBIDDEN_STREAMS[kind]
    ):
        raise ValueError(f"__dlpack__: {stream} is not a stream of {device}")

    x = _core.settle(self)
    # PyTorch aborts the process on a negative stride, and the protocol has no way to ask.
    if min(_core.strides(x), default=0) < 0 and _is_called_by("torch"):
        if copy is False:
            raise BufferError("__dlpack__: PyTorch needs a reversed view copied, but copy is False")
        copy = True
    if copy and device == own:
        x = _core.copy_of(x)
    if x.device != device:
        x = _core.to_device(x, device)
    if kind != "cpu" and stream != _NO_WAIT:
        # The null handle is the legacy stream, for which DLPack says 1 on CUDA.
        _core.make_stream_wait(device, stream or 0)
    is_copy = bool(copy) or device != own
    capsule = _core.export_array(x, _TYPES[kind], is_copy).__dlpack__(max_version=max_version)
    if is_copy:
        _core.mark_as_copied(capsule)
    return capsule


def to_numpy(self: Array, dtype: Any = None, copy: bool | None = None) -> Any:
    """A read-only view where it can be. NumPy has no bfloat16, so that becomes float32."""
    import numpy

    _core.require_elements(self, "numpy.asarray")
    if copy is False and (self.device != "cpu" or self.dtype is _dtypes.bfloat16):
        raise ValueError(f"numpy.asarray: {self.dtype} on {self.device} needs a copy")
    array: Any
    if self.dtype is _dtypes.bfloat16:
        bits = numpy.frombuffer(_core.to_bytes(self), numpy.uint16).astype(numpy.uint32) << 16
        array = bits.view(numpy.float32).reshape(self.shape)
    else:
        # A number has the precision of the dtype that it meets.
        x = self if self.weak_type and dtype is not None else _core.settle(self)
        x = x if x.device == "cpu" else _core.to_device(x, "cpu")
        array = numpy.from_dlpack(_core.export_array(x, _TYPES["cpu"], False))
    return numpy.asarray(array, dtype, copy=copy)


def own_stream(device: str) -> int:
    """The handle of the one stream on which Hotfuse queues its work for a GPU."""
    return _core.own_stream(device)


@contextlib.contextmanager
def on_stream(device: str, stream: int) -> Iterator[None]:
    """Inside, Hotfuse's work on `device` takes its place in the order of another stream.

    `stream` is a CUstream or hipStream_t, where 0 is the default stream. Nothing blocks.
    """
    _core.wait_for_stream(device, stream)
    try:
        yield
    finally:
        _core.make_stream_wait(device, stream)
