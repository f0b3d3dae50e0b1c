"""compile_step, which finds the graph and the parameters of a whole training step.

Dynamo captures the loss function, and its guards notice whatever the function depends on. What it
then calls in place of the captured graph takes the whole step.
"""

from __future__ import annotations

import inspect
import operator
import types
import weakref
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

import torch
from torch._dynamo import decorators, exc
from torch.optim import optimizer as torch_optimizer

from .. import _core
from ._joint import mark_loss, trace_joint
from ._optimizers import Fused, Members, Update
from ._whole_step import WholeStep

_ADVICE = 'Or use torch.compile(backend="hotfuse"), and call backward() and step() yourself.'

_HOOKS = operator.attrgetter("_backward_hooks")
_LATE_HOOKS = operator.attrgetter("_post_accumulate_grad_hooks")

_DYNAMO_SETTINGS = {
    "record_runtime_overhead": False,  # Marks for torch's profiler, at every call.
    # By default it misses that a parameter is frozen or tied, or that a module gets a hook.
    "skip_tensor_guards_with_matching_dict_tags": False,
    "skip_no_tensor_aliasing_guards_on_parameters": False,
    "skip_nnmodule_hook_guards": False,
}


class _Graph:
    """What Dynamo calls. Its guards fix the inputs' types, but not which tensors they are."""

    def __init__(
        self, optimizer: Fused, max_norm: float | None, forward: Any, examples: Sequence[Any]
    ) -> None:
        self._optimizer, self._max_norm, self._forward = optimizer, max_norm, forward
        self._learnable = [i for i, x in enumerate(examples) if getattr(x, "requires_grad", False)]
        self._programs: dict[tuple[int, ...], WholeStep] = {}
        # What the last step ran, and all the objects that it was chosen for.
        self._last: tuple[WholeStep, Update, list[Any]] | None = None

    def take_step(self, inputs: Sequence[Any]) -> list[Any]:
        learnable = list(map(inputs.__getitem__, self._learnable))
        if any(map(_HOOKS, learnable)) or any(map(_LATE_HOOKS, learnable)):
            raise ValueError(
                "compile_step: a parameter has a hook on its gradient, which would not run. "
                f"Remove it. {_ADVICE}"
            )
        roots = (*learnable, self._optimizer.state, self._optimizer.param_groups)
        last, self._last = self._last, None
        if not (last and _core.matches_snapshot(roots, last[2]) and last[1].has_its_rules()):
            program, members = self._choose(inputs)
            last = program, Update(self._optimizer, members), _core.take_snapshot(roots)
        program, update, _ = last
        try:
            results = program.run(update, inputs)
        except BaseException:
            update.undo()
            raise
        self._last = last
        return results

    def _choose(self, inputs: Sequence[Any]) -> tuple[WholeStep, Members]:
        """The program, and the parameters that it trains."""
        if not all(map(torch.is_tensor, inputs)):
            raise ValueError("compile_step: a size is marked as dynamic, but each must be static")
        for tensor in map(inputs.__getitem__, self._learnable):
            if not tensor.is_leaf:
                raise ValueError(
                    f"compile_step: a tensor of the shape {tuple(tensor.shape)} was computed with "
                    "gradients outside the step; compute it in the loss function, or detach it"
                )
        groups = self._optimizer.param_groups
        params = chain(*(group["params"] for group in groups))
        positions = {id(inputs[i]): i for i in self._learnable}
        wanted = tuple(positions[id(p)] for p in params if id(p) in positions)
        if len(set(wanted)) < len(wanted):
            raise ValueError("compile_step: the optimizer has the same parameter twice")
        if wanted not in self._programs:
            self._programs[wanted] = WholeStep(
                trace_joint(self._forward, inputs, wanted), self._max_norm
            )
        program = self._programs[wanted]
        trained = {id(inputs[i]) for i in program.joint.trained}
        members = ((group, [p for p in group["params"] if id(p) in trained]) for group in groups)
        return program, [(group, each) for group, each in members if each]


