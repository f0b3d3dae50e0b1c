"""What is traced when, what a call may change, and the mistakes that it refuses."""

import collections
import dataclasses
import gc
import weakref

import numpy as np
import pytest
from helpers import close, counting, same

import hotfuse as hf
from hotfuse import nn, optim

Pair = collections.namedtuple("Pair", "left right")


@dataclasses.dataclass(frozen=True)
class Model:
    weight: object
    power: int = dataclasses.field(default=2, metadata={"static": True})


class Box:
    def __init__(self, content, label):
        self.content, self.label = content, label


hf.register_pytree_node(Box, lambda b: ([b.content], b.label), lambda label, c: Box(*c, label))


def test_a_number_is_a_run_time_value():
    scale = hf.jit(lambda x, rate: x * rate)
    x = np.arange(3.0)
    scale(x, 1.0)
    with counting() as rise:
        for rate in (0.1, -2.0, 1e300):
            same(scale(x, rate), x * rate)
    assert (rise["traces"], rise["compiles"], rise["launches"]) == (0, 0, 3)


def test_each_static_value_is_traced_once_and_equal_ones_of_other_types_differ():
    seen = []

    @hf.jit(static_argnums=1)
    def f(x, mode):
        seen.append(mode)
        return x

    modes = [1, 1.0, True, 0.0, -0.0, "a", "é", (1, "a"), (True, "a"), None, hf.float32]
    for mode in modes * 2:
        f(1.0, mode)
    assert list(map(repr, seen)) == list(map(repr, modes))
    f(1.0, mode="by name")
    assert seen[-1] == "by name"


@pytest.mark.filterwarnings("ignore:.*has been traced again")
def test_static_values_stay_right_past_the_size_of_the_cache():
    f = hf.jit(lambda x, n: (x, n), static_argnames="n")
    for n in [*range(4200), 0, 4100]:
        assert f(0, n)[1].item() == n


def test_every_kind_of_node_comes_back():
    def tree(x):
        ordered = collections.OrderedDict(z=x, a=[])
        return [(x,), Pair(x, None), {"b": x, "a": {}}, Model(x, 3), ordered, Box(x, "label")]

    result = hf.jit(lambda t: hf.tree_map(lambda x: x + 1, t))(tree(np.zeros(2)))
    close(result, tree(np.ones(2)))
    assert (result[3].power, list(result[4]), result[5].label) == (3, ["z", "a"], "label")


def test_the_structure_is_part_of_the_key():
    power = hf.jit(lambda model: model.weight**model.power)
    assert [power(Model(2.0, n)).item() for n in (2, 3)] == [4, 8]
    keep = hf.jit(lambda tree: tree)
    for tree in ([1], (1,), {"a": 1}, {"b": 1}, {1: 1}, Pair(1, None), Pair(None, 1)):
        assert hf.tree_map(int, keep(tree)) == tree and type(keep(tree)) is type(tree)
    subtract = hf.jit(lambda a, b: a - b)
    assert (subtract(b=1, a=3).item(), subtract(a=1, b=3).item()) == (2, -2)


def test_assignment_changes_no_other_array():
    source = np.arange(4.0)
    x = hf.asarray(source)
    others = [hf.asarray(x), x[:], hf.jit(lambda x: x)(x), np.asarray(x), source]
    x[1:] = x[:-1] * 10
    x += 1
    same(x, np.array([1.0, 1, 11, 21]))
    for other in others:
        assert other.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    "trace",
    [
        lambda f: hf.cond(False, f, lambda x: x, 1.0),
        lambda f: hf.scan(lambda c, _: (f(c), None), 1.0, length=3),
        lambda f: hf.while_loop(lambda c: c < 0, f, 1.0),
        lambda f: hf.vmap(f)(hf.ones(2)),
        lambda f: hf.grad(f)(1.0),
        lambda f: hf.jit(f)(1.0),
    ],
)
@pytest.mark.parametrize("around", [lambda f: f, hf.jit])
def test_a_traced_function_assigns_only_to_its_own_arrays(trace, around):
    def run():
        outer = hf.zeros(2)

        def own(x):
            inner = outer.copy()
            inner[0] = x
            return inner[0]

        def captured(x):
            outer[0] += 1
            return x

        with pytest.raises(hf.StateError, match="assign to an array from outside"):
            trace(captured)
        results = trace(own)
        outer[1] = 5
        return outer, results

    outer, results = around(run)()
    assert outer.tolist() == [0, 5]
    assert all((leaf == 1).all() for leaf in hf.tree_leaves(results))


def test_jacfwd_with_aux_leaves_its_argument_alone():
    def f(x):
        x[0] = 0
        return 2 * x, x

    for given in (np.ones(2), hf.ones(2)):
        jacobian, aux = hf.jacfwd(f, has_aux=True)(given)
        assert (jacobian.tolist(), aux.tolist()) == ([[0, 0], [0, 2]], [0, 1])
        assert given.tolist() == [1, 1]


