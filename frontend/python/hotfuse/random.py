"""Counter-based random numbers: each element is a function of a key and of its own index.

Use a key once, and derive the others from it. Nothing here is fit for cryptography.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from . import _core
from ._dtypes import float32, int64, uint32, uint64

if TYPE_CHECKING:
    from ._core import Array, ArrayLike, Ints
    from ._dtypes import DTypeLike

__all__ = [
    "bernoulli",
    "bits",
    "fold_in",
    "integers",
    "key",
    "normal",
    "permutation",
    "split",
    "uniform",
]
__dir__ = __all__.copy  # Not what this module imports.


class _Keys(tuple[Any, ...]):
    """Unpacks at no cost. As a leaf of a tree it is one array, as `vmap` and `scan` need."""

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, _core.Array):
            return _core.take(self, index, 0)
        part = super().__getitem__(index)
        return _vector(part) if isinstance(index, slice) else part


def _vector(keys: Sequence[Array]) -> Any:
    """An empty tuple would have no dtype."""
    return _Keys(keys) if keys else _core.zeros(0, uint64)


def key(seed: ArrayLike) -> Array:
    """The key for an integer. A key is a 0-d uint64 array."""
    return _core.key(seed)


def split(key: Array, num: int = 2) -> Sequence[Array]:
    """`num` new keys, to be unpacked or used as a vector."""
    keys: Sequence[Array] = _vector(_core.split(key, num))
    return keys


def fold_in(key: Array, data: ArrayLike) -> Array:
    """A new key for an integer, such as a step's number. An array of them gives one of keys."""
    return _core.fold_in(key, data)


def bits(key: Array, shape: Ints = (), dtype: DTypeLike = uint32) -> Array:
    """Uniform bits, as uint32 or uint64."""
    return _core.bits(key, shape, dtype)


def uniform(
    key: Array,
    shape: Ints = (),
    dtype: DTypeLike = float32,
    minval: ArrayLike = 0,
    maxval: ArrayLike = 1,
) -> Array:
    """In [minval, maxval), which are broadcast to `shape`."""
    return _core.uniform(key, shape, dtype, minval, maxval)


def normal(key: Array, shape: Ints = (), dtype: DTypeLike = float32) -> Array:
    """With mean 0 and variance 1."""
    return _core.normal(key, shape, dtype)


def bernoulli(key: Array, p: ArrayLike = 0.5, shape: Ints | None = None) -> Array:
    """True with the probability `p`, which is broadcast to `shape` if that is given."""
    return _core.bernoulli(key, p, shape)


def integers(key: Array, shape: Ints, low: int, high: int, dtype: DTypeLike = int64) -> Array:
    """From `low` to `high - 1`."""
    return _core.integers(key, shape, low, high, dtype)


def permutation(key: Array, x: ArrayLike, *, positions: ArrayLike | None = None) -> Array:
    """The rows of `x` in a random order, or for an integer, 0 to `x - 1`.

    With `positions`, only those of the result, at a cost that does not depend on its length.
    """
    rows = _core.as_array(x, "permutation")
    if rows.ndim == 0:
        return _core.permutation(key, x, positions)
    return _core.fused(lambda: [rows[_core.permutation(key, len(rows), positions)]])[0]
