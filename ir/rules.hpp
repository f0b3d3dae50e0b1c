// The simplifier's rules for single nodes.
#pragma once

#include "ir/graph.hpp"

namespace hotfuse::ir {

/// Adds a node with the value of `node`, whose operands are in `graph` and were added in this way.
/// It is neither an input, a constant, a loop nor a marker.
NodeId add_simplified(Graph& graph, const Node& node);

}  // namespace hotfuse::ir
