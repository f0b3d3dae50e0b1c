"""The kinds of tree node that the extension does not know: dataclasses, and registered classes."""

from __future__ import annotations

import collections
from collections.abc import Callable, Hashable, Iterable
from typing import Any

Flatten = Callable[[Any], tuple[Iterable[Any], Hashable]]
Unflatten = Callable[[Any, tuple[Any, ...]], Any]

_REGISTERED: dict[type, tuple[Flatten, Unflatten]] = {}


def register_pytree_node(nodetype: type, flatten_func: Flatten, unflatten_func: Unflatten) -> None:
    """Makes a class a node of trees.

    `flatten_func(node)` returns its children and a hashable value for the rest of it, and
    `unflatten_func(that value, children)` makes a node again.
    """
    is_native = nodetype in (list, tuple, dict, type(None)) or (
        issubclass(nodetype, tuple) and hasattr(nodetype, "_fields")
    )
    if is_native or nodetype in _REGISTERED:
        raise ValueError(f"register_pytree_node: {nodetype.__name__} is a tree node already")
    _REGISTERED[nodetype] = flatten_func, unflatten_func


def fields_of(kind: type) -> tuple[list[str], list[str]]:
    """The names of a dataclass's children, and of its static fields."""
    import dataclasses

    fields = dataclasses.fields(kind)
    static = [field.name for field in fields if field.metadata.get("static")]
    return [field.name for field in fields if field.name not in static], static


def split(node: Any) -> tuple[Iterable[Any], tuple[type, bool, Any]] | None:
    """The children of `node` and what `join` needs, or None for a leaf."""
    kind = type(node)
    if kind in _REGISTERED:
        children, rest = _REGISTERED[kind][0](node)
        return children, (kind, True, rest)
    if not hasattr(kind, "__dataclass_fields__"):
        return None
    values, static = ([getattr(node, name) for name in names] for names in fields_of(kind))
    return values, (kind, False, tuple(static))


def join(detail: tuple[type, bool, Any], children: tuple[Any, ...]) -> Any:
    kind, is_registered, rest = detail
    if is_registered:
        return _REGISTERED[kind][1](rest, children)
    # Not by the constructor, whose checks and arithmetic have been applied once already.
    node: Any = object.__new__(kind)
    names, static = fields_of(kind)
    for name, value in zip([*names, *static], [*children, *rest], strict=True):
        object.__setattr__(node, name, value)
    return node


register_pytree_node(
    collections.OrderedDict,
    lambda node: (node.values(), tuple(node)),
    lambda keys, values: collections.OrderedDict(zip(keys, values, strict=True)),
)
register_pytree_node(
    collections.defaultdict,
    lambda node: ([dict(node)], node.default_factory),
    lambda factory, children: collections.defaultdict(factory, children[0]),
)
