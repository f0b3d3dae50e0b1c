"""hotfuse.torch's optimizers beside torch.optim's."""

import copy
import io
import pickle
import warnings

import pytest
import torch
from helpers import counting
from torch.testing import assert_close

import hotfuse as hf
import hotfuse.torch

SHAPES = [(7, 5), (5,), (), (0, 3), (2, 3, 40)]
PLAIN = [("SGD", {"momentum": 0.9}), ("RMSprop", {}), ("Adam", {}), ("AdamW", {})]
OPTIONS = [
    *PLAIN,
    ("SGD", {}),
    ("SGD", {"momentum": 0.8, "dampening": 0.3, "weight_decay": 0.1, "maximize": True}),
    ("SGD", {"momentum": 0.8, "nesterov": True}),
    ("RMSprop", {"centered": True, "alpha": 0.9, "eps": 1e-3}),
    ("RMSprop", {"momentum": 0.5, "weight_decay": 0.1, "maximize": True}),
    ("RMSprop", {"momentum": 0.5, "centered": True}),
    ("Adam", {"betas": (0.5, 0.7), "eps": 1e-2, "weight_decay": 0.1, "amsgrad": True}),
    ("Adam", {"weight_decay": 0.1, "decoupled_weight_decay": True, "maximize": True}),
    ("AdamW", {"weight_decay": 0.5, "amsgrad": True, "fused": True}),
]
TIGHT = {"rtol": 1e-11, "atol": 1e-13}


def make_params(dtype=torch.float64):
    torch.manual_seed(0)
    params = [torch.randn(shape, dtype=dtype) for shape in SHAPES]
    return [p.requires_grad_() for p in (*params, torch.randn(4, 6, dtype=dtype).T)]


def make_pair(name, options, dtype=torch.float64, arrange=list):
    """Ours, and torch's."""
    return [
        getattr(library, name)(arrange(make_params(dtype)), lr=0.05, **options)
        for library in (hotfuse.torch, torch.optim)
    ]


def params_of(optimizer):
    return [param for group in optimizer.param_groups for param in group["params"]]


def take_step(optimizer, seed, missing=()):
    torch.manual_seed(seed)
    for index, param in enumerate(params_of(optimizer)):
        grad = torch.empty_like(param).copy_(torch.randn(param.shape, dtype=param.dtype))
        param.grad = None if index in missing else grad
    optimizer.step()


def assert_same(ours, theirs, **tolerances):
    assert_close(params_of(ours), params_of(theirs), **tolerances)
    assert_close(ours.state_dict()["state"], theirs.state_dict()["state"], **tolerances)
    assert ours.state_dict()["param_groups"] == theirs.state_dict()["param_groups"]


@pytest.mark.parametrize(("name", "options"), OPTIONS)
def test_each_option_follows_torch_in_one_launch(name, options):
    ours, theirs = make_pair(name, options)
    for seed in range(6):
        with counting() as rise:
            take_step(ours, seed)
        assert rise["launches"] == 1
        take_step(theirs, seed)
        assert_same(ours, theirs, **TIGHT)


@pytest.mark.parametrize(("name", "options"), PLAIN)
@pytest.mark.parametrize("dtype", [torch.float32, torch.complex64])
def test_single_precision(name, options, dtype):
    pair = make_pair(name, options, dtype)
    for optimizer in pair:
        for seed in range(6):
            take_step(optimizer, seed)
    assert_same(*pair)


def test_with_no_momentum_a_small_gradient_is_not_lost_after_a_large_one():
    param = torch.zeros(1, requires_grad=True)
    optimizer = hotfuse.torch.Adam([param], lr=1, betas=(0.0, 0.0), eps=1e-20)
    for size in (1.0, 1e-9):
        param.grad = torch.tensor([size])
        optimizer.step()
    assert param.item() == pytest.approx(-2)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_is_rounded_once(dtype):
    ours = hotfuse.torch.AdamW(make_params(dtype), lr=0.05)
    take_step(ours, 0)
    wide = [param.detach().float() for param in make_params(dtype)]
    for param, narrow in zip(wide, params_of(ours), strict=True):
        param.grad = narrow.grad.float()
    torch.optim.AdamW(wide, lr=0.05).step()
    assert_close(params_of(ours), [param.to(dtype) for param in wide], rtol=0, atol=0)


