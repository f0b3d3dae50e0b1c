// A report as one HTML page that needs no network. It holds the report's JSON, from which the
// scripts in page/ draw everything.
#pragma once

#include "frontend/profile/report.hpp"

namespace hotfuse::profile {

std::string page(const Report& report);

}  // namespace hotfuse::profile
