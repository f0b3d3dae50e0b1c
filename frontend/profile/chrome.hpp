// A profile in the Trace Event format, which Perfetto and chrome://tracing open.
#pragma once

#include <string>

#include "frontend/profile/model.hpp"

namespace hotfuse::profile {

/// Its timestamps are the profile's moments plus `origin`, in seconds.
std::string chrome_trace(const Profile& profile, double origin = 0);

/// One trace with the events of both, or `later` alone if `earlier` is not from `chrome_trace`.
std::string join_traces(std::string earlier, const std::string& later);

}  // namespace hotfuse::profile
