#include "support/log.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <mutex>
#include <set>
#include <string>

#include "support/file.hpp"
#include "support/process.hpp"

namespace hotfuse {
namespace {

struct Warned {
  ForkSafeMutex mutex;
  std::set<std::string> topics;
};

}  // namespace

void warn_once(std::string_view topic, std::string_view message) {
  {
    auto& warned = process_wide<Warned>();
    const std::lock_guard lock(warned.mutex);
    if (!warned.topics.emplace(topic).second) return;
  }
  // One write, so that the lines of several processes do not mix.
  write_all(STDERR_FILENO, fmt::format("hotfuse: warning: {}\n", message));
}

}  // namespace hotfuse
