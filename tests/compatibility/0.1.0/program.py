"""A user of the Python package. Run it in an empty folder."""

import json
import math
import pickle
from pathlib import Path

import numpy as np
import reference
from reference import ROWS, K, X, close

import hotfuse as hf
from hotfuse import nn, ode, optim, random

HERE = Path(__file__).resolve().parent
x = hf.asarray(X)


def check_arrays():
    unary = """abs acos asin asinh atan atanh ceil cos cosh exp expm1 floor isfinite isinf isnan log
        log10 log1p log2 logical_not negative positive reciprocal round sign signbit sin sinh sqrt
        square tan tanh trunc all any argmax argmin count_nonzero cumsum max mean min prod std sum
        var diff flip matrix_transpose transpose tril triu zeros_like ones_like unstack squeeze"""
    binary = """add atan2 copysign divide equal floor_divide greater greater_equal hypot less
        less_equal logaddexp logical_and logical_or logical_xor maximum minimum multiply nextafter
        not_equal pow remainder subtract vecdot broadcast_arrays"""
    bitwise = "bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift"
    small = abs(X) / 4
    calls = [(name, (small,), {}) for name in unary.split()]
    calls += [(name, (small, X), {}) for name in binary.split()]
    calls += [(name, (K, np.int32(2)), {}) for name in bitwise.split()]
    calls += [
        ("acosh", (small + 1,), {}),
        ("bitwise_invert", (K,), {}),
        ("sum", (X,), {"axis": 1, "keepdims": True, "dtype": "float64"}),
        ("var", (X,), {"axis": 0, "correction": 1}),
        ("cumulative_sum", (X,), {"axis": 1, "include_initial": True}),
        ("clip", (X,), {"min": 0, "max": 1}),
        ("where", (X > 0, X, 0), {}),
        ("astype", (X, "int8"), {}),
        ("reshape", (X, (3, -1)), {}),
        ("permute_dims", (X, (1, 0)), {}),
        ("moveaxis", (X, 0, -1), {}),
        ("expand_dims", (X,), {"axis": 1}),
        ("broadcast_to", (X, (2, 2, 3)), {}),
        ("concat", ([X, X],), {"axis": 1}),
        ("stack", ([X, X],), {"axis": -1}),
        ("pad", (X,), {"pad_width": (1, 2), "constant_values": 9}),
        ("roll", (X,), {"shift": 1, "axis": 1}),
        ("tile", (X, (2, 1)), {}),
        ("repeat", (X, 2), {"axis": 0}),
        ("take", (X, ROWS), {"axis": 0}),
        ("take_along_axis", (X, ROWS[None]), {"axis": 1}),
        ("matmul", (X, X.T), {}),
        ("tensordot", (X, X.T), {"axes": 1}),
        ("meshgrid", (K, ROWS), {"indexing": "ij"}),
        ("zeros", (2,), {"dtype": "int8", "device": "cpu"}),
        ("ones", ((2, 1),), {}),
        ("full", (2,), {"fill_value": 3}),
        ("full_like", (X, 3), {}),
        ("arange", (1, 7, 2), {}),
        ("linspace", (0, 1), {"num": 4, "endpoint": False}),
        ("eye", (2, 3), {"k": 1}),
    ]
    for name, args, keywords in calls:
        close(getattr(hf, name)(*args, **keywords), getattr(np, name)(*args, **keywords), name)
    close(hf.solve(X[:, :2], X[:, 2]), np.linalg.solve(X[:, :2], X[:, 2]))

    y = hf.array(X)
    y[0, 1:] = -1
    close(y.at[1, 0].add(1).T[:, ::-1], [[2.5, 0.25], [0.125, -1], [-2.25, -1]])
    close(np.from_dlpack(hf.from_dlpack(X).block_until_ready()), X)
    assert (x.shape, x.ndim, x.size, x.dtype, x.device) == ((2, 3), 2, 6, hf.float32, "cpu")
    assert (x.astype(hf.bfloat16) * 0.5).dtype == hf.bfloat16
    assert hf.result_type(hf.int8, hf.uint8) == hf.int16 and hf.finfo(hf.float16).max == 65504
    try:
        hf.jit(lambda v: 1 if v else 0)(1.0)
    except hf.StateError:
        return
    raise AssertionError("a traced value was read")