@pytest.mark.parametrize(("name", "options"), PLAIN)
def test_groups_and_missing_gradients_are_one_launch(name, options):
    def arrange(params):
        return [{"params": params[:2], "lr": 0.2, "weight_decay": 0.3}, {"params": params[2:]}]

    ours, theirs = make_pair(name, options, arrange=arrange)
    for seed, missing in enumerate([(0, 4), (), (0, 1), range(7), (5,), ()]):
        if seed == 4:
            for optimizer in (ours, theirs):
                optimizer.add_param_group({"params": make_params()[:1], "maximize": True})
        with counting() as rise:
            take_step(ours, seed, missing)
        assert rise["launches"] == (0 if seed == 3 else 1)
        take_step(theirs, seed, missing)
        assert_same(ours, theirs, **TIGHT)


def test_a_thousand_tensors_with_counts_of_their_own_are_one_launch():
    ours, theirs = make_pair(
        "Adam", {}, arrange=lambda params: [params[1].detach().clone() for _ in range(1000)]
    )
    for seed, missing in enumerate([range(0, 1000, 2), ()]):
        with counting() as rise:
            take_step(ours, seed, missing)
        assert rise["launches"] == 1
        take_step(theirs, seed, missing)
    assert_close(torch.stack(params_of(ours)), torch.stack(params_of(theirs)), **TIGHT)


