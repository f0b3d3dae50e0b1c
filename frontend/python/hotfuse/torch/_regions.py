"""Calling a region: PyTorch allocates its outputs, with eager's strides, and Hotfuse fills them."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch

import hotfuse as hf

from . import _shapes
from ._evaluate import NUMBERS, evaluate_nodes, has_checks
from ._lowerings import DTYPES, LOWERINGS, Checks
from ._origins import origin_or_caller
from ._partition import Region
from ._tensors import Call, empty_maker, jit_into

_MOST_VARIANTS = 256  # As many as a jitted function keeps plans.

Run = Callable[[Sequence[Any], Sequence[Any]], list[Any]]


def _is_size(node: Any, region: Region) -> bool:
    """Whether it is a number that must be known while tracing."""
    if not isinstance(node.meta["val"], NUMBERS):
        return False
    lowerings = [LOWERINGS.get(user.target) for user in node.users if user in region.nodes]
    return not all(lowering and lowering.takes_scalars for lowering in lowerings)


def _call(call: Call, destinations: Sequence[Any], arguments: Sequence[Any]) -> None:
    try:
        call(destinations, arguments)
    except ValueError:
        # Autograd has zeros with no memory. They are too rare to look for in every call.
        filled = [x.clone() if torch.is_tensor(x) and x._is_zerotensor() else x for x in arguments]
        if all(map(operator.is_, filled, arguments)):
            raise
        call(destinations, filled)


class RegionCall:
    """Makes `run(targets, arguments)`, which updates `targets` and returns the outputs.

    That comes from `dynamic` at each call if the region `is_dynamic`, and else once from `static`.
    """

    def __init__(self, region: Region, name: str) -> None:
        self.sizes = [node for node in region.inputs if _is_size(node, region)]
        self.arguments = [node for node in region.inputs if node not in self.sizes]
        self.targets = [write.args[0] for write in region.writes]
        self.outputs = [node for node in region.outputs if node not in region.writes]
        self._region = region
        self._label = name, origin_or_caller(region.nodes)
        self._has_checks = any(map(has_checks, region.nodes))
        values = [node.meta["val"] for node in self.arguments]
        self._resized = [
            position
            for position, value in enumerate(values)
            if isinstance(value, torch.Tensor) and not _shapes.is_static(value)
        ]
        self._orders = [_shapes.axis_order(node.meta["val"]) for node in self.outputs]
        self._variants: dict[Any, Run] = {}
        self.is_dynamic = bool(self.sizes or self._resized)

    def static(self) -> Run:
        shapes = [list(map(_shapes.typical, node.meta["val"].shape)) for node in self.outputs]
        return self._variant((), shapes)

    def dynamic(self, arguments: Sequence[Any], sizes: tuple[Any, ...]) -> Run:
        key = (sizes, *[arguments[position].shape for position in self._resized])
        run = self._variants.get(key)
        if run is None:
            if len(self._variants) >= _MOST_VARIANTS:
                self._variants = dict(list(self._variants.items())[_MOST_VARIANTS // 2 :])
            run = self._variants[key] = self._variant(sizes, self._measure(arguments, sizes))
        return run

    def _evaluate(
        self, arguments: Sequence[Any], sizes: Sequence[Any], checks: Checks | None
    ) -> list[Any]:
        values = dict(zip([*self.arguments, *self.sizes], [*arguments, *sizes], strict=True))
        evaluate_nodes(self._region.nodes, values, checks)
        return [values[node] for node in (*self.outputs, *self._region.writes)]

    def _measure(self, arguments: Sequence[Any], sizes: Sequence[Any]) -> list[Any]:
        """The outputs' shapes, from a trace that computes nothing."""
        shapes: list[Any] = []

        def trace() -> None:
            blanks = [
                hf.zeros(x.shape, DTYPES[x.dtype]) if torch.is_tensor(x) else x for x in arguments
            ]
            shapes.extend(result.shape for result in self._evaluate(blanks, sizes, None))

        hf.fused(trace)
        return shapes[: len(self.outputs)]

    def _maker(self, node: Any, shape: Sequence[int], order: Sequence[int]) -> Callable[[], Any]:
        tensor = node.meta["val"]
        is_exact = _shapes.is_static(tensor) and _shapes.is_dense(tensor)
        strides = tensor.stride() if is_exact else _shapes.dense_strides(shape, order)
        return empty_maker(shape, strides, tensor.dtype, self._region.device)

    def _variant(self, sizes: Sequence[Any], shapes: Sequence[Any]) -> Run:
        makers = list(map(self._maker, self.outputs, shapes, self._orders))
        if self._has_checks:
            return self._checked(sizes, makers)
        call = jit_into(lambda _, arguments: self._evaluate(arguments, sizes, None), *self._label)

        def run(targets: Sequence[Any], arguments: Sequence[Any]) -> list[Any]:
            outputs = [make() for make in makers]
            _call(call, (*outputs, *targets), arguments)
            return outputs

        return run

    def _checked(self, sizes: Sequence[Any], makers: Sequence[Callable[[], Any]]) -> Run:
        checks = Checks()

        def trace(_: Any, arguments: Sequence[Any]) -> list[Any]:
            nonlocal checks
            traced = Checks()
            results = [*self._evaluate(arguments, sizes, traced), traced.fault()]
            checks = traced
            return results

        call = jit_into(trace, *self._label)
        make_fault = empty_maker((), (), torch.int32, self._region.device)

        def run(targets: Sequence[Any], arguments: Sequence[Any]) -> list[Any]:
            outputs, fault = [make() for make in makers], make_fault()
            _call(call, (*outputs, *targets, fault), arguments)
            checks.report(fault)
            return outputs

        return run
