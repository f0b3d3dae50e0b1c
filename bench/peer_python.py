"""Hotfuse itself, called from Python."""

from typing import Any

from peer import Case, Form
from portable import Tools

import hotfuse as hf
from hotfuse import nn, optim

VERSION = hf.__version__


def convert(arrays: list[Any]) -> list[hf.Array]:
    return [hf.array(array) for array in arrays]


def chain(*inputs: hf.Array) -> Case:
    jitted = hf.jit(lambda x, scale, bias, residual: nn.gelu(x * scale + bias) + residual)
    return lambda: [jitted(*inputs).block_until_ready()]


def mlp_loss(layers: list[nn.Dense], x: hf.Array, y: hf.Array) -> hf.Array:
    for layer in layers[:-1]:
        x = nn.relu(layer(x))
    return nn.mean_squared_error(layers[-1](x), y)


def mlp_adam(samples: hf.Array, targets: hf.Array, *params: hf.Array) -> Case:
    adam = optim.adam(1e-3)
    state = adam.init(list(map(nn.Dense, params[::2], params[1::2])))

    @hf.jit(donate_argnums=0)
    def step(state: optim.State, x: hf.Array, y: hf.Array) -> tuple[optim.State, hf.Array]:
        loss, grads = hf.value_and_grad(mlp_loss)(state.params, x, y)
        return adam.update(state, grads), loss

    def call() -> list[Any]:
        nonlocal state
        losses = []
        for batch in range(len(samples)):
            state, loss = step(state, samples[batch], targets[batch])
            losses.append(loss)
        losses[-1].block_until_ready()
        return [losses]

    return call


FORMS: dict[str, dict[str, Form]] = {"chain": {"jit": chain}, "mlp_adam": {"jit": mlp_adam}}

TOOLS = {
    "jit": Tools(
        hf,
        lambda x, dtype: hf.astype(x, getattr(hf, dtype)),
        hf.jit,
        hf.Array.block_until_ready,
        hf.grad,
        hf.vmap,
        lambda step, carry, xs: hf.scan(lambda c, x: (step(c, x), None), carry, xs)[0],
        softmax=nn.softmax,
    )
}
