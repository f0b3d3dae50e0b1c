"""That nn, optim, ode and the rest pass on each argument. The C++ suites check the maths."""

import copy
import io
import json
import pickle
import sys
import zipfile

import numpy as np
import pytest
import torch
from helpers import ROOT, close, counting, run_python, same
from test_jit import Box, Model, Pair

import hotfuse as hf
from hotfuse import nn, ode, optim, random

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(4, 3)), RNG.dirichlet(np.ones(3), 4)


def test_layers_and_losses_agree_with_pytorch():
    x, y, f = torch.tensor(X), torch.tensor(Y), torch.nn.functional
    close(nn.layer_norm(X, Y[0], Y[1], 0.1), f.layer_norm(x, (3,), y[0], y[1], 0.1))
    close(nn.gelu(X, approximate=False), f.gelu(x), 1e-9)
    close([nn.elu(X, 2), nn.leaky_relu(X, 0.3)], [f.elu(x, 2), f.leaky_relu(x, 0.3)])
    close(nn.one_hot([2, 0], 3), f.one_hot(torch.tensor([2, 0])))
    for reduction in ("mean", "sum", "none"):
        for ours, theirs in [
            (nn.mean_squared_error, f.mse_loss),
            (nn.binary_cross_entropy, f.binary_cross_entropy_with_logits),
            (nn.softmax_cross_entropy, f.cross_entropy),
        ]:
            close(ours(X, Y, reduction), theirs(x, y, reduction=reduction))
    layer = nn.dense(3, 2000, 1, "lecun", hf.float64)
    close(layer(X), X @ np.asarray(layer.weight), 1e-12)
    close(layer.weight.var(), 1 / 3, 0.02)
    table = nn.embedding(5, 2, seed=1)
    same(table([4, 0]), np.asarray(table.table)[[4, 0]])


def test_the_number_of_a_class_is_not_taken_for_a_probability():
    for loss in (nn.softmax_cross_entropy, hf.vmap(nn.softmax_cross_entropy)):
        with pytest.raises(ValueError, match="one_hot"):
            loss(X, np.array([0, 2, 1, 1]))


@pytest.mark.parametrize(
    ("ours", "theirs", "settings"),
    [
        (optim.sgd(0.1, 0.8, True), "SGD", {"momentum": 0.8, "nesterov": True}),
        (optim.rmsprop(0.1, 0.7, 0.01), "RMSprop", {"alpha": 0.7, "eps": 0.01}),
        (optim.adagrad(0.1, 0.01), "Adagrad", {"eps": 0.01}),
        (optim.adam(lambda _: 0.1, 0.6, 0.7, 0.01), "Adam", {"betas": (0.6, 0.7), "eps": 0.01}),
        (optim.adamw(0.1, weight_decay=0.3), "AdamW", {"weight_decay": 0.3}),
    ],
)
def test_optimizers_agree_with_pytorch(ours, theirs, settings):
    weight = torch.tensor(X)
    reference = getattr(torch.optim, theirs)([weight], lr=0.1, **settings)
    state = ours.init({"w": X})
    for step, update in enumerate([ours.update, hf.jit(ours.update)] * 2):
        state = update(state, {"w": Y - step})
        weight.grad = torch.tensor(Y - step)
        reference.step()
    close(state.params, {"w": weight}, 1e-9)


def test_lion_and_an_optimizer_of_ones_own():
    lion = pickle.loads(pickle.dumps(optim.lion(0.1, 0.5, 0.75, weight_decay=0.5)))
    close(lion.update(lion.init(X), Y)[:2], (X - 0.1 * (1 + 0.5 * X), [0.25 * Y]))
    own = optim.Optimizer("own", 1, lambda t, _: lambda p, g, m: (p - m[0] * t, [m[0] + g]))
    close(own.update(own.update(own.init(X), Y), Y)[:2], (X - Y, [2 * Y]))


def test_a_new_rate_compiles_nothing():
    for rate in (0.1, 0.2):
        adam = optim.adam(optim.warmup(3, rate))
        with counting() as rise:
            adam.update(adam.init([X]), [Y])
    assert (rise["compiles"], rise["launches"]) == (0, 1)


