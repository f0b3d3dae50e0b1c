// A tape is what one process records: a header and then records, each after a `Tag`, in memory that
// may be a file. It is readable at every moment, so a process that is killed loses nothing. Only
// the build that wrote a tape reads it. Moments are those of `timeline::now`.
#pragma once

#include <array>
#include <cstdint>

#include "frontend/profile/counts.hpp"
#include "support/timeline/timeline.hpp"

namespace hotfuse::profile::tape {

using timeline::Id;
using timeline::Phase;

inline Stats operator-(Stats later, const Stats& earlier) {
  for (const auto& [name, member] : kCountFields) later.*member -= earlier.*member;
  return later;
}

struct Time {
  std::int64_t nanoseconds = 0;
  std::uint64_t spans = 0;
};
/// For each phase, without the spans inside it.
using Times = std::array<Time, timeline::kPhases>;

using Name = std::array<char, 48>;  ///< Ends with a null.

struct Header {
  std::uint64_t format = 0;  ///< `kFormat`.
  std::uint64_t bytes = 0;   ///< To the end of the last whole record.
  std::int64_t pid = 0;
  std::int64_t begin = 0;
  std::int64_t end = 0;  ///< 0 until the process has said so.
  std::uint64_t dropped_spans = 0;
  Stats counts;  ///< Since `begin`.
  Name name{};
};

enum class Kind : std::uint32_t { Lane, Series, OpenStep, Kernel, Span, Note, Cause };

struct Tag {
  Kind kind = Kind::Lane;
  std::uint32_t bytes = 0;  ///< Of the record and its text. The next tag is at a multiple of 8.
};

/// Lanes are numbered in the order of their records.
struct Lane {
  static constexpr Kind kKind = Kind::Lane;

  /// As they stand at `moment`.
  [[nodiscard]] Times times_at(std::int64_t moment) const {
    Times all = times;
    if (moment > since) all[static_cast<std::size_t>(open)].nanoseconds += moment - since;
    return all;
  }

  Times times;  ///< From the tape's beginning until `since`.
  std::int64_t since = 0;
  Stats counts;  ///< Its thread's `thread_stats`, at `since`.
  Name name{};
  std::uint32_t number = 0;
  timeline::Actor actor = timeline::Actor::Thread;
  Phase open = Phase::Outside;
};

struct Steps {
  std::uint64_t count = 0;
  Times times;
  Stats counts;
};

/// A step that has begun. The record is free for another when `token` is 0.
struct OpenStep {
  static constexpr Kind kKind = Kind::OpenStep;

  std::uint64_t token = 0;
  Id series = 0;
  std::int64_t begin = 0;
  Times times;   ///< Of its lane, at `begin`.
  Stats counts;  ///< Then. A call's are of its lane, and a range's of the header.
  std::uint32_t lane = 0;
  bool is_range = false;
  bool is_first = false;  ///< To begin. It is the one that traces, and another may overtake it.
};

struct Bucket {
  std::int64_t begin = 0;
  std::int64_t nanoseconds = 0;
  std::int64_t least = 0;
  std::int64_t most = 0;
  std::uint64_t count = 0;
};

/// The steps of a function or a range. That with id 0 has the calls outside jit.
struct Series {
  static constexpr Kind kKind = Kind::Series;
  static constexpr std::size_t kBuckets = 1024;
  /// So many steps at the start keep a bucket each. The rest share ever wider ones.
  static constexpr std::size_t kSingle = 256;

  /// Adds `step`, which ends at `end`, when the header has `counts`. Says whether it was steady.
  bool add(const OpenStep& step, const Lane& lane, std::int64_t end, const Stats& counts);

  Id id = 0;
  Steps first;
  Steps later;
  Steps steady;
  Times until_first;  ///< Of `lane`, when the first step ended.
  std::uint64_t width = 1;
  std::uint32_t lane = 0;
  std::uint32_t bucket_count = 0;
  bool is_range = false;
  bool has_begun = false;
  std::array<Bucket, kBuckets> buckets;

 private:
  void add_to_buckets(std::int64_t begin, std::int64_t nanoseconds);
};

struct Runs {
  std::uint64_t launches = 0;
  std::int64_t nanoseconds = 0;
  std::uint64_t bytes = 0;
};

struct Kernel {
  static constexpr Kind kKind = Kind::Kernel;

  Id id = 0;
  Runs compiled;
  Runs interpreted;
  std::uint64_t compiles = 0;
  std::int64_t compile_nanoseconds = 0;
  timeline::Level level = timeline::Level::None;
  Phase compiler = Phase::Outside;
  Phase launched_as = Phase::Outside;
};

struct Span {
  static constexpr Kind kKind = Kind::Span;

  std::int64_t begin = 0;
  std::int64_t end = 0;
  Id id = 0;
  std::uint32_t lane = 0;
  Phase phase = Phase::Outside;  ///< Outside, for a range.
};

/// Its text follows.
struct Note {
  static constexpr Kind kKind = Kind::Note;

  Id id = 0;
  std::uint32_t line = 0;
  timeline::Field field = timeline::Field::Name;
};

/// Its texts follow: the subject, what differed, the detail and the file.
struct Cause {
  static constexpr Kind kKind = Kind::Cause;

  std::uint64_t count = 0;
  std::int64_t first_at = 0;
  Id kernel = 0;
  std::array<std::uint32_t, 4> sizes{};
  std::uint32_t line = 0;
  timeline::Event event = timeline::Event::Trace;
  timeline::Reason reason = timeline::Reason::First;
};

/// Raise its last digits with any change to these records or to the timeline's vocabulary.
constexpr std::uint64_t kFormat = 0x68667461'70650002;

/// No tape is longer.
constexpr std::size_t kMaxBytes = std::size_t{64} << 20;

}  // namespace hotfuse::profile::tape
