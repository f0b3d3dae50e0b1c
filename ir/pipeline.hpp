#pragma once

#include "ir/machine.hpp"
#include "ir/plan.hpp"

namespace hotfuse::ir {

/// Simplifies, fuses and schedules `graph`, whose inputs are held as `inputs` say. The plan's
/// origins name nodes of `simplify(graph)`.
Plan make_plan(const Graph& graph, std::span<const InputLayout> inputs, const Machine& machine);

/// Whether `graph` has a product that a library would get. Finding a library takes milliseconds,
/// so a caller asks this first.
bool wants_library(const Graph& graph);

}  // namespace hotfuse::ir
