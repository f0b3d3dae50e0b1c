"""The arithmetic of torch.optim's optimizers, on traced arrays.

A rule's fields are the options that change what it reads and writes. Every other option is among
its `numbers`, which are worked out in Python as torch does, and are run-time values.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import hotfuse as hf

from .._core import Array

Group = Mapping[str, Any]


class Rule(Hashable, Protocol):
    @property
    def moments(self) -> tuple[str, ...]:
        """The keys of the state's tensors that have their parameter's shape."""

    def numbers(self, group: Group, step: float) -> tuple[float, ...]:
        """For a parameter's update number `step`, from 1."""

    def apply(self, numbers: list[Array], param: Array, grad: Array, *old: Array) -> list[Array]:
        """The next parameter, and then its next moments."""


def _direction(group: Group, decay: Any) -> tuple[float, float]:
    return -1.0 if group["maximize"] else 1.0, float(decay)


def _lerp(start: Array, end: Array, weight: Array) -> Array:
    """From the nearer end, as `torch.lerp`, so that a weight of 1 keeps a small `end`."""
    is_low = weight < 0.5
    return hf.where(is_low, start, end) + hf.where(is_low, weight, weight - 1) * (end - start)


def _slope(sign: Array, decay: Array, param: Array, grad: Array) -> Array:
    return hf.where(decay == 0, sign * grad, sign * grad + decay * param)


# The moments of a dead unit decay for ever, and arithmetic on subnormals is slow.


def _flushed(moment: Array) -> Array:
    tiny = 2.0**-100 if moment.dtype == hf.float32 else 2.0**-996
    return hf.where(abs(moment) < tiny, 0, moment)


def _floored(squares: Array) -> Array:
    """It divides, so it stops shrinking instead."""
    tiny = 2.0**-120 if squares.dtype == hf.float32 else 2.0**-1016
    return hf.where(squares == 0, 0, hf.maximum(squares, tiny))


class Sgd(NamedTuple):
    moments: tuple[str, ...]
    nesterov: bool

    @staticmethod
    def of(group: Group) -> Sgd:
        return Sgd(("momentum_buffer",) if group["momentum"] != 0 else (), bool(group["nesterov"]))

    def numbers(self, group: Group, step: float) -> tuple[float, ...]:
        share = 1.0 if step == 1 else 1.0 - float(group["dampening"])
        settings = float(group["lr"]), float(group["momentum"]), share
        return *_direction(group, group["weight_decay"]), *settings

    def apply(self, numbers: list[Array], param: Array, grad: Array, *old: Array) -> list[Array]:
        sign, decay, rate, momentum, share = numbers
        grad = _slope(sign, decay, param, grad)
        if not old:
            return [param - rate * grad]
        velocity = momentum * old[0] + share * grad
        change = grad + momentum * velocity if self.nesterov else velocity
        return [param - rate * change, _flushed(velocity)]


class RmsProp(NamedTuple):
    moments: tuple[str, ...]

    @staticmethod
    def of(group: Group) -> RmsProp:
        velocity = ("momentum_buffer",) if group["momentum"] > 0 else ()
        return RmsProp(("square_avg", *velocity, *(("grad_avg",) if group["centered"] else ())))

    def numbers(self, group: Group, step: float) -> tuple[float, ...]:
        alpha = float(group["alpha"])
        settings = float(group["lr"]), float(group["momentum"]), float(group["eps"])
        return *_direction(group, group["weight_decay"]), alpha, 1 - alpha, *settings

    def apply(self, numbers: list[Array], param: Array, grad: Array, *old: Array) -> list[Array]:
        sign, decay, alpha, share, rate, momentum, eps = numbers
        grad = _slope(sign, decay, param, grad)
        squares = spread = alpha * old[0] + share * grad * grad
        others = []
        if "grad_avg" in self.moments:
            mean = _lerp(old[-1], grad, share)
            spread = squares - mean * mean
            others.append(mean)
        change = grad / (hf.sqrt(spread) + eps)
        if "momentum_buffer" in self.moments:
            change = momentum * old[1] + change
            others.insert(0, change)
        return [param - rate * change, _floored(squares), *map(_flushed, others)]


class Adam(NamedTuple):
    moments: tuple[str, ...]

    @staticmethod
    def of(group: Group) -> Adam:
        return Adam(("exp_avg", "exp_avg_sq", "max_exp_avg_sq")[: 3 if group["amsgrad"] else 2])

    def numbers(self, group: Group, step: float) -> tuple[float, ...]:
        rate, decay = float(group["lr"]), float(group["weight_decay"])
        beta1, beta2 = map(float, group["betas"])
        is_decoupled = group["decoupled_weight_decay"]
        return (
            *_direction(group, 0 if is_decoupled else decay),
            1 - rate * decay if is_decoupled else 1.0,
            1 - beta1,
            beta2,
            1 - beta2,
            rate / (1 - beta1**step),
            (1 - beta2**step) ** -0.5,
            float(group["eps"]),
        )

    def apply(self, numbers: list[Array], param: Array, grad: Array, *old: Array) -> list[Array]:
        sign, decay, kept, share1, beta2, share2, rate, correction, eps = numbers
        grad = _slope(sign, decay, param, grad)
        mean = _lerp(old[0], grad, share1)
        squares = [beta2 * old[1] + share2 * grad * grad]
        squares += [hf.maximum(most, squares[0]) for most in old[2:]]
        change = rate * mean / (hf.sqrt(squares[-1]) * correction + eps)
        return [kept * param - change, _flushed(mean), *map(_floored, squares)]


class Run(NamedTuple):
    """Parameters in a row that share a rule and its numbers."""

    rule: Rule
    params: int
    numbers: int


def _take(items: Iterator[Array], count: int) -> list[Array]:
    return [next(items) for _ in range(count)]


def updated(
    runs: Sequence[Run], tensors: Iterable[Array], grads: Iterable[Array], numbers: Iterable[Array]
) -> list[Array]:
    """The next `tensors`, which are each parameter and then its moments."""
    tensors, grads, numbers = iter(tensors), iter(grads), iter(numbers)
    results = []
    for run in runs:
        own = _take(numbers, run.numbers)
        settings = {}
        for grad in _take(grads, run.params):
            param, *moments = old = _take(tensors, 1 + len(run.rule.moments))
            _check(run.rule, param, grad, moments)
            # As in torch's fused optimizers, half precision is rounded once.
            dtype = hf.float64 if param.dtype == hf.float64 else hf.float32
            if dtype not in settings:
                settings[dtype] = [hf.astype(number, dtype) for number in own]
            wide = [hf.astype(x, dtype) for x in (param, grad, *moments)]
            new = run.rule.apply(settings[dtype], *wide)
            results += [hf.astype(x, place.dtype) for x, place in zip(new, old, strict=True)]
    return results


def _check(rule: Rule, param: Array, grad: Array, moments: list[Array]) -> None:
    if not hf.isdtype(param.dtype, "real floating"):
        raise TypeError(f"step: expected a parameter of floats, not of {param.dtype}")
    for name, x in zip(("gradient", *rule.moments), (grad, *moments), strict=True):
        if x.shape != param.shape:
            raise ValueError(
                f"step: a parameter has the shape {param.shape}, but its {name} has {x.shape}"
            )
