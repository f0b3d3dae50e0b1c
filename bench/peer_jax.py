"""The workloads in JAX. Every result is awaited, and whatever can be donated is."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from peer import DEVICE_INDEX, DEVICE_KIND, Case, Form

VERSION = jax.__version__

jax.config.update("jax_platforms", "rocm" if DEVICE_KIND == "hip" else DEVICE_KIND)
if DEVICE_KIND != "cpu":
    try:
        jax.config.update("jax_default_device", jax.devices()[int(DEVICE_INDEX)])
    except (AssertionError, IndexError, RuntimeError):
        raise SystemExit(f"this JAX cannot use {DEVICE_KIND}:{DEVICE_INDEX}") from None
    jax.config.update("jax_default_matmul_precision", "float32")  # The default there is TF32.


def convert(arrays: list[Any]) -> Any:
    jax.config.update("jax_enable_x64", any(array.dtype == np.float64 for array in arrays))
    # A copy, as JAX cannot reuse a donated buffer that NumPy owns.
    return jax.block_until_ready(
        [jax.device_put(jax.device_put(a), may_alias=False) for a in arrays]
    )


def pure(function: Callable[..., Any]) -> dict[str, Form]:
    """The forms of a function whose result is like its first argument."""

    def plain(*inputs: Any) -> Case:
        jitted = jax.jit(function)
        return lambda: [jitted(*inputs).block_until_ready()]

    def donating(*inputs: Any) -> Case:
        """Each result is written over the one before it."""
        jitted = jax.jit(lambda _, *rest: function(*rest), donate_argnums=0, keep_unused=True)
        result = jnp.zeros_like(inputs[0])

        def call() -> list[Any]:
            nonlocal result
            result = jitted(result, *inputs).block_until_ready()
            return [result]

        return call

    return {"jit": plain, "donating": donating}


def logit_loss(w: Any, t: Any) -> Any:
    return (1 - t) * w + jax.nn.softplus(-w)


def derivative(function: Callable[..., Any]) -> Any:
    return jax.grad(lambda w, t: function(w, t).sum())


def adam_update(state: Any, grads: Any, decay: float = 0) -> Any:
    params, means, squares, step = state
    step += 1
    first, second = 1 / (1 - 0.9**step), 1 / (1 - 0.999**step)
    means = [0.9 * m + 0.1 * g for m, g in zip(means, grads, strict=True)]
    squares = [0.999 * v + 0.001 * g * g for v, g in zip(squares, grads, strict=True)]
    params = [
        p * (1 - 1e-3 * decay) - 1e-3 * first * m / (jnp.sqrt(v * second) + 1e-8)
        for p, m, v in zip(params, means, squares, strict=True)
    ]
    return params, means, squares, step


def adamw_many(*inputs: Any) -> Case:
    count = len(inputs) // 4
    params, grads, means, squares = (list(inputs[i * count : (i + 1) * count]) for i in range(4))
    state = params, means, squares, jnp.float32(0)
    step = jax.jit(lambda state, grads: adam_update(state, grads, decay=0.01), donate_argnums=0)

    def call() -> list[Any]:
        nonlocal state
        state = jax.block_until_ready(step(state, grads))
        return list(state[0])

    return call


def chain(x: Any, scale: Any, bias: Any, residual: Any) -> Any:
    return jax.nn.gelu(x * scale + bias, approximate=True) + residual


def layer_norm(x: Any, scale: Any, bias: Any) -> Any:
    return jax.nn.standardize(x, epsilon=1e-5) * scale + bias


def mlp_loss(params: Any, x: Any, y: Any) -> Any:
    for weight, bias in zip(params[:-2:2], params[1:-2:2], strict=True):
        x = jax.nn.relu(x @ weight + bias)
    return jnp.mean((x @ params[-2] + params[-1] - y) ** 2)


def mlp_adam(samples: Any, targets: Any, *params: Any) -> Case:
    def step(state: Any, batch: Any) -> Any:
        loss, grads = jax.value_and_grad(mlp_loss)(state[0], *batch)
        return adam_update(state, grads), loss

    means, squares = ([jnp.zeros_like(p) for p in params] for _ in range(2))
    state = list(params), means, squares, jnp.float32(0)
    epoch = jax.jit(lambda state, batches: jax.lax.scan(step, state, batches), donate_argnums=0)

    def call() -> list[Any]:
        nonlocal state
        state, losses = jax.block_until_ready(epoch(state, (samples, targets)))
        return [losses]

    return call


FORMS: dict[str, dict[str, Form]] = {
    "logit_grad/first/f32": pure(derivative(logit_loss)),
    "logit_grad/first/f64": pure(derivative(logit_loss)),
    "logit_grad/second/f32": pure(derivative(derivative(logit_loss))),
    "logit_grad/second/f64": pure(derivative(derivative(logit_loss))),
    "adamw_many": {"donating": adamw_many},
    "chain/4096": pure(chain),
    "chain/256": pure(chain),
    "rows/layer_norm": pure(layer_norm),
    "rows/softmax": pure(jax.nn.softmax),
    "mlp_adam": {"scan": mlp_adam},
}
