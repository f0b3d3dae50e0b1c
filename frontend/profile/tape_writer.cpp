#include "frontend/profile/tape_writer.hpp"

#include <fmt/format.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "support/counters.hpp"

namespace hotfuse::profile::tape {
namespace {

using timeline::Actor;
using timeline::Field;

/// So many of the host's threads get a lane of their own.
constexpr std::size_t kOwnLanes = 256;

/// A longer note is cut, or if it would then be useless, dropped.
constexpr std::size_t kLongestNote = std::size_t{1} << 20;
constexpr std::size_t kLongestName = 4096;

Name name_of(std::string_view text) {
  Name name{};
  text.copy(name.data(), name.size() - 1);
  return name;
}

std::string name_of(const timeline::Thread& thread) {
  if (thread.number == getpid()) return "main";
  std::array<char, 16> name{};
  prctl(PR_GET_NAME, name.data());
  return fmt::format("{} {}", name.data(), thread.number);
}

std::uint64_t hash_of(std::string_view text, std::uint64_t seed) {
  return hash_bytes(std::as_bytes(std::span(text)), seed);
}

std::uint64_t note_key(Id id, Field field) { return id + static_cast<std::uint64_t>(field); }

bool is_long(Field field) { return field >= Field::Graph; }

std::uint64_t token_of(const timeline::Span::Facts& span) {
  return reinterpret_cast<std::uintptr_t>(&span);
}

Time& time_in(Lane& lane, Phase phase) { return lane.times[static_cast<std::size_t>(phase)]; }

void turn(Lane& lane, Phase phase, std::int64_t moment) {
  if (moment > lane.since) {
    time_in(lane, lane.open).nanoseconds += moment - std::exchange(lane.since, moment);
  }
  lane.open = phase;
}

}  // namespace

Writer::Writer(const std::string& folder) : memory_(folder), before_(stats()) {
  Header& header = memory_.header();
  header.pid = getpid();
  header.name = name_of(program_invocation_short_name);
  header.begin = timeline::now();
  timeline::join(*this);
}

void Writer::stop() noexcept {
  timeline::part(*this);
  Header& header = memory_.header();
  if (header.end != 0) return;
  header.counts = stats() - before_;
  header.end = timeline::now();
}

std::string Writer::copy() const {
  std::string tape;
  timeline::between_events([&] {
    tape = memory_.bytes();
    Header header = memory_.header();
    if (header.end != 0) return;
    header.counts = stats() - before_;
    header.end = timeline::now();
    tape.replace(0, sizeof header, reinterpret_cast<const char*>(&header), sizeof header);
  });
  return tape;
}

Lane* Writer::new_lane(Actor actor, std::string_view name) {
  lanes_.reserve(lanes_.size() + 1);
  Lane* lane =
      memory_.append(budgets_.lanes, Lane{.since = memory_.header().begin,
                                          .name = name_of(name),
                                          .number = static_cast<std::uint32_t>(lanes_.size()),
                                          .actor = actor});
  if (lane != nullptr) lanes_.push_back(lane);
  return lane;
}

/// Threads and workers come and go without end, so they take turns on lanes of one name.
Lane* Writer::free_lane(Actor actor, std::string_view name, std::int64_t moment) {
  const auto found = std::ranges::find_if(lanes_, [&](const Lane* lane) {
    return lane->actor == actor && lane->name.data() == name && lane->open == Phase::Outside &&
           lane->since <= moment;
  });
  return found != lanes_.end() ? *found : new_lane(actor, name);
}

Writer::Seat Writer::seat_of(const Thread& thread) {
  if (const auto found = seats_.find(thread.number); found != seats_.end()) return found->second;
  const bool is_hosts = thread.actor == Actor::Thread;
  Seat seat{.is_lent = !is_hosts || own_lanes_ == kOwnLanes};
  if (seat.is_lent) {
    seat.lane = free_lane(thread.actor, is_hosts ? "more threads" : "background", timeline::now());
  } else {
    seat.lane = new_lane(thread.actor, name_of(thread));
    ++own_lanes_;
  }
  if (seat.lane != nullptr) seats_.emplace(thread.number, seat);
  return seat;
}

void Writer::enter(const Thread& thread, const Facts& span) {
  Lane* lane = seat_of(thread).lane;
  if (lane == nullptr) return;
  turn(*lane, span.phase, span.begin);
  lane->counts = thread_stats();
  if (span.phase == Phase::Call) open_step(*lane, token_of(span), span.id, false, lane->since);
  ++time_in(*lane, span.phase).spans;
}

void Writer::leave(const Thread& thread, const Facts& span, std::int64_t end) {
  Header& header = memory_.header();
  header.counts = stats() - before_;
  const std::int64_t begin = std::max(span.begin, header.begin);
  end = std::max(end, begin);
  if (timeline::is_launch(span.phase)) add_launch(span.id, span.phase, end - begin, span.bytes);
  const auto [lane, is_lent] = seat_of(thread);
  if (lane == nullptr) return;
  turn(*lane, span.outer, end);
  lane->counts = thread_stats();
  if (is_lent && span.outer == Phase::Outside) seats_.erase(thread.number);
  bool is_steady = timeline::is_steady(span.phase) || span.phase == Phase::Interpret;
  if (span.phase == Phase::Call) {
    close_step(token_of(span), false, end, is_steady);
    is_steady |= budgets_.steady_spans >= sizeof(Tag) + sizeof(Span);
  }
  add_span(is_steady ? budgets_.steady_spans : budgets_.other_spans,
           {begin, end, span.id, lane->number, span.phase});
}

void Writer::begin_range(const Thread& thread, std::uint64_t range, Id id) {
  const auto [lane, is_lent] = seat_of(thread);
  if (lane == nullptr) return;
  open_step(*lane, range, id, true, timeline::now());
  if (is_lent && lane->open == Phase::Outside) seats_.erase(thread.number);
}

void Writer::end_range(std::uint64_t range) {
  const std::int64_t end = timeline::now();
  bool is_steady = false;
  if (const OpenStep* step = close_step(range, true, end, is_steady)) {
    add_span(budgets_.ranges, {step->begin, end, step->series, step->lane, Phase::Outside});
  }
}

void Writer::open_step(const Lane& lane, std::uint64_t token, Id id, bool is_range,
                       std::int64_t begin) {
  Series* series = series_of(id, is_range);
  if (series == nullptr) return;
  const OpenStep step{.token = token,
                      .series = series->id,
                      .begin = begin,
                      .times = lane.times_at(begin),
                      .counts = is_range ? stats() - before_ : lane.counts,
                      .lane = lane.number,
                      .is_range = is_range,
                      .is_first = !series->has_begun};
  const auto free = std::ranges::find(open_steps_, std::uint64_t{0}, &OpenStep::token);
  if (free != open_steps_.end()) {
    **free = step;
  } else if (OpenStep* added = memory_.append(budgets_.open_steps, step)) {
    open_steps_.push_back(added);
  } else {
    return;
  }
  series->has_begun = true;
}

const OpenStep* Writer::close_step(std::uint64_t token, bool is_range, std::int64_t end,
                                   bool& is_steady) {
  for (OpenStep* step : open_steps_) {
    if (step->token != token || step->is_range != is_range) continue;
    step->token = 0;
    is_steady =
        series_of(step->series, is_range)->add(*step, *lanes_[step->lane], end, stats() - before_);
    return step;
  }
  return nullptr;
}

Id Writer::overflow(std::string_view name) {
  const Id id = hash_of(name, 1);
  if (notes_.insert(note_key(id, Field::Name)).second) {
    memory_.append(budgets_.overflow, Note{.id = id}, {name});
  }
  return id;
}

Series* Writer::series_of(Id id, bool is_range) {
  auto& known = series_[is_range ? 1 : 0];
  std::size_t* budget = &budgets_.series;
  if (const auto found = known.find(id); found != known.end()) return found->second;
  if (*budget < sizeof(Tag) + sizeof(Series)) {
    id = overflow(is_range ? "(more ranges)" : "(more functions)");
    if (const auto found = known.find(id); found != known.end()) return found->second;
    budget = &budgets_.overflow;
  }
  const auto fresh = std::make_unique<Series>();
  fresh->id = id;
  fresh->is_range = is_range;
  Series* series = memory_.append(*budget, *fresh);
  if (series != nullptr) known.emplace(id, series);
  return series;
}

Kernel* Writer::kernel_of(Id id) {
  std::size_t* budget = &budgets_.kernels;
  if (const auto found = kernels_.find(id); found != kernels_.end()) return found->second;
  if (*budget < sizeof(Tag) + sizeof(Kernel)) {
    id = overflow("(more kernels)");
    if (const auto found = kernels_.find(id); found != kernels_.end()) return found->second;
    budget = &budgets_.overflow;
  }
  Kernel* kernel = memory_.append(*budget, Kernel{.id = id});
  if (kernel != nullptr) kernels_.emplace(id, kernel);
  return kernel;
}

void Writer::add_launch(Id id, Phase phase, std::int64_t nanoseconds, std::uint64_t bytes) {
  Kernel* kernel = id == 0 ? nullptr : kernel_of(id);
  if (kernel == nullptr) return;
  kernel->launched_as = phase;
  Runs& runs = phase == Phase::Interpret ? kernel->interpreted : kernel->compiled;
  ++runs.launches;
  runs.nanoseconds += nanoseconds;
  runs.bytes += bytes;
}

void Writer::add_span(std::size_t& budget, const Span& span) {
  if (memory_.append(budget, span) == nullptr) ++memory_.header().dropped_spans;
}

bool Writer::wants(Id id, Field field) const {
  return (is_long(field) ? budgets_.long_notes : budgets_.short_notes) >=
             (is_long(field) ? kLongestNote : kLongestName) + sizeof(Tag) + sizeof(Note) &&
         !notes_.contains(note_key(id, field));
}

void Writer::note(Id id, Field field, std::string_view text, std::uint32_t line) {
  const std::uint64_t key = field == Field::Source ? hash_of(text, id + line) : note_key(id, field);
  if (!wants(id, field) || !notes_.insert(key).second) return;
  if (field == Field::Request && text.size() > kLongestNote) return;
  memory_.append(is_long(field) ? budgets_.long_notes : budgets_.short_notes, Note{id, line, field},
                 {text.substr(0, is_long(field) ? kLongestNote : kLongestName)});
}

void Writer::found(Id kernel, timeline::Level level) {
  if (Kernel* record = kernel_of(kernel)) record->level = std::max(record->level, level);
}

void Writer::report(const timeline::Cause& cause) {
  std::uint64_t key = (std::uint64_t{cause.line} << 16) |
                      (static_cast<unsigned>(cause.event) << 8) |
                      static_cast<unsigned>(cause.reason);
  for (const std::string_view text : {cause.subject, cause.what, cause.file}) {
    key = hash_of(text, key);
  }
  if (const auto found = causes_.find(key); found != causes_.end()) {
    ++found->second->count;
    return;
  }
  std::array texts{cause.subject, cause.what, cause.detail, cause.file};
  Cause record{1, timeline::now(), cause.kernel, {}, cause.line, cause.event, cause.reason};
  for (std::size_t i = 0; i < texts.size(); ++i) {
    texts[i] = texts[i].substr(0, kLongestName);
    record.sizes[i] = static_cast<std::uint32_t>(texts[i].size());
  }
  if (Cause* added =
          memory_.append(budgets_.causes, record, {texts[0], texts[1], texts[2], texts[3]})) {
    causes_.emplace(key, added);
  }
}

void Writer::add(const timeline::Work& work) {
  const std::int64_t begin = work.segments.front().begin;
  const std::int64_t end = work.segments.back().end;
  if (end <= memory_.header().begin) return;
  if (work.actor == Actor::Gpu) {
    add_launch(work.id, work.segments.front().phase, end - begin, work.bytes);
  } else if (Kernel* kernel = kernel_of(work.id)) {
    ++kernel->compiles;
    kernel->compile_nanoseconds += end - begin;
    kernel->level = timeline::Level::Compiled;
    for (const timeline::Segment& segment : work.segments) {
      if (segment.phase >= Phase::Llvm && segment.phase <= Phase::Hiprtc) {
        kernel->compiler = segment.phase;
      }
    }
  }
  Lane* lane = free_lane(work.actor, work.place, std::max(begin, memory_.header().begin));
  if (lane == nullptr) return;
  lane->since = end;
  for (const timeline::Segment& segment : work.segments) {
    add_span(work.actor == Actor::Gpu ? budgets_.steady_spans : budgets_.other_spans,
             {segment.begin, segment.end, work.id, lane->number, segment.phase});
  }
}

void Writer::blame(const Thread& thread, Phase phase, std::int64_t nanoseconds) {
  const auto found = seats_.find(thread.number);
  if (found == seats_.end()) return;
  Lane& lane = *found->second.lane;
  turn(lane, lane.open, timeline::now());
  nanoseconds = std::min(nanoseconds, time_in(lane, lane.open).nanoseconds);
  time_in(lane, lane.open).nanoseconds -= nanoseconds;
  time_in(lane, phase).nanoseconds += nanoseconds;
  ++time_in(lane, phase).spans;
}

}  // namespace hotfuse::profile::tape
