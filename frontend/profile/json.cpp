// Each struct's fields are listed once, in a `fields` function that both the Writer and the Reader
// go through. Only this file includes nlohmann-json, which is slow to compile.
#include "frontend/profile/json.hpp"

#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>

#include "frontend/profile/advice.hpp"
#include "frontend/profile/figures.hpp"
#include "frontend/profile/wording.hpp"
#include "support/error.hpp"

namespace hotfuse::profile {
namespace {

using Json = nlohmann::json;

constexpr std::string_view kFormat = "hotfuse-profile";
constexpr std::uint64_t kVersion = 1;

/// Some thirty years. A longer time is damage, and would not fit as nanoseconds.
constexpr double kMaxSeconds = 1e9;

struct StoredLine : SourceLine {
  std::string text;
};

/// A lane's spans, a column for each field.
struct SpanColumns {
  std::vector<std::int64_t> begin_ns, duration_ns;
  std::vector<std::uint32_t> name, phase;
  std::vector<std::int32_t> kernel;
};

/// `Value` is T for the Reader, and const T for the Writer.
template <class Value, class T>
concept Is = std::is_same_v<std::remove_const_t<Value>, T>;

void fields(auto& field, Is<SourceLine> auto& x) { field("file", x.file)("line", x.line); }
void fields(auto& field, Is<StoredLine> auto& x) {
  field("file", x.file)("line", x.line)("text", x.text);
}
void fields(auto& field, Is<Stats> auto& x) {
  for (const auto& [name, member] : kCountFields) field(name, x.*member);
}
void fields(auto& field, Is<PhaseTime> auto& x) {
  field("phase", x.phase)("seconds", x.seconds)("spans", x.spans);
}
void fields(auto& field, Is<Breakdown> auto& x) { field("seconds", x.seconds)("phases", x.phases); }
void fields(auto& field, Is<Steps> auto& x) {
  field("count", x.count)("counts", x.counts);
  fields(field, x.time);
}
void fields(auto& field, Is<Bucket> auto& x) {
  field("first", x.first)("count", x.count)("begin", x.begin)("seconds", x.seconds);
  field("least", x.least)("most", x.most);
}
void fields(auto& field, Is<Series> auto& x) {
  field("name", x.name)("source", x.source)("buckets", x.buckets);
  field("first", x.first)("later", x.later)("steady", x.steady);
}
void fields(auto& field, Is<Runs> auto& x) {
  field("launches", x.launches)("seconds", x.seconds)("bytes", x.bytes);
}
void fields(auto& field, Is<Kernel> auto& x) {
  field("id", x.id)("name", x.name)("target", x.target)("level", x.level)("compiler", x.compiler);
  field("compiles", x.compiles)("compile_seconds", x.compile_seconds);
  field("compiled", x.compiled)("interpreted", x.interpreted);
  field("sources", x.sources)("graph", x.graph)("ir", x.ir);
}
void fields(auto& field, Is<Cause> auto& x) {
  field("event", x.event)("subject", x.subject)("kernel", x.kernel)("reason", x.reason);
  field("what", x.what)("detail", x.detail)("source", x.source)("count", x.count);
  field("first_at", x.first_at);
}
void fields(auto& field, Is<SpanColumns> auto& x) {
  field("begin_ns", x.begin_ns)("duration_ns", x.duration_ns);
  field("name", x.name)("phase", x.phase)("kernel", x.kernel);
}
void fields(auto& field, Is<Lane> auto& x) {
  field("name", x.name)("kind", x.kind)("spans", x.spans);
}
void fields(auto& field, Is<Process> auto& x) {
  field("pid", x.pid)("name", x.name)("begin", x.begin)("counts", x.counts);
  field("first_result", x.first_result)("whole", x.whole);
  field("background", x.background)("other_threads", x.other_threads);
  field("functions", x.functions)("ranges", x.ranges)("kernels", x.kernels)("causes", x.causes);
  field("names", x.names)("lanes", x.lanes)("dropped_spans", x.dropped_spans);
}
void fields(auto& field, Is<Trial::Compile> auto& x) {
  field("name", x.name)("seconds", x.seconds)("bytes", x.bytes)("error", x.error);
}
void fields(auto& field, Is<Trial> auto& x) {
  field("target", x.target)("compiler", x.compiler)("start_seconds", x.start_seconds);
  field("kernels", x.kernels);
}
void fields(auto& field, Is<Report> auto& x) {
  field("release", x.release)("command", x.command)("source", x.source)("cold", x.is_cold);
  field("exit_status", x.exit_status)("seconds", x.seconds)("processes", x.processes);
  field("lines", x.lines)("code", x.code)("trials", x.trials);
}

// These follow from the rest, so they are written for scripts and the page, and never read.
void fields(auto& field, const Summary& x) {
  field("counts", x.counts)("compile_seconds", x.compile_seconds);
  field("first_result_seconds", x.first_result_seconds);
  field("first_step_seconds", x.first_step_seconds)("steady_step_seconds", x.steady_step_seconds);
}
void fields(auto& field, const Advice& x) {
  field("kind", x.kind)("text", x.text)("command", x.command)("source", x.source);
}

class Writer {
 public:
  template <class T>
  Writer& operator()(std::string_view key, const T& value) {
    object[std::string(key)] = write(value);
    return *this;
  }