def test_a_numpy_array_is_read_when_the_function_uses_it():
    def f(x):
        scratch = np.ones(2)
        first = x * scratch
        scratch[:] = 5
        return (first + scratch).sum()

    assert hf.jit(f)(np.ones(2)).item() == hf.value_and_grad(f)(np.ones(2))[0].item() == 12


def test_a_steady_step_with_donation_allocates_nothing():
    step = hf.jit(lambda rate, state: {"w": state["w"] * rate}, donate_argnames="state")
    state = step(2.0, {"w": hf.ones(1 << 20)})
    address = np.asarray(state["w"]).ctypes.data
    with counting() as rise:
        for _ in range(3):
            state = step(2.0, state)
    assert (rise["allocations"], np.asarray(state["w"]).ctypes.data) == (0, address)
    assert state["w"][7].item() == 16


def test_a_jitted_function_is_a_method_and_is_collected():
    class Scaler:
        factor = 3

        @hf.jit(static_argnums=0)
        def apply(self, x):
            """Scales."""
            return x * self.factor

    assert (Scaler().apply(2).item(), Scaler.apply.__doc__) == (6, "Scales.")

    def cycle():
        f = hf.jit(lambda x: x + len(f.__name__))
        f(1)
        return weakref.ref(f)

    reference = cycle()
    gc.collect()
    assert reference() is None


def test_fused_is_one_launch_whose_numbers_compile_nothing():
    x = hf.ones(5)
    hf.fused(lambda: {"y": hf.exp(x * 0.25) + 3})
    with counting() as rise:
        result = hf.fused(lambda: {"y": hf.exp(x * 0.75) + 3})
    assert (rise["launches"], rise["compiles"]) == (1, 0)
    close(result, {"y": np.full(5, np.exp(0.75) + 3)})


def escaped():
    kept = []
    hf.jit(kept.append)(hf.ones(2))
    return kept[0]


def donated():
    x = hf.ones(2)
    hf.jit(lambda x: x + 1, donate_argnums=0)(x)
    return x


def nested(depth):
    tree = ()
    for _ in range(depth):
        tree = (tree,)
    return tree


def holding_itself():
    tree = []
    tree.append(tree)
    return tree


def ruled(backward):
    f = hf.custom_vjp(lambda x: x)
    f.defvjp(lambda x: (x, None), backward)
    return f


