"""Cuts an ATen graph into regions for Hotfuse, and the nodes that PyTorch runs between them.

One region is open at a time, and takes every node that Hotfuse can compute. A node for PyTorch goes
before it, or closes it if it reads from it. PyTorch's nodes keep their order, so random numbers and
side effects come as in eager mode.

Views, fills and arithmetic on sizes have no place of their own. Each region that uses one repeats
it. Where PyTorch or the caller needs a view, PyTorch makes it of the base, so aliasing is kept.
"""

from __future__ import annotations

import collections
import dataclasses
from typing import Any

import torch

from . import _shapes
from ._evaluate import is_arithmetic, is_item, is_view, lowering_of, refusal, tensors_of
from ._lowerings import Kind

aten = torch.ops.aten
# What reads a tensor's storage, and not only its elements.
_READS_STORAGE = (aten.as_strided, aten.as_strided_copy, aten.as_strided_scatter)


@dataclasses.dataclass(eq=False)
class Region:
    """Nodes for one jitted call. The dicts are ordered sets."""

    device: Any
    nodes: dict[Any, None] = dataclasses.field(default_factory=dict)
    inputs: dict[Any, None] = dataclasses.field(default_factory=dict)
    outputs: dict[Any, None] = dataclasses.field(default_factory=dict)
    writes: list[Any] = dataclasses.field(default_factory=list)  # Its nodes that update an input.


@dataclasses.dataclass
class Partition:
    steps: list[Any]  # Regions, and nodes for PyTorch. The last is the graph's output.
    refusals: dict[Any, str]


def reads(step: Any) -> list[Any]:
    return list(step.inputs if isinstance(step, Region) else step.all_input_nodes)


def _device_of(node: Any) -> Any:
    return tensors_of(node)[0].device


def _is_write(node: Any) -> bool:
    return node.target is aten.copy_.default


