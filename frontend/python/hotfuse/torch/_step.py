"""compile_step, which finds the graph and the parameters of a whole training step.

Dynamo captures the loss function, and its guards notice whatever the function depends on. What it
then calls in place of the captured graph takes the whole step.
"""

from __future__ import annotations

import inspect
import operator
import warnings
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

import torch
from torch._C._dynamo.eval_frame import set_code_exec_strategy
from torch._dynamo import decorators, exc
from torch._dynamo.types import FrameAction, FrameExecStrategy
from torch.optim import optimizer as torch_optimizer

from .. import _core
from ._capture import Capture
from ._joint import trace_joint
from ._optimizers import Fused, Members, Update
from ._whole_step import WholeStep, picker

_ADVICE = 'Or use torch.compile(backend="hotfuse"), and call backward() and step() yourself.'

_HOOKS = operator.attrgetter("_backward_hooks")
_LATE_HOOKS = operator.attrgetter("_post_accumulate_grad_hooks")

_MOST_CAPTURES = 64
_MANY_CAPTURES = 16


class _Graph:
    """What Dynamo calls. Its guards fix the inputs' types, but not which tensors they are."""

    def __init__(
        self, optimizer: Fused, max_norm: float | None, forward: Any, examples: Sequence[Any]
    ) -> None:
        self._optimizer, self._max_norm, self._forward = optimizer, max_norm, forward
        self._learnable = [i for i, x in enumerate(examples) if getattr(x, "requires_grad", False)]
        self._pick_learnable = picker(self._learnable)
        self._programs: dict[tuple[int, ...], WholeStep] = {}
        # What the last step ran, and all the objects that it was chosen for.
        self._last: tuple[WholeStep, Update, list[Any]] | None = None

    def take_step(self, *inputs: Any) -> list[Any]:
        learnable = self._pick_learnable(inputs)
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


class _Step:
    def __init__(
        self, function: Callable[..., Any], optimizer: Fused, max_norm: float | None
    ) -> None:
        self._function, self._optimizer, self._max_norm = function, optimizer, max_norm
        self._captures: list[Capture] = []  # The latest to be used is first.
        self._traces = 0

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy traces for itself, since a capture is tied to this optimizer."""
        return object.__new__, (type(self),), {**vars(self), "_captures": [], "_traces": 0}

    def _capture_for(self, call: dict[str, Any]) -> Capture:
        captures = self._captures
        capture = next((each for each in captures[1:] if each.fits(call)), None)
        if capture is None:
            self._traces += 1
            if self._traces == _MANY_CAPTURES and captures:
                warnings.warn(
                    f"compile_step: the step has been traced {self._traces} times. Pass a number "
                    f"that changes as a tensor. This time it failed: {captures[0].misfit(call)}",
                    RuntimeWarning,
                    stacklevel=3,
                )
            optimizer, max_norm = self._optimizer, self._max_norm
            capture = Capture(call, lambda *graph: _Graph(optimizer, max_norm, *graph).take_step)
        others = [each for each in captures if each is not capture]
        self._captures = [capture, *others][:_MOST_CAPTURES]
        return capture

    @decorators.skip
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
        call, captures = (
            {"function": self._function, "args": args, "kwargs": kwargs},
            self._captures,
        )
        try:
            capture = (
                captures[0] if captures and captures[0].fits(call) else self._capture_for(call)
            )
            result = capture.run(**call)
        except (exc.Unsupported, exc.UserError, NotImplementedError) as error:
            raise NotImplementedError(
                f"compile_step: the step does not trace whole: {error}\n{_ADVICE}"
            ) from None
        optimizer._opt_called = True  # A scheduler warns otherwise.
        return result


# An outer torch.compile must leave the step, and all that it calls, as it is.
set_code_exec_strategy(_Step.take.__code__, FrameExecStrategy(FrameAction.SKIP, FrameAction.SKIP))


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
