"""What `torch.compile(backend="hotfuse")` calls for each graph that Dynamo captures."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch


def backend(graph: torch.fx.GraphModule, example_inputs: Sequence[Any]) -> Callable[..., Any]:
    """The backend that the name "hotfuse" stands for. So far every operation runs in PyTorch."""
    forward: Callable[..., Any] = graph.forward
    return forward
