#include "ir/loops/lanes.hpp"

#include "ir/batching.hpp"
#include "ir/copy.hpp"
#include "ir/loops/draft.hpp"
#include "ir/loops/flow.hpp"
#include "support/error.hpp"

namespace hotfuse::ir {
namespace {

class Lowering {
 public:
  Lowering(Graph& graph, const Loop& loop, const Lanes& lanes)
      : graph_(graph),
        loop_(loop),
        lanes_(lanes),
        differs_(results_reached(loop, lanes.is_laned, Flow::Values)),
        draft_(graph, loop.form, graph.inputs()[0]) {}

  void run() {
    const std::size_t carries = loop_.form.carries;
    const std::optional<Expr> is_active = begin_round();
    const std::size_t own = draft_.carries.size();
    Batcher batcher(graph_, lanes_.count, is_active);
    const NodeVector outputs = inline_graph(loop_.body, inputs(batcher), graph_);
    const NodeVector stacked = batcher.stacked(outputs);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const Expr output = differs_[i] ? Expr(graph_, stacked[i]) : batcher.leave(outputs[i]);
      if (i >= carries) {
        draft_.rows.push_back(output.id());
        continue;
      }
      LoopDraft::Carry& carry = draft_.carries[own + i];
      carry.next =
          (is_active ? select_lanes(*is_active, output, {graph_, carry.current}) : output).id();
    }
    if (own > 0) {
      const Expr goes_on = within_trips({graph_, stacked[0]}, Expr(graph_, draft_.round) + 1);
      draft_.carries[0].next = goes_on.apply(Op::And, {graph_, draft_.carries[0].current}).id();
    }
    const NodeVector results = draft_.close(Hoisting::Nothing);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const Expr result(graph_, results[own + i]);
      const Expr all =
          differs_[i] ? result.moved(i < carries ? 0 : 1, 0) : repeated(result, lanes_.count);
      graph_.add_output(all.id());
    }
  }

 private:
  [[nodiscard]] Expr operand(std::size_t i) const { return {graph_, graph_.inputs()[i]}; }

  [[nodiscard]] Expr for_each_lane(std::size_t i) const {
    return lanes_.is_laned[i] ? operand(i) : repeated(operand(i), lanes_.count);
  }

  [[nodiscard]] Expr is_below_trips(Expr round) const {
    return repeated(round, lanes_.count).apply(Op::Less, operand(0));
  }

  [[nodiscard]] Expr within_trips(Expr condition, Expr round) const {
    return lanes_.is_laned[0] ? condition.apply(Op::And, is_below_trips(round)) : condition;
  }

  /// The lanes that take part in a round, unless all do. A condition takes in the lanes' trips, or
  /// a lane whose trips are over would keep the loop going.
  std::optional<Expr> begin_round() {
    if (!loop_.form.is_conditional) {
      if (!lanes_.is_laned[0]) return std::nullopt;
      return is_below_trips({graph_, draft_.round});
    }
    if (!differs_[0]) return std::nullopt;
    ensure(!loop_.form.is_reversed, "a loop with a condition runs forwards");
    if (lanes_.is_laned[0]) {
      draft_.trips = graph_.add_constant(DType::Int64, static_cast<Bits>(loop_.form.length));
    }
    const Expr first = within_trips(for_each_lane(1), Expr(graph_, draft_.round).filled(0));
    return Expr(graph_, draft_.add_carry(first.id()));
  }

  NodeVector inputs(Batcher& batcher) {
    NodeVector own{draft_.round};
    for (std::size_t i = 1; i < graph_.inputs().size(); ++i) {
      bool is_laned = lanes_.is_laned[i];
      NodeId input = operand(i).id();
      if (i <= loop_.form.carries) {
        is_laned = differs_[i - 1];
        input = draft_.add_carry(is_laned ? for_each_lane(i).id() : input);
      } else if (i <= loop_.form.carries + loop_.form.stacks) {
        input = draft_.add_stack(is_laned ? operand(i).moved(0, 1).id() : input);
      }
      own.push_back(is_laned ? batcher.enter(input) : input);
    }
    return own;
  }

  Graph& graph_;
  const Loop& loop_;
  const Lanes& lanes_;
  Flags differs_;  ///< For each result.
  LoopDraft draft_;
};

}  // namespace

Graph lower_lanes(const Graph& graph, const Loop& loop) {
  Graph lowered;
  for (const NodeId id : loop.operands()) lowered.add_input(graph[id].dtype, graph[id].shape);
  if (loop.lanes) Lowering(lowered, loop, *loop.lanes).run();
  return lowered;
}

}  // namespace hotfuse::ir
