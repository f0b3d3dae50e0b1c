"""The workloads' targets, and their answers in float64 NumPy.

workloads.cpp makes the inputs. It and each peer_*.py have a table with the same names.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

LEVEL = 1.1  # Hotfuse is level with a peer if it takes at most this many times as long.


@dataclass(frozen=True)
class Workload:
    name: str
    reference: Callable[..., Sequence[Array]]  # From the inputs in float64 to the outputs.
    # An element agrees if it is within absolute + relative * |reference|.
    relative: float
    absolute: float
    target: float | None = None  # How many times as fast as the fastest peer.
    launches: int | None = 1  # The most in a step.
    by_hand: float | None = None  # The most time, as a multiple of that of the form "by-hand".
    first_result: tuple[float, float] | None = None  # How many times sooner than JAX: cold, warm.
    steps: int = 1  # In a call. Times and launches are shown for one step.
    calls: int = 2  # Before the outputs are checked. The second replays what the first built.
    checked: int | None = None  # If set, only so many leading elements are compared.

    def disagreement(self, outputs: Sequence[Array], expected: Sequence[Array]) -> str | None:
        """Says how the outputs first differ from the reference's, if they do."""
        if len(outputs) != len(expected):
            return f"it gave {len(outputs)} outputs, not {len(expected)}"
        for index, (output, reference) in enumerate(zip(outputs, expected, strict=True)):
            if output.shape != reference.shape:
                return f"output {index} has the shape {output.shape}, not {reference.shape}"
            got, wanted = output.ravel()[: self.checked], reference.ravel()[: self.checked]
            close = np.abs(got - wanted) <= self.absolute + self.relative * np.abs(wanted)
            if not close.all():
                at = close.argmin()
                return f"element {at} of output {index} is {got[at]:.9g}, not {wanted[at]:.9g}"
        return None


def logit_first(w: Array, t: Array) -> list[Array]:
    return [1 / (1 + np.exp(-w)) - t]


def logit_second(w: Array, t: Array) -> list[Array]:
    return [0.25 / np.cosh(w / 2) ** 2]


def adam_update(step: int, p: Array, g: Array, m: Array, v: Array, decay: float = 0) -> None:
    m += 0.1 * (g - m)
    v += 0.001 * (g * g - v)
    p -= 1e-3 * (m / (1 - 0.9**step) / (np.sqrt(v / (1 - 0.999**step)) + 1e-8) + decay * p)


def adamw_many(*inputs: Array) -> Sequence[Array]:
    count = len(inputs) // 4
    for index in range(count):
        p, g, m, v = inputs[index::count]
        for step in (1, 2):
            adam_update(step, p, g, m, v, decay=0.01)
    return inputs[:count]


def chain(x: Array, scale: Array, bias: Array, residual: Array) -> list[Array]:
    z = x * scale + bias
    return [z / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (z + 0.044715 * z * z * z))) + residual]


def layer_norm(x: Array, scale: Array, bias: Array) -> list[Array]:
    centred = x - x.mean(-1, keepdims=True)
    return [centred / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * scale + bias]


def softmax(x: Array) -> list[Array]:
    powers = np.exp(x)
    return [powers / powers.sum(-1, keepdims=True)]


def mlp_adam(samples: Array, targets: Array, *params: Array) -> list[Array]:
    moments = [(np.zeros_like(p), np.zeros_like(p)) for p in params]
    layers = list(zip(params[::2], params[1::2], strict=True))
    losses = []
    for step, (x, y) in enumerate(zip(samples, targets, strict=True), start=1):
        seen = [x]
        for weight, bias in layers[:-1]:
            seen.append(np.maximum(seen[-1] @ weight + bias, 0))
        error = seen[-1] @ layers[-1][0] + layers[-1][1] - y
        losses.append(np.mean(error**2))
        delta = 2 * error / error.size
        grads: list[Array] = []
        for (weight, _), below in zip(layers[::-1], seen[::-1], strict=True):
            grads = [below.T @ delta, delta.sum(0), *grads]
            delta = delta @ weight.T * (below > 0)
        for p, g, (m, v) in zip(params, grads, moments, strict=True):
            adam_update(step, p, g, m, v)
    return [np.array(losses)]


WORKLOADS = [
    Workload("logit_grad/first/f32", logit_first, 0, 2e-6, target=2, by_hand=1.15),
    Workload("logit_grad/first/f64", logit_first, 0, 1e-13, target=2, by_hand=1.15),
    Workload("logit_grad/second/f32", logit_second, 0, 2e-6),
    Workload("logit_grad/second/f64", logit_second, 0, 1e-13),
    Workload("adamw_many", adamw_many, 1e-6, 2e-7, target=1),
    Workload("chain/4096", chain, 1e-5, 1e-5, target=1.4),
    Workload("chain/256", chain, 1e-5, 1e-5, target=1.4, first_result=(4, 10)),
    Workload("rows/layer_norm", layer_norm, 1e-5, 1e-5, target=1.2),
    Workload("rows/softmax", softmax, 1e-5, 0, target=1.5),
    # Training magnifies rounding, so only the early losses are comparable.
    Workload("mlp_adam", mlp_adam, 1e-3, 0, launches=None, steps=200, calls=1, checked=20),
]
