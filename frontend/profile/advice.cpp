// A rule is one function. Its limits are set so that a healthy warm run gets no advice.
#include "frontend/profile/advice.hpp"

#include <fmt/core.h>

#include <set>

#include "codegen/target.hpp"
#include "frontend/profile/figures.hpp"
#include "frontend/profile/wording.hpp"
#include "support/timeline/vocabulary.hpp"

namespace hotfuse::profile {
namespace {

using timeline::Event;
using timeline::Phase;
using timeline::Reason;
using List = std::vector<Advice>;

constexpr double kSlowCompileSeconds = 1;
constexpr double kManyLaunches = 10;  ///< In a step.
constexpr std::uint64_t kManyEagerLaunches = 1000;
/// A kernel that takes less than this does less work than it costs to call and launch.
constexpr double kShortCpuKernelSeconds = 10e-6;
constexpr double kShortGpuKernelSeconds = 25e-6;

std::string quoted(std::string_view name) { return fmt::format("'{}'", shortened(name, 40)); }

std::string times(std::uint64_t count) {
  return count == 1 ? "once" : amount(count, "time", "times");
}

const codegen::Target* target_of(const Kernel& kernel) {
  const auto found = std::ranges::find(codegen::targets(), kernel.target, &codegen::Target::name);
  return found == codegen::targets().end() ? nullptr : &*found;
}

bool is_for_gpu(const Kernel& kernel) {
  const codegen::Target* target = target_of(kernel);
  return target != nullptr && target->machine.is_gpu();
}

SourceLine first_source(const Kernel& kernel) {
  return kernel.sources.empty() ? SourceLine() : kernel.sources.front();
}

struct Remedy {
  Reason reason;
  std::uint64_t least;  ///< Fewer retraces are ordinary, as a short last batch is.
  std::string_view kind;
  std::string_view text;  ///< {} is the argument.
};

constexpr std::array<Remedy, 9> kRemedies{{
    {Reason::StaticArgument, 2, "static-argument",
     "{} is static and changed. If it is a number, pass it as an ordinary argument: a new value "
     "then traces and compiles nothing."},
    {Reason::Dtype, 1, "dtype",
     "the dtype of {} changed. Convert it to one dtype before the call; each has its own kernels."},
    {Reason::NewFunction, 2, "new-function",
     "it was jitted anew. Call jit once, outside the loop, and keep what it returns."},
    {Reason::Shape, 4, "shape", "the shape of {} changed. Pad it to one size, or to a few."},
    {Reason::Layout, 4, "layout", "the layout of {} changed. Pass arrays with the same strides."},
    {Reason::Structure, 4, "structure",
     "the structure of {} changed. Keep the same lengths and keys in each call."},
    {Reason::Device, 2, "device", "the device of {} changed. Move it to one device, once."},
    {Reason::Evicted, 1, "evicted-plan",
     "it keeps only so many plans. Call it with fewer shapes and static values."},
    {Reason::Option, 2, "option", "{} changed. Set the options once, before the first call."},
}};

void on_retraces(const Process& process, List& list) {
  for (const Cause* cause : heaviest_first(process.causes, std::mem_fn(&Cause::count))) {
    if (cause->event != name(Event::Trace)) continue;
    for (const Remedy& remedy : kRemedies) {
      if (cause->reason != name(remedy.reason) || cause->count < remedy.least) continue;
      const std::string what = cause->what.empty() ? "an argument" : shortened(cause->what, 48);
      list.push_back(
          {std::string(remedy.kind),
           fmt::format("{} was traced again {} because {}", quoted(cause->subject),
                       times(cause->count), fmt::format(fmt::runtime(remedy.text), what)),
           "", cause->source});
    }
  }
}

void on_cache(const Process& process, List& list) {
  const auto add = [&](Reason reason, const char* kind, std::string_view text,
                       const char* command) {
    const Cause* first = nullptr;
    std::uint64_t count = 0;
    for (const Cause& cause : process.causes) {
      if (cause.event != name(Event::Miss) || cause.reason != name(reason)) continue;
      if (first == nullptr) first = &cause;
      count += cause.count;
    }
    if (first == nullptr) return;
    list.push_back(
        {kind,
         fmt::format("{} the cache {}", amount(count, "kernel missed", "kernels missed"), text),
         command, first->source});
  };
  add(Reason::Damaged, "damaged-cache",
      "because of a damaged entry. If that recurs, suspect the disk. To check the other entries:",
      "hotfuse cache verify");
  add(Reason::Evicted, "evicted",
      "because of an evicted entry. Raise HOTFUSE_CACHE_SIZE. To see how full the cache is:",
      "hotfuse cache stats");
  add(Reason::NoCache, "no-cache",
      "because it is off or unusable, so each run starts cold. To see why:", "hotfuse doctor");
}

void on_slow_compile(const Process& process, List& list) {
  const auto each_compile = [](const Kernel& kernel) {
    return kernel.compile_seconds /
           static_cast<double>(std::max<std::uint64_t>(kernel.compiles, 1));
  };
  const auto slowest = heaviest_first(process.kernels, each_compile);
  if (slowest.empty() || each_compile(*slowest.front()) < kSlowCompileSeconds) return;
  const Kernel& kernel = *slowest.front();
  const char* remedy = "A loop of the host language is unrolled; if one made it, use scan.";
  if (kernel.compiler == name(Phase::Nvrtc) || kernel.compiler == name(Phase::Hiprtc)) {
    remedy = "HOTFUSE_GPU_COMPILER=llvm is usually quicker.";
  }
  double starting = 0;
  for (const auto* phases : {&process.whole.phases, &process.background, &process.other_threads}) {
    starting += seconds_in(*phases, name(Phase::WorkerStart));
  }
  if (starting > each_compile(kernel) / 2) {
    remedy = "Much of that was the compiler's start, which a slow disk or a busy machine delays.";
  }
  list.push_back({"slow-compile",
                  fmt::format("The kernel {} took {} to compile. {}", quoted(kernel.name),
                              duration_text(each_compile(kernel)), remedy),
                  "", first_source(kernel)});
}

void on_compiles(const Report& report, List& list) {
  std::set<std::string> targets;
  double waited = 0;
  bool has_cpu_kernel = false;
  for (const Process& process : report.processes) {
    for (const Kernel& kernel : process.kernels) {
      if (kernel.compiles == 0 || target_of(kernel) == nullptr) continue;
      targets.insert(kernel.target);
      has_cpu_kernel = has_cpu_kernel || !is_for_gpu(kernel);
    }
    for (const Phase phase : {Phase::Compile, Phase::WorkerStart, Phase::Lowering, Phase::Llvm,
                              Phase::Nvrtc, Phase::Hiprtc, Phase::Assemble}) {
      waited += seconds_in(process.whole.phases, name(phase));
    }
  }
  if (targets.empty()) return;
  const Summary summary = summarize(report);
  std::string text =
      fmt::format("Compiling {} took {}.", amount(summary.counts.compiles, "kernel", "kernels"),
                  duration_text(summary.compile_seconds));
  if (waited > 0)
    text += fmt::format(" The program waited {} for the compiler.", duration_text(waited));
  if (const std::uint64_t launches = summary.counts.interpreted_launches; launches > 0) {
    text += fmt::format(" {} interpreted.", amount(launches, "launch was", "launches were"));
  } else if (has_cpu_kernel && waited > 0) {
    text += " With HOTFUSE_COMPILE=background a CPU would not wait.";
  }
  text += " So that no first run compiles, make a bundle and set HOTFUSE_BUNDLE=app.hfb:";
  std::string names;
  for (const std::string& target : targets) names += (names.empty() ? "" : ",") + target;
  list.push_back(
      {"precompile", text,
       fmt::format("hotfuse precompile --target {} -o app.hfb {}", names, report.source)});
}

void on_never_compiled(const Process& process, List& list) {
  const auto wasted = [](const Kernel& kernel) {
    return kernel.level == "none" ? kernel.interpreted.seconds : 0;
  };
  double seconds = 0;
  for (const Kernel& kernel : process.kernels) seconds += wasted(kernel);
  if (seconds < 0.1 || seconds < process.whole.seconds / 10) return;
  list.push_back(
      {"interpreted",
       fmt::format("Kernels that were never compiled ran for {} in the interpreter, which "
                   "is several times slower. Unless HOTFUSE_COMPILE is off, check the "
                   "compiler:",
                   duration_text(seconds)),
       "hotfuse doctor", first_source(*heaviest_first(process.kernels, wasted).front())});
}

void on_fallbacks(const Process& process, List& list) {
  constexpr std::size_t kNamed = 4;
  const auto causes = heaviest_first(process.causes, [](const Cause& cause) {
    return cause.event == name(Event::Fallback) ? cause.count : 0;
  });
  if (causes.empty()) return;
  std::set<std::string> operations;
  std::string names;
  for (const Cause* cause : causes) {
    if (!operations.insert(cause->subject).second || operations.size() > kNamed) continue;
    names += (names.empty() ? "" : ", ") + shortened(cause->subject, 48);
  }
  list.push_back({"fallback",
                  fmt::format("The host framework ran {} itself: {}{}. Fusion stops at each, so a "
                              "step has more launches.",
                              amount(std::uint64_t{operations.size()}, "operation", "operations"),
                              names, operations.size() > kNamed ? " and others" : ""),
                  "", causes.front()->source});
}

void on_launches(const Process& process, List& list) {
  Runs runs;
  for (const Kernel& kernel : process.kernels) {
    runs.launches += kernel.compiled.launches;
    runs.seconds += kernel.compiled.seconds;
  }
  if (runs.launches == 0) return;
  const bool has_gpu = std::ranges::any_of(process.kernels, is_for_gpu);
  const double limit = has_gpu ? kShortGpuKernelSeconds : kShortCpuKernelSeconds;
  const double mean = runs.seconds / static_cast<double>(runs.launches);
  // A step only queues its launches on a GPU, so it is quick however long they run.
  if (has_gpu && mean >= limit) return;
  const auto add = [&](const std::string& text, const SourceLine& source) {
    list.push_back({"launch-bound", text, "", source});
  };
  const Series* step = process.functions.empty() ? nullptr : &process.functions.front();
  if (step != nullptr && step->steady.count > 0) {
    const double launches = per_step(step->steady, step->steady.counts.launches);
    const double seconds = per_step(step->steady, step->steady.time.seconds);
    if (launches >= kManyLaunches && seconds < launches * limit) {
      return add(fmt::format("{} is bound by launches: a steady step has {} in {}. Use a larger "
                             "batch, or remove what stops fusion, which `hotfuse explain` shows.",
                             quoted(step->name), number_text(launches), duration_text(seconds)),
                 step->source);
    }
  }
  std::uint64_t jitted = 0;
  for (const Series& each : process.functions) {
    jitted += each.first.counts.launches + each.later.counts.launches;
  }
  const std::uint64_t eager = process.counts.launches - std::min(jitted, process.counts.launches);
  if (eager < kManyEagerLaunches || eager < 4 * jitted || mean >= limit) return;
  const auto launches = [](const Kernel& kernel) { return kernel.compiled.launches; };
  add(fmt::format(
          "The run is bound by launches: {} were made outside jit, and a kernel ran for only "
          "{} on average. Put the loop's body in one jitted function, to be fused.",
          number_text(static_cast<double>(eager)), duration_text(mean)),
      first_source(*heaviest_first(process.kernels, launches).front()));
}

void on_allocations(const Process& process, List& list) {
  if (process.functions.empty()) return;
  const Series& step = process.functions.front();
  const Steps& steady = step.steady;
  if (steady.count < 100 || steady.counts.allocations < steady.count / 2) return;
  list.push_back(
      {"allocations",
       fmt::format("{} of {} made {}, so memory is growing. Keep fewer of its results.",
                   amount(steady.count, "steady step", "steady steps"), quoted(step.name),
                   amount(steady.counts.allocations, "allocation", "allocations")),
       "", step.source});
}

}  // namespace

std::vector<Advice> advise(const Report& report) {
  List all;
  const auto apply = [&](auto... rules) {
    for (const Process& process : report.processes) (rules(process, all), ...);
  };
  apply(on_retraces, on_cache, on_slow_compile);
  on_compiles(report, all);
  apply(on_never_compiled, on_fallbacks, on_launches, on_allocations);

  // The processes of one job have the same faults.
  List distinct;
  std::set<std::tuple<std::string, std::string, std::uint32_t>> seen;
  for (Advice& advice : all) {
    if (seen.emplace(advice.kind, advice.source.file, advice.source.line).second) {
      distinct.push_back(std::move(advice));
    }
  }
  return distinct;
}

}  // namespace hotfuse::profile
