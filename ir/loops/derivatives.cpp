#include "ir/loops/derivatives.hpp"

#include <algorithm>

#include "ir/autodiff.hpp"
#include "ir/copy.hpp"
#include "ir/fusion/budget.hpp"
#include "ir/loops/flow.hpp"
#include "ir/loops/residuals.hpp"
#include "ir/summation.hpp"
#include "support/error.hpp"

namespace hotfuse::ir {
namespace {

Flags given(const Derivatives& derivatives) {
  Flags flags;
  for (const std::optional<Expr>& derivative : derivatives) flags.push_back(derivative.has_value());
  return flags;
}

/// A loop, drafted again. Each of its `inputs` that `varies` is a variable.
class Reopened {
 public:
  Reopened(Graph& graph, const Loop& loop, Nodes operands, const Flags& varies)
      : inputs(watched(graph, loop, operands, varies)),
        scope_(graph),
        draft(graph, loop.form, operands[0]) {
    inputs[0] = draft.round;
    for (std::size_t i = 1; i <= loop.form.carries + loop.form.stacks; ++i) {
      inputs[i] =
          i <= loop.form.carries ? draft.add_carry(operands[i]) : draft.add_stack(operands[i]);
    }
    outputs = inline_graph(loop.body, inputs, graph);
    for (std::size_t i = 0; i < loop.form.carries; ++i) draft.carries[i].next = outputs[i];
  }

  NodeVector inputs;

 private:
  static NodeVector watched(Graph& graph, const Loop& loop, Nodes operands, const Flags& varies) {
    NodeVector all(operands.begin(), operands.end());
    for (std::size_t i = 1 + loop.form.carries + loop.form.stacks; i < all.size(); ++i) {
      if (varies[i]) all[i] = graph.add_watch(all[i]);
    }
    return all;
  }

  Graph::Scope scope_;

 public:
  LoopDraft draft;
  NodeVector outputs;
};

Derivatives push(Graph& graph, const Loop& loop, Nodes operands, const Derivatives& tangents) {
  const std::size_t carries = loop.form.carries;
  const Flags varies = results_reached(loop, given(tangents), Flow::Derivatives);
  Reopened open(graph, loop, operands, given(tangents));
  LoopDraft& draft = open.draft;
  NodeVector variables;
  NodeVector directions;
  for (std::size_t i = 1; i < operands.size(); ++i) {
    if (i <= carries ? !varies[i - 1] : !tangents[i]) continue;
    const NodeId tangent = tangents[i].value_or(Expr(graph, operands[i]).filled(0)).id();
    variables.push_back(open.inputs[i]);
    if (i <= carries) {
      directions.push_back(draft.add_carry(tangent));
    } else {
      directions.push_back(i <= carries + loop.form.stacks ? draft.add_stack(tangent) : tangent);
    }
  }
  const NodeVector pushed = jvp(graph, variables, directions, open.outputs);
  std::size_t next = carries;
  for (std::size_t i = 0; i < pushed.size(); ++i) {
    if (varies[i] && i < carries) draft.carries[next++].next = pushed[i];
    if (varies[i] && i >= carries) draft.rows.push_back(pushed[i]);
  }
  const NodeVector results = draft.close();
  Derivatives derivatives(pushed.size());
  next = carries;
  for (std::size_t i = 0; i < pushed.size(); ++i) {
    if (varies[i]) derivatives[i] = Expr(graph, results[next++]);
  }
  return derivatives;
}

/// The reverse derivative of one loop without lanes.
class Pullback {
 public:
  /// `active` flags the results and the operands that lie between a variable and a cotangent.
  Pullback(Graph& graph, const Loop& loop, Nodes operands, const Needs& active)
      : graph_(graph),
        form_(loop.form),
        active_(active),
        open_(graph, loop, operands, active.operands),
        backward_(open_.draft) {
    backward_.form.is_reversed = !form_.is_reversed;
    backward_.form.is_conditional = false;
    backward_.carries.clear();
  }

  Derivatives run(const Derivatives& cotangents) {
    const NodeVector seeds = differentiate(cotangents);
    Residuals residuals(open_.draft, seeds);
    take_sums_apart(residuals);
    close_forward(residuals);
    return finish(backward_.close());
  }

