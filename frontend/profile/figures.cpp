#include "frontend/profile/figures.hpp"

#include "support/timeline/vocabulary.hpp"

namespace hotfuse::profile {

Summary summarize(const Profile& profile) {
  Summary summary;
  const auto raise = [](std::optional<double>& most, double seconds) {
    most = std::max(most.value_or(0), seconds);
  };
  const auto raise_first_step = [&](double seconds, const std::vector<PhaseTime>& phases) {
    raise(summary.first_step_seconds, seconds);
    raise(summary.net_first_step_seconds,
          seconds - seconds_in(phases, name(timeline::Phase::Profiler)));
  };
  for (const Process& process : profile.processes) {
    for (const auto& [name, member] : kCountFields)
      summary.counts.*member += process.counts.*member;
    for (const Kernel& kernel : process.kernels) summary.compile_seconds += kernel.compile_seconds;
    if (process.first_result) raise(summary.first_result_seconds, process.first_result->seconds);
    if (process.functions.empty()) {
      if (!process.first_result) continue;
      raise_first_step(seconds_inside(process.first_result->phases), process.first_result->phases);
      continue;
    }
    const Series& step = process.functions.front();
    if (step.first.count > 0) raise_first_step(step.first.time.seconds, step.first.time.phases);
    if (step.steady.count > 0) {
      raise(summary.steady_step_seconds, per_step(step.steady, step.steady.time.seconds));
    }
  }
  return summary;
}

double seconds_in(const std::vector<PhaseTime>& phases, std::string_view phase) {
  const auto found = std::ranges::find(phases, phase, &PhaseTime::phase);
  return found == phases.end() ? 0 : found->seconds;
}

double seconds_inside(const std::vector<PhaseTime>& phases) {
  double seconds = 0;
  for (const PhaseTime& each : phases) seconds += each.phase == kOutside ? 0 : each.seconds;
  return seconds;
}

double seconds_on_all_threads(const Process& process) {
  return seconds_inside(process.whole.phases) + seconds_inside(process.other_threads);
}

double total_seconds(const Trial& trial) {
  double seconds = trial.start_seconds;
  for (const Trial::Compile& kernel : trial.kernels) seconds += kernel.seconds;
  return seconds;
}

Runs all_runs(const Kernel& kernel) {
  return {kernel.compiled.launches + kernel.interpreted.launches,
          kernel.compiled.seconds + kernel.interpreted.seconds,
          kernel.compiled.bytes + kernel.interpreted.bytes};
}

void add_phase_names(std::vector<std::string>& names, const std::vector<PhaseTime>& phases) {
  for (const PhaseTime& each : phases) {
    if (each.phase != kOutside && std::ranges::count(names, each.phase) == 0) {
      names.push_back(each.phase);
    }
  }
  std::ranges::sort(names, {}, [](const std::string& phase) {
    std::size_t rank = 0;
    while (rank < timeline::kPhases && name(static_cast<timeline::Phase>(rank)) != phase) ++rank;
    return std::pair(rank, phase);
  });
}

}  // namespace hotfuse::profile
