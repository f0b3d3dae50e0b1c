// `hotfuse profile`: from a command line to a Report, and from that to outputs and an exit status.
#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>

#include "frontend/command/files.hpp"
#include "frontend/command/profiled_run.hpp"
#include "frontend/files/atomic_file.hpp"
#include "frontend/profile/chrome.hpp"
#include "frontend/profile/comparison.hpp"
#include "frontend/profile/figures.hpp"
#include "frontend/profile/json.hpp"
#include "frontend/profile/page.hpp"
#include "frontend/profile/screen.hpp"
#include "frontend/profile/wording.hpp"
#include "support/error.hpp"
#include "support/file.hpp"
#include "support/spelling.hpp"

namespace hotfuse::command {
namespace {

namespace fs = std::filesystem;
using profile::Report;
using Faults = std::vector<std::string>;

constexpr std::size_t kMaxProfileBytes = std::size_t{1} << 30;

struct OutputFile {
  std::string_view flag;
  std::string ProfileOptions::* path;
  std::string (*make)(const Report&);
};

constexpr std::array<OutputFile, 3> kOutputFiles{{
    {"--json", &ProfileOptions::json, profile::to_json},
    {"--html", &ProfileOptions::html, profile::page},
    {"--trace", &ProfileOptions::trace,
     [](const Report& report) { return profile::chrome_trace(report); }},
}};

bool is_program(const ProfileOptions& options) {
  return file_ending(options.run.job.file) == "fuse";
}

bool is_saved(const ProfileOptions& options) {
  return options.command.empty() && !is_program(options);
}

bool is_same_file(const std::string& a, const std::string& b) {
  std::error_code ignored;
  const auto resolved = [&](const std::string& path) {
    return fs::weakly_canonical(fs::absolute(path, ignored), ignored);
  };
  return !a.empty() && !b.empty() && resolved(a) == resolved(b) &&
         (fs::is_regular_file(a, ignored) || !fs::exists(a, ignored));
}

void check_source(const ProfileOptions& options) {
  const JobOptions& job = options.run.job;
  if (job.file.empty() == options.command.empty()) {
    throw UsageError("profile needs one of a .fuse program, a saved profile, or -- and a command");
  }
  std::error_code ignored;
  if (is_saved(options) && file_ending(job.file) != "json" &&
      (!fs::exists(job.file, ignored) || access(job.file.c_str(), X_OK) == 0)) {
    throw UsageError(fmt::format(
        "{} is not a .fuse program or a saved profile; put -- before a command", job.file));
  }
  if (!options.extras.empty()) {
    throw UsageError(fmt::format(
        "profile takes one file, and {} is a second; put -- before a command, and --compare before "
        "an earlier profile",
        options.extras.front()));
  }
  if (!is_program(options) && (!job.inputs.empty() || !job.resume.empty() || job.seed != 0 ||
                               job.batch || options.run.epochs)) {
    throw UsageError("--input, --resume, --seed, --batch and --epochs are for .fuse programs");
  }
  if (is_saved(options) && (options.is_cold || !options.targets.empty())) {
    throw UsageError("--cold and --target need something to run, not a saved profile");
  }
  if (options.targets.empty() && !options.compilers.empty()) {
    throw UsageError("--compiler is for --target; HOTFUSE_GPU_COMPILER sets that of the run");
  }
  check_targets(options.targets);
}

void check_outputs(const ProfileOptions& options) {
  for (const OutputFile& output : kOutputFiles) {
    const std::string& path = options.*output.path;
    if (path.empty()) continue;
    if (path == "-") {
      throw UsageError(fmt::format("{} needs a file: the screen has standard output", output.flag));
    }
    for (const OutputFile& other : kOutputFiles) {
      if (&other == &output || !is_same_file(path, options.*other.path)) continue;
      throw UsageError(fmt::format("{} and {} name the same file", output.flag, other.flag));
    }
    // A run may become the one that the next is compared with.
    const bool may_replace = output.path == &ProfileOptions::json;
    if (is_same_file(path, options.run.job.file) ||
        (!may_replace && is_same_file(path, options.baseline))) {
      throw UsageError(fmt::format("{} would replace {}", output.flag, path));
    }
    check_writable("profile", path);
  }
}

Report load(const std::string& path) {
  const std::optional<std::string> text = read_file(path, kMaxProfileBytes);
  if (!text && errno == EFBIG) {
    fail(ErrorKind::Limit, "profile: {} is longer than the limit of {} GiB", path,
         kMaxProfileBytes >> 30);
  }
  if (!text) fail(ErrorKind::Io, "profile: cannot read {}: {}", path, errno_text(errno));
  return profile::from_json(*text, path);
}

/// One that fails spares the others, since the run may have been long.
void write_outputs(const ProfileOptions& options, const Report& report, Faults& faults) {
  for (const OutputFile& output : kOutputFiles) {
    const std::string& path = options.*output.path;
    if (path.empty()) continue;
    try {
      frontend::replace_file(path, {output.make(report)}, "profile: cannot write " + path);
    } catch (const Error& error) {
      faults.emplace_back(error.what());
    }
  }
}

/// A budget that nothing was measured for is not met, so that a broken job cannot pass.
void check_budgets(const ProfileOptions& options, const Report& report, Faults& faults) {
  const profile::Summary summary = profile::summarize(report);
  if (const auto most = options.max_compiles; most && report.processes.empty()) {
    faults.emplace_back("--max-compiles cannot be checked: Hotfuse was never used");
  } else if (most && summary.counts.compiles > *most) {
    faults.push_back(fmt::format("over budget: {}, and --max-compiles is {}",
                                 profile::amount(summary.counts.compiles, "compile", "compiles"),
                                 *most));
  }
  if (const auto most = options.max_first_step; most && !summary.net_first_step_seconds) {
    faults.emplace_back("--max-first-step cannot be checked: no step was finished");
  } else if (most && *summary.net_first_step_seconds > *most) {
    faults.push_back(fmt::format("over budget: the first step took {}, and --max-first-step is {}",
                                 profile::duration_text(*summary.net_first_step_seconds),
                                 profile::duration_text(*most)));
  }
}

}  // namespace

int show_profile(const ProfileOptions& options) {
  check_source(options);
  check_outputs(options);
  std::optional<Report> baseline;
  if (!options.baseline.empty()) baseline = load(options.baseline);

  Faults faults;
  const Report report =
      is_saved(options) ? load(options.run.job.file) : run_profiled(options, faults);
  // The files come first, since a closed pipe would end this process.
  write_outputs(options, report, faults);
  fmt::print("{}{}", is_saved(options) ? "" : "\n",
             baseline ? profile::comparison(*baseline, report) : profile::screen(report));
  std::fflush(stdout);
  check_budgets(options, report, faults);
  for (const std::string& fault : faults) fmt::print(stderr, "hotfuse: {}\n", fault);

  const int status = is_saved(options) ? 0 : report.exit_status.value_or(0);
  return status != 0 ? status : static_cast<int>(!faults.empty());
}

}  // namespace hotfuse::command
