"""Reductions and running sums."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import hotfuse as hf
from hotfuse import Array

from .table import Call, at_least_1d, cast, lowers, widen

Dims = int | Sequence[int] | None


def axes_of(x: Array, dims: Dims) -> tuple[int, ...]:
    """None and an empty list both mean every axis."""
    listed = [dims] if isinstance(dims, int) else dims
    if not listed or x.ndim == 0:
        return tuple(range(x.ndim))
    return tuple(dim % x.ndim for dim in listed)


def _accumulating(function: Callable[..., Array], of_bools: Callable[..., Array]) -> Any:
    def lower(call: Call, x: Array, dim: Dims = None, keepdim: bool = False) -> Array:
        x = cast(x, call.dtype)
        if call.dtype is hf.bool:
            return of_bools(x, axes_of(x, dim), keepdims=keepdim)
        return function(widen(x), axes_of(x, dim), keepdims=keepdim)

    return lower


def _of_truth(function: Callable[..., Array]) -> Any:
    # Here alone, an empty list means no axis.
    return lambda _, x, dim=None, keepdim=False: function(
        x, () if isinstance(dim, Sequence) and not dim else axes_of(x, dim), keepdims=keepdim
    )


def _extreme(function: Callable[..., Array]) -> Any:
    return lambda _, x, dim=None, keepdim=False: function(x, axes_of(x, dim), keepdims=keepdim)


def _place_of(function: Callable[..., Array]) -> Any:
    return lambda _, x, dim=None, keepdim=False: function(
        x, dim if x.ndim else None, keepdims=keepdim
    )


def _with_place(extreme: Any, place: Any) -> Any:
    return lambda *arguments: (extreme(*arguments), place(*arguments))


lowers("sum sum.dim_IntList")(_accumulating(hf.sum, hf.any))
lowers("prod prod.dim_int")(_accumulating(hf.prod, hf.all))
lowers("any any.dim any.dims")(_of_truth(hf.any))
lowers("all all.dim all.dims")(_of_truth(hf.all))
for _name, _value, _place in [("max", hf.max, hf.argmax), ("min", hf.min, hf.argmin)]:
    lowers(f"{_name} a{_name}")(_extreme(_value))
    lowers(f"arg{_name}")(_place_of(_place))
    lowers(f"{_name}.dim")(_with_place(_extreme(_value), _place_of(_place)))


@lowers("mean mean.dim")
def mean(call: Call, x: Array, dim: Dims = None, keepdim: bool = False) -> Array:
    return hf.mean(call.operand(x), axes_of(x, dim), keepdims=keepdim)


@lowers("var_mean.correction")
def var_mean(
    _: Call, x: Array, dim: Dims = None, *, correction: float | None = None, keepdim: bool = False
) -> tuple[Array, Array]:
    x, axes = widen(x), axes_of(x, dim)
    freedom = math.prod(x.shape[axis] for axis in axes) - (1 if correction is None else correction)
    centre = hf.mean(x, axes, keepdims=True)
    variance = hf.sum(hf.square(x - centre), axes, keepdims=keepdim) / float(max(freedom, 0))
    return variance, centre.reshape(variance.shape)


@lowers("var.correction")
def var(*arguments: Any, **options: Any) -> Array:
    return var_mean(*arguments, **options)[0]


@lowers("std_mean.correction")
def std_mean(*arguments: Any, **options: Any) -> tuple[Array, Array]:
    variance, centre = var_mean(*arguments, **options)
    return hf.sqrt(variance), centre


@lowers("std.correction")
def std(*arguments: Any, **options: Any) -> Array:
    return std_mean(*arguments, **options)[0]


@lowers("linalg_vector_norm")
def vector_norm(
    call: Call, x: Array, order: float = 2, dim: Dims = None, keepdim: bool = False
) -> Array:
    sizes, axes = abs(call.operand(x)), axes_of(x, dim)
    if math.isinf(order):
        return (hf.max if order > 0 else hf.min)(sizes, axes, keepdims=keepdim)
    if order == 0:
        return hf.count_nonzero(sizes, axes, keepdims=keepdim)
    if all(x.shape[axis] == 1 for axis in axes):  # Exact, as in PyTorch.
        return hf.sum(sizes, axes, keepdims=keepdim)
    total = hf.sum(hf.pow(sizes, float(order)), axes, keepdims=keepdim)
    return hf.pow(total, 1 / order)


@lowers("cumsum")
def cumsum(call: Call, x: Array, dim: int) -> Array:
    return hf.cumsum(widen(cast(at_least_1d(x), call.dtype)), dim).reshape(x.shape)
