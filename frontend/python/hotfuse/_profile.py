"""The profiler, as context managers."""

from __future__ import annotations

from . import _core


class Profiler:
    """Records where Hotfuse's time goes inside a `with` block, on every thread.

    Its outputs are those of `hotfuse profile`, and cover all that it has recorded so far.
    """

    def __init__(self) -> None:
        self._recorder: _core.Profiler | None = None

    def __enter__(self) -> Profiler:
        if self._recorder is not None:
            raise RuntimeError("Profiler: it has been used; make a new one for each block")
        self._recorder = _core.Profiler()
        return self

    def __exit__(self, *_: object) -> None:
        self._started().stop()

    def _started(self) -> _core.Profiler:
        if self._recorder is None:
            raise RuntimeError("Profiler: nothing was recorded; use it in a `with` statement")
        return self._recorder

    def summary(self) -> str:
        """One screen of text."""
        return self._started().summary()

    def json(self) -> str:
        """A saved profile. It holds the kernels' code, for which the compiler runs."""
        return self._started().json()

    def html(self) -> str:
        """The same as a page."""
        return self._started().html()

    def trace(self) -> str:
        """In Chrome's format, for Perfetto."""
        return self._started().trace()


class ProfileRange:
    """Marks a `with` block, such as an epoch. With no profiler, it does nothing.

    A profile sets the first range of each name beside the later ones.
    """

    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise TypeError(f"ProfileRange: the name must be a str, not {type(name).__name__}")
        self._name = name.encode(errors="replace")
        self._open: list[_core.ProfileRange] = []

    def __enter__(self) -> None:
        self._open.append(_core.begin_range(self._name))

    def __exit__(self, *_: object) -> None:
        self._open.pop()
