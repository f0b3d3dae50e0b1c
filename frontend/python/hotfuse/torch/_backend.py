"""What `torch.compile(backend="hotfuse")` calls for each graph that Dynamo captures.

AOTAutograd turns that into functional ATen graphs, one for each pass. Each is cut into regions and
written out as a Python function. A region is traced, planned and compiled at its first call.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._dynamo.utils import counters, flatten_graph_inputs
from torch._functorch.aot_autograd import aot_module_simplified
from torch._functorch.partitioners import default_partition

from .. import _core
from ._aliases import keep_roles, view_updated_inputs
from ._decompositions import decompositions
from ._evaluate import is_view
from ._origins import operation_name, origin_or_caller
from ._partition import partition
from ._program import make_program

_PASS = "partitioner_tag"
_BACKWARD = "is_backward"


def _compile(module: Any, name: str) -> Callable[[list[Any]], Any]:
    parts = partition(module.graph)
    for node, reason in parts.refusals.items():
        _core.note_fallback(operation_name(node), reason, *origin_or_caller([node]))
    return make_program(module, parts.steps, f"torch.compile {name}")


def _compile_forward(module: Any, _: Sequence[Any]) -> Any:
    view_updated_inputs(module.graph)
    return _compile(module, "forward")


@torch.compiler.disable
def _compile_backward(module: Any, _: Sequence[Any]) -> Any:
    """Autograd calls both this and its result, perhaps inside a function that Dynamo watches."""
    return torch.compiler.disable(_compile(module, "backward"))


def _split_passes(joint: Any, *arguments: Any, **options: Any) -> Any:
    """Saves what eager mode does, but bases in place of views, which the backward pass repeats."""
    graph = joint.graph
    copies: dict[Any, Any] = {}
    pending = [node for node in reversed(graph.nodes) if node.meta.get(_PASS) == _BACKWARD]
    while pending:
        user = pending.pop()
        for view in user.all_input_nodes:
            if not is_view(view) or view.meta.get(_PASS) == _BACKWARD:
                continue
            if view not in copies:
                with graph.inserting_before(user):
                    copies[view] = graph.node_copy(view)
                copies[view].meta[_PASS] = _BACKWARD
                pending.append(copies[view])
            elif copies[view] > user:
                continue
            user.replace_input_with(view, copies[view])
    forward, backward = default_partition(joint, *arguments, **options)
    keep_roles(graph, forward.graph, options["num_fwd_outputs"])
    return forward, backward


def backend(
    graph: torch.fx.GraphModule, example_inputs: Sequence[Any], **settings: Any
) -> Callable[..., Any]:
    """The backend that the name "hotfuse" stands for."""
    if settings:
        raise ValueError(
            f"hotfuse: torch.compile was given {' and '.join(settings)}, which only Inductor has; "
            "Hotfuse's settings are those of hotfuse.set_options"
        )
    compiled: Callable[..., Any]
    if any(isinstance(each, list | tuple | dict) for each in example_inputs):
        compiled = flatten_graph_inputs(graph, example_inputs, backend)
    else:
        # DistributedDataParallel's splitter learns from this count that AOTAutograd ran.
        counters["aot_autograd"]["total"] += 1
        compiled = aot_module_simplified(
            graph,
            example_inputs,
            fw_compiler=_compile_forward,
            bw_compiler=_compile_backward,
            partition_fn=_split_passes,
            decompositions=decompositions(),
            keep_inference_input_mutations=True,
        )
    return compiled
