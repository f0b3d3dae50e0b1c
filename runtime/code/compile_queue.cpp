// Each of the queue's threads keeps one worker busy, and ends when there is nothing left to do.
#include "runtime/code/compile_queue.hpp"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <cstdlib>
#include <mutex>
#include <vector>

#include "runtime/code/code_sources.hpp"
#include "runtime/cpu/cpu_kernel.hpp"
#include "runtime/cpu/thread_pool.hpp"
#include "runtime/thread.hpp"
#include "support/error.hpp"
#include "support/log.hpp"
#include "support/long_work.hpp"
#include "support/process.hpp"
#include "support/timeline/timeline.hpp"

namespace hotfuse::runtime {
namespace {

constinit thread_local bool is_queue_thread = false;

struct Job {
  std::shared_ptr<CpuKernel> kernel;
  /// Made by the thread that queued it. Ours must not read the environment, which the host may be
  /// changing.
  std::unique_ptr<const CodeSources> sources;

  void run() const noexcept try {
    const HeldWarnings warnings;
    try {
      kernel->take_over(compile_kernel(kernel->wanted(), *sources));
    } catch (const std::exception& error) {
      warn_once("background compile", fmt::format("{}. It stays interpreted", error.what()));
    }
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): no memory even to warn.
  }
};

class Queue {
 public:
  void add(Job job) {
    const int cpus = thread_count();
    const std::lock_guard lock(mutex_);
    if (is_closed_) return;
    if (jobs_.size() >= kMaxQueuedKernels) {
      std::erase_if(jobs_, [](const Job& each) { return each.kernel.use_count() == 1; });
    }
    jobs_.push_back(std::move(job));
    cpus_ = cpus;
    start_threads();
  }

  /// Says whether nothing more will happen: it is idle, or the system gives it no thread.
  bool await(std::chrono::milliseconds time) {
    std::unique_lock lock(mutex_);
    ++waiters_;
    start_threads();
    const bool is_idle = idle_.wait_for(lock, time, [this] { return threads_ == 0; });
    --waiters_;
    return is_idle;
  }

  /// No job starts afterwards.
  void close() {
    const std::lock_guard lock(mutex_);
    is_closed_ = true;
  }

 private:
  [[nodiscard]] int most_threads() const {
    if (is_closed_) return 0;
    return waiters_ > 0 ? cpus_ : std::max(1, cpus_ / 2);
  }

  void start_threads() {
    while (threads_ < most_threads() && threads_ - running_ < std::ssize(jobs_) &&
           start_thread("hotfuse-compile", [this] { serve(); })) {
      ++threads_;
    }
  }

  void serve() {
    is_queue_thread = true;
    std::unique_lock lock(mutex_);
    while (!jobs_.empty() && threads_ <= most_threads()) {
      const auto hottest =
          std::ranges::max_element(jobs_, {}, [](const Job& job) { return job.kernel->heat(); });
      const Job job = std::move(*hottest);
      jobs_.erase(hottest);
      ++running_;
      lock.unlock();
      job.run();
      lock.lock();
      --running_;
    }
    if (--threads_ == 0) idle_.notify_all();
  }

  std::mutex mutex_;
  std::condition_variable idle_;
  std::vector<Job> jobs_;
  int cpus_ = 1;
  int threads_ = 0;
  int running_ = 0;  ///< Threads that have a job.
  int waiters_ = 0;
  bool is_closed_ = false;
};

Queue& queue() { return per_process<Queue>(); }

void drain_at_exit() {
  static constinit std::atomic<bool> is_arranged{false};
  if (is_arranged.exchange(true)) return;
  // If there is no room for the handler, exit does not wait, and only the cache is the poorer.
  static_cast<void>(std::atexit([] {
    queue().await(kExitWait);
    queue().close();
  }));
}

}  // namespace

void compile_in_background(std::shared_ptr<CpuKernel> kernel) {
  Job job{std::move(kernel), std::make_unique<const CodeSources>()};
  drain_at_exit();
  queue().add(std::move(job));
}

void await_compile_queue() {
  const timeline::Span span(timeline::Phase::Compile);
  if (is_queue_thread) return;  // The log callback would be waiting for itself.
  LongWork waiting;
  while (!queue().await(LongWork::kInterval)) waiting.check();
}

}  // namespace hotfuse::runtime
