// Gives each buffer its place. This is the one pass that decides what is updated in place.
#pragma once

#include "ir/fusion/task.hpp"

namespace hotfuse::ir {

/// Returns each buffer's address, and sets the plan's blocks and outputs. The tasks of one level
/// may run at once: none of them writes where another reads or writes. Marks the
/// copies that it makes needless. `carried` is as in `add_returns`.
std::vector<Address> plan_memory(const Pieces& pieces, std::span<const InputLayout> inputs,
                                 std::size_t carried, std::vector<Task>& tasks, Plan& plan);

}  // namespace hotfuse::ir
