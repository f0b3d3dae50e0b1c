// A derivative of a loop repeats the loop. This makes the two one.
#pragma once

#include "ir/graph.hpp"

namespace hotfuse::ir {

/// Merges each loop with one that runs the same rounds and whose carries begin with its own, unless
/// one needs the other. `graph` has no markers, and no loop with `Lanes`.
Graph merge_loops(const Graph& graph);

}  // namespace hotfuse::ir
