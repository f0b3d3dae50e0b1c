#include "runtime/cpu/openblas.hpp"

#include <dlfcn.h>
#include <fmt/core.h>
#include <gnu/lib-names.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <charconv>
#include <climits>
#include <cstdint>
#include <cstdlib>
#include <mutex>
#include <string_view>
#include <vector>

#include "hotfuse/host.hpp"
#include "runtime/cpu/thread_pool.hpp"
#include "support/file.hpp"
#include "support/futex.hpp"
#include "support/process.hpp"
#include "support/spelling.hpp"
#include "support/timeline/timeline.hpp"

namespace hotfuse::runtime {
namespace {

/// The seats that are taken, in the low bits; the forks that wait for them; and the exit.
constinit std::atomic<std::uint32_t> gate{0};
constinit std::atomic<std::uint32_t> gate_sleepers{0};
constexpr std::uint32_t kOneFork = 1U << 16;
constexpr std::uint32_t kExiting = 1U << 31;

/// 1 while this thread has a seat. A signal handler may exit then, and must not wait for itself.
constinit thread_local std::uint32_t own_seats = 0;

void await_gate_change(std::uint32_t seen) {
  gate_sleepers.fetch_add(1);
  futex_wait(gate, seen);
  gate_sleepers.fetch_sub(1);
}

void leave_gate(std::uint32_t amount) {
  gate.fetch_sub(amount);
  if (gate_sleepers.load() > 0) futex_wake(gate, INT_MAX);
}

void await_empty_seats() {
  for (std::uint32_t seen = gate.load(); seen % kOneFork > own_seats; seen = gate.load()) {
    await_gate_change(seen);
  }
}

void close_gate_for_exit() {
  gate |= kExiting;
  await_empty_seats();
}

void close_gate_for_fork() {
  gate += kOneFork;
  await_empty_seats();
}

void open_gate_in_child() {
  gate = (gate & kExiting) | own_seats;
  gate_sleepers = 0;
}

[[gnu::constructor]] void watch_forks() {
  pthread_atfork(close_gate_for_fork, [] { leave_gate(kOneFork); }, open_gate_in_child);
}

/// OpenBLAS picks its kernels by CPU model, and falls back to SSE on a model newer than itself. So
/// unless the user has chosen, we name them by the CPU's features.
const char* kernel_family() {
  if (const char* chosen = std::getenv("OPENBLAS_CORETYPE")) return chosen;
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq")) {
    return "SkylakeX";
  }
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return "Haswell";
#endif
  return nullptr;
}

template <class Pointer>
bool find_symbol(void* library, const char* name, Pointer& pointer) {
  pointer = reinterpret_cast<Pointer>(dlsym(library, name));
  return pointer != nullptr;
}

/// The build on PyPI puts "scipy_" before each name.
template <class Pointer>
bool find_routine(void* library, const std::string& name, Pointer& pointer) {
  return find_symbol(library, ("scipy_" + name).c_str(), pointer) ||
         find_symbol(library, name.c_str(), pointer);
}

/// Null on failure, with the reason in `dlerror`.
void* load_privately(const char* name) {
  void* libc = dlmopen(LM_ID_NEWLM, LIBC_SO, RTLD_LAZY);
  Lmid_t space = 0;
  char*** environment = nullptr;
  if (libc == nullptr || dlinfo(libc, RTLD_DI_LMID, &space) != 0 ||
      !find_symbol(libc, "environ", environment)) {
    return nullptr;
  }
  const char* family = kernel_family();
  const std::string core_type =
      fmt::format("OPENBLAS_CORETYPE={}", family != nullptr ? family : "");
  std::array<const char*, 4> variables{"OPENBLAS_NUM_THREADS=1", "OMP_NUM_THREADS=1",
                                       family != nullptr ? core_type.c_str() : nullptr, nullptr};
  *environment = const_cast<char**>(variables.data());
  void* library = dlmopen(space, name, RTLD_LAZY);
  *environment = nullptr;  // Its constructor has read them.
  return library;
}

/// A build without threads has no lock on its table of buffers, and two calls at once give wrong
/// products. A threaded build's table has at least 50 buffers, and one for each of MAX_THREADS.
int seats_of(std::string_view configuration) {
  constexpr std::string_view kLabel = "MAX_THREADS=";
  const std::size_t label = configuration.find(kLabel);
  if (label == std::string_view::npos) return 1;
  const std::string_view digits = configuration.substr(label + kLabel.size());
  int threads = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), threads);
  return std::clamp(threads, 48, 4096);
}

/// Whether the system may refuse a mapping that is never filled.
bool is_address_space_capped() {
  const auto is_capped = [](auto resource) {
    rlimit limit{};
    return getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
  };
  return is_capped(RLIMIT_AS) || is_capped(RLIMIT_DATA) ||
         read_file("/proc/sys/vm/overcommit_memory", 16) == "2\n";
}

