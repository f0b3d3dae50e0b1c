// Runs another program, and collects the calls that it and its children record.
#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace hotfuse::bundle {

/// The packed calls that `program` left in `folder`. Throws unless they are in this release's
/// dialect. Each error begins with `who`.
std::set<std::string> recorded_calls(std::string_view who, const std::string& folder,
                                     const std::string& program);

/// The packed calls. Throws unless the command succeeds and records some, in this release's
/// dialect.
std::set<std::string> record_command(const std::vector<std::string>& command);

}  // namespace hotfuse::bundle
