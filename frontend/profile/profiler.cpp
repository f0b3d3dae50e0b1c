#include "frontend/profile/chrome.hpp"
#include "frontend/profile/collect.hpp"
#include "frontend/profile/json.hpp"
#include "frontend/profile/page.hpp"
#include "frontend/profile/screen.hpp"
#include "hotfuse/profile.hpp"
#include "support/timeline/timeline.hpp"

namespace hotfuse {

struct Profiler::Data {
  [[nodiscard]] profile::Report report_with_code() const {
    profile::Report report = profile::make_report(recorder.profile());
    profile::add_code(report);
    return report;
  }

  profile::Recorder recorder;
};

Profiler::Profiler() : data_(std::make_unique<Data>()) {}

Profiler::~Profiler() = default;

void Profiler::stop() { data_->recorder.stop(); }

std::string Profiler::summary() const {
  return profile::screen(profile::make_report(data_->recorder.profile()));
}

std::string Profiler::json() const { return profile::to_json(data_->report_with_code()); }

std::string Profiler::html() const { return profile::page(data_->report_with_code()); }

std::string Profiler::trace() const { return profile::chrome_trace(data_->recorder.profile()); }

ProfileRange::ProfileRange(std::string_view name)
    : range_(timeline::begin_range(timeline::named(name))) {}

ProfileRange::~ProfileRange() { timeline::end_range(range_); }

void detail::report_fallback(std::string_view operation, std::string_view reason,
                             std::string_view file, std::uint32_t line) {
  timeline::report({.event = timeline::Event::Fallback,
                    .reason = timeline::Reason::Unsupported,
                    .subject = operation,
                    .detail = reason,
                    .file = file,
                    .line = line});
}

}  // namespace hotfuse
