// The last pass: from tasks, whose buffers have their addresses, to the tables of a Plan.
#pragma once

#include "ir/fusion/task.hpp"

namespace hotfuse::ir {

/// Adds the plan's kernels, launches and records. The tasks of a level that have one tile program
/// become one launch, so the same update of any number of tensors is a table. Programs that no
/// other level uses also share a kernel, a few at a time.
void add_launches(const Pieces& pieces, std::vector<Task> tasks, std::span<const Address> addresses,
                  Plan& plan);

}  // namespace hotfuse::ir
