#include "support/counters.hpp"

namespace hotfuse {
namespace {

template <class Values>
Stats stats_of(const Values& values) {
  const auto read = [&](Counter counter) -> std::uint64_t {
    return values[static_cast<std::size_t>(counter)];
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

}  // namespace

Stats stats() { return stats_of(detail::counters.values); }

Stats thread_stats() { return stats_of(detail::thread_counters); }

}  // namespace hotfuse
