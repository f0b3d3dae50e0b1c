// The words of a profile. Their names are in saved profiles, so one that was released stays.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace hotfuse::timeline {

/// What a thread is doing, in the order of the pipeline.
enum class Phase : std::uint8_t {
  Outside,  ///< The host's own work.
  Call,     ///< Taking arguments apart, finding the plan and binding it.
  Trace,
  Derivatives,
  Simplify,
  Cut,
  Fuse,
  Schedule,
  MemoryPlan,
  LaunchTable,
  Bind,  ///< Readying a new plan to run: keys, the interpreter's routines, a GPU's tables.
  MemoryCache,
  Bundle,
  DiskCache,
  RemoteCache,
  Compile,  ///< Waiting for a compiler, apart from what the phases below account for.
  WorkerStart,
  Lowering,
  Llvm,
  Nvrtc,
  Hiprtc,
  Assemble,
  ModuleLoad,
  StartUp,  ///< Loading a GPU's driver or a BLAS library.
  Allocation,
  Copy,
  Launch,
  Interpret,
  Library,
  GpuWait,
  Profiler,  ///< Describing kernels for the profile itself.
};
constexpr std::size_t kPhases = static_cast<std::size_t>(Phase::Profiler) + 1;

/// Whether a step that has traced, planned and loaded all that it needs may still be in `phase`.
constexpr bool is_steady(Phase phase) {
  return phase <= Phase::Call ||
         (phase >= Phase::Allocation && phase <= Phase::GpuWait && phase != Phase::Interpret);
}

/// Whether a span of `phase` that has an id is one launch.
constexpr bool is_launch(Phase phase) { return phase >= Phase::Copy && phase <= Phase::Library; }

/// Where a kernel's code came from.
enum class Level : std::uint8_t { None, Bundle, Disk, Remote, Compiled };

enum class Event : std::uint8_t {
  Trace,
  Miss,
  Fallback,  ///< The host framework ran an operation itself.
};

/// What differed from the nearest earlier trace or kernel.
enum class Reason : std::uint8_t {
  First,  ///< There was none.
  Dtype,
  Shape,
  Layout,
  StaticArgument,
  Structure,
  Device,
  Option,
  Target,
  Compiler,
  Evicted,
  Damaged,
  NoCache,
  NewFunction,  ///< The same source line was jitted again.
  Unsupported,
};

/// In lower case, with spaces, such as "memory plan" and "static argument".
std::string_view name(Phase phase);
std::string_view name(Level level);
std::string_view name(Event event);
std::string_view name(Reason reason);

}  // namespace hotfuse::timeline
