// Runs what `hotfuse profile` was given, as a child, so that a profile survives however it ends.
#pragma once

#include "frontend/command/commands.hpp"
#include "frontend/profile/report.hpp"

namespace hotfuse::command {

/// Throws if nothing could be run. What fails after the run adds a line to `faults`.
profile::Report run_profiled(const ProfileOptions& options, std::vector<std::string>& faults);

}  // namespace hotfuse::command
