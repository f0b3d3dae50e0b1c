#include "ir/loops/residuals.hpp"

#include <algorithm>

#include "ir/copy.hpp"

namespace hotfuse::ir {
namespace {

/// A residual is recomputed from at most this many nodes, none of which costs more than a division.
constexpr int kMostRecomputed = 16;
constexpr int kMostCost = 4;

bool costs_nothing(const Node& node) {
  return is_view(node.op) || node.op == Op::Watch || node.op == Op::StopGradient;
}

/// An inner loop that stacks rows up to a bound. To keep them for every round would take the
/// product of two lengths, so each backward round runs it again.
bool is_bounded_tape(const Graph& graph, const Node& node) {
  if (node.op != Op::Loop) return false;
  const Loop loop(graph, node);
  return loop.form.is_conditional && loop.result_count() > loop.form.carries;
}

std::int64_t bytes(const Node& node) {
  return node.size() * static_cast<std::int64_t>(itemsize(node.dtype));
}

}  // namespace

Residuals::Residuals(const LoopDraft& forward, Nodes cotangents)
    : graph_(*forward.graph), first_(forward.first_node()), kinds_(graph_.size() - first_) {
  at_hand_.insert(forward.round);
  for (const LoopDraft::Stack& stack : forward.stacks) at_hand_.insert(stack.row);

  // A function with a custom rule stays in one piece: if the backward round calls it, that round
  // computes all that follows from its arguments.
  std::unordered_set<NodeId> backward(cotangents.begin(), cotangents.end());
  for (std::size_t before = 0; before != backward.size();) {
    classify(backward, forward.form.length == 1);
    before = backward.size();
    for (std::size_t at = 0; at < kinds_.size(); ++at) {
      const Node node = graph_[static_cast<NodeId>(first_ + at)];
      if (node.op != Op::Custom || kinds_[at] != Kind::Backward) continue;
      for (const NodeId id : arguments_of(node)) {
        if (kind(id) == Kind::Forward && graph_[id].op == Op::Watch) backward.insert(id);
      }
    }
  }
}

void Residuals::classify(const std::unordered_set<NodeId>& backward, bool has_one_round) {
  for (std::size_t at = 0; at < kinds_.size(); ++at) {
    const auto id = static_cast<NodeId>(first_ + at);
    const Node node = graph_[id];
    // The simplifier finds invariants that both loops compute, but only those that it can hoist.
    const bool stays = node.op == Op::Parameter || node.op == Op::Loop ||
                       (has_one_round && !node.operands.empty() && !costs_nothing(node));
    Kind own = stays ? Kind::Forward : Kind::Invariant;
    for (const NodeId operand : node.operands) own = std::max(own, kind(operand));
    const bool runs_again = !has_one_round && is_bounded_tape(graph_, node);
    kinds_[at] = backward.contains(id) || runs_again ? Kind::Backward : own;
  }
}

Residuals::Kind Residuals::kind(NodeId id) const {
  return index(id) < first_ ? Kind::Invariant : kinds_.at(index(id) - first_);
}

NodeId Residuals::base(NodeId id) const {
  while (costs_nothing(graph_[id]) && graph_[id].op != Op::Slice) id = graph_[id].operands[0];
  return id;
}

bool Residuals::is_at_hand(NodeId id) const {
  return kind(id) == Kind::Invariant || at_hand_.contains(id);
}

bool Residuals::is_cheap(NodeId id) const {
  const Node node = graph_[id];
  return costs_nothing(node) || (is_elementwise(node.op) && info(node.op).cost <= kMostCost);
}

void Residuals::keep(NodeId id) {
  if (at_hand_.insert(id).second) kept_.push_back(id);
}

void Residuals::provide(Nodes outputs) {
  NodeVector used;
  for (const NodeId id : post_order(outputs, [&](NodeId id) {
         return kind(id) == Kind::Backward ? graph_[id].operands : Nodes();
       })) {
    if (kind(id) == Kind::Forward) used.push_back(base(id));
  }
  std::ranges::sort(used);
  for (const NodeId id : used) {
    if (!is_cheap(id)) keep(id);
  }
  for (const NodeId id : used) {
    if (!is_at_hand(id)) recompute_or_keep(id);
  }
}

/// Where it follows from one missing value, that is kept instead, since it may serve others too.
void Residuals::recompute_or_keep(NodeId id) {
  NodeVector missing;
  int budget = kMostRecomputed;
  post_order(std::array{id}, [&](NodeId part) {
    if (is_at_hand(part)) return Nodes();
    if (is_cheap(part) && budget-- > 0) return graph_[part].operands;
    missing.push_back(part);
    return Nodes();
  });
  if (missing.size() > 1 || (!missing.empty() && bytes(graph_[missing[0]]) > bytes(graph_[id]))) {
    missing = {id};
  }
  for (const NodeId part : missing) keep(part);
  at_hand_.insert(id);
}

}  // namespace hotfuse::ir
