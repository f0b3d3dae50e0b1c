#include "runtime/cpu/thread_pool.hpp"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cfenv>
#include <cfloat>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

#include "../support/harness.hpp"
#include "malloc_count.hpp"
#include "runtime/cpu/cpu_count.hpp"
#include "runtime/fp_mode.hpp"

namespace hotfuse::runtime {
namespace {

using namespace harness;

/// Calls `body` once on each of `threads` threads, all at once. It hangs if a thread never comes.
void on_every_thread(int threads, const std::function<void(int)>& body) {
  std::atomic<int> arrived = 0;
  parallel_for(threads, threads, [&](std::int64_t, std::int64_t, int thread) {
    body(thread);
    ++arrived;
    while (arrived < threads) usleep(50);
  });
}

void expect_each_task_once(std::int64_t tasks, int max_threads) {
  std::vector<int> runs(tasks);
  std::vector<std::atomic<int>> inside(max_threads);
  parallel_for(tasks, max_threads, [&](std::int64_t begin, std::int64_t end, int thread) {
    ASSERT_TRUE(0 <= begin && begin < end && end <= tasks && 0 <= thread && thread < max_threads);
    EXPECT_EQ(++inside[thread], 1);
    for (std::int64_t task = begin; task < end; ++task) ++runs[task];
    --inside[thread];
  });
  ASSERT_EQ(runs, std::vector<int>(tasks, 1));
}

/// The content of /proc's `file` for each worker.
std::vector<std::string> workers(const std::string& file) {
  std::vector<std::string> result;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    if (read_file(task.path() / "comm", 100) == "hotfuse-worker\n") {
      result.push_back(read_file(task.path() / file, 1 << 16).value());
    }
  }
  return result;
}

void await_sleeping_workers() {
  const auto asleep = [](const std::string& stat) {
    return stat.find(") S ") != std::string::npos;
  };
  while (!std::ranges::all_of(workers("stat"), asleep)) usleep(1000);
}

TEST(ThreadPool, RunsEachTaskOnce) {
  const ScopedThreads threads(7);
  for (int round = 0; round < 30; ++round) {
    for (const int max_threads : {1, 2, 3, 7, 100}) {
      for (const int tasks : {0, 1, 2, 3, 6, 7, 8, 100, 10'007})
        expect_each_task_once(tasks, max_threads);
    }
  }
}

TEST(ThreadPool, CoversMoreTasksThanThirtyTwoBitsHold) {
  const ScopedThreads threads(3);
  for (const std::int64_t tasks : {std::int64_t{1} << 31, (std::int64_t{1} << 31) + 1,
                                   (std::int64_t{5} << 40) + 3, INT64_MAX}) {
    std::mutex mutex;
    std::map<std::int64_t, std::int64_t> ranges;
    parallel_for(tasks, 3, [&](std::int64_t begin, std::int64_t end, int) {
      const std::lock_guard lock(mutex);
      EXPECT_TRUE(ranges.emplace(begin, end).second);
    });
    std::int64_t next = 0;
    for (const auto& [begin, end] : ranges) ASSERT_EQ(begin, std::exchange(next, end));
    EXPECT_EQ(next, tasks);
  }
}

TEST(ThreadPool, EachThreadStartsOnItsOwnShare) {
  const ScopedThreads threads(4);
  std::array<std::int64_t, 4> first{-1, -1, -1, -1};
  std::atomic<int> started = 0;
  parallel_for(400, 4, [&](std::int64_t begin, std::int64_t, int thread) {
    if (first[thread] >= 0) return;
    first[thread] = begin;
    ++started;
    while (started < 4) usleep(50);
  });
  EXPECT_EQ(first, (std::array<std::int64_t, 4>{0, 100, 200, 300}));
}

TEST(ThreadPool, TheRestOfASlowThreadsShareIsStolen) {
  const ScopedThreads threads(2);
  std::atomic<std::int64_t> claimed = 0;
  std::atomic<std::int64_t> by_caller = 0;
  parallel_for(100, 2, [&](std::int64_t begin, std::int64_t end, int thread) {
    claimed += end - begin;
    if (thread != 0) return;
    by_caller += end - begin;
    while (claimed < 100) usleep(50);
  });
  EXPECT_LE(by_caller, 25);
}

TEST(ThreadPool, TheCallerWaitsForALongTask) {
  const ScopedThreads threads(2);
  std::atomic<bool> started = false;
  bool finished = false;
  parallel_for(2, 2, [&](std::int64_t, std::int64_t, int thread) {
    while (thread == 0 && !started) usleep(50);
    if (thread == 0) return;
    started = true;
    usleep(20'000);
    finished = true;
  });
  EXPECT_TRUE(finished);
}

TEST(ThreadPool, WorkersStartOnFirstNeedSleepWhenIdleAndWakeAgain) {
  EXPECT_EQ(in_child([] {
              const ScopedThreads threads(23);
              expect_each_task_once(1, 23);
              expect_each_task_once(100, 1);
              EXPECT_EQ(workers("comm").size(), 0U);
              on_every_thread(3, [](int) {});
              EXPECT_EQ(workers("comm").size(), 2U);
              for (int round = 0; round < 3; ++round) {
                on_every_thread(23, [](int) {});
                await_sleeping_workers();
              }
              expect_each_task_once(1000, 100);
              EXPECT_EQ(workers("comm").size(), 22U);
            }),
            kQuietSuccess);
}

TEST(ThreadPool, TheCallerDoesNotWaitForAWorkerThatNeverComes) {
  EXPECT_EQ(in_child([] {
              const ScopedThreads threads(2);
              // A fault's signal is the only kind that a worker takes.
              std::signal(SIGTRAP, [](int) { sleep(1000); });
              pthread_t worker{};
              on_every_thread(2, [&](int thread) {
                if (thread == 1) worker = pthread_self();
              });
              await_sleeping_workers();
              pthread_kill(worker, SIGTRAP);
              for (int round = 0; round < 100; ++round) expect_each_task_once(100, 2);
            }),
            kQuietSuccess);
}

TEST(ThreadPool, ACallAllocatesNothing) {
  const ScopedThreads threads(4);
  on_every_thread(4, [](int) {});
  std::atomic<std::int64_t> done = 0;
  const std::uint64_t before = malloc_count();
  for (int round = 0; round < 1000; ++round) {
    parallel_for(64, thread_count(),
                 [&](std::int64_t begin, std::int64_t end, int) { done += end - begin; });
  }
  EXPECT_EQ(malloc_count(), before);
  EXPECT_EQ(done, 64'000);
}

TEST(ThreadPool, NestedAndConcurrentCallsAllFinish) {
  const ScopedThreads threads(3);
  on_every_thread(3, [](int) { expect_each_task_once(50, 3); });
  std::array<std::jthread, 4> callers;
  for (std::jthread& caller : callers) {
    caller = std::jthread([] {
      for (int round = 0; round < 2000; ++round) expect_each_task_once(round % 40, 3);
    });
  }
}

TEST(ThreadPool, WorkersBlockTheHostsSignalsAndTheCallerDoesNot) {
  const ScopedThreads threads(5);
  on_every_thread(5, [](int thread) {
    sigset_t mask;
    pthread_sigmask(SIG_BLOCK, nullptr, &mask);
    for (const int signal : {SIGTERM, SIGCHLD, SIGALRM, SIGUSR1}) {
      EXPECT_EQ(sigismember(&mask, signal), thread == 0 ? 0 : 1);
    }
  });
}

TEST(ThreadPool, AChildForkedDuringAJobHasWorkersOfItsOwnAndExitsDuringOne) {
  const ScopedThreads threads(3);
  std::atomic<bool> running = false;
  const std::jthread busy([&](const std::stop_token& stop) {
    on_every_thread(3, [&](int) {
      running = true;
      while (!stop.stop_requested()) usleep(1000);
    });
  });
  while (!running) usleep(100);
  usleep(10'000);
  const Outcome outcome = in_child([] {
    on_every_thread(3, [](int) {});
    std::thread([] {
      for (;;) parallel_for(100, 3, [](std::int64_t, std::int64_t, int) {});
    }).detach();
    usleep(2000);
    std::exit(0);
  });
  EXPECT_EQ(outcome.status, 0) << outcome.errors;
}

TEST(ThreadCount, FollowsTheSettingAndElseTheAffinity) {
  const ScopedThreads automatic(0);
  EXPECT_GE(thread_count(), 1);
  EXPECT_EQ(in_child([] {
              cpu_set_t one{};
              CPU_SET(sched_getcpu(), &one);
              ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
              EXPECT_EQ(thread_count(), 1);
              const ScopedThreads chosen(9);
              EXPECT_EQ(thread_count(), 9);
            }),
            kQuietSuccess);
}

TEST(ThreadCount, TheTightestQuotaOfACgroupV2AndItsAncestorsCounts) {
  const TemporaryFolder root;
  EXPECT_EQ(cgroup_cpu_limit(root.path()), std::nullopt);
  write_text(root / "proc/self/cgroup", "0::/pod/job:1\n");
  write_text(root / "sys/fs/cgroup/pod/job:1/cpu.max", "max 100000\n");
  EXPECT_EQ(cgroup_cpu_limit(root.path()), std::nullopt);
  write_text(root / "sys/fs/cgroup/pod/job:1/cpu.max", "800000 100000\n");
  EXPECT_EQ(cgroup_cpu_limit(root.path()), 8);
  write_text(root / "sys/fs/cgroup/pod/cpu.max", "250000 100000\n");
  EXPECT_EQ(cgroup_cpu_limit(root.path()), 3);
  write_text(root / "proc/self/cgroup", "0::/\n");
  write_text(root / "sys/fs/cgroup/cpu.max", "5000 100000\n");
  EXPECT_EQ(cgroup_cpu_limit(root.path()), 1);
}

TEST(ThreadCount, AContainersCgroupV1IsFoundAtTheTop) {
  const TemporaryFolder root;
  write_text(root / "proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/abc\n0::/\n");
  write_text(root / "sys/fs/cgroup/cpu/other/cpu.cfs_quota_us", "1000\n");
  write_text(root / "sys/fs/cgroup/cpu/other/cpu.cfs_period_us", "1000\n");
  write_text(root / "sys/fs/cgroup/cpu/cpu.cfs_period_us", "50000\n");
  write_text(root / "sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(cgroup_cpu_limit(root.path()), std::nullopt);
  write_text(root / "sys/fs/cgroup/cpu/cpu.cfs_quota_us", "200000\n");
  EXPECT_EQ(cgroup_cpu_limit(root.path()), 4);
}

/// Computed at run time, in the thread's mode.
[[gnu::noinline]] bool product_is(float a, float b, std::uint32_t bits) {
  const volatile float left = a;
  const volatile float product = left * b;
  return std::bit_cast<std::uint32_t>(float{product}) == bits;
}

bool rounds_up() { return product_is(1 + FLT_EPSILON, 1 + FLT_EPSILON, 0x3f800003); }
bool flushes_results() { return product_is(FLT_MIN, 0.5F, 0); }
bool flushes_operands() { return product_is(FLT_TRUE_MIN, 0x1p100F, 0); }

TEST(FpMode, SetsTheKernelsModeAndRestoresTheHosts) {
  std::fesetround(FE_UPWARD);
  {
    const FpMode flushing(true);
    EXPECT_TRUE(!rounds_up() && flushes_results() && flushes_operands());
    {
      const FpMode keeping(false);
      EXPECT_TRUE(!rounds_up() && !flushes_results() && !flushes_operands());
    }
    EXPECT_TRUE(flushes_results() && flushes_operands());
  }
  EXPECT_TRUE(rounds_up() && !flushes_results() && !flushes_operands());
  std::fesetround(FE_TONEAREST);
}

TEST(FpMode, MasksTheHostsTraps) {
  EXPECT_EQ(in_child([] {
              feenableexcept(FE_OVERFLOW);
              const FpControl host = FpControl::current();
              {
                const FpMode mode(false);
                EXPECT_TRUE(product_is(FLT_MAX, 2, 0x7f800000));
              }
              EXPECT_EQ(FpControl::current(), host);
            }),
            kQuietSuccess);
}

TEST(FpMode, WorkersFollowTheCaller) {
  const ScopedThreads threads(3);
  for (const bool flush : {true, false, true, false}) {
    const FpMode mode(flush);
    on_every_thread(3, [&](int) { EXPECT_EQ(flushes_results(), flush); });
  }
}

}  // namespace
}  // namespace hotfuse::runtime
