"""Solvers for y' = field(t, y). They can be jitted, differentiated and mapped with vmap.

`y0` is a float32 or float64 array of any shape. `saveat` is a vector of the times to report, rising
or falling, and its first is the time of `y0`.
"""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from . import _core
from ._convert import beside

if TYPE_CHECKING:
    from ._core import Array, ArrayLike

    _Field = Callable[[Array, Array], ArrayLike]

__all__ = ["Solution", "Status", "check", "rk4", "rodas4", "tsit5"]
__dir__ = __all__.copy  # Not what this module imports.


class Status(enum.IntEnum):
    """The values of `Solution.status`."""

    SUCCESS = 0
    STEP_LIMIT = 1
    STEP_TOO_SMALL = 2
    NOT_FINITE = 3
    BAD_ARGUMENT = 4


class Solution(NamedTuple):
    """A state for each time, a Status, and how many steps were tried."""

    ys: Array
    status: Array
    steps: Array


def _in_dtype_of_state(field: _Field, solver: str) -> _Field:
    return lambda t, y: beside(field(t, y), y.dtype, solver)


def rk4(field: _Field, y0: ArrayLike, saveat: ArrayLike, steps: int = 1) -> Solution:
    """The classical method of order 4, with `steps` equal steps from each time to the next."""
    return Solution(*_core.rk4(_in_dtype_of_state(field, "rk4"), y0, saveat, steps))


def tsit5(
    field: _Field,
    y0: ArrayLike,
    saveat: ArrayLike,
    *,
    rtol: ArrayLike = 1e-3,
    atol: ArrayLike = 1e-6,
    max_steps: int = 4096,
    first_step: ArrayLike | None = None,
    largest_step: ArrayLike | None = None,
) -> Solution:
    """Adaptive and explicit, of order 5.

    A step is accepted if the root mean square of error / (atol + rtol * |y|) is at most 1.
    `max_steps` is for the whole solve, and a reverse derivative needs memory in proportion.
    """
    field = _in_dtype_of_state(field, "tsit5")
    return Solution(
        *_core.tsit5(field, y0, saveat, rtol, atol, max_steps, first_step, largest_step)
    )


def rodas4(
    field: _Field,
    y0: ArrayLike,
    saveat: ArrayLike,
    *,
    rtol: ArrayLike = 1e-3,
    atol: ArrayLike = 1e-6,
    max_steps: int = 4096,
    first_step: ArrayLike | None = None,
    largest_step: ArrayLike | None = None,
) -> Solution:
    """As `tsit5`, but linearly implicit, for stiff problems of up to a few dozen unknowns."""
    field = _in_dtype_of_state(field, "rodas4")
    return Solution(
        *_core.rodas4(field, y0, saveat, rtol, atol, max_steps, first_step, largest_step)
    )


def check(status: ArrayLike) -> None:
    """Raises an error with the cause and the remedy, unless each status is SUCCESS. Not for jit."""
    _core.check(status)
