"""Every array function against NumPy, over dtypes, shapes and strides."""

import math
import operator
import re
from functools import partial

import array_api_strict
import hypothesis.extra.numpy as hnp
import ml_dtypes
import numpy as np
import pytest
from helpers import ROOT, close, same
from hypothesis import given, settings
from hypothesis import strategies as st

import hotfuse as hf

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

FLOATS = ["float32", "float64", "float16"]
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (32, 8, 16, 64)]
NUMBERS = FLOATS + INTEGERS
ALL = [*NUMBERS, "bool"]
more = settings(max_examples=8 * settings().max_examples)


def shapes(min_dims=0, min_side=0, max_dims=3):
    sides = st.sampled_from([3, 2, 5, 1, 17, 4, min_side])
    return st.lists(sides, min_size=min_dims, max_size=max_dims).map(tuple)


def arrange(rng, values):
    """The same values, with axes that are spaced out, reversed or in another order."""
    order = rng.permutation(values.ndim)
    steps = rng.choice([1, 1, 2, -1, -3], values.ndim)
    room = np.zeros((np.array(values.shape, int) * abs(steps))[order], values.dtype)
    view = room.transpose(np.argsort(order))[(*(slice(None, None, s) for s in steps), ...)]
    view[...] = values
    return view


@st.composite
def arrays(draw, dtypes=ALL, shape=None, tame=False):
    """Tame values are small whole numbers, whose sums are exact in any order."""
    shape = draw(shapes()) if shape is None else shape
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    dtype = np.dtype(draw(st.sampled_from(dtypes)))
    values = rng.integers(0 if dtype.kind in "ub" else -2, 2 if dtype.kind == "b" else 3, shape)
    values = np.asarray(values).astype(dtype)
    if not tame and dtype.kind == "f":
        edges = [0.0, -0.0, 1, -1, 0.5, 2.5, np.inf, -np.inf, np.nan, np.finfo(dtype).max]
        spread = rng.normal(size=shape) * rng.choice([0.01, 1, 1, 30], shape)
        values = np.where(rng.random(shape) < 0.3, rng.choice(edges, shape), spread).astype(dtype)
    elif not tame and dtype.kind != "b":
        info = np.iinfo(dtype)
        wide = rng.integers(info.min, info.max, shape, dtype, endpoint=True)
        edges = rng.choice(np.array([info.min, info.max], dtype), shape)
        values = np.choose(rng.choice([0, 0, 1, 2], shape), [values, wide, edges])
    return arrange(rng, np.asarray(values))


@st.composite
def broadcastable(draw, *dtypes, tame=False):
    whole = draw(shapes())

    def part():
        kept = whole[draw(st.integers(0, len(whole))) :]
        return tuple(draw(st.sampled_from([extent, extent, 1])) for extent in kept)

    return [draw(arrays(each, part() if i else whole, tame)) for i, each in enumerate(dtypes)]


def axis_of(x, extra=0):
    return st.integers(-x.ndim - extra, x.ndim + extra - 1)


def axes_of(x):
    return st.none() | hnp.valid_tuple_axes(x.ndim) | (axis_of(x) if x.ndim else st.none())


def same_bits(found, expected):
    same(found, expected)
    if np.asarray(expected).dtype.kind == "f":
        known = ~np.isnan(expected)
        assert np.array_equal(np.signbit(np.asarray(found))[known], np.signbit(expected)[known])


def within_ulps(found, exact, dtype, ulps):
    assert found.dtype == dtype
    info = np.finfo(dtype)
    expected = np.asarray(exact).astype(dtype).astype(np.float64)
    tolerances = {"rtol": ulps * float(info.eps), "atol": ulps * float(info.smallest_subnormal)}
    np.testing.assert_allclose(np.asarray(found, np.float64), expected, strict=True, **tolerances)


def float_for(*operands):
    """A float that no operand names is float32."""
    dtype = np.result_type(*operands)
    return dtype if dtype.kind == "f" else np.dtype("float32")


def table(dtypes, names):
    return dict.fromkeys(names.split(), dtypes)


