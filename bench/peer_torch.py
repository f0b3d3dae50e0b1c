"""The workloads in PyTorch: eager, under torch.compile, and with its fused optimizers."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from peer import DEVICE_INDEX, DEVICE_KIND, Case, Form
from portable import Tools
from torch.nn import functional

VERSION = torch.__version__

# PyTorch calls an AMD GPU cuda too.
DEVICE = "cpu" if DEVICE_KIND == "cpu" else f"cuda:{DEVICE_INDEX}"


def convert(arrays: list[Any]) -> list[Any]:
    # A copy, for PyTorch's own alignment.
    return [torch.from_numpy(array).to(DEVICE, copy=True) for array in arrays]


def compiled(function: Callable[..., Any]) -> Any:
    torch.compiler.reset()  # Else each call first tries the guards of earlier workloads.
    mode = None if DEVICE == "cpu" else "reduce-overhead"  # With CUDA graphs.
    return torch.compile(function, dynamic=False, fullgraph=True, mode=mode)


def awaited(form: Form, *inputs: Any) -> Case:
    case = form(*inputs)

    def call() -> Any:
        outputs = case()
        torch.cuda.synchronize(DEVICE)
        return outputs

    return call


def pure(function: Callable[..., Any], eager: Callable[..., Any] | None = None) -> dict[str, Form]:
    def bind(callee: Callable[..., Any], *inputs: Any) -> Case:
        return lambda: [callee(*inputs)]

    def bind_compiled(*inputs: Any) -> Case:
        return bind(compiled(function), *inputs)

    return {"eager": partial(bind, eager or function), "compile": bind_compiled}


def logit_loss(w: Any, t: Any) -> Any:
    return (1 - t) * w + functional.softplus(-w, threshold=40)


def derivative(function: Callable[..., Any]) -> Any:
    return torch.func.grad(lambda w, t: function(w, t).sum())


def logit_eager(order: int, w: Any, t: Any) -> Any:
    """By autograd itself, which costs less than torch.func outside torch.compile."""
    w = w.detach().requires_grad_()
    result = logit_loss(w, t)
    for left in reversed(range(order)):
        (result,) = torch.autograd.grad(result.sum(), w, create_graph=left > 0)
    return result


def adamw_many(*inputs: Any, fused: bool) -> Case:
    count = len(inputs) // 4
    params = inputs[:count]
    optimizer = torch.optim.AdamW(params, lr=1e-3, weight_decay=0.01, fused=fused)
    for index, param in enumerate(params):
        _, param.grad, mean, square = inputs[index::count]
        step = torch.zeros((), device=DEVICE if fused else "cpu")
        optimizer.state[param] = {"step": step, "exp_avg": mean, "exp_avg_sq": square}

    def call() -> tuple[Any, ...]:
        optimizer.step()
        return params

    return call


def chain(x: Any, scale: Any, bias: Any, residual: Any) -> Any:
    return functional.gelu(torch.addcmul(bias, x, scale), approximate="tanh") + residual


def layer_norm(x: Any, scale: Any, bias: Any) -> Any:
    return functional.layer_norm(x, scale.shape, scale, bias)


def softmax(x: Any) -> Any:
    return torch.softmax(x, -1)


def softmax_loss(x: Any, labels: Any, weight: Any, bias: Any) -> Any:
    return functional.cross_entropy(torch.addmm(bias, x, weight), labels)


def softmax_gradients(x: Any, labels: Any, *params: Any, use_compile: bool) -> Case:
    params = tuple(p.requires_grad_() for p in params)
    loss_of = compiled(softmax_loss) if use_compile else softmax_loss

    def call() -> list[Any]:
        loss = loss_of(x, labels, *params)
        return [loss, *torch.autograd.grad(loss, params)]

    return call


def network(params: Any, activation: Callable[[Any], Any], x: Any) -> Any:
    """The last layer has no activation."""
    for layer in range(0, len(params) - 2, 2):
        x = activation(torch.addmm(params[layer + 1], x, params[layer]))
    return torch.addmm(params[-1], x, params[-2])


def mlp_loss(params: Any, x: Any, y: Any) -> Any:
    return functional.mse_loss(network(params, torch.relu_, x), y)


def classifier_loss(params: Any, pixels: Any, labels: Any) -> Any:
    def field(state: Any) -> Any:
        return network(params[2:-2], torch.tanh, state).tanh()

    y, h = torch.addmm(params[1], pixels, params[0]).tanh(), 1 / 8
    for _ in range(8):
        k1 = field(y)
        k2 = field(y.add(k1, alpha=h / 2))
        k3 = field(y.add(k2, alpha=h / 2))
        k4 = field(y.add(k3, alpha=h))
        y = y.add((k1 + k4).add(k2 + k3, alpha=2), alpha=h / 6)
    return softmax_loss(y, labels, *params[-2:])


def training(
    loss_of: Callable[..., Any], samples: Any, targets: Any, *params: Any, use_compile: bool
) -> Case:
    optimizer = torch.optim.Adam([p.requires_grad_() for p in params], lr=1e-3, fused=True)
    loss_of = compiled(loss_of) if use_compile else loss_of
    batches = list(zip(samples, targets, strict=True))

    def call() -> list[Any]:
        losses = []
        for x, y in batches:
            optimizer.zero_grad()
            loss = loss_of(params, x, y)
            loss.backward()
            optimizer.step()
            # The next replay of a CUDA graph overwrites its results.
            losses.append(loss.detach() if DEVICE == "cpu" else loss.detach().clone())
        return [torch.stack(losses)]

    return call


def both_ways(form: Form, *leading: Any) -> dict[str, Form]:
    return {
        "eager": partial(form, *leading, use_compile=False),
        "compile": partial(form, *leading, use_compile=True),
    }


# The long trajectories are left out: a call takes seconds, and torch.compile would unroll it all.
FORMS: dict[str, dict[str, Form]] = {
    "logit_grad/first": pure(derivative(logit_loss), partial(logit_eager, 1)),
    "logit_grad/second": pure(derivative(derivative(logit_loss)), partial(logit_eager, 2)),
    "adamw_many": {
        "eager": partial(adamw_many, fused=False),
        "fused": partial(adamw_many, fused=True),
    },
    "chain": pure(chain),
    "rows/layer_norm": pure(layer_norm),
    "rows/softmax": pure(softmax),
    "softmax_loss/value": pure(softmax_loss),
    "softmax_loss/gradients": both_ways(softmax_gradients),
    "mlp_adam": both_ways(training, mlp_loss),
    "ode_classifier": both_ways(training, classifier_loss),
    # torch.compile would take minutes over the sweep, and calls the same library for its products.
    **{
        f"sweep/mlp_{kind}": {"eager": partial(training, mlp_loss, use_compile=False)}
        for kind in ("width", "depth", "batch")
    },
}

EAGER = Tools(
    torch,
    lambda x, dtype: x.to(getattr(torch, dtype)),
    grad=torch.func.grad,
    vmap=torch.func.vmap,
    softmax=softmax,
)
# torch.compile would unroll a fold, for minutes.
TOOLS = {"eager": EAGER, "compile": dataclasses.replace(EAGER, jit=compiled, fold=None)}

if DEVICE != "cpu":
    FORMS = {
        workload: {name: partial(awaited, form) for name, form in forms.items()}
        for workload, forms in FORMS.items()
    }
