// One stage of a tile program. stage.cpp draws the loop nest that they all share.
#pragma once

#include "codegen/scope.hpp"

namespace hotfuse::codegen {

/// Emits a stage's loop nest over one tile.
void lower_stage(const Builder& builder, const ir::Stage& stage, const Tile& tile);

}  // namespace hotfuse::codegen
