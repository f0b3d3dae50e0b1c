"""Training steps of PyTorch modules, under Inductor and under Hotfuse, for from_torch.py.

A form's name begins with its system. The inputs are batches of samples and of targets, and each
form builds the same seeded model, in their dtype. A call takes a step on each batch.
"""

import atexit
import functools
import importlib
from collections.abc import Callable
from typing import Any

import torch
from peer import Case, Form
from peer_torch import DEVICE, awaited, convert
from torch import nn
from torch.nn.functional import mse_loss

__all__ = ["FORMS", "VERSION", "convert"]

VERSION = torch.__version__

Step = Callable[[Any, Any], Any]


def mlp() -> Any:
    layers = [nn.Linear(2, 10), nn.ReLU()]
    for _ in range(6):
        layers += [nn.Linear(10, 10), nn.ReLU()]
    for layer in layers[::2]:
        nn.init.kaiming_normal_(layer.weight)
    return nn.Sequential(*layers, nn.Linear(10, 1))


def transformer_block() -> Any:
    return nn.TransformerEncoderLayer(128, 4, 512, dropout=0, activation="gelu", batch_first=True)


def loss_of(model: Any) -> Step:
    return lambda x, y: mse_loss(model(x), y)


def usual_step(loss_function: Step, optimizer: Any) -> Step:
    def step(x: Any, y: Any) -> Any:
        optimizer.zero_grad()
        loss = loss_function(x, y)
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step


def fused_adam(model: Any) -> Any:
    return torch.optim.Adam(model.parameters(), fused=True)


def inductor(function: Callable[..., Any], cpp_wrapper: bool) -> Any:
    """With `cpp_wrapper`, C++ and not Python calls the kernels, which takes longer to compile."""
    importlib.import_module("torch._inductor.compile_fx")  # Imports are not timed.
    options = {"cpp_wrapper": cpp_wrapper, "triton.cudagraphs": DEVICE != "cpu"}
    compiled = torch.compile(function, dynamic=False, fullgraph=True, options=options)
    # The next replay of a CUDA graph overwrites its results.
    return compiled if DEVICE == "cpu" else lambda *args: compiled(*args).clone()


def eager_step(model: Any) -> Step:
    return usual_step(loss_of(model), fused_adam(model))


def inductor_step(model: Any, cpp_wrapper: bool = False) -> Step:
    return usual_step(inductor(loss_of(model), cpp_wrapper), fused_adam(model))


def inductor_whole_step(model: Any, cpp_wrapper: bool = False) -> Step:
    """Adam is written out, so that Inductor gets the step as one graph, with no autograd left."""
    params = {name: param.detach() for name, param in model.named_parameters()}
    moments = {name: (torch.zeros_like(p), torch.zeros_like(p)) for name, p in params.items()}
    count = torch.zeros((), device=DEVICE)

    def loss_at(params: dict[str, Any], x: Any, y: Any) -> Any:
        return mse_loss(torch.func.functional_call(model, params, (x,)), y)

    def step(x: Any, y: Any) -> Any:
        grads, loss = torch.func.grad_and_value(loss_at)(params, x, y)
        count.add_(1)
        rate, correction = 1e-3 / (1 - 0.9**count), (1 - 0.999**count).rsqrt()
        for name, (mean, squares) in moments.items():
            mean.lerp_(grads[name], 0.1)
            squares.lerp_(grads[name].square(), 0.001)
            params[name].sub_(rate * mean / (squares.sqrt() * correction + 1e-8))
        return loss

    whole: Step = inductor(step, cpp_wrapper)
    return whole


def import_hotfuse() -> Any:
    import hotfuse.torch

    atexit.register(hotfuse.wait_for_compiles)  # So that the next start is wholly warm.
    return hotfuse.torch


def hotfuse_step(model: Any) -> Step:
    """With torch's optimizer, so that only the backend differs from `inductor_step`."""
    import_hotfuse()
    compiled = torch.compile(loss_of(model), dynamic=False, fullgraph=True, backend="hotfuse")
    return usual_step(compiled, fused_adam(model))


def hotfuse_whole_step(model: Any) -> Step:
    library = import_hotfuse()
    step: Step = library.compile_step(loss_of(model), library.Adam(model.parameters()))
    return step


def training(make_model: Callable[[], Any], make_step: Callable[[Any], Step], *data: Any) -> Case:
    torch.manual_seed(0)
    step = make_step(make_model().to(DEVICE, data[0].dtype))
    batches = list(zip(*data, strict=True))
    return lambda: [step(x, y) for x, y in batches]


STEPS: dict[str, Callable[[Any], Step]] = {
    "eager": eager_step,
    "inductor/compile": inductor_step,
    "inductor/compile+cpp": functools.partial(inductor_step, cpp_wrapper=True),
    "inductor/whole": inductor_whole_step,
    "inductor/whole+cpp": functools.partial(inductor_whole_step, cpp_wrapper=True),
    "hotfuse/compile": hotfuse_step,
    "hotfuse/whole": hotfuse_whole_step,
}


def forms_of(make_model: Callable[[], Any]) -> dict[str, Form]:
    forms = {name: functools.partial(training, make_model, step) for name, step in STEPS.items()}
    if DEVICE == "cpu":
        return dict(forms)
    return {name: functools.partial(awaited, form) for name, form in forms.items()}


FORMS = {"mlp": forms_of(mlp), "transformer_block": forms_of(transformer_block)}
