// Turns the nodes that are inlined into one root into a scalar program over strided reads.
#pragma once

#include <functional>

#include "ir/fusion/piece.hpp"

namespace hotfuse::ir {

/// A node whose value is read from memory.
struct Leaf {
  BufferId buffer;
  Ints strides;  ///< Along the node's axes; empty if it is dense.
  bool by_value = false;
};

using FindLeaf = std::function<std::optional<Leaf>(NodeId node)>;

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
  int cost = 0;
};

std::variant<Inlined, Split, Unstridable> inline_nodes(const Graph& graph,
                                                       std::span<const Start> starts, Ints extents,
                                                       const FindLeaf& find_leaf);

}  // namespace hotfuse::ir
