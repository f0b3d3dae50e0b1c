"""compile_step beside eager PyTorch with torch.optim."""

import copy
import gc
import itertools
import pickle
import re
import runpy
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from helpers import IS_FULL, ROOT, counting
from torch import nn
from torch.nn.functional import cross_entropy, dropout, mse_loss
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import hotfuse.torch
from hotfuse.torch import compile_step


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def network(widths, activation=nn.ReLU):
    pairs = itertools.pairwise(widths)
    return nn.Sequential(*[x for pair in pairs for x in (nn.Linear(*pair), activation())][:-1])


def regression(model, x, y):
    return mse_loss(model(x), y)


def batch(*shapes):
    return [torch.randn(shape, dtype=torch.float64) for shape in shapes]


class Twins:
    """One model, trained both ways."""

    def __init__(self, model, loss, name="Adam", max_norm=None, groups=None, **options):
        self.models = ours, _ = model, copy.deepcopy(model)
        self.optimizers = [
            getattr(library, name)((groups or nn.Module.parameters)(each), **options)
            for library, each in zip((hotfuse.torch, torch.optim), self.models, strict=True)
        ]
        self.loss, self.max_norm = loss, max_norm
        self.compiled = compile_step(
            lambda *args: loss(ours, *args), self.optimizers[0], max_grad_norm=max_norm
        )

    def step(self, *args, **tolerances):
        """Compares all that a step gives and changes, and returns Hotfuse's counts."""
        with counting() as rise:
            found = self.compiled(*args)
        model, optimizer = self.models[1], self.optimizers[1]
        optimizer.zero_grad()
        expected = self.loss(model, *args)
        (expected[0] if isinstance(expected, tuple) else expected).backward()
        if self.max_norm:
            nn.utils.clip_grad_norm_(model.parameters(), self.max_norm)
        optimizer.step()
        assert_close(found, expected, **tolerances)
        self.compare(**tolerances)
        return rise

    def compare(self, **tolerances):
        assert_close(*(model.state_dict() for model in self.models), **tolerances)
        assert_close(*(each.state_dict()["state"] for each in self.optimizers), **tolerances)


@pytest.mark.filterwarnings("error:Detected call of")
def test_mlp_adam_is_two_launches_and_a_scheduler_traces_nothing():
    twins = Twins(network([2, *[10] * 7, 1]), regression)
    schedulers = [torch.optim.lr_scheduler.ExponentialLR(each, 0.9) for each in twins.optimizers]
    for number in range(10):
        x = torch.randn(500, 2)
        rise = twins.step(x, x.prod(1, keepdim=True).sin())
        assert rise["launches"] == 2
        assert number == 0 or rise["traces"] == rise["compiles"] == rise["allocations"] == 0
        for scheduler in schedulers:
            scheduler.step()
    assert all(param.grad is None for param in twins.models[0].parameters())


def test_softmax_loss_is_two_launches():
    twins = Twins(nn.Linear(50, 10), lambda model, x, y: cross_entropy(model(x), y), "SGD")
    labels = torch.eye(10)[torch.randint(10, (50_000,))]
    assert twins.step(torch.randn(50_000, 50), labels)["launches"] == 2


def test_ode_classifier_is_at_most_four_launches():
    rounds = 8 if IS_FULL else 2

    def loss(model, pixels, labels):
        encoder, field, head = model
        y, h = encoder(pixels).tanh(), 1 / rounds
        for _ in range(rounds):
            k1 = field(y).tanh()
            k2 = field(y + h / 2 * k1).tanh()
            k3 = field(y + h / 2 * k2).tanh()
            y = y + h / 6 * (k1 + 2 * (k2 + k3) + field(y + h * k3).tanh())
        return cross_entropy(head(y), labels)

    parts = [nn.Linear(784, 20), network([20, 10, 10, 20], nn.Tanh), nn.Linear(20, 10)]
    twins = Twins(nn.ModuleList(parts), loss, eps=1e-4)
    assert twins.step(torch.randn(128, 784), torch.randint(10, (128,)))["launches"] <= 4


