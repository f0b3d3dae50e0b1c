"""Results that are views of an input which the graph updates.

In a functional graph they are views of the input's new value, which is a tensor of its own. With
dynamic shapes, AOTAutograd takes the strides and the offset of what the graph returns, and applies
them to the input's storage. That gives other elements if the input is, say, a slice.
"""

from __future__ import annotations

from typing import Any

import torch
from torch._functorch._aot_autograd.descriptors import InputMutationAOTOutput, PlainAOTOutput

from ._evaluate import is_item

_ROLE = "desc"  # What AOTAutograd says that an input or an output stands for.


def _is_alias(node: Any) -> bool:
    """Whether it is any view, with a lowering or not."""
    return getattr((node.args[0] if is_item(node) else node).target, "is_view", False)


def _reshapes_an_input() -> bool:
    """Then a new value is not laid out as its input was."""
    context = torch._guards.TracingContext.try_get()
    facts = context and context.fw_metadata
    return bool(facts) and any(each.mutates_metadata for each in facts.input_info)


def keep_roles(joint: Any, forward: Any, count: int) -> None:
    """The first `count` outputs' roles, which PyTorch loses if a checkpoint holds a random draw."""
    forward.output_node().meta.setdefault(_ROLE, joint.output_node().meta[_ROLE][:count])


def view_updated_inputs(graph: Any) -> None:
    """Makes each such result of a forward graph a view of the input itself."""
    if _reshapes_an_input():
        return
    output = graph.output_node()
    results, roles = list(output.args[0]), output.meta[_ROLE]
    inputs = {node.meta.get(_ROLE): node for node in graph.find_nodes(op="placeholder")}
    writes = graph.find_nodes(op="call_function", target=torch.ops.aten.copy_.default)
    # From a new value to its input. AOTAutograd itself writes those that autograd must see.
    updated = {write.args[1]: write.args[0] for write in writes}
    for node, role in zip(results, roles, strict=False):
        if isinstance(role, InputMutationAOTOutput):
            updated[node] = inputs[role.mutated_input]

    for place, role in enumerate(roles):
        if not isinstance(role, PlainAOTOutput) or not isinstance(results[place], torch.fx.Node):
            continue
        views, base = [], results[place]
        while base not in updated and _is_alias(base):
            views.append(base)
            base = base.args[0]
        if not views or base not in updated:
            continue
        results[place] = updated[base]
        for view in reversed(views):
            with graph.inserting_before(output):
                again = graph.node_copy(view)
            again.update_arg(0, results[place])
            results[place] = again
    output.args = (results,)
