// Each thread has a slot: one cache line with its copy of the job, its share of the tasks and its
// state. The caller offers the job to each worker, works, steals what is left, and then withdraws
// every offer that was not taken. So it waits only for workers that are in the middle of a task.
// Borrowed threads have a pool of their own, whose offers last for one OpenMP parallel region.
#include "runtime/cpu/thread_pool.hpp"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <ctime>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "hotfuse/openmp.hpp"
#include "runtime/cpu/cpu_count.hpp"
#include "runtime/fp_mode.hpp"
#include "runtime/thread.hpp"
#include "support/futex.hpp"
#include "support/long_work.hpp"
#include "support/options.hpp"
#include "support/process.hpp"

namespace hotfuse::runtime {
namespace {

/// Long enough to span the host's work between two calls in a loop; short enough that an idle
/// program costs nothing.
constexpr std::int64_t kSpinNanoseconds = 500'000;

/// A thread wakes this many others, so that the caller does not make a system call for each.
constexpr int kWakeFanOut = 4;

/// A share is taken in halves, but in no piece smaller than this fraction of it.
constexpr std::int64_t kFinestSplit = 32;

/// After the system has refused a thread, this many jobs go without before it is asked again.
constexpr int kJobsAfterRefusal = 256;

constinit thread_local const detail::OpenMp* lender = nullptr;

bool is_borrowing() { return lender != nullptr && lender->parallel != nullptr; }

std::int64_t now_nanoseconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

/// Says whether `ready()` came true within the spinning time. It yields now and then, because on a
/// busy machine the thread that it waits for may need this CPU.
template <class Condition>
bool spin_until(const Condition& ready) {
  std::int64_t deadline = 0;
  for (;;) {
    for (int turn = 0; turn < 512; ++turn) {
      if (ready()) return true;
      cpu_relax();
    }
    const std::int64_t now = now_nanoseconds();
    if (deadline == 0) deadline = now + kSpinNanoseconds;
    if (now > deadline) return false;
    sched_yield();
  }
}

/// What is left of a share, in units of `Job::unit` tasks so that it fits one atomic word.
struct Range {
  std::uint32_t begin = 0;
  std::uint32_t end = 0;
};

struct Job {
  TaskBody body;
  std::int64_t tasks;
  std::int64_t unit;
  FpControl mode;
  int threads;
};

enum State : std::uint32_t {
  kIdle,
  kOffered,  ///< Only the caller sets this; the worker accepts it or the caller withdraws it.
  kWorking,
  kAwaited,  ///< Working, and the caller sleeps until it is done.
};

// Two lines, because CPUs fetch lines in pairs. The second holds only what never changes.
struct alignas(128) Slot {
  std::atomic<std::uint32_t> state{kIdle};
  std::atomic<std::uint32_t> asleep{0};
  alignas(8) std::atomic<Range> range{Range{}};
  std::optional<Job> job;

  alignas(64) int index = 0;
};
static_assert(sizeof(Slot) == 128 && std::atomic<Range>::is_always_lock_free);

/// Takes half of what is left of a share: its owner from the front, and a thief from the back.
Range claim(std::atomic<Range>& share, bool owner, std::uint32_t least) {
  Range left = share.load(std::memory_order_relaxed);
  while (left.begin < left.end) {
    const std::uint32_t size = left.end - left.begin;
    const std::uint32_t taken = std::min(size, std::max(size / 2, least));
    const std::uint32_t cut = owner ? left.begin + taken : left.end - taken;
    const Range front{.begin = left.begin, .end = cut};
    const Range back{.begin = cut, .end = left.end};
    if (share.compare_exchange_weak(left, owner ? back : front, std::memory_order_relaxed)) {
      return owner ? front : back;
    }
  }
  return {};
}

class Pool {
 public:
  /// False, with nothing done, if another call has the pool.
  bool try_run(std::int64_t tasks, int threads, TaskBody body,
               const std::function<void()>& while_waiting) {
    if (busy_.exchange(true, std::memory_order_acquire)) return false;
    if (std::ssize(slots_) < threads) threads = grow(threads);
    if (threads > 1) run(tasks, threads, body, while_waiting);
    busy_.store(false, std::memory_order_release);
    return threads > 1;
  }

