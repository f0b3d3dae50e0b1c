// The array functions. Those in the tables are public as they stand.
#include "../ops/named_functions.hpp"
#include "convert.hpp"
#include "hotfuse/elementwise.hpp"
#include "hotfuse/linalg.hpp"
#include "hotfuse/nn.hpp"
#include "hotfuse/ops.hpp"

namespace hotfuse::python {
namespace {

constexpr frontend::NamedFunction<Array> kActivations[] = {
    {"relu", nn::relu, "max(x, 0). Its derivative at 0 is 0."},
    {"sigmoid", nn::sigmoid, "1 / (1 + exp(-x))."},
    {"log_sigmoid", nn::log_sigmoid, "log(sigmoid(x)), without overflow."},
    {"softplus", nn::softplus, "log(1 + exp(x)), without overflow."},
    {"swish", nn::swish, "x * sigmoid(x)."},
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
  define_all(module, frontend::kUnaryFunctions, "(x: ArrayLike, /)");
  define_all(module, kActivations, "(x: ArrayLike, /)");
  define_all(module, frontend::kBinaryFunctions, "(x1: ArrayLike, x2: ArrayLike, /)");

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
