"""The workloads in NumPy, with every derivative written by hand.

In float64 they give the right answers. peer_numpy.py times some of them, so they waste no work.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# From the gradient of a function's result to that of its argument.
Pullback = Callable[[Array], Array]
# Gives its result and its pullback.
Function = Callable[[Array], tuple[Array, Pullback]]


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


class Dense:
    """A layer, whose pullbacks add up the gradients of its parameters."""

    def __init__(self, weight: Array, bias: Array) -> None:
        self.weight, self.bias = weight, bias
        self.grads = [np.zeros_like(weight), np.zeros_like(bias)]

    def on_data(self, x: Array) -> tuple[Array, Pullback]:
        """The data needs no gradient, so this pullback hands on what it was given."""

        def pullback(delta: Array) -> Array:
            self.grads[0] += x.T @ delta
            self.grads[1] += delta.sum(0)
            return delta

        return x @ self.weight + self.bias, pullback

    def __call__(self, x: Array) -> tuple[Array, Pullback]:
        y, pullback = self.on_data(x)
        return y, lambda delta: pullback(delta) @ self.weight.T


def relu(x: Array) -> tuple[Array, Pullback]:
    return np.maximum(x, 0), lambda delta: delta * (x > 0)


def tanh(x: Array) -> tuple[Array, Pullback]:
    y = np.tanh(x)
    return y, lambda delta: delta * (1 - y * y)


def swish(x: Array) -> tuple[Array, Pullback]:
    gate = 1 / (1 + np.exp(-x))
    return x * gate, lambda delta: delta * gate * (1 + x * (1 - gate))


def composed(functions: Sequence[Function]) -> Function:
    def function(x: Array) -> tuple[Array, Pullback]:
        pullbacks = []
        for part in functions:
            x, part_pullback = part(x)
            pullbacks.append(part_pullback)

        def pullback(delta: Array) -> Array:
            for part_pullback in reversed(pullbacks):
                delta = part_pullback(delta)
            return delta

        return x, pullback

    return function


def activated(layers: Sequence[Function], activation: Function) -> list[Function]:
    return [part for layer in layers for part in (layer, activation)]


def rk4_step(field: Function, h: float) -> Function:
    def step(y: Array) -> tuple[Array, Pullback]:
        k1, back1 = field(y)
        k2, back2 = field(y + h / 2 * k1)
        k3, back3 = field(y + h / 2 * k2)
        k4, back4 = field(y + h * k3)

        def pullback(delta: Array) -> Array:
            d4 = back4(h / 6 * delta)
            d3 = back3(h / 3 * delta + h * d4)
            d2 = back2(h / 3 * delta + h / 2 * d3)
            return np.asarray(delta + back1(h / 6 * delta + h / 2 * d2) + d2 + d3 + d4)

        return y + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4), pullback

    return step


# Each loss leaves its gradients in the layers.


def cross_entropy(model: Function, x: Array, labels: Array) -> Any:
    logits, pullback = model(x)
    (chances,) = softmax(logits)
    pullback((chances - labels) / len(x))
    return -np.sum(labels * np.log(chances)) / len(x)


def mlp_loss(layers: Sequence[Dense], x: Array, y: Array) -> Any:
    predicted, pullback = composed(activated([layers[0].on_data, *layers[1:]], relu)[:-1])(x)
    pullback(2 * (predicted - y) / y.size)
    return np.mean((predicted - y) ** 2)


def classifier_loss(layers: Sequence[Dense], pixels: Array, labels: Array) -> Any:
    steps = [rk4_step(composed(activated(layers[1:-1], tanh)), 1 / 8)] * 8
    return cross_entropy(composed([layers[0].on_data, tanh, *steps, layers[-1]]), pixels, labels)


def trajectory_loss(layers: Sequence[Dense], start: Array, wanted: Array) -> Any:
    step = rk4_step(composed(activated(layers, swish)[:-1]), 1 / (len(wanted) - 1))
    states, pullbacks = [start[None]], []
    for _ in wanted[1:]:
        state, pullback = step(states[-1])
        states.append(state)
        pullbacks.append(pullback)
    errors = np.concatenate(states) - wanted
    delta = np.zeros_like(states[0])
    for error, pullback in zip(errors[:0:-1], reversed(pullbacks), strict=True):
        delta = pullback(delta + 2 * error)
    return np.sum(errors**2)


def softmax_gradients(x: Array, labels: Array, weight: Array, bias: Array) -> list[Array]:
    layer = Dense(weight, bias)
    return [np.array(cross_entropy(layer.on_data, x, labels)), *layer.grads]


def softmax_loss(*inputs: Array) -> list[Array]:
    return softmax_gradients(*inputs)[:1]


def epochs(
    loss_of: Callable[..., Any], samples: Array, targets: Array, *params: Array
) -> Iterator[list[Array]]:
    """Adam's steps on a loss, without end. Gives the losses of each epoch."""
    moments = [(np.zeros_like(p), np.zeros_like(p)) for p in params]
    steps = itertools.count(1)
    while True:
        losses = []
        for x, y, step in zip(samples, targets, steps, strict=False):
            layers = list(map(Dense, params[::2], params[1::2]))
            losses.append(loss_of(layers, x, y))
            grads = [grad for layer in layers for grad in layer.grads]
            for p, g, (m, v) in zip(params, grads, moments, strict=True):
                adam_update(step, p, g, m, v)
        yield [np.array(losses)]


def training(loss_of: Callable[..., Any], count: int) -> Callable[..., list[Array]]:
    """The answer is the losses of the last of so many epochs."""
    return lambda *inputs: next(itertools.islice(epochs(loss_of, *inputs), count - 1, None))
