"""The workloads in JAX. Every result is awaited, and whatever can be donated is."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from peer import DEVICE_INDEX, DEVICE_KIND, Case, Form
from portable import Tools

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


def cross_entropy(logits: Any, labels: Any) -> Any:
    return -jnp.sum(labels * jax.nn.log_softmax(logits)) / len(logits)


def softmax_loss(x: Any, labels: Any, weight: Any, bias: Any) -> list[Any]:
    return [cross_entropy(x @ weight + bias, labels)]


def softmax_gradients(*inputs: Any) -> list[Any]:
    loss, grads = jax.value_and_grad(lambda *a: softmax_loss(*a)[0], argnums=(2, 3))(*inputs)
    return [loss, *grads]


def several(function: Callable[..., list[Any]]) -> dict[str, Form]:
    """The form of a function with a list of small results."""

    def bind(*inputs: Any) -> Case:
        jitted = jax.jit(function)
        return lambda: [result.block_until_ready() for result in jitted(*inputs)]

    return {"jit": bind}


def network(params: Any, activation: Callable[[Any], Any], x: Any) -> Any:
    """The last layer has no activation."""
    for weight, bias in zip(params[:-2:2], params[1:-2:2], strict=True):
        x = activation(x @ weight + bias)
    return x @ params[-2] + params[-1]


def mlp_loss(params: Any, x: Any, y: Any) -> Any:
    return jnp.mean((network(params, jax.nn.relu, x) - y) ** 2)


def rk4(field: Callable[[Any], Any], start: Any, steps: int, unroll: bool) -> Any:
    """The last state at time 1, and all of them after the first."""
    h = 1 / steps

    def step(y: Any, _: None) -> Any:
        k1 = field(y)
        k2 = field(y + h / 2 * k1)
        k3 = field(y + h / 2 * k2)
        k4 = field(y + h * k3)
        y += h / 6 * (k1 + 2 * (k2 + k3) + k4)
        return y, y

    if not unroll:
        return jax.lax.scan(step, start, length=steps)
    states = [start]
    for _ in range(steps):
        states.append(step(states[-1], None)[0])
    return states[-1], states[1:]


def classifier_loss(params: Any, pixels: Any, labels: Any, unroll: bool = False) -> Any:
    start = jnp.tanh(pixels @ params[0] + params[1])
    end, _ = rk4(lambda h: jnp.tanh(network(params[2:-2], jnp.tanh, h)), start, 8, unroll)
    return cross_entropy(end @ params[-2] + params[-1], labels)


def trajectory_loss(params: Any, start: Any, wanted: Any) -> Any:
    _, states = rk4(partial(network, params, jax.nn.swish), start, len(wanted) - 1, False)
    return jnp.sum((start - wanted[0]) ** 2) + jnp.sum((states - wanted[1:]) ** 2)


def adam_step(loss_of: Callable[..., Any], state: Any, batch: Any) -> Any:
    loss, grads = jax.value_and_grad(loss_of)(state[0], *batch)
    return adam_update(state, grads), loss


def first_state(params: Any) -> Any:
    means, squares = ([jnp.zeros_like(p) for p in params] for _ in range(2))
    return jax.block_until_ready((list(params), means, squares, jnp.float32(0)))


def step_by_step(loss_of: Callable[..., Any], samples: Any, targets: Any, *params: Any) -> Case:
    state = first_state(params)
    batches = jax.block_until_ready(list(zip(samples, targets, strict=True)))
    step = jax.jit(partial(adam_step, loss_of), donate_argnums=0)

    def call() -> list[Any]:
        nonlocal state
        losses = []
        for batch in batches:
            state, loss = step(state, batch)
            losses.append(loss)
        losses[-1].block_until_ready()
        return [losses]

    return call


def as_scan(loss_of: Callable[..., Any], samples: Any, targets: Any, *params: Any) -> Case:
    state = first_state(params)
    epoch = jax.jit(partial(jax.lax.scan, partial(adam_step, loss_of)), donate_argnums=0)

    def call() -> list[Any]:
        nonlocal state
        state, losses = epoch(state, (samples, targets))
        return [losses.block_until_ready()]

    return call


MLP: dict[str, Form] = {"jit": partial(step_by_step, mlp_loss), "scan": partial(as_scan, mlp_loss)}

FORMS: dict[str, dict[str, Form]] = {
    "logit_grad/first": pure(derivative(logit_loss)),
    "logit_grad/second": pure(derivative(derivative(logit_loss))),
    "adamw_many": {"donating": adamw_many},
    "chain": pure(chain),
    "rows/layer_norm": pure(layer_norm),
    "rows/softmax": pure(jax.nn.softmax),
    "softmax_loss/value": several(softmax_loss),
    "softmax_loss/gradients": several(softmax_gradients),
    "mlp_adam": MLP,
    "ode_classifier": {
        "jit": partial(step_by_step, classifier_loss),
        "unrolled": partial(step_by_step, partial(classifier_loss, unroll=True)),
    },
    "small_ode": {"jit": partial(step_by_step, trajectory_loss)},
    "wide_ode": {"jit": partial(step_by_step, trajectory_loss)},
    "mlp_depth": MLP,
    **{f"sweep/mlp_{kind}": MLP for kind in ("width", "depth", "batch")},
}

TOOLS = {
    "jit": Tools(
        jnp,
        jnp.astype,
        jax.jit,
        lambda result: result.block_until_ready(),
        jax.grad,
        jax.vmap,
        lambda step, carry, xs: jax.lax.scan(lambda c, x: (step(c, x), None), carry, xs)[0],
        softmax=jax.nn.softmax,
    )
}
