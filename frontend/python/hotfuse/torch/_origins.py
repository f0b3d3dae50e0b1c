"""The line of the user's program that an FX node came from."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Iterable
from typing import Any

import torch

from .. import _core

_FRAME = re.compile(r'^\s*File "(.*)", line (\d+), in ', re.MULTILINE)
_TORCH = os.path.dirname(torch.__file__) + os.sep


@functools.lru_cache(maxsize=1024)
def _innermost(trace: str) -> tuple[str, int]:
    frames = [(file, int(line)) for file, line in _FRAME.findall(trace)]
    own = [frame for frame in frames if not frame[0].startswith(_TORCH)]
    return own[-1] if own else ("", 0)


def origin(node: Any) -> tuple[str, int]:
    """The innermost file and line outside PyTorch. ("", 0) if there is none, as in a Sequential."""
    return _innermost(node.meta.get("stack_trace") or "")


def first_origin(nodes: Iterable[Any]) -> tuple[str, int]:
    return next((site for site in map(origin, nodes) if site[1]), ("", 0))


def origin_or_caller(nodes: Iterable[Any]) -> tuple[str, int]:
    """If no node has a line, it is the one from which the user called the model."""
    site = first_origin(nodes)
    return site if site[1] else _core.users_line()


def operation_name(node: Any) -> str:
    """Such as "aten.convolution"."""
    target = getattr(node.target, "overloadpacket", None)
    return str(target or getattr(node.target, "__name__", node.target))


def describe(node: Any) -> str:
    file, line = origin_or_caller([node])
    return operation_name(node) + (f" at {file}:{line}" if file else "")
