// vmap. What was built for one lane is built again for all, with the lanes as the first axis of
// whatever differs between them.
#pragma once

#include <unordered_map>

#include "ir/expr.hpp"

namespace hotfuse::ir {

class Batcher {
 public:
  /// `is_active` has a bool for each lane. Loops that could take long run no round in the others.
  Batcher(Graph& graph, std::int64_t lanes, std::optional<Expr> is_active = {})
      : graph_(graph), lanes_(lanes), is_active_(is_active) {}

  /// From now on, `node` stands for one lane of `batched`.
  void bind(NodeId node, NodeId batched);
  /// A Parameter that stands for one lane of `batched`.
  NodeId enter(NodeId batched);
  /// The same for the flagged nodes. The others are returned as they are.
  NodeVector enter(Nodes nodes, const Flags& is_batched);

  /// Whether `node` may differ between lanes.
  bool is_batched(NodeId node);
  /// Its values in all lanes if it is batched, and else its one value, which needs no Parameter.
  Expr leave(NodeId node);
  /// Its values in all lanes, even if they are the same.
  Expr stacked(NodeId node);
  NodeVector stacked(Nodes nodes);

  [[nodiscard]] Graph& graph() const { return graph_; }

 private:
  struct Value {
    NodeId node;
    bool is_batched;
  };

  Value value(NodeId node);
  void visit(Nodes roots);
  void apply_rule(NodeId id);
  Expr product(const Node& node);
  Expr gather(const Node& node);
  NodeId plain(const Node& node);
  void custom(NodeId id);
  void loop(NodeId id);

  Graph& graph_;
  std::int64_t lanes_;
  std::optional<Expr> is_active_;
  std::size_t first_ = kMaxNodes;  ///< No node before it is batched.
  std::unordered_map<NodeId, Value> values_;
};

/// `count` copies of `x` along a new first axis.
Expr repeated(Expr x, std::int64_t count);

/// `x` with `axis` and the next as one.
Expr merged(Expr x, std::size_t axis);

/// `a` in the lanes that `condition` flags, and `b` in the others.
Expr select_lanes(Expr condition, Expr a, Expr b);

}  // namespace hotfuse::ir
