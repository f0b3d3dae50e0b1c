// Loops, vmap and Jacobians, handed to the same flat functions as the C++ templates use.
#include "frontend/text/builtins.hpp"
#include "frontend/text/interpreter.hpp"
#include "frontend/transforms/control.hpp"
#include "hotfuse/control.hpp"
#include "hotfuse/vmap.hpp"
#include "support/error.hpp"

namespace hotfuse::text {
namespace {

using detail::Arrays;
using detail::Leaves;

Value call_on(Interpreter& interpreter, const Value& function, Arguments arguments) {
  for (const Value& argument : arguments.positional) interpreter.charge(argument.size());
  Value result = interpreter.call(function, std::move(arguments));
  interpreter.charge(result.size());
  return result;
}

Value run_scan(Call& call) {
  const Value& function = call.function("function");
  const Value& init = call.value("init");
  const Value& xs = call.value("xs");
  const Arrays carries = leaves_of(init);
  Value ys;
  const auto body = [&](Leaves leaves) {
    const Value step =
        call_on(call.interpreter(), function,
                {{with_leaves(init, leaves), with_leaves(xs, leaves.subspan(carries.size()))}});
    if (step.as_list() == nullptr || step.as_list()->size() != 2) {
      fail(ErrorKind::Type, "scan: the function must return (carry, y), not {}", step.describe());
    }
    Arrays results = leaves_like("scan: the carry", step.as_list()->front(), init);
    ys = step.as_list()->back();
    for (Array& row : leaves_of(ys)) results.push_back(std::move(row));
    return results;
  };
  const Arrays results = detail::flat_scan(body, carries, leaves_of(xs),
                                           call.optional_integer("length"), call.flag("reverse"));
  return Value::list(
      {with_leaves(init, results), with_leaves(ys, Leaves(results).subspan(carries.size()))});
}

Value run_while(Call& call) {
  const Value& condition = call.function("condition");
  const Value& body = call.function("body");
  const Value& init = call.value("init");
  const auto on = [&](const Value& function, Leaves leaves) {
    return call_on(call.interpreter(), function, {{with_leaves(init, leaves)}});
  };
  return with_leaves(init,
                     detail::flat_while(
                         [&](Leaves leaves) {
                           return to_array("while_loop: the condition", on(condition, leaves));
                         },
                         [&](Leaves leaves) {
                           return leaves_like("while_loop: the carry", on(body, leaves), init);
                         },
                         leaves_of(init), call.optional_integer("max_steps")));
}

Value run_cond(Call& call) {
  const auto side = [&](std::string_view key) {
    return call_on(call.interpreter(), call.function(key), {call.positional_rest()});
  };
  Value result;
  const Arrays leaves = detail::flat_cond(
      call.array("predicate"), [&] { return leaves_of(result = side("if_true")); },
      [&] { return leaves_like("cond: the result of 'if_false'", side("if_false"), result); });
  return with_leaves(result, leaves);
}

/// An axis for each array of `tree`. An integer or None in `axes` serves the whole part that it
/// stands for.
void spread(std::string_view key, const Value& axes, const Value& tree,
            std::vector<MappedAxis>& all) {
  if (axes.is_none() || axes.as<std::int64_t>() != nullptr) {
    all.insert(all.end(), leaves_of(tree).size(),
               axes.is_none() ? MappedAxis() : MappedAxis(axes.integer()));
    return;
  }
  const Compound* given = axes.compound();
  const Compound* parts = tree.compound();
  const auto refuse = [&] {
    fail(ErrorKind::Type,
         "vmap: '{}' has {} where there is {}; give an integer or None for each part", key,
         axes.describe(), tree.describe());
  };
  if (given == nullptr || parts == nullptr || given->kind != parts->kind ||
      given->kind == Compound::Kind::Function || given->items.size() != parts->items.size()) {
    return refuse();
  }
  for (std::size_t i = 0; i < parts->items.size(); ++i) {
    const Value* own = parts->keys.empty() ? &given->items[i] : axes.field(parts->keys[i]);
    if (own == nullptr) return refuse();
    spread(key, *own, parts->items[i], all);
  }
}

Value make_vmap(Call& call) {
  const Value& function = call.function("function");
  // None is not the same as an argument left out.
  const Value in_axes = call.slots()[1].value_or(Value(std::int64_t{0}));
  const Value out_axes = call.slots()[2].value_or(Value(std::int64_t{0}));
  const auto mapped = [function, in_axes, out_axes](Call& inner) {
    const Value arguments = Value::list(inner.positional_rest());
    std::vector<MappedAxis> from;
    std::vector<MappedAxis> to;
    spread("in_axes", in_axes, arguments, from);
    Value result;
    const auto one = [&](Leaves leaves) {
      Values own = *with_leaves(arguments, leaves).as_list();
      // What is not mapped stays as it is, so that a plain number can still be a size.
      for (std::size_t i = 0; in_axes.as_list() != nullptr && i < own.size(); ++i) {
        if ((*in_axes.as_list())[i].is_none()) own[i] = (*arguments.as_list())[i];
      }
      result = call_on(inner.interpreter(), function, {std::move(own)});
      spread("out_axes", out_axes, result, to);
      return leaves_of(result);
    };
    const Arrays leaves =
        detail::flat_vmap(one, leaves_of(arguments), from, [&](std::size_t i) { return to[i]; });
    return with_leaves(result, leaves);
  };
  return Value::function(make_function("vmap", "...", mapped), {function, in_axes, out_axes});
}

/// `tree`, with each array replaced by a tree like `inner`, whose arrays are taken from `blocks`.
Value nested(const Value& tree, const Value& inner, Leaves& blocks) {
  if (tree.is_leaf()) {
    return with_leaves(inner, std::exchange(blocks, blocks.subspan(leaves_of(inner).size())));
  }
  if (tree.as_list() == nullptr && tree.as_record() == nullptr) return tree;
  Values items;
  for (const Value& item : tree.compound()->items) items.push_back(nested(item, inner, blocks));
  return tree.with_items(std::move(items));
}

/// The Jacobian of `function`, by the arguments that `call` names.
Value make_jacobian(const Call& call, const Value& function) {
  const Shape argnums = call.has("argnums") ? call.shape("argnums") : Shape(0);
  const bool gives_list = call.value("argnums").as_list() != nullptr;
  const auto jacobian = [function, argnums, gives_list](Call& inner) {
    const Value chosen = inner.choose(argnums);
    Value result;
    const auto partial = [&](Leaves leaves) {
      result = call_on(inner.interpreter(), function,
                       inner.rest_with(argnums, with_leaves(chosen, leaves)));
      inner.interpreter().charge(result.size() * chosen.size());
      return leaves_of(result);
    };
    const Arrays all = detail::flat_jacfwd(partial, leaves_of(chosen));
    Leaves blocks = all;
    return nested(result, gives_list ? chosen : chosen.as_list()->front(), blocks);
  };
  return Value::function(make_function(call.name(), "...", jacobian), {function});
}

Value make_hessian(Call& call) {
  const Arguments same{{call.function("function"), call.value("argnums")}};
  return make_jacobian(call, call.interpreter().call(*find_builtin("grad"), same));
}

Value run_graph_loop(Call& call) {
  const Arrays carries = call.arrays("carries");
  const auto body = [&](Leaves leaves) {
    const Value results =
        call_on(call.interpreter(), call.function("body"), {{leaves.begin(), leaves.end()}});
    Arrays outputs = leaves_of(results);
    if (outputs.size() < carries.size()) {
      fail(ErrorKind::Type, "{}: the body must return the {} carries and then any rows, not {}",
           call.name(), carries.size(), results.describe());
    }
    return outputs;
  };
  const ir::Loop::Form form{.length = call.optional_integer("length").value_or(ir::kUnbounded),
                            .is_reversed = call.flag("reverse"),
                            .is_conditional = call.flag("conditional")};
  const Arrays results =
      frontend::loop(form, call.optional_array("trips"), body, carries, call.arrays("stacks"));
  return Value::list({results.begin(), results.end()});
}

}  // namespace

void add_control_builtins(Builtins& table) {
  table.add("scan", "function, init, xs=, length=, reverse=", run_scan);
  table.add("while_loop", "condition, body, init, max_steps=", run_while);
  table.add("cond", "predicate, if_true, if_false, ...", run_cond);
  table.add("vmap", "function, in_axes=, out_axes=", make_vmap);
  table.add("jacfwd", "function, argnums=", [](Call& call) {
    return make_jacobian(call, call.function("function"));
  });
  table.add("hessian", "function, argnums=", make_hessian);
  table.add("graph.loop",
            "body, carries, stacks, length=, trips=, reverse=, conditional=", run_graph_loop);
}

}  // namespace hotfuse::text
