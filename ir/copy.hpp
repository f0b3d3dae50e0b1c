// Walking a graph, and copying nodes from one graph to another.
#pragma once

#include "ir/graph.hpp"

namespace hotfuse::ir {

/// Gives new nodes the location of the nodes that they are made from, until it ends.
class LocationScope {
 public:
  explicit LocationScope(Graph& graph) : graph_(graph), outer_(graph.location()) {}
  LocationScope(const LocationScope&) = delete;
  LocationScope& operator=(const LocationScope&) = delete;
  ~LocationScope() { graph_.set_location(outer_); }

  /// For a node that has none, it is the one that held when this began.
  void follow(const Graph& from, NodeId id) {
    graph_.set_location(from.location(id) ? from.location(id) : outer_);
  }

 private:
  Graph& graph_;
  Location outer_;
};

/// `roots` and all that `next` leads to from them, each once and after those that it leads to.
NodeVector post_order(Nodes roots, const std::function<Nodes(NodeId)>& next);

/// Adds to `to` a node like `id`, which is no input, with other operands. The results of a Loop or
/// a Custom node are added with it.
NodeId copy_node(const Graph& from, NodeId id, Nodes operands, Graph& to);

/// Adds to `to` the nodes of `from`, with `inputs` for its inputs, and returns its outputs.
NodeVector inline_graph(const Graph& from, Nodes inputs, Graph& to);

/// For each of `ids`, its entry in `table`.
template <class Table>
NodeVector look_up(const Table& table, Nodes ids) {
  NodeVector found;
  found.reserve(ids.size());
  for (const NodeId id : ids) {
    if constexpr (std::same_as<Table, NodeVector>) {
      found.push_back(table[index(id)]);
    } else {
      found.push_back(table.at(id));
    }
  }
  return found;
}

}  // namespace hotfuse::ir
