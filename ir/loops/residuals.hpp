// What the forward loop of a reverse derivative must stack for the backward one.
#pragma once

#include <unordered_set>

#include "ir/loops/draft.hpp"

namespace hotfuse::ir {

class Residuals {
 public:
  /// What a node depends on, at most.
  enum class Kind : std::uint8_t { Invariant, Forward, Backward };

  /// The graph holds the body of `forward`, and then its derivative, from `cotangents`.
  Residuals(const LoopDraft& forward, Nodes cotangents);

  [[nodiscard]] Kind kind(NodeId id) const;

  /// `id` without the views and markers that take no element away.
  [[nodiscard]] NodeId base(NodeId id) const;

  /// Stacks a Forward node, unless a round is given it.
  void keep(NodeId id);

  /// Stacks enough for a backward round to compute `outputs`.
  void provide(Nodes outputs);

  [[nodiscard]] const NodeVector& kept() const { return kept_; }

 private:
  void classify(const std::unordered_set<NodeId>& backward, bool has_one_round);
  [[nodiscard]] bool is_at_hand(NodeId id) const;
  [[nodiscard]] bool is_cheap(NodeId id) const;
  void recompute_or_keep(NodeId id);

  const Graph& graph_;
  std::size_t first_;
  std::vector<Kind> kinds_;
  std::unordered_set<NodeId> at_hand_;
  NodeVector kept_;
};

}  // namespace hotfuse::ir