ONES = np.ones(2, np.float32)
ADAM = optim.adam(0.1)
MISTAKES = [
    (TypeError, "`where` or `cond`", lambda: hf.jit(lambda x: x if x > 0 else -x)(1.0)),
    (TypeError, "float: .* being traced", lambda: hf.grad(float)(1.0)),
    (TypeError, "numpy.asarray: .* being traced", lambda: hf.jit(np.sin)(ONES)),
    (TypeError, "static_argnums", lambda: hf.jit(hf.zeros)(3)),
    (TypeError, "mask decides the shape", lambda: hf.jit(lambda x: x[x > 0])(ONES)),
    (RuntimeError, "add: .* escaped", lambda: escaped() + 1),
    (RuntimeError, "jit: .* escaped", lambda: hf.jit(hf.exp)(escaped())),
    (RuntimeError, "multiply: .* donated", lambda: donated() * 2),
    (RuntimeError, "numpy.asarray: .* donated", lambda: np.asarray(donated())),
    (RuntimeError, "__dlpack.* donated", lambda: np.from_dlpack(donated())),
    (TypeError, "complex128 is not a supported dtype", lambda: hf.exp(np.ones(2, complex))),
    (TypeError, "complex128 is not a supported dtype", lambda: hf.ones(2) * 1j),
    (TypeError, "str32 is not a supported dtype", lambda: hf.asarray(np.array(["a"]))),
    (TypeError, "zeros: float128 is not", lambda: hf.zeros(2, np.longdouble)),
    (TypeError, "masked array", lambda: hf.sum(np.ma.array([1, 2], mask=[0, 1]))),
    (TypeError, "not str; list it in static_argnums", lambda: hf.jit(lambda x: 1)("a")),
    (TypeError, "not NoneType", lambda: hf.asarray([1, None])),
    (TypeError, "must be hashable", lambda: hf.jit(lambda x: 1, static_argnums=0)([])),
    (TypeError, "expected a function", lambda: hf.grad(3)),
    (TypeError, "unsupported operand", lambda: hf.ones(2) + object()),
    (TypeError, "expected an integer, not float", lambda: hf.zeros((2.0, 3))),
    (TypeError, "unhashable", lambda: {hf.ones(2)}),
    (TypeError, "has no axes", lambda: list(hf.asarray(1))),
    (TypeError, "only floats have derivatives", lambda: hf.grad(hf.square)(3)),
    (TypeError, "0-d float", lambda: hf.grad(hf.exp)(ONES)),
    (TypeError, "set has_aux", lambda: hf.grad(lambda x: (x, x))(1.0)),
    (TypeError, "must return a pair", lambda: hf.grad(hf.exp, has_aux=True)(1.0)),
    (TypeError, "names argument 1", lambda: hf.grad(hf.exp, 1)(1.0)),
    (TypeError, "a tuple of 1", lambda: hf.grad(ruled(lambda _, g: g))(1.0)),
    (TypeError, "primals and the tangents", lambda: hf.jvp(hf.sum, (ONES,), ([ONES],))),
    (TypeError, r"has \(\*, \*\) and the", lambda: hf.scan(lambda c, x: (x, x), (1, 2), ONES)),
    (TypeError, "the two sides", lambda: hf.cond(True, lambda: [1], lambda: (1,))),
    (TypeError, "the first carry", lambda: hf.while_loop(lambda s: s < 1, lambda s: [s], 0)),
    (TypeError, r"adam: .* at \['b'\]", lambda: ADAM.update(ADAM.init({"b": [ONES]}), {"b": 1})),
    (TypeError, "takes the State", lambda: ADAM.update([ONES], ADAM.init([ONES]))),
    (ValueError, r"at \[0\], one has \{'a'", lambda: hf.tree_map(max, [{"a": 1}], [{"b": 1}])),
    (ValueError, "in_axes and the arguments", lambda: hf.vmap(hf.add, (0,))(ONES, ONES)),
    (ValueError, "2 != 10", lambda: hf.ones((500, 2)) @ hf.ones((10, 10))),
    (ValueError, "`any` or `all`", lambda: bool(hf.ones(2))),
    (ValueError, "axis 3 is out of range", lambda: hf.sum(ONES, axis=3)),
    (ValueError, "inhomogeneous", lambda: hf.asarray([[1], [1, 2]])),
    (ValueError, "nested more than", lambda: hf.asarray(holding_itself())),
    (ValueError, "needs a copy", lambda: hf.asarray(ONES, hf.int8, copy=False)),
    (ValueError, "names argument 2", lambda: hf.jit(lambda x: x, donate_argnums=2)),
    (ValueError, "names 'stat'", lambda: hf.jit(lambda state: state, donate_argnames="stat")),
    (ValueError, "both", lambda: hf.jit(lambda x: x, donate_argnums=0, static_argnames="x")),
    (ValueError, "'mean', 'sum', 'none'", lambda: nn.mean_squared_error(ONES, ONES, "avg")),
    (ValueError, "tpu", lambda: hf.zeros(2, device="tpu")),
    (IndexError, "out of range", lambda: hf.ones(2)[2]),
    (IndexError, "too many", lambda: hf.ones(2)[[0], [0]]),
    (IndexError, "not float", lambda: hf.ones(2)[0.5]),
    (IndexError, "mask of shape", lambda: hf.ones(2)[np.ones(3, bool)]),
    (OverflowError, "64 bits", lambda: hf.ones(2) + 2**70),
    (FileNotFoundError, "none.npy", lambda: hf.load_npy("none.npy")),
    (RecursionError, "in a tree", lambda: hf.jit(hf.exp)(holding_itself())),
    (RecursionError, "in a tree", lambda: hf.jit(len, static_argnums=0)(nested(200_000))),
    (ZeroDivisionError, "", lambda: hf.jit(hf.grad(lambda x: x * (1 / 0)))(1.0)),
    (AttributeError, "use concat", lambda: hf.concatenate),
]


@pytest.mark.parametrize(("kind", "message", "mistake"), MISTAKES)
def test_a_mistake_is_the_usual_exception_and_leaves_no_trace_open(kind, message, mistake):
    with pytest.raises(kind, match=message or None):
        mistake()
    assert (hf.ones(2) + 1).tolist() == [2, 2]


def test_the_last_frame_is_the_users_line():
    def absolute(x):
        if x > 0:
            return x
        return -x

    with pytest.raises(hf.StateError) as caught:
        hf.jit(hf.vmap(hf.grad(absolute)))(ONES)
    assert str(caught.traceback[-1].statement).strip().startswith("if x > 0:")


def test_a_refused_call_keeps_what_was_donated():
    x = hf.ones(2)
    with pytest.raises(ValueError):
        hf.jit(hf.add, donate_argnums=0)(x, hf.ones(3))
    assert x.tolist() == [1, 1]


def test_printing():
    assert repr(hf.asarray([[1, 2.5], [3, 4]])) == (
        "Array([[1. , 2.5],\n       [3. , 4. ]], dtype=float32)"
    )
    assert repr(hf.add(1, 2)) == "Array(3, dtype=int64, weak_type=True)"
    assert repr(hf.zeros(2000, hf.bfloat16)).endswith("0., 0.], shape=(2000,), dtype=bfloat16)")
    assert (str(hf.arange(3)), f"{hf.asarray(0.125):.2e}") == ("[0 1 2]", "1.25e-01")
    assert (repr(donated()), str(escaped())) == ("<donated float32(2,)>", "<traced float32(2,)>")


def test_a_static_name_may_be_any_that_a_call_can_give():
    for function in (lambda x, *, n: x[:n], lambda x, **options: x[: options["n"]]):
        assert hf.jit(function, static_argnames="n")(ONES, n=1).shape == (1,)