def test_schedules_and_clipping():
    close(optim.linear_schedule(1, 3, 4)(1), 1.5)
    close([optim.exponential_decay(8, 2, 0.5, s)(3) for s in (False, True)], [8**0.5, 4])
    close(optim.cosine_decay(3, 6, 1)(2), 2.5)
    close([optim.warmup(4, lambda t: 2.0 + t)(t) for t in (1, 5)], [0.5, 3])
    tree = {"a": np.array([3.0]), "b": [np.array([4.0])]}
    close(optim.global_norm(tree), 5)
    close(optim.clip_by_global_norm(tree, 1), hf.tree_map(lambda x: x / 5, tree))


@pytest.mark.parametrize(
    ("solver", "settings"),
    [
        (ode.rk4, {"steps": 40}),
        (ode.tsit5, {"rtol": 1e-8, "atol": 1e-8}),
        (ode.rodas4, {"rtol": 1e-8, "atol": 1e-8, "first_step": 0.01, "largest_step": 0.1}),
    ],
)
def test_solvers_and_their_gradients(solver, settings):
    def last(rate):
        return solver(lambda t, y: -rate * t * y, np.ones(1), [0, 1, 2.0], **settings).ys[-1, 0]

    close(hf.value_and_grad(last)(np.float64(0.5)), (np.exp(-1), -2 * np.exp(-1)), 1e-6)


@pytest.mark.parametrize("solver", [ode.rk4, ode.tsit5, ode.rodas4])
def test_numbers_in_lists_keep_their_digits_in_a_float64_solve(solver):
    def last(y0, slope, end):
        return solver(lambda t, y: [slope, -9.81], y0, [0, end]).ys[-1]

    close(hf.jit(last)(np.zeros(2), 0.1, 0.3), np.array([0.1, -9.81]) * 0.3, 1e-13)


def test_a_failed_solve_says_why():
    solution = ode.tsit5(lambda t, y: hf.cos(50 * t) + y, hf.ones(1), [0, 9.0], max_steps=3)
    assert solution.status == ode.Status.STEP_LIMIT
    with pytest.raises(ValueError, match="max_steps"):
        ode.check(solution.status)


def test_random_numbers():
    key = random.key(3)
    close(random.uniform(key, 20_000, minval=2, maxval=4).mean(), 3, 0.01)
    close(random.normal(key, (200, 100), hf.float64).std(), 1, 0.02)
    close(random.bernoulli(key, 0.2, 20_000).mean(), 0.2, 0.01)
    assert set(random.integers(key, 100, 3, 6).tolist()) == {3, 4, 5}
    assert set(nn.dropout(key, hf.ones(100), 0.75).tolist()) == {0, 4}
    order = random.permutation(key, 4).tolist()
    assert sorted(order) == [0, 1, 2, 3]
    same(random.permutation(key, X, positions=[3, 1]), X[order][[3, 1]])
    keys = random.split(random.fold_in(key, 1), 3)
    close(hf.vmap(random.normal)(keys[1:]), np.array([random.normal(k).item() for k in keys])[1:])
    for none in (keys[3:], random.split(key, 0)):
        same(hf.vmap(random.normal)(none), np.zeros(0, np.float32))


def test_the_loader_visits_each_row_once_an_epoch():
    loader = hf.DataLoader({"x": np.arange(10) * 2}, 4, seed=1)
    load = hf.jit(lambda batch: (batch.load()["x"], batch.indices(), batch.key()))
    with counting() as rise:
        epochs = [[hf.tree_map(hf.Array.tolist, load(b)) for b in loader.epoch(n)] for n in (0, 1)]
    assert (rise["traces"], len(loader), [b.size for b in loader.epoch(0)]) == (2, 3, [4, 4, 2])
    for epoch in epochs:
        assert all(rows == [2 * i for i in indices] for rows, indices, _ in epoch)
        assert sorted(i for _, indices, _ in epoch for i in indices) == list(range(10))
    assert epochs[0][0][1] != epochs[1][0][1]
    plain = hf.DataLoader(np.arange(10), 4, shuffle=False, drop_last=True)
    assert [batch.load().tolist() for batch in plain.epoch(0)] == [[0, 1, 2, 3], [4, 5, 6, 7]]


def test_programs():
    program = hf.Program.parse(hf.to_fuse(hf.grad(lambda x, y: hf.sum(hf.sin(x) * y)), X, Y))
    close(hf.jit(program)({"x0": X, "x1": Y}), {"y0": np.cos(X) * Y})
    assert hf.Program.load(ROOT / "examples/mlp_adam.fuse").initialize(seed=1)
    with pytest.raises(ValueError, match=r"^mine:1:"):
        hf.Program.parse("?", "mine")