EXACT_UNARY = {
    **table(NUMBERS, "positive negative abs sign square floor ceil trunc round"),
    **table(ALL, "isnan isinf isfinite logical_not"),
    **table(FLOATS, "signbit reciprocal sqrt"),
    **table([*INTEGERS, "bool"], "bitwise_invert"),
}
MATH_UNARY = (
    "exp expm1 log log1p log2 log10 sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh "
    "erf erfc"
)
EXACT_BINARY = {
    **table(ALL, "add multiply equal not_equal less less_equal greater greater_equal"),
    **table(ALL, "logical_and logical_or logical_xor maximum minimum"),
    **table(NUMBERS, "subtract floor_divide remainder"),
    **table(FLOATS, "divide copysign nextafter"),
    **table(INTEGERS[:-1], "bitwise_and bitwise_or bitwise_xor"),
    **table(INTEGERS[:-1], "bitwise_left_shift bitwise_right_shift"),
}
MATH_BINARY = "pow hypot logaddexp atan2"
REDUCTIONS = "sum prod max min any all count_nonzero"
STATISTICS = "mean var std"


@pytest.mark.parametrize("name", EXACT_UNARY)
@given(st.data())
def test_exact_functions_of_one_array(name, data):
    x = data.draw(arrays(EXACT_UNARY[name]))
    (same if name == "sign" else same_bits)(getattr(hf, name)(x), getattr(np, name)(x))


@pytest.mark.parametrize("name", MATH_UNARY.split())
@given(arrays(NUMBERS))
def test_math_functions_of_one_array(name, x):
    reference = getattr(np, name, None) or np.vectorize(getattr(math, name), otypes=["d"])
    dtype = float_for(x)
    within_ulps(getattr(hf, name)(x), reference(x.astype(dtype).astype(np.float64)), dtype, 6)


@pytest.mark.parametrize("name", EXACT_BINARY)
@given(st.data())
def test_exact_functions_of_two_arrays(name, data):
    a, b = data.draw(broadcastable(EXACT_BINARY[name], EXACT_BINARY[name]))
    # Either zero may be the larger, and NumPy's float16 alone does not step from 0 to -0.
    is_half_step = name == "nextafter" and np.result_type(a, b) == np.float16
    compare = same if name in ("maximum", "minimum") or is_half_step else same_bits
    compare(getattr(hf, name)(a, b), getattr(np, name)(a, b))


@pytest.mark.parametrize("name", MATH_BINARY.split())
@given(broadcastable(FLOATS, FLOATS))
def test_math_functions_of_two_arrays(name, pair):
    wide = [x.astype(np.float64) for x in np.broadcast_arrays(*pair)]
    found, exact = getattr(hf, name)(*pair), getattr(np, name)(*wide)
    if name == "logaddexp":  # Near 0 its error is absolute.
        close(found, exact.astype(float_for(*pair)), 4 * np.finfo(float_for(*pair)).eps)
    else:
        within_ulps(found, exact, float_for(*pair), 6)


OPERATORS = "add sub mul floordiv mod and_ or_ xor lshift rshift lt le eq ne gt ge"


@more
@given(st.sampled_from(OPERATORS.split()), arrays(INTEGERS), st.integers(0, 9))
def test_operators_take_numbers_and_numpy_arrays_on_either_side(name, x, number):
    apply, ours = getattr(operator, name), hf.asarray(x)
    same(apply(ours, number), apply(x, number))
    same(apply(number, ours), apply(number, x))
    same(apply(x[...], ours), apply(x, x))


def test_the_other_operators():
    x = np.array([[1.5, -2], [4, 0.25]], np.float32)
    ours = hf.asarray(x)
    for f in (lambda a: a @ x.T, lambda a: x @ a, lambda a: 3 / a / 2, lambda a: -(abs(+a) ** 2)):
        same(f(ours), f(x))
    close(2**ours, 2**x)
    close(divmod(ours, 3), divmod(x, 3))
    same(~(ours > 0), ~(x > 0))
    same(np.float32(2) * ours, 2 * x)
    same(ours.T.mT, x)


@given(broadcastable(["bool"], ALL, ALL))
def test_where(three):
    same_bits(hf.where(*three), np.where(*three))


