"""A loss function as Dynamo captures it: a graph, the code around that, and guards.

This is how `torch.compile(...).aot_compile` uses Dynamo. Calling the guards and the code directly
spares each step the frame hook and its wrappers, which take about as long as a small model does.
"""

from __future__ import annotations

import types
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._dynamo import convert_frame, guards, utils
from torch.nn.modules import module

from ._joint import mark_loss

_SETTINGS = {
    "assume_static_by_default": True,
    "automatic_dynamic_shapes": False,
    "record_runtime_overhead": False,  # Marks for torch's profiler, at every call.
    # By default it misses that a parameter is frozen or tied, or that a module gets a hook.
    "skip_tensor_guards_with_matching_dict_tags": False,
    "skip_no_tensor_aliasing_guards_on_parameters": False,
    "skip_nnmodule_hook_guards": False,
}

_GLOBAL_HOOKS = (
    module._global_forward_pre_hooks,
    module._global_forward_hooks,
    module._global_backward_pre_hooks,
    module._global_backward_hooks,
)

# From a graph and its example inputs, to what is called in its place.
Backend = Callable[[Any, Sequence[Any]], Callable[..., Any]]


def _marked(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    # Dynamo guards only what is read, and would miss the first hook on all modules.
    for hooks in _GLOBAL_HOOKS:
        len(hooks)
    result = function(*args, **kwargs)
    loss = result[0] if isinstance(result, tuple) and result else result
    mark_loss(loss if isinstance(loss, torch.Tensor) else None)
    return result


class _Guards(guards.CheckFunctionManager):
    """It keeps each object whose address it checks, so that no other gets that address."""

    def __init__(self, code: types.CodeType, output_graph: Any) -> None:
        self.objects: list[Any] = []
        super().__init__(code, output_graph)

    def id_ref(self, obj: Any, obj_str: str) -> int:
        self.objects.append(obj)
        return id(obj)


class Capture:
    """A call is a dict of `function`, `args` and `kwargs`. One that `fits` may be `run`."""

    def __init__(self, call: dict[str, Any], backend: Backend) -> None:
        # Dynamo adds to the globals, and what it adds must go when this does.
        scope = dict(globals())
        marked = types.FunctionType(_marked.__code__, scope)
        with (
            convert_frame.compile_lock,
            torch._dynamo.config.patch(_SETTINGS),
            utils.get_metrics_context(),
            utils.dynamo_timed("fullgraph_capture"),
        ):
            # Else the guards ask for the grad mode and autocast of the last torch.compile.
            convert_frame.initial_global_state = convert_frame.GlobalStateGuard()
            captured = convert_frame.fullgraph_capture(marked, (), call)
            frame, graph = captured.graph_capture_output, captured.backend_input
            self._guards = _Guards(marked.__code__, frame.output_graph)
        # Dynamo registers such a hook after the graph, which here is after the backward pass.
        if {"register_hook", "register_post_accumulate_grad_hook"} & {*frame.bytecode.co_names}:
            raise NotImplementedError("it registers a hook on a gradient, which would not run")
        # A copy, since guards in Python hold the first in a cycle that the collector cannot see.
        scope = {**scope, graph.backend_id: backend(graph.graph_module, graph.example_inputs)}
        self.run: Callable[..., Any] = types.FunctionType(frame.bytecode, scope)
        self.fits: Callable[[dict[str, Any]], bool] = self._guards.guard_manager.root.check

    def misfit(self, call: dict[str, Any]) -> str:
        """The first guard that `call` fails."""
        parts = self._guards.guard_manager.check_verbose(call).verbose_code_parts
        return " ".join("; ".join(parts).split())