def test_bundles(tmp_path):
    script = "import hotfuse as hf; print(hf.jit(lambda x: hf.tanh(x) * 3 + x)(hf.zeros(5))[0])"
    precompiler, stages = hf.Precompiler(), set()
    precompiler.add_command([sys.executable, "-c", script])
    precompiler.add_calls(lambda: hf.cos(X))
    precompiler.add_function("f", lambda a: {"y": a["x"] * Y}, {"x": X})
    with pytest.raises(ZeroDivisionError):
        precompiler.write(tmp_path / "first.hfb", progress=lambda *_: 1 / 0)
    assert not list(tmp_path.iterdir())
    precompiler.write(tmp_path / "first.hfb", progress=lambda stage, *_: stages.add(stage))
    assert stages == {"planning", "compiling"}
    again = hf.Precompiler()
    again.add_bundle(tmp_path / "first.hfb")
    again.write(tmp_path / "app.hfb", ["host", "gfx906"])

    settings = {"HOTFUSE_COMPILE": "forbid", "HOTFUSE_CACHE_SIZE": 0}
    assert run_python(script, HOTFUSE_BUNDLE=tmp_path / "app.hfb", **settings) == "0.0\n"
    bundle = hf.Bundle.from_bytes((tmp_path / "app.hfb").read_bytes())
    assert bundle.functions == ["f"] and "gfx906" in bundle.targets
    f = bundle.function("f")
    del bundle
    assert (f.inputs, f.outputs) == ({"x": (hf.float64, (4, 3))}, {"y": (hf.float64, (4, 3))})
    same(f({"x": X})["y"], X * Y)
    with pytest.raises(ValueError, match="mine"):
        hf.Bundle.from_bytes(b"text", "mine")


def test_a_bundle_serves_a_kernel_that_missed_before_it_was_loaded(tmp_path):
    precompiler = hf.Precompiler()
    precompiler.add_calls(lambda: hf.jit(hf.cos)(hf.asarray([1.0, 2.0])))
    precompiler.write(tmp_path / "app.hfb")
    script = f"""
        import hotfuse as hf
        x, early = hf.asarray([1.0, 2.0]), hf.jit(hf.cos)
        early(x)
        print(hf.stats()["interpreted_launches"])
        bundle = hf.Bundle.load({str(tmp_path / "app.hfb")!r})
        hf.jit(hf.cos)(x)
        print(hf.stats()["interpreted_launches"])
    """
    assert run_python(script, HOTFUSE_COMPILE="off", HOTFUSE_CACHE_SIZE=0) == "1\n1\n"


def test_settings(tmp_path):
    before = hf.options()
    for wrong in ({"thread": 1}, {"threads": "1"}, {"cache_size": -1}, {"compile": "never"}):
        with pytest.raises((TypeError, ValueError), match=next(iter(wrong))):
            hf.set_options(fast_math=True, **wrong)
    assert hf.options() == before
    changes = {"fusion": False, "cache_dir": str(tmp_path), "gpu_compiler": "vendor", "threads": 1}
    hf.set_options(**changes)
    assert hf.options() == before | changes
    hf.set_options(**before)


def test_printed_settings_show_no_password():
    before = hf.options()
    changes = {"remote_cache": "redis://:hunter2@127.0.0.1", "remote_cache_secret": "sesame"}
    hf.set_options(**changes)
    shown = hf.options()
    hf.set_options(**before)
    assert shown == before | changes
    assert "hunter2" not in str(shown) and "sesame" not in str(shown)


def tree_of_everything():
    arrays = [hf.asarray(X * 9).T[::-1].astype(name) for name in ("bfloat16", "int8", "bool")]
    state = optim.adam(0.1).init(nn.dense_layers([2, 3], 1))
    return {"arrays": arrays, "state": state, 3: (hf.zeros((0, 2)), hf.asarray(X[0, 0]), None)}


def assert_same_trees(found, expected):
    assert repr(found) == repr(expected)
    for key in expected:
        hf.tree_map(lambda a, b: same(a, np.asarray(b)), found[key], expected[key])


@hf.jit
def double(x):
    return 2 * x


