// The transforms, on functions from a list of arrays to a list. The package's Python files take the
// trees apart.
#include "convert.hpp"
#include "hotfuse/control.hpp"
#include "hotfuse/text.hpp"
#include "hotfuse/vmap.hpp"

namespace hotfuse::python {
namespace {

using Function = const detail::FlatFunction&;
using Thunk = const std::function<Arrays()>&;
using Count = std::optional<std::int64_t>;

template <bool WithValue>
nb::object gradient(Function function, const Arrays& primals) {
  const auto [values, derivatives] = detail::flat_grad(function, primals, WithValue);
  return to_tuple(values, derivatives);
}

nb::object push_forward(Function function, const Arrays& primals, const Arrays& tangents) {
  const auto [values, derivatives] = detail::flat_jvp(function, primals, tangents);
  return to_tuple(values, derivatives);
}

nb::object linearize(Function function, const Arrays& primals) {
  const detail::Linearized flat = detail::flat_vjp(function, primals);
  return to_tuple(flat.values, nb::cpp_function([pull = flat.pullback](nb::handle cotangents) {
                    return to_python(pull(as<Arrays>(cotangents, "vjp")));
                  }));
}

template <bool Reverse>
Arrays custom(Function function, const std::function<Arrays(Leaves, Leaves)>& rule,
              const Arrays& arguments) {
  return detail::flat_custom(function, {Reverse, rule}, arguments);
}

/// `out_axes` is a list that `function` fills.
Arrays map_axes(Function function, const Arrays& arguments, const std::vector<MappedAxis>& in_axes,
                nb::handle out_axes) {
  if (in_axes.size() != arguments.size()) raise(PyExc_ValueError, "vmap: an array has no axis");
  return detail::flat_vmap(function, arguments, in_axes, [&](std::size_t result) {
    return as<MappedAxis>(out_axes[result], "vmap");
  });
}

/// A number in the text of a Python function cannot be told from one that changes, so none is
/// fixed.
Arrays fuse(Thunk function) {
  detail::Fusion fusion(false);
  Arrays results = function();
  fusion.finish(results);
  return results;
}

}  // namespace

void bind_transforms(nb::module_& module) {
  define(module, "grad", gradient<false>);
  define(module, "value_and_grad", gradient<true>);
  define(module, "jvp", push_forward);
  define(module, "vjp", linearize);
  define(module, "custom_jvp", custom<false>);
  define(module, "custom_vjp", custom<true>);
  define(module, "vmap", map_axes);
  define(module, "fused", fuse);
  define(module, "is_tracing", detail::is_tracing);
  define(module, "stop_gradient", +[](const Array& x) { return stop_gradient(x); });
  define(
      module, "jacfwd",
      +[](Function function, const Arrays& at) { return detail::flat_jacfwd(function, at); });
  define(
      module, "to_fuse",
      +[](Function function, const Arrays& like) { return detail::flat_to_fuse(function, like); });
  define(
      module, "scan",
      +[](Function body, const Arrays& init, const Arrays& xs, Count length, bool reverse) {
        return detail::flat_scan(body, init, xs, length, reverse);
      });
  define(
      module, "while_loop",
      +[](const std::function<Array(Leaves)>& condition, Function body, const Arrays& init,
          Count max_steps) { return detail::flat_while(condition, body, init, max_steps); });
  define(module, "cond", detail::flat_cond);
}

}  // namespace hotfuse::python
