// The settings by the names of their fields, as text in the words of their variables.
#pragma once

#include <string>
#include <string_view>

namespace hotfuse {

/// Changes one setting, and no other even if other threads are changing those.
void set_option(std::string_view name, std::string_view text);
std::string get_option(std::string_view name);

}  // namespace hotfuse
