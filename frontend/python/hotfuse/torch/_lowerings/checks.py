"""Errors that PyTorch raises for some values, where Hotfuse would go on: a bad index, `1 // 0`.

A kernel cannot raise. It writes the number of the first check that failed, which the host reads.
"""

from __future__ import annotations

from typing import Any

import torch

import hotfuse as hf


class Checks:
    """The checks of one trace."""

    def __init__(self) -> None:
        self.place = ""  # The operation that is being traced, and its source line.
        self._fault: Any = 0
        self._errors: list[tuple[type[Exception], str]] = []

    def refuse(self, is_wrong: hf.Array, error: type[Exception], message: str) -> None:
        self._errors.append((error, f"{self.place}: {message}"))
        is_first = hf.any(is_wrong) & (self._fault == 0)
        self._fault = hf.where(is_first, hf.int32(len(self._errors)), self._fault)

    def fault(self) -> hf.Array:
        """An int32 scalar, which is 0 if every check holds. Call it once, as the trace ends."""
        fault, self._fault = hf.int32(self._fault), 0
        return fault

    def report(self, fault: Any) -> None:
        """Raises what the tensor `fault` stands for. A GPU asserts instead, as in eager mode."""
        if not self._errors:
            return
        if not fault.is_cpu:
            torch._assert_async(fault == 0, "; or ".join(text for _, text in self._errors))
        elif number := fault.item():
            error, message = self._errors[number - 1]
            raise error(message)
