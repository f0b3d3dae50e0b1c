"""The array functions that have keywords, other than reductions and those that make arrays."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from . import _core
from ._convert import asarray, beside

if TYPE_CHECKING:
    from ._core import Array, ArrayLike, Axes, Ints
    from ._dtypes import DTypeLike


def astype(
    x: ArrayLike, dtype: DTypeLike, /, *, copy: bool = True, device: str | None = None
) -> Array:
    """Rounds once. Float to integer truncates and saturates, and integer to integer wraps."""
    source = _core.as_array(beside(x, dtype, "astype"), "astype")
    return asarray(source, dtype, device=device, copy=copy or None)


def to_device(x: ArrayLike, device: str, /) -> Array:
    """`x` on "cpu", "cuda:N" or "hip:N": a copy, unless it is there already."""
    return _core.to_device(x, device)


def where(condition: ArrayLike, x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`x1` where `condition` holds, and `x2` elsewhere."""
    return _core.where(condition, x1, x2)


def clip(x: ArrayLike, /, min: ArrayLike | None = None, max: ArrayLike | None = None) -> Array:
    """`x`, kept between the bounds."""
    return _core.clip(x, min, max)


def reshape(x: ArrayLike, /, shape: Ints, *, copy: bool | None = None) -> Array:
    """The same elements in row-major order. One extent may be -1."""
    result = _core.reshape(x, shape)
    return asarray(result, copy=True) if copy else result


def permute_dims(x: ArrayLike, /, axes: Ints) -> Array:
    """A view whose axis i is `axes[i]` of `x`."""
    return _core.permute_dims(x, axes)


def transpose(x: ArrayLike, /, axes: Axes = None) -> Array:
    """`permute_dims`. By default it reverses the axes."""
    return _core.transpose(x, axes)


def matrix_transpose(x: ArrayLike, /) -> Array:
    """A view with the last two axes swapped."""
    return _core.as_array(x, "matrix_transpose").mT


def moveaxis(x: ArrayLike, source: Ints, destination: Ints, /) -> Array:
    """A view with each axis of `source` at its place in `destination`."""
    return _core.moveaxis(x, source, destination)


def squeeze(x: ArrayLike, /, axis: Axes = None) -> Array:
    """A view without these axes of extent 1, or without all such."""
    return _core.squeeze(x, axis)


def expand_dims(x: ArrayLike, /, axis: Ints = 0) -> Array:
    """A view with axes of extent 1 at these places of the result."""
    if not isinstance(axis, Sequence):
        return _core.expand_dims(x, axis)
    x = _core.as_array(x, "expand_dims")
    return _core.moveaxis(x[(None,) * len(axis)], range(len(axis)), axis)


def flip(x: ArrayLike, /, axis: Axes = None) -> Array:
    """A view with these axes reversed, or all."""
    return _core.flip(x, axis)


def broadcast_to(x: ArrayLike, /, shape: Ints) -> Array:
    """A view of `x` stretched to `shape`."""
    return _core.broadcast_to(x, shape)


def broadcast_arrays(*arrays: ArrayLike) -> tuple[Array, ...]:
    """Views of the arrays, stretched to one shape."""
    return tuple(_core.broadcast_arrays(arrays))


def unstack(x: ArrayLike, /, axis: int = 0) -> tuple[Array, ...]:
    """Views of the slices along `axis`."""
    return tuple(_core.unstack(x, axis))


def concat(arrays: Sequence[ArrayLike], /, axis: int | None = 0) -> Array:
    """The arrays joined along an axis that they have. With None, they are flattened first."""
    if axis is None:
        return _core.concat([_core.reshape(x, -1) for x in arrays], 0)
    return _core.concat(arrays, axis)


def stack(arrays: Sequence[ArrayLike], /, axis: int = 0) -> Array:
    """The arrays joined along a new axis."""
    return _core.stack(arrays, axis)


def pad(x: ArrayLike, /, pad_width: Any, *, constant_values: ArrayLike = 0) -> Array:
    """`x` with a border. `pad_width` is a (before, after) for each axis, one for all, or an int."""
    rank = _core.as_array(x, "pad").ndim
    widths = pad_width if hasattr(pad_width, "__len__") else [pad_width]
    if len(widths) and not hasattr(widths[0], "__len__"):
        widths = [widths]
    pairs = [tuple(pair) * 2 if len(pair) == 1 else pair for pair in widths]
    return _core.pad(x, pairs * rank if len(pairs) == 1 else pairs, constant_values)


def roll(x: ArrayLike, /, shift: Ints, axis: Axes = None) -> Array:
    """The elements moved along `axis`, and around its end. With no axis, in row-major order."""
    return _core.roll(x, shift, axis)


def tile(x: ArrayLike, repetitions: Ints, /) -> Array:
    """Copies of the whole of `x`: so many along each of the last axes."""
    return _core.tile(x, repetitions)


def repeat(x: ArrayLike, repeats: ArrayLike, /, axis: int | None = None) -> Array:
    """Each slice `repeats` times over, which may be a count for each. No axis flattens `x`."""
    if not hasattr(repeats, "__len__"):
        return _core.repeat(x, repeats, axis)
    import numpy

    x = _core.as_array(x, "repeat")
    extent = x.size if axis is None else _core.moveaxis(x, axis, 0).shape[0]
    return _core.take(x, numpy.repeat(numpy.arange(extent), numpy.asarray(repeats)), axis)


def take(x: ArrayLike, indices: ArrayLike, /, axis: int | None = None) -> Array:
    """The slices along `axis` that `indices` names. One that is out of range gives zeros."""
    return _core.take(x, indices, axis)


def take_along_axis(x: ArrayLike, indices: ArrayLike, /, axis: int = -1) -> Array:
    """From each line along `axis`, the elements that its own line of `indices` names."""
    return _core.take_along_axis(x, indices, axis)


def scatter_add(x: ArrayLike, indices: ArrayLike, values: ArrayLike, /, axis: int = 0) -> Array:
    """`x` with `values` added to the slices that `indices` names, in their order."""
    return _core.scatter_add(x, indices, values, axis)


def scatter_set(x: ArrayLike, indices: ArrayLike, values: ArrayLike, /, axis: int = 0) -> Array:
    """`x` with `values` in the slices that `indices` names. The last value for each stays."""
    return _core.scatter_set(x, indices, values, axis)


def tensordot(x1: ArrayLike, x2: ArrayLike, /, axes: int | Sequence[Ints] = 2) -> Array:
    """The sum of products over the last `axes` of `x1` and the first of `x2`, or over two lists."""
    if isinstance(axes, Sequence):
        first, second = axes
        return _core.tensordot(x1, x2, first, second)
    if operator.index(axes) < 0:
        raise ValueError(f"tensordot: there cannot be {axes} axes")
    return _core.tensordot(x1, x2, range(-axes, 0), range(axes))


def vecdot(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> Array:
    """The sum of products along `axis` of each, with the other axes broadcast."""
    return _core.vecdot(x1, x2, axis)


def solve(a: ArrayLike, b: ArrayLike, /) -> Array:
    """The `x` of `a @ x == b`, by elimination with partial pivoting. It suits small matrices."""
    return _core.solve(a, b)