 private:
  void run(std::int64_t tasks, int threads, TaskBody body,
           const std::function<void()>& while_waiting) noexcept {
    const std::int64_t unit = ((tasks - 1) >> 31) + 1;
    const std::int64_t units = (tasks - 1) / unit + 1;
    const Job job{.body = body,
                  .tasks = tasks,
                  .unit = unit,
                  .mode = FpControl::current(),
                  .threads = threads};
    const auto share = [&](int index) {
      return Range{.begin = static_cast<std::uint32_t>(units * index / threads),
                   .end = static_cast<std::uint32_t>(units * (index + 1) / threads)};
    };
    slot(0).range.store(share(0), std::memory_order_relaxed);
    // Last to first, so that a worker has its offer before the one that wakes it does.
    for (int index = threads - 1; index > 0; --index) {
      Slot& worker = slot(index);
      worker.job = job;
      worker.range.store(share(index), std::memory_order_relaxed);
      worker.state.store(kOffered, std::memory_order_release);
    }
    // One barrier for all the offers, before any `asleep` is read. It pairs with `await_offer`.
    slot(0).state.store(kWorking, std::memory_order_seq_cst);
    auto take_part = [&](int index) {
      if (index == 0) {
        work(job, 0);
        for (int other = 1; other < threads; ++other) withdraw_or_await(slot(other), while_waiting);
      } else if (index < threads) {
        accept_offer(slot(index));
      }
    };
    if (!is_borrowing()) {
      take_part(0);
      return;
    }
    auto enter = [&, library = lender] { take_part(library->thread_number()); };
    // The whole team, since GNU's library ends the threads that a smaller one leaves out.
    lender->parallel([](void* data) { (*static_cast<decltype(enter)*>(data))(); }, &enter, 0, 0);
  }

  /// Returns when no task is unclaimed.
  void work(const Job& job, int index) {
    const int threads = job.threads;
    for (int other = index * kWakeFanOut + 1; other <= (index + 1) * kWakeFanOut && other < threads;
         ++other) {
      std::atomic<std::uint32_t>& asleep = slot(other).asleep;
      if (asleep.load() != 0 && asleep.exchange(0) != 0) futex_wake(asleep, 1);
    }
    const std::int64_t units = std::min<std::int64_t>(job.tasks, std::int64_t{1} << 31);
    const auto least = static_cast<std::uint32_t>((units - 1) / (threads * kFinestSplit) + 1);
    for (int step = 0; step < threads; ++step) {
      std::atomic<Range>& share = slot((index + step) % threads).range;
      for (;;) {
        const Range piece = claim(share, step == 0, least);
        if (piece.begin == piece.end) break;
        const std::int64_t last_unit = (piece.end - 1) * job.unit;
        job.body(piece.begin * job.unit, last_unit + std::min(job.unit, job.tasks - last_unit),
                 index);
      }
    }
  }

  static void withdraw_or_await(Slot& worker, const std::function<void()>& while_waiting) {
    const auto idle = [&] { return worker.state.load(std::memory_order_acquire) == kIdle; };
    std::uint32_t state = worker.state.load(std::memory_order_acquire);
    if (state == kOffered && worker.state.compare_exchange_strong(state, kIdle)) return;
    if (spin_until(idle)) return;
    state = kWorking;
    worker.state.compare_exchange_strong(state, kAwaited);
    while (!idle()) {
      futex_wait(worker.state, kAwaited, LongWork::kInterval);
      if (while_waiting) while_waiting();
    }
  }

  /// Returns when there is an offer. After waking it spins again, even if the offer has been
  /// withdrawn meanwhile, because the next job is likely to follow soon.
  static void await_offer(Slot& self) {
    const auto offered = [&] { return self.state.load() == kOffered; };
    while (!spin_until(offered)) {
      self.asleep.store(1);
      if (!offered()) futex_wait(self.asleep, 1);
      self.asleep.store(0, std::memory_order_relaxed);
    }
  }