class _Partitioner:
    def __init__(self, graph: Any) -> None:
        self.steps: list[Any] = []
        self.refusals: dict[Any, str] = {}
        self._open: Region | None = None
        self._homes: dict[Any, Region] = {}
        self._floating: set[Any] = set()  # The nodes with no place of their own.
        self._ready: set[Any] = set()  # Those that a step has given a value in PyTorch.
        self._reads_storage = any(
            getattr(node.target, "overloadpacket", None) in _READS_STORAGE for node in graph.nodes
        )
        for node in graph.nodes:
            self._place(node)

    def _place(self, node: Any) -> None:
        if node.op in ("placeholder", "get_attr"):
            self._ready.add(node)
        elif is_item(node) and node.args[0] in self._homes:
            self._homes[node] = self._homes[node.args[0]]
            self._homes[node].nodes[node] = None
        elif is_arithmetic(node) or (is_item(node) and node.args[0] in self._floating):
            self._floating.add(node)
        elif node.op == "output" or is_item(node):
            self._give_to_torch(node)
        elif reason := self._refusal(node):
            if node.meta.get("val") is not None:  # An assertion is no operation to report.
                self.refusals[node] = reason
            self._give_to_torch(node)
        elif lowering_of(node).kind is Kind.COMPUTED:
            self._give_to_hotfuse(node)
        else:
            self._floating.add(node)

    def _refusal(self, node: Any) -> str | None:
        if (reason := refusal(node)) or is_view(node):
            return reason
        if _is_write(node):
            is_last = all(user.op == "output" for user in node.users)
            is_plain = node.args[0].op == "placeholder" and is_last
            return None if is_plain else "it writes in the middle of the graph"
        if self._reads_storage and not all(map(_shapes.fills_storage, tensors_of(node))):
            return "as_strided may read the gaps in its result"
        return None

    def _close(self) -> None:
        if self._open:
            self.steps.append(self._open)
        self._open = None

    def _give_to_torch(self, node: Any) -> None:
        for operand in node.all_input_nodes:
            self._make_ready(operand)
        has_effects = node.op == "output" or node.is_impure(impure_random=False)
        if has_effects or (self._open and self._open.writes):
            self._close()
        self.steps.append(node)
        self._ready.add(node)

    def _give_to_hotfuse(self, node: Any) -> None:
        device = _device_of(node)
        for operand in node.all_input_nodes:
            if any(tensor.device != device for tensor in tensors_of(operand)):
                self._make_ready(operand)
        if self._open and (self._open.device != device or self._is_after_write(node)):
            self._close()
        region = self._open = self._open or Region(device)
        self._copy_into(region, node)
        self._homes[node] = region
        if _is_write(node):
            region.writes.append(node)

    def _is_after_write(self, node: Any) -> bool:
        """A region reads the old value of what it writes, and writes each tensor once."""
        written = [write.args[0] for write in self._open.writes] if self._open else []
        return bool(written) and (not _is_write(node) or node.args[0] in written)

    def _unplaced(self, node: Any, is_placed: Any, is_leaf: Any) -> list[Any]:
        """`node` and what it needs that is not placed, operands first. A chain needs no stack."""
        order: dict[Any, None] = {}
        pending = [node]
        while pending:
            top = pending[-1]
            operands = [] if top is not node and is_leaf(top) else top.all_input_nodes
            missing = [each for each in operands if each not in order and not is_placed(each)]
            if missing:
                pending += reversed(missing)
            else:
                order[pending.pop()] = None
        return list(order)

    def _copy_into(self, region: Region, node: Any) -> None:
        def is_input(each: Any) -> bool:
            if each not in self._floating:
                return True
            if is_arithmetic(each):
                return not self._waits_for(region, each)
            return bool(_device_of(each) != region.device)

        def is_there(each: Any) -> bool:
            return each in region.nodes or each in region.inputs

        for each in self._unplaced(node, is_there, is_input):
            if each is not node and is_input(each):
                self._make_ready(each)
                region.inputs[each] = None
            else:
                region.nodes[each] = None

    def _waits_for(self, region: Region, node: Any) -> bool:
        """Whether a number comes from the shape of something that only this region has."""
        if node in self._ready:
            return False
        needed = self._unplaced(node, self._ready.__contains__, self._homes.__contains__)
        return any(self._homes.get(each) is region or self._is_fill(each) for each in needed)

    def _is_fill(self, node: Any) -> bool:
        return node in self._floating and not is_arithmetic(node) and not is_view(node)

    def _make_ready(self, node: Any) -> None:
        if node in self._ready:
            return

        def is_computed(each: Any) -> bool:
            return each in self._homes or self._is_fill(each)

        is_ready = self._ready.__contains__
        for each in [node] if is_computed(node) else self._unplaced(node, is_ready, is_computed):
            if not is_computed(each):
                self.steps.append(each)
            else:
                if each not in self._homes:
                    self._give_to_hotfuse(each)
                region = self._homes[each]
                region.outputs[each] = None
                if region is self._open:
                    self._close()
            self._ready.add(each)


def _is_rearrangement(node: Any) -> bool:
    """Whether it is a view with each element of its base once, as a transpose is."""
    if not is_view(node) or len(node.all_input_nodes) != 1 or is_item(node):
        return False
    view, base = node.meta["val"], node.args[0].meta["val"]
    if not isinstance(view, torch.Tensor) or not _shapes.is_static(view):
        return False
    return _shapes.is_static(base) and view.numel() == base.numel() and _shapes.is_dense(view)


def _absorb_views(steps: list[Any]) -> list[Any]:
    """A region writes a rearranged output itself, if nothing else reads the output."""
    readers = collections.Counter(node for step in steps for node in reads(step))
    homes: dict[Any, Region] = {}
    kept = []
    for step in steps:
        if isinstance(step, Region):
            homes |= {node: step for node in step.outputs if not _is_write(node)}
        elif _is_rearrangement(step) and (base := step.args[0]) in homes and readers[base] == 1:
            region = homes[step] = homes[base]
            del region.outputs[base]
            region.outputs[step] = region.nodes[step] = None
            continue
        kept.append(step)
    return kept


def partition(graph: Any) -> Partition:
    placed = _Partitioner(graph)
    return Partition(_absorb_views(placed.steps), placed.refusals)