  Json object;

 private:
  template <class T>
  static Json write(const T& value) {
    if constexpr (std::is_same_v<T, double>) {
      // Clocks tell nanoseconds. Rounding also turns a difference of -1e-17 into 0.
      return std::max(0.0, std::round(value * 1e9) / 1e9);
    } else if constexpr (std::is_integral_v<T> || std::is_same_v<T, std::string> ||
                         std::is_same_v<T, decltype(Report::code)>) {
      return value;
    } else {
      Writer writer;
      fields(writer, value);
      return std::move(writer.object);
    }
  }

  template <class T>
  static Json write(const std::optional<T>& value) {
    return value ? write(*value) : Json();
  }

  template <class T>
  static Json write(const std::vector<T>& values) {
    Json::array_t array;
    array.reserve(values.size());
    for (const T& value : values) array.push_back(write(value));
    return Json(std::move(array));
  }

  static Json write(const std::vector<Span>& spans) {
    SpanColumns columns;
    for (const Span& span : spans) {
      columns.begin_ns.push_back(std::llround(span.begin * 1e9));
      columns.duration_ns.push_back(std::max(0LL, std::llround(span.seconds * 1e9)));
      columns.name.push_back(span.name);
      columns.phase.push_back(span.phase);
      columns.kernel.push_back(span.kernel);
    }
    return write(columns);
  }

  static Json write(const decltype(Report::lines)& lines) {
    std::vector<StoredLine> list;
    for (const auto& [place, text] : lines) list.push_back({{place.first, place.second}, text});
    return write(list);
  }
};

/// One value of the file, and the way to it.
class Reader {
 public:
  Reader(const Json& json, std::string_view file) : json_(json), key_(file) {}

  template <class T>
  Reader& operator()(std::string_view key, T& value) {
    expect(json_.is_object(), "an object");
    const auto found = json_.find(key);
    if (found == json_.end()) Reader(json_, this, key).refuse("is missing");
    Reader(*found, this, key).read(value);
    return *this;
  }

 private:
  Reader(const Json& json, const Reader* parent, std::string_view key, std::size_t index = 0)
      : json_(json), parent_(parent), key_(key), index_(index) {}

  [[noreturn]] void refuse(std::string_view fault) const {
    std::string path;
    const Reader* at = this;
    for (; at->parent_ != nullptr; at = at->parent_) {
      path.insert(0, at->key_.empty() ? fmt::format("[{}]", at->index_)
                                      : fmt::format(".{}", shortened(at->key_, 40)));
    }
    fail(ErrorKind::Value, "{}: the profile is damaged: {} {}", at->key_, path.substr(1), fault);
  }

  void expect(bool holds, std::string_view wanted) const {
    if (holds) return;
    const std::string found = json_.is_structured() ? fmt::format("an {}", json_.type_name())
                                                    : shortened(json_.dump(), 40);
    refuse(fmt::format("should be {}, but is {}", wanted, found));
  }

  template <class T>
  void read(T& value) {
    if constexpr (std::is_same_v<T, bool>) {
      expect(json_.is_boolean(), "true or false");
      value = json_.get<bool>();
    } else if constexpr (std::is_integral_v<T>) {
      // Some tools write every number with a point.
      using Limits = std::numeric_limits<T>;
      const double number = json_.is_number() ? json_.get<double>() : NAN;
      expect(number == std::floor(number) && number >= static_cast<double>(Limits::min()) &&
                 number < std::ldexp(1.0, Limits::digits),
             std::is_signed_v<T> ? "a whole number" : "a count");
      value = json_.get<T>();
    } else if constexpr (std::is_same_v<T, double>) {
      value = json_.is_number() ? json_.get<double>() : NAN;
      expect(value >= 0 && value < kMaxSeconds, "a number of seconds");
    } else if constexpr (std::is_same_v<T, std::string>) {
      expect(json_.is_string(), "a string");
      value = json_.get<std::string>();
    } else {
      fields(*this, value);
      if constexpr (std::is_same_v<T, Process>) check_spans(value);
    }
  }

