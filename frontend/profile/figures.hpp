// The figures that follow from a profile. The screen, the advice, comparisons and budgets all take
// them from here, and so agree.
#pragma once

#include <algorithm>
#include <functional>
#include <string_view>

#include "frontend/profile/counts.hpp"
#include "frontend/profile/report.hpp"

namespace hotfuse::profile {

constexpr std::string_view kOutside = "outside";

/// Of all processes: counts and compile time are their sums, and other times are the longest.
struct Summary {
  Stats counts;
  double compile_seconds = 0;
  std::optional<double> first_result_seconds;
  /// These are of the main jitted function. With none, the first step is all of Hotfuse's
  /// time before the first result.
  std::optional<double> first_step_seconds;
  std::optional<double> steady_step_seconds;
  /// Without the profiler's own phase, which may be most of it if lines come from debug
  /// information.
  std::optional<double> net_first_step_seconds;
};

Summary summarize(const Profile& profile);

double seconds_in(const std::vector<PhaseTime>& phases, std::string_view phase);

/// All but "outside".
double seconds_inside(const std::vector<PhaseTime>& phases);
/// The same, for the whole run of all the program's threads.
double seconds_on_all_threads(const Process& process);

/// With the compiler's start.
double total_seconds(const Trial& trial);

/// Of both tiers.
Runs all_runs(const Kernel& kernel);

/// `total` for each of the steps, of which there are some.
template <class Number>
double per_step(const Steps& steps, Number total) {
  return static_cast<double>(total) / static_cast<double>(steps.count);
}

/// The items whose `weight` is over 0, the heaviest first, and equals in their own order.
template <class Item, class Weight>
std::vector<const Item*> heaviest_first(const std::vector<Item>& items, Weight weight) {
  std::vector<const Item*> chosen;
  for (const Item& item : items) {
    if (weight(item) > 0) chosen.push_back(&item);
  }
  std::ranges::sort(chosen, [&](const Item* a, const Item* b) {
    return std::pair(weight(*b), a) < std::pair(weight(*a), b);
  });
  return chosen;
}

/// Adds the names that `names` lacks, but for "outside". They stay in the order of the pipeline,
/// and those of a later release come last.
void add_phase_names(std::vector<std::string>& names, const std::vector<PhaseTime>& phases);

}  // namespace hotfuse::profile
