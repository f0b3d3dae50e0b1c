// The sum of a cotangent over rounds or lanes. Where a term is itself a sum, as a matrix product
// is, the two sums become one, over more rows. So the gradient of a weight is never held for each
// lane, nor added up round by round.
#pragma once

#include "ir/batching.hpp"

namespace hotfuse::ir {

class Summation {
 public:
  /// Takes `root` apart through linear ops, but no node that `is_whole`.
  Summation(Expr root, const std::function<bool(NodeId)>& is_whole);

  /// The terms that are sums, and the others. A term that is zero is in neither.
  [[nodiscard]] const NodeVector& sums() const { return sums_; }
  [[nodiscard]] const NodeVector& others() const { return others_; }

  /// The sum of the root, from that of each of `sums` and `others`.
  [[nodiscard]] Expr total(std::unordered_map<NodeId, NodeId> totals) const;

 private:
  Expr root_;
  NodeVector sums_;
  NodeVector others_;
  NodeVector linear_;  ///< From the terms up to the root.
};

/// The operands that a node among `Summation::sums` takes its terms from.
Nodes summed_operands(const Node& sum);

/// Whether lanes go before or after the rows that a node sums, which should be as in memory.
enum class LaneOrder : std::uint8_t { Major, Minor };

/// The total of a node among `Summation::sums` over the lanes, or over those that `counts` flags.
/// The others may hold anything.
Expr sum_over_lanes(Batcher& batcher, NodeId sum, LaneOrder order, std::optional<Expr> counts = {});

/// The cotangent of an operand, from its cotangent in one lane.
NodeId leave_as_cotangent(Batcher& batcher, NodeId cotangent, bool is_laned);

}  // namespace hotfuse::ir
