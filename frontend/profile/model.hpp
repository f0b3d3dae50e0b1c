// A finished profile as plain data, from which every output is made. Times are in seconds, and
// moments count from the profile's beginning. Text is the user's, and may be any bytes.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "hotfuse/stats.hpp"

namespace hotfuse::profile {

struct SourceLine {
  std::string file;  ///< Empty if unknown.
  std::uint32_t line = 0;
};

/// Time in one phase, without the spans inside it. `phase` is a `timeline::name`.
struct PhaseTime {
  std::string phase;
  double seconds = 0;
  std::uint64_t spans = 0;
};

/// A stretch of one thread's time. The phases add up to it, and "outside" is one of them.
struct Breakdown {
  double seconds = 0;
  std::vector<PhaseTime> phases;  ///< In the order of the pipeline, without the unused.
};

/// Some of the steps of a series, added up.
struct Steps {
  std::uint64_t count = 0;
  Breakdown time;
  Stats counts;  ///< Of a function's own thread, or of the whole process during a range.
};

/// Consecutive steps. The early ones have a bucket each.
struct Bucket {
  std::uint64_t first = 0;  ///< The number of its first step, from 0.
  std::uint64_t count = 0;
  double begin = 0;
  double seconds = 0;  ///< Of them all.
  double least = 0;
  double most = 0;
};

/// The calls of a jitted function, or the ranges that the user marked with one name.
struct Series {
  std::string name;
  SourceLine source;
  Steps first;
  Steps later;   ///< All but the first.
  Steps steady;  ///< Those of `later` that traced, planned, loaded and interpreted nothing.
  std::vector<Bucket> buckets;  ///< At most 1,024.
};

struct Runs {
  std::uint64_t launches = 0;
  double seconds = 0;       ///< On a GPU, between events.
  std::uint64_t bytes = 0;  ///< Read and written.
};

/// A kernel, a library's product, or the copies of one kind.
struct Kernel {
  std::string id;  ///< Sixteen hexadecimal digits. A kernel's are the first of its cache key.
  std::string name;
  std::string target;
  /// "memory", "bundle", "disk", "remote", "compiled", or "none" if it never got code. For what is
  /// no kernel: "library" or "copy".
  std::string level;
  std::string compiler;  ///< "llvm", "nvrtc" or "hiprtc", if it was compiled.
  std::uint64_t compiles = 0;
  double compile_seconds = 0;  ///< From request to answer.
  Runs compiled;
  Runs interpreted;
  std::vector<SourceLine> sources;
  std::string graph;  ///< Empty if it was planned before the profile began.
  std::string ir;
  std::string request;  ///< `codegen::encode`d, for this build alone. Empty for what is no kernel.
};

/// Why something was traced, compiled or left to the host, and how often for that reason.
struct Cause {
  /// "trace", "miss", or "fallback" for an operation that the host framework ran itself.
  std::string event;
  std::string subject;  ///< The name of the function, kernel or operation.
  std::string kernel;   ///< For a miss, the kernel's id.
  std::string reason;   ///< A `timeline::name` of a Reason.
  std::string what;     ///< The argument or option that differed, if one did.
  std::string detail;   ///< A sentence on the first time.
  SourceLine source;
  std::uint64_t count = 0;
  double first_at = 0;
};

struct Span {
  double begin = 0;
  double seconds = 0;
  std::uint32_t name = 0;    ///< Into `Process::names`.
  std::uint32_t phase = 0;   ///< Into `Process::names`. That of a marked range is "range".
  std::int32_t kernel = -1;  ///< Into `Process::kernels`, or -1.
};

/// A thread, a compiler's process or a GPU. Its spans nest, apart from marked ranges, and are in
/// the order in which they began.
struct Lane {
  std::string name;
  std::string kind;  ///< "thread", "background", "compiler" or "gpu".
  std::vector<Span> spans;
};

struct Process {
  std::int64_t pid = 0;
  std::string name;
  double begin = 0;  ///< When it first used Hotfuse.
  Stats counts;

  /// To the end of the first call of `functions[0]`, or with no jitted function, of any call. It is
  /// of the thread that made that call, as is `whole`.
  std::optional<Breakdown> first_result;
  Breakdown whole;
  /// What the library's own threads, and the compilers that they waited for, did in the whole run.
  std::vector<PhaseTime> background;
  std::vector<PhaseTime> other_threads;

  /// The main one is first: of those called at least half as often as any other, the one whose
  /// later calls took longest.
  std::vector<Series> functions;
  std::vector<Series> ranges;  ///< In the order of their first use.
  std::vector<Kernel> kernels;
  std::vector<Cause> causes;

  std::vector<std::string> names;
  std::vector<Lane> lanes;  ///< With at most about 200,000 spans in all.
  /// Spans that `lanes` had no room for. Every total still counts them.
  std::uint64_t dropped_spans = 0;
};

struct Profile {
  std::vector<std::string> command;  ///< Empty for a scope.
  std::optional<int> exit_status;    ///< As a shell gives it.
  double seconds = 0;
  /// Those that used Hotfuse. The one that spent longest in it is first.
  std::vector<Process> processes;
};

}  // namespace hotfuse::profile
