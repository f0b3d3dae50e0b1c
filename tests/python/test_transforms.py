"""The transforms against JAX, on drawn functions. Each test body is run with either library."""

from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import close
from hypothesis import given, settings
from hypothesis import strategies as st

import hotfuse as hf

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_platforms", "cpu")
JAX = SimpleNamespace(**{**vars(jax.lax), **vars(jax), **vars(jnp), "nn": jax.nn})

# Each takes two (n, m) arrays to a third.
STEPS = [
    lambda xp, a, b: xp.tanh(a * b),
    lambda xp, a, b: xp.sin(a) - 0.5 * b,
    lambda xp, a, b: a / (1 + b**2),
    lambda xp, a, b: xp.nn.softmax(a, axis=0) * b,
    lambda xp, a, b: xp.nn.gelu(a) + xp.nn.softplus(b),
    lambda xp, a, b: xp.nn.sigmoid(a @ b.T @ a),
    lambda xp, a, b: xp.where(a > 0.1, b, xp.cos(a)),
    lambda xp, a, b: a - xp.mean(b, axis=1, keepdims=True),
    lambda xp, a, b: xp.roll(a, 1, axis=0)[::-1] + xp.tril(b),
    lambda xp, a, b: xp.cumsum(a, axis=1) * xp.stop_gradient(b),
    lambda xp, a, b: a.at[np.array([0, 0]), -1].add(b[np.array([1, 0]), np.array([0, 0])]),
    lambda xp, a, b: xp.concat([a, b], axis=1)[:, 1::2] * xp.nn.log_softmax(b)[0],
]


@st.composite
def problems(draw):
    """A way to make a function of two arrays, and a source of such arrays."""
    steps = draw(st.lists(st.sampled_from(range(len(STEPS))), min_size=1, max_size=4))
    shape = (draw(st.integers(2, 4)), draw(st.integers(1, 3)))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))

    def function(xp):
        def apply(a, b):
            a, b = xp.asarray(a), xp.asarray(b)
            for step in steps:
                a, b = STEPS[step](xp, a, b), a
            return a

        return apply

    return function, rng.normal(size=(3, 2, *shape))


def grads(xp, f, a, b, c):
    def loss(tree, y, *, scale):
        value = f(tree["x"][0], y) * tree["w"]
        return scale * value.sum(), {"value": value}

    tree = {"x": [a[0], None], "w": c[0]}
    return (
        xp.value_and_grad(loss, argnums=(1, 0), has_aux=True)(tree, b[0], scale=2.0),
        xp.grad(loss, has_aux=True)(tree, b[0], scale=0.5),
    )


def jvp(xp, f, a, b, c):
    return xp.jvp(lambda x, y: ([f(x, y)], x * y), (a[0], b[0]), (a[1], b[1]), has_aux=True)


def vjp(xp, f, a, b, c):
    value, pull, aux = xp.vjp(lambda p, y: ({"v": f(*p)}, 2 * y), tuple(a), b[0], has_aux=True)
    return value, pull({"v": c[0]}), aux


def jacobians(xp, f, a, b, c):
    return (
        xp.jacfwd(lambda x, y: {"p": f(x, y), "q": y.sum()}, argnums=(0, 1))(a[0], b[0]),
        xp.hessian(lambda x, y: (f(x, y) ** 2).sum(), 1)(a[0], b[0]),
    )


def vmap(xp, f, a, b, c):
    def each(pair, y, *, z):
        return {"f": f(*pair) * z, "g": xp.grad(lambda y: f(pair[0], y).sum())(y)}, pair[1]

    mapped = xp.vmap(each, in_axes=([0, None], -1), out_axes=({"f": 1, "g": 0}, None))
    return mapped([a, b[0]], xp.moveaxis(c, 0, -1), z=b)


def scan(xp, f, a, b, c):
    def total(start, xs):
        def body(carry, x):
            return (f(carry[0], x["row"]), carry[1] + 1), [carry[0] * carry[1]]

        (last, _), ys = xp.scan(body, (start, 0), {"row": xs}, reverse=True)
        again, nothing = xp.scan(lambda h, _: (f(h, start), None), last, length=2)
        return again.sum() + ys[0].sum(), (ys, nothing)

    return xp.value_and_grad(total, (0, 1), has_aux=True)(a[0], b)


def while_loop(xp, f, a, b, c):
    def rounds(x, n):
        return xp.while_loop(lambda s: s[0] < n, lambda s: (s[0] + 1, f(s[1], b[0])), (0, x))[1]

    mapped = xp.vmap(rounds)(a, np.array([0, 2]))
    return mapped, xp.jvp(lambda x: rounds(x, 3), (a[0],), (c[0],))


def cond(xp, f, a, b, c):
    def choose(x, y):
        return xp.cond(x.sum() > 0, lambda p, q: [f(p, q)], lambda p, q: [p * q], x, y)[0].sum()

    return xp.vmap(xp.value_and_grad(choose))(a, b)


def custom_rules(xp, f, a, b, c):
    pushed = xp.custom_jvp(lambda k, x, y: f(x, y), nondiff_argnums=(0,))
    pushed.defjvp(lambda k, p, t: (pushed(k, *p), k * t[0] * p[1] + t[1]))
    pulled = xp.custom_vjp(lambda x, k, y: f(x, y), nondiff_argnums=(1,))
    pulled.defvjp(lambda x, k, y: (f(x, y), y), lambda k, y, g: (k * g * y, None))
    return xp.grad(lambda x, y: (pushed(3, x, y) * pulled(x, 2, y=y)).sum(), (0, 1))(a[0], b[0])


@pytest.mark.parametrize(
    "use", [grads, jvp, vjp, jacobians, vmap, scan, while_loop, cond, custom_rules]
)
@settings(max_examples=settings().max_examples // 2)
@given(problems())
def test_it_agrees_with_jax_at_once_and_under_jit(use, problem):
    function, arrays = problem

    def given_to(xp):
        return lambda *arrays: use(xp, function(xp), *arrays)

    expected = jax.jit(given_to(JAX))(*arrays)
    close(given_to(hf)(*arrays), expected, 1e-9)
    close(hf.jit(given_to(hf))(*arrays), expected, 1e-9)


ACTIVATIONS = "relu leaky_relu elu sigmoid log_sigmoid softplus swish gelu"


@pytest.mark.parametrize("name", [*ACTIVATIONS.split(), "softmax", "log_softmax", "logsumexp"])
def test_activations_agree_with_jax(name):
    x = np.random.default_rng(0).normal(0, 3, (4, 5))
    ours, theirs = (
        xp.jit(xp.value_and_grad(lambda x, xp=xp: (getattr(xp.nn, name)(x) ** 2).sum()))(x)
        for xp in (hf, JAX)
    )
    close(ours, theirs, 1e-12)


def test_random_bits_are_those_of_jax():
    expected = jax.random.bits(jax.random.key(7), (3, 4), jnp.uint32)
    np.testing.assert_array_equal(hf.random.bits(hf.random.key(7), (3, 4)), expected)


def test_jacfwd_at_a_number_takes_the_dtype_that_it_meets():
    x = np.array([0.3, 1.1])
    close(hf.jacfwd(lambda a: hf.sin(a * x))(0.1), x * np.cos(0.1 * x), 1e-14)
    assert hf.jacfwd(lambda a: a * x.astype(np.float16))(0.1).dtype == hf.float16
    assert hf.hessian(hf.sin)(0.1).item() == np.float32(-np.sin(0.1))
