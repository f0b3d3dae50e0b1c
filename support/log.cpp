#include "support/log.hpp"

#include <cxxabi.h>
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

constinit thread_local std::vector<std::string>* held = nullptr;

std::shared_ptr<const LogCallback> current_callback() {
  auto& warned = process_wide<Warned>();
  const std::lock_guard lock(warned.mutex);
  return warned.callback;
}

void deliver(std::string_view message) {
  try {
    if (const auto callback = current_callback()) return (*callback)(message);
    // One write, so that the lines of several processes do not mix.
    write_all(STDERR_FILENO, fmt::format("hotfuse: warning: {}\n", message));
  } catch (const abi::__forced_unwind&) {
    throw;
  } catch (...) {  // NOLINT(bugprone-empty-catch): a warning fails no call.
  }
}

}  // namespace

void set_log_callback(LogCallback callback) {
  auto other = callback ? std::make_shared<const LogCallback>(std::move(callback)) : nullptr;
  auto& warned = process_wide<Warned>();
  const std::lock_guard lock(warned.mutex);
  warned.callback.swap(other);
}

void warn_once(std::string_view topic, std::string_view message) try {
  {
    auto& warned = process_wide<Warned>();
    const std::lock_guard lock(warned.mutex);
    if (!warned.topics.emplace(topic).second) return;
  }
  if (held != nullptr) {
    held->emplace_back(message);
  } else {
    deliver(message);
  }
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): some callers may not throw.
}

HeldWarnings::HeldWarnings() {
  if (held == nullptr) held = &messages_;
}

HeldWarnings::~HeldWarnings() {
  if (held != &messages_) return;
  held = nullptr;
  for (const std::string& message : messages_) deliver(message);
}

}  // namespace hotfuse