bool has_room_for(std::size_t buffers) {
  const std::size_t bytes = buffers * (std::size_t{129} << 20);  // The largest of any usual build.
  void* room = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return room != MAP_FAILED && munmap(room, bytes) == 0;
}

/// Has OpenBLAS make at most `count` buffers, which it keeps, and returns how many. They take no
/// more than half of the room that there is.
///
/// OpenBLAS's kernels prefetch past the panel that they have packed. While those pages are not
/// mapped, each prefetch walks the page tables, which makes a product of 256 x 256 matrices
/// take 3.5 times as long in a virtual machine on Zen 1. Reading maps them, and takes no memory.
int map_buffers(void* library, int count) {
  constexpr std::size_t kPackedBytes = std::size_t{2} << 20;
  constexpr std::size_t kPageBytes = 4096;
  void* (*take)(int) = nullptr;
  void (*release)(void*) = nullptr;
  if (!find_symbol(library, "blas_memory_alloc", take) ||
      !find_symbol(library, "blas_memory_free", release)) {
    return 0;
  }
  std::vector<void*> buffers;
  buffers.reserve(static_cast<std::size_t>(count));
  while (std::ssize(buffers) < count && has_room_for(buffers.size() + 2)) {
    void* buffer = take(0);
    if (buffer == nullptr) break;
    buffers.push_back(buffer);
    for (std::size_t at = 0; at < kPackedBytes; at += kPageBytes) {
      static_cast<void>(static_cast<const volatile char*>(buffer)[at]);
    }
  }
  std::ranges::for_each(buffers, release);
  return static_cast<int>(buffers.size());
}

struct Loaded {
  ForkSafeMutex mutex;
  std::atomic<bool> ready{false};
  std::string hosts_file;
  OpenBlas library;
};

OpenBlas load_chosen(const std::string& hosts_file) {
  const std::string chosen(setting_variable("HOTFUSE_OPENBLAS"));
  if (!chosen.empty()) return load_openblas(chosen.c_str());
  if (!hosts_file.empty()) {
    if (OpenBlas blas = load_openblas(hosts_file.c_str()); blas.seats > 0) return blas;
  }
  return load_openblas("libopenblas.so.0");
}

}  // namespace

OpenBlas load_openblas(const char* name) {
  OpenBlas blas;
  char* (*configuration)() = nullptr;
  void* library = load_privately(name);
  if (library == nullptr || !find_routine(library, "openblas_get_config", configuration) ||
      !find_routine(library, "cblas_sgemm", blas.float32.gemm) ||
      !find_routine(library, "cblas_sgemv", blas.float32.gemv) ||
      !find_routine(library, "cblas_dgemm", blas.float64.gemm) ||
      !find_routine(library, "cblas_dgemv", blas.float64.gemv)) {
    const char* reason = dlerror();
    return {.description =
                fmt::format("OpenBLAS did not load: {}", reason != nullptr ? reason : name)};
  }
  blas.description = configuration();
  if (blas.description.find("USE64BITINT") != std::string::npos) {
    return {.description = fmt::format("OpenBLAS is not used: {} takes 64-bit integers", name)};
  }
  blas.seats = seats_of(blas.description);
  const int wanted = std::min(blas.seats, thread_count());
  if (!is_address_space_capped()) {
    constexpr int kMostMapped = 16;  // Each takes a fraction of a millisecond.
    map_buffers(library, std::min(wanted, kMostMapped));
    return blas;
  }
  // Refused a buffer, OpenBLAS tries for ever or exits. So it must never need another.
  blas.seats = map_buffers(library, wanted);
  if (blas.seats == 0) {
    return {.description =
                "OpenBLAS is not used: the cap on memory leaves no room for its buffers"};
  }
  return blas;
}

const OpenBlas& openblas() {
  auto& loaded = process_wide<Loaded>();
  if (!loaded.ready.load(std::memory_order_acquire)) {
    const timeline::Span span(timeline::Phase::StartUp);
    const std::lock_guard lock(loaded.mutex);
    if (!loaded.ready.load(std::memory_order_relaxed)) {
      loaded.library = load_chosen(loaded.hosts_file);
      // Registered this late, it runs before any library's destructor.
      std::atexit(close_gate_for_exit);
      loaded.ready.store(true, std::memory_order_release);
    }
  }
  return loaded.library;
}

BlasSeat::BlasSeat(int seats) {
  for (std::uint32_t seen = gate.load(); seen < kExiting; seen = gate.load()) {
    if (seen >= static_cast<std::uint32_t>(seats)) {
      await_gate_change(seen);
    } else if (gate.compare_exchange_weak(seen, seen + 1)) {
      own_seats = 1;
      taken_ = true;
      return;
    }
  }
}

BlasSeat::~BlasSeat() {
  if (!taken_) return;
  own_seats = 0;
  leave_gate(1);
}

}  // namespace hotfuse::runtime

void hotfuse::detail::set_openblas_file(const char* path) {
  auto& loaded = process_wide<runtime::Loaded>();
  const std::lock_guard lock(loaded.mutex);
  loaded.hosts_file = path;
}
