// Times the phases of one compile, for the library's profiler.
#pragma once

#include <string_view>
#include <vector>

#include "support/timeline/listener.hpp"

namespace hotfuse::codegen {

class Stopwatch final : public timeline::Listener {
 public:
  Stopwatch() { timeline::join(*this); }
  Stopwatch(const Stopwatch&) = delete;
  Stopwatch& operator=(const Stopwatch&) = delete;
  ~Stopwatch() override { timeline::part(*this); }

  /// The payload of Message::Times.
  [[nodiscard]] std::string_view bytes() const {
    return {reinterpret_cast<const char*>(segments_.data()), std::span(segments_).size_bytes()};
  }

 private:
  void enter(const timeline::Thread& /*thread*/, const timeline::Span::Facts& span) override {
    cut(span.outer, span.begin);
  }
  void leave(const timeline::Thread& /*thread*/, const timeline::Span::Facts& span,
             std::int64_t end) override {
    cut(span.phase, end);
  }
  void cut(timeline::Phase ended, std::int64_t moment) {
    if (ended != timeline::Phase::Outside) segments_.push_back({since_, moment, ended});
    since_ = moment;
  }

  std::vector<timeline::Segment> segments_;
  std::int64_t since_ = 0;
};

}  // namespace hotfuse::codegen
