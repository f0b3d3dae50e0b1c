// Turns the nodes that are inlined into one root into a scalar program over strided reads.
#pragma once

#include <functional>

#include "ir/fusion/piece.hpp"

namespace hotfuse::ir {

/// A node whose value is read from memory, or is passed, or is the number of a round.
struct Leaf {
  Port::Kind kind = Port::Kind::Load;
  BufferId buffer{};
  IntVector strides;  ///< Along the node's axes; empty if it is dense.
  std::int64_t base = 0;
  IntVector rounds;  ///< As in Linear.
};

/// Where the inliner stops.
struct Leaves {
  /// Nothing for a node that is to be inlined.
  std::function<std::optional<Leaf>(NodeId node)> find;
  /// For a node that must be in memory.
  std::function<Leaf(NodeId node)> require;
};

/// A value to compute at each point of the loop nest.
struct Start {
  NodeId node;
  Position position;
};

/// A reshape that strides cannot express. It must be stored first.
struct Unstridable {
  NodeId reshape;
};

struct Inlined {
  std::vector<Read> reads;
  ScalarBuilder body;
  std::vector<ValueId> values;  ///< For each start.
  NodeVector nodes;             ///< Those that it computes, perhaps more than once.
  int cost = 0;
};

std::variant<Inlined, Split, Unstridable> inline_nodes(const Graph& graph,
                                                       std::span<const Start> starts, Ints extents,
                                                       const Leaves& leaves);

}  // namespace hotfuse::ir
