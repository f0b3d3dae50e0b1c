// The library's own threads.
#pragma once

#include <functional>

namespace hotfuse::runtime {

/// Runs `body`, which must not throw, on a new detached thread that takes none of the host's
/// signals. False if the system refuses one. `name` has at most 15 characters, and stays valid.
bool start_thread(const char* name, const std::function<void()>& body) noexcept;

}  // namespace hotfuse::runtime
