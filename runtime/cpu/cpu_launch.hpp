// Runs one kernel launch on the CPU's threads, compiled or interpreted.
#pragma once

#include <atomic>
#include <optional>

#include "ir/kernel_pause.hpp"
#include "ir/plan.hpp"
#include "runtime/cpu/cpu_kernel.hpp"
#include "runtime/labels.hpp"
#include "support/long_work.hpp"

namespace hotfuse::runtime {

/// Each thread's part of a call's memory: an ir::Pause, the scratch, and the interpreter's own.
struct ThreadMemory {
  std::int64_t scratch_bytes = 0;
  std::int64_t interpreter_bytes = 0;
  std::byte* first = nullptr;

  [[nodiscard]] std::int64_t bytes() const {
    return std::int64_t{sizeof(ir::Pause)} + scratch_bytes + interpreter_bytes;
  }
  [[nodiscard]] std::byte* scratch(int thread) const {
    return first + (thread * bytes()) + sizeof(ir::Pause);
  }
};

/// Whether the host wants a call stopped.
class Watch {
 public:
  /// The host hears nothing of a call that is not long.
  explicit Watch(bool is_long) {
    if (is_long) work_.emplace();
  }

  /// Thread 0, the caller's, asks the host. The others learn its answer.
  bool is_stopped(int thread) {
    if (!work_) return false;
    if (thread == 0 && !is_stopped_.load(std::memory_order_relaxed) && work_->should_stop()) {
      is_stopped_.store(true, std::memory_order_relaxed);
    }
    return is_stopped_.load(std::memory_order_relaxed);
  }

 private:
  std::optional<LongWork> work_;
  std::atomic<bool> is_stopped_{false};
};

/// The threads that `launch` has work for.
int useful_threads(const ir::KernelLaunch& launch, bool is_interpreted);

/// What the launches of one call share.
struct CpuCall {
  const std::int64_t* words = nullptr;  ///< The plan's, with their addresses filled in.
  ThreadMemory memory;
  int threads = 1;  ///< That `memory` has room for.
  Watch& watch;

  /// Once `watch` says so, it may return with the launch half done.
  void launch(const ir::KernelLaunch& launch, CpuKernel& kernel, bool can_pause, Label label) const;
};

}  // namespace hotfuse::runtime
