// A new count goes at the end of Stats, and of `hotfuse_stats` in the C header.
#pragma once

#include <cstdint>

#include "hotfuse/export.hpp"

namespace hotfuse {

/// Counts since the process began.
struct Stats {
  std::uint64_t traces = 0;                ///< Functions traced into graphs.
  std::uint64_t compiles = 0;              ///< Kernels compiled.
  std::uint64_t cache_hits = 0;            ///< Kernels not in memory that the cache held.
  std::uint64_t cache_misses = 0;          ///< Kernels not in memory that the cache lacked.
  std::uint64_t launches = 0;              ///< Kernels, library calls and copies run.
  std::uint64_t interpreted_launches = 0;  ///< Those of `launches` that were interpreted.
  std::uint64_t allocations = 0;           ///< Requests to the system for array memory.

  bool operator==(const Stats&) const = default;
};

HOTFUSE_API Stats stats();

}  // namespace hotfuse
