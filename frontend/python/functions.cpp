// The array functions. Those in the tables are public as they stand.
#include "convert.hpp"
#include "hotfuse/elementwise.hpp"
#include "hotfuse/linalg.hpp"
#include "hotfuse/nn.hpp"
#include "hotfuse/ops.hpp"

namespace hotfuse::python {
namespace {

template <class... Operands>
struct Public {
  const char* name;
  Array (*function)(const Operands&...);
  const char* doc;
};

const Public<Array> kUnary[] = {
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
    {"relu", nn::relu, "max(x, 0). Its derivative at 0 is 0."},
    {"sigmoid", nn::sigmoid, "1 / (1 + exp(-x))."},
    {"log_sigmoid", nn::log_sigmoid, "log(sigmoid(x)), without overflow."},
    {"softplus", nn::softplus, "log(1 + exp(x)), without overflow."},
    {"swish", nn::swish, "x * sigmoid(x)."},
};

const Public<Array, Array> kBinary[] = {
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

template <class Table>
void define_all(nb::module_& module, const Table& table, const char* parameters) {
  for (const auto& [name, function, doc] : table) {
    const std::string signature = std::string("def ") + name + parameters + " -> Array";
    define(module, name, function, doc, nb::sig(signature.c_str()));
  }
}

Array pad_axes(const Array& x, const std::vector<Shape>& pairs, const Array& value) {
  std::vector<Padding> widths;
  for (const Shape& pair : pairs) {
    if (pair.size() != 2) raise(PyExc_ValueError, "pad: a width is not a pair (before, after)");
    widths.push_back({pair[0], pair[1]});
  }
  return pad(x, widths, value);
}

}  // namespace

void bind_functions(nb::module_& module) {
  define_all(module, kUnary, "(x: ArrayLike, /)");
  define_all(module, kBinary, "(x1: ArrayLike, x2: ArrayLike, /)");

  using OptionalType = std::optional<DType>;
  define(module, "asarray", static_cast<Array (*)(const Array&, OptionalType)>(asarray));
  using Range = Array(const Array&, const Array&, const Array&, OptionalType);
  define(module, "arange", static_cast<Range*>(arange));
  define(module, "pad", pad_axes);
  define<kViews>(module, "to_device", to_device);
  define(module, "zeros", zeros);
  define(module, "ones", ones);
  define(module, "full", full);
  define(module, "zeros_like", zeros_like);
  define(module, "ones_like", ones_like);
  define(module, "full_like", full_like);
  define(module, "linspace", linspace);
  define(module, "eye", eye);
  define(module, "result_type", result_type);
  define(module, "astype", astype);
  define(module, "where", where);
  define(module, "clip", clip);
  define(module, "sum", sum);
  define(module, "prod", prod);
  define(module, "mean", mean);
  define(module, "cumsum", cumsum);
  define(module, "var", var);
  define(module, "std", hotfuse::std);
  define(module, "max", max);
  define(module, "min", min);
  define(module, "argmax", argmax);
  define(module, "argmin", argmin);
  define(module, "any", any);
  define(module, "all", all);
  define(module, "count_nonzero", count_nonzero);
  define(module, "diff", diff);
  define<kViews>(module, "reshape", reshape);
  define<kViews>(module, "permute_dims", permute_dims);
  define<kViews>(module, "transpose", transpose);
  define<kViews>(module, "squeeze", squeeze);
  define<kViews>(module, "expand_dims", expand_dims);
  define<kViews>(module, "flip", flip);
  define<kViews>(module, "broadcast_to", broadcast_to);
  define<kViews>(module, "broadcast_arrays", broadcast_arrays);
  define<kViews>(module, "moveaxis", moveaxis);
  define<kViews>(module, "unstack", unstack);
  define(module, "meshgrid", meshgrid);
  define(module, "take", take);
  define(module, "take_along_axis", take_along_axis);
  define(module, "scatter_add", scatter_add);
  define(module, "scatter_set", scatter_set);
  define(module, "concat", concat);
  define(module, "stack", stack);
  define(module, "roll", roll);
  define(module, "tile", tile);
  define(module, "repeat", repeat);
  define(module, "tril", tril);
  define(module, "triu", triu);
  define(module, "tensordot", tensordot);
  define(module, "vecdot", vecdot);
  define(module, "solve", solve);
}

}  // namespace hotfuse::python
