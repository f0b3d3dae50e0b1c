"""Elementwise operations. float16 and bfloat16 are computed in float32, and rounded once each."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import hotfuse as hf
from hotfuse import Array, nn

from .table import Call, cast, common_dtype, is_exactly, lowers, wide

_TANH_SCALE = math.sqrt(2 / math.pi)
_TANH_CUBE = 0.044715


def _promoting(function: Callable[..., Any]) -> Callable[..., Any]:
    """For an operation whose arguments, keywords apart, all take the dtype of its result."""
    return lambda call, *operands, **options: function(
        *(x if x is None else call.operand(x) for x in operands), **options
    )


def _comparing(function: Callable[..., Array]) -> Callable[..., Array]:
    def lower(_: Call, a: Any, b: Any) -> Array:
        dtype = common_dtype(a, b)
        return function(cast(a, dtype), cast(b, dtype))

    return lower


def _plain(function: Callable[..., Array]) -> Callable[..., Array]:
    return lambda _, *operands: function(*operands)


def _of_floats(function: Callable[[Array], Array]) -> Callable[[Array], Array]:
    return lambda x: function(x) if x.dtype.kind == "f" else x


def _scaled(x: Array, factor: Any) -> Array:
    return x if is_exactly(factor, 1) else x * cast(factor, x.dtype)


def _clamp(x: Array, low: Array | None = None, high: Array | None = None) -> Array:
    x = x if low is None else hf.maximum(x, low)
    return x if high is None else hf.minimum(x, high)


def _round(x: Array, *, decimals: int = 0) -> Array:
    if x.dtype.kind != "f":
        return x
    if decimals == 0:
        return hf.round(x)
    scale = 10.0 ** abs(decimals)
    return hf.round(x * scale) / scale if decimals > 0 else hf.round(x / scale) * scale


def _gelu(x: Array, *, approximate: str = "none") -> Array:
    if approximate == "tanh":
        return 0.5 * x * (1 + hf.tanh(_TANH_SCALE * (x + _TANH_CUBE * (x * x * x))))
    return 0.5 * x * (1 + hf.erf(x * math.sqrt(0.5)))


def _gelu_backward(grad: Array, x: Array, *, approximate: str = "none") -> Array:
    if approximate == "tanh":
        tanh = hf.tanh(_TANH_SCALE * (x + _TANH_CUBE * (x * x * x)))
        inner = _TANH_SCALE * (1 + 3 * _TANH_CUBE * (x * x))
        return grad * (0.5 * (1 + tanh) + 0.5 * x * (1 - tanh * tanh) * inner)
    density = hf.exp(-0.5 * (x * x)) * (1 / math.sqrt(2 * math.pi))
    return grad * (0.5 * (1 + hf.erf(x * math.sqrt(0.5))) + x * density)


def _silu_backward(grad: Array, x: Array) -> Array:
    gate = nn.sigmoid(x)
    return grad * gate * (1 + x * (1 - gate))


def _elu(x: Array, alpha: Any = 1, scale: Any = 1, input_scale: Any = 1) -> Array:
    return hf.where(x > 0, x * scale, hf.expm1(x * input_scale) * (alpha * scale))


def _softplus(x: Array, beta: Any = 1, threshold: Any = 20) -> Array:
    return hf.where(x * beta > threshold, x, hf.log1p(hf.exp(x * beta)) / beta)


def _lerp(start: Array, end: Array, weight: Array) -> Array:
    step = end - start
    return hf.where(abs(weight) < 0.5, start + weight * step, end - step * (1 - weight))


def _both(name: str) -> str:
    return f"{name}.Tensor {name}.Scalar"


_SAME_NAME = """abs acos acosh asin asinh atan atan2 atanh cos cosh erf erfc exp expm1 hypot log
    log10 log1p log2 logaddexp maximum minimum reciprocal sin sinh sqrt tan tanh"""

_PROMOTING: dict[str, Callable[..., Any]] = {
    **{name: getattr(hf, name) for name in _SAME_NAME.split()},
    **{name: _of_floats(getattr(hf, name)) for name in ("ceil", "floor", "trunc")},
    "neg": hf.negative,
    "rsqrt": lambda x: 1 / hf.sqrt(x),
    "exp2": lambda x: hf.pow(2, x),
    "sign sgn": lambda x: cast(x > 0, x.dtype) - cast(x < 0, x.dtype),
    "round round.decimals": _round,
    _both("mul"): hf.multiply,
    _both("copysign"): hf.copysign,
    "fmax": lambda a, b: hf.where((b != b) | (a > b), a, b),
    "fmin": lambda a, b: hf.where((b != b) | (a < b), a, b),
    "clamp clamp.Tensor clamp_min clamp_min.Tensor": _clamp,
    "clamp_max clamp_max.Tensor": hf.minimum,
    "hardtanh": lambda x, low=-1, high=1: hf.minimum(hf.maximum(x, low), high),
    _both("lerp"): _lerp,
    "addcmul": lambda x, a, b, *, value=1: x + _scaled(a, value) * b,
    "addcdiv": lambda x, a, b, *, value=1: x + _scaled(a, value) / b,
    "pow.Tensor_Tensor pow.Scalar": hf.pow,
    "relu": lambda x: nn.relu(x) if x.dtype.kind == "f" else hf.maximum(x, 0),
    "leaky_relu": lambda x, slope=0.01: hf.where(x > 0, x, x * slope),
    "elu": _elu,
    "gelu": _gelu,
    "sigmoid": nn.sigmoid,
    "silu": nn.swish,
    "softplus": _softplus,
    "threshold_backward": lambda grad, x, threshold: hf.where(x <= threshold, 0, grad),
    "sigmoid_backward": lambda grad, y: grad * (1 - y) * y,
    "tanh_backward": lambda grad, y: grad * (1 - y * y),
    "gelu_backward": _gelu_backward,
    "silu_backward": _silu_backward,
    "native_dropout_backward": lambda grad, mask, scale: grad * mask * scale,
    **{
        f"{_both(name)} {name}.Scalar_Tensor": getattr(hf, name)
        for name in ("bitwise_and", "bitwise_or", "bitwise_xor")
    },
    **{
        f"{name}.Tensor {name}.Tensor_Scalar {name}.Scalar_Tensor {_both(sign)}": getattr(hf, name)
        for name, sign in [
            ("bitwise_left_shift", "__lshift__"),
            ("bitwise_right_shift", "__rshift__"),
        ]
    },
}

_COMPARING = {
    "eq": hf.equal,
    "ne": hf.not_equal,
    "lt": hf.less,
    "le": hf.less_equal,
    "gt": hf.greater,
    "ge": hf.greater_equal,
}

for _names, _function in _PROMOTING.items():
    lowers(_names, takes_scalars=True)(_promoting(_function))
for _name, _function in _COMPARING.items():
    lowers(_both(_name), takes_scalars=True)(_comparing(_function))
for _name in "isnan isinf signbit logical_not logical_and logical_or logical_xor".split():  # noqa: SIM905
    lowers(_name)(_plain(getattr(hf, _name)))
lowers("bitwise_not")(_plain(hf.bitwise_invert))


@lowers(_both("add"), takes_scalars=True)
def add(call: Call, a: Any, b: Any, alpha: Any = 1) -> Array:
    return call.operand(a) + _scaled(call.operand(b), alpha)


@lowers(_both("sub"), takes_scalars=True)
def sub(call: Call, a: Any, b: Any, alpha: Any = 1) -> Array:
    return call.operand(a) - _scaled(call.operand(b), alpha)


@lowers(_both("rsub"), takes_scalars=True)
def rsub(call: Call, a: Any, b: Any, alpha: Any = 1) -> Array:
    return sub(call, b, a, alpha)


def _is_negative_power_of_integers(node: Any) -> str | None:
    is_natural = isinstance(node.args[1], int) and node.args[1] >= 0
    is_fine = is_natural or node.meta["val"].is_floating_point()
    return None if is_fine else "an integer's exponent may be negative"


@lowers("pow.Tensor_Scalar", unless=_is_negative_power_of_integers)
def power(call: Call, x: Array, exponent: float) -> Array:
    base = call.operand(x)
    if abs(exponent) == 0.5:  # PyTorch takes a root, which differs at -0 and -inf.
        return hf.sqrt(base) if exponent > 0 else 1 / hf.sqrt(base)
    return hf.pow(base, float(exponent) if base.dtype.kind == "f" else cast(exponent, base.dtype))


@lowers("nextafter")
def nextafter(call: Call, a: Array, b: Array) -> Array:
    return hf.nextafter(cast(a, call.dtype), cast(b, call.dtype))


@lowers("where.self", takes_scalars=True)
def where(call: Call, condition: Array, a: Any, b: Any) -> Array:
    return hf.where(cast(condition, hf.bool), cast(a, call.dtype), cast(b, call.dtype))


@lowers(_both("masked_fill"), takes_scalars=True)
def masked_fill(call: Call, x: Array, mask: Array, value: Any) -> Array:
    return where(call, mask, value, x)


def _may_divide_by_zero(node: Any) -> bool:
    """Only the CPU's kernels raise an error for it."""
    result, divisor = node.meta["val"], node.args[1]
    is_constant = isinstance(divisor, int) and divisor % 256 != 0
    return result.device.type == "cpu" and not result.is_floating_point() and not is_constant


