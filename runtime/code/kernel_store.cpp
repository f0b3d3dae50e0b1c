#include "runtime/code/kernel_store.hpp"

#include <algorithm>
#include <atomic>
#include <climits>
#include <exception>
#include <list>
#include <mutex>
#include <unordered_map>
#include <utility>

#include "codegen/protocol.hpp"
#include "runtime/code/bundles.hpp"
#include "runtime/code/chosen_target.hpp"
#include "runtime/code/code_sources.hpp"
#include "runtime/code/vendor_libraries.hpp"
#include "support/counters.hpp"
#include "support/error.hpp"
#include "support/futex.hpp"
#include "support/long_work.hpp"
#include "support/options.hpp"
#include "support/process.hpp"
#include "support/timeline/timeline.hpp"

namespace hotfuse::runtime {
namespace {

/// A LoadedKernel under the key of a CPU's kernel, and a GpuCode under that of a GPU's.
using KernelPointer = std::shared_ptr<const void>;

/// One kernel on its way into memory. The first thread to ask fetches it, and the others wait. It
/// ends with neither a kernel nor an error if that thread would not compile, or was stopped.
struct Load {
  Digest key;
  std::uint32_t generation = fork_generation();
  bool compiles = false;
  KernelPointer kernel;
  std::optional<Error> error;
  std::atomic<std::uint32_t> is_done{0};

  [[nodiscard]] KernelPointer await(const Search& search) const {
    std::optional<LongWork> waiting;
    std::optional<timeline::Span> span;
    while (is_done.load(std::memory_order_acquire) == 0) {
      if (compiles && !search.compiles) return nullptr;
      if (!waiting && search.background == nullptr) waiting.emplace();
      if (!span && compiles) span.emplace(timeline::Phase::Compile);
      futex_wait(is_done, 0, LongWork::kInterval);
      if (waiting) waiting->check();
    }
    // Each thread gets its own, since even a copy would share the message.
    if (error && search.compiles) throw Error(error->kind(), error->what());
    return kernel;
  }
};

/// The kernels in memory: all that are in use, and the last few that were asked for.
class Memory {
 public:
  struct Found {
    KernelPointer kernel;
    std::shared_ptr<Load> load;  ///< If there is no kernel yet.
    bool is_mine = false;        ///< Whether the caller must `finish` the load.
  };

  /// Unless `can_wait`, the caller gets a load of its own beside any that is under way.
  Found find_or_claim(const Digest& key, bool compiles, bool can_wait) {
    const std::lock_guard lock(mutex_);
    Slot& slot = slots_[key];
    if (KernelPointer kernel = slot.kernel.lock()) {
      keep(key, slot, kernel);
      return {.kernel = std::move(kernel)};
    }
    // A load from before a fork has no thread here to finish it.
    if (can_wait && slot.load && slot.load->generation == fork_generation()) {
      return {.load = slot.load};
    }
    slot.load = std::make_shared<Load>();
    slot.load->key = key;
    slot.load->compiles = compiles;
    return {.load = slot.load, .is_mine = true};
  }

  /// Publishes a load that has its kernel or its error. An error is not remembered.
  void finish(Load& load) {
    const std::lock_guard lock(mutex_);
    Slot& slot = slots_[load.key];
    if (slot.load.get() == &load) slot.load.reset();
    if (KernelPointer first = slot.kernel.lock()) load.kernel = std::move(first);
    slot.kernel = load.kernel;
    load.is_done.store(1, std::memory_order_release);
    futex_wake(load.is_done, INT_MAX);
    if (load.kernel) keep(load.key, slot, load.kernel);
    if (slots_.size() >= sweep_at_) sweep();
  }

  void release_unused() {
    const std::lock_guard lock(mutex_);
    for (auto& [key, slot] : slots_) slot.place.reset();
    recent_.clear();
    sweep();
  }

 private:
  using Recent = std::list<std::pair<Digest, KernelPointer>>;

  struct Slot {
    std::weak_ptr<const void> kernel;
    std::shared_ptr<Load> load;
    std::optional<Recent::iterator> place;
  };

