"""Operations that make a tensor, copy one, or put one together from parts."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import hotfuse as hf
from hotfuse import Array

from .table import Call, F, Kind, along, at_least_1d, axis_of, cast, lowers, positions
from .views import diagonal_places, matrices_last


def _made(names: str, **traits: Any) -> Callable[[F], F]:
    return lowers(names, kind=Kind.MADE, **traits)


@_made("full")
def full(call: Call, shape: Sequence[int], value: Any = 0) -> Array:
    return hf.broadcast_to(cast(value, call.dtype), shape)


_made("zeros empty.memory_format _efficientzerotensor")(full)
_made("ones")(lambda call, shape: full(call, shape, 1))
_made("empty_strided empty_permuted")(lambda call, shape, _: full(call, shape))
_made("scalar_tensor", takes_scalars=True)(lambda call, value: full(call, (), value))
# These read no element of their tensor, but a region cannot know its shape without it.
lowers("new_full new_zeros new_empty")(lambda call, _, *rest: full(call, *rest))
lowers("new_empty_strided")(lambda call, _, shape, __: full(call, shape))
lowers("new_ones")(lambda call, _, shape: full(call, shape, 1))
lowers("ones_like")(lambda call, x: full(call, x.shape, 1))
lowers("full_like zeros_like empty_like zero fill.Scalar fill.Tensor", takes_scalars=True)(
    lambda call, x, value=0: full(call, x.shape, value)
)


@_made("arange.start arange.start_step")
def arange(call: Call, start: float, end: float, step: float = 1) -> Array:
    if call.dtype is hf.int64:  # For this dtype alone, PyTorch truncates before it counts.
        return hf.arange(int(start), int(end), int(step))
    count = hf.arange(math.ceil((end - start) / step))
    if call.dtype.kind != "f":
        return count * int(step) + int(start)
    return cast(count, hf.float64) * step + start


_made("arange")(lambda call, end: arange(call, 0, end))

lowers("clone _to_copy lift_fresh_copy")(lambda _, x, non_blocking=False: x)
lowers("prims::convert_element_type")(lambda _, x, dtype: x)


@lowers("copy copy_")
def copy(call: Call, target: Array, source: Any, non_blocking: bool = False) -> Array:
    return full(call, target.shape, source)


@lowers("cat")
def cat(call: Call, parts: Sequence[Array], dim: int = 0) -> Array:
    # An empty vector goes with any shape.
    kept = [cast(part, call.dtype) for part in parts if part.shape != (0,)]
    return hf.concat(kept, dim) if kept else parts[0]


@lowers("stack")
def stack(call: Call, parts: Sequence[Array], dim: int = 0) -> Array:
    return hf.stack([cast(part, call.dtype) for part in parts], dim)


@lowers("constant_pad_nd")
def pad(call: Call, x: Array, widths: Sequence[int], value: Any = 0) -> Array:
    pairs = [(0, 0)] * (x.ndim - len(widths) // 2)
    pairs += reversed(list(zip(widths[::2], widths[1::2], strict=True)))
    border = [(max(before, 0), max(after, 0)) for before, after in pairs]
    x = hf.pad(x, border, constant_values=cast(value, call.dtype)) if x.ndim else x
    return x[tuple(slice(max(-before, 0), after if after < 0 else None) for before, after in pairs)]


@lowers("flip")
def flip(_: Call, x: Array, dims: Sequence[int]) -> Array:
    return hf.flip(x, dims) if x.ndim else x


@lowers("roll")
def roll(_: Call, x: Array, shifts: Sequence[int], dims: Sequence[int] = ()) -> Array:
    return hf.roll(at_least_1d(x), shifts, dims or None).reshape(x.shape)


lowers("repeat")(lambda _, x, counts: hf.tile(x, counts))
lowers("tril")(lambda _, x, diagonal=0: hf.tril(x, diagonal))
lowers("triu")(lambda _, x, diagonal=0: hf.triu(x, diagonal))


@lowers("slice_scatter")
def slice_scatter(
    call: Call,
    x: Array,
    part: Array,
    dim: int = 0,
    start: int | None = None,
    end: int | None = None,
    step: int = 1,
) -> Array:
    return x.at[along(axis_of(x, dim), slice(start, end, step))].set(cast(part, call.dtype))


@lowers("select_scatter")
def select_scatter(call: Call, x: Array, part: Array, dim: int, index: int) -> Array:
    return x.at[along(axis_of(x, dim), index)].set(cast(part, call.dtype))


@lowers("diagonal_scatter")
def diagonal_scatter(
    call: Call, x: Array, part: Array, offset: int = 0, first: int = 0, second: int = 1
) -> Array:
    rows, columns = x.shape[first], x.shape[second]
    places = diagonal_places(rows, columns, offset)
    flat = matrices_last(x, first, second).at[..., places].set(cast(part, call.dtype))
    return hf.moveaxis(flat.reshape(*flat.shape[:-1], rows, columns), (-2, -1), (first, second))


@lowers("slice_backward")
def slice_backward(call: Call, grad: Array, shape: Sequence[int], *place: Any) -> Array:
    return slice_scatter(call, full(call, shape), grad, *place)


@lowers("diagonal_backward")
def diagonal_backward(call: Call, grad: Array, shape: Sequence[int], *place: Any) -> Array:
    return diagonal_scatter(call, full(call, shape), grad, *place)


@lowers("select_backward")
def select_backward(_: Call, grad: Array, shape: Sequence[int], dim: int, index: int) -> Array:
    # These are mostly added up, and a choice fuses with that where an update would not.
    is_chosen = positions(tuple(shape), dim % len(shape)) == index % shape[dim]
    return hf.where(is_chosen, hf.expand_dims(grad, dim), 0)