def test_batch_norm_class_labels_and_more_results():
    def loss(model, x, labels):
        logits = model(x)
        return cross_entropy(logits, labels), {"guesses": logits.argmax(1), "logits": logits.T}

    layers = nn.Linear(4, 6, bias=False), nn.BatchNorm1d(6), nn.ReLU(True), nn.Linear(6, 3)
    twins = Twins(nn.Sequential(*layers).double(), loss, "RMSprop", momentum=0.5)
    for is_training in (True, True, False, True):
        for model in twins.models:
            model.train(is_training)
        twins.step(*batch((20, 4)), torch.randint(3, (20,)))

    with pytest.raises(IndexError, match="out of"):
        twins.compiled(*batch((20, 4)), torch.arange(20))
    twins.compare()


def test_a_transformer_block_with_clipping():
    block = nn.TransformerEncoderLayer(8, 2, 16, dropout=0, activation="gelu", batch_first=True)
    twins = Twins(block.double(), regression, "AdamW", max_norm=0.3, eps=1e-4)
    for scale in (10, 1e-2, 10):
        x, y = batch((3, 5, 8), (3, 5, 8))
        twins.step(x, scale * y)


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(5, 3)
        self.head = nn.Linear(3, 5)
        self.head.weight = self.table.weight
        self.temperature = nn.Parameter(torch.tensor(2.0))
        self.unused = nn.Parameter(torch.ones(2))
        self.stopped = nn.Parameter(torch.ones(5))
        self.gain = 1.0

    def forward(self, tokens):
        with torch.no_grad():
            self.head.bias.clamp_(-0.1, 0.1)
        return self.gain * self.head(self.table(tokens)) / self.temperature + self.stopped.detach()


def test_tied_unused_and_frozen_parameters_and_whatever_changes_between_steps():
    def groups(model):
        rest = [model.temperature, model.unused, model.stopped]
        return [{"params": [model.table.weight], "lr": 0.1}, {"params": rest}]

    def replace(model, optimizer):
        del optimizer.state[model.temperature]
        model.temperature = nn.Parameter(model.temperature.detach() + 1)
        optimizer.param_groups[1]["params"][0] = model.temperature

    twins = Twins(Tied().double(), regression, "AdamW", groups=groups)
    for change in (
        lambda model, optimizer: None,
        lambda model, optimizer: optimizer.add_param_group({"params": [model.head.bias]}),
        lambda model, optimizer: optimizer.load_state_dict(copy.deepcopy(optimizer.state_dict())),
        lambda model, optimizer: model.table.weight.requires_grad_(False),
        lambda model, optimizer: setattr(model, "gain", 3.0),
        lambda model, optimizer: model.table.weight.requires_grad_(True),
        lambda model, optimizer: model.head.register_forward_hook(lambda _, x, y: y.tanh()),
        replace,
    ):
        for pair in zip(twins.models, twins.optimizers, strict=True):
            change(*pair)
        twins.step(torch.randint(5, (7,)), *batch((7, 5)))
    twins.step(torch.randint(5, (4,)), *batch((4, 5)))
    assert torch._dynamo.config.skip_nnmodule_hook_guards


def test_options_and_state_that_change_between_steps():
    twins = Twins(nn.Linear(3, 2).double(), regression, "SGD", lr=0.1, dampening=0.5)
    for change in (
        lambda optimizer: None,
        lambda optimizer: optimizer.param_groups[0].update(momentum=0.9),
        lambda optimizer: None,
        lambda optimizer: optimizer.state.clear(),
        lambda optimizer: optimizer.param_groups[0].update(lr=0.3),
        lambda optimizer: [
            state.update(momentum_buffer=2 * state["momentum_buffer"])
            for state in optimizer.state.values()
        ],
        lambda optimizer: optimizer.add_param_group(
            {"params": optimizer.param_groups[0]["params"].pop(), "lr": 0.01}
        ),
    ):
        for optimizer in twins.optimizers:
            change(optimizer)
        twins.step(*batch((5, 3), (5, 2)))


