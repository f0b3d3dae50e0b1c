"""Which nodes of an ATen graph Hotfuse can compute, and computing them on its tracers."""

from __future__ import annotations

import operator
from collections.abc import Collection, Sequence
from typing import Any

import torch
from torch.fx.node import map_arg

import hotfuse as hf

from .. import _core
from ._lowerings import DTYPES, LOWERINGS, Call, Checks, Kind, Lowering, cast
from ._origins import describe, first_origin, origin

NUMBERS = (torch.SymInt, torch.SymFloat, torch.SymBool, int, float)
_ABOUT_THE_RESULT = ("dtype", "layout", "device", "pin_memory", "memory_format")
_MAX_RANK = 30  # Some lowerings add an axis or two to Hotfuse's 32.
_SIZES: dict[Any, Any] = {
    torch.ops.aten.sym_size.int: lambda x, dim: x.shape[dim],
    torch.ops.aten.sym_numel.default: lambda x: x.size,
}


def tensors_of(node: Any) -> list[Any]:
    """The fake tensors that stand for its results."""
    value = node.meta.get("val")
    items = value if isinstance(value, list | tuple) else [value]
    return [item for item in items if isinstance(item, torch.Tensor)]


def is_item(node: Any) -> bool:
    """Whether it picks one of several results."""
    return node.op == "call_function" and node.target is operator.getitem


def is_arithmetic(node: Any) -> bool:
    """Whether it makes a number from numbers, or from a shape."""
    if node.op != "call_function" or not isinstance(node.meta.get("val"), NUMBERS):
        return False
    is_plain = not isinstance(node.target, torch._ops.OperatorBase) and not is_item(node)
    return is_plain or node.target in _SIZES


def _about_tensor(tensor: Any, device: Any) -> str | None:
    if tensor.dtype not in DTYPES:
        return f"Hotfuse has no {str(tensor.dtype).removeprefix('torch.')}"
    if tensor.layout is not torch.strided or tensor.is_nested:
        return "a tensor is sparse or nested"
    if tensor.is_neg():
        return "a tensor is a negated view"
    if tensor.ndim > _MAX_RANK:
        return f"a tensor has more than {_MAX_RANK} axes"
    if tensor.device.type not in ("cpu", "cuda"):
        return f"Hotfuse does not run on {tensor.device.type}"
    if tensor.device != device and (tensor.ndim or tensor.device.type != "cpu"):
        return "it goes from one device to another"
    return None


def refusal(node: Any) -> str | None:
    """Why the operation of this node must run in PyTorch. None if Hotfuse computes it."""
    lowering = LOWERINGS.get(node.target) if node.op == "call_function" else None
    if lowering is None:
        tags = getattr(node.target, "tags", ())
        if torch.Tag.nondeterministic_seeded in tags:
            return "it draws from PyTorch's random generator"
        if torch.Tag.data_dependent_output in tags:
            return "it gives a tensor's value to Python, as item() does"
        return "Hotfuse has no such operation"
    results = tensors_of(node)
    if not results or any("val" not in each.meta for each in node.all_input_nodes):
        return "the graph does not give its types"
    if node.kwargs.get("pin_memory"):
        return "its result is pinned"
    if any(isinstance(each, complex) for each in (*node.args, *node.kwargs.values())):
        return "Hotfuse has no complex numbers"
    for tensor in results + [x for each in node.all_input_nodes for x in tensors_of(each)]:
        if reason := _about_tensor(tensor, results[0].device):
            return reason
    return lowering.unless(node) if lowering.unless else None


def lowering_of(node: Any) -> Lowering:
    """For a node with no refusal. An item has that of the node that it picks from."""
    return LOWERINGS[node.args[0].target if is_item(node) else node.target]


def is_view(node: Any) -> bool:
    whole = node.args[0] if is_item(node) else node
    lowering = LOWERINGS.get(whole.target) if whole.op == "call_function" else None
    return lowering is not None and lowering.kind is Kind.VIEW


def has_checks(node: Any) -> bool:
    lowering = LOWERINGS.get(node.target)
    return bool(lowering and lowering.checks and lowering.checks(node))


def _lower(node: Any, args: Any, kwargs: Any, checks: Checks | None) -> Any:
    if checks is not None and has_checks(node):
        checks.place = describe(node)
    else:
        checks = None
    options = {name: value for name, value in kwargs.items() if name not in _ABOUT_THE_RESULT}
    call = Call(DTYPES[tensors_of(node)[0].dtype], checks)
    results = LOWERINGS[node.target].function(call, *args, **options)
    inferred = node.meta["val"]
    if isinstance(inferred, torch.Tensor):
        return cast(results, call.dtype)
    return [
        None if tensor is None else cast(result, DTYPES[tensor.dtype])
        for result, tensor in zip(results, inferred, strict=True)
    ]


def evaluate_nodes(nodes: Collection[Any], values: dict[Any, Any], checks: Checks | None) -> None:
    """Adds each node's value to `values`, which has all that they read. Call it while tracing."""
    _core.set_source(*first_origin(nodes))
    try:
        for node in nodes:
            args, kwargs = map_arg((node.args, node.kwargs), values.__getitem__)
            # A node that PyTorch added, and gave no line, counts with the one before it.
            if (site := origin(node))[1]:
                _core.set_source(*site)
            if node.target in LOWERINGS:
                values[node] = _lower(node, args, kwargs, checks)
            else:
                values[node] = _SIZES.get(node.target, node.target)(*args, **kwargs)
    except Exception as error:
        error.add_note(f"Hotfuse was tracing {describe(node)}")
        raise
    finally:
        _core.set_source("", 0)


def constant_of(module: Any, node: Any) -> Any:
    return operator.attrgetter(node.target)(module)


def _calls(graph: Any) -> list[Any]:
    return [node for node in graph.nodes if node.op not in ("placeholder", "get_attr", "output")]


def check_whole(graph: Any) -> None:
    """Raises NotImplementedError for the first operation that `evaluate` cannot compute."""
    for node in _calls(graph):
        reason = None if is_item(node) or is_arithmetic(node) else refusal(node)
        if reason or node.target is torch.ops.aten.copy_.default:
            raise NotImplementedError(f"{describe(node)}: {reason or 'it writes to an input'}")


def evaluate(module: Any, inputs: Sequence[Any], checks: Checks | None = None) -> list[Any]:
    """The outputs of a graph that passes `check_whole`, from Arrays and numbers, while tracing."""
    graph = module.graph
    values = dict(zip(graph.find_nodes(op="placeholder"), inputs, strict=True))
    for node in graph.find_nodes(op="get_attr"):
        constant = constant_of(module, node)
        values[node] = hf.asarray(constant.detach()) if torch.is_tensor(constant) else constant
    evaluate_nodes(_calls(graph), values, checks)
    outputs = map_arg(graph.output_node().args[0], values.__getitem__)
    return list(outputs) if isinstance(outputs, list | tuple) else [outputs]