@pytest.mark.parametrize(("name", "options"), [*PLAIN[::2], ("RMSprop", {"momentum": 0.5})])
def test_a_scheduler_traces_and_compiles_nothing(name, options):
    ours, theirs = pair = make_pair(name, options)
    # It changes the momentum, or the first beta, as well as the rate.
    schedulers = [torch.optim.lr_scheduler.OneCycleLR(each, 1.0, total_steps=40) for each in pair]
    take_step(ours, 0)
    take_step(theirs, 0)
    hf.wait_for_compiles()
    with counting() as rise, warnings.catch_warnings(action="error"):
        for seed in range(1, 30):
            for optimizer, scheduler in zip(pair, schedulers, strict=True):
                scheduler.step()
                take_step(optimizer, seed)
    assert (rise["traces"], rise["compiles"], rise["allocations"]) == (0, 0, 0)
    assert_same(ours, theirs, rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize(("name", "options"), [*PLAIN, OPTIONS[-1], OPTIONS[-4]])
@pytest.mark.parametrize("giver", [0, 1])
def test_state_dicts_go_both_ways(name, options, giver):
    pair = make_pair(name, options)
    first, second = pair[giver], pair[1 - giver]
    first.param_groups[0]["lr"] = 0.01
    for seed in range(3):
        take_step(first, seed, missing=(1,))
    file = io.BytesIO()
    torch.save(first.state_dict(), file)
    file.seek(0)
    second.load_state_dict(torch.load(file))
    for target, source in zip(params_of(second), params_of(first), strict=True):
        target.data.copy_(source)
    for optimizer in pair:
        for seed in range(3, 6):
            take_step(optimizer, seed)
    assert_same(*pair, **TIGHT)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_goes_on_alone(clone):
    ours, theirs = make_pair("Adam", {})
    take_step(ours, 0)
    take_step(theirs, 0)
    other = clone(ours)
    take_step(other, 1)
    assert_same(ours, theirs, **TIGHT)
    take_step(theirs, 1)
    assert_same(other, theirs, **TIGHT)


def test_closures_hooks_and_a_gradient_scaler():
    ours, theirs = make_pair("Adam", {"fused": True}, torch.float32)
    for optimizer in (ours, theirs):
        params, seen = params_of(optimizer), []
        optimizer.register_step_post_hook(lambda *_, seen=seen: seen.append("hook"))
        scaler = torch.amp.GradScaler("cpu")
        for factor in (1.0, float("inf"), 2.0):
            optimizer.zero_grad()
            scaler.scale(factor * params[0].square().sum()).backward()
            scaler.step(optimizer)
            scaler.update()
        with torch.no_grad():
            assert optimizer.step(lambda p=params[1]: p.sum().backward() or "loss") == "loss"
        assert seen
    assert_same(ours, theirs)


def test_autograd_notices_the_update():
    param = torch.ones(3, requires_grad=True)
    param.grad, loss = torch.ones(3), param.square().sum()
    hotfuse.torch.SGD([param]).step()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.filterwarnings("ignore:optimizer contains a parameter group with duplicate")
def test_a_parameter_that_is_listed_twice_is_updated_twice():
    pair = make_pair("Adam", {}, arrange=lambda params: [*params, params[0]])
    for optimizer in pair:
        take_step(optimizer, 0)
        take_step(optimizer, 1)
    assert_same(*pair, **TIGHT)


@pytest.mark.parametrize(("name", "options"), PLAIN)
def test_extreme_gradients(name, options):
    params = [torch.ones(6), torch.ones(6)]
    for library, param in zip((hotfuse.torch, torch.optim), params, strict=True):
        optimizer = getattr(library, name)([param], **options)
        param.grad = torch.tensor([0, 1e-30, -1e-42, 1e10, torch.inf, torch.nan])
        optimizer.step()
        optimizer.step()
    assert_close(*params, equal_nan=True)


def test_a_dead_units_moments_never_become_subnormal():
    param = torch.ones(4)
    optimizer = hotfuse.torch.Adam([param], betas=(0.1, 0.1))
    for step in range(50):
        param.grad = torch.full((4,), float(step == 0))
        optimizer.step()
        for name in ("exp_avg", "exp_avg_sq"):
            moment = optimizer.state[param][name]
            assert (moment.eq(0) | moment.ge(torch.finfo().tiny)).all()


def test_sparse_gradients():
    pair = make_pair("SGD", {"momentum": 0.5})
    for optimizer in pair * 2:
        table = params_of(optimizer)[0]
        torch.nn.functional.embedding(torch.tensor([1, 4, 1]), table, sparse=True).sum().backward()
        optimizer.step()
    assert_close(*map(params_of, pair), **TIGHT)
    pair[0].load_state_dict(copy.deepcopy(pair[1].state_dict()))
    for optimizer in pair:
        optimizer.step()
    assert_close(*map(params_of, pair), **TIGHT)
    with pytest.raises(RuntimeError, match="Adam does not support sparse gradients"):
        hotfuse.torch.Adam([table]).step()


def test_a_refused_step_changes_nothing():
    ours, theirs = make_pair("Adam", {})
    take_step(ours, 0, missing=(1,))
    take_step(theirs, 0, missing=(1,))
    state = ours.state[params_of(ours)[4]]
    moment, state["exp_avg"] = state["exp_avg"], torch.zeros(3)
    with pytest.raises(ValueError, match=r"shape \(2, 3, 40\), but its exp_avg has \(3,\)"):
        take_step(ours, 1)
    state["exp_avg"] = moment
    assert_same(ours, theirs, **TIGHT)
    with pytest.raises(ValueError, match=r"use torch\.optim for differentiable=True"):
        take_step(hotfuse.torch.SGD(make_params(), differentiable=True), 0)


def test_the_package_adds_no_public_name_but_its_own_six():
    def public(thing):
        return {name for name in dir(thing) if not name.startswith("_")}

    assert public(hotfuse.torch) == {"SGD", "RMSprop", "Adam", "AdamW", "backend", "compile_step"}
    params = [torch.ones(1, requires_grad=True)]
    for name, _ in PLAIN:
        ours, theirs = (getattr(each, name)(params) for each in (hotfuse.torch, torch.optim))
        assert public(ours) == public(theirs) and ours.defaults == theirs.defaults
