"""Loops, branches and vmap. A body is traced, never unrolled, and may use any array around it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from . import _core
from ._autodiff import Function, pair_in
from ._jit import require_callable
from ._trees import Flat, leaves_like, parts_like, tree_leaves

if TYPE_CHECKING:
    from ._core import ArrayLike

_CARRIES = "the first carry and the next"


def scan(
    f: Callable[[Any, Any], Any],
    init: Any,
    xs: Any = None,
    length: int | None = None,
    reverse: bool = False,
    unroll: int | bool = 1,
) -> tuple[Any, Any]:
    """`carry, y = f(carry, x)` for each row `x` of `xs`. Returns (the last carry, the stack of y).

    The carry keeps its dtypes and shapes, except that a number takes the dtype that it meets.
    `unroll` has no effect.
    """
    carries, carried = _core.flatten(init, None)

    def body(carry: Any, x: Any) -> Any:
        carry, y = pair_in(f(carry, x), "scan", "(carry, y)")
        leaves_like(carried, carry, "scan", _CARRIES)
        return carry, y

    flat = Flat(body, (init, xs))
    results = _core.scan(flat, carries, flat.leaves[len(carries) :], length, reverse)
    last, ys = flat.outputs.unflatten(results)
    return last, ys


def while_loop(
    cond_fun: Callable[[Any], ArrayLike],
    body_fun: Callable[[Any], Any],
    init_val: Any,
    max_steps: int | None = None,
) -> Any:
    """`while cond_fun(val): val = body_fun(val)`, for at most `max_steps` rounds if that is given.

    Only a loop with `max_steps` has a reverse derivative, whose memory grows with that bound.
    """
    first, carried = _core.flatten(init_val, None)

    def body(leaves: list[Any]) -> list[Any]:
        return leaves_like(carried, body_fun(carried.unflatten(leaves)), "while_loop", _CARRIES)

    return carried.unflatten(
        _core.while_loop(lambda leaves: cond_fun(carried.unflatten(leaves)), body, first, max_steps)
    )


def cond(pred: ArrayLike, true_fun: Function, false_fun: Function, *operands: Any) -> Any:
    """`true_fun(*operands) if pred else false_fun(*operands)`. Both are traced, and one runs."""
    first = Flat(true_fun, operands)

    def arrays() -> list[Any]:
        return [_core.as_array(leaf, "cond") for leaf in first.leaves]

    def second() -> list[Any]:
        result = false_fun(*first.inputs.unflatten(arrays()))
        return leaves_like(first.outputs, result, "cond", "the results of the two sides")

    results = _core.cond(pred, lambda: first(arrays()), second)
    return first.outputs.unflatten(results)


def _spread(axes: Any, tree: Any, what: str) -> list[Any]:
    """An axis for each leaf of `tree`, from a tree with an axis for each of some subtrees."""
    given, outline = _core.flatten(axes, lambda node: node is None)
    parts = parts_like(outline, tree, "vmap", what)
    return [axis for axis, part in zip(given, parts, strict=True) for _ in tree_leaves(part)]


def vmap(fun: Function, in_axes: Any = 0, out_axes: Any = 0) -> Function:
    """`fun` on each slice of its arguments along `in_axes`, with the results along `out_axes`.

    Each is an axis, None for what is not mapped, or a tree of those that the arguments' tuple, or
    the result, begins like. Keyword arguments are mapped along axis 0.
    """
    require_callable(fun, "vmap")
    in_axes = tuple(in_axes) if isinstance(in_axes, list) else in_axes

    @functools.wraps(fun, updated=())
    def mapped(*args: Any, **kwargs: Any) -> Any:
        axes = _spread(in_axes, args, "in_axes and the arguments") + [0] * len(tree_leaves(kwargs))
        result_axes: list[Any] = []

        def call(positional: Any, keywords: Any) -> Any:
            result = fun(*positional, **keywords)
            result_axes[:] = _spread(out_axes, result, "out_axes and the result")
            return result

        flat = Flat(call, (args, kwargs))
        results = _core.vmap(flat, flat.leaves, axes, result_axes)
        return flat.outputs.unflatten(results)

    return mapped
