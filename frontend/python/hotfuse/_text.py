"""The .fuse text format: programs that can be called, and functions printed as programs."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from . import _core
from ._process import Path, existing
from ._trees import Flat

if TYPE_CHECKING:
    from ._core import Array, ArrayLike


class Program:
    """A parsed .fuse program. An array in a list or a record has a name like "params.0.weight"."""

    def __init__(self, parsed: _core.Program) -> None:
        self._parsed = parsed

    @staticmethod
    def parse(source: str, name: str = "<text>") -> Program:
        """`name` stands for the file in messages."""
        return Program(_core.parse(source, name))

    @staticmethod
    def load(path: Path) -> Program:
        """The program in a file."""
        return Program(_core.load_program(existing(path)))

    def initialize(
        self, given: Mapping[str, ArrayLike] | None = None, seed: int = 0
    ) -> dict[str, Array]:
        """The inputs and the first state: those given, else the program's, else random ones."""
        return _core.run_program(self._parsed, given or {}, seed, False)

    def __call__(self, inputs: Mapping[str, ArrayLike], seed: int = 0) -> dict[str, Array]:
        """One step: the outputs and the next state. Pass the program to `jit` for a loop."""
        return _core.run_program(self._parsed, inputs, seed, True)


def to_fuse(fun: Callable[..., Any], /, *args: Any) -> str:
    """A program with the same results as `fun` for arguments of these types.

    Its inputs x0, x1, ... are the leaves of the arguments, and its outputs y0, y1, ... those of
    the result.
    """
    flat = Flat(fun, args)
    return _core.to_fuse(flat, flat.leaves)
