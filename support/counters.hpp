// The counters behind `stats()`.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "hotfuse/stats.hpp"

namespace hotfuse {

enum class Counter : std::uint8_t {
  Traces,
  Compiles,
  CacheHits,
  CacheMisses,
  Launches,
  InterpretedLaunches,
  Allocations,
};

namespace detail {

constexpr std::size_t kCounterCount = static_cast<std::size_t>(Counter::Allocations) + 1;

struct alignas(64) Counters {
  std::array<std::atomic<std::uint64_t>, kCounterCount> values;
};

inline constinit Counters counters{};
inline constinit thread_local std::array<std::uint64_t, kCounterCount> thread_counters{};

}  // namespace detail

inline void count(Counter counter, std::uint64_t n = 1) {
  detail::counters.values[static_cast<std::size_t>(counter)].fetch_add(n,
                                                                       std::memory_order_relaxed);
  detail::thread_counters[static_cast<std::size_t>(counter)] += n;
}

/// This thread's part of `stats()`.
Stats thread_stats();

}  // namespace hotfuse
