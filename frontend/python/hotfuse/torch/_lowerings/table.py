"""The table of lowerings, and what they share.

A lowering takes a `Call` and then the operation's own arguments, with Arrays for tensors. It reads
shapes from those Arrays, so it serves dynamic shapes too. Its results are cast to the dtypes that
PyTorch inferred. Keywords about the result alone, such as `dtype` and `device`, do not reach it.
"""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import torch

import hotfuse as hf

from ... import _core, _dtypes
from .checks import Checks

F = TypeVar("F", bound=Callable[..., Any])

DTYPES: dict[Any, hf.DType] = {getattr(torch, dtype.name): dtype for dtype in _dtypes.ALL}
_TORCH_DTYPES = {dtype: own for own, dtype in DTYPES.items()}
_WIDER = {hf.float16: hf.float32, hf.bfloat16: hf.float32, hf.bool: hf.uint8}


class Kind(enum.Enum):
    COMPUTED = enum.auto()
    VIEW = enum.auto()  # Shares the memory of its first argument.
    MADE = enum.auto()  # Reads no tensor's elements, so each region that uses it makes its own.


class Lowering(NamedTuple):
    function: Callable[..., Any]
    kind: Kind = Kind.COMPUTED
    # Whether its numbers may be run-time values. Otherwise each new one is a new trace.
    takes_scalars: bool = False
    # These two look at the FX node: why it must run in PyTorch, and whether it may call `refuse`.
    unless: Callable[[Any], str | None] | None = None
    checks: Callable[[Any], bool] | None = None


LOWERINGS: dict[Any, Lowering] = {}


def overload(name: str) -> Any:
    """The operation "add.Tensor", "relu" or "prims::var". None if this PyTorch lacks it."""
    library, _, rest = name.rpartition("::")
    packet, _, variant = rest.partition(".")
    found = getattr(getattr(torch.ops, library or "aten"), packet, None)
    return getattr(found, variant or "default", None)


def lowers(names: str, **traits: Any) -> Callable[[F], F]:
    """Enters a function for the operations `names`, with spaces between them."""

    def enter(function: F) -> F:
        for operation in filter(None, map(overload, names.split())):
            LOWERINGS[operation] = Lowering(function, **traits)
        return function

    return enter


def always(_: Any) -> bool:
    return True


def is_number(x: Any) -> bool:
    """Whether it is a Python number, now or at run time."""
    return not isinstance(x, hf.Array) or x.weak_type


def is_exactly(x: Any, number: float) -> bool:
    """Whether it is known to be `number` while tracing."""
    return not isinstance(x, hf.Array) and x == number


def cast(x: Any, dtype: hf.DType) -> hf.Array:
    """As PyTorch converts: a value that does not fit an integer dtype wraps."""
    if isinstance(x, hf.Array) and x.dtype is dtype and not x.weak_type:
        return x
    if dtype.kind in "iu" and (is_number(x) or (x.dtype.kind == "f" and dtype.itemsize < 4)):
        is_huge = not isinstance(x, hf.Array) and x >= 2**63
        x = _core.astype(x, hf.uint64 if is_huge else hf.int64)
    return _core.astype(x, dtype)


def wide(dtype: hf.DType) -> hf.DType:
    """The dtype in which PyTorch computes with this one."""
    return _WIDER.get(dtype, dtype)


def widen(x: hf.Array) -> hf.Array:
    return cast(x, wide(x.dtype))


def common_dtype(*operands: Any) -> hf.DType:
    """PyTorch's promotion, where a 0-d tensor or a number counts only if it is of a higher kind."""

    def stand_in(x: Any) -> Any:
        if not is_number(x):
            return torch.empty((1,) if x.ndim else (), dtype=_TORCH_DTYPES[x.dtype], device="meta")
        return {"b": True, "f": 1.0}.get(x.dtype.kind, 1) if isinstance(x, hf.Array) else x

    return DTYPES[torch.result_type(*map(stand_in, operands))]


def axis_of(x: hf.Array, dim: int) -> int:
    """PyTorch lets a 0-d tensor have the axis 0 or -1."""
    return dim % max(x.ndim, 1)


def at_least_1d(x: hf.Array) -> hf.Array:
    return x if x.ndim else x.reshape(1)


def along(axis: int, item: Any) -> tuple[Any, ...]:
    """The key that applies `item` to one axis."""
    return (*[slice(None)] * axis, item)


def positions(shape: tuple[int, ...], axis: int) -> hf.Array:
    """The index along `axis`, in a form that broadcasts to `shape`."""
    return hf.arange(shape[axis]).reshape(shape[axis], *[1] * (len(shape) - axis - 1))


class Call:
    """What a lowering knows besides its arguments."""

    def __init__(self, dtype: hf.DType, checks: Checks | None) -> None:
        self.dtype = dtype  # Of the first result.
        self._checks = checks

    def operand(self, x: Any) -> hf.Array:
        """`x` as PyTorch computes with it, when the operands promote to the result's dtype."""
        if not is_number(x) and x.ndim:
            x = cast(x, self.dtype)
        return cast(x, wide(self.dtype))

    def refuse(self, is_wrong: hf.Array, error: type[Exception], message: str) -> None:
        """Has the call raise `error` if any element of `is_wrong` is true."""
        if self._checks is not None:
            self._checks.refuse(is_wrong, error, message)
