// From a loop that is marked with lanes to one whose body works on all of them.
#pragma once

#include "ir/loop.hpp"

namespace hotfuse::ir {

/// A graph from the operands of `loop`, which is in `graph`, to its results. What is the same in
/// all lanes is computed once. Loops inside the body come out marked in their turn.
Graph lower_lanes(const Graph& graph, const Loop& loop);

}  // namespace hotfuse::ir
