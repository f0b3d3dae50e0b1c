#include "support/timeline/timeline.hpp"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <exception>
#include <mutex>
#include <utility>
#include <vector>

#include "support/log.hpp"
#include "support/process.hpp"
#include "support/timeline/listener.hpp"

namespace hotfuse::timeline {
namespace {

using detail::State;

struct Listeners {
  /// Under the lock.
  void publish() const { detail::state.store(all.empty() ? State::Off : State::On); }

  ForkSafeMutex mutex;
  std::vector<Listener*> all;
  std::uint64_t ranges = 0;
};

/// Held while the arranger runs, so that no other thread's first spans go unheard.
struct Arranging {
  std::mutex mutex;
};

constinit std::atomic<void (*)() noexcept> arranger{nullptr};
constinit std::atomic<std::uint64_t> joined{1};

constinit thread_local Thread this_thread;
constinit thread_local Phase this_phase = Phase::Outside;
constinit thread_local bool is_arranging = false;

// A child starts afresh, with listeners of its own.
[[gnu::constructor(102)]] void watch_forks() {
  pthread_atfork(nullptr, nullptr, [] {
    this_thread.number = 0;
    detail::state.store(State::Unsettled);
  });
}

Listeners& listeners() { return per_process<Listeners>(); }

const Thread& thread() {
  if (this_thread.number == 0) this_thread.number = gettid();
  return this_thread;
}

/// A profiler that runs out of memory loses an event, and the program goes on.
template <class Tell>
void tell_all(const Tell& tell) noexcept {
  if (!is_on()) return;
  try {
    Listeners& here = listeners();
    const std::lock_guard lock(here.mutex);
    for (Listener* listener : here.all) tell(*listener);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
  }
}

void arrange(bool only_if_unsettled) noexcept {
  if (is_arranging) return;
  is_arranging = true;
  try {
    const HeldWarnings warnings;
    const std::lock_guard arranging(per_process<Arranging>().mutex);
    if (!only_if_unsettled || detail::state.load() == State::Unsettled) {
      if (const auto call = arranger.load()) call();
      Listeners& here = listeners();
      const std::lock_guard lock(here.mutex);
      here.publish();
    }
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next event tries again.
  }
  is_arranging = false;
}

}  // namespace

bool detail::settle() noexcept {
  if (state.load(std::memory_order_relaxed) == State::Unsettled) arrange(true);
  return state.load(std::memory_order_relaxed) == State::On;
}

std::int64_t now() noexcept {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (time.tv_sec * 1'000'000'000) + time.tv_nsec;
}

std::uint64_t generation() noexcept { return joined.load(std::memory_order_relaxed); }

Id named(std::string_view name, std::string_view file, std::uint32_t line) noexcept {
  if (!is_on()) return 0;
  const Id id =
      hash_bytes(std::as_bytes(std::span(name)), hash_bytes(std::as_bytes(std::span(file)), line));
  tell_all([&](Listener& listener) {
    if (!listener.wants(id, Field::Name)) return;
    listener.note(id, Field::Name, name, 0);
    if (!file.empty()) listener.note(id, Field::Source, file, line);
  });
  return id;
}

void Span::enter(Phase phase, Id id, std::uint64_t bytes) noexcept {
  facts_ = {now(), id, bytes, phase, std::exchange(this_phase, phase)};
  tell_all([&](Listener& listener) { listener.enter(thread(), facts_); });
}

void Span::leave() const noexcept {
  const std::int64_t end = now();
  this_phase = facts_.outer;
  tell_all([&](Listener& listener) { listener.leave(thread(), facts_, end); });
}

std::uint64_t begin_range(Id id) noexcept {
  std::uint64_t range = 0;
  tell_all([&](Listener& listener) {
    if (range == 0) range = ++listeners().ranges + (std::uint64_t{fork_generation()} << 48);
    listener.begin_range(thread(), range, id);
  });
  return range;
}

void end_range(std::uint64_t range) noexcept {
  if (range != 0) tell_all([&](Listener& listener) { listener.end_range(range); });
}

void note(Id id, Field field, std::string_view text, std::uint32_t line) noexcept {
  tell_all([&](Listener& listener) {
    if (listener.wants(id, field)) listener.note(id, field, text, line);
  });
}

bool wants(Id id, Field field) noexcept {
  bool is_wanted = false;
  tell_all([&](const Listener& listener) { is_wanted |= listener.wants(id, field); });
  return is_wanted;
}

void found(Id kernel, Level level) noexcept {
  tell_all([&](Listener& listener) { listener.found(kernel, level); });
}

void report(const Cause& cause) noexcept {
  tell_all([&](Listener& listener) { listener.report(cause); });
}

void add(const Work& work) noexcept {
  tell_all([&](Listener& listener) { listener.add(work); });
}

bool is_timed() noexcept {
  bool is_kept = false;
  tell_all([&](const Listener& listener) { is_kept |= listener.keeps_times(); });
  return is_kept;
}

void blame(Phase phase, std::int64_t nanoseconds) noexcept {
  tell_all([&](Listener& listener) { listener.blame(thread(), phase, nanoseconds); });
}

void enter_background() noexcept { this_thread.actor = Actor::Background; }

void join(Listener& listener) {
  arrange(true);
  Listeners& here = listeners();
  const std::lock_guard lock(here.mutex);
  here.all.push_back(&listener);
  joined.fetch_add(1, std::memory_order_relaxed);
  if (!is_arranging) here.publish();
}

void part(Listener& listener) noexcept {
  Listeners& here = listeners();
  const std::lock_guard lock(here.mutex);
  if (std::erase(here.all, &listener) > 0 && !is_arranging) here.publish();
}

void between_events(const std::function<void()>& look) {
  const std::lock_guard lock(listeners().mutex);
  look();
}

void set_arranger(void (*arrange)() noexcept) noexcept {
  arranger.store(arrange);
  detail::state.store(State::Unsettled);
}

void rearrange() noexcept { arrange(false); }

}  // namespace hotfuse::timeline
