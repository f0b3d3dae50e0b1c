#include "frontend/profile/screen.hpp"

#include <fmt/core.h>

#include <set>

#include "frontend/profile/advice.hpp"
#include "frontend/profile/figures.hpp"
#include "frontend/profile/wording.hpp"
#include "support/characters.hpp"
#include "support/options.hpp"
#include "support/timeline/vocabulary.hpp"

namespace hotfuse::profile {
namespace {

constexpr std::ptrdiff_t kScreenLines = 50;

/// How long the lists may be.
struct Room {
  std::size_t phases;
  std::size_t rows;
  std::size_t advice;
};

/// The first that fits is used.
constexpr std::array<Room, 5> kRooms{{{12, 5, 5}, {11, 3, 4}, {8, 2, 4}, {5, 1, 4}, {5, 1, 1}}};

std::string count_text(std::uint64_t count) { return number_text(static_cast<double>(count)); }

std::string time_cell(double seconds) { return seconds > 0 ? duration_text(seconds) : "-"; }

/// Such as "Causes (3 of 12)".
std::string title(std::string_view name, std::size_t shown, std::size_t total) {
  return total > shown ? fmt::format("{} ({} of {})", name, shown, total) : std::string(name);
}

template <class Item>
std::span<const Item> first_few(const std::vector<Item>& items, std::size_t most) {
  return std::span(items).first(std::min(most, items.size()));
}

std::string heading(const Report& report) {
  std::string ending = duration_text(report.seconds);
  if (report.is_cold) ending += ", from an empty cache";
  if (report.exit_status.value_or(0) != 0) {
    ending += fmt::format(", exit status {}", *report.exit_status);
  }
  if (report.command.empty()) return fmt::format("Profile: {}\n", ending);
  return fmt::format("Profile of {}: {}\n",
                     shortened(shell_text(report.command), kScreenColumns - 13 - ending.size()),
                     ending);
}

std::string counts_line(const Stats& counts) {
  return paragraph("", fmt::format("{}, {}, {}, {}, {} ({} interpreted), {}",
                                   amount(counts.traces, "trace", "traces"),
                                   amount(counts.compiles, "compile", "compiles"),
                                   amount(counts.cache_hits, "cache hit", "cache hits"),
                                   amount(counts.cache_misses, "miss", "misses"),
                                   amount(counts.launches, "launch", "launches"),
                                   count_text(counts.interpreted_launches),
                                   amount(counts.allocations, "allocation", "allocations")));
}

/// A column of the table of phases.
struct Column {
  std::string upper, lower;  ///< The two lines of its head.
  std::vector<PhaseTime> phases;
  std::optional<double> wall;
  std::optional<Stats> counts;
  double steps = 1;  ///< What the figures are divided by.
};

/// The steps to set beside the first.
const Steps& usual_steps(const Series& series) {
  return series.steady.count > 0 ? series.steady : series.later;
}

std::vector<Column> columns_of(const Process& process) {
  std::vector<Column> columns;
  if (const auto& first = process.first_result) {
    columns.push_back({"to first", "result", first->phases, first->seconds});
  }
  const auto add_steps = [&](const char* upper, const std::string& lower, const Steps& steps) {
    if (steps.count == 0) return;
    columns.push_back({upper, lower, steps.time.phases, steps.time.seconds, steps.counts,
                       static_cast<double>(steps.count)});
  };
  const auto add_series = [&](const Series& series, const std::string& name) {
    add_steps("first", name, series.first);
    add_steps(series.steady.count > 0 ? "steady" : "later", name, usual_steps(series));
  };
  if (!process.functions.empty()) add_series(process.functions.front(), "step");
  if (!process.ranges.empty()) {
    add_series(process.ranges.front(), shortened(process.ranges.front().name, 9));
  }
  columns.push_back({"whole", "run", process.whole.phases, process.whole.seconds, process.counts});
  if (seconds_inside(process.background) > 0) {
    columns.push_back({"in the", "background", process.background});
  }
  return columns;
}

/// In the order of the pipeline. Where there are too many, those that are the largest part of some
/// column.
std::vector<std::string> phases_to_show(const std::vector<Column>& columns, const Room& room) {
  std::vector<std::string> names;
  for (const Column& column : columns) add_phase_names(names, column.phases);
  if (names.size() <= room.phases + 1) return names;
  const auto largest = heaviest_first(names, [&](const std::string& name) {
    double most = 0;
    for (const Column& column : columns) {
      const double inside = seconds_inside(column.phases);
      if (inside > 0) most = std::max(most, seconds_in(column.phases, name) / inside);
    }
    return most;
  });
  std::set<std::string> kept;
  for (const std::string* name : first_few(largest, room.phases)) kept.insert(*name);
  std::erase_if(names, [&](const std::string& name) { return !kept.contains(name); });
  return names;
}

std::string phase_table(const Process& process, const Room& room) {
  const std::vector<Column> columns = columns_of(process);
  Table table("<" + std::string(columns.size(), '>'));
  const auto add_row = [&](const std::string& label, const auto& cell) {
    std::vector<std::string> cells{label};
    for (const Column& column : columns) cells.push_back(cell(column));
    table.add(std::move(cells));
  };
  const auto add_times = [&](const std::string& label, const auto& seconds) {
    add_row(label, [&](const Column& each) { return time_cell(seconds(each) / each.steps); });
  };
  const std::string step = process.functions.empty() ? "step" : process.functions.front().name;
  add_row(step == "step" ? "" : "step = " + shortened(step, 20), std::mem_fn(&Column::upper));
  add_row("Phase", std::mem_fn(&Column::lower));
  const std::vector<std::string> names = phases_to_show(columns, room);
  for (const std::string& name : names) {
    add_times("  " + shortened(name, 16),
              [&](const Column& each) { return seconds_in(each.phases, name); });
  }
  const auto others = [&](const Column& column) {
    double seconds = 0;
    for (const PhaseTime& each : column.phases) {
      const bool is_shown = each.phase == kOutside || std::ranges::count(names, each.phase) > 0;
      seconds += is_shown ? 0 : each.seconds;
    }
    return seconds;
  };
  if (std::ranges::any_of(columns, [&](const Column& each) { return others(each) > 0; })) {
    add_times("  other phases", others);
  }
  add_times("In Hotfuse", [](const Column& each) { return seconds_inside(each.phases); });
  add_row("Outside Hotfuse", [](const Column& each) {
    return each.wall ? time_cell(seconds_in(each.phases, kOutside) / each.steps) : "";
  });
  add_row("Wall time",
          [](const Column& each) { return each.wall ? time_cell(*each.wall / each.steps) : ""; });
  add_row("Launches", [](const Column& each) {
    return each.counts ? number_text(static_cast<double>(each.counts->launches) / each.steps) : "";
  });
  std::string text = "\n" + table.text();
  if (const double seconds = seconds_inside(process.other_threads); seconds > 0) {
    text +=
        fmt::format("The program's other threads spent {} in Hotfuse.\n", duration_text(seconds));
  }
  return text;
}

/// The functions and ranges that the table of phases has no room for.
std::string other_series(const Process& process, const Room& room) {
  std::vector<const Series*> rest;
  for (const std::vector<Series>* list : {&process.ranges, &process.functions}) {
    for (std::size_t i = 1; i < list->size(); ++i) rest.push_back(&(*list)[i]);
  }
  if (rest.empty()) return "";
  Table table("<>>><");
  table.add({title("Other ranges and functions", room.rows, rest.size()), "count", "first", "later",
             "source"});
  for (const Series* series : first_few(rest, room.rows)) {
    const Steps& usual = usual_steps(*series);
    table.add({"  " + shortened(series->name, 32),
               count_text(series->first.count + series->later.count),
               time_cell(series->first.time.seconds),
               usual.count > 0 ? time_cell(per_step(usual, usual.time.seconds)) : "-",
               place_text(series->source)});
  }
  return "\n" + table.text();
}

std::string tier(const Kernel& kernel) {
  if (kernel.interpreted.launches == 0) return kernel.compiled.launches == 0 ? "-" : "native";
  return kernel.compiled.launches == 0 ? "interp" : "both";
}

/// Its name without its function's, for where there is little room.
std::string operations_of(const Kernel& kernel) {
  const std::size_t mark = kernel.name.rfind(": ");
  return mark == std::string::npos ? kernel.name : kernel.name.substr(mark + 2);
}

std::string kernel_tables(const Process& process, const Room& room) {
  const auto place_cell = [](const Kernel& kernel) {
    return kernel.sources.empty() ? "" : shortened(place_text(kernel.sources.front()), 20);
  };
  std::string text;
  const auto compiled = heaviest_first(process.kernels, std::mem_fn(&Kernel::compile_seconds));
  if (!compiled.empty()) {
    Table table("<><<<");
    table.add({title("Kernels by compile time", room.rows, compiled.size()), "time", "compiler",
               "target", "source"});
    for (const Kernel* kernel : first_few(compiled, room.rows)) {
      table.add({"  " + kernel->name, duration_text(kernel->compile_seconds), kernel->compiler,
                 kernel->target, place_cell(*kernel)});
    }
    text += "\n" + table.text();
  }
  const auto run =
      heaviest_first(process.kernels, [](const Kernel& each) { return all_runs(each).seconds; });
  if (run.empty()) return text;
  Table table("<><<>>><");
  table.add({title("By run time", room.rows + 1, run.size()), "time", "tier", "cache", "launches",
             "moved", "GB/s", "source"});
  for (const Kernel* kernel : first_few(run, room.rows + 1)) {
    const Runs runs = all_runs(*kernel);
    table.add({"  " + operations_of(*kernel), duration_text(runs.seconds), tier(*kernel),
               kernel->level, count_text(runs.launches), format_size(runs.bytes),
               fmt::format("{:.1f}", static_cast<double>(runs.bytes) / runs.seconds / 1e9),
               place_cell(*kernel)});
  }
  return text + "\n" + table.text();
}

/// First uses are left out, since they need no explaining.
std::string cause_table(const Process& process, const Room& room) {
  const auto causes = heaviest_first(process.causes, [](const Cause& cause) {
    return cause.reason == name(timeline::Reason::First) ? 0 : cause.count;
  });
  if (causes.empty()) return "";
  std::string text =
      fmt::format("\n{}\n", title("Retraces, misses and fallbacks", room.rows + 1, causes.size()));
  for (const Cause* cause : first_few(causes, room.rows + 1)) {
    const std::string place = place_text(cause->source);
    const std::string line =
        fmt::format("{} x {} of {}{}{}: {}", count_text(cause->count), cause->event,
                    shortened(cause->subject, 32), place.empty() ? "" : " at ", place,
                    cause->detail.empty() ? cause->reason + " " + cause->what : cause->detail);
    text += paragraph("  - ", shortened(line, 180));
  }
  return text;
}

std::string process_table(const Report& report, const Room& room) {
  if (report.processes.size() < 2) return "";
  Table table("<>>>>");
  table.add({title("Processes", room.rows, report.processes.size()), "first result", "in Hotfuse",
             "compiles", "launches"});
  for (const Process& each : first_few(report.processes, room.rows)) {
    table.add({fmt::format("  {} {}{}", shortened(each.name, 20), each.pid,
                           &each == &report.processes.front() ? ", shown below" : ""),
               each.first_result ? time_cell(each.first_result->seconds) : "-",
               time_cell(seconds_on_all_threads(each)), count_text(each.counts.compiles),
               count_text(each.counts.launches)});
  }
  return "\n" + table.text();
}

std::string trial_table(const Report& report) {
  if (report.trials.empty()) return "";
  Table table("<<>>>><");
  table.add({"Compiled for", "compiler", "kernels", "start", "total", "slowest", ""});
  std::string errors;
  for (const Trial& trial : report.trials) {
    const Trial::Compile slowest = trial.kernels.empty() ? Trial::Compile() : trial.kernels.front();
    table.add({"  " + trial.target, trial.compiler, count_text(trial.kernels.size()),
               time_cell(trial.start_seconds), time_cell(total_seconds(trial)),
               time_cell(slowest.seconds), shortened(slowest.name, 36)});
    const auto failed = std::ranges::find_if(
        trial.kernels, [](const Trial::Compile& kernel) { return !kernel.error.empty(); });
    if (failed != trial.kernels.end()) errors += paragraph("  ! ", shortened(failed->error, 280));
  }
  return "\n" + table.text() + errors;
}

std::string advice_list(const Report& report, const Room& room) {
  const std::vector<Advice> all = advise(report);
  if (all.empty()) return "\nAdvice: none. Nothing that Hotfuse did stands out.\n";
  std::vector<Advice> shown;
  for (const Advice& advice : all) {
    if (shown.size() < room.advice || advice.kind == "precompile") shown.push_back(advice);
  }
  std::string text = fmt::format("\n{}\n", title("Advice", shown.size(), all.size()));
  for (const Advice& advice : shown) {
    const std::string place = place_text(advice.source);
    text += paragraph("  - ", place.empty() ? advice.text : place + ": " + advice.text);
    // On one line however long, so that it can be copied.
    if (!advice.command.empty()) text += fmt::format("      {}\n", printable(advice.command));
  }
  return text;
}

}  // namespace

std::string screen(const Report& report) {
  if (report.processes.empty()) {
    return heading(report) +
           (report.command.empty()
                ? "Hotfuse was not used.\n"
                : "It never used Hotfuse. A program that does must run on this machine, and keep\n"
                  "the environment that it was given.\n");
  }
  const Process& main = report.processes.front();
  std::string text;
  for (const Room& room : kRooms) {
    text = heading(report) + counts_line(summarize(report).counts) + process_table(report, room) +
           phase_table(main, room) + other_series(main, room) + kernel_tables(main, room) +
           cause_table(main, room) + trial_table(report) + advice_list(report, room);
    if (std::ranges::count(text, '\n') <= kScreenLines) break;
  }
  return text;
}

}  // namespace hotfuse::profile
