#include "frontend/profile/tape_reader.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <deque>
#include <map>
#include <tuple>
#include <unordered_map>

#include "frontend/profile/tape.hpp"

namespace hotfuse::profile::tape {
namespace {

using timeline::Actor;
using timeline::Field;

double seconds(std::int64_t nanoseconds) { return static_cast<double>(nanoseconds) / 1e9; }

std::string text_of(const Name& name) { return {name.data(), strnlen(name.data(), name.size())}; }

std::string hex(Id id) { return fmt::format("{:016x}", id); }

bool is_phase(Phase phase) { return static_cast<std::size_t>(phase) < timeline::kPhases; }

/// Eighteen years. A longer time is damage, and a few of these can be added without overflow.
constexpr std::int64_t kLongest = std::int64_t{1} << 59;

bool are_times(std::initializer_list<std::int64_t> times) {
  return std::ranges::all_of(times, [](std::int64_t t) { return t >= -kLongest && t <= kLongest; });
}

bool is_sound(const Times& times) {
  return std::ranges::all_of(times, [](const Time& time) { return are_times({time.nanoseconds}); });
}

/// It looks at the byte, since reading a bool that holds anything else is undefined.
bool is_sound(const bool& flag) { return *reinterpret_cast<const unsigned char*>(&flag) <= 1; }

bool is_sound(const Lane& lane) {
  return is_phase(lane.open) && is_sound(lane.times) && are_times({lane.since});
}

bool is_sound(const Series& series) {
  const auto has_times = [](const Bucket& bucket) {
    return are_times({bucket.begin, bucket.nanoseconds, bucket.least, bucket.most});
  };
  return is_sound(series.is_range) && is_sound(series.until_first) &&
         is_sound(series.first.times) && is_sound(series.later.times) &&
         is_sound(series.steady.times) && series.bucket_count <= Series::kBuckets &&
         std::ranges::all_of(series.buckets, has_times);
}

bool is_sound(const OpenStep& step) {
  return is_sound(step.is_range) && is_sound(step.is_first) && is_sound(step.times) &&
         are_times({step.begin});
}

bool is_sound(const Kernel& kernel) {
  return are_times(
      {kernel.compiled.nanoseconds, kernel.interpreted.nanoseconds, kernel.compile_nanoseconds});
}

bool is_sound(const Span& span) { return are_times({span.begin, span.end}); }

/// Moves the front of `bytes` into `record`.
template <class Record>
bool take(std::string_view& bytes, Record& record) {
  if (bytes.size() < sizeof record) return false;
  std::memcpy(static_cast<void*>(&record), bytes.data(), sizeof record);
  bytes.remove_prefix(sizeof record);
  return true;
}

struct Notes {
  std::map<Field, std::string_view> texts;
  std::vector<SourceLine> sources;
};

/// A tape's records, by kind.
struct Records {
  /// False if it is damaged.
  bool add(Kind kind, std::string_view bytes) {
    const auto anywhere = [](const auto& /*record*/) { return true; };
    const auto keep = [&]<class Record>(std::deque<Record>& all, const auto& fits) {
      if (take(bytes, all.emplace_back()) && is_sound(all.back()) && fits(all.back())) return true;
      all.pop_back();
      return false;
    };
    switch (kind) {
      case Kind::Lane:
        return keep(lanes, [&](const Lane& lane) { return lane.number + 1 == lanes.size(); });
      case Kind::Series:
        return keep(series, anywhere);
      case Kind::OpenStep:
        return keep(open_steps, anywhere);
      case Kind::Kernel:
        return keep(kernels, anywhere);
      case Kind::Span:
        return keep(spans, [&](const Span& span) { return span.lane < lanes.size(); });
      case Kind::Note:
        return add_note(bytes);
      case Kind::Cause:
        return add_cause(bytes);
    }
    return false;
  }

  bool add_note(std::string_view bytes) {
    Note note;
    if (!take(bytes, note)) return false;
    if (note.field == Field::Source) {
      notes[note.id].sources.push_back({std::string(bytes), note.line});
    } else {
      notes[note.id].texts[note.field] = bytes;
    }
    return true;
  }

  bool add_cause(std::string_view bytes) {
    Cause cause;
    if (!take(bytes, cause) || !are_times({cause.first_at})) return false;
    auto& texts = causes.emplace_back(cause, std::array<std::string, 4>()).second;
    for (std::size_t i = 0; i < texts.size(); ++i) {
      texts[i] = bytes.substr(0, cause.sizes[i]);
      bytes.remove_prefix(texts[i].size());
    }
    return true;
  }

  [[nodiscard]] std::int64_t not_before_last(std::int64_t moment) const {
    for (const Lane& lane : lanes) moment = std::max(moment, lane.since);
    return moment;
  }

