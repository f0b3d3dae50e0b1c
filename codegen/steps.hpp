// A tile program whose order comes from its record: the loop that dispatches on each step.
#pragma once

#include "codegen/scope.hpp"

namespace hotfuse::codegen {

/// Emits the loop that runs a list of steps on one tile. Each of `stages` is emitted once.
void lower_steps(const Builder& builder, std::span<const ir::Stage> stages, Value steps,
                 const Tile& tile);

/// As `lower_steps`, but it goes on from the ir::Pause before the scratch, and stops into it.
/// Returns whether steps are left.
Value lower_slice(const Builder& builder, std::span<const ir::Stage> stages, Value steps,
                  const Tile& tile);

/// A pointer to the word at this offset of the ir::Pause before `scratch`.
Value pause_word(const Builder& builder, Value scratch, std::size_t offset);

}  // namespace hotfuse::codegen
