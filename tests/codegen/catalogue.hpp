// Graphs that between them need every kind of kernel, and every op on every dtype.
#pragma once

#include <string>
#include <vector>

#include "ir/graph.hpp"
#include "reference/reference.hpp"

namespace hotfuse::codegen {

struct Example {
  std::string name;
  ir::Graph graph;
  /// Whether its inputs must be small and round, so that a sum is exact in any order.
  bool wants_round_inputs = true;
};

const std::vector<Example>& catalogue();

/// Quarters from -4 to 4, or small integers. Unless round ones are wanted, half are any bits.
std::vector<reference::Values> inputs_for(const Example& example);

/// Where the outputs for those inputs are not the reference's. Empty if they all are.
std::string differences(const Example& example, const std::vector<reference::Values>& actual);

}  // namespace hotfuse::codegen
