#include "runtime/cpu/cpu_kernel.hpp"

#include <algorithm>
#include <mutex>
#include <unordered_map>

#include "runtime/code/bundles.hpp"
#include "runtime/code/compile_queue.hpp"
#include "runtime/code/compiler.hpp"
#include "support/error.hpp"
#include "support/log.hpp"
#include "support/options.hpp"
#include "support/process.hpp"

namespace hotfuse::runtime {
namespace {

/// A kernel that nothing promised to repeat is compiled after this many launches, or after work
/// that takes the interpreter about as long as a compile.
constexpr std::int64_t kLaunchesWorthCompiling = 8;
constexpr std::int64_t kWorkWorthCompiling = 500'000'000;

/// What an interpreted launch costs however little it does.
constexpr std::int64_t kWorkOfALaunch = 10'000;
constexpr std::int64_t kMostHeat = std::int64_t{1} << 56;

using Kernels = std::vector<std::shared_ptr<CpuKernel>>;

/// The kernels that missed and are still in use, so that a plan for another shape neither looks
/// for them again nor counts their launches afresh.
class Misses {
 public:
  std::shared_ptr<CpuKernel> find(const Digest& key, std::uint64_t generation) {
    const std::lock_guard lock(mutex_);
    const auto found = entries_.find(key);
    const bool is_known = found != entries_.end() && found->second.generation == generation;
    return is_known ? found->second.kernel.lock() : nullptr;
  }

  /// Returns `kernel`, or the one that another thread was first to add.
  std::shared_ptr<CpuKernel> add(const std::shared_ptr<CpuKernel>& kernel,
                                 std::uint64_t generation) {
    const std::lock_guard lock(mutex_);
    Entry& entry = entries_[kernel->wanted().key];
    if (entry.generation == generation) {
      if (std::shared_ptr<CpuKernel> first = entry.kernel.lock()) return first;
    }
    entry = {kernel, generation};
    if (entries_.size() >= sweep_at_) {
      std::erase_if(entries_, [](const auto& item) { return item.second.kernel.expired(); });
      sweep_at_ = 2 * std::max(entries_.size(), kMaxUnusedKernels);
    }
    return kernel;
  }

 private:
  struct Entry {
    std::weak_ptr<CpuKernel> kernel;
    std::uint64_t generation = 0;  ///< Of the options and the bundles, which say where to look.
  };

  ForkSafeMutex mutex_;
  std::unordered_map<Digest, Entry, DigestHash> entries_;
  std::size_t sweep_at_ = kMaxUnusedKernels;
};

/// Warns if there is none.
bool has_compiler() {
  const std::optional<std::string> lack = missing_compiler();
  if (lack)
    warn_once("no compiler", "kernels that are in no bundle or cache are interpreted: " + *lack);
  return !lack;
}

Kernels as_compiled(const std::vector<std::shared_ptr<const LoadedKernel>>& codes) {
  Kernels kernels;
  for (const auto& code : codes) kernels.push_back(std::make_shared<CpuKernel>(code));
  return kernels;
}

}  // namespace

CpuKernel::CpuKernel(std::shared_ptr<const LoadedKernel> code) { take_over(std::move(code)); }

CpuKernel::CpuKernel(const ir::Kernel& kernel, Wanted wanted, bool may_compile)
    : interpreter_(std::make_unique<const Interpreter>(kernel, wanted.request.arithmetic)),
      wanted_(std::move(wanted)),
      may_compile_(may_compile) {}

void CpuKernel::note_launch(std::int64_t work) noexcept {
  if (!may_compile_) return;
  add_heat(work);
  const std::int64_t launches = launches_.fetch_add(1, std::memory_order_relaxed) + 1;
  if (launches >= kLaunchesWorthCompiling || heat() >= kWorkWorthCompiling) queue();
}

void CpuKernel::expect(std::int64_t work) noexcept {
  if (!may_compile_) return;
  add_heat(work);
  launches_.store(kLaunchesWorthCompiling, std::memory_order_relaxed);
  queue();
}

void CpuKernel::take_over(std::shared_ptr<const LoadedKernel> code) {
  code_ = std::move(code);
  entry_.store(code_->entry(), std::memory_order_release);
}

void CpuKernel::add_heat(std::int64_t work) {
  // Threads that race here lose a little of it, which changes only the order of compiles.
  heat_.store(std::min(heat() + std::min(work, kMostHeat) + kWorkOfALaunch, kMostHeat),
              std::memory_order_relaxed);
}

void CpuKernel::queue() noexcept {
  const std::uint32_t here = fork_generation() + 1;
  if (queued_in_.load(std::memory_order_relaxed) == here || queued_in_.exchange(here) == here)
    return;
  try {
    compile_in_background(shared_from_this());
  } catch (const std::exception&) {
    queued_in_.store(0);  // Out of memory. The next launch tries again.
  }
}

Kernels cpu_kernels(std::span<const ir::Kernel> kernels, const codegen::Target& target,
                    const ir::Arithmetic& arithmetic) {
  const std::uint64_t generation = options_generation() + bundles_loaded();
  const CompileMode mode = options().compile;
  if (mode == CompileMode::Forbid || (mode == CompileMode::Wait && !missing_compiler())) {
    return as_compiled(load_kernels(kernels, target, arithmetic));
  }

  auto& misses = process_wide<Misses>();
  Kernels result;
  std::vector<Wanted> sought;
  std::vector<std::size_t> places;
  for (Wanted& wanted : wanted_for(kernels, target, arithmetic)) {
    if (result.emplace_back(misses.find(wanted.key, generation))) continue;
    places.push_back(result.size() - 1);
    sought.push_back(std::move(wanted));
  }
  const std::vector<std::shared_ptr<const LoadedKernel>> codes = find_kernels(sought);
  const bool may_compile =
      mode != CompileMode::Off && std::ranges::count(codes, nullptr) > 0 && has_compiler();
  for (std::size_t i = 0; i < sought.size(); ++i) {
    result[places[i]] = codes[i]
                            ? std::make_shared<CpuKernel>(codes[i])
                            : misses.add(std::make_shared<CpuKernel>(
                                             kernels[places[i]], std::move(sought[i]), may_compile),
                                         generation);
  }
  return result;
}

}  // namespace hotfuse::runtime
