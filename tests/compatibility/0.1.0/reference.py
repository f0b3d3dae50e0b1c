"""What the stored programs compute, by NumPy in float64 and with no Hotfuse."""

import math

import numpy as np

X = np.float32([[0.25, -0.5, 0.75], [1.5, 0.125, -2.25]])
K = np.int32([7, -3, 0, 12])
ROWS = np.int64([1, 0, 1])


def close(found, expected, what=""):
    assert np.shape(found) == np.shape(expected), what
    np.testing.assert_allclose(np.asarray(found), expected, rtol=1e-5, atol=1e-6, err_msg=what)


def operations():
    """The outputs of operations.fuse."""
    x, k = X.astype(float), K
    p = abs(x)
    exact = [np.negative, np.floor, np.ceil, np.trunc, np.round, np.sign, np.square]
    smooth = [np.sqrt, np.exp, np.expm1, np.log, np.log1p, np.log2, np.log10, np.tanh]
    smooth += [np.vectorize(math.erf), np.vectorize(math.erfc)]
    patched, added, replaced = x.copy(), x.copy(), x.copy()
    patched[:, ::-2] = x[:, 1:] * 10
    np.add.at(added, ROWS, x[ROWS])
    replaced[ROWS] = x[ROWS] + ROWS[:, None] + np.arange(3)
    halved = p.ravel()
    while (halved > 0.3).any():
        halved = np.where(halved > 0.3, halved / 2, halved)
    return {
        "exact": [f(x) for f in exact],
        "math": [f(p) for f in smooth],
        "angles": [np.sin(x), np.cos(x), np.tan(x), np.arctan2(x, 2), p**x],
        "pairs": [x + p, x - 1, x * p, 1 / x, x.clip(0), x.clip(max=0), np.copysign(2, x)],
        "integers": [k // 5, k % 5, ~k, k & 6, k | 1, k ^ 5, k << 2, k >> 1],
        "tests": [k == 0, k != 7, k < 0, k <= 0, k > 7, k >= 7],
        "casts": np.where(x > 0, X.view(np.int32), X.astype(np.int32)),
        "reduced": np.concatenate([x.sum(0), x.prod(1), x.max(-1), x.min(0)]),
        "product": x.T @ (x + np.arange(3)),
        "patched": patched,
        "taken": x[ROWS],
        "added": added,
        "replaced": replaced,
        "last": x.sum(0),
        "history": 2 * np.cumsum(x[::-1], 0)[::-1],
        "halved": halved,
        "chosen": x + 1,
        "slope": x / np.cosh(x) ** 2,
        "plain": 20.0,
    }


def train(batch=4, epochs=2, rate=0.1):
    """The weights that train.fuse ends with, and the mean loss of its last epoch."""
    x = np.linspace(-1, 1, 16).reshape(8, 2) ** 2
    y = x @ [2, -1]
    w, m, v, t = np.zeros(2), 0, 0, 0
    for _ in range(epochs):
        loss = 0
        for first in range(0, 8, batch):
            rows = x[first : first + batch]
            error = rows @ w - y[first : first + batch]
            loss += error @ error / 8
            g, t = 2 * error @ rows / len(rows), t + 1
            m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
            w = w - rate * (m / (1 - 0.9**t)) / (np.sqrt(v / (1 - 0.999**t)) + 1e-8)
    return w, loss
