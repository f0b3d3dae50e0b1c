#include "support/long_work.hpp"

#include <atomic>

#include "support/error.hpp"

namespace hotfuse {
namespace {

constinit std::atomic<const detail::HostHooks*> current_hooks{nullptr};
constinit thread_local bool has_left = false;

}  // namespace

void detail::set_host_hooks(const HostHooks* hooks) {
  current_hooks.store(hooks, std::memory_order_release);
}

const detail::HostHooks* host_hooks() { return current_hooks.load(std::memory_order_acquire); }

LongWork::LongWork() : hooks_(host_hooks()), is_outermost_(hooks_ != nullptr && !has_left) {
  if (hooks_ == nullptr) return;
  next_ = std::chrono::steady_clock::now() + kInterval;
  if (!is_outermost_) return;
  has_left = true;
  if (hooks_->leave != nullptr) state_ = hooks_->leave();
}

LongWork::~LongWork() {
  if (!is_outermost_) return;
  has_left = false;
  if (hooks_->enter != nullptr) hooks_->enter(state_);
}

bool LongWork::should_stop() {
  if (hooks_ == nullptr || hooks_->should_stop == nullptr) return false;
  const auto now = std::chrono::steady_clock::now();
  if (now < next_) return false;
  next_ = now + kInterval;
  // The host may run its signal handlers, and they may call Hotfuse.
  has_left = false;
  const bool answer = hooks_->should_stop();
  has_left = true;
  return answer;
}

void LongWork::check() {
  if (should_stop()) fail(ErrorKind::Stopped, "{}", kStopped);
}

}  // namespace hotfuse
