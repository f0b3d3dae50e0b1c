// Sleeping on a word. Unlike a condition variable, it keeps no record of its sleepers in our
// memory, so a fork cannot leave it broken.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

namespace hotfuse {

/// Sleeps if `word` still holds `expected`. It may return early, so call it in a loop.
void futex_wait(const std::atomic<std::uint32_t>& word, std::uint32_t expected);

/// As above, for at most `time`, which is under a second.
void futex_wait(const std::atomic<std::uint32_t>& word, std::uint32_t expected,
                std::chrono::nanoseconds time);

/// Wakes up to `threads` of those that sleep on `word`.
void futex_wake(const std::atomic<std::uint32_t>& word, int threads);

/// One turn of a spinning loop, which yields the core to its other hardware thread.
inline void cpu_relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");  // YIELD takes no time on most cores.
#endif
}

}  // namespace hotfuse
