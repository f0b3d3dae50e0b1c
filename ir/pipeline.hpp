// From a graph to a plan. pipeline.cpp calls every pass, in order.
#pragma once

#include "ir/machine.hpp"
#include "ir/plan.hpp"

namespace hotfuse::ir {

/// Simplifies, fuses and schedules `graph`, whose inputs are held as `inputs` say. The plan's
/// origins name nodes of `simplify(graph)`, which they hold on to if it `keeps_graph`.
Plan make_plan(const Graph& graph, std::span<const InputLayout> inputs, const Machine& machine,
               bool keeps_graph = false);

/// The plan for one round of a loop, whose body is simplified. Each of the first `carried` outputs
/// ends in the input with its number, and there are no others. Its origins are not yet described.
Plan plan_round(const Graph& round, std::span<const InputLayout> inputs, const Machine& machine,
                std::size_t carried);

/// Whether `graph` has a product that a library would get. Finding a library takes milliseconds,
/// so a caller asks this first.
bool wants_library(const Graph& graph);

}  // namespace hotfuse::ir