  void keep(const Digest& key, Slot& slot, const KernelPointer& kernel) {
    if (slot.place) {
      recent_.splice(recent_.begin(), recent_, *slot.place);
      return;
    }
    slot.place = recent_.emplace(recent_.begin(), key, kernel);
    if (recent_.size() > kMaxUnusedKernels) {
      slots_.at(recent_.back().first).place.reset();
      recent_.pop_back();
    }
  }

  /// Forgets the kernels that have been freed.
  void sweep() {
    std::erase_if(slots_, [](const auto& item) {
      return item.second.kernel.expired() && item.second.load == nullptr;
    });
    sweep_at_ = 2 * std::max(slots_.size(), kMaxUnusedKernels);
  }

  ForkSafeMutex mutex_;
  std::unordered_map<Digest, Slot, DigestHash> slots_;
  Recent recent_;  ///< The latest first.
  std::size_t sweep_at_ = 2 * kMaxUnusedKernels;
};

Memory& memory() { return process_wide<Memory>(); }

/// A kernel that this thread has undertaken to fetch.
struct Claim {
  std::shared_ptr<Load> load;
  const codegen::Request& request;

  [[nodiscard]] bool is_open() const { return load->is_done.load() == 0; }

  void succeed(const codegen::Code& code) const {
    if (codegen::find_target(request.target).machine.is_gpu()) {
      load->kernel = std::make_shared<const GpuCode>(
          GpuCode{code, request.name, load->key, describe_key(request)});
    } else {
      load->kernel = std::make_shared<const LoadedKernel>(code);
    }
    memory().finish(*load);
  }

  void give_up(std::optional<Error> error) const {
    load->error = std::move(error);
    memory().finish(*load);
  }
};

bool fetch_bundled(const Claim& claim) {
  const timeline::Span span(timeline::Phase::Bundle);
  const std::optional<codegen::Code> code = find_in_bundles(claim.request);
  if (!code) return false;
  count(Counter::CacheHits);
  timeline::found(timeline::id_of(claim.load->key), timeline::Level::Bundle);
  claim.succeed(*code);
  return true;
}

void fetch(std::span<const Claim> claims, const Search& search) {
  std::vector<Wanted> wanted;
  for (const Claim& claim : claims) wanted.push_back({claim.request, claim.load->key});
  fetch_code(wanted, search, [&](std::size_t i, const CompileResult& result) {
    if (const Error* error = std::get_if<Error>(&result)) {
      claims[i].give_up(*error);
    } else {
      claims[i].succeed(std::get<codegen::Code>(result));
    }
  });
}

/// The host's signal handlers run during a compile, and may ask for the same kernel.
constinit thread_local bool has_claims = false;

/// Fills in those of `kernels` that are null, as far as it can.
void seek(std::span<const Wanted> wanted, const Search& search, std::span<KernelPointer> kernels) {
  std::vector<std::shared_ptr<Load>> loads(wanted.size());
  std::vector<Claim> claims;
  claims.reserve(wanted.size());
  // A thread fetches all that it has claimed before it waits for another, so none can deadlock.
  {
    const bool is_nested = std::exchange(has_claims, true);
    const auto close = [is_nested](std::vector<Claim>* all) {
      has_claims = is_nested;
      for (const Claim& claim : *all) {
        if (claim.is_open()) claim.give_up(std::nullopt);
      }
    };
    const std::unique_ptr<std::vector<Claim>, decltype(close)> closer(&claims, close);
    for (std::size_t i = 0; i < wanted.size(); ++i) {
      if (kernels[i]) continue;
      Memory::Found found = timeline::during(timeline::Phase::MemoryCache, [&] {
        return memory().find_or_claim(wanted[i].key, search.compiles, !is_nested);
      });
      if (found.is_mine) claims.push_back({found.load, wanted[i].request});
      if (found.is_mine && search.background == nullptr && fetch_bundled(claims.back())) {
        claims.pop_back();
      }
      kernels[i] = std::move(found.kernel);
      loads[i] = std::move(found.load);
    }
    if (!claims.empty()) fetch(claims, search);
  }
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    if (loads[i]) kernels[i] = loads[i]->await(search);
  }
}

template <class Kept>
std::vector<std::shared_ptr<const Kept>> find_all(std::span<const Wanted> wanted,
                                                  const Search& search) {
  std::vector<KernelPointer> kernels(wanted.size());
  do {
    seek(wanted, search, kernels);
  } while (search.compiles && std::ranges::count(kernels, nullptr) > 0);
  std::vector<std::shared_ptr<const Kept>> found;
  found.reserve(kernels.size());
  for (const KernelPointer& kernel : kernels)
    found.push_back(std::static_pointer_cast<const Kept>(kernel));
  return found;
}

/// Compiles what is missing, unless the options rule that out.
template <class Kept>
std::vector<std::shared_ptr<const Kept>> require_all(std::span<const Wanted> wanted) {
  const CompileMode mode = options().compile;
  auto found = find_all<Kept>(
      wanted, {.compiles = mode == CompileMode::Background || mode == CompileMode::Wait});
  for (std::size_t i = 0; i < found.size(); ++i) {
    if (found[i]) continue;
    fail(ErrorKind::Compile, "compile: kernel {} for {} is in no bundle or cache, and {}; {}",
         wanted[i].request.name, wanted[i].request.target,
         mode == CompileMode::Forbid ? "HOTFUSE_COMPILE is forbid"
                                     : "HOTFUSE_COMPILE is off, but only the CPU can interpret",
         describe_bundles(wanted[i].request));
  }
  return found;
}

}  // namespace

