"""torch.optim's optimizers, with a step of one launch.

They inherit their options and the form of their state, and keep nothing beside it. So whatever
changes `state` or `param_groups` between steps works as it does in torch.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar

import torch

from . import _updates
from ._tensors import Call, add_to_each, jit_into
from ._updates import Group, Rule, Run

# Some parameters of each of some groups.
Members = Iterable[tuple[Group, Sequence[Any]]]


def as_operand(tensor: Any) -> Any:
    """Real, and with an axis: 0-d arithmetic is repeated by each user, and so never in place."""
    if tensor.is_complex():
        return torch.view_as_real(tensor.detach())
    return tensor if tensor.ndim else tensor.detach().view(1)


def _gaps(tensors: list[Any]) -> list[int]:
    """The positions of None. A test for equality would call each tensor."""
    if type(None) not in map(type, tensors):
        return []
    return [position for position, tensor in enumerate(tensors) if tensor is None]


class Update:
    """The operands of steps of some parameters on one device, while their state stays in place.

    Call `advance` for each step, and `undo` if that step fails.
    """

    def __init__(self, optimizer: Fused, members: Members) -> None:
        self.tensors: list[Any] = []  # Each parameter, and then its moments.
        self._optimizer, self._states = optimizer, optimizer.state
        self._groups: list[tuple[Group, Rule, slice]] = []
        self._counters: list[Any] = []
        self._steps: list[float] = []  # SGD has no counters, and must know only of a first step.
        self._added: list[tuple[Any, str]] = []
        self._is_used = False
        try:
            for group, params in members:
                self._add_group(group, params)
        except BaseException:
            self._remove_added()
            raise

    def has_its_rules(self) -> bool:
        """Whether no option has changed which moments there are."""
        rule_of = self._optimizer._rule_of
        return all(rule_of(group) == rule for group, rule, _ in self._groups)

    def advance(self) -> tuple[tuple[Run, ...], list[float]]:
        """Counts a step, and returns its runs and their numbers."""
        if self._is_used and self._added:
            self._added, self._steps = [], [2.0] * len(self._steps)
        self._is_used = True
        steps = add_to_each(self._counters, 1) if self._counters else self._steps
        runs: list[Run] = []
        numbers: list[float] = []
        for group, rule, part in self._groups:
            own = steps[part]
            # Counts differ once a parameter has gone without a gradient.
            is_level = own.count(own[0]) == len(own)
            for step in own[:1] if is_level else own:
                more = rule.numbers(group, step)
                numbers += more
                runs.append(Run(rule, len(own) if is_level else 1, len(more)))
        return tuple(runs), numbers

    def undo(self) -> None:
        add_to_each(self._counters, -1)
        self._remove_added()

    def _remove_added(self) -> None:
        for param, name in self._added:
            del self._states[param][name]
            if not self._states[param]:
                del self._states[param]

    def _add_group(self, group: Group, params: Sequence[Any]) -> None:
        optimizer, start = self._optimizer, len(self._steps)
        if group["differentiable"]:
            raise ValueError(
                f"{type(optimizer).__name__}: autograd cannot see this step; "
                "use torch.optim for differentiable=True"
            )
        rule = optimizer._rule_of(group)
        self._groups.append((group, rule, slice(start, start + len(params))))
        self._steps += [2.0] * len(params)
        states = list(map(self._states.__getitem__, params)) if rule.moments else []
        columns = [list(params)]
        for name in rule.moments:
            columns.append([state.get(name) for state in states])
            for position in _gaps(columns[-1]):
                param, self._steps[start + position] = params[position], 1.0
                columns[-1][position] = self._add(param, name, torch.zeros_like(param))
        self.tensors += itertools.chain.from_iterable(zip(*columns, strict=True))
        if optimizer._COUNTS_STEPS:
            counters = [state.get("step") for state in states]
            for position in _gaps(counters):
                counters[position] = self._new_counter(params[position])
            self._counters += counters

    def _new_counter(self, param: Any) -> Any:
        dtype = torch.promote_types(torch.get_default_dtype(), torch.float32)
        return self._add(param, "step", torch.zeros((), dtype=dtype, device="cpu"))

    def _add(self, param: Any, name: str, tensor: Any) -> Any:
        self._states[param][name] = tensor
        self._added.append((param, name))
        return tensor


@functools.lru_cache(maxsize=256)
def _step_of(name: str, runs: tuple[Run, ...]) -> Call:
    count = sum(run.params for run in runs)
    return jit_into(
        lambda old, given: _updates.updated(runs, old, given[:count], given[count:]), f"{name}.step"
    )


class Fused(torch.optim.Optimizer):
    """What the four have in common."""

    _rule_of: Callable[[Group], Rule]
    _COUNTS_STEPS: ClassVar[bool] = True
    _TAKES_SPARSE: ClassVar[bool] = False

    # With fused=True, torch's constructors ask GradScaler to leave the unscaling to the step.
    _step_supports_amp_scaling = property(lambda _: False, lambda _, value: None)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        # torch loads the counts of a fused or capturable group to the GPU, where a read waits. Its
        # SGD keeps a sparse momentum for a sparse gradient.
        for each in self.state.values():
            for name, value in each.items() if isinstance(each, dict) else ():
                if torch.is_tensor(value):
                    each[name] = value.cpu() if name == "step" else value.to_dense()

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Updates each parameter that has a gradient. Returns what `closure` does, if given."""
        loss = None
        if closure is not None:
            with torch.enable_grad():
                loss = closure()
        self._update_all()
        return loss

    @torch._disable_dynamo
    def _update_all(self) -> None:
        # By device. torch updates a parameter that is listed twice twice, so that starts a round.
        launches: dict[tuple[int, int], dict[int, list[Any]]] = {}
        listings: dict[int, int] = {}
        for number, group in enumerate(self.param_groups):
            for param in group["params"]:
                if (grad := param.grad) is None:
                    continue
                if grad.is_sparse and not self._TAKES_SPARSE:
                    raise RuntimeError(f"{type(self).__name__} does not support sparse gradients")
                turn = listings[id(param)] = listings.get(id(param), 0) + 1
                launch = launches.setdefault((turn, param.get_device()), {})
                launch.setdefault(number, []).append(param)
        for launch in launches.values():
            self._update([(self.param_groups[number], each) for number, each in launch.items()])

    def _update(self, members: Members) -> None:
        params = [param for _, each in members for param in each]
        grads = [param.grad for param in params]
        if self._TAKES_SPARSE:
            grads = [grad.to_dense() if grad.is_sparse else grad for grad in grads]
        update = Update(self, members)
        try:
            runs, numbers = update.advance()
            tensors = update.tensors
            if not all(map(torch.Tensor.dim, grads)) or any(map(torch.Tensor.is_complex, grads)):
                tensors = list(map(as_operand, tensors))
                grads = [as_operand(grad.resolve_conj()) for grad in grads]
            _step_of(type(self).__name__, runs)(tensors, grads + numbers)
        except BaseException:
            update.undo()
            raise
        torch.autograd.graph.increment_version(params)


class SGD(Fused, torch.optim.SGD):
    """`torch.optim.SGD`, with a step of one launch. A sparse gradient is made dense."""

    _rule_of = staticmethod(_updates.Sgd.of)
    _COUNTS_STEPS = False
    _TAKES_SPARSE = True


class RMSprop(Fused, torch.optim.RMSprop):
    """`torch.optim.RMSprop`, with a step of one launch."""

    _rule_of = staticmethod(_updates.RmsProp.of)


class Adam(Fused, torch.optim.Adam):
    """`torch.optim.Adam`, with a step of one launch."""

    _rule_of = staticmethod(_updates.Adam.of)


class AdamW(Fused, torch.optim.AdamW):
    """`torch.optim.AdamW`, with a step of one launch."""

    _rule_of = staticmethod(_updates.Adam.of)
