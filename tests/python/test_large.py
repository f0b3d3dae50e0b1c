"""Seeded programs that are too large for the scalar reference, against NumPy and PyTorch.

Only such sizes reach streamed stores, capped partial sums and loops of several launches a round.
"""

import math
import os
import random
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import IS_FULL, same

import hotfuse as hf

FIRST = int(os.environ.get("HOTFUSE_TEST_SEED", "0"))
SEEDS = range(FIRST, FIRST + (1000 if IS_FULL else 10))
MOST_ELEMENTS = 6_000_000
EXTENTS = [1, 2, 3, 5, 16, 17, 33, 64, 130, 257, 513, 1027, 4096, 16_385, 70_001, 270_000]


class Exact:
    """A program on small whole numbers, whose sums are exact in any order. NumPy runs it as it
    grows. Each step is a function of a library and of the values so far."""

    def __init__(self, seed):
        self.dice = random.Random(seed)
        self.rng = np.random.default_rng(seed)
        self.dtype = self.dice.choice(["float32", "float32", "float64", "int32", "int64", "int8"])
        self.inputs, self.steps, self.values = [], [], []
        self.small = []  # The values from -2 to 2, which steps may use.
        self.input(self.shape())
        kinds = [self.combine, self.combine, self.view, self.view, self.reduce, self.reduce]
        kinds += [self.multiply, self.join, self.index]
        for _ in range(self.dice.randint(2, 6)):
            large = [i for i in self.small if self.values[i].size > 100_000]
            last = large[-1] if self.dice.random() < 0.7 else self.dice.choice(large)
            self.dice.choice(kinds)(last, self.values[last].shape)
        self.outputs = [-1, *self.dice.sample(range(len(self.values)), self.dice.randint(0, 2))]

    def __call__(self, *inputs):
        values = []
        for step in self.steps:
            values.append(inputs[step] if isinstance(step, int) else step(hf, values))
        return [values[i] for i in self.outputs]

    def shape(self):
        room = self.dice.choice([300_000, 1_100_000, 2_200_000, 4_400_000])
        shape = []
        for _ in range(self.dice.randint(0, 2)):
            shape.append(self.dice.choice([n for n in EXTENTS if n <= room]))
            room //= shape[-1]
        shape.append(room + self.dice.choice([0, 0, 1]))
        self.dice.shuffle(shape)
        return shape

    def add(self, step):
        value = np.asarray(step(np, self.values))
        self.steps.append(step)
        self.values.append(value)
        last = len(self.values) - 1
        if value.min() < -2 or value.max() > 2:
            return self.add(lambda xp, v: v[last] % 5 - 2)
        self.small.append(last)
        return last

    def input(self, shape, rows=None):
        """With `rows`, it holds indices of that many."""
        size = math.prod(shape) + 1
        if rows:
            flat = self.rng.integers(0, rows, size, "int32")
        else:
            flat = self.rng.integers(-2, 3, size, "int8").astype(self.dtype)
            self.small.append(len(self.values))
        dense = flat[:-1].reshape(shape)
        views = [dense, dense, dense, flat[1:].reshape(shape), flat[:-1].reshape(shape[::-1]).T]
        self.steps.append(len(self.inputs))
        self.inputs.append(self.dice.choice(views))
        self.values.append(self.inputs[-1])
        return len(self.values) - 1

    def partner(self, shape):
        def fits(own):
            return len(own) == len(shape) and all(
                a in (1, b) for a, b in zip(own, shape, strict=True)
            )

        known = [i for i in self.small if fits(self.values[i].shape)]
        if known and self.dice.random() < 0.6:
            return self.dice.choice(known)
        return self.input([self.dice.choice([n, n, 1]) for n in shape])

    def combine(self, x, shape):
        y = self.partner(shape)
        name = self.dice.choice(["add", "subtract", "multiply", "maximum", "minimum"])
        self.add(lambda xp, v: getattr(xp, name)(v[x], v[y]))

    def view(self, x, shape):
        order = self.dice.sample(range(len(shape)), len(shape))
        axis, shift = order[0], self.dice.choice([1, -1, 7, 1000])
        cuts = [slice(None), slice(None, None, -1), slice(1, None), slice(None, None, 2)]
        cut = tuple(self.dice.choice(cuts if n > 2 else cuts[:2]) for n in shape)
        views = [
            lambda xp, v: xp.permute_dims(v[x], order),
            lambda xp, v: xp.reshape(v[x], [shape[i] for i in order]),
            lambda xp, v: xp.roll(v[x], shift, axis=axis),
            lambda xp, v: v[x][cut],
        ]
        self.add(self.dice.choice(views))

    def reduce(self, x, shape):
        axes = tuple(self.dice.sample(range(len(shape)), self.dice.randint(1, len(shape))))
        dtype = self.dtype
        reductions = [
            lambda xp, v: xp.sum(v[x], axis=axes, keepdims=True, dtype=dtype),
            lambda xp, v: xp.sum(v[x] * v[x] - 2, axis=axes, keepdims=True, dtype=dtype),
            lambda xp, v: xp.max(v[x], axis=axes, keepdims=True),
            lambda xp, v: xp.astype(xp.argmax(v[x], axis=axes[0], keepdims=True), dtype),
            lambda xp, v: xp.cumulative_sum(v[x], axis=axes[0], dtype=dtype),
        ]
        y = self.add(self.dice.choice(reductions))
        if self.dice.random() < 0.5:
            self.add(lambda xp, v: v[x] - v[y])

    def multiply(self, x, shape):
        rows = math.prod(shape[:-1])
        room = min(MOST_ELEMENTS // max(rows, shape[-1]), 600 if "float" in self.dtype else 17)
        width = self.dice.choice([n for n in EXTENTS if n <= max(room, 1)])
        if self.dice.random() < 0.6:
            y = self.input([shape[-1], width])
            self.add(lambda xp, v: v[x] @ v[y])
        else:
            y = self.input([rows, width])
            self.add(lambda xp, v: xp.reshape(v[x], (rows, -1)).T @ v[y])

    def join(self, x, shape):
        axis = self.dice.randrange(len(shape))
        parts = [x] * self.dice.choice(
            [n for n in (1, 2, 5) if n == 1 or n * math.prod(shape) < 5e6]
        )
        parts.insert(self.dice.randint(0, 1), self.input([*shape[:axis], 1, *shape[axis + 1 :]]))
        self.add(lambda xp, v: xp.concat([v[i] for i in parts], axis=axis))

    def index(self, x, shape):
        if self.dice.random() < 0.5:
            axis = self.dice.randrange(len(shape))
            rows = self.input([shape[axis]], rows=shape[axis])
            self.add(lambda xp, v: xp.take(v[x], v[rows], axis=axis))
        else:
            count = self.dice.choice([n for n in EXTENTS if n <= shape[0]])
            rows = self.input([shape[0]], rows=count)

            def scatter(xp, v):
                table = xp.zeros((count, *shape[1:]), dtype=self.dtype)
                if xp is hf:
                    return table.at[v[rows]].add(v[x])
                np.add.at(table, v[rows], v[x])
                return table

            self.add(scatter)


@pytest.mark.parametrize("seed", SEEDS)
def test_whole_numbers_are_exact(seed):
    program = Exact(seed)
    is_donated = seed % 3 == 0
    inputs = map(hf.array, program.inputs) if is_donated else program.inputs
    jitted = hf.jit(program, donate_argnums=range(len(program.inputs) if is_donated else 0))
    for found, place in zip(jitted(*inputs), program.outputs, strict=True):
        same(found, program.values[place])


def unrolled_scan(f, carry, xs):
    ys = []
    for x in xs:
        carry, y = f(carry, x)
        ys.append(y)
    return carry, torch.stack(ys)


TORCH = SimpleNamespace(
    tanh=torch.tanh,
    roll=lambda x, shift, axis: torch.roll(x, shift, axis),
    nn=SimpleNamespace(softmax=lambda x, axis: torch.softmax(x, axis)),
    scan=unrolled_scan,
)

# Each takes a batch of rows to another, with a square matrix, a row, and an index for each row.
LAYERS = [
    lambda xp, x, w, b, i: xp.tanh(x @ w + b),
    lambda xp, x, w, b, i: x + xp.tanh(x @ w.T) * b,
    lambda xp, x, w, b, i: xp.tanh(x * b) + 0.5 * x,
    lambda xp, x, w, b, i: (x - x.mean(axis=0)) * b,
    lambda xp, x, w, b, i: x * xp.tanh((x * b).mean(axis=1, keepdims=True) + 1),
    lambda xp, x, w, b, i: xp.nn.softmax(x + b, axis=1) + x,
    lambda xp, x, w, b, i: xp.roll(x, 1, axis=0) * b - 0.5 * xp.roll(x, -1, axis=1),
    lambda xp, x, w, b, i: xp.tanh(x * w[i]) + x,
]


@pytest.mark.parametrize("seed", SEEDS)
def test_gradients_of_large_networks_and_loops_are_pytorchs(seed):
    dice, rng = random.Random(seed), np.random.default_rng(seed)
    width = dice.choice([1, 2, 3, 10, 16, 33, 64, 100, 130, 257, 520, 730])
    batch = dice.choice([1, 7, dice.randint(20_000, 60_000), dice.randint(270_000, 600_000)])
    batch = batch if batch < 10 else batch // width
    rounds = dice.choice([0, 0, 2, 3, 6] if batch >= 10 else [40, 200])
    inner, outer = (dice.choices(LAYERS, k=dice.randint(n, 3)) for n in (1, 0))
    arrays = [
        rng.normal(size=(batch, width)),
        rng.normal(size=(width, width)) / (2 * math.sqrt(width)),
        rng.uniform(-0.5, 0.5, width),
        rng.normal(size=max(rounds, 1)),
    ]
    indices = rng.integers(0, width, batch)
    is_stacked = dice.random() < 0.5

    def loss(xp, x, w, b, pushes, i):
        def body(x, push):
            for layer in inner:
                x = layer(xp, x, w, b, i)
            return 0.5 * xp.tanh(x) + push, x if is_stacked else x.mean(axis=1)

        x, ys = xp.scan(body, x, pushes) if rounds else body(x, pushes[0])
        for layer in outer:
            x = layer(xp, x, w, b, i)
        return (x * x).sum() + (ys * ys).sum()

    gradient = hf.value_and_grad(lambda *rest: loss(hf, *rest), argnums=(0, 1, 2, 3))
    value, found = hf.jit(gradient)(*arrays, indices)
    tensors = [torch.tensor(array, requires_grad=True) for array in arrays]
    expected = loss(TORCH, *tensors, torch.tensor(indices))
    slopes = torch.autograd.grad(expected, tensors, materialize_grads=True)
    for one, other in zip([value, *found], [expected.detach(), *slopes], strict=True):
        largest = other.abs().max().item()
        np.testing.assert_allclose(one, other.numpy(), rtol=0, atol=1e-9 * (1 + largest))