  /// Ends the spans and the steps that were under way.
  void close(std::int64_t end, const Stats& counts) {
    for (const Lane& lane : lanes) {
      if (lane.open == Phase::Outside || lane.since >= end) continue;
      spans.push_back({lane.since, end, 0, lane.number, lane.open});
    }
    for (const OpenStep& step : open_steps) {
      const auto owner = std::ranges::find_if(series, [&](const Series& each) {
        return each.id == step.series && each.is_range == step.is_range;
      });
      if (step.token == 0 || step.lane >= lanes.size() || owner == series.end()) continue;
      // A part of a later step would pass for a quick one.
      if (step.is_first && owner->first.count == 0) owner->add(step, lanes[step.lane], end, counts);
      spans.push_back(
          {step.begin, end, step.series, step.lane, step.is_range ? Phase::Outside : Phase::Call});
    }
  }

  std::deque<Lane> lanes;
  std::deque<Series> series;
  std::deque<OpenStep> open_steps;
  std::deque<Kernel> kernels;
  std::deque<Span> spans;
  std::vector<std::pair<Cause, std::array<std::string, 4>>> causes;
  std::unordered_map<Id, Notes> notes;
};

/// `outside` is time that the tape did not see.
Breakdown breakdown_of(Times times, std::int64_t outside = 0) {
  times[static_cast<std::size_t>(Phase::Outside)].nanoseconds += outside;
  Breakdown breakdown;
  for (std::size_t i = 0; i < times.size(); ++i) {
    if (times[i].nanoseconds == 0 && times[i].spans == 0) continue;
    breakdown.phases.push_back({std::string(timeline::name(static_cast<Phase>(i))),
                                seconds(times[i].nanoseconds), times[i].spans});
    breakdown.seconds += breakdown.phases.back().seconds;
  }
  return breakdown;
}

profile::Runs runs_of(const Runs& runs) {
  return {runs.launches, seconds(runs.nanoseconds), runs.bytes};
}

std::string_view level_of(const Kernel& kernel) {
  if (kernel.launched_as == Phase::Copy || kernel.launched_as == Phase::Library) {
    return timeline::name(kernel.launched_as);
  }
  const bool was_loaded = kernel.level == timeline::Level::None && kernel.compiled.launches > 0;
  return was_loaded ? "memory" : timeline::name(kernel.level);
}

class Reader {
 public:
  Reader(const Header& header, Records records, std::int64_t begin, std::int64_t end,
         std::optional<std::int64_t> closed)
      : header_(header),
        records_(std::move(records)),
        begin_(begin),
        end_(end),
        stopped_(header.end != 0 ? header.end
                                 : std::min(records_.not_before_last(closed.value_or(end)), end)) {
    records_.close(stopped_, header.counts);
  }

  Process read() && {
    process_.pid = header_.pid;
    process_.name = text_of(header_.name);
    process_.begin = moment(header_.begin);
    process_.counts = header_.counts;
    process_.dropped_spans = header_.dropped_spans;
    add_times(add_series());
    for (const Kernel& kernel : records_.kernels) add_kernel(kernel);
    for (auto& [cause, texts] : records_.causes) {
      process_.causes.push_back({std::string(timeline::name(cause.event)),
                                 std::move(texts[0]),
                                 cause.kernel == 0 ? "" : hex(cause.kernel),
                                 std::string(timeline::name(cause.reason)),
                                 std::move(texts[1]),
                                 std::move(texts[2]),
                                 {std::move(texts[3]), cause.line},
                                 cause.count,
                                 moment(cause.first_at)});
    }
    add_lanes();
    return std::move(process_);
  }

 private:
  [[nodiscard]] double moment(std::int64_t nanoseconds) const {
    return seconds(std::max<std::int64_t>(nanoseconds - begin_, 0));
  }

  std::string text(Id id, Field field) { return std::string(records_.notes[id].texts[field]); }

  profile::Series series_of(const Series& series) {
    const auto steps_of = [](const Steps& steps) {
      return profile::Steps{steps.count, breakdown_of(steps.times), steps.counts};
    };
    const std::vector<SourceLine>& sources = records_.notes[series.id].sources;
    profile::Series result{text(series.id, Field::Name),
                           sources.empty() ? SourceLine() : sources[0], steps_of(series.first),
                           steps_of(series.later), steps_of(series.steady)};
    std::uint64_t first = 0;
    for (const Bucket& bucket : std::span(series.buckets).first(series.bucket_count)) {
      result.buckets.push_back({first, bucket.count, moment(bucket.begin),
                                seconds(bucket.nanoseconds), seconds(bucket.least),
                                seconds(bucket.most)});
      first += bucket.count;
    }
    return result;
  }

  /// Returns the one whose first step gave the first result, if there is one.
  const Series* add_series() {
    std::vector<const Series*> calls;
    for (const Series& series : records_.series) {
      if (series.first.count == 0 || series.lane >= records_.lanes.size()) continue;
      if (series.is_range) {
        process_.ranges.push_back(series_of(series));
      } else {
        calls.push_back(&series);
      }
    }
    std::uint64_t most = 0;
    for (const Series* series : calls) {
      if (series->id != 0) most = std::max(most, series->later.count);
    }
    std::ranges::sort(calls, std::greater{}, [&](const Series* series) {
      double later = 0;
      for (const auto& time : series->later.times) later += seconds(time.nanoseconds);
      return std::tuple(series->id != 0, 2 * series->later.count >= most, later,
                        -series->buckets[0].begin);
    });
    for (const Series* series : calls) {
      if (series->id != 0) process_.functions.push_back(series_of(*series));
    }
    return calls.empty() ? nullptr : calls.front();
  }

