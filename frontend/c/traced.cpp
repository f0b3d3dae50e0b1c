// The built-in `trace`. A host that allocates the outputs of hotfuse_run learns their types from
// it, and its own function is never called again.
#include <algorithm>

#include "frontend/c/jitted.hpp"
#include "frontend/text/interpreter.hpp"
#include "frontend/tracer.hpp"
#include "ir/copy.hpp"

namespace hotfuse::c {
namespace {

using frontend::ArrayType;
using frontend::Trace;

ArrayType type_from(const Value& given) {
  const Value* dtype = given.field("dtype");
  const Value* shape = given.field("shape");
  const auto is_integer = [](const Value& item) { return item.as<std::int64_t>() != nullptr; };
  if (dtype == nullptr || dtype->as<DType>() == nullptr || shape == nullptr ||
      shape->as_list() == nullptr || !std::ranges::all_of(*shape->as_list(), is_integer)) {
    fail(ErrorKind::Type, "trace: a type is a record of a dtype and a list of integers, not {}",
         given.describe());
  }
  ArrayType type{*dtype->as<DType>(), {}, false};
  for (const Value& extent : *shape->as_list()) type.shape.push_back(extent.integer());
  ir::check_shape("trace", type.shape);
  return type;
}

struct Finished {
  /// Adds the graph to the current trace.
  [[nodiscard]] detail::Arrays replay(const text::Values& arguments) const {
    if (arguments.size() != inputs.size()) {
      fail(ErrorKind::Type, "trace: the function takes {} arrays, not {}", inputs.size(),
           arguments.size());
    }
    Trace& trace = Trace::current();
    // Its graph has lost its derivative rules, such as those of custom_jvp.
    if (trace.open_derivatives > 0) {
      fail(ErrorKind::State,
           "trace: its result cannot be differentiated; trace the function that grad gives");
    }
    ir::NodeVector nodes;
    for (const Value& argument : arguments) {
      const ArrayType& type = inputs[nodes.size()];
      const Array* array = argument.as<Array>();
      if (array == nullptr || array->dtype() != type.dtype ||
          !ir::same(array->shape(), type.shape)) {
        fail(ErrorKind::Type, "trace: argument {} must be an array of {}, not {}", nodes.size(),
             ir::format_type(type.dtype, type.shape), argument.describe());
      }
      nodes.push_back(trace.node("trace", *array));
    }
    for (const Array& array : traced.captured) nodes.push_back(trace.node("trace", array));
    detail::Arrays results;
    for (const ir::NodeId node : ir::inline_graph(traced.graph, nodes, trace.graph)) {
      results.push_back(trace.wrap(node, traced.outputs[results.size()].weak));
    }
    return results;
  }

  std::vector<ArrayType> inputs;
  frontend::Traced traced;
  Value result;  ///< With no arrays.
};

}  // namespace

Value make_traced(text::Call& call) {
  const Value& function = call.function("function");
  std::vector<ArrayType> inputs;
  for (const Value& type : call.positional_rest()) inputs.push_back(type_from(type));
  Value result;
  frontend::Traced traced = frontend::trace(inputs, [&](detail::Leaves tracers) {
    result = call.interpreter().call(function, {{tracers.begin(), tracers.end()}});
    return leaves_of(result);
  });
  const auto finished = std::make_shared<const Finished>(
      Finished{std::move(inputs), std::move(traced), hollow(result)});
  const auto body = [finished](text::Call& inner) {
    return with_leaves(finished->result,
                       fused([&] { return finished->replay(inner.positional_rest()); }));
  };
  return Value::function(text::make_function("trace", "...", body), {finished->result});
}

}  // namespace hotfuse::c
