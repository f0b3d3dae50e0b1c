// On a CPU, a program with loops returns after so many steps, and the next call goes on from there.
// Between the two, compiled code can take over from the interpreter, and the host can stop the
// call.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>

#include "ir/kernel.hpp"

namespace hotfuse::ir {

/// It lies just before a thread's scratch. Such a program is called for one group at a time.
struct alignas(64) Pause {
  static constexpr std::size_t kMostLoops = 30;

  std::int64_t steps;     ///< The most that a call takes for each tile. At least 1.
  std::int64_t tile;      ///< The one to go on with, or 0 to begin the group.
  std::int64_t position;  ///< Of the next step, in words. 0 before the group, and after it.
  std::array<std::int64_t, kMostLoops> rounds;  ///< For each depth, as is `ends`.
  std::array<std::int64_t, kMostLoops> ends;
};

inline Pause& pause_before(std::byte* scratch) { return reinterpret_cast<Pause*>(scratch)[-1]; }

inline bool can_pause(const TileProgram& program) {
  return std::ranges::any_of(program.stages, &Stage::steers);
}

inline bool can_pause(const Kernel& kernel) {
  return std::ranges::any_of(kernel.programs,
                             [](const TileProgram& each) { return can_pause(each); });
}

}  // namespace hotfuse::ir
