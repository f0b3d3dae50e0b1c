"""The random numbers of a whole step, which come from Hotfuse's generator so that they fuse.

Each step's seed is drawn from PyTorch's CPU generator, so `torch.manual_seed` repeats a run.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

import hotfuse as hf

from .._core import Array
from ._lowerings import DTYPES

_aten = torch.ops.aten
_SAMPLERS: dict[Any, Callable[..., Array]] = {
    _aten.rand.default: hf.random.uniform,
    _aten.rand_like.default: hf.random.uniform,
    _aten.randn.default: hf.random.normal,
    _aten.randn_like.default: hf.random.normal,
}


def _coins(like: Any, chance: Any) -> Any:
    return torch.rand_like(like, dtype=torch.float32) < chance


def _dropout(x: Any, p: float, train: bool | None) -> tuple[Any, Any]:
    if train is False:
        return x.clone(), torch.ones_like(x, dtype=torch.bool)
    kept = _coins(x, 1 - p)
    return x * kept * (1 / (1 - p) if p < 1 else 0), kept


def _bernoulli(x: Any, p: float | None = None, *, generator: Any = None) -> Any:
    if generator is not None:
        return NotImplemented
    return _coins(x, x if p is None else p).to(x.dtype)


DECOMPOSITIONS: dict[Any, Callable[..., Any]] = {
    _aten.native_dropout.default: _dropout,
    _aten.bernoulli.default: _bernoulli,
    _aten.bernoulli.p: _bernoulli,
}


class Draw(NamedTuple):
    sampler: Callable[..., Array]
    shape: tuple[int, ...]
    dtype: hf.DType


def make_inputs(graph: torch.fx.Graph) -> list[Draw]:
    """Turns the nodes that draw into further inputs of the graph."""
    draws = []
    for node in [node for node in graph.nodes if node.target in _SAMPLERS]:
        tensor = node.meta["val"]
        if tensor.dtype not in DTYPES:
            continue
        draws.append(Draw(_SAMPLERS[node.target], tuple(tensor.shape), DTYPES[tensor.dtype]))
        with graph.inserting_after(graph.find_nodes(op="placeholder")[-1]):
            given = graph.placeholder(f"noise{len(draws)}")
        node.replace_all_uses_with(given, propagate_meta=True)
        graph.erase_node(node)
    return draws


def new_seed() -> Any:
    return torch.empty((), dtype=torch.int64, device="cpu").random_()


def sample(draws: Sequence[Draw], seed: Array) -> list[Array]:
    key = hf.random.key(seed)
    return [
        draw.sampler(hf.random.fold_in(key, number), draw.shape, draw.dtype)
        for number, draw in enumerate(draws)
    ]
