// A graph with its inputs, how they are held, and what its outputs must be.
#pragma once

#include <string>

#include "ir/plan.hpp"
#include "reference/reference.hpp"

namespace hotfuse::reference {

struct Case {
  ir::Graph graph;
  std::vector<Values> inputs;
  std::vector<ir::InputLayout> layouts;
  std::vector<Expected> outputs;
};

Case copy_of(const Case& test);

/// Empty for a dense input that is only read.
std::string describe(const ir::InputLayout& layout);

/// The nodes and layouts, for a failure's message.
std::string describe(const Case& test);

}  // namespace hotfuse::reference
