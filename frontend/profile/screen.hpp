// A report as one screen of plain text. Each list is cut short, so a long run needs no more room.
#pragma once

#include "frontend/profile/report.hpp"

namespace hotfuse::profile {

std::string screen(const Report& report);

}  // namespace hotfuse::profile
