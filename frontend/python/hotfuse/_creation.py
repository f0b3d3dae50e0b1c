"""Making arrays. They go to `device`, or else to the default device."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

from . import _core
from ._convert import placed
from ._dtypes import float32

if TYPE_CHECKING:
    from ._core import Array, ArrayLike, Ints
    from ._dtypes import DTypeLike


def _or_float(dtype: DTypeLike | None) -> DTypeLike:
    return float32 if dtype is None else dtype


def zeros(shape: Ints, dtype: DTypeLike = None, *, device: str | None = None) -> Array:
    """An array of zeros, of float32 by default."""
    return placed(_core.zeros(shape, _or_float(dtype)), device)


def ones(shape: Ints, dtype: DTypeLike = None, *, device: str | None = None) -> Array:
    """An array of ones, of float32 by default."""
    return placed(_core.ones(shape, _or_float(dtype)), device)


def empty(shape: Ints, dtype: DTypeLike = None, *, device: str | None = None) -> Array:
    """The same as `zeros`."""
    return zeros(shape, dtype, device=device)


def full(
    shape: Ints, fill_value: ArrayLike, dtype: DTypeLike = None, *, device: str | None = None
) -> Array:
    """`fill_value`, broadcast to `shape`."""
    return placed(_core.full(shape, fill_value, dtype), device)


def zeros_like(x: ArrayLike, /, dtype: DTypeLike = None, *, device: str | None = None) -> Array:
    """Zeros with the shape, the dtype and the device of `x`."""
    return placed(_core.zeros_like(x, dtype), device)


def ones_like(x: ArrayLike, /, dtype: DTypeLike = None, *, device: str | None = None) -> Array:
    """Ones with the shape, the dtype and the device of `x`."""
    return placed(_core.ones_like(x, dtype), device)


def empty_like(x: ArrayLike, /, dtype: DTypeLike = None, *, device: str | None = None) -> Array:
    """The same as `zeros_like`."""
    return zeros_like(x, dtype, device=device)


def full_like(
    x: ArrayLike, /, fill_value: ArrayLike, dtype: DTypeLike = None, *, device: str | None = None
) -> Array:
    """`fill_value` with the shape, the dtype and the device of `x`."""
    return placed(_core.full_like(x, fill_value, dtype), device)


def _number(bound: Any) -> Any:
    if isinstance(bound, _core.Array):
        _core.require_elements(bound, "arange (the bounds decide the shape)")
    return bound.item() if hasattr(bound, "item") else bound


def arange(
    start: float,
    /,
    stop: float | None = None,
    step: float = 1,
    dtype: DTypeLike = None,
    *,
    device: str | None = None,
) -> Array:
    """From `start` up to, and without, `stop`: int64 if the bounds are integers, else float32."""
    bounds = (0, start, step) if stop is None else (start, stop, step)
    return placed(_core.arange(*map(_number, bounds), dtype), device)


def linspace(
    start: float,
    stop: float,
    /,
    num: int = 50,
    endpoint: bool = True,
    *,
    dtype: DTypeLike = None,
    device: str | None = None,
) -> Array:
    """`num` evenly spaced values from `start` to `stop`."""
    if any(isinstance(bound, _core.Array) and bound.device is None for bound in (start, stop)):
        raise _core.StateError(
            "linspace: the bounds cannot be traced; list them in static_argnums, or use "
            "`start + (stop - start) * linspace(0, 1, num)`"
        )
    return placed(_core.linspace(start, stop, num, _or_float(dtype), endpoint), device)


def eye(
    n_rows: int,
    n_cols: int | None = None,
    /,
    k: int = 0,
    dtype: DTypeLike = None,
    *,
    device: str | None = None,
) -> Array:
    """Ones on diagonal `k`, and zeros elsewhere."""
    return placed(_core.eye(n_rows, n_cols, k, _or_float(dtype)), device)


def meshgrid(*arrays: ArrayLike, indexing: Literal["xy", "ij"] = "xy") -> tuple[Array, ...]:
    """Each vector, spread along its own axis of a grid. "xy" swaps the first two axes."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f"meshgrid: indexing is {indexing!r}, but must be 'xy' or 'ij'")
    return tuple(_core.meshgrid(arrays, indexing == "ij"))


def tril(x: ArrayLike, /, k: int = 0) -> Array:
    """With zeros above diagonal `k` of the last two axes."""
    return _core.tril(x, k)


def triu(x: ArrayLike, /, k: int = 0) -> Array:
    """With zeros below diagonal `k` of the last two axes."""
    return _core.triu(x, k)
