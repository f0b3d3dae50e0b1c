// Graphs that between them need every kind of kernel, and every op on every dtype.
#pragma once

#include <string>
#include <vector>

#include "ir/graph.hpp"

namespace hotfuse::codegen {

struct Example {
  std::string name;
  ir::Graph graph;
  /// Whether its inputs must be small and round, so that a sum is exact in any order.
  bool wants_round_inputs = true;
};

const std::vector<Example>& catalogue();

}  // namespace hotfuse::codegen
