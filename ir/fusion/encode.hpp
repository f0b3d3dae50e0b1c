// The last step of a task: from a draft with numbers to a tile program and its record.
#pragma once

#include "ir/fusion/scratch.hpp"
#include "ir/fusion/task.hpp"

namespace hotfuse::ir {

/// Schedules each stage, and makes it the task's code and arguments.
void encode(const Pieces& pieces, Draft draft, const ScratchPlan& scratch, const Machine& machine,
            Task& task);

}  // namespace hotfuse::ir