 private:
  /// Adds the backward round but for the constants, and returns the cotangents that it is given.
  NodeVector differentiate(const Derivatives& cotangents) {
    NodeVector outputs;
    NodeVector seeds;
    for (std::size_t i = 0; i < open_.outputs.size(); ++i) {
      if (!active_.results[i]) continue;
      const NodeId all = cotangents[i].value_or(Expr(graph_, open_.outputs[i]).filled(0)).id();
      outputs.push_back(open_.outputs[i]);
      seeds.push_back(i < form_.carries ? backward_.add_carry(all) : backward_.add_stack(all));
    }
    NodeVector variables;
    for (std::size_t i = 0; i < open_.inputs.size(); ++i) {
      if (active_.operands[i]) variables.push_back(open_.inputs[i]);
    }
    const NodeVector pulled = vjp(graph_, variables, outputs, seeds);
    std::size_t next = 0;
    for (std::size_t i = 0; i < open_.inputs.size(); ++i) {
      if (!active_.operands[i]) continue;
      if (i <= form_.carries) {
        backward_.carries[next].next = pulled[next];
      } else {
        (i <= form_.carries + form_.stacks ? backward_.rows : shares_).push_back(pulled[next]);
      }
      ++next;
    }
    return seeds;
  }

  /// Gives each term of a constant's cotangent a carry, or stacks for its operands.
  void take_sums_apart(Residuals& residuals) {
    NodeVector outputs = backward_.rows;
    for (const LoopDraft::Carry& carry : backward_.carries) outputs.push_back(carry.next);
    const NodeVector chain = post_order(outputs, [&](NodeId id) {
      return residuals.kind(id) == Residuals::Kind::Backward ? graph_[id].operands : Nodes();
    });
    // What the round computes in any case is best added up as it is.
    const std::unordered_set<NodeId> computed(chain.begin(), chain.end());
    // A sum after the loop runs over its whole length, and a long bound is seldom reached.
    const bool ends_early = form_.is_conditional && !is_small(form_.length);
    std::unordered_set<NodeId> stacked;
    for (const NodeId share : shares_) {
      const Summation& summation = summations_.emplace_back(Expr(graph_, share), [&](NodeId id) {
        return ends_early || residuals.kind(id) != Residuals::Kind::Backward ||
               computed.contains(id);
      });
      for (const NodeId term : summation.others()) {
        if (!accumulators_.emplace(term, backward_.carries.size()).second) continue;
        const Expr so_far(graph_, backward_.add_carry(Expr(graph_, term).filled(0).id()));
        backward_.carries.back().next = (so_far + Expr(graph_, term)).id();
        outputs.push_back(term);
      }
      for (const NodeId term : summation.sums()) {
        for (const NodeId operand : summed_operands(graph_[term])) {
          const NodeId base = residuals.base(operand);
          if (residuals.kind(base) == Residuals::Kind::Forward) residuals.keep(base);
          if (residuals.kind(base) == Residuals::Kind::Backward && stacked.insert(base).second) {
            backward_.rows.push_back(base);
            outputs.push_back(base);
          }
        }
      }
    }
    residuals.provide(outputs);
  }

  void close_forward(const Residuals& residuals) {
    LoopDraft& forward = open_.draft;
    if (form_.is_conditional) {
      ensure(!form_.is_reversed, "a loop with a condition runs forwards");
      const Expr count(graph_, forward.add_carry(graph_.add_constant(DType::Int64, 0)));
      forward.carries.back().next = (count + 1).id();
    }
    forward.rows = residuals.kept();
    const NodeVector results = forward.close();
    if (form_.is_conditional) backward_.trips = results[form_.carries];
    for (std::size_t i = 0; i < forward.rows.size(); ++i) {
      backward_.stacks.push_back({results[forward.carries.size() + i], forward.rows[i]});
    }
  }

