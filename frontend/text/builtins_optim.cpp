// The built-ins of optim.hpp. An optimizer is a record of the functions `init` and `update`, its
// state a record {params, moments, step}, and a schedule any function of the step.
#include "frontend/text/builtins.hpp"
#include "frontend/text/interpreter.hpp"
#include "hotfuse/optim.hpp"
#include "support/error.hpp"

namespace hotfuse::text {
namespace {

using Arrays = std::vector<Array>;
using FlatState = optim::State<Arrays>;

optim::Schedule schedule(const Call& call, std::string_view key) {
  const Value& rate = call.value(key);
  if (rate.as_function() == nullptr) return call.array(key);
  return [&interpreter = call.interpreter(), rate](const Array& step) {
    return to_array("a schedule's result", interpreter.call(rate, {{step}}));
  };
}

Value schedule_value(const Call& call, const optim::Schedule& rate, Values held = {}) {
  const auto body = [rate](Call& inner) { return rate(inner.array("step")); };
  return Value::function(make_function(call.name(), "step", body), std::move(held));
}

Value state_value(const Value& like, const FlatState& state) {
  Values moments;
  for (const Arrays& moment : state.moments) moments.push_back(with_leaves(like, moment));
  return Value::record(
      {"params", "moments", "step"},
      {with_leaves(like, state.params), Value::list(std::move(moments)), state.step});
}

Value update(const optim::Optimizer& optimizer, Call& call) {
  const Value& state = call.value("state");
  const Value* params = state.field("params");
  const Value* moments = state.field("moments");
  const Value* step = state.field("step");
  if (params == nullptr || moments == nullptr || moments->as_list() == nullptr || step == nullptr) {
    call.refuse("state", "a record {params, moments, step}, as 'init' makes");
  }
  call.interpreter().charge(state.size());
  FlatState flat{leaves_of(*params), {}, to_array("update: the step", *step)};
  for (const Value& moment : *moments->as_list()) {
    flat.moments.push_back(leaves_like("update: the moments", moment, *params));
  }
  const Arrays grads = leaves_like("update: the gradients", call.value("grads"), *params);
  return state_value(*params, optimizer.update(std::move(flat), grads));
}

Value optimizer_value(const Call& call, const optim::Optimizer& optimizer) {
  const auto init = [optimizer](Call& inner) {
    const Value& params = inner.value("params");
    inner.interpreter().charge(params.size());
    return state_value(params, optimizer.init(leaves_of(params)));
  };
  const auto step = [optimizer](Call& inner) { return update(optimizer, inner); };
  const Values held{call.value("rate")};
  return Value::record({"init", "update"},
                       {Value::function(make_function("init", "params", init), held),
                        Value::function(make_function("update", "state, grads", step), held)});
}

/// The row of an optimizer whose options are all arrays. `members` follow the signature's order.
template <class Options, class... Members>
void add_optimizer(Builtins& table, std::string_view name, std::string_view signature,
                   optim::Optimizer (*make)(optim::Schedule, Options), Members... members) {
  table.add(name, signature, [=](Call& call) {
    Options options;
    const Parameter* parameter = call.callee().as_function()->parameters.data();
    for (Array Options::* member : {members...}) {
      options.*member = call.array((++parameter)->name, options.*member);
    }
    return optimizer_value(call, make(schedule(call, "rate"), options));
  });
}

void add_optimizers(Builtins& table) {
  using optim::AdamOptions, optim::AdamWOptions, optim::LionOptions, optim::RmsPropOptions;
  table.add("optim.sgd", "rate, momentum=, nesterov=", [](Call& c) {
    return optimizer_value(
        c, optim::sgd(schedule(c, "rate"), {c.optional_array("momentum"), c.flag("nesterov")}));
  });
  add_optimizer(table, "optim.rmsprop", "rate, decay=, eps=", optim::rmsprop,
                &RmsPropOptions::decay, &RmsPropOptions::eps);
  add_optimizer(table, "optim.adagrad", "rate, eps=", optim::adagrad, &optim::AdaGradOptions::eps);
  add_optimizer(table, "optim.adam", "rate, b1=, b2=, eps=", optim::adam, &AdamOptions::b1,
                &AdamOptions::b2, &AdamOptions::eps);
  add_optimizer(table, "optim.adamw", "rate, b1=, b2=, eps=, weight_decay=", optim::adamw,
                &AdamWOptions::b1, &AdamWOptions::b2, &AdamWOptions::eps,
                &AdamWOptions::weight_decay);
  add_optimizer(table, "optim.lion", "rate, b1=, b2=, weight_decay=", optim::lion, &LionOptions::b1,
                &LionOptions::b2, &LionOptions::weight_decay);
}

void add_schedules(Builtins& table) {
  table.add("optim.linear_schedule", "start, stop, steps", [](Call& c) {
    return schedule_value(
        c, optim::linear_schedule(c.array("start"), c.array("stop"), c.array("steps")));
  });
  table.add("optim.exponential_decay", "start, steps, decay, staircase=", [](Call& c) {
    return schedule_value(c, optim::exponential_decay(c.array("start"), c.array("steps"),
                                                      c.array("decay"), c.flag("staircase")));
  });
  table.add("optim.cosine_decay", "start, steps, stop=", [](Call& c) {
    return schedule_value(
        c, optim::cosine_decay(c.array("start"), c.array("steps"), c.array("stop", 0.0)));
  });
  table.add("optim.warmup", "steps, after", [](Call& c) {
    return schedule_value(c, optim::warmup(c.array("steps"), schedule(c, "after")),
                          {c.value("after")});
  });
}

}  // namespace

void add_optim_builtins(Builtins& table) {
  add_optimizers(table);
  add_schedules(table);
  table.add("optim.global_norm", "tree",
            [](Call& c) { return optim::global_norm(leaves_of(c.value("tree"))); });
  table.add("optim.clip_by_global_norm", "tree, max_norm", [](Call& c) {
    const Value& tree = c.value("tree");
    return with_leaves(tree, optim::clip_by_global_norm(leaves_of(tree), c.array("max_norm")));
  });
}

}  // namespace hotfuse::text