def test_a_groups_parameters_may_be_a_tuple_that_is_replaced():
    twins = Twins(nn.Linear(3, 2).double(), regression, "SGD", lr=0.1)
    for name in ("weight", "bias"):
        for model, optimizer in zip(twins.models, twins.optimizers, strict=True):
            optimizer.param_groups[0]["params"] = (getattr(model, name),)
        twins.step(*batch((5, 3), (5, 2)))


GAIN = 1.0


def test_globals_side_effects_and_endless_tracing(monkeypatch):
    weight, seen = torch.zeros((), requires_grad=True), {"sum": None}

    def loss(x, *, scale):
        seen["sum"] = x.sum()
        return GAIN * scale * weight * seen["sum"]

    step, total = compile_step(loss, hotfuse.torch.SGD([weight], lr=1.0)), 0
    monkeypatch.setattr(hotfuse.torch._step, "_MANY_CAPTURES", 4)
    with counting() as rise, pytest.warns(RuntimeWarning, match=r"4 times.*'scale'\] == 1") as said:
        for gain, size, scale in [(1.0, 2, 1), (2.0, 2, 1), (2.0, 3, 1), (2.0, 3, 5)] * 2:
            monkeypatch.setitem(globals(), "GAIN", gain)
            step(torch.ones(size), scale=scale)
            total -= gain * size * scale
            assert (weight.item(), seen["sum"].item()) == (total, size)
    assert rise["traces"] == 4 and [each.filename for each in said] == [__file__]


def test_autocast():
    def loss(model, x, y):
        with torch.autocast("cpu"):
            guess = model(x)
        return mse_loss(guess.float(), y), guess

    twins = Twins(network([4, 8, 2]), loss, "SGD", lr=1.0)
    twins.step(torch.randn(9, 4), torch.randn(9, 2), rtol=0, atol=2**-7)


def test_autocast_around_the_step_whatever_was_compiled_before():
    model, x = nn.Linear(4, 2), torch.randn(9, 4)
    with torch.no_grad():
        torch.compile(lambda x: x + 1, backend="eager")(x)
    step = compile_step(lambda: (model(x).sum(), model(x)), hotfuse.torch.SGD(model.parameters()))
    for is_on in (True, False, True):
        with torch.autocast("cpu", enabled=is_on):
            assert_close(model(x), step()[1])


def test_a_hook_on_all_modules_counts_from_when_it_is_added():
    twins = Twins(nn.Linear(2, 2).double(), regression)
    twins.step(*batch((3, 2), (3, 2)))
    with nn.modules.module.register_module_forward_hook(lambda _, x, y: 2 * y):
        twins.step(*batch((3, 2), (3, 2)))
    twins.step(*batch((3, 2), (3, 2)))


def test_threads_take_their_first_steps_at_once():
    trainers, x = [Trainer() for _ in range(3)], torch.randn(3, 2)
    for trainer in trainers:
        trainer.model.load_state_dict(trainers[0].model.state_dict())
    alone, *others = trainers
    expected = [alone.step(x) for _ in range(3)]
    with ThreadPoolExecutor() as pool:
        found = pool.map(lambda trainer: [trainer.step(x) for _ in range(3)], others)
    assert_close(list(found), [expected] * 2)


def test_anomaly_detection_may_be_on():
    with torch.autograd.set_detect_anomaly(True):
        Twins(nn.Linear(2, 2).double(), regression).step(*batch((3, 2), (3, 2)))


