// The settings by the names of their fields, as text in the words of their variables.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "hotfuse/options.hpp"

namespace hotfuse {

/// Changes one setting, and no other even if other threads are changing those.
void set_option(std::string_view name, std::string_view text);
std::string get_option(std::string_view name);

/// The values of a setting that may hold a password are both left empty.
struct ChangedOption {
  std::string_view name;
  std::string earlier;
  std::string now;
};

std::vector<ChangedOption> changed_options(const Options& earlier, const Options& now);

}  // namespace hotfuse
