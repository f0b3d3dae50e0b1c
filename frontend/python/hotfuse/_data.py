"""Minibatches. A batch is only a description until a step loads it, so the gather fuses there."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import Any

from . import _core
from ._convert import asarray
from ._nodes import register_pytree_node
from ._trees import tree_leaves, tree_map


class Batch:
    """A tree, to be passed to a jitted step. Do not donate it: it holds the whole data."""

    __slots__ = ("_data", "_epoch", "_first", "_seed", "_shuffle", "_total", "size")

    def __init__(self, sizes: tuple[int, int, bool], values: tuple[Any, ...]) -> None:
        self.size, self._total, self._shuffle = sizes
        self._data, self._seed, self._epoch, self._first = values

    def load(self) -> Any:
        """Its rows of each array."""
        leaves, structure = _core.flatten(self._data, None)
        return structure.unflatten(_core.batch_load(self, leaves))

    def indices(self) -> _core.Array:
        """Which rows those are."""
        return _core.batch_indices(self)

    def key(self) -> _core.Array:
        """A random key that no other batch or epoch has."""
        return _core.batch_key(self)

    def _split(self) -> tuple[tuple[Any, ...], tuple[int, int, bool]]:
        values = (self._data, self._seed, self._epoch, self._first)
        return values, (self.size, self._total, self._shuffle)


register_pytree_node(Batch, Batch._split, Batch)


class DataLoader:
    """Cuts a tree of arrays into batches along their first axis.

    The order of the rows depends on the seed and on the number of the epoch alone.
    """

    def __init__(
        self,
        data: Any,
        batch_size: int,
        *,
        seed: int = 0,
        shuffle: bool = True,
        drop_last: bool = False,
    ) -> None:
        self._data = tree_map(asarray, data)
        self._rows = _core.DataLoader(tree_leaves(self._data), batch_size, drop_last)
        self._size = min(operator.index(batch_size), self._rows)
        end = self._rows - self._rows % self._size if drop_last else self._rows
        self._firsts = range(0, end, self._size)
        self._seed = operator.index(seed)
        self._shuffle = bool(shuffle)

    def __len__(self) -> int:
        """The batches in an epoch."""
        return len(self._firsts)

    def epoch(self, number: int) -> Iterator[Batch]:
        """One pass over the data."""
        for first in self._firsts:
            sizes = (min(self._size, self._rows - first), self._rows, self._shuffle)
            yield Batch(sizes, (self._data, self._seed, operator.index(number), first))