class Trainer:
    def __init__(self):
        self.model = nn.Linear(2, 2)
        self.step = compile_step(self.loss, hotfuse.torch.Adam(self.model.parameters()))

    def loss(self, x):
        return self.model(x).square().sum()


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_of_what_holds_a_step_trains_its_own_model(duplicate):
    first, x = Trainer(), torch.randn(3, 2)
    first.step(x)
    second = duplicate(first)
    second.step(x)
    assert not second.model.weight.equal(first.model.weight)
    first.step(x)
    assert_close(second.model.state_dict(), first.model.state_dict())


class StraightThrough(torch.autograd.Function):
    @staticmethod
    def forward(_, x):
        return x.round()

    @staticmethod
    def backward(_, grad):
        return 3 * grad


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_users_own_derivative():
    def loss(model, x, y):
        return mse_loss(StraightThrough.apply(model(x)), y)

    Twins(nn.Linear(3, 2).double(), loss, "SGD", momentum=0.9).step(*batch((5, 3), (5, 2)))


def test_noise_is_new_at_each_step_repeats_with_the_seed_and_is_the_same_backwards():
    weight = torch.ones(10_000, requires_grad=True)

    def loss():
        dropped = checkpoint(lambda w: dropout(w * w, 0.25), weight, use_reentrant=False)
        others = (
            torch.randn_like(weight),
            torch.randn(10_000),
            torch.full((10_000,), 0.1).bernoulli(),
        )
        return dropped.sum(), dropped, *others

    step, masks = compile_step(loss, hotfuse.torch.SGD([weight], lr=0.375)), []
    for seed in (1, None, 1):
        weight.data.fill_(1)
        if seed:
            torch.manual_seed(seed)
        _, dropped, one, other, coins = step()
        kept = dropped != 0
        assert_close(dropped, kept / 0.75)
        assert_close(weight.data, (~kept).float())
        found = [kept.float().mean(), one.mean(), one.std(), (one * other).mean(), coins.mean()]
        assert_close(torch.stack(found), torch.tensor([0.75, 0, 1, 0, 0.1]), rtol=0, atol=0.04)
        masks.append(kept)
    assert masks[0].equal(masks[2]) and not masks[0].equal(masks[1])


