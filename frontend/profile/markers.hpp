// Spans and ranges for the GPU vendors' profilers: NVTX for Nsight, and ROCTX for rocprof.
#pragma once

#include <memory>

#include "support/timeline/listener.hpp"

namespace hotfuse::profile {

/// Null unless the environment shows that one of them started this process. It has not joined.
std::unique_ptr<timeline::Listener> vendor_markers();

}  // namespace hotfuse::profile