@given(st.data(), st.sampled_from(NUMBERS))
def test_clip(data, dtype):
    x, low, high = data.draw(broadcastable([dtype], [dtype], [dtype]))
    same(hf.clip(x, low, high), np.clip(x, low, high))
    same(hf.clip(x, max=high), np.clip(x, None, high))


@more
@given(arrays(), st.sampled_from(ALL))
def test_astype(x, dtype):
    if x.dtype.kind == "f" and np.dtype(dtype).kind in "iu":
        x = np.asarray(np.clip(np.nan_to_num(x), 0, 127))  # NumPy leaves the rest undefined.
    same_bits(hf.astype(x, dtype), x.astype(dtype))


@given(broadcastable(["float32"], ["float32"]))
def test_bfloat16(pair):
    a, b = (x.astype(ml_dtypes.bfloat16) for x in pair)
    assert hf.multiply(a, b).dtype == hf.bfloat16
    same_bits(hf.multiply(a, b), (a * b).astype(np.float32))
    same_bits(hf.astype(pair[0], hf.bfloat16), a.astype(np.float32))


@pytest.mark.parametrize("name", REDUCTIONS.split())
@given(st.data(), st.booleans())
def test_reductions(name, data, keepdims):
    shape = data.draw(shapes(min_side=int(name in ("max", "min"))))
    x = data.draw(arrays(shape=shape, tame=name in ("sum", "prod")))
    if name == "prod" and x.dtype.kind == "f":
        x = np.asarray(np.sign(x))  # Else it overflows at a place that depends on the order.
    axis = data.draw(axes_of(x))
    expected = getattr(np, name)(x, axis=axis, keepdims=keepdims)
    same(getattr(hf, name)(x, axis=axis, keepdims=keepdims), expected)


@pytest.mark.parametrize("name", STATISTICS.split())
@given(st.data(), arrays(tame=True), st.booleans())
def test_statistics(name, data, x, keepdims):
    keywords = {"axis": data.draw(axes_of(x)), "keepdims": keepdims}
    if name != "mean":
        keywords["correction"] = data.draw(st.sampled_from([0, 1, 0.5]))
    found = getattr(hf, name)(x, **keywords)
    assert found.dtype == float_for(x)
    close(found, getattr(np, name)(x.astype(float), **keywords), 16 * np.finfo(float_for(x)).eps)


@pytest.mark.parametrize("name", ["argmax", "argmin"])
@given(st.data(), st.booleans())
def test_positions(name, data, keepdims):
    x = data.draw(arrays(shape=data.draw(shapes(1, 1))))
    keywords = {"axis": data.draw(st.none() | axis_of(x)), "keepdims": keepdims}
    same(getattr(hf, name)(x, **keywords), getattr(np, name)(x, **keywords))


def _squeeze(draw, x):
    ones = [axis for axis in range(x.ndim) if x.shape[axis] == 1]
    return [draw(st.sampled_from([None, tuple(ones[:1])]))], {}


def _moveaxis(draw, x):
    count = draw(st.integers(0, x.ndim))
    return [draw(st.permutations(range(x.ndim)))[:count] for _ in range(2)], {}


def _repeat(draw, x):
    axis = draw(st.none() | axis_of(x))
    count = x.size if axis is None else x.shape[axis]
    return [draw(st.integers(0, 3) | st.just(np.arange(count) % 3))], {"axis": axis}


def _pad(draw, x):
    pair = st.tuples(st.integers(0, 2), st.integers(0, 2))
    widths = st.integers(0, 2) | pair | st.tuples(*[pair] * x.ndim)
    return [draw(widths)], {"constant_values": 1}


def _indices(draw, extent, shape):
    return draw(hnp.arrays(np.int32, shape, elements=st.integers(-extent, extent - 1)))


def _take(draw, x):
    axis = draw(st.none() | axis_of(x))
    extent = x.size if axis is None else x.shape[axis]
    return [_indices(draw, extent, draw(shapes(max_dims=2)))], {"axis": axis}


def _take_along_axis(draw, x):
    axis, shape = draw(axis_of(x)), list(x.shape)
    shape[axis] = draw(st.integers(0, 4))
    return [_indices(draw, x.shape[axis], tuple(shape))], {"axis": axis}


def _diff(draw, x):
    ends = draw(st.sampled_from([{}, {"prepend": x}, {"append": x}]))
    return [], {"axis": draw(axis_of(x)), "n": draw(st.integers(int(bool(ends)), 3)), **ends}


