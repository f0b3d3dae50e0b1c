#include "frontend/profile/chrome.hpp"

#include <fmt/format.h>

#include <cmath>
#include <iterator>

#include "frontend/profile/json.hpp"

namespace hotfuse::profile {
namespace {

constexpr std::string_view kHead = R"({"displayTimeUnit":"ns","traceEvents":[)";
constexpr std::string_view kTail = "\n]}\n";

/// Whole nanoseconds, so that rounding cannot make a span outlast the one around it.
std::string microseconds(std::int64_t nanoseconds) {
  return fmt::format("{}.{:03}", nanoseconds / 1000, nanoseconds % 1000);
}

class Events {
 public:
  explicit Events(double origin) : origin_(std::llround(origin * 1e9)) {}

  void add(const Process& process) {
    pid_ = process.pid;
    tid_ = 0;
    event(R"("ph":"M","name":"process_name","args":{{"name":{}}})", json_string(process.name));
    names_.clear();
    for (const std::string& name : process.names) names_.push_back(json_string(name));
    for (const Lane& lane : process.lanes) add(process, lane);
    tid_ = 0;
    for (const Cause& cause : process.causes) {
      event(R"("ph":"i","s":"p","cat":"cause","ts":{},"name":{},)"
            R"("args":{{"detail":{},"file":{},"line":{},"count":{}}})",
            microseconds(moment(cause.first_at)),
            json_string(fmt::format("{} of {}: {}", cause.event, cause.subject, cause.reason)),
            json_string(cause.detail), json_string(cause.source.file), cause.source.line,
            cause.count);
    }
    if (process.dropped_spans > 0) {
      event(R"("ph":"M","name":"process_labels","args":{{"labels":"{} spans left out"}})",
            process.dropped_spans);
    }
  }

  std::string text() && { return std::move(text_.append(kTail)); }

 private:
  [[nodiscard]] std::int64_t moment(double seconds) const {
    return origin_ + std::llround(seconds * 1e9);
  }

  template <class... Values>
  void event(fmt::format_string<Values...> fields, Values&&... values) {
    text_ += text_.size() == kHead.size() ? "\n" : ",\n";
    fmt::format_to(std::back_inserter(text_), R"({{"pid":{},"tid":{},)", pid_, tid_);
    fmt::format_to(std::back_inserter(text_), fields, std::forward<Values>(values)...);
    text_ += '}';
  }

  void add(const Process& process, const Lane& lane) {
    // Perfetto takes a thread's number to be unique across processes.
    tid_ = (pid_ % (1 << 21) * 1024) + 1 + (&lane - process.lanes.data());
    event(R"("ph":"M","name":"thread_name","args":{{"name":{}}})", json_string(lane.name));
    for (const Span& span : lane.spans) {
      const std::int64_t begin = moment(span.begin);
      const std::int64_t end = moment(span.begin + span.seconds);
      if (process.names[span.phase] == "range") {
        // These need not nest.
        ++ranges_;
        for (const auto& [kind, time] : {std::pair('b', begin), std::pair('e', end)}) {
          event(R"("ph":"{}","cat":"range","id2":{{"local":"{}"}},"name":{},"ts":{})", kind,
                ranges_, names_[span.name], microseconds(time));
        }
        continue;
      }
      const Kernel* kernel = span.kernel < 0 ? nullptr : &process.kernels[span.kernel];
      event(R"("ph":"X","cat":{},"name":{},"ts":{},"dur":{}{})", names_[span.phase],
            names_[span.name], microseconds(begin), microseconds(end - begin),
            kernel == nullptr || span.name != span.phase
                ? ""
                : fmt::format(R"(,"args":{{"kernel":{}}})", json_string(kernel->name)));
    }
  }

  std::int64_t origin_;
  std::string text_{kHead};
  std::vector<std::string> names_;  ///< Of the process, quoted.
  std::int64_t pid_ = 0;
  std::int64_t tid_ = 0;
  std::uint64_t ranges_ = 0;
};

bool has_events(std::string_view trace) {
  return trace.size() > kHead.size() + kTail.size() && trace.starts_with(kHead) &&
         trace.ends_with(kTail);
}

}  // namespace

std::string chrome_trace(const Profile& profile, double origin) {
  Events events(origin);
  for (const Process& process : profile.processes) events.add(process);
  return std::move(events).text();
}

std::string join_traces(std::string earlier, const std::string& later) {
  if (!has_events(earlier)) return later;
  if (!has_events(later)) return earlier;
  earlier.resize(earlier.size() - kTail.size());
  return std::move(earlier.append(",").append(later, kHead.size()));
}

}  // namespace hotfuse::profile
