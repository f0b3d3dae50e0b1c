// The transforms. Each turns a program's function on trees into one on flat lists of arrays, as the
// templates of autodiff.hpp do for C++, and hands that to the same code.
#include "frontend/text/builtins.hpp"
#include "frontend/text/interpreter.hpp"
#include "hotfuse/autodiff.hpp"
#include "support/error.hpp"

namespace hotfuse::text {
namespace {

using detail::Arrays;
using detail::Leaves;

/// `function` on the leaves of the list `like`. `result` receives what it returns.
detail::FlatFunction flat(Interpreter& interpreter, const Value& function, const Value& like,
                          Value& result) {
  return [&](Leaves leaves) {
    interpreter.charge(like.size());
    result = interpreter.call(function, {*with_leaves(like, leaves).as_list()});
    interpreter.charge(result.size());
    return leaves_of(result);
  };
}

/// A list of arguments, or the only one.
Value as_arguments(const Value& value) {
  return value.as_list() != nullptr ? value : Value::list({value});
}

struct Gradient {
  Value function;
  std::vector<std::int64_t> argnums;
  bool gives_list = false;
  bool has_aux = false;
  bool with_value = false;

  Value operator()(Call& call) const {
    const Value chosen = call.choose(argnums);
    call.interpreter().charge(chosen.size());
    Value result;
    const auto partial = [&](Leaves leaves) {
      result =
          call.interpreter().call(function, call.rest_with(argnums, with_leaves(chosen, leaves)));
      check(call, result);
      return leaves_of(result);
    };
    const detail::Differentiated both = detail::flat_grad(partial, leaves_of(chosen), with_value);
    Value gradient = with_leaves(chosen, both.derivatives);
    if (!gives_list) gradient = Value(gradient.as_list()->front());
    if (with_value) return Value::list({with_leaves(result, both.values), gradient});
    if (!has_aux) return gradient;
    return Value::list({gradient, with_leaves(result.as_list()->back(), both.values)});
  }

  void check(const Call& call, const Value& result) const {
    const Values* pair = result.as_list();
    const bool is_pair = pair != nullptr && pair->size() == 2 && pair->front().is_leaf();
    if (has_aux ? is_pair : result.is_leaf()) return;
    fail(ErrorKind::Type, "{}: the function must return {}, not {}{}", call.name(),
         has_aux ? "a pair of a scalar and anything" : "a scalar", result.describe(),
         is_pair ? "; pass has_aux=True to return more" : "");
  }
};

Value make_gradient(Call& call, bool with_value) {
  const Shape argnums = call.has("argnums") ? call.shape("argnums") : Shape(0);
  const Value& function = call.function("function");
  const Gradient gradient{function,
                          {argnums.begin(), argnums.end()},
                          call.value("argnums").as_list() != nullptr,
                          call.flag("has_aux"),
                          with_value};
  return Value::function(make_function(call.name(), "...", gradient), {function});
}

Value forward_mode(Call& call) {
  const Value primals = as_arguments(call.value("primals"));
  Value result;
  const detail::Differentiated both = detail::flat_jvp(
      flat(call.interpreter(), call.function("function"), primals, result), leaves_of(primals),
      leaves_like("jvp: the tangents", as_arguments(call.value("tangents")), primals));
  return Value::list({with_leaves(result, both.values), with_leaves(result, both.derivatives)});
}

Value reverse_mode(Call& call) {
  const Value primals = Value::list(call.positional_rest());
  Value result;
  const detail::Linearized linear = detail::flat_vjp(
      flat(call.interpreter(), call.function("function"), primals, result), leaves_of(primals));
  const auto pull = [primals, result, pullback = linear.pullback](Call& inner) {
    inner.interpreter().charge(primals.size() + result.size());
    return with_leaves(
        primals, pullback(leaves_like("vjp: the cotangent", inner.value("cotangent"), result)));
  };
  return Value::list(
      {with_leaves(result, linear.values),
       Value::function(make_function("pullback", "cotangent", pull), {primals, result})});
}

/// From the arguments, the function's result and the incoming derivatives to the outgoing ones.
using Rule =
    std::function<Arrays(Interpreter&, const Value& arguments, const Value& result, Leaves)>;

/// `held` begins with the function, and goes on with what `rule` holds.
Value with_rule(std::string_view name, const Values& held, bool reverse, const Rule& rule) {
  const auto body = [function = held.front(), reverse, rule](Call& call) {
    const Value like = Value::list(call.positional_rest());
    const auto result = std::make_shared<Value>();
    const auto apply = [owner = call.interpreter().shared_from_this(), like, result, rule](
                           Leaves arguments, Leaves derivatives) {
      Arrays found;
      owner->located(
          [&] { found = rule(*owner, with_leaves(like, arguments), *result, derivatives); });
      return found;
    };
    const Arrays leaves = detail::flat_custom(flat(call.interpreter(), function, like, *result),
                                              {reverse, apply}, leaves_of(like));
    return with_leaves(*result, leaves);
  };
  return Value::function(make_function(name, "...", body), held);
}

Value with_forward_rule(Call& call) {
  const Value& rule = call.function("rule");
  return with_rule(
      call.name(), {call.function("function"), rule}, false,
      [rule](Interpreter& interpreter, const Value& arguments, const Value& result,
             Leaves tangents) {
        Values both = *arguments.as_list();
        const Value directions = with_leaves(arguments, tangents);
        both.insert(both.end(), directions.as_list()->begin(), directions.as_list()->end());
        return leaves_like("custom_jvp: the rule's result", interpreter.call(rule, {both}), result);
      });
}

Value with_reverse_rule(Call& call) {
  const Value& forward = call.function("forward");
  const Value& backward = call.function("backward");
  return with_rule(
      call.name(), {call.function("function"), forward, backward}, true,
      [forward, backward](Interpreter& interpreter, const Value& arguments, const Value& result,
                          Leaves cotangents) {
        const Value pair = interpreter.call(forward, {*arguments.as_list()});
        if (pair.as_list() == nullptr || pair.as_list()->size() != 2) {
          fail(ErrorKind::Type, "custom_vjp: 'forward' must return (result, residuals), not {}",
               pair.describe());
        }
        const Value pulled =
            interpreter.call(backward, {{pair.as_list()->back(), with_leaves(result, cotangents)}});
        const Values& each = *arguments.as_list();
        return leaves_like("custom_vjp: the result of 'backward'", pulled,
                           each.size() == 1 ? each.front() : arguments);
      });
}

}  // namespace

void add_derivative_builtins(Builtins& table) {
  table.add("grad",
            "function, argnums=, has_aux=", [](Call& call) { return make_gradient(call, false); });
  table.add("value_and_grad",
            "function, argnums=, has_aux=", [](Call& call) { return make_gradient(call, true); });
  table.add("jvp", "function, primals, tangents", forward_mode);
  table.add("vjp", "function, ...", reverse_mode);
  table.add("custom_jvp", "function, rule", with_forward_rule);
  table.add("custom_vjp", "function, forward, backward", with_reverse_rule);
  table.add("stop_gradient", "x", [](Call& call) {
    return with_leaves(call.value("x"), stop_gradient(leaves_of(call.value("x"))));
  });
}

}  // namespace hotfuse::text
