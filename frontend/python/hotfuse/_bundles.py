"""Bundles: files of kernels that were compiled ahead of time, and of functions with no source."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from . import _core
from ._process import Path, existing, file_name

if TYPE_CHECKING:
    from ._core import Array, ArrayLike, BundledFunction


class Bundle:
    """A loaded bundle. Its kernels serve the process while it or one of its functions lives."""

    def __init__(self, loaded: _core.Bundle) -> None:
        self._loaded = loaded

    @staticmethod
    def load(path: Path) -> Bundle:
        """The bundle in a file."""
        return Bundle(_core.load_bundle(existing(path)))

    @staticmethod
    def from_bytes(data: bytes, name: str = "<memory>") -> Bundle:
        """`name` stands for the file in messages."""
        return Bundle(_core.bundle_from_bytes(data, name))

    @property
    def targets(self) -> list[str]:
        """What it was compiled for."""
        return self._loaded.targets()

    @property
    def functions(self) -> list[str]:
        """The names that `function` takes."""
        return self._loaded.functions()

    def function(self, name: str) -> BundledFunction:
        """A function from a dict of arrays to a dict. It cannot be called inside a trace."""
        return self._loaded.function(name)


def _listed(items: Sequence[Any], what: str) -> Sequence[Any]:
    if isinstance(items, str | bytes):
        raise TypeError(f"Precompiler: {what} must be a list of strings, not one string")
    return items


class Precompiler:
    """Gathers graphs, and compiles them into a bundle for any targets, with no GPU present."""

    def __init__(self) -> None:
        import threading

        self._native = _core.Precompiler()
        self._lock = threading.RLock()  # Its calls release the GIL.

    def add_calls(self, work: Callable[[], object]) -> None:
        """Calls `work`, and adds every graph that any thread uses meanwhile."""
        with self._lock:
            self._native.add_calls(work)

    def add_command(self, command: Sequence[Path]) -> None:
        """Runs a program with its arguments and no shell, and adds every graph that it uses."""
        with self._lock:
            self._native.add_command(list(map(file_name, _listed(command, "the command"))))

    def add_function(
        self,
        name: str,
        function: Callable[[dict[str, Array]], Mapping[str, ArrayLike]],
        like: Mapping[str, ArrayLike],
    ) -> None:
        """Adds a function for `Bundle.function`, for inputs of the dtypes and shapes of `like`."""
        with self._lock:
            self._native.add_function(name, function, like)

    def add_bundle(self, path: Path) -> None:
        """Adds the graphs and the functions of a bundle."""
        with self._lock:
            self._native.add_bundle(existing(path))

    def write(
        self,
        path: Path,
        targets: Sequence[str] = ("host",),
        progress: Callable[[str, int, int], object] | None = None,
    ) -> None:
        """Compiles for targets such as "sm_90". `progress(stage, done, total)` may raise."""
        # A call into Python is also where Ctrl-C is noticed.
        report = progress or (lambda *_: None)
        with self._lock:
            self._native.write(file_name(path), _listed(targets, "the targets"), report)
