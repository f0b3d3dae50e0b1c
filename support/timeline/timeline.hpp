// How any layer tells a profiler what it is doing. With none listening, each of these costs one
// load and a branch. None throws, and none may be called under the lock of the options.
#pragma once

#include <atomic>
#include <cstdint>
#include <span>
#include <string_view>

#include "support/hash.hpp"
#include "support/timeline/vocabulary.hpp"

namespace hotfuse::timeline {

/// Stands for a kernel, a function or a range. 0 is none.
using Id = std::uint64_t;

/// Of the kernel with this cache key.
inline Id id_of(const Digest& key) { return key.high; }

/// Of something that has no key. It gets this name and line.
Id named(std::string_view name, std::string_view file = {}, std::uint32_t line = 0) noexcept;

/// Nanoseconds on the monotonic clock, which all processes share.
std::int64_t now() noexcept;

namespace detail {
enum class State : std::uint8_t { Off, On, Unsettled };
inline constinit std::atomic<State> state{State::Unsettled};
bool settle() noexcept;
}  // namespace detail

inline bool is_on() noexcept {
  if (detail::state.load(std::memory_order_relaxed) == detail::State::Off) [[likely]] {
    return false;
  }
  return detail::settle();
}

/// Grows whenever a listener joins, who must then be told the notes again.
std::uint64_t generation() noexcept;

/// This thread is in `phase` while one lives, but for the spans inside it. With an id, a span of
/// Call is a step of that function, and one of a phase that `is_launch` is a launch of that kernel.
class Span {
 public:
  explicit Span(Phase phase, Id id = 0, std::uint64_t bytes = 0) noexcept {
    if (is_on()) enter(phase, id, bytes);
  }
  Span(const Span&) = delete;
  Span& operator=(const Span&) = delete;
  ~Span() {
    if (facts_.begin != 0) leave();
  }

  struct Facts {
    std::int64_t begin = 0;
    Id id = 0;
    std::uint64_t bytes = 0;
    Phase phase = Phase::Outside;
    Phase outer = Phase::Outside;
  };

 private:
  void enter(Phase phase, Id id, std::uint64_t bytes) noexcept;
  void leave() const noexcept;

  Facts facts_;
};

/// What `work()` returns, as one span.
template <class Work>
decltype(auto) during(Phase phase, const Work& work) {
  const Span span(phase);
  return work();
}

/// A range that the user marks. Ranges need not nest, and may end on another thread.
std::uint64_t begin_range(Id id) noexcept;
/// Takes what `begin_range` returned, which is 0 if nobody listened. Any other number is ignored.
void end_range(std::uint64_t range) noexcept;

enum class Field : std::uint8_t { Name, Target, Source, Graph, Ir, Request };

/// The first note of each field stands, but there may be many of Source: a file, with its `line`.
void note(Id id, Field field, std::string_view text, std::uint32_t line = 0) noexcept;
/// Whether such a note would be kept, for text that is costly to make.
bool wants(Id id, Field field) noexcept;

void found(Id kernel, Level level) noexcept;

/// Why something was traced, missed the cache, or was left to the host. The text is copied.
struct Cause {
  Event event = Event::Trace;
  Reason reason = Reason::First;
  std::string_view subject;  ///< The name of the function, kernel or operation.
  Id kernel = 0;             ///< For a miss.
  std::string_view what;     ///< The argument or option that differed, without its values.
  std::string_view detail;   ///< A sentence, with them.
  std::string_view file;
  std::uint32_t line = 0;
};
void report(const Cause& cause) noexcept;

enum class Actor : std::uint8_t { Thread, Background, Compiler, Gpu };

struct Segment {
  std::int64_t begin = 0;
  std::int64_t end = 0;
  Phase phase = Phase::Outside;
};

/// One compile by a worker, or one launch on a GPU.
struct Work {
  Actor actor = Actor::Compiler;
  std::string_view place;  ///< Such as "cuda:0".
  Id id = 0;
  std::uint64_t bytes = 0;
  std::span<const Segment> segments;  ///< In order. There is at least one.
};
void add(const Work& work) noexcept;

/// Whether anyone keeps times, and so whether `Work` is worth measuring.
bool is_timed() noexcept;

/// Counts so much of the time that this thread has waited in its innermost span as `phase`.
void blame(Phase phase, std::int64_t nanoseconds) noexcept;

/// This thread is one of the library's own.
void enter_background() noexcept;

}  // namespace hotfuse::timeline
