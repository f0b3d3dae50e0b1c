// For a binding to a language that has a global lock, or that handles Ctrl-C itself.
#pragma once

#include <cstdint>
#include <string_view>

#include "hotfuse/export.hpp"

namespace hotfuse::detail {

/// Each is called on the thread that called Hotfuse, under none of Hotfuse's locks, and may be
/// null.
struct HostHooks {
  /// Before a wait or a long computation, during which no code of the user's runs. Pairs do not
  /// nest. The result is given to `enter`.
  void* (*leave)() = nullptr;
  void (*enter)(void* state) = nullptr;
  /// About twenty times a second between `leave` and `enter`. With true, the call fails with an
  /// error of kind Stopped, and what was donated to it is lost.
  bool (*should_stop)() = nullptr;
  /// Gives `take` the line of the user's source that this thread is at, if it is at one. It is
  /// called while a graph grows, and so must run no code of the user's.
  void (*current_line)(void* context, void (*take)(void* context, std::string_view file,
                                                   std::uint32_t line)) = nullptr;
};

/// For the whole process. `hooks` must stay valid for good.
HOTFUSE_API void set_host_hooks(const HostHooks* hooks);

/// Names the OpenBLAS that came with the binding, to be tried before the system's. It has no effect
/// after the first large product.
HOTFUSE_API void set_openblas_file(const char* path);

}  // namespace hotfuse::detail
