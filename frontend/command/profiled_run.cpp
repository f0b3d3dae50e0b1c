#include "frontend/command/profiled_run.hpp"

#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <filesystem>

#include "frontend/bundle/recorded_command.hpp"
#include "frontend/bundle/recorder.hpp"
#include "frontend/child.hpp"
#include "frontend/command/job.hpp"
#include "frontend/profile/collect.hpp"
#include "frontend/profile/trial.hpp"
#include "frontend/profile/wording.hpp"
#include "frontend/text/evaluate.hpp"
#include "hotfuse/options.hpp"
#include "runtime/code/vendor_libraries.hpp"
#include "support/error.hpp"
#include "support/file.hpp"
#include "support/timeline/timeline.hpp"

namespace hotfuse::command {
namespace {

namespace fs = std::filesystem;
using profile::Report;
using Words = std::vector<std::string>;

constexpr std::string_view kWho = "profile";

/// While one lives, a signal that would end this process goes to the child instead.
class SignalRelay {
 public:
  SignalRelay() {
    struct sigaction action{};
    action.sa_sigaction = relay;
    action.sa_flags = SA_SIGINFO | SA_RESTART;
    for (std::size_t i = 0; i < kSignals.size(); ++i) {
      sigaction(kSignals[i], nullptr, &before_[i]);
      if (before_[i].sa_handler != SIG_IGN) sigaction(kSignals[i], &action, nullptr);
    }
  }
  SignalRelay(const SignalRelay&) = delete;
  SignalRelay& operator=(const SignalRelay&) = delete;
  ~SignalRelay() {
    for (std::size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], &before_[i], nullptr);
  }

  /// Its status, as a shell gives it.
  int await(pid_t child) {
    child_ = child;
    if (const int early = early_.exchange(0); early != 0) kill(child, early);
    int status = 0;
    const pid_t ended = waitpid(child, &status, 0);
    child_ = 0;
    if (ended != child) {
      fail(ErrorKind::Io, "profile: cannot learn how the command ended: {}", errno_text(errno));
    }
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
  }

 private:
  static constexpr std::array<int, 4> kSignals{SIGINT, SIGQUIT, SIGTERM, SIGHUP};

  static void relay(int number, siginfo_t* info, void* /*context*/) {
    const int error = errno;
    // A terminal's keys have reached the child already.
    const bool is_key = info->si_code == SI_KERNEL && number != SIGHUP;
    if (child_ == 0) {
      early_ = number;
    } else if (!is_key) {
      kill(child_, number);
    }
    errno = error;
  }

