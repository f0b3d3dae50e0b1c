// The derivative transforms, on flat lists of leaves. Each differentiates by fresh Watch nodes, so
// nested transforms cannot confuse their variables with each other's or with a captured array.
#include "hotfuse/autodiff.hpp"

#include "frontend/ops/promotion.hpp"
#include "frontend/tracer.hpp"
#include "frontend/transforms/recording.hpp"
#include "ir/autodiff.hpp"
#include "support/error.hpp"

namespace hotfuse {
namespace detail {
namespace {

using frontend::ArrayType;
using frontend::Trace;
using Types = std::vector<ArrayType>;

/// While one lives, a derivative may be taken of whatever is traced.
class Differentiating {
 public:
  Differentiating() { ++trace_.open_derivatives; }
  Differentiating(const Differentiating&) = delete;
  Differentiating& operator=(const Differentiating&) = delete;
  ~Differentiating() { --trace_.open_derivatives; }

 private:
  Trace& trace_ = Trace::current();
};

Types types_of(std::string_view operation, Leaves arrays) {
  Types types;
  for (const Array& x : arrays) {
    frontend::usable(operation, x);
    types.push_back(frontend::type_of(x));
  }
  return types;
}

Arrays wrap(ir::Nodes nodes, const Types& types) {
  Arrays arrays;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    arrays.push_back(Trace::current().wrap(nodes[i], types[i].weak));
  }
  return arrays;
}

/// The nodes of tangents or cotangents for arrays of the given types. A number fills any array, and
/// what is given for an array that is not a float is ignored.
ir::NodeVector conform(std::string_view operation, std::string_view what, Leaves given,
                       const Types& types) {
  if (given.size() != types.size()) {
    fail(ErrorKind::Type, "{}: {} {}s were given for {} arrays", operation, given.size(), what,
         types.size());
  }
  Trace& trace = Trace::current();
  ir::NodeVector nodes;
  for (std::size_t i = 0; i < given.size(); ++i) {
    const auto& [dtype, shape, weak] = types[i];
    if (!is_float(dtype)) {
      nodes.push_back(trace.broadcast(trace.graph.add_constant(dtype, 0), shape));
      continue;
    }
    const Record& record = frontend::usable(operation, given[i]);
    if (!record.weak && !((weak || record.dtype == dtype) && ir::same(record.shape(), shape))) {
      fail(ErrorKind::Type, "{}: {} {} is {}, but its array is {}", operation, what, i,
           frontend::describe(given[i]), ir::format_type(dtype, shape));
    }
    nodes.push_back(trace.broadcast(trace.node(operation, given[i], dtype), shape));
  }
  return nodes;
}

/// A function applied to watched copies of its arguments.
struct Watched {
  Watched(std::string_view operation, const FlatFunction& function, Leaves primals)
      : inputs(types_of(operation, primals)) {
    Trace& trace = Trace::current();
    const Differentiating differentiating;
    variables = trace.nodes(operation, primals);
    for (ir::NodeId& node : variables) node = trace.graph.add_watch(node);
    values = function(wrap(variables, inputs));
    outputs = types_of(operation, values);
  }

  /// The cotangents of the arguments, from those of the first results.
  [[nodiscard]] Arrays pull(std::string_view operation, ir::Nodes cotangents) const {
    Trace& trace = Trace::current();
    const Differentiating differentiating;
    const ir::NodeVector results = trace.nodes(operation, Leaves(values).first(cotangents.size()));
    return wrap(ir::vjp(trace.graph, variables, results, cotangents), inputs);
  }