# The least rank, the least extent, and what draws the other arguments.
WITH_ARGUMENTS = {
    "reshape": (0, 0, lambda draw, x: ([draw(st.permutations([*x.shape, 1]))], {})),
    "permute_dims": (0, 0, lambda draw, x: ([draw(st.permutations(range(x.ndim)))], {})),
    "transpose": (0, 0, lambda draw, x: ([], {})),
    "matrix_transpose": (2, 0, lambda draw, x: ([], {})),
    "moveaxis": (0, 0, _moveaxis),
    "squeeze": (0, 1, _squeeze),
    "expand_dims": (0, 0, lambda draw, x: ([draw(axis_of(x, 1) | st.just((-1, 0)))], {})),
    "flip": (0, 0, lambda draw, x: ([], {"axis": draw(axes_of(x))})),
    "broadcast_to": (0, 1, lambda draw, x: ([(2, *(4 if n == 1 else n for n in x.shape))], {})),
    "unstack": (1, 0, lambda draw, x: ([], {"axis": draw(axis_of(x))})),
    "roll": (1, 0, lambda draw, x: ([draw(st.integers(-20, 20)), draw(axes_of(x))], {})),
    "tile": (0, 0, lambda draw, x: ([draw(st.lists(st.integers(0, 3), max_size=4))], {})),
    "repeat": (1, 0, _repeat),
    "pad": (1, 0, _pad),
    "tril": (2, 0, lambda draw, x: ([], {"k": draw(st.integers(-6, 6))})),
    "triu": (2, 0, lambda draw, x: ([], {"k": draw(st.integers(-6, 6))})),
    "take": (1, 1, _take),
    "take_along_axis": (1, 1, _take_along_axis),
    "diff": (1, 0, _diff),
    "cumsum": (1, 0, lambda draw, x: ([draw(st.none() | axis_of(x))], {})),
    "cumulative_sum": (
        1,
        0,
        lambda draw, x: ([], {"axis": draw(axis_of(x)), "include_initial": draw(st.booleans())}),
    ),
    "zeros_like": (0, 0, lambda draw, x: ([draw(st.sampled_from([None, *ALL]))], {})),
    "ones_like": (0, 0, lambda draw, x: ([draw(st.sampled_from([None, *ALL]))], {})),
    "full_like": (0, 0, lambda draw, x: ([3], {})),
    "asarray": (0, 0, lambda draw, x: ([], {"copy": draw(st.sampled_from([None, True, False]))})),
    "array": (0, 0, lambda draw, x: ([], {})),
    "from_dlpack": (0, 0, lambda draw, x: ([], {})),
}


@pytest.mark.parametrize("name", WITH_ARGUMENTS)
@given(st.data(), st.booleans())
def test_functions_with_arguments(name, data, jitted):
    rank, extent, draw_arguments = WITH_ARGUMENTS[name]
    x = data.draw(arrays(shape=data.draw(shapes(rank, extent)), tame="cum" in name))
    args, keywords = draw_arguments(data.draw, x)

    def ours(x):
        return getattr(hf, name)(x, *args, **keywords)

    found, expected = (hf.jit(ours) if jitted else ours)(x), getattr(np, name)(x, *args, **keywords)
    hf.tree_map(same, found, expected)


@given(st.data(), shapes(1), st.integers(1, 3))
def test_concat_and_stack(data, shape, count):
    dtypes = data.draw(st.sampled_from([FLOATS, INTEGERS[:-1], ["bool", "int8"]]))
    parts = [data.draw(arrays(dtypes, shape)) for _ in range(count)]
    axis = data.draw(st.none() | axis_of(parts[0]))
    same(hf.concat(parts, axis=axis), np.concat(parts, axis=axis))
    axis = data.draw(axis_of(parts[0], 1))
    same(hf.stack(parts, axis=axis), np.stack(parts, axis=axis))


@given(broadcastable(ALL, ALL, ALL), st.sampled_from(["xy", "ij"]))
def test_broadcast_arrays_and_meshgrid(three, indexing):
    hf.tree_map(same, hf.broadcast_arrays(*three), np.broadcast_arrays(*three))
    lines = [x.reshape(-1)[:4] for x in three]
    grids = [xp.meshgrid(*lines, indexing=indexing) for xp in (hf, np)]
    hf.tree_map(same, *grids)


