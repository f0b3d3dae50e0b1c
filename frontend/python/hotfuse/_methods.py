"""The methods of Array that are written in Python. Importing this module adds them."""

from __future__ import annotations

import copyreg
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from . import _core, _exchange, _functions, _reductions
from ._convert import copy_of, placed
from ._core import Array
from ._indexing import At

if TYPE_CHECKING:
    from types import ModuleType

_PICKLE_VERSION = 1
_API_VERSIONS = (None, "2021.12", "2022.12", "2023.12", "2024.12", "2025.12")


def _elements(x: Array) -> Any:
    """None if it is traced or donated."""
    try:
        return _exchange.to_numpy(x)
    except _core.StateError:
        return None


def _repr(self: Array) -> str:
    elements = _elements(self)
    if elements is None:
        return _core.to_string(self)
    import numpy

    parts = [numpy.array2string(elements, separator=", ", prefix="Array(")]
    if "..." in parts[0] or (self.size == 0 and self.ndim > 1):
        parts.append(f"shape={self.shape}")
    parts.append(f"dtype={self.dtype}")
    if self.weak_type:
        parts.append("weak_type=True")
    if self.device != "cpu":
        parts.append(f"device={self.device!r}")
    return f"Array({', '.join(parts)})"


def _str(self: Array) -> str:
    elements = _elements(self)
    return _core.to_string(self) if elements is None else str(elements)


def _format(self: Array, spec: str) -> str:
    return format(self.item(), spec) if spec else str(self)


def _iter(self: Array) -> Iterator[Array]:
    if self.ndim == 0:
        raise TypeError(f"iter: {self.dtype}() has no axes")
    x = _core.as_array(self, "iter")
    return (x[i] for i in range(len(x)))


def _reduce(self: Array) -> tuple[Any, ...]:
    _core.require_elements(self, "pickle")
    content = self.item() if self.weak_type else _core.to_bytes(self)
    return _unpickle, (_PICKLE_VERSION, self.dtype.name, self.shape, content)


# Stored pickles name this function and its module.
def _unpickle(version: int, *parts: Any) -> Array:
    if version != _PICKLE_VERSION:
        raise ValueError(f"pickle: this Array is of version {version}, and needs a later Hotfuse")
    dtype, shape, content = parts
    if isinstance(content, bytes):
        return _core.from_bytes(content, dtype, shape)
    return _core.as_array(content, "pickle")


def _namespace(self: Array, /, *, api_version: str | None = None) -> ModuleType:
    if api_version not in _API_VERSIONS:
        raise ValueError(f"__array_namespace__: there is no version {api_version!r}")
    return sys.modules["hotfuse"]


def _one_or_many(values: tuple[Any, ...]) -> Any:
    return values[0] if len(values) == 1 else values


def _reshape(self: Array, *shape: Any) -> Array:
    """`reshape`, with the extents as a tuple or one by one."""
    return _core.reshape(self, _one_or_many(shape))


def _transpose(self: Array, *axes: Any) -> Array:
    """`transpose`, with the axes as a tuple or one by one."""
    return _core.transpose(self, _one_or_many(axes) if axes else None)


def _flatten(self: Array) -> Array:
    """The elements as a vector, in row-major order."""
    return _core.reshape(self, self.size)


def _tolist(self: Array) -> Any:
    """The elements as nested lists of Python numbers."""
    return self.item() if self.ndim == 0 else _exchange.to_numpy(self).tolist()


def _to_device(self: Array, device: str, /, *, stream: None = None) -> Array:
    """The array on "cpu", "cuda:N" or "hip:N"."""
    if stream is not None:
        raise ValueError("to_device: it takes no stream; use hotfuse.on_stream")
    return placed(_core.as_array(self, "to_device"), device)


def _reduction(function: Callable[..., Array]) -> Callable[..., Array]:
    """NumPy's functions, such as `numpy.sum(x)`, call the method with NumPy's keywords."""

    def method(self: Array, /, *args: Any, out: None = None, **keywords: Any) -> Array:
        if out is not None:
            raise TypeError(f"{function.__name__}: an Array cannot be written to `out`")
        if "ddof" in keywords:
            keywords["correction"] = keywords.pop("ddof")
        return function(self, *args, **{k: v for k, v in keywords.items() if v is not None})

    method.__name__ = method.__qualname__ = function.__name__
    method.__doc__ = function.__doc__
    return method


_REDUCTIONS = "sum prod mean var std max min argmax argmin any all cumsum"
_MEMBERS = {
    **{name: _reduction(getattr(_reductions, name)) for name in _REDUCTIONS.split()},
    "__module__": "hotfuse",
    "__array__": _exchange.to_numpy,
    "__array_namespace__": _namespace,
    "__array_priority__": 100,  # So that an operator between a NumPy array and this is ours.
    "__copy__": copy_of,
    "__deepcopy__": lambda self, _: copy_of(self),
    "__divmod__": lambda self, other: (self // other, self % other),
    "__rdivmod__": lambda self, other: (other // self, other % self),
    "__dlpack__": _exchange.dlpack,
    "__dlpack_device__": _exchange.dlpack_device,
    "__format__": _format,
    "__iter__": _iter,
    "__reduce__": _reduce,
    "__repr__": _repr,
    "__round__": lambda self, ndigits=None: round(self.item(), ndigits),
    "__str__": _str,
    "astype": _functions.astype,
    "at": property(lambda self: At(_core.as_array(self, "at")), doc=At.__doc__),
    "clip": _functions.clip,
    "copy": copy_of,
    "flatten": _flatten,
    "nbytes": property(lambda self: self.size * self.dtype.itemsize, doc="The elements' bytes."),
    "ravel": _flatten,
    "reshape": _reshape,
    "squeeze": _functions.squeeze,
    "to_device": _to_device,
    "tolist": _tolist,
    "transpose": _transpose,
}
for _name, _member in _MEMBERS.items():
    setattr(Array, _name, _member)

# The extension's functions are pickled by name, as Python's own are. No other module has this type.
copyreg.pickle(type(_core.exp), lambda function: function.__name__)
