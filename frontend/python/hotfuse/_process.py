"""The settings, the counters and the devices of the process."""

from __future__ import annotations

import importlib.machinery
import os
from typing import Any

from . import _core

Path = str | os.PathLike[str]

# In the order of the C++ enums.
_CHOICES = {"gpu_compiler": ("llvm", "vendor"), "compile": ("background", "wait", "off", "forbid")}


def choice(operation: str, name: str, given: object, choices: tuple[str, ...]) -> int:
    if given not in choices:
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"{operation}: {name} is {given!r}, but must be one of {listed}")
    return choices.index(given)


def file_name(path: Path) -> bytes:
    name = os.fsencode(path)
    if b"\0" in name:
        raise ValueError(f"the path {os.fspath(path)!r} holds a null byte")
    return name


def existing(path: Path) -> bytes:
    """The library reports any failure as a plain OSError, and this gives FileNotFoundError."""
    os.stat(path)
    return file_name(path)


class _Hidden(str):
    """A setting that printing all of them must not show."""

    def __repr__(self) -> str:
        return "<hidden>" if self else "''"


def options() -> dict[str, Any]:
    """The current settings, by the names that `set_options` takes."""
    settings = _core.options()
    for name, choices in _CHOICES.items():
        settings[name] = choices[settings[name]]
    for name in ("remote_cache", "remote_cache_secret"):
        settings[name] = _Hidden(settings[name])
    return settings


def _setting(name: str, value: Any, current: Any) -> Any:
    if name in _CHOICES:
        return choice("set_options", name, value, _CHOICES[name])
    if isinstance(current, list):
        return [
            file_name(each) for each in ([value] if isinstance(value, str | os.PathLike) else value)
        ]
    if isinstance(current, str) and isinstance(value, str | os.PathLike):
        return file_name(value)
    if type(value) is not type(current):
        wanted = type(current).__name__
        raise TypeError(f"set_options: {name} must be {wanted}, not {type(value).__name__}")
    if not 0 <= value < (2**31 if name == "threads" else 2**63):
        raise ValueError(f"set_options: {name} cannot be {value}")
    return value


def set_options(**changes: Any) -> None:
    """Changes these settings, for the calls that start afterwards. If it raises, none has changed.

    `options()` lists them. Each starts from its variable: `cache_dir` from HOTFUSE_CACHE_DIR.
    """
    current = _core.options()
    for name in changes.keys() - current.keys():
        raise TypeError(
            f"set_options: there is no setting {name!r}; there are {', '.join(current)}"
        )
    _core.set_options({name: _setting(name, new, current[name]) for name, new in changes.items()})


def stats() -> dict[str, int]:
    """Counts since the process began.

    They are traces, compiles, cache_hits, cache_misses, launches, interpreted_launches and
    allocations.
    """
    return _core.stats()


def wait_for_compiles() -> None:
    """Returns once no compile is pending."""
    _core.wait_for_compiles()


def devices() -> list[str]:
    """The names of the CPU and of every GPU that a driver reports."""
    return _core.devices()


def default_device() -> str:
    """Where new arrays go, by the setting `device`."""
    return _core.default_device()


def trim_memory() -> None:
    """Gives the memory that no array uses back to the system and to the GPUs' drivers."""
    _core.trim_memory()


def packaged_openblas() -> str | None:
    """The library that pip installed with the package. Importing its module would load it."""
    found = importlib.machinery.PathFinder.find_spec("scipy_openblas32")
    if found is None or found.origin is None:
        return None
    return os.path.join(os.path.dirname(found.origin), "lib", "libscipy_openblas.so")
