"""Views. Inside a region they are only a way to index; the partitioner keeps their aliasing."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import hotfuse as hf
from hotfuse import Array

from .table import Call, Kind, along, axis_of, lowers


def _view(names: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    return lowers(names, kind=Kind.VIEW)


_view("alias detach")(lambda _, x: x)
_view("view _unsafe_view")(lambda _, x, shape: hf.reshape(x, shape))
_view("permute")(lambda _, x, dims: hf.permute_dims(x, dims))
_view("t")(lambda _, x: x.T)
_view("unsqueeze")(lambda _, x, dim: hf.expand_dims(x, dim))
_view("select.int")(lambda _, x, dim, index: x[along(axis_of(x, dim), index)])
_view("unbind.int")(lambda _, x, dim=0: hf.unstack(x, dim))


@_view("transpose.int")
def transpose(_: Call, x: Array, first: int, second: int) -> Array:
    swap = {axis_of(x, first): axis_of(x, second), axis_of(x, second): axis_of(x, first)}
    return hf.permute_dims(x, [swap.get(axis, axis) for axis in range(x.ndim)])


@_view("expand")
def expand(_: Call, x: Array, shape: Sequence[int], *, implicit: bool = False) -> Array:
    return hf.broadcast_to(
        x, [x.shape[axis - len(shape)] if n == -1 else n for axis, n in enumerate(shape)]
    )


@_view("squeeze squeeze.dim squeeze.dims")
def squeeze(_: Call, x: Array, dims: int | Sequence[int] | None = None) -> Array:
    listed = range(x.ndim) if dims is None else [dims] if isinstance(dims, int) else dims
    axes = {axis_of(x, dim) for dim in listed}
    return x.reshape([n for axis, n in enumerate(x.shape) if n != 1 or axis not in axes])


@_view("slice.Tensor")
def slice_of(
    _: Call, x: Array, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1
) -> Array:
    return x[along(axis_of(x, dim), slice(start, end, step))]


@_view("split_with_sizes")
def split_with_sizes(call: Call, x: Array, sizes: Sequence[int], dim: int = 0) -> list[Array]:
    bounds = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    return [slice_of(call, x, dim, start, end) for start, end in bounds]


@_view("split.Tensor")
def split(call: Call, x: Array, size: int, dim: int = 0) -> list[Array]:
    starts = range(0, x.shape[dim], size) if x.shape[dim] else [0]
    return [slice_of(call, x, dim, start, start + size) for start in starts]


def diagonal_places(rows: int, columns: int, offset: int) -> slice:
    """Where a diagonal lies in a flattened matrix."""
    length = max(0, min(rows, columns - offset) if offset >= 0 else min(rows + offset, columns))
    start = offset if offset >= 0 else -offset * columns
    return slice(start, start + length * (columns + 1), columns + 1)


def matrices_last(x: Array, first: int, second: int) -> Array:
    """`x` with two axes moved to the end, and joined."""
    moved = hf.moveaxis(x, (first, second), (-2, -1))
    return moved.reshape(*moved.shape[:-2], x.shape[first] * x.shape[second])


@_view("diagonal")
def diagonal(_: Call, x: Array, offset: int = 0, first: int = 0, second: int = 1) -> Array:
    places = diagonal_places(x.shape[first], x.shape[second], offset)
    return matrices_last(x, first, second)[..., places]
