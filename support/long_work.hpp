// Tells the host when a call will take long, and asks it whether to stop.
#pragma once

#include <chrono>

#include "hotfuse/host.hpp"

namespace hotfuse {

/// Null unless a binding has set some.
const detail::HostHooks* host_hooks();

/// A wait or a long computation on this thread. Only the outermost one tells the host.
class LongWork {
 public:
  /// How often `should_stop` asks the host, and so the longest that a wait should sleep.
  static constexpr std::chrono::milliseconds kInterval{50};

  /// The message of the error that ends a call which `should_stop`.
  static constexpr const char* kStopped = "the call was stopped at the host's request";

  LongWork();
  LongWork(const LongWork&) = delete;
  LongWork& operator=(const LongWork&) = delete;
  ~LongWork();

  /// Cheap enough to call every few microseconds, on the thread that made this.
  [[nodiscard]] bool should_stop();

  /// Throws an error of kind Stopped if `should_stop`.
  void check();

 private:
  const detail::HostHooks* hooks_;
  bool is_outermost_;
  void* state_ = nullptr;
  std::chrono::steady_clock::time_point next_;
};

}  // namespace hotfuse
