#include "runtime/gpu/sharing.hpp"

#include "support/error.hpp"

namespace hotfuse::runtime::gpu {

Handle Sharing::spare_event() {
  if (spare_events_.empty()) spare_events_.push_back(driver_.make_event(false));
  return spare_events_.back();
}

// A wait refers to the event as it is recorded now, so the event is free again at once.
void Sharing::order(Handle earlier, Handle later) {
  if (earlier == later) return;
  const Driver::Scope scope(driver_);
  // An event would draw our stream into the capture, and the work of every thread with it.
  if (driver_.is_capturing(earlier == driver_.stream() ? later : earlier)) {
    fail(ErrorKind::State,
         "{}: the stream is being captured into a graph, which would keep the addresses of memory "
         "that Hotfuse reuses; make this call outside the capture",
         to_string(driver_.device()));
  }
  const std::lock_guard lock(mutex_);
  Handle event = spare_event();
  driver_.record(event, earlier);
  driver_.make_wait(later, event);
}

std::shared_ptr<const void> Sharing::hold(std::shared_ptr<const void> owner) {
  collect();
  if (owner.use_count() == 0) return nullptr;
  return {this, [this, owner = std::move(owner)](const void*) { retire(owner); }};
}

void Sharing::retire(const std::shared_ptr<const void>& owner) noexcept {
  driver_.clean_up([&] {
    if (driver_.is_idle()) return;
    const std::lock_guard lock(mutex_);
    driver_.record(spare_event(), driver_.stream());
    retired_.push_back({spare_events_.back(), owner});
    spare_events_.pop_back();
    has_retired_ = true;
  });
}

void Sharing::collect(bool waits) noexcept {
  if (!has_retired_) return;
  std::vector<std::shared_ptr<const void>> owners;
  driver_.clean_up([&] {
    if (waits) driver_.synchronize();
    const std::lock_guard lock(mutex_);
    for (; !retired_.empty() && driver_.has_happened(retired_.front().done); retired_.pop_front()) {
      owners.push_back(retired_.front().owner);
      spare_events_.push_back(retired_.front().done);
    }
    has_retired_ = !retired_.empty();
  });
}

}  // namespace hotfuse::runtime::gpu
