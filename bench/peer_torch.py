"""The workloads in PyTorch: eager, under torch.compile, and with its fused optimizers."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from peer import DEVICE_INDEX, DEVICE_KIND, Case, Form
from torch.nn import functional

VERSION = torch.__version__

# PyTorch calls an AMD GPU cuda too.
DEVICE = "cpu" if DEVICE_KIND == "cpu" else f"cuda:{DEVICE_INDEX}"


def convert(arrays: list[Any]) -> list[Any]:
    # A copy, for PyTorch's own alignment.
    return [torch.from_numpy(array).to(DEVICE, copy=True) for array in arrays]


def compiled(function: Callable[..., Any]) -> Any:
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
        torch.compiler.reset()  # Else each call first tries the guards of earlier workloads.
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


def mlp_loss(params: Any, x: Any, y: Any) -> Any:
    for layer in range(0, len(params) - 2, 2):
        x = torch.addmm(params[layer + 1], x, params[layer]).relu()
    return functional.mse_loss(torch.addmm(params[-1], x, params[-2]), y)


def mlp_adam(samples: Any, targets: Any, *params: Any, use_compile: bool) -> Case:
    optimizer = torch.optim.Adam([p.requires_grad_() for p in params], lr=1e-3, fused=True)
    loss_of = compiled(mlp_loss) if use_compile else mlp_loss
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


LOGIT_FIRST = pure(derivative(logit_loss), partial(logit_eager, 1))
LOGIT_SECOND = pure(derivative(derivative(logit_loss)), partial(logit_eager, 2))

FORMS: dict[str, dict[str, Form]] = {
    "logit_grad/first/f32": LOGIT_FIRST,
    "logit_grad/first/f64": LOGIT_FIRST,
    "logit_grad/second/f32": LOGIT_SECOND,
    "logit_grad/second/f64": LOGIT_SECOND,
    "adamw_many": {
        "eager": partial(adamw_many, fused=False),
        "fused": partial(adamw_many, fused=True),
    },
    "chain/4096": pure(chain),
    "chain/256": pure(chain),
    "rows/layer_norm": pure(layer_norm),
    "rows/softmax": pure(softmax),
    "mlp_adam": {
        "eager": partial(mlp_adam, use_compile=False),
        "compile": partial(mlp_adam, use_compile=True),
    },
}
if DEVICE != "cpu":
    FORMS = {
        workload: {name: partial(awaited, form) for name, form in forms.items()}
        for workload, forms in FORMS.items()
    }