@given(st.data(), shapes(1, 1), shapes(max_dims=2))
def test_scatters(data, shape, index_shape):
    x = data.draw(arrays(NUMBERS, shape, tame=True))
    axis = data.draw(axis_of(x)) % x.ndim
    indices = _indices(data.draw, shape[axis], index_shape)
    key = (*[slice(None)] * axis, indices)
    values = data.draw(arrays([x.dtype], x[key].shape, tame=True))
    added, written = x.copy(), x.copy()
    np.add.at(added, key, values)
    written[key] = values
    same(hf.scatter_add(x, indices, values, axis), added)
    same(hf.scatter_set(x, indices, values, axis), written)


@pytest.mark.parametrize("name", ["matmul", "vecdot"])
@given(st.data())
def test_products(name, data):
    signature = getattr(np, name).signature
    pair = data.draw(hnp.mutually_broadcastable_shapes(signature=signature, min_side=0, max_side=5))
    a, b = (data.draw(arrays(NUMBERS, shape, tame=True)) for shape in pair.input_shapes)
    same(getattr(hf, name)(a, b), getattr(np, name)(a, b))


@given(st.data(), shapes(max_dims=2), shapes(max_dims=2), shapes(max_dims=2))
def test_tensordot(data, left, shared, right):
    a, b = (data.draw(arrays(NUMBERS, s, tame=True)) for s in (left + shared, shared + right))
    count = len(shared)
    same(hf.tensordot(a, b, axes=count), np.tensordot(a, b, axes=count))
    axes = (list(range(count)), list(range(-1, -count - 1, -1))[::-1])
    same(hf.tensordot(a.T, b.T, axes=axes), np.tensordot(a.T, b.T, axes=axes))


@given(st.data(), st.integers(1, 5), shapes(max_dims=1))
def test_solve(data, n, batch):
    a = data.draw(arrays(["float64"], (*batch, n, n), tame=True)) + 11 * np.eye(n)[::-1]
    b = data.draw(arrays(["float64"], data.draw(st.sampled_from([(n,), (n, 3)])), tame=True))
    close(hf.solve(a, b), np.linalg.solve(a, b), 1e-12)


@given(shapes(), st.sampled_from(ALL), st.integers(0, 6), st.integers(-7, 7))
def test_making_arrays(shape, dtype, n, k):
    same(hf.zeros(shape, dtype), np.zeros(shape, dtype))
    same(hf.ones(shape), np.ones(shape, np.float32))
    same(hf.full(shape, 7, dtype), np.full(shape, 7, dtype))
    same(hf.eye(n, 4, k, dtype), np.eye(n, 4, k, dtype))
    same(hf.arange(np.int32(n)), np.arange(n))
    same(hf.arange(n, k, -2), np.arange(n, k, -2))
    same(hf.arange(k, n, 0.75), np.arange(k, n, 0.75).astype(np.float32))
    close(hf.linspace(k, 3, n, k > 0, dtype=hf.float64), np.linspace(k, 3, n, k > 0), 1e-15)
    blank = hf.empty_like(hf.empty(shape, dtype))
    assert (blank.shape, blank.dtype) == (shape, dtype)


def assigned(x, key, value):
    x[key] = value
    return x


@pytest.mark.parametrize(
    "use",
    [
        lambda xp, x, floats: x + floats,
        lambda xp, x, floats: tuple(floats) - x,
        lambda xp, x, floats: xp.maximum(floats, x),
        lambda xp, x, floats: xp.where(x > 0, x, floats),
        lambda xp, x, floats: xp.clip(x, floats, None),
        lambda xp, x, floats: xp.concat([x, floats]),
        lambda xp, x, floats: (x + 1) @ floats,
        lambda xp, x, floats: xp.full((2,), floats, dtype=xp.float64),
        lambda xp, x, floats: assigned(x, slice(None), floats),
        lambda xp, x, floats: assigned(x, [1, 0], floats),
        lambda xp, x, floats: x.at[:].add(floats) if xp is hf else x + floats,
        lambda xp, x, floats: hf.astype(floats, hf.float64) if xp is hf else x + floats,
    ],
)
def test_a_list_of_floats_keeps_its_digits_beside_float64(use):
    expected = use(np, np.zeros(2), [0.1, 0.2]).tolist()
    assert use(hf, hf.zeros(2, hf.float64), [0.1, 0.2]).tolist() == expected
    assert hf.jit(lambda x: use(hf, x, [0.1, 0.2]))(np.zeros(2)).tolist() == expected
    assert hf.jit(lambda x, a: use(hf, x, [a, 0.2]))(np.zeros(2), 0.1).tolist() == expected


