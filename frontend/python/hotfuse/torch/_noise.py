"""The random numbers of a whole step, which come from Hotfuse's generator so that they fuse.

Each step's seed is drawn from PyTorch's CPU generator, so `torch.manual_seed` repeats a run.
"""

from __future__ import annotations

import functools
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
# The bounds, from the arguments.
_INTEGERS: dict[Any, Callable[..., tuple[int, int]]] = {
    _aten.randint.default: lambda high, _: (0, high),
    _aten.randint.low: lambda low, high, _: (low, high),
    _aten.randint_like.default: lambda _, high: (0, high),
    _aten.randint_like.low_dtype: lambda _, low, high: (low, high),
}


def _integers(low: int, high: int, key: Array, shape: tuple[int, ...], dtype: hf.DType) -> Array:
    return hf.astype(hf.random.integers(key, shape, low, high), dtype)


def _wide(like: Any) -> Any:
    return torch.promote_types(like.dtype, torch.float32)


def _coins(like: Any, chance: Any) -> Any:
    return torch.rand_like(like, dtype=torch.float32) < chance


def _dropout(x: Any, p: float, train: bool | None) -> tuple[Any, Any]:
    if train is False:
        return x.clone(), torch.ones_like(x, dtype=torch.bool)
    kept = _coins(x, 1 - p)
    return x * kept * (1 / (1 - p) if p < 1 else 0), kept


def _bernoulli(x: Any, p: Any = None) -> Any:
    return _coins(x, x if p is None else p).to(x.dtype)


def _uniform(x: Any, low: float = 0, high: float = 1) -> Any:
    return low + (high - low) * torch.rand_like(x)


def _exponential(x: Any, rate: float = 1) -> Any:
    # Never 0, since gumbel_softmax takes its logarithm.
    chance = torch.rand_like(x, dtype=_wide(x)).clamp_min(torch.finfo(_wide(x)).eps / 4)
    return (torch.log1p(-chance) / -rate).to(x.dtype)


def _normal_like(x: Any, mean: Any = 0, std: Any = 1) -> Any:
    return (mean + std * torch.randn_like(x, dtype=_wide(x))).to(x.dtype)


def _normal(mean: Any, std: Any = 1, size: Sequence[int] | None = None, **kind: Any) -> Any:
    like = mean + std if size is None else torch.zeros(size, **kind)
    return _normal_like(like, mean, std)


def _unless_own_generator(draw: Callable[..., Any]) -> Callable[..., Any]:
    """A draw from the user's generator stays as it is, and so is refused."""
    return lambda *args, generator=None, **others: (
        draw(*args, **others) if generator is None else NotImplemented
    )


_DRAWS: dict[Any, Callable[..., Any]] = {
    _aten.bernoulli.default: _bernoulli,
    _aten.bernoulli.p: _bernoulli,
    _aten.bernoulli.Tensor: _bernoulli,
    _aten.exponential.default: _exponential,
    _aten.normal.float_float: _normal,
    _aten.normal.float_Tensor: _normal,
    _aten.normal.Tensor_float: _normal,
    _aten.normal.Tensor_Tensor: _normal,
    _aten.normal_functional.default: _normal_like,
    _aten.uniform.default: _uniform,
}
DECOMPOSITIONS: dict[Any, Callable[..., Any]] = {
    _aten.native_dropout.default: _dropout,
    **{operation: _unless_own_generator(draw) for operation, draw in _DRAWS.items()},
}


class Draw(NamedTuple):
    sampler: Callable[..., Array]
    shape: tuple[int, ...]
    dtype: hf.DType


def make_inputs(graph: torch.fx.Graph) -> list[Draw]:
    """Turns the nodes that draw into further inputs of the graph."""
    draws = []
    for node in list(graph.nodes):
        sampler, tensor = _SAMPLERS.get(node.target), node.meta.get("val")
        if node.target in _INTEGERS:
            sampler = functools.partial(_integers, *_INTEGERS[node.target](*node.args))
        if sampler is None or tensor.dtype not in DTYPES:
            continue
        draws.append(Draw(sampler, tuple(tensor.shape), DTYPES[tensor.dtype]))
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
