// `hotfuse precompile`: from files and a command to a Precompiler, with a progress bar.
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <filesystem>

#include "codegen/target.hpp"
#include "frontend/command/files.hpp"
#include "frontend/command/job.hpp"
#include "frontend/command/words.hpp"
#include "hotfuse/bundle.hpp"
#include "support/error.hpp"
#include "support/spelling.hpp"

namespace hotfuse::command {
namespace {

namespace fs = std::filesystem;

bool is_bundle(const std::string& file) { return file_ending(file) == "hfb"; }

/// On a terminal it redraws one line. Elsewhere it prints a line for each quarter.
class ProgressBar {
 public:
  ProgressBar() = default;
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() {
    if (is_mid_line_) std::fputc('\n', stderr);
  }

  void show(std::string_view stage, std::size_t done, std::size_t total) {
    constexpr std::size_t kWidth = 32;
    if (total == 0) return;
    const std::size_t filled = kWidth * done / total;
    const std::size_t quarter = 4 * done / total;
    if (std::exchange(quarter_, quarter) == quarter && done > 0 && !is_terminal_) return;
    is_mid_line_ = is_terminal_ && done < total;
    fmt::print(stderr, "{}{:<9} [{:<{}}] {}/{}{}", is_terminal_ ? "\r" : "", stage,
               std::string(filled, '#'), kWidth, done, total, is_mid_line_ ? "" : "\n");
  }

 private:
  bool is_terminal_ = isatty(STDERR_FILENO) == 1;
  bool is_mid_line_ = false;
  std::size_t quarter_ = 0;
};

void check_usage(const PrecompileOptions& options) {
  if (options.files.empty() && options.command.empty()) {
    throw UsageError("precompile needs a .fuse program, a .hfb bundle, or -- and a command");
  }
  if (options.output.empty()) throw UsageError("--output: the name is empty");
  std::error_code ignored;
  std::size_t programs = 0;
  for (const std::string& file : options.files) {
    if (is_bundle(file)) continue;
    ++programs;
    if (file_ending(file) != "fuse" &&
        (!fs::exists(file, ignored) || access(file.c_str(), X_OK) == 0)) {
      throw UsageError(fmt::format("{} is not a .fuse program; put -- before a command", file));
    }
    if (fs::equivalent(file, options.output, ignored)) {
      throw UsageError(fmt::format("--output: the bundle would replace the program {}", file));
    }
  }
  if (file_ending(options.output) == "fuse") {
    throw UsageError(
        fmt::format("--output: {} names a program; end a bundle with .hfb", options.output));
  }
  const JobOptions& job = options.job;
  if (programs != 1 && (!job.inputs.empty() || !job.resume.empty())) {
    throw UsageError("--input and --resume need exactly one .fuse program");
  }
  if (programs == 0 && (job.batch || job.seed != 0)) {
    throw UsageError("--batch and --seed are for .fuse programs; a command's options follow it");
  }
  check_targets(options.targets);
}

/// Adds what `hotfuse run` uses, and one step as a function with the name of the file.
void add_program(Precompiler& precompiler, const JobOptions& options) {
  std::optional<Job> job;
  precompiler.add_calls([&] { rehearse(job.emplace(options, true)); });

  NamedArrays like;
  for (const text::Port& port : job->state) like[port.name] = port.array;
  for (const text::Port& port : job->inputs) {
    const bool is_cut = port.role == text::Kind::Data && job->batch < job->rows;
    like[port.name] = is_cut ? port.array[Slice(0, job->batch)] : port.array;
  }
  const auto step = [&](const NamedArrays& inputs) {
    const text::Evaluation result =
        text::evaluate(job->syntax, {text::Request::Purpose::Step, inputs, options.seed});
    NamedArrays results;
    for (const text::Port& port : result.outputs) results[port.name] = port.array;
    for (const text::Port& port : result.next) results[port.name] = port.array;
    return results;
  };
  precompiler.add_function(fs::path(options.file).stem(), step, like);
}

/// Ctrl-C reaches the command too, so this process stays to tidy up after it.
void add_command(Precompiler& precompiler, const std::vector<std::string>& command) {
  const auto before = std::signal(SIGINT, [](int) {});
  if (before == SIG_IGN) std::signal(SIGINT, before);
  precompiler.add_command(command);
  std::signal(SIGINT, before);
}

}  // namespace

void check_targets(const std::vector<std::string>& names) {
  try {
    for (const std::string& name : names) codegen::find_target(name);
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
}

void precompile(const PrecompileOptions& options) {
  check_usage(options);
  check_writable("precompile", options.output);
  set_rehearsal_options();

  Precompiler precompiler;
  for (const std::string& file : options.files) {
    JobOptions job = options.job;
    job.file = file;
    if (is_bundle(file)) {
      precompiler.add_bundle(file);
    } else {
      add_program(precompiler, job);
    }
  }
  if (!options.command.empty()) add_command(precompiler, options.command);

  const std::vector<std::string> host{"host"};
  std::size_t kernels = 0;
  ProgressBar bar;
  precompiler.write(options.output, options.targets.empty() ? host : options.targets,
                    [&](std::string_view stage, std::size_t done, std::size_t total) {
                      bar.show(stage, done, total);
                      kernels = total;
                    });
  fmt::print(stderr, "wrote {}, with {}\n", options.output, counted(kernels, "kernel", "kernels"));
}

}  // namespace hotfuse::command
