"""Matrix products, and attention on the CPU."""

from __future__ import annotations

import math
from typing import Any

import torch

import hotfuse as hf
from hotfuse import Array

from .._shapes import typical
from .table import Call, is_exactly, lowers, positions, widen

# Where Hotfuse would call a library if it had one for the dtype: see docs/architecture.md.
_SHORT_EXTENT = 16
_WIDE_AREA = 160 * 160
# Beyond this many scores for a head, PyTorch's blocked kernel saves memory that matters.
_MOST_SCORES = 256 * 256


def _needs_other_units(first: Any, second: Any) -> str | None:
    extents = (*first.shape[-2:], second.shape[-1])
    shortest, middle, _ = sorted(map(typical, extents))
    if shortest <= _SHORT_EXTENT or shortest * middle < _WIDE_AREA:
        return None
    if first.dtype in (torch.float16, torch.bfloat16):
        return "PyTorch has the hardware's matrix units for wide 16-bit products"
    if first.is_cuda and torch.backends.cuda.matmul.fp32_precision == "tf32":
        return "TF32 is allowed, which only PyTorch's products use"
    return None


def _is_wide(node: Any) -> str | None:
    return _needs_other_units(*(each.meta["val"] for each in node.args[-2:]))


@lowers("mm bmm", unless=_is_wide)
@lowers("mv dot")
def product(call: Call, a: Array, b: Array) -> Array:
    return call.operand(a) @ call.operand(b)


@lowers("addmm baddbmm", unless=_is_wide)
@lowers("addmv")
def add_product(
    call: Call, x: Array, a: Array, b: Array, *, beta: Any = 1, alpha: Any = 1
) -> Array:
    result = product(call, a, b)
    if not is_exactly(alpha, 1):
        result = result * call.operand(alpha)
    if is_exactly(beta, 0):  # Not even a NaN of `x` is read.
        return result
    return result + call.operand(x) * (1 if is_exactly(beta, 1) else call.operand(beta))


def _is_long(query: int) -> Any:
    """For an operation that has the query at this position, and the key after it."""

    def reason(node: Any) -> str | None:
        queries, keys = (typical(x.meta["val"].shape[-2]) for x in node.args[query : query + 2])
        return "its sequences are long" if queries * keys > _MOST_SCORES else None

    return reason


def _for_each_head(x: Array, heads: int) -> Array:
    """Keys or values, of which a group of heads may share one."""
    return widen(x if x.shape[1] == heads else hf.repeat(x, heads // x.shape[1], 1))


def _scores(q: Array, k: Array, is_causal: bool, mask: Array | None, scale: float) -> Array:
    scores = (q @ k.mT) * scale
    if mask is not None:
        scores = scores + widen(mask)
    if is_causal:
        is_seen = positions(scores.shape, 3) <= positions(scores.shape, 2)
        scores = hf.where(is_seen, scores, -math.inf)
    return scores


def _softmax_parts(scores: Array) -> tuple[Array, Array, Array]:
    """The shift, the weights and their total. A query that may see nothing gets zeros."""
    top = hf.max(scores, -1, keepdims=True)
    top = hf.where(top == -math.inf, 0, top)
    weights = hf.exp(scores - top)
    total = hf.sum(weights, -1, keepdims=True)
    return top, weights, hf.where(total == 0, 1, total)


def _scale(q: Array, given: float | None) -> float:
    return 1 / math.sqrt(q.shape[-1]) if given is None else given


@lowers("_scaled_dot_product_flash_attention_for_cpu", unless=_is_long(0))
def attention(
    _: Call,
    q: Array,
    k: Array,
    v: Array,
    dropout: float = 0,  # PyTorch allows no other.
    is_causal: bool = False,
    *,
    attn_mask: Array | None = None,
    scale: float | None = None,
) -> tuple[Array, Array]:
    q, k, v = (_for_each_head(x, q.shape[1]) for x in (q, k, v))
    scores = _scores(q, k, is_causal, attn_mask, _scale(q, scale))
    top, weights, total = _softmax_parts(scores)
    return (weights @ v) / total, (top + hf.log(total))[..., 0]


@lowers("_scaled_dot_product_flash_attention_for_cpu_backward", unless=_is_long(1))
def attention_backward(
    _: Call,
    grad: Array,
    q: Array,
    k: Array,
    v: Array,
    out: Array,
    log_total: Array,
    dropout: float,
    is_causal: bool,
    *,
    attn_mask: Array | None = None,
    scale: float | None = None,
) -> tuple[Array, Array, Array]:
    groups, scale = k.shape[1], _scale(q, scale)
    grad, q, k, v, out = (_for_each_head(x, q.shape[1]) for x in (grad, q, k, v, out))
    scores = _scores(q, k, is_causal, attn_mask, scale)
    if log_total.dtype is scores.dtype:
        weights = hf.exp(scores - log_total[..., None])
    else:  # PyTorch infers float32 for it even from float64, so it has lost digits.
        _top, weights, total = _softmax_parts(scores)
        weights = weights / total
    by_score = weights * (grad @ v.mT - hf.sum(grad * out, -1, keepdims=True)) * scale

    def shared(x: Array) -> Array:
        batch, heads, *rest = x.shape
        return x if heads == groups else x.reshape(batch, groups, heads // groups, *rest).sum(2)

    return by_score @ k, shared(by_score.mT @ q), shared(weights.mT @ grad)