def test_each_kind_of_noise_has_eager_modes_distribution():
    weight = torch.zeros(20_000, requires_grad=True)

    def loss():
        one = weight.detach() + 1
        draws = (
            torch.distributions.Normal(weight + 1, 2.0).rsample(),
            torch.normal(one, 2.0),
            torch.normal(3.0, 2 * one),
            torch.normal(one[:1], 2 * one),
            torch.normal(1.0, 0.5, one.shape, dtype=torch.float64),
            torch.empty_like(one).uniform_(1, 3),
            torch.empty_like(one).exponential_(2),
            torch.empty_like(one).bernoulli_(one / 5),
            torch.randint(4, one.shape),
            torch.randint(-2, 3, one.shape, dtype=torch.int32),
            torch.randint_like(one, 3),
            torch.randint_like(one, 5, 7),
        )
        return draws[0].mean(), *draws

    found = compile_step(loss, hotfuse.torch.SGD([weight], lr=0))()
    for ours, theirs in zip(found[1:], loss()[1:], strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        # Kolmogorov and Smirnov's distance, which chance keeps under 0.025.
        ours, theirs = ours.sort()[0], theirs.detach().sort()[0]
        places = [torch.searchsorted(x, theirs, right=True) for x in (ours, theirs)]
        assert (places[0] - places[1]).abs().max() < 0.025 * len(weight)


def test_a_step_inside_torch_compile_still_updates():
    twins = Twins(nn.Linear(2, 2).double(), regression)
    step = twins.compiled
    twins.compiled = torch.compile(lambda x, y: step(x + 0, y) + 0, backend="aot_eager")
    for _ in range(2):
        twins.step(*batch((3, 2), (3, 2)))


def branching(model, x):
    loss = model(x).sum()
    return loss if loss > 0 else -loss


def hooking(model, x):
    model.weight.register_hook(torch.neg)
    return model(x).sum()


GENERATOR = torch.Generator()


def drawing(model, x):
    return model(x.clone().normal_(generator=GENERATOR)).sum()


def convolving(model, x):
    return nn.functional.conv1d(model(x)[None], model.weight[None]).sum()


@pytest.mark.parametrize(
    ("loss", "error", "message"),
    [
        (branching, NotImplementedError, r"(?s)does not trace whole.*branching.*if loss > 0"),
        (hooking, NotImplementedError, "registers a hook on a gradient"),
        (drawing, NotImplementedError, "does not trace whole"),
        (convolving, NotImplementedError, r"(?s)does not trace whole.*convolution.*test_step.py"),
        (lambda model, x: (model(x).sum(), x.argmax().item()), NotImplementedError, r"item\(\)"),
        (lambda model, x: (model(x).sum(), x[x > 0]), NotImplementedError, "a mask decides"),
        (lambda model, x: model(x), ValueError, r"must be one number, not \(2, 2\)"),
        (lambda model, x: [model(x).sum()], TypeError, "alone or first in a tuple"),
        (lambda model, x: x.sum(), ValueError, "none of the optimizer's parameters"),
    ],
)
def test_a_step_that_is_refused_changes_nothing(loss, error, message):
    twins = Twins(nn.Linear(2, 2), loss)
    with pytest.raises(error, match=message):
        twins.compiled(torch.ones(2, 2))
    twins.compare()


@pytest.mark.filterwarnings("ignore:The .grad attribute of a Tensor that is not a leaf")
def test_what_would_be_passed_over_in_silence_is_refused():
    model, x = nn.Linear(2, 2), torch.ones(2, 2)
    optimizer = hotfuse.torch.SGD(model.parameters())
    step = compile_step(lambda x: model(x).sum(), optimizer)

    step(x)

    class Own(hotfuse.torch.SGD):
        def step(self):
            return super().step()

    for other in (torch.optim.SGD, Own):
        with pytest.raises(TypeError, match=r"expected hotfuse\.torch's SGD"):
            compile_step(model, other(model.parameters()))
    with optimizer.register_step_pre_hook(print), pytest.raises(ValueError, match="hooks"):
        step(x)
    with model.bias.register_hook(torch.neg), pytest.raises(ValueError, match="hook on its grad"):
        step(x)
    with pytest.raises(ValueError, match="outside the step"):
        step(model(x))
    doubling = compile_step(lambda x, row: model(x.mul_(2) + row).sum(), optimizer)
    doubling(x, torch.ones(2))
    with pytest.raises(NotImplementedError, match="shares its memory"):
        doubling(x, x[0])
    assert x.eq(2).all()


def test_distributed_data_parallel_is_refused():
    from torch.testing._internal.distributed.fake_pg import FakeStore

    torch.distributed.init_process_group("fake", store=FakeStore(), rank=0, world_size=2)
    try:
        model = nn.parallel.DistributedDataParallel(nn.Linear(2, 2), init_sync=False)
        step = compile_step(lambda x: model(x).sum(), hotfuse.torch.SGD(model.parameters()))
        with pytest.raises(NotImplementedError, match=r"parallel/distributed\.py"):
            step(torch.ones(2, 2))
    finally:
        torch.distributed.destroy_process_group()


def test_a_dropped_step_frees_its_model():
    twins = Twins(nn.Linear(2, 2).double(), regression)
    twins.step(*batch((3, 2), (3, 2)))
    references = [weakref.ref(x) for x in (twins.models[0].weight, twins.optimizers[0])]
    del twins
    gc.collect()
    gc.collect()
    assert [reference() for reference in references] == [None, None]


def test_the_samples_in_the_manual():
    page = (ROOT / "docs" / "pytorch-training.md").read_text()
    samples = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert len(samples) == 2
    exec("\n".join(samples), {})


def test_the_program_of_each_release_runs():
    programs = sorted(ROOT.glob("tests/compatibility/*/program_torch.py"))
    assert programs
    for program in programs:
        runpy.run_path(str(program))
