"""Optimizers over any tree of parameters, gradient clipping and rate schedules.

Every setting is a number or a 0-d array, so it may be an argument of a jitted step. A rate may also
be a function of the count of earlier updates.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from . import _core
from ._trees import leaves_like, tree_leaves

if TYPE_CHECKING:
    from ._core import Array, ArrayLike
    from ._dtypes import DType

    _Schedule = Callable[[ArrayLike], ArrayLike]
    _Rate = ArrayLike | _Schedule
    _Rule = Callable[[Array, Array, list[Array]], tuple[ArrayLike, Sequence[ArrayLike]]]

__all__ = [
    "Optimizer",
    "State",
    "adagrad",
    "adam",
    "adamw",
    "clip_by_global_norm",
    "cosine_decay",
    "exponential_decay",
    "global_norm",
    "linear_schedule",
    "lion",
    "rmsprop",
    "sgd",
    "warmup",
]
__dir__ = __all__.copy  # Not what this module imports.


class State(NamedTuple):
    """The parameters, and what an optimizer carries from one update to the next."""

    params: Any
    moments: list[Any]  # Trees like `params`.
    step: Array  # The count of updates so far.


class Optimizer:
    """`state = optimizer.init(params)`, and then `state = optimizer.update(state, grads)`.

    For one of your own, `prepare(step, dtype)` does the scalar work of an update and returns a
    rule. `rule(param, grad, moments)` returns (the next parameter, the next moments).
    """

    def __init__(
        self, name: str, moment_count: int, prepare: Callable[[Array, DType], _Rule]
    ) -> None:
        if moment_count < 0:
            raise ValueError(f"{name}: there cannot be {moment_count} moments")

        def prepare_flat(step: Array, dtype: DType) -> Any:
            rule = prepare(step, dtype)

            def flat_rule(param: Array, grad: Array, moments: list[Array]) -> list[Any]:
                next_param, next_moments = rule(param, grad, moments)
                if len(next_moments) != moment_count:
                    raise ValueError(f"{name}: the rule must return {moment_count} moments")
                return [next_param, *next_moments]

            return flat_rule

        self._name = name
        self._recipe: Any = (Optimizer, (name, moment_count, prepare))
        self._native = _core.custom_optimizer(name, moment_count, prepare_flat)

    def init(self, params: Any) -> State:
        """The state before the first update."""
        leaves, structure = _core.flatten(params, None)
        return _state(structure, *_core.init(self._native, leaves))

    def update(self, state: State, grads: Any) -> State:
        """The state after a step along `grads`, a tree like the parameters."""
        if not isinstance(state, State):
            raise TypeError(
                f"{self._name}: update takes the State from init and then the gradients, not "
                f"{type(state).__name__}"
            )
        params, structure = _core.flatten(state.params, None)

        def leaves(tree: Any, what: str) -> list[Any]:
            return leaves_like(structure, tree, self._name, f"the parameters and the {what}")

        moments = [leaves(moment, "moments") for moment in state.moments]
        slopes = leaves(grads, "gradients")
        return _state(structure, *_core.update(self._native, params, moments, state.step, slopes))

    def __repr__(self) -> str:
        return f"<optimizer {self._name}>"

    def __reduce__(self) -> Any:
        return self._recipe


def _state(structure: _core.Structure, params: Any, moments: Any, step: Array) -> State:
    return State(structure.unflatten(params), list(map(structure.unflatten, moments)), step)


def _schedule(rate: _Rate, operation: str) -> _Schedule:
    if callable(rate):
        return rate
    # Converted now, since a number that first appears inside an update is a constant of its graph.
    return functools.partial(_constant, _core.as_array(rate, operation))


def _constant(rate: Array, _: ArrayLike) -> Array:
    return rate


def _built_in(name: str, rate: _Rate, *settings: Any) -> Optimizer:
    optimizer = object.__new__(Optimizer)
    optimizer._name = name
    optimizer._recipe = (_built_in, (name, rate, *settings))
    optimizer._native = getattr(_core, name)(_schedule(rate, name), *settings)
    return optimizer


def sgd(rate: _Rate, momentum: ArrayLike | None = None, nesterov: bool = False) -> Optimizer:
    """Gradient descent, with momentum if that is given."""
    return _built_in("sgd", rate, momentum, nesterov)


def rmsprop(rate: _Rate, decay: ArrayLike = 0.9, eps: ArrayLike = 1e-8) -> Optimizer:
    """Divides the gradient by the root of a running mean of its square."""
    return _built_in("rmsprop", rate, decay, eps)


def adagrad(rate: _Rate, eps: ArrayLike = 1e-10) -> Optimizer:
    """Divides the gradient by the root of the sum of its squares so far."""
    return _built_in("adagrad", rate, eps)


def adam(
    rate: _Rate, b1: ArrayLike = 0.9, b2: ArrayLike = 0.999, eps: ArrayLike = 1e-8
) -> Optimizer:
    """Adam, with bias correction."""
    return _built_in("adam", rate, b1, b2, eps)


def adamw(
    rate: _Rate,
    b1: ArrayLike = 0.9,
    b2: ArrayLike = 0.999,
    eps: ArrayLike = 1e-8,
    weight_decay: ArrayLike = 0.01,
) -> Optimizer:
    """Adam, and `p -= rate * weight_decay * p`."""
    return _built_in("adamw", rate, b1, b2, eps, weight_decay)


def lion(
    rate: _Rate, b1: ArrayLike = 0.9, b2: ArrayLike = 0.99, weight_decay: ArrayLike = 0.0
) -> Optimizer:
    """Steps along the sign of a blend of the gradient and its running mean."""
    return _built_in("lion", rate, b1, b2, weight_decay)


def _rate_at(name: str, *settings_and_step: Any) -> Array:
    rate: Array = getattr(_core, name)(*settings_and_step)
    return rate


def _curve(name: str, *settings: Any) -> _Schedule:
    arrays = (each if callable(each) else _core.as_array(each, name) for each in settings)
    return functools.partial(_rate_at, name, *arrays)


def linear_schedule(start: ArrayLike, stop: ArrayLike, steps: ArrayLike) -> _Schedule:
    """From `start` to `stop` in `steps` updates, and then `stop`."""
    return _curve("linear_schedule", start, stop, steps)


def exponential_decay(
    start: ArrayLike, steps: ArrayLike, decay: ArrayLike, staircase: bool = False
) -> _Schedule:
    """`start * decay ** (step / steps)`. With `staircase`, the exponent is rounded down."""
    return _curve("exponential_decay", start, steps, decay, bool(staircase))


def cosine_decay(start: ArrayLike, steps: ArrayLike, stop: ArrayLike = 0.0) -> _Schedule:
    """Half a cosine from `start` to `stop` in `steps` updates, and then `stop`."""
    return _curve("cosine_decay", start, steps, stop)


def warmup(steps: ArrayLike, after: _Rate) -> _Schedule:
    """A line from 0 to the first rate of `after` in `steps` updates, and then `after`."""
    return _curve("warmup", steps, _schedule(after, "warmup"))


def global_norm(tree: Any) -> Array:
    """The Euclidean norm of all the leaves together."""
    return _core.global_norm(tree_leaves(tree))


def clip_by_global_norm(tree: Any, max_norm: ArrayLike) -> Any:
    """The leaves, scaled alike so that their global norm is at most `max_norm`."""
    leaves, structure = _core.flatten(tree, None)
    return structure.unflatten(_core.clip_by_global_norm(leaves, max_norm))
