"""jit, which traces a function once and replays it, and fused, which traces at every call."""

from __future__ import annotations

import functools
import operator
import os
import sys
import types
from collections.abc import Callable, Iterable
from typing import Any, ParamSpec, TypeVar, overload

from . import _core
from ._trees import Flat

P = ParamSpec("P")
R = TypeVar("R")
Positions = int | Iterable[int] | None
Names = str | Iterable[str] | None

_HAS_VARARGS = 4  # A flag of a code object.
_MOST_WRAPPERS = 8
_PACKAGE = os.path.join(os.path.dirname(__file__), "")

_core.hide_frames(_PACKAGE)


def positions_in(given: Positions) -> tuple[int, ...]:
    if given is None:
        return ()
    return tuple(map(operator.index, given if isinstance(given, Iterable) else [given]))


def require_callable(function: object, operation: str) -> None:
    if not callable(function):
        raise TypeError(f"{operation}: expected a function, not {type(function).__name__}")


def _positional_names(function: Any) -> tuple[list[str], bool]:
    """The parameters that can be given by position, and whether there may be more."""
    if isinstance(function, types.FunctionType) and not hasattr(function, "__wrapped__"):
        # Importing inspect takes longer than tracing and loading a small model.
        code = function.__code__
        return list(code.co_varnames[: code.co_argcount]), bool(code.co_flags & _HAS_VARARGS)
    import inspect

    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return [], True
    names = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    return names, any(each.kind == each.VAR_POSITIONAL for each in parameters)


def _require_keyword(function: Any, what: str, name: str) -> None:
    import inspect

    try:
        inspect.signature(function).bind_partial(**{name: None})
    except TypeError:
        raise ValueError(
            f"jit: {what}_argnames names {name!r}, but the function has no such parameter"
        ) from None
    except ValueError:
        pass  # Python does not know its parameters.


def _parameters(function: Any, what: str, given: Positions, named: Names) -> tuple[Any, Any]:
    """Each by its position and by its name, since a call may give it either way."""
    positions = set(positions_in(given))
    names = {named} if isinstance(named, str) else set(named or ())
    if positions or names:
        known, is_open = _positional_names(function)
        for position in positions:
            if not is_open and not -len(known) <= position < len(known):
                raise ValueError(
                    f"jit: {what}_argnums names argument {position}, but the function has "
                    f"{len(known)}"
                )
        for name in sorted(names.difference(known)):
            _require_keyword(function, what, name)
        if not is_open:
            positions = {position % len(known) for position in positions}
        names |= {name for position, name in enumerate(known) if position in positions}
        positions |= {position for position, name in enumerate(known) if name in names}
    return positions, names


def _label(function: Any) -> tuple[str, str, int, tuple[str, ...]]:
    """The name, file, line and positional parameters that a profile or a warning gives."""
    inner = function
    for _ in range(_MOST_WRAPPERS):
        inner = getattr(inner, "__wrapped__", inner)
    name = getattr(function, "__name__", None)
    if not isinstance(name, str):
        name = type(function).__name__
    code = getattr(inner, "__code__", None)
    if not isinstance(code, types.CodeType):
        return name, *_core.users_line(), ()
    names = code.co_varnames[isinstance(inner, types.MethodType) : code.co_argcount]
    if code.co_filename.startswith(_PACKAGE):
        return name, *_core.users_line(), names
    return name, code.co_filename, code.co_firstlineno, names


class Jitted(_core.Jitted):
    """What `jit` returns. The extension has its `__call__`."""

    __wrapped__: Callable[..., Any]

    def __init__(
        self,
        function: Callable[..., Any],
        options: tuple[Any, ...],
        label: tuple[str, str, int, tuple[str, ...]] | None = None,
    ) -> None:
        require_callable(function, "jit")
        static = _parameters(function, "static", *options[:2])
        donated = _parameters(function, "donate", *options[2:])
        if both := static[1] & donated[1] or static[0] & donated[0]:
            raise ValueError(f"jit: argument {min(both)!r} cannot be both static and donated")
        self._options = (sorted(static[0]), static[1], sorted(donated[0]), donated[1])
        super().__init__(function, *self._options, label or _label(function))
        functools.update_wrapper(self, function, updated=())

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __repr__(self) -> str:
        return f"jit({self.__wrapped__!r})"

    def __reduce__(self) -> Any:
        found: Any = sys.modules.get(self.__module__)
        name = getattr(self, "__qualname__", "")
        for part in name.split("."):
            found = getattr(found, part, None)
        return name if found is self else (Jitted, (self.__wrapped__, self._options))


@overload
def jit(
    fun: Callable[P, R],
    /,
    *,
    static_argnums: Positions = None,
    static_argnames: Names = None,
    donate_argnums: Positions = None,
    donate_argnames: Names = None,
) -> Callable[P, R]: ...


@overload
def jit(**options: Positions | Names) -> Callable[[Callable[P, R]], Callable[P, R]]: ...


def jit(  # type: ignore[misc]
    fun: Any = None,
    /,
    *,
    static_argnums: Positions = None,
    static_argnames: Names = None,
    donate_argnums: Positions = None,
    donate_argnames: Names = None,
) -> Any:
    """Compiles a function from trees to a tree. Without `fun`, it returns a decorator.

    The function is traced once for each structure, dtype, shape and layout of its arguments, and
    must depend on nothing else that changes. A Python number is a run-time value.

    A static argument is any hashable value. It reaches the function as it is, and each new one is
    a new trace. The results may reuse the memory of a donated argument, whose arrays are then an
    error to use. Another library's memory is never reused.
    """
    options = (static_argnums, static_argnames, donate_argnums, donate_argnames)
    return (lambda function: Jitted(function, options)) if fun is None else Jitted(fun, options)


def fused(fun: Callable[[], R], /) -> R:
    """Runs `fun()` at once, as one fused graph. It is traced at every call."""
    flat = Flat(fun, ())
    results = _core.fused(lambda: flat([]))
    tree: R = flat.outputs.unflatten(results)
    return tree
