// A plan as a Graphviz graph: a cluster for each launch, and a reason on each edge between two.
#pragma once

#include <span>
#include <string>

#include "frontend/text/print.hpp"
#include "frontend/text/source.hpp"
#include "ir/plan.hpp"

namespace hotfuse::command {

struct Drawing {
  std::string title;
  const ir::Plan& plan;  ///< It has kept its graphs.
  const ir::Graph& graph;
  const text::GraphPrinter& printer;  ///< Of `graph`.
  const text::Source& source;
  std::span<const std::string> input_names;
  std::span<const std::string> output_names;
  std::vector<std::vector<std::string>> captions;  ///< The lines above each launch.
};

/// In the DOT language. Every name and source line is text in it, whatever it holds.
std::string to_dot(const Drawing& drawing);

}  // namespace hotfuse::command