@pytest.mark.parametrize("key", [slice(None), [1, 0]])
def test_an_assigned_list_must_fit_the_dtype(key):
    for x in np.zeros(2, np.int8), hf.zeros(2, hf.int8):
        with pytest.raises(OverflowError, match="300"):
            x[key] = [1, 300]
        x[key] = [-128, -128.0]
        assert x.tolist() == [-128, -128]
    with pytest.raises(OverflowError, match="300"):
        x.at[key].add([1, 300])


def test_lists_and_numbers():
    same(hf.asarray([[1, 2.5]]), np.array([[1, 2.5]], np.float32))
    same(hf.asarray([0.1], hf.float64), np.array([0.1]))
    same(hf.asarray(0.1, hf.float64), np.array(0.1))
    same(hf.asarray([np.float64(0.1), 2]), np.array([0.1, 2]))
    same(hf.asarray((True, 2)), np.array([1, 2]))
    same(hf.asarray([]), np.zeros(0, np.float32))
    same(hf.asarray(2**64 - 1), np.array(2**64 - 1))
    same(hf.asarray([2**64 - 1, 1]), np.array([2**64 - 1, 1], "u8"))
    same(hf.asarray([1], "u2"), np.ones(1, "u2"))
    same(hf.asarray(np.arange(3, dtype=">i2")), np.arange(3, dtype="i2"))
    same(hf.asarray(np.ones(3, "i1,f8")["f1"]), np.ones(3))
    same(hf.asarray(bytearray(b"ab")), np.array([97, 98], np.uint8))
    same(hf.jit(lambda a: hf.array([[a, 0.1], [1, -a]]))(np.float64(2)), [[2, 0.1], [1, -2]])
    same(hf.jit(lambda a: hf.array([a, hf.ones((), hf.float16)]))(1.0), np.ones(2, np.float16))
    same(hf.ones(2, hf.float16) * 0.5, np.full(2, 0.5, np.float16))
    same(hf.exp(0.0), np.float32(1))
    same(hf.int8(3), np.int8(3))


def test_questions_about_dtypes():
    for a in ALL:
        ours = getattr(hf, a)
        assert ours == np.dtype(a) == np.dtype(ours) and ours != np.complex64
        for kind in ("bool", "integral", "signed integer", ("real floating", "unsigned integer")):
            assert hf.isdtype(ours, kind) == np.isdtype(np.dtype(a), kind)
        assert hf.result_type(ours, 1) == np.result_type(a, 1)
        for b in ALL:
            assert hf.result_type(ours, hf.zeros(1, b)) == np.result_type(a, b)
            assert hf.can_cast(ours, b) == np.can_cast(a, b)
    for name in INTEGERS:
        assert hf.iinfo(name)[:3] == operator.attrgetter("bits", "max", "min")(np.iinfo(name))
    for name in [*FLOATS, "bfloat16"]:
        fields = operator.attrgetter("bits", "eps", "max", "min", "smallest_normal")
        assert fields(hf.finfo(name)) == tuple(map(float, fields(ml_dtypes.finfo(name))))


