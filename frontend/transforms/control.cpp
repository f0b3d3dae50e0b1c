// scan, while_loop and cond, on flat lists of leaves. Each drafts its loop in the current trace.
#include "hotfuse/control.hpp"

#include "frontend/ops/promotion.hpp"
#include "frontend/tracer.hpp"
#include "frontend/transforms/control.hpp"
#include "hotfuse/elementwise.hpp"
#include "hotfuse/ops.hpp"
#include "ir/loops/draft.hpp"
#include "support/error.hpp"

namespace hotfuse {
namespace detail {
namespace {

using frontend::Trace;

/// Passes recurse into bodies, and the cost of some doubles with each level.
constexpr std::size_t kMaxNesting = 8;

void require_room(std::string_view operation) {
  if (Trace::current().graph.scope_depth() < kMaxNesting) return;
  fail(ErrorKind::Limit,
       "{}: loops and conds are nested past the limit of {}; join some, or choose with `where`",
       operation, kMaxNesting);
}

ir::NodeId int64_constant(std::int64_t value) {
  return Trace::current().graph.add_constant(int64, static_cast<Bits>(value));
}

Array as_condition(std::string_view operation, const Array& x) {
  if (frontend::usable(operation, x).rank != 0) {
    fail(ErrorKind::Type, "{}: the condition is {}, but must be 0-d; reduce it with any or all",
         operation, frontend::describe(x));
  }
  return astype(x, bool_);
}

/// The type that holds both, if they differ at most in that one is a number.
std::optional<frontend::Type> common_type(std::string_view operation, const Array& a,
                                          const Array& b) {
  const frontend::Type type = frontend::promote(operation, {a, b});
  const auto fits = [&](const Array& x) { return x.is_weak() || x.dtype() == type.dtype; };
  if (!fits(a) || !fits(b) || a.shape() != b.shape()) return std::nullopt;
  return type;
}

std::string type_of(const Array& x) { return x.is_weak() ? "a number" : type_string(x); }

/// Gives each of `outputs` the type of its carry. Where a number meets another type, it is the
/// carry that takes it, and the result is false: the body must be traced again.
bool settle(std::string_view operation, Arrays& carries, Arrays& outputs) {
  bool is_settled = true;
  for (std::size_t i = 0; i < carries.size(); ++i) {
    const std::optional<frontend::Type> type = common_type(operation, carries[i], outputs[i]);
    if (!type) {
      fail(ErrorKind::Type,
           "{}: array {} of the carry starts as {}, but the body returns {}; give them one dtype "
           "and shape",
           operation, i, type_of(carries[i]), type_of(outputs[i]));
    }
    outputs[i] = frontend::convert(operation, outputs[i], *type);
    if (type->dtype == carries[i].dtype() && type->weak == carries[i].is_weak()) continue;
    carries[i] = frontend::convert(operation, carries[i], *type);
    is_settled = false;
  }
  return is_settled;
}

/// `body` takes the carries and then a row of each stack, and returns the carries and then rows.
Arrays trace_loop(std::string_view operation, const ir::Loop::Form& form, const FlatFunction& body,
                  Arrays carries, Leaves stacks, const std::function<Array(Leaves)>& condition = {},
                  std::optional<ir::NodeId> trips = {}) {
  require_room(operation);
  Trace& trace = Trace::current();
  const auto holds = [&](Leaves values) {
    return trace.node(operation, as_condition(operation, condition(values)));
  };
  while (true) {
    const ir::NodeVector firsts = trace.nodes(operation, carries);
    const ir::NodeVector wholes = trace.nodes(operation, stacks);
    const std::optional<ir::NodeId> begins =
        condition ? std::optional(holds(carries)) : std::nullopt;
    const ir::Graph::Scope scope(trace.graph);
    ir::LoopDraft draft(trace.graph, form, trips.value_or(int64_constant(form.length)));
    if (begins) draft.add_carry(*begins);
    const std::size_t own = draft.carries.size();
    Arrays inputs;
    for (std::size_t i = 0; i < carries.size(); ++i) {
      inputs.push_back(trace.wrap(draft.add_carry(firsts[i]), carries[i].is_weak()));
    }
    for (const ir::NodeId whole : wholes) inputs.push_back(trace.wrap(draft.add_stack(whole)));
    Arrays outputs = body(inputs);
    if (!settle(operation, carries, outputs)) continue;

    if (begins) draft.carries[0].next = holds(outputs);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (i < carries.size()) {
        draft.carries[own + i].next = trace.node(operation, outputs[i]);
      } else {
        draft.rows.push_back(trace.node(operation, asarray(outputs[i])));
      }
    }
    const ir::NodeVector results = draft.close();
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      outputs[i] = trace.wrap(results[own + i], i < carries.size() && carries[i].is_weak());
    }
    return outputs;
  }
}

std::int64_t scan_length(std::string_view operation, Leaves xs,
                         std::optional<std::int64_t> length) {
  for (const Array& x : xs) {
    if (frontend::usable(operation, x).rank == 0) {
      fail(ErrorKind::Value, "{}: {} has no axis to go along", operation, frontend::describe(x));
    }
    if (length && *length != x.shape(0)) {
      fail(ErrorKind::Value, "{}: the first axis of {} does not have the length {}", operation,
           frontend::describe(x), *length);
    }
    length = x.shape(0);
  }
  if (!length)
    fail(ErrorKind::Value, "{}: there is no array to go along, so a length must be given",
         operation);
  if (*length < 0) fail(ErrorKind::Value, "{}: the length {} is negative", operation, *length);
  return *length;
}

/// One side of a cond: a loop of one round, which runs only if `is_taken`.
struct Branch {
  Branch(const Array& is_taken, const std::function<Arrays()>& function)
      : draft(Trace::current().graph, {.length = 1},
              Trace::current().node("cond", is_taken, int64)) {
    const ir::Graph::Scope scope(Trace::current().graph);
    outputs = function();
  }