  template <class T>
  void read(std::optional<T>& value) {
    if (!json_.is_null()) read(value.emplace());
  }

  template <class T>
  void read(std::vector<T>& values) {
    expect(json_.is_array(), "an array");
    for (const Json& item : json_) {
      const std::size_t index = values.size();
      Reader(item, this, "", index).read(values.emplace_back());
    }
  }

  void read(std::vector<Span>& spans) {
    SpanColumns columns;
    read(columns);
    const std::size_t size = columns.begin_ns.size();
    if (columns.duration_ns.size() != size || columns.name.size() != size ||
        columns.phase.size() != size || columns.kernel.size() != size) {
      refuse("has columns of different lengths");
    }
    for (std::size_t i = 0; i < size; ++i) {
      spans.push_back({static_cast<double>(columns.begin_ns[i]) / 1e9,
                       static_cast<double>(columns.duration_ns[i]) / 1e9, columns.name[i],
                       columns.phase[i], columns.kernel[i]});
    }
  }

  void read(decltype(Report::lines)& lines) {
    std::vector<StoredLine> list;
    read(list);
    for (StoredLine& each : list) lines[{each.file, each.line}] = std::move(each.text);
  }

  void read(decltype(Report::code)& code) {
    expect(json_.is_object(), "an object");
    for (const auto& item : json_.items()) (*this)(item.key(), code[item.key()]);
  }

  void check_spans(const Process& process) const {
    for (const Lane& lane : process.lanes) {
      for (const Span& span : lane.spans) {
        if (std::max(span.name, span.phase) >= process.names.size() || span.kernel < -1 ||
            span.kernel >= std::ssize(process.kernels)) {
          refuse("has a span whose name, phase or kernel it does not list");
        }
        if (span.seconds < 0 || std::abs(span.begin) + span.seconds > kMaxSeconds) {
          refuse("has a span with an impossible time");
        }
      }
    }
  }

  const Json& json_;
  const Reader* parent_ = nullptr;
  std::string_view key_;  ///< Empty in an array. For the whole file, its name.
  std::size_t index_ = 0;
};

/// The parser has no such limit, and takes about a hundred bytes for each open bracket.
void check_nesting(std::string_view text, std::string_view name) {
  constexpr int kMaxNesting = 64;
  int depth = 0;
  bool is_quoted = false;
  for (std::size_t i = 0; i < text.size() && depth >= 0; ++i) {
    if (text[i] == '\\') {
      ++i;
    } else if (text[i] == '"') {
      is_quoted = !is_quoted;
    } else if (!is_quoted && (text[i] == ']' || text[i] == '}')) {
      --depth;
    } else if (!is_quoted && (text[i] == '[' || text[i] == '{') && ++depth > kMaxNesting) {
      fail(ErrorKind::Limit, "{}: not a profile, since it is nested past the limit of {} levels",
           name, kMaxNesting);
    }
  }
}

Json parse(std::string_view text, std::string_view name) {
  if (text.empty()) fail(ErrorKind::Value, "{}: the file is empty, so it is not a profile", name);
  if (text.substr(0, 4).find('\0') != std::string_view::npos) {
    fail(ErrorKind::Value, "{}: not a profile, which is JSON in UTF-8; this is UTF-16 or binary",
         name);
  }
  check_nesting(text, name);
  try {
    return Json::parse(text);
  } catch (const Json::exception& error) {
    const std::string_view cause = error.what();
    fail(ErrorKind::Value, "{}: not a profile, since it is not whole and valid JSON: {}", name,
         shortened(cause.substr(cause.find(' ') + 1), 240));
  }
}

}  // namespace

std::string to_json(const Report& report) {
  Writer writer;
  writer("format", std::string(kFormat))("version", kVersion);
  writer("summary", summarize(report))("advice", advise(report));
  fields(writer, report);
  return writer.object.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::string json_string(const std::string& text) {
  return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
}

Report from_json(std::string_view text, std::string_view name) {
  const Json json = parse(text, name);
  if (json.contains("traceEvents")) {
    fail(ErrorKind::Value, "{}: this is a trace, for Perfetto; --json saves a profile", name);
  }
  if (!json.contains("format") || json["format"] != std::string(kFormat)) {
    fail(ErrorKind::Value, R"({}: not a profile, which has "format": "{}")", name, kFormat);
  }
  Reader reader(json, name);
  std::uint64_t version = 0;
  reader("version", version);
  if (version == 0 || version > kVersion) {
    fail(ErrorKind::Value, "{}: the profile has version {}, and this Hotfuse reads version {}{}",
         name, version, kVersion, version == 0 ? "" : "; open it with a later release");
  }
  Report report;
  fields(reader, report);
  return report;
}

}  // namespace hotfuse::profile
