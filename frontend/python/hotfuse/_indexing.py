"""Indexing by arrays, with NumPy's rules. The extension does basic indexing itself."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from . import _core, _dtypes
from ._convert import assigned, kept
from ._core import Array

if TYPE_CHECKING:
    from ._core import ArrayLike

_WHOLE = slice(None)


def _item(item: Any) -> Any:
    """None, an ellipsis, a slice, an int, or an Array of integers or bools."""
    if item is None or item is ... or isinstance(item, slice):
        return item
    if hasattr(item, "__index__") and not hasattr(item, "__len__") and not isinstance(item, bool):
        return item.__index__()
    found = type(item).__name__
    if not isinstance(item, float | str):
        index = _core.as_array(item, "index")
        if index.dtype.kind != "f":
            return index
        if isinstance(item, list | tuple | range) and index.size == 0:
            return _core.zeros(index.shape, _dtypes.int64)
        found = index.dtype.name
    raise IndexError(
        "index: expected integers, slices, None, an ellipsis, or arrays of integers or bools, "
        f"not {found}"
    )


def _items(key: Any) -> list[Any]:
    return [_item(item) for item in (key if isinstance(key, tuple) else (key,))]


def _is_mask(item: Any) -> bool:
    return isinstance(item, Array) and item.dtype is _dtypes.bool


def _check_mask(mask: Array, extents: tuple[int, ...]) -> None:
    if mask.shape != extents:
        raise IndexError(f"index: a mask of shape {mask.shape} does not match the axes {extents}")


class _Selection:
    """A key as a view, `x[basic]`, and then `indices` along the `axes` of that view."""

    def __init__(self, x: Array, items: list[Any]) -> None:
        self.basic: list[Any] = []
        self.axes: list[int] = []
        self.indices: list[Array] = []
        used = sum(i.ndim if _is_mask(i) else i is not None and i is not ... for i in items)
        if used > x.ndim:
            raise IndexError(f"index: {used} indices are too many for the shape {x.shape}")
        advanced = [n for n, item in enumerate(items) if isinstance(item, int | Array)]
        side_by_side = (
            advanced == list(range(min(advanced, default=0), len(items)))[: len(advanced)]
        )
        self.place = 0  # Where the indices' axes go in the result.
        read = made = 0
        for n, item in enumerate(items):
            if side_by_side and [n] == advanced[:1]:
                self.place = made
            if not isinstance(item, Array):
                self.basic.append(item)
                count = x.ndim - used if item is ... else 1
                read += 0 if item is None else count
                made += 0 if isinstance(item, int) else count
                continue
            for index in self._spread(item, x.shape[read:]):
                adds_axis = _is_mask(item) and item.ndim == 0
                self.basic.append(None if adds_axis else _WHOLE)
                self.axes.append(made)
                self.indices.append(index)
                read += not adds_axis
                made += 1

    @staticmethod
    def _spread(item: Array, extents: tuple[int, ...]) -> list[Array]:
        if not _is_mask(item):
            return [item]
        import numpy

        _check_mask(item, extents[: item.ndim])
        _core.require_elements(item, "index (a mask decides the shape of the result)")
        return [_core.as_array(each, "index") for each in numpy.atleast_1d(item).nonzero()]

    def rows(self, x: Array) -> tuple[Array, Array, tuple[int, ...]]:
        """The view with its indexed axes first and joined, the index into that, and its shape."""
        count = len(self.axes)
        view = _core.moveaxis(x[tuple(self.basic)], self.axes, range(count))
        if count == 1:
            return view, self.indices[0], view.shape
        try:
            _core.broadcast_arrays(self.indices)
        except ValueError:
            shapes = ", ".join(str(index.shape) for index in self.indices)
            raise IndexError(f"index: the shapes {shapes} do not broadcast together") from None
        joined: Any = 0
        inside: Any = True
        for index, extent in zip(self.indices, view.shape, strict=False):
            wide = _core.astype(index, _dtypes.int64)
            if index.dtype.kind == "i":
                wide = _core.where(wide < 0, wide + extent, wide)
            inside = inside & (wide >= 0) & (wide < extent)
            joined = joined * extent + wide
        size = math.prod(view.shape[:count])
        flat = _core.reshape(view, (size, *view.shape[count:]))
        return flat, _core.where(inside, joined, size), view.shape

    def places(self, index: Array) -> tuple[range, range]:
        return range(index.ndim), range(self.place, self.place + index.ndim)


def gather(x: Array, key: Any) -> Array:
    selection = _Selection(x, _items(key))
    if not selection.indices:
        return x[tuple(selection.basic)]

    def pick() -> list[Array]:
        rows, index, _ = selection.rows(x)
        return [_core.moveaxis(_core.take(rows, index, 0), *selection.places(index))]

    return _core.fused(pick)[0]


def scatter(x: Array, key: Any, value: ArrayLike, adds: bool = False) -> Array:
    """`x` with `value` written at `key`, or added there."""
    items = _items(key)
    given = kept(assigned(value, x.dtype), "index")

    def blend() -> list[Array]:
        mask, new = items[0], _core.astype(given, x.dtype)
        _check_mask(mask, x.shape[: mask.ndim])
        mask = mask[(..., *[None] * (x.ndim - mask.ndim))]
        return [_core.where(mask, x + new if adds else new, x)]

    # This much needs no count of the mask's elements, so the mask may be traced.
    if len(items) == 1 and _is_mask(items[0]) and given.ndim == 0:
        return _core.fused(blend)[0]
    selection = _Selection(x, items)
    basic = tuple(selection.basic)

    def write() -> list[Array]:
        new = _core.astype(given, x.dtype)
        result = _core.as_array(x, "index")
        if not selection.indices:
            result[basic] = x[basic] + new if adds else new
            return [result]
        rows, index, shape = selection.rows(x)
        first, placed = selection.places(index)
        others = rows.shape[1:]
        picked = (*others[: selection.place], *index.shape, *others[selection.place :])
        while new.ndim > len(picked) and new.shape[0] == 1:
            new = new[0]
        new = _core.moveaxis(_core.broadcast_to(new, picked), placed, first)
        rows = (_core.scatter_add if adds else _core.scatter_set)(rows, index, new, 0)
        view = _core.reshape(rows, shape)
        result[basic] = _core.moveaxis(view, range(len(selection.axes)), selection.axes)
        return [result]

    return _core.fused(write)[0]


class At:
    """`x.at[key].set(v)` and `x.at[key].add(v)` return a changed `x`, as in JAX."""

    def __init__(self, x: Array, key: Any = ...) -> None:
        self._x = x
        self._key = key

    def __getitem__(self, key: Any) -> At:
        return At(self._x, key)

    def set(self, value: ArrayLike) -> Array:
        """Where an index repeats, its last value stays."""
        return scatter(self._x, self._key, value)

    def add(self, value: ArrayLike) -> Array:
        """Where an index repeats, each of its values is added."""
        return scatter(self._x, self._key, value, adds=True)