def _division(call: Call, a: Any, b: Any) -> tuple[Array, Array]:
    dividend, divisor = call.operand(a), call.operand(b)
    if call.dtype.kind != "f" and dividend.size:
        call.refuse(divisor == 0, RuntimeError, "ZeroDivisionError")
    return dividend, divisor


def _rounds_away(a: Array, b: Array) -> Array:
    """Whether the floor of the integers' quotient is further from 0 than its truncation."""
    return (a % b != 0) & ((a < 0) != (b < 0))


def _dividing(names: str) -> Callable[[Callable[..., Array]], Callable[..., Array]]:
    return lowers(names, takes_scalars=True, checks=_may_divide_by_zero)


@_dividing(f"{_both('div')} div.Tensor_mode div.Scalar_mode")
def divide(call: Call, a: Any, b: Any, *, rounding_mode: str | None = None) -> Array:
    a, b = _division(call, a, b)
    if rounding_mode is None:
        return hf.divide(a, b)
    if rounding_mode == "floor":
        return hf.floor_divide(a, b)
    if call.dtype.kind == "f":
        return hf.trunc(cast(a / b, call.dtype))
    return hf.floor_divide(a, b) + cast(_rounds_away(a, b), wide(call.dtype))


@_dividing("floor_divide floor_divide.Scalar")
def floor_divide(call: Call, a: Any, b: Any) -> Array:
    return divide(call, a, b, rounding_mode="floor")


@_dividing(f"{_both('remainder')} remainder.Scalar_Tensor")
def remainder(call: Call, a: Any, b: Any) -> Array:
    return hf.remainder(*_division(call, cast(a, call.dtype), cast(b, call.dtype)))


@_dividing(_both("fmod"))
def fmod(call: Call, a: Any, b: Any) -> Array:
    a, b = _division(call, cast(a, call.dtype), cast(b, call.dtype))
    if call.dtype.kind == "f":
        return hf.copysign(abs(a) % abs(b), a)
    return hf.where(_rounds_away(a, b), a % b - b, a % b)
