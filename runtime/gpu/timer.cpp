#include "runtime/gpu/timer.hpp"

#include <algorithm>
#include <cstdlib>

#include "runtime/gpu/devices.hpp"

namespace hotfuse::runtime::gpu {
namespace {

/// About what a driver lets the host run ahead by.
constexpr std::size_t kMostPending = 1024;

}  // namespace

Timer::Pending Timer::start(timeline::Phase phase, Label label) {
  if (!timeline::is_timed()) return {};
  const std::lock_guard lock(mutex_);
  // Later than the driver's handlers, so it runs while that still works.
  if (busy_until_ == 0) static_cast<void>(std::atexit(finish_timing));
  busy_until_ = std::max<std::int64_t>(busy_until_, 1);
  collect(kMostPending);
  while (spare_.size() < 2) spare_.push_back(driver_.make_event(true));
  driver_.record(spare_.back(), driver_.stream());
  const Pending pending{spare_.back(), spare_[spare_.size() - 2], phase, label, timeline::now()};
  spare_.resize(spare_.size() - 2);
  return pending;
}

void Timer::stop(const Pending& pending, bool counts) noexcept {
  driver_.clean_up([&] {
    const std::lock_guard lock(mutex_);
    if (!counts) {
      spare_.insert(spare_.end(), {pending.start, pending.stop});
      return;
    }
    driver_.record(pending.stop, driver_.stream());
    pending_.push_back(pending);
  });
}

void Timer::collect(std::size_t spared) {
  for (; !pending_.empty(); pending_.pop_front()) {
    const Pending& first = pending_.front();
    if (pending_.size() > spared) {
      const timeline::Span waiting(timeline::Phase::GpuWait);
      driver_.wait(first.stop);
    } else if (!driver_.has_happened(first.stop)) {
      return;
    }
    // Events give lengths and no moments. So it is drawn as early as it can have run.
    const std::int64_t begin = std::max(first.queued, busy_until_);
    busy_until_ =
        begin + static_cast<std::int64_t>(1e6 * driver_.milliseconds(first.start, first.stop));
    const timeline::Segment segment{begin, busy_until_, first.phase};
    timeline::add({timeline::Actor::Gpu,
                   to_string(driver_.device()),
                   first.label.id,
                   first.label.bytes,
                   {&segment, 1}});
    spare_.insert(spare_.end(), {first.start, first.stop});
  }
}

void Timer::finish() noexcept {
  const std::lock_guard lock(mutex_);
  if (!pending_.empty()) driver_.clean_up([&] { collect(0); });
}

}  // namespace hotfuse::runtime::gpu
