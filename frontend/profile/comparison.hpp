// Two reports side by side, as plain text.
#pragma once

#include "frontend/profile/report.hpp"

namespace hotfuse::profile {

std::string comparison(const Report& before, const Report& after);

}  // namespace hotfuse::profile
