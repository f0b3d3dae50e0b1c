#include "malloc_count.hpp"

#include <atomic>
#include <cstddef>

#include "sanitizers.hpp"

namespace {
constinit std::atomic<std::uint64_t> calls{0};
}

#if HOTFUSE_SANITIZED
// A sanitizer owns malloc, and calls this.
extern "C" [[gnu::visibility("default")]] void __sanitizer_malloc_hook(const volatile void*,
                                                                       std::size_t) {
  calls.fetch_add(1, std::memory_order_relaxed);
}
#else
extern "C" void* __libc_malloc(std::size_t bytes);

extern "C" [[gnu::visibility("default")]] void* malloc(std::size_t bytes) noexcept {
  calls.fetch_add(1, std::memory_order_relaxed);
  return __libc_malloc(bytes);
}
#endif

std::uint64_t hotfuse::harness::malloc_count() { return calls.load(); }