def _with_marked_loss(function: Callable[..., Any]) -> Callable[..., Any]:
    def marked(*args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        loss = result[0] if isinstance(result, tuple) and result else result
        mark_loss(loss if isinstance(loss, torch.Tensor) else None)
        return result

    # Dynamo keeps its graphs, and counts them against its limit, by code object.
    name = getattr(function, "__name__", type(function).__name__)
    code = marked.__code__.replace(co_name=name)
    return types.FunctionType(code, globals(), name, closure=marked.__closure__)


class _Step:
    def __init__(
        self, function: Callable[..., Any], optimizer: Fused, max_norm: float | None
    ) -> None:
        self._optimizer, self._max_norm = optimizer, max_norm
        self._graphs: list[_Graph] = []
        self._patches: list[Any] = []
        # Dynamo keeps its backends for good, so it gets nothing that would keep the model.
        weak = weakref.proxy(self)
        self._compiled = torch.compile(
            _with_marked_loss(function),
            backend=lambda forward, examples: weak._add_graph(forward, examples),
            fullgraph=True,
            dynamic=False,
        )

    def _add_graph(self, forward: Any, examples: Sequence[Any]) -> Callable[..., Any]:
        # Dynamo makes its guards and its code once this returns. `take` puts the settings back.
        self._patches.append(torch._dynamo.config.patch(_DYNAMO_SETTINGS))
        self._patches[-1].__enter__()
        self._graphs.append(_Graph(self._optimizer, self._max_norm, forward, examples))
        weak = weakref.proxy(self._graphs[-1])
        return lambda *inputs: weak.take_step(inputs)

    @decorators.skip  # An outer torch.compile must call this, and not trace it.
    def take(self, *args: Any, **kwargs: Any) -> Any:
        optimizer = self._optimizer
        if (
            optimizer._optimizer_step_pre_hooks
            or optimizer._optimizer_step_post_hooks
            or torch_optimizer._global_optimizer_pre_hooks
            or torch_optimizer._global_optimizer_post_hooks
        ):
            raise ValueError(
                f"compile_step: the optimizer's hooks would not run. Remove them. {_ADVICE}"
            )
        try:
            result = self._compiled(*args, **kwargs)
        except exc.FailOnRecompileLimitHit as error:
            raise RuntimeError(
                "compile_step: the step was traced again too often. Pass a number that changes as "
                "a tensor, or for many shapes raise torch._dynamo.config.recompile_limit."
            ) from error
        except (exc.Unsupported, exc.UserError, NotImplementedError) as error:
            raise NotImplementedError(
                f"compile_step: the step does not trace whole: {error}\n{_ADVICE}"
            ) from None
        finally:
            while self._patches:
                self._patches.pop().__exit__(None, None, None)
        optimizer._opt_called = True  # A scheduler warns otherwise.
        return result


def compile_step(
    loss_function: Callable[..., Any], optimizer: Fused, *, max_grad_norm: float | None = None
) -> Callable[..., Any]:
    """Returns a function that calls `loss_function` and takes one step of `optimizer` on it.

    `loss_function` returns the loss, or a tuple that begins with it, and so does the step. No
    parameter's `grad` is read or written. `max_grad_norm` clips as `clip_grad_norm_` does.
    """
    if not callable(loss_function):
        raise TypeError(f"compile_step: expected a function, not {type(loss_function).__name__}")
    kind = type(optimizer)
    if not isinstance(optimizer, Fused) or inspect.unwrap(kind.step) is not Fused.step:
        raise TypeError(
            "compile_step: expected hotfuse.torch's SGD, RMSprop, Adam or AdamW with its own step, "
            f"not {kind.__module__}.{kind.__qualname__}"
        )
    if max_grad_norm is not None and not max_grad_norm > 0:
        raise ValueError(f"compile_step: max_grad_norm must be above 0, not {max_grad_norm}")
    step: Callable[..., Any] = _Step(loss_function, optimizer, max_grad_norm).take
    return step
