#include "support/timeline/vocabulary.hpp"

#include <array>

namespace hotfuse::timeline {
namespace {

// Each is in the order of its enumerators.
constexpr auto kPhaseNames = std::to_array<std::string_view>(
    {"outside",    "call",       "trace",        "derivatives",  "simplify",     "cut",
     "fuse",       "schedule",   "memory plan",  "launch table", "bind",         "memory cache",
     "bundle",     "disk cache", "remote cache", "compile",      "worker start", "lowering",
     "llvm",       "nvrtc",      "hiprtc",       "assemble",     "module load",  "start-up",
     "allocation", "copy",       "launch",       "interpret",    "library",      "gpu wait",
     "profiler"});
static_assert(kPhaseNames.size() == kPhases);

constexpr auto kLevelNames =
    std::to_array<std::string_view>({"none", "bundle", "disk", "remote", "compiled"});
constexpr auto kEventNames = std::to_array<std::string_view>({"trace", "miss", "fallback"});
constexpr auto kReasonNames = std::to_array<std::string_view>(
    {"first", "dtype", "shape", "layout", "static argument", "structure", "device", "option",
     "target", "compiler", "evicted", "damaged", "no cache", "new function", "unsupported"});
static_assert(kReasonNames.size() == static_cast<std::size_t>(Reason::Unsupported) + 1);

std::string_view pick(const auto& names, auto value) {
  const auto index = static_cast<std::size_t>(value);
  return index < names.size() ? names[index] : "unknown";
}

}  // namespace

std::string_view name(Phase phase) { return pick(kPhaseNames, phase); }
std::string_view name(Level level) { return pick(kLevelNames, level); }
std::string_view name(Event event) { return pick(kEventNames, event); }
std::string_view name(Reason reason) { return pick(kReasonNames, reason); }

}  // namespace hotfuse::timeline
