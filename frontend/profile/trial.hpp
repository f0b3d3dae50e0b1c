// Times the compiler on a run's graphs, for a target that need not be here.
#pragma once

#include <set>

#include "codegen/target.hpp"
#include "frontend/profile/report.hpp"

namespace hotfuse::profile {

/// `calls` are packed, as `bundle::Recorder` gives them. The options choose the compiler.
Trial try_target(const std::set<std::string>& calls, const codegen::Target& target);

}  // namespace hotfuse::profile
