// What to do about a profile. Each piece is given only if the figures call for it, and states them.
#pragma once

#include "frontend/profile/report.hpp"

namespace hotfuse::profile {

struct Advice {
  std::string kind;  ///< A word that scripts may rely on. docs/profiling.md lists them.
  std::string text;
  std::string command;  ///< To be typed as it is, or empty.
  SourceLine source;
};

/// The most pressing first.
std::vector<Advice> advise(const Report& report);

}  // namespace hotfuse::profile