  static inline std::atomic<pid_t> child_{0};
  static inline std::atomic<int> early_{0};
  std::array<struct sigaction, kSignals.size()> before_{};
};

/// What both `run` and `precompile` take.
Words job_words(const JobOptions& job) {
  Words words{job.file.starts_with('-') ? "./" + job.file : job.file};
  const auto add = [&](const char* flag, const std::string& value) {
    words.insert(words.end(), {flag, value});
  };
  for (const std::string& input : job.inputs) add("--input", input);
  if (!job.resume.empty()) add("--resume", job.resume);
  if (job.seed != 0) add("--seed", std::to_string(job.seed));
  if (job.batch) add("--batch", std::to_string(*job.batch));
  return words;
}

Words run_words(const RunOptions& run) {
  // A program that cannot be read gets its error and no profile. A pipe can be read only once.
  if (std::error_code ignored; !fs::is_other(run.job.file, ignored))
    text::load_syntax(run.job.file);
  Words words = job_words(run.job);
  words.insert(words.begin(), {fs::read_symlink("/proc/self/exe"), "run"});
  if (run.epochs) words.insert(words.end(), {"--epochs", std::to_string(*run.epochs)});
  return words;
}

/// Calls `visit` with each distinct target, once for each compiler that it may have.
template <class Visit>
void for_each_trial(const ProfileOptions& options, const Visit& visit) {
  if (options.targets.empty()) return;
  const Options usual = hotfuse::options();
  std::set<std::pair<std::string_view, GpuCompiler>> seen;
  for (const std::string& name : options.targets) {
    const codegen::Target& target = codegen::find_target(name);
    for (const std::string& compiler : options.compilers.empty() ? Words{""} : options.compilers) {
      Options chosen = usual;
      if (!compiler.empty() && target.machine.is_gpu()) {
        chosen.gpu_compiler = compiler == "vendor" ? GpuCompiler::Vendor : GpuCompiler::Llvm;
      }
      if (!seen.emplace(target.name, chosen.gpu_compiler).second) continue;
      set_options(chosen);
      visit(target);
    }
  }
  set_options(usual);
}

/// Takes the setting that is for the child alone: what this process compiles is no part of its
/// trace.
frontend::Variables take_trace_setting() {
  constexpr const char* kName = "HOTFUSE_TRACE";
  frontend::Variables variables;
  if (const char* file = secure_getenv(kName)) variables[kName] = file;
  unsetenv(kName);
  return variables;
}

Report record(const ProfileOptions& options, const Words& command, frontend::Variables variables) {
  SignalRelay signals;
  const frontend::TemporaryFolder records(kWho);
  const frontend::TemporaryFolder cache(kWho);
  variables[profile::kFolderVariable] = records.path();
  if (options.is_cold) {
    variables["HOTFUSE_CACHE_DIR"] = cache.path();
    variables["HOTFUSE_REMOTE_CACHE"] = "";
  }
  profile::CloseWatch watch(records.path());
  const std::int64_t begin = timeline::now();
  const int status = signals.await(frontend::start_child(kWho, command, variables));
  const std::int64_t end = timeline::now();
  Report report = make_report(profile::read_folder(records.path(), begin, end, watch.stop()));
  report.exit_status = status;
  return report;
}

/// A `run` that records does more than one that does not, so a program's graphs are found here.
std::set<std::string> calls_of(const JobOptions& job) {
  set_rehearsal_options();
  bundle::Recorder recorder;
  rehearse_batches(Job(job, true));
  return recorder.take();
}

void add_trials(const ProfileOptions& options, const std::set<std::string>& calls, Report& report,
                Words& faults) {
  for_each_trial(options, [&](const codegen::Target& target) {
    report.trials.push_back(profile::try_target(calls, target));
    const auto& kernels = report.trials.back().kernels;
    const auto failed = std::ranges::find_if(
        kernels, [](const profile::Trial::Compile& kernel) { return !kernel.error.empty(); });
    if (failed != kernels.end()) faults.push_back(failed->error);
  });
}

}  // namespace

Report run_profiled(const ProfileOptions& options, Words& faults) {
  frontend::Variables variables = take_trace_setting();
  const bool is_program = options.command.empty();
  const Words command = is_program ? run_words(options.run) : options.command;
  // A missing compiler should not be found only after a long run.
  for_each_trial(options, [](const codegen::Target& target) { runtime::toolchain_for(target); });

  std::optional<frontend::TemporaryFolder> graphs;
  if (!is_program && !options.targets.empty()) {
    variables[bundle::kRecordVariable] = graphs.emplace(kWho).path();
  }
  Report report = record(options, command, std::move(variables));
  report.command = command;
  if (is_program) report.command.front() = "hotfuse";
  report.source = is_program ? profile::shell_text(job_words(options.run.job))
                             : "-- " + profile::shell_text(command);
  report.is_cold = options.is_cold;
  if (report.processes.empty()) return report;

  try {
    if (!options.targets.empty()) {
      const std::set<std::string> calls =
          graphs ? bundle::recorded_calls(kWho, graphs->path(), command.front())
                 : calls_of(options.run.job);
      graphs.reset();
      add_trials(options, calls, report, faults);
    }
    if (!options.json.empty() || !options.html.empty()) add_code(report);
  } catch (const std::exception& error) {
    faults.emplace_back(error.what());
  }
  return report;
}

}  // namespace hotfuse::command
