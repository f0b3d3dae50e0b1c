"""Fits sin(x0 * x1) with a small ReLU network and Adam."""

import time

import numpy as np

import hotfuse as hf
from hotfuse import Array, nn, optim

adam = optim.adam(1e-3)


def mse(layers: list[nn.Dense], x: Array, y: Array) -> Array:
    for layer in layers[:-1]:
        x = nn.relu(layer(x))
    return nn.mean_squared_error(layers[-1](x), y)


@hf.jit(donate_argnums=0)
def step(state: optim.State, x: Array, y: Array) -> tuple[optim.State, Array]:
    loss, grads = hf.value_and_grad(mse)(state.params, x, y)
    return adam.update(state, grads), loss


samples = np.random.default_rng(0).standard_normal((100_000, 2), np.float32)
x, y = hf.asarray(samples), hf.asarray(np.sin(samples[:, :1] * samples[:, 1:]))
state = adam.init(nn.dense_layers([2, *[10] * 7, 1], seed=1))

for epoch in range(1, 11):
    before, start, total = hf.stats()["launches"], time.perf_counter(), 0.0
    with hf.ProfileRange("epoch"):
        for i in range(0, len(x), 500):
            state, loss = step(state, x[i : i + 500], y[i : i + 500])
            total += float(loss)
    milliseconds = (time.perf_counter() - start) * 1000 / 200
    launches = (hf.stats()["launches"] - before) / 200
    print(f"epoch {epoch}: loss {total / 200:.4f}, {milliseconds:.4f} ms and {launches:g} launches")
