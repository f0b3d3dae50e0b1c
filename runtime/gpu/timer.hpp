// Times a GPU's work for a profiler, between two events on its stream. They are read later, so
// timing makes nothing wait.
#pragma once

#include <deque>
#include <exception>
#include <mutex>
#include <vector>

#include "runtime/gpu/driver.hpp"
#include "runtime/labels.hpp"

namespace hotfuse::runtime::gpu {

class Timer {
  struct Pending {
    Handle start = nullptr;
    Handle stop = nullptr;
    timeline::Phase phase = timeline::Phase::Launch;
    Label label;
    std::int64_t queued = 0;
  };

 public:
  /// A span on this thread, and one launch on the GPU: all that is queued while it lives, unless it
  /// ends by an exception. It is made inside a Driver::Scope.
  class Launch {
   public:
    Launch(Timer& timer, timeline::Phase phase, Label label) : timer_(timer), span_(phase) {
      if (label.id != 0) pending_ = timer.start(phase, label);
    }
    Launch(const Launch&) = delete;
    Launch& operator=(const Launch&) = delete;
    ~Launch() {
      if (pending_.start != nullptr) timer_.stop(pending_, std::uncaught_exceptions() == thrown_);
    }

   private:
    Timer& timer_;
    timeline::Span span_;
    Pending pending_;
    int thrown_ = timeline::is_on() ? std::uncaught_exceptions() : 0;
  };

  explicit Timer(Driver& driver) : driver_(driver) {}

  /// Waits for what is being timed, and tells the profiler.
  void finish() noexcept;

 private:
  Pending start(timeline::Phase phase, Label label);
  void stop(const Pending& pending, bool counts) noexcept;
  /// Under the lock. Waits for all but the last `spared`, and takes those too if they are over.
  void collect(std::size_t spared);

  Driver& driver_;
  std::mutex mutex_;
  std::deque<Pending> pending_;
  std::vector<Handle> spare_;
  std::int64_t busy_until_ = 0;
};

}  // namespace hotfuse::runtime::gpu
