"""Hotfuse: arrays, derivatives, and a JIT compiler that fuses a training step into a few kernels.

The names are those of the Python array API standard and of JAX.
"""

# fmt: off
# isort: off
from math import e, inf, nan, pi
from typing import TYPE_CHECKING as _TYPE_CHECKING

from . import _core, _methods, _process, nn, ode, optim, random  # noqa: F401
from ._autodiff import (
    custom_jvp, custom_vjp, grad, hessian, jacfwd, jvp, stop_gradient, value_and_grad, vjp,
)
from ._bundles import Bundle, Precompiler
from ._control import cond, scan, vmap, while_loop
from ._convert import array, asarray, from_dlpack
from ._core import (
    Array, BundledFunction, StateError, abs, acos, acosh, add, asin, asinh, atan, atan2, atanh,
    bitwise_and, bitwise_invert, bitwise_left_shift, bitwise_or, bitwise_right_shift, bitwise_xor,
    ceil, copysign, cos, cosh, divide, equal, erf, erfc, exp, expm1, floor, floor_divide, greater,
    greater_equal, hypot, isfinite, isinf, isnan, less, less_equal, log, log10, log1p, log2,
    logaddexp, logical_and, logical_not, logical_or, logical_xor, matmul, maximum, minimum,
    multiply, negative, nextafter, not_equal, positive, pow, reciprocal, remainder, round, sign,
    signbit, sin, sinh, sqrt, square, subtract, tan, tanh, trunc,
)
from ._creation import (
    arange, empty, empty_like, eye, full, full_like, linspace, meshgrid, ones, ones_like, tril,
    triu, zeros, zeros_like,
)
from ._data import Batch, DataLoader
from ._dtypes import (
    DType, bfloat16, bool, can_cast, finfo, float16, float32, float64, iinfo, int16, int32, int64,
    int8, isdtype, result_type, uint16, uint32, uint64, uint8,
)
from ._exchange import on_stream, own_stream
from ._files import load, load_idx, load_npy, save, save_npy
from ._functions import (
    astype, broadcast_arrays, broadcast_to, clip, concat, expand_dims, flip, matrix_transpose,
    moveaxis, pad, permute_dims, repeat, reshape, roll, scatter_add, scatter_set, solve, squeeze,
    stack, take, take_along_axis, tensordot, tile, to_device, transpose, unstack, vecdot, where,
)
from ._jit import fused, jit
from ._nodes import register_pytree_node
from ._process import (
    default_device, devices, options, set_options, stats, trim_memory, wait_for_compiles,
)
from ._profile import Profiler, ProfileRange
from ._reductions import (
    all, any, argmax, argmin, count_nonzero, cumsum, cumulative_sum, diff, max, mean, min, prod,
    std, sum, var,
)
from ._text import Program, to_fuse
from ._trees import tree_flatten, tree_leaves, tree_map, tree_unflatten

__all__ = [  # noqa: RUF022
    "Array", "Batch", "Bundle", "BundledFunction", "DType", "DataLoader", "Precompiler",
    "ProfileRange", "Profiler", "Program", "StateError", "abs", "acos", "acosh", "add", "all",
    "any", "arange", "argmax", "argmin", "array", "asarray", "asin", "asinh", "astype", "atan",
    "atan2", "atanh", "bfloat16", "bitwise_and", "bitwise_invert", "bitwise_left_shift",
    "bitwise_or", "bitwise_right_shift", "bitwise_xor", "bool", "broadcast_arrays", "broadcast_to",
    "can_cast", "ceil", "clip", "concat", "cond", "copysign", "cos", "cosh", "count_nonzero",
    "cumsum", "cumulative_sum", "custom_jvp", "custom_vjp", "default_device", "devices", "diff",
    "divide", "e", "empty", "empty_like", "equal", "erf", "erfc", "exp", "expand_dims", "expm1",
    "eye", "finfo", "flip", "float16", "float32", "float64", "floor", "floor_divide", "from_dlpack",
    "full", "full_like", "fused", "grad", "greater", "greater_equal", "hessian", "hypot", "iinfo",
    "inf", "int16", "int32", "int64", "int8", "isdtype", "isfinite", "isinf", "isnan", "jacfwd",
    "jit", "jvp", "less", "less_equal", "linspace", "load", "load_idx", "load_npy", "log", "log10",
    "log1p", "log2", "logaddexp", "logical_and", "logical_not", "logical_or", "logical_xor",
    "matmul", "matrix_transpose", "max", "maximum", "mean", "meshgrid", "min", "minimum",
    "moveaxis", "multiply", "nan", "negative", "newaxis", "nextafter", "nn", "not_equal", "ode",
    "on_stream", "ones", "ones_like", "optim", "options", "own_stream", "pad", "permute_dims", "pi",
    "positive", "pow", "prod", "random", "reciprocal", "register_pytree_node", "remainder",
    "repeat", "reshape", "result_type", "roll", "round", "save", "save_npy", "scan", "scatter_add",
    "scatter_set", "set_options", "sign", "signbit", "sin", "sinh", "solve", "sqrt", "square",
    "squeeze", "stack", "stats", "std", "stop_gradient", "subtract", "sum", "take",
    "take_along_axis", "tan", "tanh", "tensordot", "tile", "to_device", "to_fuse", "transpose",
    "tree_flatten", "tree_leaves", "tree_map", "tree_unflatten", "tril", "trim_memory", "triu",
    "trunc", "uint16", "uint32", "uint64", "uint8", "unstack", "value_and_grad", "var", "vecdot",
    "vjp", "vmap", "wait_for_compiles", "where", "while_loop", "zeros", "zeros_like",
]
# fmt: on

__version__ = _core.__version__
__array_api_version__ = "2025.12"
newaxis = None

if _library := _process.packaged_openblas():
    _core.set_openblas_file(_process.file_name(_library))

# What NumPy and JAX call by another name.
_INSTEAD = {
    "absolute": "abs",
    "arccos": "acos",
    "arcsin": "asin",
    "arctan": "atan",
    "arctan2": "atan2",
    "concatenate": "concat",
    "device_put": "to_device",
    "dot": "matmul or tensordot",
    "fori_loop": "scan",
    "jacrev": "jacfwd",
    "mod": "remainder",
    "ndarray": "Array",
    "power": "pow",
    "swapaxes": "moveaxis",
}

if not _TYPE_CHECKING:

    def __getattr__(name: str) -> None:
        advice = f"; use {_INSTEAD[name]}" if name in _INSTEAD else ""
        raise AttributeError(f"module 'hotfuse' has no attribute {name!r}{advice}")
