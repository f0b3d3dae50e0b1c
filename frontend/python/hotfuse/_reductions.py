"""Reductions, over all axes unless `axis` names some. Their names hide Python's own here."""

from __future__ import annotations

from typing import TYPE_CHECKING

from . import _core
from ._dtypes import result_type

if TYPE_CHECKING:
    from ._core import Array, ArrayLike, Axes
    from ._dtypes import DTypeLike


def sum(
    x: ArrayLike, /, axis: Axes = None, dtype: DTypeLike = None, *, keepdims: bool = False
) -> Array:
    """The sum, in a fixed order. Narrow integers and bools add up as 64-bit integers."""
    return _core.sum(x, axis, keepdims, dtype)


def prod(
    x: ArrayLike, /, axis: Axes = None, dtype: DTypeLike = None, *, keepdims: bool = False
) -> Array:
    """The product. Narrow integers and bools multiply as 64-bit integers."""
    return _core.prod(x, axis, keepdims, dtype)


def mean(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The mean. That of integers is float32."""
    return _core.mean(x, axis, keepdims)


def var(
    x: ArrayLike, /, axis: Axes = None, *, correction: float = 0, keepdims: bool = False
) -> Array:
    """The squared deviations from the mean, summed and divided by the count less `correction`."""
    return _core.var(x, axis, keepdims, correction)


def std(
    x: ArrayLike, /, axis: Axes = None, *, correction: float = 0, keepdims: bool = False
) -> Array:
    """The square root of `var`."""
    return _core.std(x, axis, keepdims, correction)


def max(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The largest element, or NaN if there is one."""
    return _core.max(x, axis, keepdims)


def min(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The smallest element, or NaN if there is one."""
    return _core.min(x, axis, keepdims)


def argmax(x: ArrayLike, /, axis: int | None = None, *, keepdims: bool = False) -> Array:
    """The index of the first NaN, or else of the first largest element."""
    return _core.argmax(x, axis, keepdims)


def argmin(x: ArrayLike, /, axis: int | None = None, *, keepdims: bool = False) -> Array:
    """The index of the first NaN, or else of the first smallest element."""
    return _core.argmin(x, axis, keepdims)


def any(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """Whether some element is not 0."""
    return _core.any(x, axis, keepdims)


def all(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """Whether no element is 0."""
    return _core.all(x, axis, keepdims)


def count_nonzero(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """How many elements are not 0."""
    return _core.count_nonzero(x, axis, keepdims)


def cumsum(x: ArrayLike, /, axis: int | None = None, dtype: DTypeLike = None) -> Array:
    """The running sums along `axis`. With no axis, `x` is flattened."""
    return _core.cumsum(x, axis, dtype)


def cumulative_sum(
    x: ArrayLike,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike = None,
    include_initial: bool = False,
) -> Array:
    """The array API's `cumsum`, where only a vector needs no axis."""
    shape = _core.as_array(x, "cumulative_sum").shape
    if axis is None and len(shape) > 1:
        raise ValueError(f"cumulative_sum: the shape {shape} needs an axis")
    sums = _core.cumsum(x, axis, dtype)
    if not include_initial:
        return sums
    along = (axis or 0) % sums.ndim
    return _core.pad(sums, [(int(each == along), 0) for each in range(sums.ndim)], False)


def diff(
    x: ArrayLike,
    /,
    *,
    axis: int = -1,
    n: int = 1,
    prepend: ArrayLike | None = None,
    append: ArrayLike | None = None,
) -> Array:
    """Each element less the one before it, `n` times over, once the ends are joined on."""
    if prepend is None and append is None:
        return _core.diff(x, axis, n)
    whole = _core.as_array(x, "diff")

    def spread(end: ArrayLike) -> ArrayLike:
        """One value stands for a slice of it."""
        one = _core.as_array(end, "diff")
        if one.ndim > 0 or not -whole.ndim <= axis < whole.ndim:
            return end
        shape = list(whole.shape)
        shape[axis] = 1
        return _core.full(shape, one, result_type(whole, one))

    parts = [spread(part) for part in (prepend, whole, append) if part is not None]
    return _core.diff(_core.concat(parts, axis), axis, n)