@st.composite
def keys(draw, shape):
    """Any mix of basic items, lists, integer arrays and masks."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    if draw(st.booleans()) and draw(st.booleans()):
        return draw(hnp.basic_indices(shape, allow_newaxis=True))
    items, axis, count = [], 0, draw(st.integers(1, 3))
    while axis < len(shape):
        n, kind = shape[axis], rng.choice(["array", "list", "int", "slice", "new", "mask", "rest"])
        axis += 1
        if kind == "mask" and math.prod(shape[axis - 1 : axis + 1]) >= count:
            extents = shape[axis - 1 : axis + 1]
            items.append(rng.permutation(math.prod(extents)).reshape(extents) < count)
            axis += len(extents) - 1
        elif kind == "rest" and not any(item is ... for item in items):
            items.append(...)
            axis += rng.integers(-1, 1)
        else:
            items += {
                "array": [rng.integers(-n, n, [(count,), (2, 1), ()][rng.integers(3)], np.int16)],
                "list": [rng.integers(-n, n, count).tolist()],
                "int": [int(rng.integers(-n, n))],
                "new": [None, slice(None)],
            }.get(kind, [draw(st.slices(n))])
    return tuple(items)


@more
@given(st.data(), shapes(1, 1, 4))
def test_indexing(data, shape):
    x = arrange(np.random.default_rng(0), np.arange(math.prod(shape)).reshape(shape))
    key = data.draw(keys(shape))
    ours = hf.asarray(x)
    same(ours[key], x[key])
    values = -1 - np.arange(x[key].size).reshape(x[key].shape)
    added, written = x.copy(), x.copy()
    np.add.at(added, key, values)
    same(ours.at[key].add(values), added)
    ours[key] = written[key] = values
    same(ours, written)


def test_diff_spreads_a_number_along_an_end():
    x = np.arange(6.0).reshape(2, 3) ** 2
    same(hf.diff(x, prepend=0.1), np.diff(x, prepend=0.1))
    same(hf.diff(x, axis=0, append=np.float32(2)), np.diff(x, axis=0, append=np.float32(2)))
    with pytest.raises(ValueError, match="axis 2"):
        hf.diff(x, axis=2, prepend=0)


def test_linspace_says_what_to_do_about_a_traced_bound():
    with pytest.raises(hf.StateError, match=r"linspace: .* static_argnums"):
        hf.jit(lambda stop: hf.linspace(0, stop, 3))(1.0)


def test_an_empty_list_of_indices_needs_no_dtype():
    x = np.ones((2, 3))
    for key in ([], [[]], range(0), (0, [])):
        same(hf.asarray(x)[key], x[key])
    with pytest.raises(IndexError, match="not float32"):
        hf.asarray(x)[[0.0]]


def test_traced_indices_and_masks():
    x = np.arange(12.0).reshape(3, 4)
    same(hf.jit(lambda x, i, j: x[i, j])(x, 1, -1), x[1, -1])
    same(hf.jit(lambda x: x.at[x > 5].set(0.1))(x), np.where(x > 5, 0.1, x))
    same(hf.asarray(x)[True], x[True])
    # An index that is out of range must not spill into the next row.
    same(hf.asarray(x)[[0, 1, 3], [4, -5, 0]], np.zeros(3))
    same(hf.asarray(x).at[[0, 1], [4, -5]].set(-1), x)


def test_numpy_calls_the_methods():
    x = np.arange(6.0).reshape(2, 3)
    for f in (np.sum, np.mean, partial(np.std, ddof=1), np.max, np.argmin, np.cumsum, np.any):
        close(f(hf.asarray(x), axis=1), f(x, axis=1))
    same(hf.asarray(x).reshape(3, 2).transpose(1, 0).ravel(), x.reshape(3, 2).T.ravel())
    assert [row.tolist() for row in hf.asarray(x)] == x.tolist()


def test_no_function_that_numpy_has_goes_untested():
    with open(__file__) as file:
        words = set(re.findall(r"\w+", file.read()))
    ours = {name for name in hf.__all__ if callable(getattr(hf, name))} - {"save", "load"}
    assert ours & set(np.__all__) - set(ALL) - words == set()


def test_the_docs_list_what_the_standard_has_and_we_lack():
    standard = {
        name
        for name in array_api_strict.__all__
        if "strict" not in name.lower() and name not in ("__version__", "Device")
    }
    section = (ROOT / "docs/python.md").read_text().partition("## The array API standard")[2]
    rows = [line for line in section.partition("\n## ")[0].splitlines() if line.startswith("|")]
    listed = set(re.findall(r"`(\w+)`", "".join(rows)))
    assert listed == {name for name in standard if not hasattr(hf, name)}
