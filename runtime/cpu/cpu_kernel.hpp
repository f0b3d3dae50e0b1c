// A kernel as the CPU launches it: compiled code, or the interpreter until that arrives.
#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <vector>

#include "runtime/code/kernel_store.hpp"
#include "runtime/interpreter/interpreter.hpp"

namespace hotfuse::runtime {

class CpuKernel : public std::enable_shared_from_this<CpuKernel> {
 public:
  explicit CpuKernel(std::shared_ptr<const LoadedKernel> code);
  /// Interpreted. Without `may_compile` it stays so.
  CpuKernel(const ir::Kernel& kernel, Wanted wanted, bool may_compile);

  /// Null while it is interpreted. It changes once, at any moment.
  [[nodiscard]] LoadedKernel::Entry entry() const { return entry_.load(std::memory_order_acquire); }

  /// Only if `entry()` has been null.
  [[nodiscard]] const Interpreter& interpreter() const { return *interpreter_; }
  [[nodiscard]] const Wanted& wanted() const { return wanted_; }

  /// The work that it has been expected to do, or has done, in the interpreter.
  [[nodiscard]] std::int64_t heat() const { return heat_.load(std::memory_order_relaxed); }

  /// Notes an interpreted launch, and queues the compile once that is worth its cost.
  void note_launch(std::int64_t work) noexcept;
  /// Notes launches that are sure to come, and queues the compile now.
  void expect(std::int64_t work) noexcept;

  /// Called once, by the queue.
  void take_over(std::shared_ptr<const LoadedKernel> code);

 private:
  void add_heat(std::int64_t work);
  void queue() noexcept;

  std::atomic<LoadedKernel::Entry> entry_{nullptr};
  std::shared_ptr<const LoadedKernel> code_;
  std::unique_ptr<const Interpreter> interpreter_;
  Wanted wanted_;
  bool may_compile_ = false;
  std::atomic<std::int64_t> heat_{0};
  std::atomic<std::int64_t> launches_{0};
  /// One more than the fork generation in which it was queued: a child has no part in that queue.
  std::atomic<std::uint32_t> queued_in_{0};
};

/// Each of `kernels`, which were planned for `target`, as the compile mode has it. Plans share a
/// kernel, whichever way it runs.
std::vector<std::shared_ptr<CpuKernel>> cpu_kernels(std::span<const ir::Kernel> kernels,
                                                    const codegen::Target& target,
                                                    const ir::Arithmetic& arithmetic);

}  // namespace hotfuse::runtime
