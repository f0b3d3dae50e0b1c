// What a launch is to the user: its name, its source lines and its part of the graph.
#pragma once

#include "ir/plan.hpp"

namespace hotfuse::ir {

/// Sets the names and the sources of the origins that have no graph yet, from `graph`.
void describe_origins(Plan& plan, const std::shared_ptr<const Graph>& graph);

/// Puts the function's name before each origin's, and gives its site to those with no source.
void attribute_origins(Plan& plan, const Graph::Label& label);

void forget_graphs(Plan& plan);

/// Its nodes, a line each, with those of a loop's body. Empty if the plan did not keep its graph.
std::string format_origin(const Origin& origin);

}  // namespace hotfuse::ir
