"""The workloads in NumPy: the references, with their derivatives by hand, in the inputs' dtype."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import references as ref
from peer import Case, Form
from portable import Tools

VERSION = np.__version__


def convert(arrays: list[Any]) -> list[Any]:
    return arrays


def pure(function: Callable[..., Sequence[Any]]) -> dict[str, Form]:
    return {"eager": lambda *inputs: partial(function, *inputs)}


def training(loss_of: Callable[..., Any]) -> dict[str, Form]:
    def bind(*inputs: Any) -> Case:
        return partial(next, ref.epochs(loss_of, *inputs))

    return {"eager": bind}


FORMS: dict[str, dict[str, Form]] = {
    "logit_grad/first": pure(ref.logit_first),
    "softmax_loss/gradients": pure(ref.softmax_gradients),
    "mlp_adam": training(ref.mlp_loss),
    "mlp_depth": training(ref.mlp_loss),
    "ode_classifier": training(ref.classifier_loss),
    "small_ode": training(ref.trajectory_loss),
}

TOOLS = {"eager": Tools(np, np.ndarray.astype, dtypes=("float16", "float32", "float64"))}
