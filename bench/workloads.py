"""The workloads' targets, and how near to the reference their answers must be.

workloads.cpp makes the inputs. It and each peer_*.py have a table with the same names.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import references as ref
from references import Array

LEVEL = 1.1  # Hotfuse is level with a peer if it takes at most this many times as long.


@dataclass(frozen=True)
class Sooner:
    """How many times sooner than the peers the first result must come."""

    cold: float | None = None
    compiled: float | None = None  # Cold, if it waits for all its kernels.
    warm: float | None = None  # And from a bundle.


@dataclass(frozen=True)
class Cost:
    """The least that a step must do."""

    bytes: float = 0
    flops: float = 0


def touched_once(inputs: Sequence[Array], outputs: Sequence[Array]) -> Cost:
    return Cost(sum(each.size for each in [*inputs, *outputs]) * inputs[0].itemsize)


def adamw_traffic(inputs: Sequence[Array], _: object) -> Cost:
    """It reads four arrays and writes three."""
    return Cost(sum(each.nbytes for each in inputs) * 7 / 4)


def products(uses: Sequence[int], inputs: Sequence[Array], _: object) -> Cost:
    """Of a network whose first, inner and last layers each run so many times."""
    rows = inputs[0][0].size / inputs[0].shape[-1]
    first, *inner, last = (weight.size for weight in inputs[2::2])
    # A product has two more in the backward pass, but one that reads the samples has only one.
    reads_samples = 2 * first if uses[0] == 1 else 0
    weights = uses[0] * first + uses[1] * sum(inner) + uses[2] * last
    return Cost(flops=rows * (6 * weights - reads_samples))


@dataclass(frozen=True)
class Workload:
    name: str
    reference: Callable[..., Sequence[Array]]  # From the inputs in float64 to the outputs.
    # An element agrees if it is within absolute + relative * |reference|.
    relative: float
    absolute: float
    target: float | None = None  # How many times as fast as the fastest peer.
    launches: int | None = 1  # The most in a step.
    by_hand: float | None = None  # The most time, as a multiple of that of the form "by-hand".
    first_result: Sooner | None = None  # If set, the time to the first result is measured.
    interpreted: bool = False  # Whether the interpreter is timed beside NumPy, which it must beat.
    gpu_compile: bool = False  # Whether compiling it for GPUs is timed.
    steady: bool = True  # Whether the steady state is timed.
    steps: int = 1  # In a call. Times and launches are shown for one step.
    calls: int = 2  # Before the outputs are checked. The second replays what the first built.
    checked: int | None = None  # If set, only so many leading elements are compared.
    cost: Callable[..., Cost] | None = None  # From the inputs and the outputs.
    # Only for a program of portable.py, which Hotfuse too runs from Python.
    inputs: Callable[[], Sequence[Array]] | None = None

    @property
    def family(self) -> str:
        return self.name.rpartition("/")[0]

    @property
    def size(self) -> int | None:
        last = self.name.rpartition("/")[2]
        return int(last) if last.isdigit() else None

    def disagreement(self, outputs: Sequence[Array], expected: Sequence[Array]) -> str | None:
        """Says how the outputs first differ from the reference's, if they do."""
        if len(outputs) != len(expected):
            return f"it gave {len(outputs)} outputs, not {len(expected)}"
        for index, (output, reference) in enumerate(zip(outputs, expected, strict=True)):
            if output.shape != reference.shape:
                return f"output {index} has the shape {output.shape}, not {reference.shape}"
            got, wanted = output.ravel()[: self.checked], reference.ravel()[: self.checked]
            close = np.abs(got - wanted) <= self.absolute + self.relative * np.abs(wanted)
            if not close.all():
                at = close.argmin()
                return f"element {at} of output {index} is {got[at]:.9g}, not {wanted[at]:.9g}"
        return None


def training(
    name: str,
    loss: Callable[..., Any],
    calls: int = 1,
    uses: Sequence[int] = (1, 1, 1),
    **others: Any,
) -> Workload:
    """Training magnifies rounding, so only the early losses are comparable."""
    others |= {"calls": calls, "checked": 20, "cost": partial(products, uses)}
    return Workload(name, ref.training(loss, calls), 1e-3, 0, **others)


SOONER = Sooner(cold=10, compiled=2, warm=15)
# What is asked of each of the five main workloads. mlp_adam's share is split between these two.
MAIN: dict[str, Any] = {"first_result": SOONER, "interpreted": True, "gpu_compile": True}
FIRST_STEP, FIRST_EPOCH = "mlp_depth/8", "mlp_adam"

WORKLOADS = [
    Workload("logit_grad/first/f32", ref.logit_first, 0, 2e-6, target=2, by_hand=1.15, **MAIN),
    Workload("logit_grad/first/f64", ref.logit_first, 0, 1e-13, target=2, by_hand=1.15),
    Workload("logit_grad/second/f32", ref.logit_second, 0, 2e-6),
    Workload("logit_grad/second/f64", ref.logit_second, 0, 1e-13),
    Workload("adamw_many", ref.adamw_many, 1e-6, 2e-7, target=1, cost=adamw_traffic),
    Workload("chain/4096", ref.chain, 1e-5, 1e-5, target=1.4, cost=touched_once),
    Workload("chain/256", ref.chain, 1e-5, 1e-5, target=1.4, first_result=Sooner(4, 4, 10)),
    Workload("rows/layer_norm", ref.layer_norm, 1e-5, 1e-5, target=1.2, cost=touched_once),
    Workload("rows/softmax", ref.softmax, 1e-5, 0, target=1.5, cost=touched_once),
    Workload("softmax_loss/value", ref.softmax_loss, 1e-5, 0, launches=2),
    Workload(
        "softmax_loss/gradients", ref.softmax_gradients, 1e-5, 2e-6, target=3, launches=2, **MAIN
    ),
    training(
        FIRST_EPOCH,
        ref.mlp_loss,
        target=6,
        launches=2,
        steps=200,
        first_result=Sooner(cold=1),
        interpreted=True,
    ),
    training("ode_classifier", ref.classifier_loss, 3, (1, 32, 1), target=6, launches=4, **MAIN),
    training("small_ode", ref.trajectory_loss, 3, (12_000,) * 3, target=7, launches=3, **MAIN),
    training("wide_ode", ref.trajectory_loss, 2, (12_000,) * 3, launches=None),
    # mlp_adam's first step, and that of a network twice as deep.
    training(FIRST_STEP, ref.mlp_loss, 3, steady=False, first_result=SOONER, gpu_compile=True),
    training("mlp_depth/16", ref.mlp_loss, 3, steady=False, first_result=SOONER),
]
