"""A neural ODE learns to read MNIST's digits, with the gradient taken through the solver."""

import argparse
from typing import Any

import hotfuse as hf
from hotfuse import Array, nn, ode, optim

adam = optim.adam(3e-3)


def logits(model: Any, pixels: Array) -> Any:
    def field(t: Array, h: Array) -> Array:
        for layer in model["field"]:
            h = hf.tanh(layer(h))
        return h

    start = hf.tanh(model["down"](pixels * (1 / 255)))
    return model["last"](ode.rk4(field, start, hf.arange(2), steps=8).ys[-1])


def cross_entropy(model: Any, pixels: Array, labels: Array) -> Array:
    return nn.softmax_cross_entropy(logits(model, pixels), nn.one_hot(labels, 10))


@hf.jit(donate_argnums=0)
def step(state: optim.State, batch: hf.Batch) -> tuple[optim.State, Array]:
    loss, grads = hf.value_and_grad(cross_entropy)(state.params, *batch.load())
    return adam.update(state, grads), loss


@hf.jit
def accuracy(model: Any, pixels: Array, labels: Array) -> Array:
    return hf.mean(logits(model, pixels).argmax(1) == labels)


def read_digits(prefix: str) -> tuple[Array, Array]:
    images = hf.load_idx(f"{prefix}-images-idx3-ubyte")
    return images.reshape(len(images), 784), hf.load_idx(f"{prefix}-labels-idx1-ubyte")


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", help="holds MNIST's four files, unpacked")
parser.add_argument("epochs", type=int, nargs="?", default=10)
arguments = parser.parse_args()
try:
    loader = hf.DataLoader(read_digits(f"{arguments.folder}/train"), 128)
    held_out = read_digits(f"{arguments.folder}/t10k")
except (OSError, ValueError) as error:
    raise SystemExit(f"ode_classifier: {error}") from None

state = adam.init(
    {
        "down": nn.dense(784, 20, 1, "glorot"),
        "field": nn.dense_layers([20, 10, 10, 20], 2, "glorot"),
        "last": nn.dense(20, 10, 3, "glorot"),
    }
)
for epoch in range(1, arguments.epochs + 1):
    before, total = hf.stats()["launches"], 0.0
    for batch in loader.epoch(epoch):
        state, loss = step(state, batch)
        total += float(loss)
    launches = (hf.stats()["launches"] - before) / len(loader)
    print(
        f"epoch {epoch}: loss {total / len(loader):.4f}, held-out accuracy "
        f"{accuracy(state.params, *held_out):.1%}, {launches:.3g} launches a step"
    )
