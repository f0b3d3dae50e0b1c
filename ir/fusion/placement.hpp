// The first step of fusion: which nodes get a loop of their own, and which are computed inside the
// loops of their users.
#pragma once

#include <vector>

#include "ir/fusion/budget.hpp"
#include "ir/graph.hpp"

namespace hotfuse::ir {

struct Placement {
  /// Why the node has a loop of its own, if it has.
  Reason root;
  /// Whether its users compute it themselves. A 0-d output is both a root and inlined.
  bool inlined = true;
  /// For a Concat or an Update: each operand is written to its own slice of the result.
  bool assembled = false;
};

/// For each node of a simplified graph. The cost of what is inlined into any one root is within
/// the budget, and a node that is not cheap to compute again is inlined into at most one.
std::vector<Placement> place(const Graph& graph, bool fuses);

/// The node whose memory can serve as `output`'s: a reshape of a dense array is that array.
NodeId stored_output(const Graph& graph, NodeId output);

}  // namespace hotfuse::ir
