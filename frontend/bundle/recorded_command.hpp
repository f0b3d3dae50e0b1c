// Runs another program, and collects the calls that it and its children record.
#pragma once

#include <set>
#include <string>
#include <vector>

namespace hotfuse::bundle {

/// The packed calls. Throws unless the command succeeds and records some, in this release's
/// dialect.
std::set<std::string> record_command(const std::vector<std::string>& command);

}  // namespace hotfuse::bundle
