"""Jitted calls that read torch tensors and write their results into them, with no copy."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .. import _core
from .._core import Array

# From the present values of the destinations, and the arguments, to the destinations' new values.
Function = Callable[[list[Array], list[Array]], Sequence[Any]]
Call = Callable[[Sequence[Any], Sequence[Any]], None]

if not hasattr(torch.Tensor, "__dlpack_c_exchange_api__"):
    raise ImportError(f"hotfuse.torch needs PyTorch 2.10 or later, not {torch.__version__}")

_core.hide_frames(os.path.join(os.path.dirname(torch.__file__), ""))
_core.borrow_threads_of(os.fsencode(torch._C.__file__))
# GNU's OpenMP hangs in a child whose parent has used it.
os.register_at_fork(after_in_child=lambda: _core.borrow_threads_of(None))


def jit_into(
    function: Function, name: str = "torch.compile", site: tuple[str, int] | None = None
) -> Call:
    """Returns `call(destinations, arguments)`, which runs on torch's current stream.

    Destinations are tensors on one device that do not overlap each other. Arguments are tensors and
    numbers, and may overlap destinations. Autograd sees nothing of the call. Profiles give
    `name`, and the file and line of `site`, which is by default the user's present one.
    """
    return functools.partial(
        _core.TensorFunction(name, *(site or _core.users_line())).run, function
    )


def add_to_each(counts: Sequence[Any], amount: int) -> list[float]:
    """Adds to tensors of one element, in place, and returns their new values."""
    values = _core.add_to_each(counts, amount)
    return [float(count.add_(amount)) for count in counts] if values is None else values


def empty_maker(
    shape: Sequence[int], strides: Sequence[int], dtype: Any, device: Any
) -> Callable[[], Any]:
    """The quickest way to make such a tensor again and again."""
    # Inductor's own, which passes by the dispatcher.
    quick = getattr(torch._C._dynamo.guards, "_empty_strided_cpu", None)
    if quick and device.type == "cpu":
        return functools.partial(quick, tuple(shape), tuple(strides), dtype)
    return functools.partial(torch.empty_strided, shape, strides, dtype=dtype, device=device)
