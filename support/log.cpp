#include "support/log.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <memory>
#include <mutex>
#include <set>
#include <string>

#include "hotfuse/log.hpp"
#include "support/file.hpp"
#include "support/process.hpp"

namespace hotfuse {
namespace {

struct Warned {
  ForkSafeMutex mutex;
  std::set<std::string> topics;
  std::shared_ptr<const LogCallback> callback;
};

}  // namespace

void set_log_callback(LogCallback callback) {
  auto other = callback ? std::make_shared<const LogCallback>(std::move(callback)) : nullptr;
  auto& warned = process_wide<Warned>();
  const std::lock_guard lock(warned.mutex);
  warned.callback.swap(other);
}

void warn_once(std::string_view topic, std::string_view message) {
  std::shared_ptr<const LogCallback> callback;
  {
    auto& warned = process_wide<Warned>();
    const std::lock_guard lock(warned.mutex);
    if (!warned.topics.emplace(topic).second) return;
    callback = warned.callback;
  }
  if (callback) {
    try {
      (*callback)(message);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a warning fails no call.
    }
    return;
  }
  // One write, so that the lines of several processes do not mix.
  write_all(STDERR_FILENO, fmt::format("hotfuse: warning: {}\n", message));
}

}  // namespace hotfuse