  Types inputs;
  ir::NodeVector variables;
  Arrays values;
  Types outputs;
};

Differentiated finish(Fusion& fusion, Differentiated result) {
  fusion.finish(result);
  return result;
}

/// Inside a trace, the pullback adds to the graph that holds the function.
Linearized traced_vjp(const FlatFunction& function, Leaves primals) {
  Watched watched("vjp", function, primals);
  Arrays values = watched.values;
  Trace& trace = Trace::current();
  return {std::move(values),
          [watched = std::move(watched),
           witness = trace.wrap(trace.graph.add_constant(bool_, 0))](Leaves cotangents) {
            if (!Trace::owns(*Record::of(witness))) {
              fail(ErrorKind::State, "vjp: this pullback escaped from the trace that made it");
            }
            return watched.pull("vjp", conform("vjp", "cotangent", cotangents, watched.outputs));
          }};
}

/// Outside, both passes are traced now, so that the function is called once and need not be kept.
Linearized recorded_vjp(const FlatFunction& function, Leaves primals) {
  struct Passes {
    frontend::Recording recording;
    Types inputs;
    Types outputs;
    ir::NodeVector values;
    ir::NodeVector pulled;
  };
  const auto passes = [&] {
    Trace trace(Trace::Numbers::Inputs);
    const Watched watched("vjp", function, primals);
    Arrays cotangents;
    for (const ArrayType& type : watched.outputs) cotangents.push_back(trace.declare(type));
    ir::NodeVector pulled = trace.nodes("vjp", watched.pull("vjp", trace.nodes("vjp", cotangents)));
    ir::NodeVector values = trace.nodes("vjp", watched.values);
    return std::make_shared<const Passes>(Passes{frontend::Recording(trace), watched.inputs,
                                                 watched.outputs, std::move(values),
                                                 std::move(pulled)});
  }();
  const auto forward = [&] {
    return wrap(passes->recording.replay({}, passes->values), passes->outputs);
  };
  return {fused(forward), [passes](Leaves cotangents) {
            return fused([&] {
              const ir::NodeVector given = conform("vjp", "cotangent", cotangents, passes->outputs);
              return wrap(passes->recording.replay(given, passes->pulled), passes->inputs);
            });
          }};
}

ir::CustomRule to_graph_rule(std::string_view operation, FlatRule rule, const Watched& call) {
  const bool reverse = rule.reverse;
  auto apply = [operation, rule = std::move(rule), inputs = call.inputs, outputs = call.outputs](
                   ir::Nodes arguments, ir::Nodes derivatives) {
    const Fusion fusion(true);
    const Arrays given =
        rule.apply(wrap(arguments, inputs), wrap(derivatives, rule.reverse ? outputs : inputs));
    return conform(operation, rule.reverse ? "cotangent" : "tangent", given,
                   rule.reverse ? inputs : outputs);
  };
  ir::CustomRule graph_rule{.name = std::string(operation)};
  (reverse ? graph_rule.vjp : graph_rule.jvp) = std::move(apply);
  return graph_rule;
}

}  // namespace

Differentiated flat_grad(const FlatFunction& function, Leaves primals, bool with_value) {
  const std::string_view operation = with_value ? "value_and_grad" : "grad";
  for (const Array& primal : primals) {
    if (!is_float(frontend::usable(operation, primal).dtype)) {
      fail(ErrorKind::Type, "{}: only floats have derivatives, but the argument holds {} ({})",
           operation, frontend::describe(primal), name(primal.dtype()));
    }
  }
  Fusion fusion(false);
  Watched watched(operation, function, primals);
  const ArrayType& value = watched.outputs.at(0);
  if (!is_float(value.dtype) || !value.shape.empty()) {
    fail(ErrorKind::Type, "{}: the function returned {}, but must return a 0-d float", operation,
         ir::format_type(value.dtype, value.shape));
  }
  const ir::NodeId one =
      Trace::current().graph.add_constant(value.dtype, bits_from_int(value.dtype, 1));
  Arrays gradients = watched.pull(operation, std::array{one});
  if (!with_value) watched.values.erase(watched.values.begin());
  return finish(fusion, {std::move(watched.values), std::move(gradients)});
}

Differentiated flat_jvp(const FlatFunction& function, Leaves primals, Leaves tangents) {
  Fusion fusion(false);
  Trace& trace = Trace::current();
  const Differentiating differentiating;
  const ir::NodeVector directions = conform("jvp", "tangent", tangents, types_of("jvp", primals));
  Watched watched("jvp", function, primals);
  const ir::NodeVector pushed =
      ir::jvp(trace.graph, watched.variables, directions, trace.nodes("jvp", watched.values));
  return finish(fusion, {std::move(watched.values), wrap(pushed, watched.outputs)});
}

Linearized flat_vjp(const FlatFunction& function, Leaves primals) {
  return Trace::is_open() ? traced_vjp(function, primals) : recorded_vjp(function, primals);
}

Arrays flat_custom(const FlatFunction& function, FlatRule rule, Leaves arguments) {
  return fused([&] {
    Trace& trace = Trace::current();
    if (trace.open_derivatives == 0) return function(arguments);
    // Watching the arguments tells them from the same arrays captured, which the graph refuses to
    // differentiate.
    const std::string_view operation = rule.reverse ? "custom_vjp" : "custom_jvp";
    const Watched call(operation, function, arguments);
    const ir::NodeVector results = trace.nodes(operation, call.values);
    return wrap(trace.graph.add_custom(to_graph_rule(operation, std::move(rule), call),
                                       call.variables, results),
                call.outputs);
  });
}

}  // namespace detail

Array stop_gradient(const Array& x) {
  const detail::Record& record = frontend::usable("stop_gradient", x);
  if (record.has_elements()) return x;
  frontend::Trace& trace = frontend::Trace::current();
  return trace.wrap(trace.graph.add(ir::Op::StopGradient, std::array{record.node}), record.weak);
}

}  // namespace hotfuse
