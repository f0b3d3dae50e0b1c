// The order in which a plan's launches run, on any device.
#pragma once

#include "ir/plan.hpp"

namespace hotfuse::runtime {

/// Calls `run(number)` for each kernel and library launch in [first, end), as often as its loops
/// say, and returns how many calls that was. `holds(address)` reads a loop's condition.
template <class Run, class Holds>
std::uint64_t walk_launches(const ir::Plan& plan, std::size_t first, std::size_t end,
                            const Run& run, const Holds& holds) {
  std::uint64_t count = 0;
  for (std::size_t number = first; number < end; ++number) {
    const auto* repeat = std::get_if<ir::Repeat>(&plan.launches[number]);
    if (repeat == nullptr) {
      run(number);
      ++count;
      continue;
    }
    for (std::int64_t round = 0;
         round < repeat->rounds && (!repeat->condition || holds(*repeat->condition)); ++round) {
      count += walk_launches(plan, number + 1, number + 1 + repeat->launches, run, holds);
    }
    number += repeat->launches;
  }
  return count;
}

}  // namespace hotfuse::runtime
