"""The sweeps, as workloads. They look for cliffs between the named ones, and must all be level."""

import importlib
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import references as ref
from portable import POINTS, Point
from workloads import Workload, touched_once, training

# Beside a float64 reference. A peer's 16-bit arithmetic rounds after every operation.
TOLERANCES = {"float64": 1e-12, "float32": 1e-4, "float16": 4e-3, "bfloat16": 3e-2}


def reference(point: Point, *inputs: Any) -> Sequence[Any]:
    """By NumPy, or by eager PyTorch where that needs a transform."""
    peer = importlib.import_module("peer_torch" if point.needs else "peer_numpy")
    result = point.program(peer.TOOLS["eager"], *peer.convert(list(inputs)))
    return [result.numpy() if point.needs else result]


def portable(name: str, point: Point) -> Workload:
    tolerance = TOLERANCES[point.dtype]
    return Workload(
        name,
        partial(reference, point),
        relative=tolerance,
        absolute=tolerance * point.scale**4,
        launches=None,
        inputs=point.inputs,
        cost=None if point.needs or "16" in point.dtype else touched_once,
    )


def networks() -> Iterator[Workload]:
    """workloads.cpp has a row for each, with as many steps."""
    sizes = {
        "width": {2**power: min(max(1280 >> power, 2), 40) for power in range(2, 11)},
        "depth": dict.fromkeys((2, 4, 8, 16, 32, 64), 20),
        "batch": {4**power: 20 if power < 6 else 2 for power in range(9)},
    }
    for kind, steps in sizes.items():
        for size, count in steps.items():
            yield training(f"sweep/mlp_{kind}/{size}", ref.mlp_loss, launches=None, steps=count)


SWEEPS = [*(portable(name, point) for name, point in POINTS.items()), *networks()]
