#include "ir/summation.hpp"

#include <algorithm>
#include <unordered_set>

#include "ir/copy.hpp"

namespace hotfuse::ir {
namespace {

bool is_zero(const Graph& graph, NodeId id) {
  while (graph[id].op == Op::Broadcast) id = graph[id].operands[0];
  return graph[id].op == Op::Constant && graph[id].attributes[0] == 0;
}

bool is_linear(const Graph& graph, const Node& node) {
  const OpClass op_class = info(node.op).op_class;
  return op_class == OpClass::View || op_class == OpClass::Assembly || node.op == Op::Add ||
         node.op == Op::Sub || node.op == Op::Neg ||
         (node.op == Op::Cast && is_float(graph[node.operands[0]].dtype));
}

bool is_sum(const Graph& graph, const Node& node) {
  return node.op == Op::Matmul || node.op == Op::ReduceSum ||
         (node.op == Op::Scatter && node.attributes[0] == kScatterAdd &&
          is_zero(graph, node.operands[0]));
}

/// The sum along the first axis and, one further back, along `axes`.
Expr sum_lanes(Expr x, Ints axes = {}) {
  IntVector all{0};
  for (const std::int64_t axis : axes) all.push_back(axis + 1);
  const Expr total = x.apply(Op::ReduceSum, all);
  return total.apply(Op::Reshape, total.shape().subspan(1));
}

}  // namespace

Summation::Summation(Expr root, const std::function<bool(NodeId)>& is_whole) : root_(root) {
  const Graph& graph = root.graph();
  const auto opens = [&](NodeId id) { return is_linear(graph, graph[id]) && !is_whole(id); };
  // A linear node is worth opening if it has a sum below it, or is mostly zeros.
  std::unordered_set<NodeId> worthy;
  for (const NodeId id : post_order(std::array{root.id()}, [&](NodeId id) {
         return opens(id) ? graph[id].operands : Nodes();
       })) {
    const Node node = graph[id];
    const auto is_worthy = [&](NodeId operand) { return worthy.contains(operand); };
    if (opens(id) ? std::ranges::any_of(node.operands, is_worthy) ||
                        (node.op == Op::Update && is_zero(graph, node.operands[0]))
                  : is_sum(graph, node) && !is_whole(id)) {
      worthy.insert(id);
    }
  }
  const auto is_opened = [&](NodeId id) { return worthy.contains(id) && opens(id); };
  for (const NodeId id : post_order(std::array{root.id()}, [&](NodeId id) {
         return is_opened(id) ? graph[id].operands : Nodes();
       })) {
    if (is_opened(id)) {
      linear_.push_back(id);
    } else if (!is_zero(graph, id)) {
      (worthy.contains(id) ? sums_ : others_).push_back(id);
    }
  }
}

Expr Summation::total(std::unordered_map<NodeId, NodeId> totals) const {
  Graph& graph = root_.graph();
  for (const NodeId id : linear_) {
    const Nodes operands = graph[id].operands;
    for (const NodeId operand : operands) totals.emplace(operand, operand);
    totals[id] = copy_node(graph, id, look_up(totals, operands), graph);
  }
  return {graph, totals.emplace(root_.id(), root_.id()).first->second};
}

Nodes summed_operands(const Node& sum) {
  return sum.operands.subspan(sum.op == Op::Scatter ? 1 : 0);
}

Expr sum_over_lanes(Batcher& batcher, NodeId sum, LaneOrder order, std::optional<Expr> counts) {
  Graph& graph = batcher.graph();
  const Node node = graph[sum];
  const Nodes operands = summed_operands(node);
  const auto masked = [&](NodeId id) {
    const Expr all = batcher.stacked(id);
    return counts ? select_lanes(*counts, all, all.filled(0)) : all;
  };
  const auto rows = [&](Expr x, std::size_t axis) {
    return merged(x.moved(0, order == LaneOrder::Major ? axis : axis + 1), axis);
  };
  if (node.op == Op::ReduceSum) return sum_lanes(masked(operands[0]), node.attributes);
  if (node.op == Op::Scatter) {
    const std::size_t axis = graph[operands[0]].shape.size() - 1;
    const std::array all{node.operands[0], rows(masked(operands[0]), axis).id(),
                         rows(masked(operands[1]), axis).id()};
    return {graph, graph.add(Op::Scatter, all, node.attributes)};
  }
  if (!counts && !batcher.is_batched(operands[0])) {
    return batcher.leave(operands[0]).apply(Op::Matmul, sum_lanes(masked(operands[1])));
  }
  if (!counts && !batcher.is_batched(operands[1])) {
    return sum_lanes(masked(operands[0])).apply(Op::Matmul, batcher.leave(operands[1]));
  }
  // The left factor is most often a transpose, and is masked as it lies in memory.
  const NodeId left = matrix_transpose(Expr(graph, operands[0])).id();
  const std::size_t axis = node.shape.size() - 2;
  return matrix_transpose(rows(masked(left), axis))
      .apply(Op::Matmul, rows(masked(operands[1]), axis));
}

NodeId leave_as_cotangent(Batcher& batcher, NodeId cotangent, bool is_laned) {
  if (is_laned) return batcher.stacked(cotangent).id();
  const Summation summation({batcher.graph(), cotangent}, [](NodeId) { return false; });
  std::unordered_map<NodeId, NodeId> totals;
  for (const NodeId id : summation.sums()) {
    totals[id] = sum_over_lanes(batcher, id, LaneOrder::Minor).id();
  }
  for (const NodeId id : summation.others()) totals[id] = sum_lanes(batcher.stacked(id)).id();
  return summation.total(std::move(totals)).id();
}

}  // namespace hotfuse::ir
