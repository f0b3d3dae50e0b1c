// The first pass. Its rules for single nodes are in rules.cpp, and those for loops in loops/.
#pragma once

#include "ir/graph.hpp"

namespace hotfuse::ir {

/// A graph with the same inputs and, bit for bit, the same outputs. It has no markers and no dead
/// nodes other than inputs. Constants are folded, views are composed, and arithmetic on broadcast
/// values is done before the broadcast. No output with elements depends on a node without any.
///
/// The same holds for the bodies of loops, and no loop is left with `Lanes`.
/// All the Results of a loop come directly after it, even those that are dead.
Graph simplify(const Graph& graph);

}  // namespace hotfuse::ir
