#include "support/counters.hpp"

namespace hotfuse {

Stats stats() {
  const auto read = [](Counter counter) {
    return detail::counters.values[static_cast<std::size_t>(counter)].load(
        std::memory_order_relaxed);
  };
  return {
      .traces = read(Counter::Traces),
      .compiles = read(Counter::Compiles),
      .cache_hits = read(Counter::CacheHits),
      .cache_misses = read(Counter::CacheMisses),
      .launches = read(Counter::Launches),
      .interpreted_launches = read(Counter::InterpretedLaunches),
      .allocations = read(Counter::Allocations),
  };
}

}  // namespace hotfuse