  void add_times(const Series* main) {
    const std::int64_t before = std::max<std::int64_t>(header_.begin - begin_, 0);
    const auto& lanes = records_.lanes;
    auto own = std::ranges::find(lanes, Actor::Thread, &Lane::actor);
    if (main != nullptr) {
      process_.first_result = breakdown_of(main->until_first, before);
      own = lanes.begin() + main->lane;
    }
    process_.whole = own == lanes.end()
                         ? breakdown_of({}, end_ - begin_)
                         : breakdown_of(own->times_at(stopped_),
                                        before + std::max<std::int64_t>(end_ - stopped_, 0));
    const auto others = [&](Actor actor) {
      Times sum;
      for (auto lane = lanes.begin(); lane != lanes.end(); ++lane) {
        if (lane == own || lane->actor != actor) continue;
        const Times times = lane->times_at(stopped_);
        for (std::size_t i = 1; i < sum.size(); ++i) {
          sum[i].nanoseconds =
              std::clamp(sum[i].nanoseconds + times[i].nanoseconds, -kLongest, kLongest);
          sum[i].spans += times[i].spans;
        }
      }
      return breakdown_of(sum).phases;
    };
    process_.background = others(Actor::Background);
    process_.other_threads = others(Actor::Thread);
  }

  void add_kernel(const Kernel& kernel) {
    std::vector<SourceLine> sources = records_.notes[kernel.id].sources;
    const std::string name = text(kernel.id, Field::Name);
    places_[kernel.id] = static_cast<std::int32_t>(process_.kernels.size());
    process_.kernels.push_back(
        {.id = hex(kernel.id),
         .name = name.empty() ? hex(kernel.id) : name,
         .target = text(kernel.id, Field::Target),
         .level = std::string(level_of(kernel)),
         .compiler =
             std::string(kernel.compiler == Phase::Outside ? "" : timeline::name(kernel.compiler)),
         .compiles = kernel.compiles,
         .compile_seconds = seconds(kernel.compile_nanoseconds),
         .compiled = runs_of(kernel.compiled),
         .interpreted = runs_of(kernel.interpreted),
         .sources = std::move(sources),
         .graph = text(kernel.id, Field::Graph),
         .ir = text(kernel.id, Field::Ir),
         .request = text(kernel.id, Field::Request)});
  }

  std::uint32_t name_number(std::string_view name) {
    const auto [entry, is_new] = names_.try_emplace(name, process_.names.size());
    if (is_new) process_.names.emplace_back(name);
    return entry->second;
  }

  void add_lanes() {
    constexpr std::array kKinds{"thread", "background", "compiler", "gpu"};
    for (const Lane& lane : records_.lanes) {
      process_.lanes.push_back(
          {text_of(lane.name), kKinds[static_cast<std::size_t>(lane.actor) % kKinds.size()]});
    }
    std::ranges::sort(records_.spans, {}, [](const Span& span) {
      return std::tuple(span.begin, -span.end, span.phase);
    });
    for (const Span& span : records_.spans) {
      const std::string_view phase =
          span.phase == Phase::Outside ? "range" : timeline::name(span.phase);
      const bool is_named = span.phase <= Phase::Call || timeline::is_launch(span.phase);
      const std::string_view name = is_named ? records_.notes[span.id].texts[Field::Name] : "";
      const auto kernel = places_.find(span.id);
      process_.lanes[span.lane].spans.push_back(
          {moment(span.begin), moment(span.end) - moment(span.begin),
           name_number(name.empty() ? phase : name), name_number(phase),
           kernel == places_.end() || span.phase <= Phase::Call ? -1 : kernel->second});
    }
    std::erase_if(process_.lanes, [](const profile::Lane& lane) { return lane.spans.empty(); });
  }

  Header header_;
  Records records_;
  std::int64_t begin_;
  std::int64_t end_;
  std::int64_t stopped_;
  Process process_;
  std::unordered_map<Id, std::int32_t> places_;
  std::unordered_map<std::string_view, std::uint32_t> names_;
};

}  // namespace

std::optional<Process> read(std::string_view tape, std::int64_t begin, std::int64_t end,
                            std::optional<std::int64_t> closed) {
  Header header;
  if (!take(tape, header) || header.format != kFormat) return {};
  if (!are_times({header.begin})) header.begin = begin;
  if (!are_times({header.end})) header.end = 0;
  tape = tape.substr(0, header.bytes - sizeof header);
  Records records;
  for (Tag tag; take(tape, tag) && tag.bytes <= tape.size();) {
    if (!records.add(tag.kind, tape.substr(0, tag.bytes))) break;
    tape.remove_prefix(std::min<std::size_t>((tag.bytes + 7) / 8 * 8, tape.size()));
  }
  return Reader(header, std::move(records), begin, end, closed).read();
}

}  // namespace hotfuse::profile::tape
