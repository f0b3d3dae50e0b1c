#include "runtime/cpu/cpu_launch.hpp"

#include <algorithm>

#include "runtime/cpu/thread_pool.hpp"
#include "support/counters.hpp"
#include "support/options.hpp"

namespace hotfuse::runtime {
namespace {

/// The work, a few microseconds of it, that pays for bringing in one more thread.
constexpr std::int64_t kWorkPerThread = 400'000;
constexpr std::int64_t kInterpretedWorkPerThread = kWorkPerThread / 4;

// Clang's -fsanitize=undefined would look for a type before the code, where there may be no page.
#ifdef __clang__
[[clang::no_sanitize("function")]]
#endif
void enter(LoadedKernel::Entry entry, const std::int64_t* record, std::int64_t first,
           std::int64_t end, std::byte* scratch) {
  entry(record, first, end, scratch);
}

/// Between pauses. Enough that a pause costs nothing, and over in well under a second.
constexpr std::int64_t kStepsPerSlice = 1024;
/// The same for compiled code that has no loop, and so stops only between groups.
constexpr std::int64_t kWorkPerSlice = 500'000'000;

/// A launch's records, and the means to run any range of its groups.
struct Table {
  const CpuCall& call;
  const ir::KernelLaunch& launch;
  const CpuKernel& kernel;
  bool can_pause;

  [[nodiscard]] const std::int64_t* record(std::size_t number) const {
    return call.words + launch.first_word + (number * launch.record_words);
  }
  [[nodiscard]] std::int64_t first_group(std::size_t number) const {
    return number == launch.records ? launch.groups : record(number)[ir::kFirstGroupWord];
  }

  void run(std::int64_t begin, std::int64_t end, int thread) const {
    std::size_t number = 0;
    for (std::size_t high = launch.records; high - number > 1;) {
      const std::size_t middle = (number + high) / 2;
      (first_group(middle) <= begin ? number : high) = middle;
    }
    for (; begin < end; ++number) {
      const std::int64_t first = first_group(number);
      const std::int64_t stop = std::min(end, first_group(number + 1));
      run_groups(record(number), begin - first, stop - first, thread);
      begin = stop;
    }
  }

  void run_groups(const std::int64_t* record, std::int64_t group, std::int64_t end,
                  int thread) const {
    for (; group < end; ++group) {
      if (const LoadedKernel::Entry entry = kernel.entry(); entry != nullptr && !can_pause) {
        run_compiled(entry, record, group, end, thread);
        return;
      }
      if (!run_in_slices(record, group, thread)) return;
    }
  }

  void run_compiled(LoadedKernel::Entry entry, const std::int64_t* record, std::int64_t group,
                    std::int64_t end, int thread) const {
    std::byte* scratch = call.memory.scratch(thread);
    if (launch.work <= kWorkPerSlice) return enter(entry, record, group, end, scratch);
    const std::int64_t slice = (launch.groups / (launch.work / kWorkPerSlice)) + 1;
    for (; group < end && !call.watch.is_stopped(thread); group += slice) {
      enter(entry, record, group, std::min(end, group + slice), scratch);
    }
  }

  /// False if the call is stopped.
  [[nodiscard]] bool run_in_slices(const std::int64_t* record, std::int64_t group,
                                   int thread) const {
    std::byte* scratch = call.memory.scratch(thread);
    ir::Pause& pause = ir::pause_before(scratch);
    pause.steps = kStepsPerSlice;
    pause.tile = 0;
    pause.position = 0;
    do {
      if (call.watch.is_stopped(thread)) return false;
      if (const LoadedKernel::Entry entry = kernel.entry()) {
        enter(entry, record, group, group + 1, scratch);
      } else {
        kernel.interpreter().run(record, group, scratch, scratch + call.memory.scratch_bytes);
      }
    } while (pause.position != 0);
    return true;
  }
};

}  // namespace

int useful_threads(const ir::KernelLaunch& launch, bool is_interpreted) {
  const std::int64_t shares =
      is_interpreted ? launch.work / kInterpretedWorkPerThread : launch.work / kWorkPerThread;
  return static_cast<int>(
      std::clamp<std::int64_t>(std::min(shares, launch.groups), 1, kMaxThreads));
}

void CpuCall::launch(const ir::KernelLaunch& launch, CpuKernel& kernel, bool can_pause,
                     Label label) const {
  const bool is_interpreted = kernel.entry() == nullptr;
  const timeline::Span span(is_interpreted ? timeline::Phase::Interpret : timeline::Phase::Launch,
                            label.id, label.bytes);
  if (is_interpreted) {
    count(Counter::InterpretedLaunches);
    kernel.note_launch(launch.work);
  }
  const Table table{*this, launch, kernel, can_pause};
  const int wanted = threads == 1 ? 1 : std::min(threads, useful_threads(launch, is_interpreted));
  if (wanted == 1) {
    table.run(0, launch.groups, 0);
    return;
  }
  parallel_for(
      launch.groups, wanted,
      [&](std::int64_t begin, std::int64_t end, int thread) { table.run(begin, end, thread); },
      [this] { watch.is_stopped(0); });
}

}  // namespace hotfuse::runtime
