"""Derivatives, in reverse and forward mode. They nest to any order, inside or outside jit."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from . import _core
from ._convert import kept
from ._jit import positions_in, require_callable
from ._trees import Flat, leaves_like, parts_like, tree_leaves, tree_map

T = TypeVar("T")
Function = Callable[..., Any]
Argnums = int | Sequence[int]


def pair_in(result: Any, operation: str, wanted: str) -> tuple[Any, Any]:
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise TypeError(f"{operation}: the function must return a pair {wanted}")
    return result[0], result[1]


def _with_aux(function: Function, has_aux: bool, operation: str) -> Function:
    """A function that always returns (result, aux)."""
    if has_aux:
        return lambda *args: pair_in(function(*args), operation, "(result, aux), as has_aux is set")
    return lambda *args: (function(*args), None)


def _choose(
    function: Function, argnums: Argnums, args: tuple[Any, ...], kwargs: Any, operation: str
) -> tuple[Function, tuple[Any, ...]]:
    """`function` as one of the chosen arguments alone, and those arguments."""
    chosen = positions_in(argnums)
    for position in chosen:
        if not -len(args) <= position < len(args):
            raise TypeError(
                f"{operation}: argnums names argument {position}, but the call has {len(args)}"
            )
    if len({position % len(args) for position in chosen}) != len(chosen):
        raise ValueError(f"{operation}: argnums names an argument twice")

    def partial(*values: Any) -> Any:
        whole = list(args)
        for position, value in zip(chosen, values, strict=True):
            whole[position] = value
        return function(*whole, **kwargs)

    return partial, tuple(args[position] for position in chosen)


def _gradient(fun: Function, argnums: Argnums, has_aux: bool, with_value: bool) -> Function:
    operation = "value_and_grad" if with_value else "grad"
    require_callable(fun, operation)

    @functools.wraps(fun, updated=())
    def gradient(*args: Any, **kwargs: Any) -> Any:
        partial, primals = _choose(fun, argnums, args, kwargs, operation)

        def checked(*values: Any) -> Any:
            value, aux = _with_aux(partial, has_aux, operation)(*values)
            if not any(leaf is value for leaf in tree_leaves(value)):
                raise TypeError(
                    f"{operation}: the function returned {type(value).__name__}, but must return "
                    "a 0-d float; for a pair (value, aux), set has_aux"
                )
            return value, aux

        flat = Flat(checked, primals)
        transform = _core.value_and_grad if with_value else _core.grad
        values, derivatives = transform(flat, flat.leaves)
        value, aux = flat.outputs.unflatten(values if with_value else [None, *values])
        grads = flat.inputs.unflatten(derivatives)
        grads = grads if isinstance(argnums, Sequence) else grads[0]
        if with_value:
            return ((value, aux) if has_aux else value), grads
        return (grads, aux) if has_aux else grads

    return gradient


def grad(fun: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """The gradient of a function that returns a 0-d float, as a tree like its argument.

    With several `argnums` it is a tuple. With `has_aux`, `fun` returns (value, aux) and the result
    is (gradient, aux).
    """
    return _gradient(fun, argnums, has_aux, with_value=False)


def value_and_grad(fun: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """As `grad`, but the result is (what `fun` returns, gradient)."""
    return _gradient(fun, argnums, has_aux, with_value=True)


def jvp(
    fun: Function, primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False
) -> tuple[Any, ...]:
    """Forward mode: (`fun(*primals)`, its tangent), and then aux if there is one."""
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        raise TypeError("jvp: primals and tangents must be tuples or lists, one item an argument")
    flat = Flat(_with_aux(fun, has_aux, "jvp"), tuple(primals))
    directions = leaves_like(flat.inputs, tuple(tangents), "jvp", "the primals and the tangents")
    values, pushed = _core.jvp(flat, flat.leaves, directions)
    value, aux = flat.outputs.unflatten(values)
    return (value, flat.outputs.unflatten(pushed)[0], aux)[: 3 if has_aux else 2]


def vjp(fun: Function, *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """Reverse mode: (`fun(*primals)`, pullback), and then aux if there is one.

    The pullback takes a cotangent of the result, and returns a tuple with each argument's.
    """
    flat = Flat(_with_aux(fun, has_aux, "vjp"), primals)
    values, pull = _core.vjp(flat, [kept(leaf, "vjp") for leaf in flat.leaves])
    value, aux = flat.outputs.unflatten(values)
    inputs, output = flat.inputs, _core.flatten(value, None)[1]
    for_aux = [0.0] * (len(values) - output.num_leaves)

    def pullback(cotangent: Any) -> Any:
        given = leaves_like(output, cotangent, "vjp", "the result and its cotangent")
        return inputs.unflatten(pull(given + for_aux))

    return (value, pullback, aux)[: 3 if has_aux else 2]


def jacfwd(fun: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """The Jacobian, in forward mode: the result's tree, with the argument's tree at each leaf.

    A block has the axes of its result and then those of its argument.
    """
    require_callable(fun, "jacfwd")

    @functools.wraps(fun, updated=())
    def jacobian(*args: Any, **kwargs: Any) -> Any:
        partial, primals = _choose(fun, argnums, args, kwargs, "jacfwd")
        paired = _with_aux(partial, has_aux, "jacfwd")
        flat = Flat(lambda *values: paired(*values)[0], primals)
        blocks, count = _core.jacfwd(flat, flat.leaves), len(flat.leaves)
        rows = [flat.inputs.unflatten(blocks[i : i + count]) for i in range(0, len(blocks), count)]
        tree = flat.outputs.unflatten(
            rows if isinstance(argnums, Sequence) else [r[0] for r in rows]
        )
        if not has_aux:
            return tree
        arrays = [kept(leaf, "jacfwd") for leaf in flat.leaves]
        return tree, paired(*flat.inputs.unflatten(arrays))[1]

    return jacobian


def hessian(fun: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """The second derivatives of a function that returns a 0-d float: `jacfwd` of `grad`."""
    return jacfwd(grad(fun, argnums, has_aux), argnums, has_aux)


def stop_gradient(x: T) -> T:
    """The same tree of values, with no derivative."""
    stopped: T = tree_map(_core.stop_gradient, x)
    return stopped


class _Custom:
    """A function whose derivative is a rule. The rule runs when the derivative is taken."""

    def __init__(self, fun: Function, nondiff_argnums: Sequence[int] = ()) -> None:
        require_callable(fun, type(self).__name__)
        functools.update_wrapper(self, fun, updated=())
        self._fun = fun
        self._nondiff = sorted(positions_in(nondiff_argnums))
        self._rules: tuple[Function, ...] = ()

    if TYPE_CHECKING:

        def __call__(self, *args: Any, **kwargs: Any) -> Any: ...

    def _split(self, args: tuple[Any, ...], kwargs: Any) -> tuple[Function, list[Any], Flat]:
        """A way to call any function like this one, the fixed arguments, and the flat function."""
        name = type(self).__name__
        if not self._rules:
            raise AttributeError(f"{name}: the function has no rule; call its def{name[-3:]} first")
        defaults = getattr(self._fun, "__defaults__", None)
        if kwargs or (defaults and len(args) < self._fun.__code__.co_argcount):
            import inspect

            bound = inspect.signature(self._fun).bind(*args, **kwargs)
            bound.apply_defaults()
            if bound.kwargs:
                raise TypeError(f"{name}: the function cannot have keyword-only parameters")
            args = bound.args
        free = [position for position in range(len(args)) if position not in self._nondiff]

        def like_fun(function: Function) -> Function:
            return _choose(function, free, args, {}, name)[0]

        fixed = [args[position] for position in self._nondiff]
        return like_fun, fixed, Flat(like_fun(self._fun), tuple(args[i] for i in free))


class custom_jvp(_Custom):
    """A function with its own derivative, for both modes. Give the rule to `defjvp`."""

    def defjvp(self, jvp: Function) -> Function:
        """`jvp(*nondiff, primals, tangents)` returns (result, tangent), linear in the tangents."""
        self._rules = (jvp,)
        return jvp

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        _, fixed, flat = self._split(args, kwargs)
        (push,) = self._rules

        def rule(primals: list[Any], tangents: list[Any]) -> list[Any]:
            result = push(*fixed, flat.inputs.unflatten(primals), flat.inputs.unflatten(tangents))
            tangent = pair_in(result, "custom_jvp", "(result, tangent)")[1]
            return leaves_like(flat.outputs, tangent, "custom_jvp", "the result and its tangent")

        results = _core.custom_jvp(flat, rule, flat.leaves)
        return flat.outputs.unflatten(results)


class custom_vjp(_Custom):
    """A function with its own derivative, for reverse mode alone. Give the rule to `defvjp`."""

    def defvjp(self, fwd: Function, bwd: Function) -> None:
        """`fwd(*args)` returns (result, residuals).

        `bwd(*nondiff, residuals, cotangent)` returns a tuple with the cotangent of each other
        argument, where None stands for zeros.
        """
        self._rules = (fwd, bwd)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        like_fun, fixed, flat = self._split(args, kwargs)
        forward, backward = self._rules

        def rule(primals: list[Any], cotangents: list[Any]) -> list[Any]:
            arguments = flat.inputs.unflatten(primals)
            residuals = pair_in(like_fun(forward)(*arguments), "custom_vjp", "(result, residuals)")[
                1
            ]
            pulled = backward(*fixed, residuals, flat.outputs.unflatten(cotangents))
            if not isinstance(pulled, tuple | list) or len(pulled) != len(arguments):
                raise TypeError(
                    f"custom_vjp: bwd must return a tuple of {len(arguments)}, with the cotangent "
                    "of each argument"
                )
            what = "the cotangents and the arguments"
            given, outline = _core.flatten(tuple(pulled), lambda node: node is None)
            parts = parts_like(outline, arguments, "custom_vjp", what)
            filled = [
                tree_map(lambda _: 0.0, part) if cotangent is None else cotangent
                for cotangent, part in zip(given, parts, strict=True)
            ]
            return leaves_like(flat.inputs, outline.unflatten(filled), "custom_vjp", what)

        results = _core.custom_vjp(flat, rule, flat.leaves)
        return flat.outputs.unflatten(results)
