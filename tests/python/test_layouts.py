"""Short rows and transposed inputs, which a CPU's tile copies before it computes."""

import numpy as np
import pytest
from helpers import close, counting, same

import hotfuse as hf

ROWS = [17, 263, 1031]


def integers(*shape, dtype=np.float32):
    return np.random.default_rng(0).integers(-99, 99, shape).astype(dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16])
@pytest.mark.parametrize("width", [2, 3, 5, 8, 11, 17])
def test_short_rows_give_numpys_values_and_touch_nothing_between_them(width, dtype):
    def function(xp, x, scale):
        return x * scale - xp.max(x, axis=1, keepdims=True)

    step = hf.jit(lambda x, scale: function(hf, x, scale), donate_argnums=0)
    paired = hf.jit(lambda x, scale: hf.concat([function(hf, x, scale), x], axis=1))
    for rows in ROWS:
        x, scale = integers(rows, width, dtype=dtype), integers(width, dtype=dtype)
        expected = function(np, x, scale)
        donated = hf.array(x)
        with counting() as rise:
            same(step(donated, scale), expected)
        assert rise["launches"] == 1
        same(paired(x, scale), np.concatenate([expected, x], axis=1))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
@pytest.mark.parametrize("shape", [(17, 1001), (500, 33), (256, 128), (131, 135)])
def test_transposed_inputs_give_numpys_values(shape, dtype):
    x, y = integers(*shape[::-1], dtype=dtype), integers(*shape, dtype=dtype)[::-1].copy()
    with counting() as rise:
        same(hf.jit(lambda x, y: x.T * 2 + y)(x, y), x.T * 2 + y)
    assert rise["launches"] == 1
    same(hf.jit(lambda x, z: x.T - z)(x, x[::-1].T), x.T - x[::-1].T)
    close(hf.jit(lambda x, y: hf.sum(x.T * y, axis=1))(x, y), np.sum(x.T * y, axis=1))


def test_a_square_that_is_donated_can_be_added_to_its_own_transpose():
    x = integers(200, 200)
    same(hf.jit(lambda x: x.T + x, donate_argnums=0)(hf.array(x)), x.T + x)
