// Each report becomes lists of labelled figures, which are joined by their labels. A kernel is
// known by its name, since its id changes with every build.
#include "frontend/profile/comparison.hpp"

#include <fmt/core.h>

#include <cmath>

#include "frontend/profile/figures.hpp"
#include "frontend/profile/wording.hpp"
#include "support/timeline/vocabulary.hpp"

namespace hotfuse::profile {
namespace {

constexpr std::size_t kShownChanges = 5;

enum class Unit : std::uint8_t { Seconds, Count };

using Figure = std::optional<double>;
using Figures = std::map<std::string, double>;

std::string change_text(Figure before, Figure after, Unit unit) {
  if (!before || !after) return before ? "gone" : "new";
  const double change = *after - *before;
  if (std::abs(change) < 1e-9) return "same";
  const std::string size =
      unit == Unit::Seconds ? duration_text(std::abs(change)) : number_text(std::abs(change));
  const char sign = change > 0 ? '+' : '-';
  if (*before == 0) return sign + size;
  return fmt::format("{}{} ({:+.0f}%)", sign, size, 100 * change / *before);
}

class Comparer {
 public:
  Comparer(const Report& before, const Report& after) : before_(before), after_(after) {
    table_.add({"", "before", "after", "change"});
  }

  void add(const std::string& label, Figure before, Figure after, Unit unit) {
    if (!before && !after) return;
    const auto cell = [&](Figure figure) -> std::string {
      if (!figure) return "-";
      return unit == Unit::Seconds ? duration_text(*figure) : number_text(*figure);
    };
    table_.add({label, cell(before), cell(after), change_text(before, after, unit)});
  }

  /// `gather` adds to the figures of a report. Those that changed most are shown.
  void add_largest(const std::string& title, Unit unit, void (*gather)(const Report&, Figures&)) {
    Figures before;
    Figures after;
    gather(before_, before);
    gather(after_, after);
    Figures changes = after;
    for (const auto& [label, figure] : before) changes[label] -= figure;
    const std::vector<std::pair<std::string, double>> all(changes.begin(), changes.end());
    auto largest =
        heaviest_first(all, [](const auto& each) { return std::abs(each.second) - 1e-9; });
    if (largest.empty()) return;
    largest.resize(std::min(largest.size(), kShownChanges));
    table_.add({});
    table_.add({title});
    for (const auto* each : largest) {
      const auto in = [&](const Figures& figures) {
        const auto found = figures.find(each->first);
        return found == figures.end() ? Figure() : found->second;
      };
      add("  " + shortened(each->first, 52), in(before), in(after), unit);
    }
  }

  [[nodiscard]] std::string text() const { return table_.text(); }

 private:
  const Report& before_;
  const Report& after_;
  Table table_{"<>>>"};
};

void gather_phases(const Report& report, Figures& figures) {
  if (report.processes.empty() || !report.processes.front().first_result) return;
  for (const PhaseTime& each : report.processes.front().first_result->phases) {
    figures[each.phase] = std::round(each.seconds * 1e9) / 1e9;
  }
}

void gather_ranges(const Report& report, Figures& figures) {
  if (report.processes.empty()) return;
  for (const Series& range : report.processes.front().ranges) {
    if (range.first.count > 0) figures["first " + range.name] = range.first.time.seconds;
    if (range.later.count > 0) {
      figures["later " + range.name] = per_step(range.later, range.later.time.seconds);
    }
  }
}

void gather_kernels(const Report& report, Figures& figures) {
  for (const Process& process : report.processes) {
    for (const Kernel& kernel : process.kernels) {
      figures["run " + kernel.name] += all_runs(kernel).seconds;
      if (kernel.compiles > 0) figures["compile " + kernel.name] += kernel.compile_seconds;
    }
  }
}

void gather_causes(const Report& report, Figures& figures) {
  for (const Process& process : report.processes) {
    for (const Cause& cause : process.causes) {
      if (cause.reason == name(timeline::Reason::First)) continue;
      figures[fmt::format("{} of {}: {}", cause.event, cause.subject, cause.reason)] +=
          static_cast<double>(cause.count);
    }
  }
}

void gather_trials(const Report& report, Figures& figures) {
  for (const Trial& trial : report.trials) {
    figures[fmt::format("{} with {}", trial.target, trial.compiler)] = total_seconds(trial);
  }
}

std::string description(std::string_view label, const Report& report) {
  std::string remarks = report.is_cold ? " (cold)" : "";
  if (report.processes.empty()) remarks += " (never used Hotfuse)";
  if (report.exit_status.value_or(0) != 0) {
    remarks += fmt::format(" (exit status {})", *report.exit_status);
  }
  const std::string command = report.command.empty() ? "a scope" : shell_text(report.command);
  return fmt::format("{} {}{}\n", label, shortened(command, kScreenColumns - 8 - remarks.size()),
                     remarks);
}

}  // namespace

std::string comparison(const Report& before, const Report& after) {
  const Summary old = summarize(before);
  const Summary now = summarize(after);
  Comparer comparer(before, after);
  comparer.add("Wall time", before.seconds, after.seconds, Unit::Seconds);
  comparer.add("To first result", old.first_result_seconds, now.first_result_seconds,
               Unit::Seconds);
  comparer.add("First step", old.first_step_seconds, now.first_step_seconds, Unit::Seconds);
  comparer.add("Steady step", old.steady_step_seconds, now.steady_step_seconds, Unit::Seconds);
  comparer.add("Compile time", old.compile_seconds, now.compile_seconds, Unit::Seconds);
  for (const auto& [name, member] : kCountFields) {
    comparer.add(std::string(name), static_cast<double>(old.counts.*member),
                 static_cast<double>(now.counts.*member), Unit::Count);
  }
  comparer.add_largest("Phases of the first result that changed most", Unit::Seconds,
                       gather_phases);
  comparer.add_largest("Ranges", Unit::Seconds, gather_ranges);
  comparer.add_largest("Kernels", Unit::Seconds, gather_kernels);
  comparer.add_largest("Retraces, misses and fallbacks", Unit::Count, gather_causes);
  comparer.add_largest("Compiling for other targets", Unit::Seconds, gather_trials);
  return description("Before:", before) + description("After: ", after) + "\n" + comparer.text();
}

}  // namespace hotfuse::profile
