#pragma once

#include "codegen/scope.hpp"

namespace hotfuse::codegen {

/// Emits the loop that runs a list of steps on one tile. Each of `stages` is emitted once.
void lower_steps(const Builder& builder, std::span<const ir::Stage> stages, Value steps,
                 const Tile& tile);

}  // namespace hotfuse::codegen
