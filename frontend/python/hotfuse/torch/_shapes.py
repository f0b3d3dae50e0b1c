"""Shapes and strides of the tensors that PyTorch inferred, which may be symbolic.

Nothing here compares a symbolic size, since that would add a guard and so a recompile.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch

_UNKNOWN_SIZE = 1024


def typical(size: Any) -> int:
    """The size in the call that is being compiled, or a guess if it depends on values."""
    if isinstance(size, int):
        return size
    if size.node.hint is not None:
        return int(size.node.hint)
    expression = size.node.expr.xreplace(size.node.shape_env.var_to_val)
    return int(expression.subs(dict.fromkeys(expression.free_symbols, _UNKNOWN_SIZE)))


def is_static(tensor: Any) -> bool:
    return not any(isinstance(size, torch.SymInt) for size in (*tensor.shape, *tensor.stride()))


def axis_order(tensor: Any) -> list[int]:
    """Its axes, from the innermost in memory to the outermost."""
    return sorted(
        range(tensor.ndim),
        key=lambda axis: (typical(tensor.stride(axis)), typical(tensor.shape[axis]) > 1, -axis),
    )


def dense_strides(shape: Sequence[int], order: Sequence[int]) -> list[int]:
    strides, step = [0] * len(shape), 1
    for axis in order:
        strides[axis] = step
        step *= max(shape[axis], 1)
    return strides


def element_count(tensor: Any) -> int:
    return math.prod(map(typical, tensor.shape))


def is_dense(tensor: Any) -> bool:
    """Whether its elements fill a range of memory, with no gap and no overlap."""
    shape = list(map(typical, tensor.shape))
    strides = zip(shape, tensor.stride(), dense_strides(shape, axis_order(tensor)), strict=True)
    return 0 in shape or all(n == 1 or typical(own) == dense for n, own, dense in strides)


def fills_storage(tensor: Any) -> bool:
    size = typical(tensor.untyped_storage().nbytes())
    return is_dense(tensor) and size == element_count(tensor) * tensor.element_size()
