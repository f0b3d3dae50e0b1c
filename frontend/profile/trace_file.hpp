// The file that the setting `trace` names, which the processes of one job share.
#pragma once

#include <string>

#include "frontend/profile/collect.hpp"

namespace hotfuse::profile {

/// Replaces the file, or adds to it if it was written since this process's group began: by another
/// rank, say, or a child. A failure is a warning.
void save_trace(const Recorder& recorder, const std::string& path) noexcept;

}  // namespace hotfuse::profile