  Derivatives finish(Nodes results) {
    const Nodes stacks = results.subspan(backward_.carries.size());
    const Expr rounds(graph_, graph_.add(Op::Iota, {}, std::array{form_.length}));
    std::optional<Expr> has_run;
    if (!backward_.is_certain()) {
      has_run = rounds.apply(Op::Less, repeated({graph_, backward_.trips}, form_.length));
    }
    Batcher batcher(graph_, form_.length);
    batcher.bind(backward_.round, rounds.id());
    for (const auto& [whole, row] : backward_.stacks) batcher.bind(row, whole);
    for (std::size_t i = 0; i < stacks.size(); ++i) {
      // The cotangent of a stack can be one that is the same in every round.
      if (index(backward_.rows[i]) >= backward_.first_node()) {
        batcher.bind(backward_.rows[i], stacks[i]);
      }
    }

    Derivatives pulled(open_.inputs.size());
    std::size_t carry = 0;
    std::size_t stack = 0;
    auto summation = summations_.begin();
    for (std::size_t i = 0; i < pulled.size(); ++i) {
      if (!active_.operands[i]) continue;
      if (i <= form_.carries) {
        pulled[i] = Expr(graph_, results[carry++]);
      } else if (i <= form_.carries + form_.stacks) {
        const Expr rows(graph_, stacks[stack++]);
        pulled[i] = has_run ? select_lanes(*has_run, rows, rows.filled(0)) : rows;
      } else {
        std::unordered_map<NodeId, NodeId> totals;
        for (const NodeId id : summation->others()) totals[id] = results[accumulators_.at(id)];
        for (const NodeId id : summation->sums()) {
          totals[id] = sum_over_lanes(batcher, id, LaneOrder::Major, has_run).id();
        }
        pulled[i] = (summation++)->total(std::move(totals));
      }
    }
    return pulled;
  }

  Graph& graph_;
  Loop::Form form_;
  const Needs& active_;
  Reopened open_;
  LoopDraft backward_;
  NodeVector shares_;  ///< For each active constant, a round's share of its cotangent.
  std::vector<Summation> summations_;
  std::unordered_map<NodeId, std::size_t> accumulators_;  ///< For a term, its carry.
};

Derivatives pull(Graph& graph, const Loop& loop, Nodes operands, const Derivatives& cotangents,
                 const Flags& wanted) {
  const Flags varies = results_reached(loop, wanted, Flow::Derivatives);
  Flags seeded = given(cotangents);
  for (std::size_t i = 0; i < seeded.size(); ++i) seeded[i] = seeded[i] && varies[i];
  if (std::ranges::count(seeded, true) == 0) return Derivatives(operands.size());
  if (loop.form.length == kUnbounded) {
    fail(ErrorKind::Value,
         "while_loop: reverse mode needs a bound on the number of rounds; give max_steps, or use "
         "forward mode");
  }
  Needs active = loop_needs(loop, seeded, Flow::Derivatives);
  for (std::size_t i = 0; i < varies.size(); ++i)
    active.results[i] = active.results[i] && varies[i];
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const bool is_carry = i > 0 && i <= loop.form.carries;
    active.operands[i] = active.operands[i] && (is_carry ? varies[i - 1] : wanted[i]);
  }
  return Pullback(graph, loop, operands, active).run(cotangents);
}

/// Each of `derivatives` for one lane.
Derivatives enter(Batcher& batcher, Derivatives derivatives, const Flags& is_laned) {
  for (std::size_t i = 0; i < derivatives.size(); ++i) {
    std::optional<Expr>& one = derivatives[i];
    if (one && is_laned[i]) one = Expr(batcher.graph(), batcher.enter(one->id()));
  }
  return derivatives;
}

}  // namespace

Derivatives push_through_loop(Graph& graph, const Loop& loop, const Derivatives& tangents) {
  if (!loop.lanes) return push(graph, loop, loop.operands(), tangents);
  Batcher batcher(graph, loop.lanes->count);
  const NodeVector operands = batcher.enter(loop.operands(), loop.lanes->is_laned);
  Derivatives pushed = push(graph, loop, operands, enter(batcher, tangents, loop.lanes->is_laned));
  for (std::optional<Expr>& tangent : pushed) {
    if (tangent) tangent = batcher.stacked(tangent->id());
  }
  return pushed;
}

Derivatives pull_through_loop(Graph& graph, const Loop& loop, const Derivatives& cotangents,
                              const Flags& wanted) {
  if (!loop.lanes) return pull(graph, loop, loop.operands(), cotangents, wanted);
  const Flags& is_laned = loop.lanes->is_laned;
  Batcher batcher(graph, loop.lanes->count);
  const NodeVector operands = batcher.enter(loop.operands(), is_laned);
  const Derivatives own = enter(batcher, cotangents, Flags(cotangents.size(), true));
  Derivatives pulled = pull(graph, loop, operands, own, wanted);
  for (std::size_t i = 0; i < pulled.size(); ++i) {
    std::optional<Expr>& share = pulled[i];
    if (share) share = Expr(graph, leave_as_cotangent(batcher, share->id(), is_laned[i]));
  }
  return pulled;
}

}  // namespace hotfuse::ir
