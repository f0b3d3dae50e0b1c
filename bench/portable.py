"""The sweeps' programs, each written once for every contender. peer_*.py has the `Tools` of each.

A program takes the tools and its arrays, and returns one array. Any view is taken inside it, so
that no contender can have copied its input beforehand.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

Function = Callable[..., Any]


def unrolled(step: Function, carry: Any, xs: Any) -> Any:
    for x in xs:
        carry = step(carry, x)
    return carry


@dataclass(frozen=True)
class Tools:
    """One way to run programs. What a contender lacks is None."""

    xp: Any  # The array namespace.
    cast: Callable[[Any, str], Any]  # To the dtype of that name.
    jit: Callable[[Function], Function] = lambda function: function
    wait: Function = lambda result: result
    grad: Callable[[Function], Function] | None = None
    vmap: Callable[[Function], Function] | None = None
    fold: Function | None = unrolled  # From step(carry, x), a carry and xs, to the last carry.
    dtypes: Sequence[str] = ("float16", "bfloat16", "float32", "float64")
    softmax: Function | None = None  # Its own, which may be faster than one written out.


def blend(t: Tools, x: Any, y: Any) -> Any:
    return t.xp.tanh(x * 0.5 + y) * x


def transposed(t: Tools, x: Any, y: Any) -> Any:
    return x.T * 0.5 + y


def every_other(t: Tools, x: Any, y: Any) -> Any:
    return x[:, ::2] * 0.5 + y[:, 1::2]


def interior(t: Tools, x: Any, y: Any) -> Any:
    return x[1:-1, 2:] * 0.5 + y[2:, 1:-1]


def scaled(t: Tools, x: Any, y: Any) -> Any:
    return x * y + 0.5


def softmax(t: Tools, x: Any) -> Any:
    if t.softmax:
        return t.softmax(x)
    powers = t.xp.exp(x - t.xp.max(x, axis=-1, keepdims=True))
    return powers / t.xp.sum(powers, axis=-1, keepdims=True)


def summed(axes: tuple[int, ...], t: Tools, x: Any) -> Any:
    return t.xp.sum(x, axis=axes)


def recurrent(t: Tools, weight: Any, feed: Any, state: Any, xs: Any) -> Any:
    """The gradient of a tanh cell's last state by its recurrent weight."""
    assert t.grad and t.fold
    fold = t.fold

    def loss(weight: Any) -> Any:
        last = fold(lambda h, x: t.xp.tanh(h @ weight + x @ feed), state, xs)
        return t.xp.mean(last * last)

    return t.grad(loss)(weight)


def pendulums(t: Tools, angles: Any, speeds: Any, steps: Any) -> Any:
    """RK4, written for one damped pendulum and mapped over many."""
    assert t.vmap and t.fold
    fold = t.fold

    def field(y: Any, slope: Any, h: Any) -> Any:
        angle, speed = y[0] + h * slope[0], y[1] + h * slope[1]
        return speed, -t.xp.sin(angle) - 0.1 * speed

    def step(y: Any, h: Any) -> Any:
        a = y[1], -t.xp.sin(y[0]) - 0.1 * y[1]
        b = field(y, a, h / 2)
        c = field(y, b, h / 2)
        d = field(y, c, h)
        return tuple(y[i] + h / 6 * (a[i] + 2 * (b[i] + c[i]) + d[i]) for i in (0, 1))

    return t.vmap(lambda *start: fold(step, start, steps)[0])(angles, speeds)


@dataclass(frozen=True)
class Point:
    """A program, with the shapes of its inputs. They are uniform between -scale and scale."""

    program: Function
    shapes: Sequence[tuple[int, ...]]
    dtype: str = "float32"
    scale: float = 1
    needs: Sequence[str] = ()  # Fields of Tools.

    def inputs(self) -> list[Any]:
        """Rounded so that every dtype holds them exactly."""
        random = np.random.default_rng(0)
        stored: Any = np.float64 if self.dtype == "float64" else np.float32
        return [
            random.integers(-128, 128, shape, np.int8).astype(stored) * stored(self.scale / 128)
            for shape in self.shapes
        ]

    def suits(self, tools: Tools) -> bool:
        return self.dtype in tools.dtypes and all(getattr(tools, each) for each in self.needs)

    def bind(self, tools: Tools, *inputs: Any) -> Callable[[], Sequence[Any]]:
        arguments = [tools.wait(tools.cast(each, self.dtype)) for each in inputs]
        function, wait = tools.jit(partial(self.program, tools)), tools.wait
        if self.dtype in ("float32", "float64"):
            return lambda: [wait(function(*arguments))]
        return lambda: [Widened(tools, wait(function(*arguments)))]


@dataclass(slots=True)
class Widened:
    """A result of 16 bits, which becomes float32 only when it is saved."""

    tools: Tools
    result: Any

    def __array__(self, *_: object, **__: object) -> Any:
        return np.asarray(self.tools.cast(self.result, "float32"))


def points() -> dict[str, Point]:
    """By name. A name that ends in a number is one of a series, with that as its size."""
    side, elements = 2048, 1 << 22
    square = (side, side)
    table = {f"elements/{10**p}": Point(blend, [(10**p,)] * 2) for p in range(9)}
    for dtype in "float64", "float16", "bfloat16":
        table |= {f"{dtype}/{n}": Point(blend, [(n,)] * 2, dtype) for n in (1000, 10**5, 10**7)}
        table[f"{dtype}/softmax"] = Point(softmax, [(4096, 1024)], dtype)
    for n in 100, 1000, side:
        table[f"transposed/{n * n}"] = Point(transposed, [(n, n)] * 2)
    table |= {
        "sliced/every-other": Point(every_other, [square] * 2),
        "sliced/interior": Point(interior, [square] * 2),
        "broadcast/row": Point(scaled, [square, (side,)]),
        "broadcast/column": Point(scaled, [square, (side, 1)]),
        "broadcast/outer": Point(scaled, [(side, 1), (side,)]),
        "broadcast/middle": Point(scaled, [(256, 128, 128), (256, 1, 128)]),
    }
    for width in 2, 3, 7, 10, 17, 33, 100, 1001, 100_003:
        shape = (elements // 4 // width, width)
        table[f"softmax-of-rows/{width}"] = Point(softmax, [shape])
        table[f"scaled-rows/{width}"] = Point(scaled, [shape, (width,)])
        table[f"sum-of-rows/{width}"] = Point(partial(summed, (1,)), [shape])
        table[f"sum-of-columns/{width}"] = Point(partial(summed, (0,)), [shape])
    for axes in (0,), (1,), (2,), (0, 1), (0, 2), (1, 2), (0, 1, 2):
        name = "sum/axes-" + "".join(map(str, axes))
        table[name] = Point(partial(summed, axes), [(160, 161, 162)])
    for width in 8, 32, 128:
        shapes = [(width, width), (8, width), (64, width), (100, 64, 8)]
        table[f"recurrent/{width}"] = Point(recurrent, shapes, scale=1 / 8, needs=("grad", "fold"))
    for count in 1, 100, 10_000:
        shapes = [(count,), (count,), (200,)]
        table[f"ensemble/{count}"] = Point(pendulums, shapes, scale=1 / 4, needs=("vmap", "fold"))
    return {f"sweep/{name}": point for name, point in table.items()}


POINTS = points()
