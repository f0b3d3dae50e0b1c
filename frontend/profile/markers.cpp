#include "frontend/profile/markers.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <unordered_map>

#include "runtime/gpu/library.hpp"
#include "support/error.hpp"
#include "support/log.hpp"

namespace hotfuse::profile {
namespace {

using timeline::Field;
using timeline::Id;

constexpr std::size_t kMostNames = 10'000;

/// The two have the same calls under other names.
struct Api {
  std::span<const char* const> signs;  ///< Variables that the profiler sets.
  std::array<const char*, 2> libraries;
  runtime::gpu::Toolkit toolkit;
  const char* push;
  const char* pop;
  const char* start;
  const char* stop;
};

constexpr std::array kNsightSigns{"NVTX_INJECTION64_PATH"};
constexpr std::array kRocprofV3Signs{"ROCPROF_MARKER_API_TRACE"};
constexpr std::array kRocprofSigns{"ROCP_TOOL_LIB", "HSA_TOOLS_LIB"};

constexpr Api roctx(std::span<const char* const> signs, std::array<const char*, 2> libraries) {
  return {signs,
          libraries,
          {"ROCM_PATH", "/opt/rocm", "lib"},
          "roctxRangePushA",
          "roctxRangePop",
          "roctxRangeStartA",
          "roctxRangeStop"};
}

constexpr std::array kApis{
    Api{kNsightSigns,
        {"libnvtx3interop.so.1", "libnvToolsExt.so.1"},
        {"CUDA_HOME", "/usr/local/cuda", "lib64"},
        "nvtxRangePushA",
        "nvtxRangePop",
        "nvtxRangeStartA",
        "nvtxRangeEnd"},
    // Each rocprof hears only the library of its own generation.
    roctx(kRocprofV3Signs, {"librocprofiler-sdk-roctx.so.1", "librocprofiler-sdk-roctx.so.0"}),
    roctx(kRocprofSigns, {"libroctx64.so.4", "libroctx64.so"})};

class Markers final : public timeline::Listener {
 public:
  explicit Markers(const Api& api) {
    const runtime::gpu::Library library(api.libraries, api.toolkit,
                                        "the vendor's profiler gets no ranges from Hotfuse");
    library.bind(push_, api.push);
    library.bind(pop_, api.pop);
    library.bind(start_, api.start);
    library.bind(stop_, api.stop);
  }

 private:
  void enter(const timeline::Thread& /*thread*/, const timeline::Span::Facts& span) override {
    const std::string phase(timeline::name(span.phase));
    const auto name = names_.find(span.id);
    push_((name == names_.end() ? phase : fmt::format("{} {}", phase, name->second)).c_str());
    ++depth();
  }

  void leave(const timeline::Thread& /*thread*/, const timeline::Span::Facts& /*span*/,
             std::int64_t /*end*/) override {
    // The host's own ranges are on the same stack.
    if (depth() == 0) return;
    --depth();
    pop_();
  }

  void begin_range(const timeline::Thread& /*thread*/, std::uint64_t range, Id id) override {
    const auto name = names_.find(id);
    if (ranges_.size() < kMostNames) {
      ranges_[range] = start_(name == names_.end() ? "range" : name->second.c_str());
    }
  }

  void end_range(std::uint64_t range) override {
    if (const auto theirs = ranges_.extract(range)) stop_(theirs.mapped());
  }

  [[nodiscard]] bool wants(Id id, Field field) const override {
    return field == Field::Name && names_.size() < kMostNames && !names_.contains(id);
  }

  void note(Id id, Field field, std::string_view text, std::uint32_t /*line*/) override {
    if (field == Field::Name) names_.emplace(id, text);
  }

  static int& depth() {
    static constinit thread_local int pushed = 0;
    return pushed;
  }

  int (*push_)(const char*) = nullptr;
  int (*pop_)() = nullptr;
  std::uint64_t (*start_)(const char*) = nullptr;
  void (*stop_)(std::uint64_t) = nullptr;
  std::unordered_map<Id, std::string> names_;
  std::unordered_map<std::uint64_t, std::uint64_t> ranges_;
};

bool is_set(const char* variable) {
  const char* value = secure_getenv(variable);
  return value != nullptr && *value != '\0' && std::string_view(value) != "0";
}

}  // namespace

std::unique_ptr<timeline::Listener> vendor_markers() {
  for (const Api& api : kApis) {
    if (std::ranges::none_of(api.signs, is_set)) continue;
    try {
      return std::make_unique<Markers>(api);
    } catch (const Error& error) {
      warn_once("vendor markers", error.what());
    }
  }
  return nullptr;
}

}  // namespace hotfuse::profile
