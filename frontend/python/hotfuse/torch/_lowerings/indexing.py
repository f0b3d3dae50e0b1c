"""Gathers and scatters. An index out of range is an error, as in PyTorch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

import hotfuse as hf
from hotfuse import Array

from .table import (
    Call,
    always,
    at_least_1d,
    axis_of,
    cast,
    is_number,
    lowers,
    positions,
    widen,
)

_MASKS = (torch.bool, torch.uint8)


def check_range(
    call: Call, index: Array, extent: int, *, wraps: bool = False, error: Any = IndexError
) -> None:
    is_outside = (index < (-extent if wraps else 0)) | (index >= extent)
    call.refuse(is_outside, error, f"an index is out of bounds for a dimension of size {extent}")


def _added(x: Array, index: Array, values: Array, axis: int = 0) -> Array:
    if x.dtype is hf.bool:
        return hf.scatter_add(cast(x, hf.int64), index, cast(values, hf.int64), axis) != 0
    return hf.scatter_add(widen(x), index, widen(values), axis)


@lowers("index_select", checks=always)
def index_select(call: Call, x: Array, dim: int, index: Array) -> Array:
    check_range(call, index, at_least_1d(x).shape[dim])
    return hf.take(x, at_least_1d(index), dim) if x.ndim else x


@lowers("embedding", checks=always)
def embedding(call: Call, table: Array, index: Array, *_: Any) -> Array:
    check_range(call, index, table.shape[0])
    return hf.take(table, index, 0)


@lowers("embedding_dense_backward")
def embedding_backward(
    call: Call, grad: Array, index: Array, count: int, padding: int, by_frequency: bool
) -> Array:
    grad = widen(grad)
    if by_frequency:
        frequency = hf.scatter_add(hf.zeros(count, grad.dtype), index, 1)
        grad = grad / hf.take(frequency, index, 0)[..., None]
    # Nothing is written for an index that is out of range.
    rows = hf.where(index == padding, count, cast(index, hf.int64)) if padding >= 0 else index
    return hf.scatter_add(hf.zeros((count, grad.shape[-1]), grad.dtype), rows, grad)


@lowers("index_add", checks=always)
def index_add(
    call: Call, x: Array, dim: int, index: Array, values: Array, *, alpha: Any = 1
) -> Array:
    check_range(call, index, at_least_1d(x).shape[dim])
    values = call.operand(at_least_1d(values)) * call.operand(alpha)
    return _added(at_least_1d(x), at_least_1d(index), values, dim).reshape(x.shape)


def _corner(x: Array, shape: Sequence[int], whole: int | None = None) -> Array:
    """The part of `x` that an index of this shape reaches."""
    return x[tuple(slice(None if axis == whole else n) for axis, n in enumerate(shape))]


@lowers("gather", checks=always)
def gather(call: Call, x: Array, dim: int, index: Array, *, sparse_grad: bool = False) -> Array:
    if index.size == 0:
        return hf.zeros(index.shape)
    x, lines = at_least_1d(x), at_least_1d(index)
    check_range(call, index, x.shape[dim], error=RuntimeError)
    picked = hf.take_along_axis(_corner(x, lines.shape, axis_of(x, dim)), lines, dim)
    return picked.reshape(index.shape)


def _scatter(adds: bool, call: Call, x: Array, dim: int, index: Array, source: Any) -> Array:
    if index.size == 0:
        return x
    shape, index = at_least_1d(x).shape, cast(at_least_1d(index), hf.int64)
    check_range(call, index, shape[dim], error=RuntimeError)
    flat: Any = 0
    for axis, extent in enumerate(shape):
        flat = flat * extent + (index if axis == axis_of(x, dim) else positions(index.shape, axis))
    values = source if is_number(source) else _corner(at_least_1d(source), index.shape)
    write = _added if adds else hf.scatter_set
    return write(x.flatten(), flat, cast(values, call.dtype)).reshape(x.shape)


lowers("scatter.src scatter.value", checks=always)(lambda *given: _scatter(False, *given))
lowers("scatter_add", checks=always)(lambda *given: _scatter(True, *given))


@lowers(
    "scatter.reduce scatter.value_reduce",
    unless=lambda node: None if node.kwargs["reduce"] == "add" else "it multiplies",
    checks=always,
)
def scatter_reduce(*given: Any, reduce: str) -> Array:
    return _scatter(True, *given)


def _masks_in(node: Any) -> list[Any]:
    return [each for each in node.args[1] if each and each.meta["val"].dtype in _MASKS]


def _is_masked(node: Any) -> str | None:
    return "a mask decides a shape" if _masks_in(node) else None


def _is_masked_with_many(node: Any) -> str | None:
    is_fill = sum(map(bool, node.args[1])) == 1 and node.args[2].meta["val"].ndim == 0
    return None if is_fill else _is_masked(node)


def _key(call: Call, x: Array, indices: Sequence[Array | None]) -> tuple[Any, ...]:
    """PyTorch reads a 0-d index as an array, and so does Hotfuse."""
    if all(index is None or index.size for index in indices):
        for extent, index in zip(x.shape, indices, strict=False):
            if index is not None:
                check_range(call, index, extent, wraps=True)
    return tuple(slice(None) if index is None else index for index in indices)


@lowers("index.Tensor _unsafe_index.Tensor", unless=_is_masked, checks=always)
def index(call: Call, x: Array, indices: Sequence[Array | None]) -> Array:
    return x[_key(call, x, indices)]


@lowers("index_put _unsafe_index_put", unless=_is_masked_with_many, checks=always)
def index_put(
    call: Call, x: Array, indices: Sequence[Array | None], values: Array, accumulate: bool = False
) -> Array:
    values = cast(values, call.dtype)
    if accumulate:
        x, values = (cast(y, hf.int64) if y.dtype is hf.bool else widen(y) for y in (x, values))
    for axis, mask in enumerate(indices):
        if mask is not None and mask.dtype in (hf.bool, hf.uint8):
            chosen = cast(mask, hf.bool)[(..., *[None] * (x.ndim - axis - mask.ndim))]
            return hf.where(chosen, x + values if accumulate else values, x)
    place = x.at[_key(call, x, indices)]
    return place.add(values) if accumulate else place.set(values)
