"""Trees: leaves nested in lists, tuples, dicts, named tuples, dataclasses and None."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from . import _core
from ._core import Structure

IsLeaf = Callable[[Any], bool] | None


def tree_flatten(tree: Any, is_leaf: IsLeaf = None) -> tuple[list[Any], Structure]:
    """The leaves and the structure of `tree`. A dict's keys are taken in sorted order."""
    return _core.flatten(tree, is_leaf)


def tree_unflatten(treedef: Structure, leaves: Iterable[Any]) -> Any:
    """The tree of this structure with these leaves."""
    return treedef.unflatten(leaves)


def tree_leaves(tree: Any, is_leaf: IsLeaf = None) -> list[Any]:
    """The leaves of `tree`."""
    return _core.flatten(tree, is_leaf)[0]


def tree_map(f: Callable[..., Any], tree: Any, *rest: Any, is_leaf: IsLeaf = None) -> Any:
    """The tree of `f(leaf, what each other tree has in its place...)`."""
    leaves, structure = _core.flatten(tree, is_leaf)
    others = [parts_like(structure, other, "tree_map", "the trees") for other in rest]
    return structure.unflatten([f(*each) for each in zip(leaves, *others, strict=True)])


def parts_like(structure: Structure, tree: Any, operation: str, what: str) -> list[Any]:
    """What `tree` has in the place of each leaf of `structure`."""
    parts = structure._match(tree)
    if parts is None:
        raise ValueError(f"{operation}: {what} do not match: {_difference(structure, tree)}")
    return parts


def leaves_like(structure: Structure, tree: Any, operation: str, what: str) -> list[Any]:
    """The leaves of a tree that must have this very structure."""
    leaves, own = _core.flatten(tree, None)
    if own != structure:
        raise TypeError(f"{operation}: {what} do not match: {_difference(structure, tree)}")
    return leaves


class _Leaf:
    def __repr__(self) -> str:
        return "*"


def _outline(structure: Structure) -> Any:
    return structure.unflatten(_Leaf() for _ in range(structure.num_leaves))


def _show(structure: Structure) -> str:
    try:
        text = repr(_outline(structure))
    except Exception:  # A registered class may refuse such leaves.
        return f"a tree of {structure.num_leaves} leaves"
    return (
        text
        if len(text) < 200
        else f"{text[:130]} ... {text[-50:]} ({structure.num_leaves} leaves)"
    )


def _difference(structure: Structure, tree: Any) -> str:
    """Names the first place where the two differ."""
    other = _core.flatten(tree, None)[1]
    try:
        one, two = _outline(structure), _outline(other)
    except Exception:
        return f"{_show(structure)} and {_show(other)}"
    path = ""
    while type(one) is type(two) and isinstance(one, list | tuple | dict) and len(one) == len(two):
        if isinstance(one, dict) and one.keys() != two.keys():
            break
        keys = list(one) if isinstance(one, dict) else range(len(one))
        key = next((k for k in keys if _structure(one[k]) != _structure(two[k])), None)
        if key is None:
            break
        path += f".{one._fields[key]}" if hasattr(one, "_fields") else f"[{key!r}]"
        one, two = one[key], two[key]
    place = f"at {path}, " if path else ""
    return f"{place}one has {_show(_structure(one))} and the other {_show(_structure(two))}"


def _structure(tree: Any) -> Structure:
    return _core.flatten(tree, None)[1]


def _repr(self: Any) -> str:
    return f"Structure({_show(self)})"


Structure.__repr__ = _repr  # type: ignore[method-assign]


class Flat:
    """A function of trees as one from a list of leaves to a list, which the extension can trace."""

    def __init__(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self._function = function
        self.leaves, self.inputs = _core.flatten(arguments, None)
        self.outputs: Structure  # Once it has been called.

    def __call__(self, leaves: list[Any]) -> list[Any]:
        results, self.outputs = _core.flatten(self._function(*self.inputs.unflatten(leaves)), None)
        return results