  void accept_offer(Slot& self) {
    std::uint32_t state = kOffered;
    if (!self.state.compare_exchange_strong(state, kWorking)) return;
    const Job job = *self.job;
    const FpMode mode(job.mode);
    work(job, self.index);
    if (self.state.exchange(kIdle) == kAwaited) futex_wake(self.state, 1);
  }

  [[noreturn]] void serve(Slot& self) noexcept {
    FpControl::standard(false).apply();  // The usual mode of a job, which then changes nothing.
    for (;;) {
      await_offer(self);
      accept_offer(self);
    }
  }

  /// Starts workers, and returns how many threads there now are, the caller included. Workers read
  /// `slots_` only during a job, so it can change here.
  int grow(int threads) {
    if (jobs_to_wait_ > 0) --jobs_to_wait_;
    while (jobs_to_wait_ == 0 && std::ssize(slots_) < threads) {
      if (!add_slot()) jobs_to_wait_ = kJobsAfterRefusal;
    }
    return static_cast<int>(slots_.size());
  }

  bool add_slot() {
    try {
      slots_.push_back(std::make_unique<Slot>());
    } catch (const std::bad_alloc&) {
      return false;
    }
    Slot& added = *slots_.back();
    added.index = static_cast<int>(slots_.size()) - 1;
    if (added.index == 0 || is_borrowing()) return true;
    if (start_thread("hotfuse-worker", [this, &added] { serve(added); })) return true;
    slots_.pop_back();
    return false;
  }

  Slot& slot(int index) { return *slots_[static_cast<std::size_t>(index)]; }

  std::vector<std::unique_ptr<Slot>> slots_;  ///< The first is the caller's.
  int jobs_to_wait_ = 0;
  alignas(128) std::atomic<bool> busy_{false};
};

class BorrowedPool : public Pool {};

/// Kept for each process, since a child often narrows its affinity straight after the fork.
struct KnownThreadCount {
  static constexpr int kCountBits = 16;
  /// The count, below the generation of the options that it came from.
  std::atomic<std::uint64_t> word{0};
};

/// The host's count goes before the affinity mask, which OpenMP may have narrowed to one CPU.
struct KnownLimitOnBorrowing : KnownThreadCount {};

/// `Options::threads`, or if that is 0, `otherwise()`.
template <class Otherwise>
int chosen_count(KnownThreadCount& known, const Otherwise& otherwise) {
  constexpr int kBits = KnownThreadCount::kCountBits;
  const std::uint64_t generation = options_generation();
  if (const std::uint64_t word = known.word.load(std::memory_order_relaxed);
      word >> kBits == generation) {
    return static_cast<int>(word % (1 << kBits));
  }
  const int chosen = options().threads;
  const int count = chosen > 0 ? chosen : std::min(otherwise(), kMaxThreads);
  known.word.store(generation << kBits | static_cast<std::uint64_t>(count),
                   std::memory_order_relaxed);
  return count;
}

}  // namespace

int thread_count() {
  if (lender == nullptr) return chosen_count(per_process<KnownThreadCount>(), available_cpus);
  const int limit = chosen_count(per_process<KnownLimitOnBorrowing>(), [] { return kMaxThreads; });
  return std::clamp(lender->max_threads(), 1, limit);
}

void parallel_for(std::int64_t tasks, int max_threads, TaskBody body,
                  const std::function<void()>& while_waiting) {
  if (tasks <= 0) return;
  if (tasks > 1 && max_threads > 1) {
    const auto threads =
        static_cast<int>(std::min<std::int64_t>(tasks, std::min(max_threads, thread_count())));
    Pool& pool = is_borrowing() ? per_process<BorrowedPool>() : per_process<Pool>();
    if (threads > 1 && pool.try_run(tasks, threads, body, while_waiting)) return;
  }
  body(0, tasks, 0);
}

}  // namespace hotfuse::runtime

namespace hotfuse::detail {

BorrowedThreads::BorrowedThreads(const OpenMp* library)
    : outer_(std::exchange(runtime::lender, library)) {}

BorrowedThreads::~BorrowedThreads() { runtime::lender = outer_; }

}  // namespace hotfuse::detail
