// What a profiler implements in order to hear the timeline.
#pragma once

#include <functional>

#include "support/timeline/timeline.hpp"

namespace hotfuse::timeline {

struct Thread {
  std::int64_t number = 0;  ///< The system's.
  Actor actor = Actor::Thread;
};

/// Its calls come one at a time, on the thread concerned, and must not use the timeline. It may
/// hear the end of a span or a range that began before it joined.
class Listener {
 public:
  virtual ~Listener() = default;

  /// `span` has the same address in both.
  virtual void enter(const Thread& thread, const Span::Facts& span) = 0;
  virtual void leave(const Thread& thread, const Span::Facts& span, std::int64_t end) = 0;

  virtual void begin_range(const Thread& /*thread*/, std::uint64_t /*range*/, Id /*id*/) {}
  virtual void end_range(std::uint64_t /*range*/) {}
  virtual void note(Id /*id*/, Field /*field*/, std::string_view /*text*/, std::uint32_t /*line*/) {
  }
  [[nodiscard]] virtual bool wants(Id /*id*/, Field /*field*/) const { return false; }
  virtual void found(Id /*kernel*/, Level /*level*/) {}
  virtual void report(const Cause& /*cause*/) {}
  [[nodiscard]] virtual bool keeps_times() const { return false; }
  virtual void add(const Work& /*work*/) {}
  virtual void blame(const Thread& /*thread*/, Phase /*phase*/, std::int64_t /*nanoseconds*/) {}
};

/// A forked child has no listeners.
void join(Listener& listener);
/// Afterwards it is not called, on any thread. It need not have joined.
void part(Listener& listener) noexcept;

/// Runs `look` while no listener is being called.
void between_events(const std::function<void()>& look);

/// `arrange` starts and stops the listeners that the settings ask for. It is called before the
/// first event of a process, forked or not, and by `rearrange`.
void set_arranger(void (*arrange)() noexcept) noexcept;
void rearrange() noexcept;

}  // namespace hotfuse::timeline
