// The derivatives of a loop, which are more loops. Each repeats the loop's own work, with its
// carries first, so that the simplifier can merge it with the original.
#pragma once

#include "ir/derivatives.hpp"
#include "ir/loop.hpp"

namespace hotfuse::ir {

/// The tangents of the results, from those of the operands.
Derivatives push_through_loop(Graph& graph, const Loop& loop, const Derivatives& tangents);

/// The cotangents of the operands that are `wanted`, from those of the results. A first loop stacks
/// residuals and a second runs the other way. The second sums nothing across a batch: the sums in a
/// constant's cotangent are taken afterwards, from stacks of their operands.
Derivatives pull_through_loop(Graph& graph, const Loop& loop, const Derivatives& cotangents,
                              const Flags& wanted);

}  // namespace hotfuse::ir
