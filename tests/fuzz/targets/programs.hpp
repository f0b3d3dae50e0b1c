// Programs, whose graphs also seed the targets that store graphs.
#pragma once

#include "fuzz/targets/target.hpp"
#include "ir/graph.hpp"

namespace hotfuse::fuzz {

Strings short_programs();

/// The simplified graph of one step.
ir::Graph graph_of(std::string_view program);

}  // namespace hotfuse::fuzz