def check_transforms():
    def cube(v):
        return hf.sum(v**3)

    scaled = hf.jit(lambda t, n, s: {"y": t["x"] ** n * s}, static_argnums=1, donate_argnums=0)
    close(scaled({"x": hf.array(X)}, 2, 0.5)["y"], X**2 / 2)
    close(hf.fused(lambda: x + 1), X + 1)
    close(hf.grad(cube)(x), 3 * X**2)
    (_, aux), (slope,) = hf.value_and_grad(lambda v: (cube(v), v), argnums=(0,), has_aux=True)(x)
    close(slope, 3 * np.asarray(aux) ** 2)
    close(hf.jvp(hf.sin, (x,), (x,))[1], np.cos(X) * X)
    close(hf.vjp(hf.sin, x)[1](x)[0], np.cos(X) * X)
    close(hf.jacfwd(hf.square)(x[0]), np.diag(2 * X[0]))
    close(hf.hessian(cube)(x[0]), np.diag(6 * X[0]))
    close(hf.vmap(hf.multiply, in_axes=(0, None), out_axes=1)(x, x[0]), (X * X[0]).T)
    close(hf.scan(lambda c, row: (c + row, c), hf.zeros(3), xs=x)[1], [[0, 0, 0], X[0]])
    close(hf.while_loop(lambda n: n < 100, lambda n: n * 3, 1, max_steps=9), 243)
    close(hf.cond(False, hf.sin, hf.cos, x), np.cos(X))
    forward, reverse = hf.custom_jvp(hf.round), hf.custom_vjp(hf.round)
    forward.defjvp(lambda values, tangents: (hf.round(values[0]), 2 * tangents[0]))
    reverse.defvjp(lambda v: (hf.round(v), None), lambda _, g: (3 * g,))
    close(hf.grad(lambda v: forward(v) + reverse(v) + hf.stop_gradient(v))(0.25), 5)
    leaves, structure = hf.tree_flatten(hf.tree_map(lambda a: a + 1, {"b": 1, "a": [2]}))
    assert leaves == hf.tree_leaves([3, 2])
    assert hf.tree_unflatten(structure, leaves) == {"a": [3], "b": 2}


def check_nn():
    e = np.exp(X.astype(float))
    sigmoid, softmax = e / (1 + e), e / e.sum(1, keepdims=True)
    gelu = X / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (X + 0.044715 * X**3)))
    expected = {
        nn.relu: X.clip(0),
        nn.leaky_relu: np.where(X > 0, X, 0.01 * X),
        nn.elu: np.where(X > 0, X, e - 1),
        nn.sigmoid: sigmoid,
        nn.log_sigmoid: np.log(sigmoid),
        nn.softplus: np.log1p(e),
        nn.swish: X * sigmoid,
        nn.gelu: gelu,
        nn.softmax: softmax,
        nn.log_softmax: np.log(softmax),
        nn.logsumexp: np.log(e.sum()),
        nn.layer_norm: (X - X.mean(1)[:, None]) / np.sqrt(X.var(1)[:, None] + 1e-5),
    }
    for function, values in expected.items():
        close(function(x), values, function.__name__)
    labels = nn.one_hot([2, 0], num_classes=3)
    close(nn.softmax_cross_entropy(x, labels), -np.log(softmax[[0, 1], [2, 0]]).mean())
    close(nn.binary_cross_entropy(x, 1, reduction="none"), -np.log(sigmoid))
    close(nn.mean_squared_error(x, 0, reduction="sum"), (X**2).sum())
    (layer,) = nn.dense_layers([3, 2], seed=1, init="glorot")
    close(layer(x), X @ np.asarray(layer.weight))
    table = nn.embedding(2, 3, seed=1)
    close(table(ROWS), np.asarray(table.table)[ROWS])


def check_optim():
    """Two updates of 1 by the gradients 0.5 and -0.25, which shows each default."""
    m, v = (0.09 * 0.5 - 0.1 * 0.25) / 0.19, (0.000999 * 0.25 + 0.001 / 16) / 0.001999
    adam = 0.1 * m / math.sqrt(v)
    cases = [
        (optim.sgd(0.1), 0.975),
        (optim.sgd(0.1, momentum=0.5, nesterov=True), 0.95),
        (optim.rmsprop(0.1), 1 - 0.05 / math.sqrt(0.025) + 0.025 / math.sqrt(0.02875)),
        (optim.adagrad(0.1), 0.9 + 0.025 / math.sqrt(0.3125)),
        (optim.adam(0.1), 0.9 - adam),
        (optim.adamw(0.1), 0.899 * 0.999 - adam),
        (optim.lion(0.1), 1),
        (optim.sgd(optim.linear_schedule(start=1, stop=0, steps=4)), 0.6875),
        (optim.sgd(optim.exponential_decay(1, steps=1, decay=0.5)), 0.625),
        (optim.sgd(optim.warmup(1, after=optim.cosine_decay(1, steps=2, stop=0))), 1.25),
        (optim.Optimizer("own", 0, lambda step, dtype: lambda p, g, m: (p - g, m)), 0.75),
    ]
    for optimizer, expected in cases:
        state = optimizer.init([hf.ones(())])
        for slope in 0.5, -0.25:
            state = optimizer.update(state, [hf.asarray(slope)])
        close(state.params[0], expected, repr(optimizer))
    close(optim.global_norm(optim.clip_by_global_norm([x, x], max_norm=0.5)), 0.5)


def check_ode():
    for solve, options in (ode.rk4, {"steps": 32}), (ode.tsit5, {}), (ode.rodas4, {}):
        options = options or {"rtol": 1e-8, "atol": 1e-8, "max_steps": 500}
        ys, status, _ = solve(lambda t, y: -y, np.ones(1), saveat=[0.0, 1.0], **options)
        ode.check(status)
        assert status == ode.Status.SUCCESS
        close(ys, [[1], [1 / math.e]])


