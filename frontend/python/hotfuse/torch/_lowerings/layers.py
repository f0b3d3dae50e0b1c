"""Softmax, layer norm and the common losses.

PyTorch can decompose these, but tracing that takes longer than all else that the backend does.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import hotfuse as hf
from hotfuse import Array

from .reductions import axes_of
from .table import Call, always, cast, lowers, widen

# PyTorch's numbers for a loss's reduction.
_NONE, _MEAN, _SUM = range(3)


def _total(x: Array, dim: int) -> Array:
    return hf.sum(x, axes_of(x, dim), keepdims=True)


def _top(x: Array, dim: int) -> Array:
    return hf.stop_gradient(hf.max(x, axes_of(x, dim), keepdims=True)) if x.size else x


@lowers("_softmax")
def softmax(call: Call, x: Array, dim: int, half_to_float: bool = False) -> Array:
    x = call.operand(x)
    weights = hf.exp(x - _top(x, dim))
    return weights * (1 / _total(weights, dim))


@lowers("_safe_softmax")
def safe_softmax(call: Call, x: Array, dim: int, dtype: Any = None) -> Array:
    return hf.where(_top(call.operand(x), dim) == -math.inf, 0, softmax(call, x, dim))


@lowers("_log_softmax")
def log_softmax(call: Call, x: Array, dim: int, half_to_float: bool) -> Array:
    x = call.operand(x)
    shifted = x - _top(x, dim)
    return shifted - hf.log(_total(hf.exp(shifted), dim))


@lowers("_softmax_backward_data")
def softmax_backward(_: Call, grad: Array, y: Array, dim: int, input_dtype: Any) -> Array:
    grad, y = widen(grad), widen(y)
    return y * (grad - _total(grad * y, dim))


@lowers("_log_softmax_backward_data")
def log_softmax_backward(_: Call, grad: Array, y: Array, dim: int, input_dtype: Any) -> Array:
    return widen(grad) - hf.exp(widen(y)) * _total(widen(grad), dim)


@lowers("native_layer_norm")
def layer_norm(
    call: Call, x: Array, shape: Sequence[int], weight: Array | None, bias: Array | None, eps: float
) -> tuple[Array, Array, Array]:
    x, axes = widen(x), range(x.ndim - len(shape), x.ndim)
    mean = hf.mean(x, axes, keepdims=True) if math.prod(shape) else hf.sum(x, axes, keepdims=True)
    scale = 1 / hf.sqrt(hf.mean(hf.square(x - mean), axes, keepdims=True) + eps)
    y = (x - mean) * scale
    y = y if weight is None else y * widen(weight)
    return y if bias is None else y + widen(bias), mean, scale


@lowers("native_layer_norm_backward")
def layer_norm_backward(
    _: Call,
    grad: Array,
    x: Array,
    shape: Sequence[int],
    mean: Array,
    scale: Array,
    weight: Array | None,
    *unused: Any,
) -> tuple[Array, Array, Array]:
    rows, axes = range(x.ndim - len(shape)), range(x.ndim - len(shape), x.ndim)
    grad, scale = widen(grad), widen(scale)
    y = (widen(x) - widen(mean)) * scale
    by_y = grad if weight is None else grad * widen(weight)
    drift = hf.mean(by_y, axes, keepdims=True) + y * hf.mean(by_y * y, axes, keepdims=True)
    return (by_y - drift) * scale, hf.sum(grad * y, rows), hf.sum(grad, rows)


@lowers("native_group_norm")
def group_norm(
    call: Call, x: Array, weight: Array | None, bias: Array | None, *sizes_and_eps: Any
) -> tuple[Array, Array, Array]:
    batch, channels, area, groups, eps = sizes_and_eps
    group = [channels // groups, area]
    weight, bias = (p if p is None else p.reshape(groups, group[0], 1) for p in (weight, bias))
    y, mean, scale = layer_norm(call, x.reshape(batch, groups, *group), group, weight, bias, eps)
    return y.reshape(x.shape), mean.reshape(batch, groups), scale.reshape(batch, groups)


@lowers("mse_loss")
def mse_loss(call: Call, x: Array, target: Array, reduction: int = _MEAN) -> Array:
    losses = hf.square(call.operand(x) - call.operand(target))
    return losses if reduction == _NONE else losses.mean() if reduction == _MEAN else losses.sum()


@lowers("mse_loss_backward")
def mse_loss_backward(call: Call, grad: Array, x: Array, target: Array, reduction: int) -> Array:
    factor = 2 / max(x.size, 1) if reduction == _MEAN else 2
    return factor * (call.operand(x) - call.operand(target)) * call.operand(grad)


def _labels(
    x: Array, target: Array, weight: Array | None, ignored: int
) -> tuple[Array, Array, Array]:
    """Where `x` has a label that counts, each sample's weight, and `x` with its classes last."""
    x = widen(hf.moveaxis(x, 1, -1) if x.ndim > 1 else x)
    target = cast(target, hf.int64).reshape(x.shape[:-1])
    counts = target != ignored
    weights = cast(1, x.dtype) if weight is None else hf.take(widen(weight), target, 0)
    is_label = (target[..., None] == hf.arange(x.shape[-1])) & counts[..., None]
    return is_label, hf.where(counts, weights, 0), x


@lowers("nll_loss_forward nll_loss2d_forward", checks=always)
def nll_loss(
    call: Call, x: Array, target: Array, weight: Array | None, reduction: int, ignored: int
) -> tuple[Array, Array]:
    is_label, weights, scores = _labels(x, target, weight, ignored)
    classes = scores.shape[-1]
    is_outside = ((target < 0) | (target >= classes)) & (target != ignored)
    call.refuse(is_outside, IndexError, f"a target is out of bounds for {classes} classes")
    losses = -hf.sum(hf.where(is_label, scores, 0), -1) * weights
    if reduction == _NONE:
        return losses, weights if x.ndim == 1 else hf.zeros(())
    total = weights.sum()
    return losses.sum() / total if reduction == _MEAN else losses.sum(), total


@lowers("nll_loss_backward nll_loss2d_backward")
def nll_loss_backward(
    _: Call,
    grad: Array,
    x: Array,
    target: Array,
    weight: Array | None,
    reduction: int,
    ignored: int,
    total: Array,
) -> Array:
    is_label, weights, _scores = _labels(x, target, weight, ignored)
    grad = widen(grad) / widen(total) if reduction == _MEAN else widen(grad)
    result = hf.where(is_label, -(weights * grad)[..., None], 0)
    return hf.moveaxis(result, -1, 1) if x.ndim > 1 else result.reshape(x.shape)
