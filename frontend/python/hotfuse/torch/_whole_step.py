"""The forward pass, the loss, the backward pass and the update, as one jitted call.

Its destinations are each parameter and its moments, the other inputs that change, the results, and
the fault if there are checks. Its arguments are the other inputs, the optimizer's numbers, the most
that the gradients' norm may be, and the seed if there is noise.
"""

from __future__ import annotations

import collections
import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch

import hotfuse as hf

from .._core import Array
from . import _noise, _updates
from ._evaluate import check_whole, evaluate, has_checks
from ._joint import Joint
from ._lowerings import Checks
from ._optimizers import Update, as_operand
from ._tensors import Call, empty_maker, jit_into
from ._updates import Run


def picker(positions: Sequence[int]) -> Callable[[tuple[Any, ...]], tuple[Any, ...]]:
    """As `operator.itemgetter`, but it gives a tuple for any number of positions."""
    if len(positions) > 1:
        return operator.itemgetter(*positions)
    return operator.itemgetter(slice(positions[0], positions[0] + 1) if positions else slice(0))


def _clipped(grads: list[Array], max_norm: Array) -> list[Array]:
    """As by `torch.nn.utils.clip_grad_norm_`."""
    scale = hf.minimum(max_norm / (hf.optim.global_norm(grads) + 1e-6), 1)
    return [hf.astype(grad * scale, grad.dtype) for grad in grads]


def _check_changed(inputs: Sequence[Any], changed: Sequence[int]) -> None:
    """The trace takes the inputs for separate tensors."""
    storages = list(map(torch._C._storage_address, inputs))
    counts = collections.Counter(storages)
    for i in changed:
        if counts[storages[i]] == 1:
            continue
        start, end = _span(inputs[i])
        spans = (_span(x) for x, own in zip(inputs, storages, strict=True) if own == storages[i])
        if sum(max(start, first) < min(end, last) for first, last in spans) > 1:
            raise NotImplementedError(
                f"it writes to a tensor of the shape {tuple(inputs[i].shape)}, which shares its "
                "memory with another that it uses"
            )


def _span(tensor: Any) -> tuple[int, int]:
    reach = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    start = tensor.data_ptr()
    return start, start + (reach + 1 if tensor.numel() else 0) * tensor.element_size()


class WholeStep:
    def __init__(self, joint: Joint, max_norm: float | None) -> None:
        self.joint = joint
        self._max_norm = [] if max_norm is None else [float(max_norm)]
        graph = joint.graph.graph
        check_whole(graph)
        self._types = [node.meta["val"] for node in graph.find_nodes(op="placeholder")]
        self._buffers = sorted({*joint.changed} - {*joint.trained})
        inputs = range(len(self._types) - len(joint.noise))
        self._written = joint.trained + self._buffers
        self._others = sorted({*inputs} - {*self._written})
        self._pick_written, self._pick_others = picker(self._written), picker(self._others)
        self._has_scalars = not all(self._types[i].ndim for i in joint.trained)
        self._makers = [
            empty_maker(x.shape, torch.empty_like(x).stride(), x.dtype, x.device)
            for x in joint.results
        ]
        self._checks = Checks() if any(map(has_checks, graph.nodes)) else None
        if self._checks:
            device = self._types[joint.trained[0]].device
            self._makers.append(empty_maker((), (), torch.int32, device))
        self._call_for = functools.lru_cache(maxsize=256)(self._make_call)

    def run(self, update: Update, inputs: tuple[Any, ...]) -> list[Any]:
        runs, numbers = update.advance()
        if self.joint.changed:
            _check_changed(inputs, self.joint.changed)
        results = [make() for make in self._makers]
        written = list(map(as_operand, update.tensors)) if self._has_scalars else update.tensors
        changed = self._pick_written(inputs)
        given = [*self._pick_others(inputs), *numbers, *self._max_norm]
        if self.joint.noise:
            given.append(_noise.new_seed())
        self._call_for(runs)((*written, *changed[len(self.joint.trained) :], *results), given)
        if self._checks:
            self._checks.report(results.pop())
        torch.autograd.graph.increment_version(changed)
        return results

    def _make_call(self, runs: tuple[Run, ...]) -> Call:
        return jit_into(functools.partial(self._trace, runs), "compile_step")

    def _trace(self, runs: Sequence[Run], old: list[Array], given: list[Array]) -> list[Array]:
        joint = self.joint
        widths = (1 + len(run.rule.moments) for run in runs for _ in range(run.params))
        *starts, end = itertools.accumulate(widths, initial=0)
        places = dict(zip(joint.trained, starts, strict=True))
        # The optimizer gives a 0-d parameter an axis.
        inputs = {i: old[at] if self._types[i].ndim else old[at][0] for i, at in places.items()}
        inputs.update(zip(self._buffers, old[end:], strict=False))
        inputs.update(zip(self._others, given, strict=False))
        numbers = given[len(self._others) :]
        noise = _noise.sample(joint.noise, numbers.pop()) if joint.noise else []

        checks = self._checks and Checks()
        values = evaluate(joint.graph, [*map(inputs.get, range(len(inputs))), *noise], checks)
        results, grads = values[: len(joint.results)], values[-len(places) :]
        inputs.update(zip(joint.changed, values[len(results) :], strict=False))
        if self._max_norm:
            grads = _clipped(grads, numbers.pop())

        tensors = old[:end]
        for number, (i, at) in enumerate(places.items()):
            tensors[at] = inputs[i].reshape(old[at].shape)
            grads[number] = grads[number].reshape(old[at].shape)
        new = _updates.updated(runs, tensors, grads, numbers) + [inputs[i] for i in self._buffers]
        if not checks:
            return new + results
        self._checks, fault = checks, checks.fault()
        kept = [hf.where(fault == 0, x, before) for x, before in zip(new, old, strict=False)]
        return [*kept, *results, fault]