def check_random():
    """A seed keeps its draws. The first is JAX's, and the others are those that 0.1.0 made."""
    key = random.key(7)
    assert random.bits(key, (2,)).tolist() == [2895194379, 4185947648]
    _, second = random.split(random.fold_in(key, 3), num=2)
    assert second.item() == 7057169286852516738
    close(random.uniform(key, (2,), minval=-1, maxval=1), [0.3481799, 0.9492338])
    close(random.normal(key, (2,)), [0.0817165, -2.4507966])
    assert random.integers(key, (3,), low=0, high=100).tolist() == [84, 4, 22]
    assert random.bernoulli(key, p=0.5, shape=(4,)).tolist() == [False, False, True, True]
    assert random.permutation(key, 5).tolist() == [4, 2, 0, 3, 1]
    close(nn.dropout(key, hf.ones(4), rate=0.5), [2, 2, 0, 0])
    close(nn.dense(1, 2, seed=7).weight, [[1.2462283, 2.2011173]])
    drawn = hf.Program.parse("fuse 1\ninput a: float32[2]\nstate b = init.uniform(2)\nnext b = a\n")
    close(list(drawn.initialize(seed=7).values()), [[-0.7310481, 1.3228238], [0.579976, 0.435968]])
    loader = hf.DataLoader(hf.arange(20), batch_size=8, seed=7, shuffle=True, drop_last=True)
    first, _ = loader.epoch(1)
    assert first.load().tolist() == first.indices().tolist() == [11, 0, 1, 8, 14, 18, 13, 15]


def check_stored_functions(app, scaled):
    function = app.function("operations")
    assert function.inputs["x"] == (hf.float32, (2, 3))
    found = function({"x": X, "k": K, "rows": ROWS})
    for name, expected in reference.operations().items():
        close(found[name], expected, name)
    found = scaled.function("scaled")({"k": K, "offset": 3, "scale": 0.5})
    close(found["y"], (K + 3) * 0.5 * np.float32([1, 2, 3, 4]))


def check_bundles():
    """Compiled again, the stored functions need no compiler. As they are, they may."""
    precompiler = hf.Precompiler()
    precompiler.add_bundle(HERE / "app.hfb")
    precompiler.add_bundle(HERE / "scaled.hfb")
    usual = hf.options()
    hf.set_options(cache_size=0)
    precompiler.write("renewed.hfb", targets=["host"])
    hf.set_options(compile="forbid")
    renewed = hf.Bundle.load("renewed.hfb")
    assert renewed.functions == ["operations", "scaled", "train"]
    check_stored_functions(renewed, renewed)
    del renewed
    hf.set_options(**usual)

    scaled = hf.Bundle.from_bytes((HERE / "scaled.hfb").read_bytes())
    assert set(scaled.targets) == {"x86-64", "sm_90"}
    check_stored_functions(hf.Bundle.load(HERE / "app.hfb"), scaled)

    precompiler = hf.Precompiler()
    precompiler.add_function("twice", lambda a: {"y": 2 * a["x"]}, like={"x": x})
    precompiler.write("own.hfb")
    close(hf.Bundle.load("own.hfb").function("twice")({"x": x})["y"], 2 * X)


def check_files():
    program = hf.Program.load(HERE / "train.fuse")
    step, arrays = hf.jit(program), program.initialize()
    for _ in range(2):
        arrays |= {name: y for name, y in step(arrays).items() if name in arrays}
    close(arrays["model.params"], reference.train(batch=8)[0])
    close(hf.Program.parse(hf.to_fuse(hf.exp, x))({"x0": x})["y0"], np.exp(X))

    hf.save_npy("x.npy", x)
    close(hf.load_npy("x.npy"), np.load("x.npy"))
    hf.save("again.npz", hf.load(HERE / "checkpoint.npz"))
    for tree in hf.load("again.npz"), pickle.loads((HERE / "checkpoint.pickle").read_bytes()):
        state = tree["state"]
        assert isinstance(state, optim.State) and isinstance(state.params, nn.Dense)
        assert state.step == 0 and tree["others"] == (None, "text", 3, 0.1)
        assert state.params.bias.dtype == hf.bfloat16
        close(state.params.weight, X)
        close(state.params.bias, X[0])


def check_process():
    hf.set_options(threads=1, compile="wait")
    assert hf.options()["threads"] == 1 and hf.default_device() in hf.devices()
    before = hf.stats()
    with hf.Profiler() as profiler, hf.ProfileRange("epoch"):
        hf.jit(lambda v: v * 7)(hf.to_device(x, "cpu"))
    hf.wait_for_compiles()
    hf.trim_memory()
    assert hf.stats()["traces"] > before["traces"] and hf.stats()["launches"] > before["launches"]
    assert json.loads(profiler.json())["processes"][0]["ranges"][0]["name"] == "epoch"


check_bundles()
check_arrays()
check_transforms()
check_nn()
check_optim()
check_ode()
check_random()
check_files()
check_process()
