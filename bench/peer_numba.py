"""The row workloads as Numba loops: threaded, with fast math, into an output that is reused."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from peer import Case, Form

VERSION = numba.__version__

kernel = numba.njit(parallel=True, fastmath=True, cache=True, error_model="numpy")


def convert(arrays: list[Any]) -> list[Any]:
    return arrays


def into_output(function: Callable[..., None]) -> dict[str, Form]:
    def bind(*inputs: Any) -> Case:
        out = np.empty_like(inputs[0])

        def call() -> list[Any]:
            function(out, *inputs)
            return [out]

        return call

    return {"loops": bind}


@kernel
def layer_norm(out: Any, x: Any, scale: Any, bias: Any) -> None:
    rows, width = x.shape
    for row in numba.prange(rows):
        total = np.float32(0)
        for i in range(width):
            total += x[row, i]
        mean = total / np.float32(width)
        squares = np.float32(0)
        for i in range(width):
            squares += (x[row, i] - mean) * (x[row, i] - mean)
        factor = np.float32(1 / np.sqrt(squares / width + 1e-5))
        for i in range(width):
            out[row, i] = (x[row, i] - mean) * factor * scale[i] + bias[i]


@kernel
def softmax(out: Any, x: Any) -> None:
    rows, width = x.shape
    for row in numba.prange(rows):
        peak = x[row, 0]
        for i in range(width):
            peak = max(peak, x[row, i])
        total = np.float32(0)
        for i in range(width):
            out[row, i] = np.exp(x[row, i] - peak)
            total += out[row, i]
        factor = np.float32(1) / total
        for i in range(width):
            out[row, i] *= factor


FORMS: dict[str, dict[str, Form]] = {
    "rows/layer_norm": into_output(layer_norm),
    "rows/softmax": into_output(softmax),
}
