#include "runtime/kernel_store.hpp"

#include <algorithm>
#include <atomic>
#include <climits>
#include <exception>
#include <list>
#include <mutex>
#include <unordered_map>

#include "cache/store.hpp"
#include "codegen/protocol.hpp"
#include "runtime/compiler.hpp"
#include "runtime/vendor_libraries.hpp"
#include "support/counters.hpp"
#include "support/error.hpp"
#include "support/futex.hpp"
#include "support/options.hpp"
#include "support/process.hpp"

namespace hotfuse::runtime {
namespace {

/// A LoadedKernel under the key of a CPU's kernel, and a GpuCode under that of a GPU's.
using KernelPointer = std::shared_ptr<const void>;

/// One kernel on its way into memory. The first thread to ask fetches it, and the others wait.
struct Load {
  Digest key;
  std::uint32_t generation = fork_generation();
  KernelPointer kernel;
  std::exception_ptr error;
  std::atomic<std::uint32_t> is_done{0};

  [[nodiscard]] KernelPointer await() const {
    while (is_done.load(std::memory_order_acquire) == 0) futex_wait(is_done, 0);
    if (error) std::rethrow_exception(error);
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

  Found find_or_claim(const Digest& key) {
    const std::lock_guard lock(mutex_);
    Slot& slot = slots_[key];
    if (KernelPointer kernel = slot.kernel.lock()) {
      keep(key, slot, kernel);
      return {.kernel = std::move(kernel)};
    }
    // A load from before a fork has no thread here to finish it.
    if (slot.load && slot.load->generation == fork_generation()) return {.load = slot.load};
    slot.load = std::make_shared<Load>();
    slot.load->key = key;
    return {.load = slot.load, .is_mine = true};
  }

  /// Publishes a load that has its kernel or its error. An error is not remembered.
  void finish(Load& load) {
    const std::lock_guard lock(mutex_);
    Slot& slot = slots_.at(load.key);
    slot.load.reset();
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

/// What went into a key, for `hotfuse cache list`.
std::string describe(const codegen::Request& request) {
  const ir::Arithmetic& arithmetic = request.arithmetic;
  std::string text = fmt::format(
      "{} for {}\nkernel: {}\nfast math: {}\nflush subnormals: {}\nkernel ABI: {}\ncompiler: {}",
      request.name, request.target, digest(request.kernel).hex(), arithmetic.fast_math,
      arithmetic.flush_subnormals, ir::kKernelAbi, codegen::build_id());
  for (const auto& [path, stamp] : {request.toolchain.compiler, request.toolchain.assembler}) {
    if (!path.empty()) text += fmt::format("\nwith: {}, {}", path, stamp);
  }
  return text;
}

/// A kernel that this thread has undertaken to fetch.
struct Claim {
  std::shared_ptr<Load> load;
  codegen::Request request;

  [[nodiscard]] bool is_open() const { return load->is_done.load() == 0; }

  void succeed(const codegen::Code& code) const {
    if (codegen::find_target(request.target).machine.is_gpu()) {
      load->kernel = std::make_shared<const GpuCode>(
          GpuCode{code, request.name, load->key, describe(request)});
    } else {
      load->kernel = std::make_shared<const LoadedKernel>(code);
    }
    memory().finish(*load);
  }

  void give_up(std::exception_ptr error) const {
    load->error = std::move(error);
    memory().finish(*load);
  }
};

void fetch(std::span<const Claim> claims) {
  const cache::Store store(options());
  std::vector<Digest> keys;
  for (const Claim& claim : claims) keys.push_back(claim.load->key);
  const cache::Store::Payloads payloads = store.get(keys, /*will_compile=*/true);
  std::vector<const Claim*> misses;
  std::vector<codegen::Request> requests;
  for (std::size_t i = 0; i < claims.size(); ++i) {
    const Claim& claim = claims[i];
    const std::optional<std::string>& stored = payloads[i];
    const std::optional<codegen::Code> code = stored ? codegen::decode_code(*stored) : std::nullopt;
    count(code ? Counter::CacheHits : Counter::CacheMisses);
    if (code) {
      claim.succeed(*code);
    } else {
      misses.push_back(&claim);
      requests.push_back(claim.request);
    }
  }
  if (misses.empty()) return;

  const std::vector<CompileResult> results = compile_all(requests);
  std::vector<cache::Item> compiled;
  for (std::size_t i = 0; i < misses.size(); ++i) {
    if (const Error* error = std::get_if<Error>(&results[i])) {
      misses[i]->give_up(std::make_exception_ptr(*error));
      continue;
    }
    const auto& code = std::get<codegen::Code>(results[i]);
    count(Counter::Compiles);
    misses[i]->succeed(code);
    compiled.push_back({misses[i]->load->key, describe(requests[i]), codegen::encode(code)});
  }
  store.put(compiled);
}

void require_runs_here(const codegen::Target& target) {
  if (codegen::runs_here(target)) return;
  fail(ErrorKind::Value, "cpu_target: code for {} cannot run on this CPU, whose best target is {}",
       target.name, codegen::host_target().name);
}

template <class Kept>
std::vector<std::shared_ptr<const Kept>> find_all(std::span<const ir::Kernel> kernels,
                                                  const codegen::Target& target,
                                                  const ir::Arithmetic& arithmetic) {
  const codegen::Toolchain toolchain = toolchain_for(target);
  std::vector<Memory::Found> found;
  std::vector<Claim> claims;
  found.reserve(kernels.size());
  claims.reserve(kernels.size());
  // A thread fetches all that it has claimed before it waits for another, so none can deadlock.
  try {
    for (const ir::Kernel& kernel : kernels) {
      codegen::Request request =
          codegen::make_request(kernel, target, arithmetic, codegen::Output::Code, toolchain);
      found.push_back(memory().find_or_claim(kernel_key(request)));
      if (found.back().is_mine) claims.push_back({found.back().load, std::move(request)});
    }
    if (!claims.empty()) fetch(claims);
  } catch (...) {
    for (const Claim& claim : claims) {
      if (claim.is_open()) claim.give_up(std::current_exception());
    }
    throw;
  }

  std::vector<std::shared_ptr<const Kept>> loaded;
  loaded.reserve(kernels.size());
  for (const Memory::Found& one : found) {
    loaded.push_back(
        std::static_pointer_cast<const Kept>(one.load ? one.load->await() : one.kernel));
  }
  return loaded;
}

}  // namespace

std::vector<std::shared_ptr<const LoadedKernel>> load_kernels(std::span<const ir::Kernel> kernels,
                                                              const codegen::Target& target,
                                                              const ir::Arithmetic& arithmetic) {
  require_runs_here(target);
  return find_all<LoadedKernel>(kernels, target, arithmetic);
}

std::vector<std::shared_ptr<const GpuCode>> find_code(std::span<const ir::Kernel> kernels,
                                                      const codegen::Target& target,
                                                      const ir::Arithmetic& arithmetic) {
  ensure(target.machine.is_gpu(), "find_code is for GPUs");
  if (kernels.empty()) return {};
  return find_all<GpuCode>(kernels, target, arithmetic);
}

void store_cubin(const GpuCode& code, std::string cubin) {
  const codegen::Code both{.bytes = code.bytes, .cubin = std::move(cubin)};
  cache::Store(options()).put(cache::Item{code.key, code.description, codegen::encode(both)});
}

void release_unused_kernels() { memory().release_unused(); }

Digest kernel_key(const codegen::Request& request) {
  return digest(
      fmt::format("{}\n{}\n{}", ir::kKernelAbi, codegen::build_id(), codegen::encode(request)));
}

const codegen::Target& cpu_target() {
  const codegen::Target& target = codegen::find_target(options().cpu_target);
  require_runs_here(target);
  return target;
}

ir::Machine machine_for(const codegen::Target& target) {
  ir::Machine machine = target.machine;
  machine.fuses = options().fusion;
  return machine;
}

ir::Arithmetic arithmetic_for(const codegen::Target& target) {
  const Options chosen = options();
  ir::Arithmetic arithmetic = target.arithmetic;
  arithmetic.fast_math = chosen.fast_math;
  arithmetic.flush_subnormals = chosen.flush_subnormals;
  return arithmetic;
}

}  // namespace hotfuse::runtime
