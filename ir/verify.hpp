// What must hold after each pass, checked from scratch and without the passes' own helpers where
// that is possible. Each throws an internal error that states what does not hold.
#pragma once

#include "ir/fusion/task.hpp"

namespace hotfuse::ir {

/// Operands come before their users, and each node has the type that its op gives.
void verify(const Graph& graph);

/// `simplify`'s promises about its result.
void verify_simplified(const Graph& graph);

/// Whether `verify_simplified` passes.
bool is_simplified(const Graph& graph);

/// Writers come before readers, and accesses stay inside their buffers.
void verify(const Pieces& pieces, std::span<const InputLayout> inputs);

/// Each piece is in one cluster, whose level is above those of the clusters that it reads.
void verify(const Partition& partition, const Pieces& pieces);

/// Stages refer only to axes, ports and arguments that they have.
void verify(const TileProgram& program);

/// Buffers that are alive at one level do not overlap, unless a task may overwrite one.
void verify(std::span<const Address> addresses, const Pieces& pieces,
            std::span<const InputLayout> inputs, std::span<const Task> tasks);

}  // namespace hotfuse::ir