std::vector<Wanted> wanted_for(std::span<const ir::Kernel> kernels, const codegen::Target& target,
                               const ir::Arithmetic& arithmetic) {
  codegen::Toolchain toolchain;
  std::exception_ptr no_compiler;  // Which a kernel in a bundle does without.
  try {
    toolchain = toolchain_for(target);
  } catch (const Error&) {
    no_compiler = std::current_exception();
  }
  std::vector<Wanted> wanted;
  wanted.reserve(kernels.size());
  for (const ir::Kernel& kernel : kernels) {
    codegen::Request request =
        codegen::make_request(kernel, target, arithmetic, codegen::Output::Code, toolchain);
    if (no_compiler && !find_in_bundles(request)) std::rethrow_exception(no_compiler);
    const Digest key = kernel_key(request);
    wanted.push_back({std::move(request), key});
  }
  return wanted;
}

std::vector<std::shared_ptr<const LoadedKernel>> find_kernels(std::span<const Wanted> wanted) {
  return find_all<LoadedKernel>(wanted, {});
}

std::shared_ptr<const LoadedKernel> compile_kernel(const Wanted& wanted,
                                                   const CodeSources& sources) {
  return find_all<LoadedKernel>({&wanted, 1}, {.compiles = true, .background = &sources}).front();
}

std::vector<std::shared_ptr<const LoadedKernel>> load_kernels(std::span<const ir::Kernel> kernels,
                                                              const codegen::Target& target,
                                                              const ir::Arithmetic& arithmetic) {
  require_runs_here(target);
  return require_all<LoadedKernel>(wanted_for(kernels, target, arithmetic));
}

std::vector<std::shared_ptr<const GpuCode>> find_code(std::span<const ir::Kernel> kernels,
                                                      const codegen::Target& target,
                                                      const ir::Arithmetic& arithmetic) {
  ensure(target.machine.is_gpu(), "find_code is for GPUs");
  if (kernels.empty()) return {};
  return require_all<GpuCode>(wanted_for(kernels, target, arithmetic));
}

void store_cubin(const GpuCode& code, std::string cubin) {
  const codegen::Code both{.bytes = code.bytes, .cubin = std::move(cubin)};
  cache::Store(options()).put(cache::Item{code.key, code.description, codegen::encode(both)});
}

void release_unused_kernels() { memory().release_unused(); }

}  // namespace hotfuse::runtime
