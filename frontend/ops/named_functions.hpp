// The functions of one or two arrays and nothing else, by name. A row here gives a function to
// `.fuse`, to the C API and to Python's extension module. That module sees only the public headers,
// so this one includes no other.
#pragma once

#include "hotfuse/elementwise.hpp"
#include "hotfuse/ops.hpp"

namespace hotfuse::frontend {

template <class... Operands>
struct NamedFunction {
  const char* name;
  Array (*function)(const Operands&...);
  const char* doc;
};

constexpr NamedFunction<Array> kUnaryFunctions[] = {
    {"positive", positive, "+x."},
    {"negative", negative, "-x."},
    {"abs", abs, "The absolute value."},
    {"sign", sign, "-1, 0 or 1, or NaN for NaN."},
    {"square", square, "x * x."},
    {"reciprocal", reciprocal, "1 / x."},
    {"sqrt", sqrt, "The square root."},
    {"floor", floor, "Rounded down."},
    {"ceil", ceil, "Rounded up."},
    {"trunc", trunc, "Rounded towards 0."},
    {"round", round, "Rounded to the nearest integer, with ties to even."},
    {"exp", exp, "e to the power x."},
    {"expm1", expm1, "exp(x) - 1, accurate near 0."},
    {"log", log, "The natural logarithm."},
    {"log1p", log1p, "log(1 + x), accurate near 0."},
    {"log2", log2, "The logarithm to base 2."},
    {"log10", log10, "The logarithm to base 10."},
    {"erf", erf, "The error function."},
    {"erfc", erfc, "1 - erf(x), accurate for large x."},
    {"sin", sin, "The sine of radians."},
    {"cos", cos, "The cosine of radians."},
    {"tan", tan, "The tangent of radians."},
    {"asin", asin, "The inverse of sin."},
    {"acos", acos, "The inverse of cos."},
    {"atan", atan, "The inverse of tan."},
    {"sinh", sinh, "The hyperbolic sine."},
    {"cosh", cosh, "The hyperbolic cosine."},
    {"tanh", tanh, "The hyperbolic tangent."},
    {"asinh", asinh, "The inverse of sinh."},
    {"acosh", acosh, "The inverse of cosh."},
    {"atanh", atanh, "The inverse of tanh."},
    {"isnan", isnan, "Whether it is NaN."},
    {"isinf", isinf, "Whether it is infinite."},
    {"isfinite", isfinite, "Whether it is neither NaN nor infinite."},
    {"signbit", signbit, "Whether the sign bit is set, as it is for -0.0."},
    {"logical_not", logical_not, "Whether it is 0."},
    {"bitwise_invert", bitwise_invert, "~x."},
};

constexpr NamedFunction<Array, Array> kBinaryFunctions[] = {
    {"add", add, "x1 + x2."},
    {"subtract", subtract, "x1 - x2."},
    {"multiply", multiply, "x1 * x2."},
    {"divide", divide, "x1 / x2."},
    {"floor_divide", floor_divide, "x1 // x2. An integer over 0 gives 0."},
    {"remainder", remainder, "x1 % x2, with the sign of x2."},
    {"pow", pow, "x1 ** x2."},
    {"maximum", maximum, "The larger, or NaN if either is."},
    {"minimum", minimum, "The smaller, or NaN if either is."},
    {"copysign", copysign, "The size of x1 with the sign of x2."},
    {"nextafter", nextafter, "The next float after x1 towards x2."},
    {"hypot", hypot, "sqrt(x1**2 + x2**2), without overflow."},
    {"logaddexp", logaddexp, "log(exp(x1) + exp(x2)), without overflow."},
    {"atan2", atan2, "The angle of the point (x2, x1)."},
    {"equal", equal, "x1 == x2."},
    {"not_equal", not_equal, "x1 != x2."},
    {"less", less, "x1 < x2."},
    {"less_equal", less_equal, "x1 <= x2."},
    {"greater", greater, "x1 > x2."},
    {"greater_equal", greater_equal, "x1 >= x2."},
    {"logical_and", logical_and, "Whether neither is 0."},
    {"logical_or", logical_or, "Whether either is not 0."},
    {"logical_xor", logical_xor, "Whether exactly one is 0."},
    {"bitwise_and", bitwise_and, "x1 & x2."},
    {"bitwise_or", bitwise_or, "x1 | x2."},
    {"bitwise_xor", bitwise_xor, "x1 ^ x2."},
    {"bitwise_left_shift", bitwise_left_shift, "x1 << x2."},
    {"bitwise_right_shift", bitwise_right_shift, "x1 >> x2."},
    {"matmul", matmul, "x1 @ x2. The axes before the last two are broadcast."},
};

}  // namespace hotfuse::frontend
