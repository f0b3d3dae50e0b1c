"""The derivatives of the logistic loss at many points: by autodiff, by hand and by a rule."""

from collections.abc import Callable
from typing import Any

import hotfuse as hf
from hotfuse import Array, nn, random

Loss = Callable[[Array, Array], Array]


def loss(w: Array, t: Array) -> Array:
    return (1 - t) * w + nn.softplus(-w)


def by_hand(w: Array, t: Array) -> Array:
    return nn.sigmoid(w) - t


ruled = hf.custom_jvp(loss)


@ruled.defjvp
def _(primals: Any, tangents: Any) -> tuple[Array, Array]:
    return ruled(*primals), by_hand(*primals) * tangents[0] - primals[0] * tangents[1]


def slope(f: Loss) -> Loss:
    """Each point's loss depends on its own w alone, so the sum's gradient has every derivative."""
    return hf.grad(lambda w, t: f(w, t).sum())


for dtype in hf.float32, hf.float64:
    w = random.normal(random.key(0), 150_000, dtype)
    t = random.bernoulli(random.key(1), 0.5, 150_000).astype(dtype)
    for what, derivative, expected in [
        ("first", slope(loss), by_hand(w, t)),
        ("first by rule", slope(ruled), by_hand(w, t)),
        ("second", slope(slope(loss)), nn.sigmoid(w) * nn.sigmoid(-w)),
    ]:
        before = hf.stats()["launches"]
        found = hf.jit(derivative)(w, t)
        launches = hf.stats()["launches"] - before
        error = abs(found - expected).max()
        print(f"{dtype} {what}: {launches} launch, at most {error:.2g} from the form by hand")
