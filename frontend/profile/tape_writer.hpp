// The listener that records the timeline on a tape.
#pragma once

#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "frontend/profile/tape_memory.hpp"
#include "support/timeline/listener.hpp"

namespace hotfuse::profile::tape {

/// Each kind of record has a budget. Past it a span is dropped and its time still counts, and new
/// kernels, functions and ranges are each added up under one name.
class Writer final : public timeline::Listener {
 public:
  /// Starts at once. `folder` is as for `Memory`.
  explicit Writer(const std::string& folder = {});
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;
  ~Writer() override { timeline::part(*this); }

  void stop() noexcept;

  [[nodiscard]] std::int64_t begin() const { return memory_.header().begin; }

  /// The tape as it is now, with that as its end if it has not stopped.
  [[nodiscard]] std::string copy() const;

 private:
  using Facts = timeline::Span::Facts;
  using Thread = timeline::Thread;

  /// In bytes. Together they are below kMaxBytes.
  struct Budgets {
    std::size_t steady_spans = 120'000 * (sizeof(Tag) + sizeof(Span));
    std::size_t other_spans = 50'000 * (sizeof(Tag) + sizeof(Span));
    std::size_t ranges = 30'000 * (sizeof(Tag) + sizeof(Span));
    std::size_t lanes = 512 * (sizeof(Tag) + sizeof(Lane));
    std::size_t open_steps = 512 * (sizeof(Tag) + sizeof(OpenStep));
    std::size_t series = 256 * (sizeof(Tag) + sizeof(Series));
    std::size_t kernels = 10'000 * (sizeof(Tag) + sizeof(Kernel));
    std::size_t short_notes = std::size_t{4} << 20;
    std::size_t long_notes = std::size_t{24} << 20;
    std::size_t causes = std::size_t{2} << 20;
    std::size_t overflow = std::size_t{1} << 20;
  };

  /// A thread's lane. One that is lent goes back when the thread leaves Hotfuse.
  struct Seat {
    Lane* lane = nullptr;
    bool is_lent = false;
  };

  void enter(const Thread& thread, const Facts& span) override;
  void leave(const Thread& thread, const Facts& span, std::int64_t end) override;
  void begin_range(const Thread& thread, std::uint64_t range, Id id) override;
  void end_range(std::uint64_t range) override;
  void note(Id id, timeline::Field field, std::string_view text, std::uint32_t line) override;
  [[nodiscard]] bool wants(Id id, timeline::Field field) const override;
  void found(Id kernel, timeline::Level level) override;
  void report(const timeline::Cause& cause) override;
  [[nodiscard]] bool keeps_times() const override { return true; }
  void add(const timeline::Work& work) override;
  void blame(const Thread& thread, Phase phase, std::int64_t nanoseconds) override;

  Seat seat_of(const Thread& thread);
  Lane* new_lane(timeline::Actor actor, std::string_view name);
  Lane* free_lane(timeline::Actor actor, std::string_view name, std::int64_t moment);
  void open_step(const Lane& lane, std::uint64_t token, Id id, bool is_range, std::int64_t begin);
  /// Returns it, or null if it is not open. `is_steady` says how it went.
  const OpenStep* close_step(std::uint64_t token, bool is_range, std::int64_t end, bool& is_steady);
  Series* series_of(Id id, bool is_range);
  Kernel* kernel_of(Id id);
  void add_launch(Id id, Phase phase, std::int64_t nanoseconds, std::uint64_t bytes);
  void add_span(std::size_t& budget, const Span& span);
  Id overflow(std::string_view name);

  Memory memory_;
  Budgets budgets_;
  Stats before_;
  std::vector<Lane*> lanes_;
  std::size_t own_lanes_ = 0;
  std::unordered_map<std::int64_t, Seat> seats_;
  std::vector<OpenStep*> open_steps_;
  std::array<std::unordered_map<Id, Series*>, 2> series_;  ///< Of functions, and of ranges.
  std::unordered_map<Id, Kernel*> kernels_;
  std::unordered_map<std::uint64_t, Cause*> causes_;
  std::unordered_set<std::uint64_t> notes_;
};

}  // namespace hotfuse::profile::tape
