#pragma once

#include <functional>

#include "hotfuse/options.hpp"

namespace hotfuse {

inline void change_options(const std::function<void(Options&)>& edit) {
  Options next = options();
  edit(next);
  set_options(next);
}

}  // namespace hotfuse
