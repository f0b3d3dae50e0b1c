"""The dtypes, and the array API's questions about them."""

from __future__ import annotations

import builtins
import functools
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from . import _core

if TYPE_CHECKING:
    from ._core import Array, ArrayLike

DTypeLike: TypeAlias = Any  # A DType, a name, `float`, `int`, `bool`, or a dtype of NumPy's.


class DType:
    """The type of an array's elements. It equals its name, and NumPy's dtype of that name."""

    __slots__ = ("itemsize", "kind", "name")

    def __init__(self, name: str, kind: str, itemsize: int) -> None:
        self.name = name
        self.kind = kind  # NumPy's letter: b, i, u or f.
        self.itemsize = itemsize

    @property
    def dtype(self) -> Any:
        """NumPy's dtype. NumPy looks for this attribute, and so takes a DType for its own."""
        import numpy

        return numpy.dtype(self.name)

    def __call__(self, x: ArrayLike) -> Array:
        """`x` as an array of this dtype."""
        from ._convert import asarray

        return asarray(x, self)

    def __eq__(self, other: object) -> builtins.bool:
        return _name_of(other) == self.name

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> str:
        return self.name


DType.__module__ = "hotfuse"

bool = DType("bool", "b", 1)
int8 = DType("int8", "i", 1)
int16 = DType("int16", "i", 2)
int32 = DType("int32", "i", 4)
int64 = DType("int64", "i", 8)
uint8 = DType("uint8", "u", 1)
uint16 = DType("uint16", "u", 2)
uint32 = DType("uint32", "u", 4)
uint64 = DType("uint64", "u", 8)
float16 = DType("float16", "f", 2)
bfloat16 = DType("bfloat16", "f", 2)
float32 = DType("float32", "f", 4)
float64 = DType("float64", "f", 8)

_INTEGERS = (int8, int16, int32, int64, uint8, uint16, uint32, uint64)
# In the order of the C++ enum.
ALL = (bool, *_INTEGERS, float16, bfloat16, float32, float64)
_BY_NAME = {dtype.name: dtype for dtype in ALL}
_OF_PYTHON: dict[type, str] = {builtins.bool: "bool", int: "int64", float: "float32"}


def is_numpy(x: object) -> builtins.bool:
    """Whether it is an array, a scalar or a dtype of NumPy's, without importing that."""
    return any(base.__module__ == "numpy" for base in type(x).__mro__)


def _name_of(dtype: object) -> str | None:
    if isinstance(dtype, DType):
        return dtype.name
    if isinstance(dtype, str) and dtype in _BY_NAME:
        return dtype
    if isinstance(dtype, type) and dtype in _OF_PYTHON:
        return _OF_PYTHON[dtype]
    if not isinstance(dtype, type | str) and not is_numpy(dtype):
        return None
    import numpy

    try:
        return str(numpy.dtype(dtype).name)  # type: ignore[call-overload, unused-ignore]
    except (TypeError, ValueError, SyntaxError):
        return None


def named(dtype: DTypeLike, operation: str) -> DType:
    name = _name_of(dtype)
    if name not in _BY_NAME:
        raise TypeError(
            f"{operation}: {name or repr(dtype)} is not a supported dtype; those are bool, int8 to "
            "int64, uint8 to uint64, float16, bfloat16, float32 and float64"
        )
    return _BY_NAME[name]


def _dtype_of(x: Any, operation: str) -> DType:
    return named(x.dtype if hasattr(x, "__dlpack__") and not isinstance(x, type) else x, operation)


def result_type(*arrays_and_dtypes: Any) -> DType:
    """The dtype in which these are combined. A Python number widens nothing of its own kind."""
    if not arrays_and_dtypes:
        raise ValueError("result_type: there must be an array or a dtype")
    strong: list[DType] = []
    weak: list[DType] = []
    for each in arrays_and_dtypes:
        if type(each) in _OF_PYTHON:
            weak.append(named(type(each), "result_type"))
        else:
            is_weak = isinstance(each, _core.Array) and each.weak_type
            (weak if is_weak else strong).append(_dtype_of(each, "result_type"))
    level = {"b": 0, "i": 1, "u": 1, "f": 2}
    dtype = functools.reduce(_core.result_type, strong, bool)
    return max([dtype, *weak], key=lambda each: level[each.kind])


def can_cast(from_: Any, to: DTypeLike, /) -> builtins.bool:
    """Whether promotion takes the dtype or array `from_` to the dtype `to`."""
    target = named(to, "can_cast")
    return _core.result_type(_dtype_of(from_, "can_cast"), target) is target


_KINDS = {
    "bool": "b",
    "signed integer": "i",
    "unsigned integer": "u",
    "integral": "iu",
    "real floating": "f",
    "complex floating": "",
    "numeric": "iuf",
}


def isdtype(dtype: DTypeLike, kind: Any) -> builtins.bool:
    """Whether `dtype` is `kind`: a dtype, a name such as "real floating", or a tuple of those."""
    if isinstance(kind, tuple):
        return any(isdtype(dtype, each) for each in kind)
    if not isinstance(kind, str):
        return named(dtype, "isdtype") is named(kind, "isdtype")
    if kind not in _KINDS:
        raise ValueError(f"isdtype: the kind {kind!r} is not one of {', '.join(_KINDS)}")
    return named(dtype, "isdtype").kind in _KINDS[kind]


class FloatInfo(NamedTuple):
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType


class IntegerInfo(NamedTuple):
    bits: int
    max: int
    min: int
    dtype: DType


def finfo(type: Any, /) -> FloatInfo:
    """The limits of a float dtype, or of an array's."""
    dtype = _dtype_of(type, "finfo")
    if dtype.kind != "f":
        raise ValueError(f"finfo: {dtype} is not a float")
    bits = 8 * dtype.itemsize
    fraction = {float16: 10, bfloat16: 7, float32: 23, float64: 52}[dtype]
    exponent = 2 ** (bits - fraction - 2) - 1
    eps = 2.0**-fraction
    largest = (2 - eps) * 2.0**exponent
    return FloatInfo(bits, eps, largest, -largest, 2.0 ** (1 - exponent), dtype)


def iinfo(type: Any, /) -> IntegerInfo:
    """The limits of an integer dtype, or of an array's."""
    dtype = _dtype_of(type, "iinfo")
    if dtype.kind not in "iu":
        raise ValueError(f"iinfo: {dtype} is not an integer")
    bits = 8 * dtype.itemsize
    least = -(2 ** (bits - 1)) if dtype.kind == "i" else 0
    return IntegerInfo(bits, least + 2**bits - 1, least, dtype)