def test_pickling_and_copying():
    tree = tree_of_everything()
    assert_same_trees(pickle.loads(pickle.dumps(tree)), tree)
    assert pickle.loads(pickle.dumps(hf.add(0.1, 0.0))).weak_type
    named = [double, hf.bool, nn.relu]
    assert pickle.loads(pickle.dumps(named)) == copy.deepcopy(named) == named
    assert pickle.loads(pickle.dumps(hf.jit(hf.sum, static_argnums=1)))(X, 0).shape == (3,)
    kept = copy.deepcopy(tree)
    hf.jit(lambda state: hf.tree_map(hf.negative, state), donate_argnums=0)(tree["state"])
    assert_same_trees(kept, tree_of_everything())


def test_a_stored_pickle_still_loads():
    stored = b"chotfuse._methods\n_unpickle\n(K\x01Vint8\n(K\x02tC\x02\x07\xfftR."
    same(pickle.loads(stored), np.array([7, -1], np.int8))
    with pytest.raises(ValueError, match="later Hotfuse"):
        pickle.loads(stored.replace(b"K\x01", b"K\x02"))


def test_save_and_load(tmp_path):
    path = tmp_path / "model é.npz"
    hf.save(path, tree_of_everything())
    assert_same_trees(hf.load(path), tree_of_everything())
    plain = {"note": "ü", "n": 2**70, "rate": float("inf"), (1, 2): True}
    hf.save(path, plain)
    assert hf.load(path) == plain
    hf.save_npy(tmp_path / "x.npy", X)
    same(hf.load_npy(tmp_path / "x.npy"), np.load(tmp_path / "x.npy"))


def test_what_save_takes_load_gives_back(tmp_path):
    path, status = tmp_path / "file", hf.ode.Status.NOT_FINITE
    tree = {np.int64(7): "a", np.str_("b"): 1, status: status, Pair(1, np.float32(0.5)): None}
    hf.save(path, tree)
    assert hf.load(path) == hf.load(path, like=tree) == {7: "a", "b": 1, 3: 3, (1, 0.5): None}
    counted = {"step": hf.jit(lambda step: step + 1)(4)}
    hf.save(path, counted)
    assert hf.load(path, like=counted) == {"step": 5}
    keys = random.split(random.key(0))
    hf.save(path, keys)
    assert hf.load(path, like=keys).tolist() == [key.item() for key in keys]
    with pytest.raises(TypeError, match=r"a key must be .* not bytes"):
        hf.save(path, {b"key": 1})


def test_like_restores_ones_own_classes(tmp_path):
    path, tree = tmp_path / "file", [Pair(X, Model(Y, 5)), Box({"z": X, "a": 1}, "label")]
    hf.save(path, tree)
    np.testing.assert_array_equal(np.load(path)["0"], X)
    close(hf.load(path)[0], {"left": X, "right": {"weight": Y}})
    restored = hf.load(path, like=hf.tree_map(lambda x: 0 * x, tree))
    close(hf.tree_map(hf.asarray, restored), tree)
    with pytest.raises(ValueError, match=r"\[0\]\['left'\] is float64\(4, 3\) .* float64\(3, 4\)"):
        hf.load(path, like=[Pair(X.T, Model(Y)), tree[1]])


def test_a_file_of_version_1_loads_and_a_later_one_is_refused(tmp_path):
    def write(version):
        elements = io.BytesIO()
        np.save(elements, np.array([1.5], ">f4"))
        table = {"array": "0.npy", "dtype": "bfloat16"}
        tree = {"dict": [["e", {"record": {"table": table}, "class": "nn.Embedding"}]]}
        with zipfile.ZipFile(tmp_path / "file", "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("hotfuse.json", json.dumps({"version": version, "tree": tree}))
            archive.writestr("0.npy", elements.getvalue())
        return tmp_path / "file"

    assert repr(hf.load(write(1))) == "{'e': Embedding(table=Array([1.5], dtype=bfloat16))}"
    with pytest.raises(ValueError, match="version 2"):
        hf.load(write(2))


def test_damage_is_an_error_and_a_failed_save_loses_nothing(tmp_path):
    path = tmp_path / "file"
    hf.save(path, [X])
    good = path.read_bytes()
    with pytest.raises(TypeError, match="save: expected an array"):
        hf.save(path, [X, object()])
    with pytest.raises(OSError, match="not a regular file"):
        hf.save(tmp_path, [X])
    with pytest.raises(FileNotFoundError, match="missing/file"):
        hf.save(tmp_path / "missing/file", [X])
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (good, [path])
    for bad in (b"", good[:-30], good.replace(X.tobytes(), Y.tobytes()), pickle.dumps([X])):
        path.write_bytes(bad)
        with pytest.raises(ValueError, match="is damaged"):
            hf.load(path)
