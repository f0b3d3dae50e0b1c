"""Layers, activations and losses. float16 and bfloat16 are computed in float32 and rounded once."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

from . import _core
from ._core import log_sigmoid, relu, sigmoid, softplus, swish
from ._dtypes import float32
from ._process import choice

if TYPE_CHECKING:
    from ._core import Array, ArrayLike, Axes
    from ._dtypes import DTypeLike

__all__ = [
    "Dense",
    "Embedding",
    "binary_cross_entropy",
    "dense",
    "dense_layers",
    "dropout",
    "elu",
    "embedding",
    "gelu",
    "layer_norm",
    "leaky_relu",
    "log_sigmoid",
    "log_softmax",
    "logsumexp",
    "mean_squared_error",
    "one_hot",
    "relu",
    "sigmoid",
    "softmax",
    "softmax_cross_entropy",
    "softplus",
    "swish",
]
__dir__ = __all__.copy  # Not what this module imports.

_Init = Literal["he", "glorot", "lecun"]
_Reduction = Literal["mean", "sum", "none"]
# In the order of the C++ enums.
_INITS = ("he", "glorot", "lecun")
_REDUCTIONS = ("mean", "sum", "none")


class Dense(NamedTuple):
    """`x @ weight + bias`."""

    weight: Array
    bias: Array

    def __call__(self, x: ArrayLike) -> Array:
        return _core.Dense(self.weight, self.bias, x)


def dense(
    inputs: int, outputs: int, seed: int, init: _Init = "he", dtype: DTypeLike = float32
) -> Dense:
    """A layer with uniform random weights and a zero bias.

    Their variance is 2 / inputs for "he", 2 / (inputs + outputs) for "glorot", and 1 / inputs for
    "lecun".
    """
    kind = choice("dense", "init", init, _INITS)
    return Dense(*_core.dense(inputs, outputs, seed, kind, dtype)[0])


def dense_layers(
    widths: Sequence[int], seed: int, init: _Init = "he", dtype: DTypeLike = float32
) -> list[Dense]:
    """A `dense` layer from each width to the next."""
    kind = choice("dense_layers", "init", init, _INITS)
    return [Dense(*layer) for layer in _core.dense_layers(widths, seed, kind, dtype)]


class Embedding(NamedTuple):
    """A row of `table` for each integer."""

    table: Array

    def __call__(self, ids: ArrayLike) -> Array:
        return _core.Embedding(self.table, ids)


def embedding(count: int, features: int, seed: int, dtype: DTypeLike = float32) -> Embedding:
    """A table of standard normal numbers."""
    return Embedding(_core.embedding(count, features, seed, dtype))


def dropout(key: Array, x: ArrayLike, rate: ArrayLike) -> Array:
    """Zeroes each element with the probability `rate`, and divides the rest by `1 - rate`."""
    return _core.dropout(key, x, rate)


def leaky_relu(x: ArrayLike, negative_slope: ArrayLike = 0.01) -> Array:
    """`x`, times `negative_slope` where it is negative."""
    return _core.leaky_relu(x, negative_slope)


def elu(x: ArrayLike, alpha: ArrayLike = 1.0) -> Array:
    """`x` where it is positive, and else `alpha * expm1(x)`."""
    return _core.elu(x, alpha)


def gelu(x: ArrayLike, approximate: bool = True) -> Array:
    """The Gaussian error linear unit: its tanh form, or the exact one."""
    return _core.gelu(x, approximate)


def softmax(x: ArrayLike, axis: Axes = -1) -> Array:
    """`exp(x)`, scaled to sum to 1 along `axis`."""
    return _core.softmax(x, axis)


def log_softmax(x: ArrayLike, axis: Axes = -1) -> Array:
    """`log(softmax(x))`, without overflow."""
    return _core.log_softmax(x, axis)


def logsumexp(x: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """`log(sum(exp(x)))`, without overflow."""
    return _core.logsumexp(x, axis, keepdims)


def layer_norm(
    x: ArrayLike,
    scale: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    eps: ArrayLike = 1e-5,
) -> Array:
    """Zero mean and unit variance along the last axis, then times `scale`, plus `bias`."""
    return _core.layer_norm(x, scale, bias, eps)


def one_hot(x: ArrayLike, num_classes: int, dtype: DTypeLike = float32) -> Array:
    """A new last axis, with 1 at each label. A label out of range gives zeros."""
    return _core.one_hot(x, num_classes, dtype)


def mean_squared_error(
    predictions: ArrayLike, targets: ArrayLike, reduction: _Reduction = "mean"
) -> Array:
    """The targets have the shape of the predictions, or are 0-d."""
    kind = choice("mean_squared_error", "reduction", reduction, _REDUCTIONS)
    return _core.mean_squared_error(predictions, targets, kind)


def binary_cross_entropy(
    logits: ArrayLike, labels: ArrayLike, reduction: _Reduction = "mean"
) -> Array:
    """The labels are probabilities, with the shape of the logits."""
    kind = choice("binary_cross_entropy", "reduction", reduction, _REDUCTIONS)
    return _core.binary_cross_entropy(logits, labels, kind)


def softmax_cross_entropy(
    logits: ArrayLike, labels: ArrayLike, reduction: _Reduction = "mean"
) -> Array:
    """The labels are probabilities along the last axis, such as `one_hot` gives."""
    kind = choice("softmax_cross_entropy", "reduction", reduction, _REDUCTIONS)
    return _core.softmax_cross_entropy(logits, labels, kind)