  /// The outputs if it is taken, and else `otherwise`.
  ir::NodeVector close(ir::Nodes otherwise) {
    Trace& trace = Trace::current();
    const ir::Graph::Scope scope(trace.graph);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      draft.add_carry(otherwise[i]);
      draft.carries[i].next = trace.node("cond", outputs[i], trace.graph[otherwise[i]].dtype);
    }
    return draft.close();
  }

  ir::LoopDraft draft;
  Arrays outputs;
};

}  // namespace

Arrays flat_scan(const FlatFunction& body, Leaves init, Leaves xs,
                 std::optional<std::int64_t> length, bool reverse) {
  const ir::Loop::Form form{.length = scan_length("scan", xs, length), .is_reversed = reverse};
  Fusion fusion(false);
  Arrays results = trace_loop("scan", form, body, {init.begin(), init.end()}, xs);
  fusion.finish(results);
  return results;
}

Arrays flat_while(const std::function<Array(Leaves)>& condition, const FlatFunction& body,
                  Leaves init, std::optional<std::int64_t> max_steps) {
  if (max_steps && *max_steps < 0) {
    fail(ErrorKind::Value, "while_loop: max_steps is {}, which is negative", *max_steps);
  }
  Fusion fusion(false);
  const ir::Loop::Form form{.length = max_steps.value_or(ir::kUnbounded), .is_conditional = true};
  Arrays results = trace_loop("while_loop", form, body, {init.begin(), init.end()}, {}, condition);
  fusion.finish(results);
  return results;
}

Arrays flat_cond(const Array& predicate, const std::function<Arrays()>& if_true,
                 const std::function<Arrays()>& if_false) {
  Fusion fusion(false);
  require_room("cond");
  Trace& trace = Trace::current();
  const Array holds = as_condition("cond", predicate);
  Branch first(holds, if_true);
  Branch second(logical_not(holds), if_false);
  std::vector<frontend::Type> types;
  ir::NodeVector zeros;
  for (std::size_t i = 0; i < first.outputs.size(); ++i) {
    const std::optional<frontend::Type> type =
        common_type("cond", first.outputs[i], second.outputs[i]);
    if (!type) {
      fail(ErrorKind::Type,
           "cond: array {} of the result is {} on one side and {} on the other; give them one "
           "dtype and shape",
           i, type_of(first.outputs[i]), type_of(second.outputs[i]));
    }
    types.push_back(*type);
    zeros.push_back(
        trace.broadcast(trace.graph.add_constant(type->dtype, 0), first.outputs[i].shape()));
  }
  Arrays results;
  for (const ir::NodeId id : second.close(first.close(zeros))) {
    results.push_back(trace.wrap(id, types[results.size()].weak));
  }
  fusion.finish(results);
  return results;
}

}  // namespace detail

detail::Arrays frontend::loop(const ir::Loop::Form& form, const std::optional<Array>& trips,
                              const detail::FlatFunction& body, detail::Leaves carries,
                              detail::Leaves stacks) {
  using detail::Arrays;
  using detail::Leaves;
  constexpr std::string_view kName = "graph.loop";
  detail::scan_length(kName, stacks, form.length);
  if (form.is_conditional && (carries.empty() || form.is_reversed)) {
    fail(ErrorKind::Value, "{}: a conditional loop has a carry, and runs forwards", kName);
  }
  return fused([&] {
    const Array most =
        asarray(trips ? clip(max(astype(*trips, int64)), 0, form.length) : form.length);
    // A first carry counts the rounds.
    const auto counted = [&](Leaves leaves) {
      Arrays inputs(leaves.begin(), leaves.end());
      if (form.is_reversed) inputs[0] = most - 1 - leaves[0];
      Arrays outputs = body(inputs);
      outputs.insert(outputs.begin(), leaves[0] + 1);
      return outputs;
    };
    std::function<Array(Leaves)> condition;
    if (form.is_conditional) condition = [](Leaves leaves) { return any(leaves[1]); };
    Arrays firsts{asarray(0)};
    firsts.insert(firsts.end(), carries.begin(), carries.end());
    Arrays results = detail::trace_loop(
        kName, form, counted, firsts, stacks, condition,
        trips ? std::optional(Trace::current().node(kName, most)) : std::nullopt);
    for (std::size_t i = firsts.size(); (trips || condition) && i < results.size(); ++i) {
      Shape along = results[i].shape();
      for (std::size_t axis = 1; axis < along.size(); ++axis) along[axis] = 1;
      results[i] = where(reshape(arange(form.length) < results[0], along), results[i],
                         zeros_like(results[i]));
    }
    results.erase(results.begin());
    return results;
  });
}

}  // namespace hotfuse
