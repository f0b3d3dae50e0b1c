"""A graph that Dynamo captured, and its backward pass, as one functional ATen graph.

PyTorch's own autograd makes the backward pass, so its formulas and the user's functions hold.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._dynamo.convert_frame import compile_lock
from torch._subclasses.functional_tensor import FunctionalTensorMode, dispatch_functionalize
from torch.fx.experimental.proxy_tensor import make_fx

from . import _noise
from ._decompositions import decompositions


@torch.compiler.allow_in_graph
def mark_loss(loss: Any) -> None:
    """Shows, in the captured graph, which value is the loss."""


class Joint(NamedTuple):
    """The outputs of `graph` are the results, the changed inputs and then the gradients.

    Its inputs are those of the forward pass, and then the noise.
    """

    graph: torch.fx.GraphModule
    results: list[Any]  # Fake tensors.
    changed: list[int]  # The inputs that the forward pass writes to.
    trained: list[int]  # The inputs that get a gradient.
    noise: list[_noise.Draw]


class _LossFinder(torch.fx.Interpreter):
    def __init__(self, module: Any) -> None:
        super().__init__(module)
        self.extra_traceback = False
        self.loss: Any = None

    def call_function(self, target: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if target is mark_loss:
            self.loss = args[0]
            return None
        if target is torch.ops.higher_order.tag_activation_checkpoint:
            # Computed a second time, its dropout would draw again.
            return _LossFinder(args[0]).run(*args[1:])
        return super().call_function(target, args, kwargs)


def _gradients(loss: Any, params: Sequence[Any]) -> Sequence[Any]:
    if loss is None:
        raise TypeError("compile_step: expected the loss as a tensor, alone or first in a tuple")
    if loss.numel() != 1:
        raise ValueError(f"compile_step: the loss must be one number, not {tuple(loss.shape)}")
    grads = []
    if loss.requires_grad and params:
        with torch._C._DisableAutocast():
            grads = torch.autograd.grad(loss, params, allow_unused=True)
    if all(grad is None for grad in grads):
        raise ValueError(
            "compile_step: none of the optimizer's parameters gets a gradient from the loss"
            + ("" if torch.is_grad_enabled() else ", since gradients are switched off")
        )
    return grads


def trace_joint(
    forward: torch.fx.GraphModule, inputs: Sequence[Any], wanted: Sequence[int]
) -> Joint:
    """`wanted` are the positions of the inputs whose gradients are asked for."""
    trained: list[int] = []

    def both_passes(*tensors: Any) -> list[Any]:
        finder = _LossFinder(forward)
        results = finder.run(*tensors)
        grads = _gradients(finder.loss, [tensors[i] for i in wanted])
        trained[:] = [i for i, grad in zip(wanted, grads, strict=True) if grad is not None]
        return [*results, *tensors, *(grad for grad in grads if grad is not None)]

    functional = dispatch_functionalize(both_passes, FunctionalTensorMode())
    with (
        compile_lock,  # make_fx patches nn.Module for all threads, and Dynamo cannot trace that.
        enable_python_dispatcher(),
        torch.fx.traceback.preserve_node_meta(),
        torch.autograd.set_detect_anomaly(False),  # It would read values, and there are none.
        torch.autograd.set_multithreading_enabled(False),
    ):
        table = decompositions() | _noise.DECOMPOSITIONS
        graph = make_fx(functional, table, tracing_mode="fake")(*inputs)

    # An input that comes out as another node was written to.
    before = graph.graph.find_nodes(op="placeholder")
    output = graph.graph.output_node()
    nodes = output.args[0]
    count = len(nodes) - len(inputs) - len(trained)
    results, after, grads = nodes[:count], nodes[count : -len(trained)], nodes[-len(trained) :]
    changed = [i for i, node in enumerate(after) if node is not before[i]]
    output.args = ([*results, *(after[i] for i in changed), *grads],)
    types = [node.meta["val"] for node in results]
    graph.graph.eliminate_dead_code()
    return Joint(graph, types, changed, trained, _noise.make_inputs(graph.graph))
