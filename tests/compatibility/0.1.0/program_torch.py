"""A user of hotfuse.torch. The expected values are those of eager mode and torch.optim."""

import copy

import torch
from torch import nn
from torch.testing import assert_close

import hotfuse
import hotfuse.torch

torch.manual_seed(0)
MODEL = nn.Linear(3, 2, dtype=torch.float64)
X, Y = torch.randn(5, 3, dtype=torch.float64), torch.randn(5, 2, dtype=torch.float64)


def loss_of(model, x):
    return nn.functional.mse_loss(model(x).tanh(), Y)


def assert_same_weights(ours, theirs):
    assert_close(ours.state_dict(), theirs.state_dict())


def check_backend():
    for backend in "hotfuse", hotfuse.torch.backend:
        torch.compiler.reset()
        ours, theirs = copy.deepcopy(MODEL), copy.deepcopy(MODEL)
        before = hotfuse.stats()["traces"]
        loss, expected = torch.compile(loss_of, backend=backend)(ours, X), loss_of(theirs, X)
        (loss + expected).backward()
        assert_close((loss, ours.weight.grad), (expected, theirs.weight.grad))
        assert hotfuse.stats()["traces"] > before


def check_optimizers():
    for name, options in {
        "SGD": {"momentum": 0.9, "nesterov": True},
        "RMSprop": {"alpha": 0.9, "centered": True},
        "Adam": {"betas": (0.8, 0.9), "amsgrad": True},
        "AdamW": {"eps": 1e-6, "weight_decay": 0.1},
    }.items():
        models, optimizers = [copy.deepcopy(MODEL), copy.deepcopy(MODEL)], []
        for library, model in zip((hotfuse.torch, torch.optim), models, strict=True):
            optimizers.append(getattr(library, name)(model.parameters(), lr=0.1, **options))
            for _ in range(2):
                optimizers[-1].zero_grad()
                loss_of(model, X).backward()
                optimizers[-1].step()
        assert_same_weights(*models)
        ours, theirs = optimizers
        assert isinstance(ours, type(theirs))
        assert_close(ours.state_dict()["state"], theirs.state_dict()["state"])
        ours.load_state_dict(theirs.state_dict())


def check_whole_step():
    ours, theirs = copy.deepcopy(MODEL), copy.deepcopy(MODEL)
    step = hotfuse.torch.compile_step(
        loss_function=lambda x: (loss_of(ours, x), x.sum()),
        optimizer=hotfuse.torch.SGD(ours.parameters(), 0.1),
        max_grad_norm=0.5,
    )
    optimizer = torch.optim.SGD(theirs.parameters(), 0.1)
    for _ in range(2):
        optimizer.zero_grad()
        expected = loss_of(theirs, X)
        expected.backward()
        assert nn.utils.clip_grad_norm_(theirs.parameters(), 0.5) > 0.5
        optimizer.step()
        assert_close(step(X), (expected, X.sum()))
    assert_same_weights(ours, theirs)


check_backend()
check_optimizers()
check_whole_step()
