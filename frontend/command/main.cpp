// The command line, and the exit status. Only this file includes CLI11, which is slow to compile.
#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cmath>
#include <csignal>
#include <cstdio>

#include "frontend/command/commands.hpp"
#include "frontend/text/source.hpp"
#include "support/file.hpp"
#include "support/spelling.hpp"

namespace hotfuse::command {
namespace {

constexpr int kSuccess = 0;
constexpr int kFailure = 1;
constexpr int kWrongUsage = 2;

/// Decimal digits alone. CLI11's own conversion would read 010 as 8, and -1 as a huge seed.
template <class Integer, class Destination>
void add_integer(CLI::App& app, const std::string& flag, Destination& value, Integer least,
                 const std::string& help) {
  const auto read = [flag, least, &value](const std::string& text) {
    Integer number = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (error != std::errc() || end != text.data() + text.size() || number < least) {
      throw CLI::ValidationError(
          flag, fmt::format("expected a whole number, {} or more, but found '{}'", least, text));
    }
    value = number;
  };
  app.add_option_function<std::string>(flag, read, help)->type_name("N");
}

/// A number with a unit, since a bare one could be read as seconds or as milliseconds.
void add_duration(CLI::App& app, const std::string& flag, std::optional<double>& seconds,
                  const std::string& help) {
  const auto read = [flag, &seconds](const std::string& text) {
    const std::map<std::string, double> units{{"s", 1}, {"ms", 1e-3}, {"us", 1e-6}};
    double number = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    const auto unit = units.find(folded(end));
    if (error != std::errc() || !std::isfinite(number) || number < 0 || unit == units.end()) {
      throw CLI::ValidationError(
          flag, fmt::format("expected a time such as 50ms, 1.5s or 200us, but found '{}'", text));
    }
    seconds = number * unit->second;
  };
  app.add_option_function<std::string>(flag, read, help)->type_name("TIME");
}

CLI::Option* add_names(CLI::App& app, const std::string& flag, std::vector<std::string>& names,
                       const std::string& help) {
  return app.add_option(flag, names, help)
      ->transform([](const std::string& name) { return folded(name); })
      ->type_name("NAMES")
      ->delimiter(',')
      ->allow_extra_args(false);
}

CLI::Option* add_folder(CLI::App& app, const std::string& flag, std::string& value,
                        const std::string& help) {
  const auto check = [](const std::string& text) {
    return text.empty() ? "the name is empty" : "";
  };
  return app.add_option(flag, value, help)->type_name("DIR")->check(check);
}

void add_input_options(CLI::App& app, JobOptions& job) {
  // One at a time, since CLI11 would take apart a value that it reads as a list.
  app.add_option_function<std::string>(
         "--input", [&](const std::string& input) { job.inputs.push_back(input); },
         "An input or a part of the state; those not given are random, or as the program states")
      ->type_name("NAME=F.npy")
      ->trigger_on_parse();
  add_folder(app, "--resume", job.resume, "Take the state from an earlier run's --output");
  add_integer(app, "--seed", job.seed, std::uint64_t{0}, "For all random numbers (default 0)");
  add_integer(app, "--batch", job.batch, std::int64_t{1}, "Rows of the data in one step");
}

void add_job_options(CLI::App& app, JobOptions& job) {
  app.add_option("FILE", job.file, "A .fuse program")->required()->type_name("");
  add_input_options(app, job);
}

void add_run(CLI::App& app, RunOptions& options) {
  CLI::App& command = *app.add_subcommand("run", "Run a program");
  add_job_options(command, options.job);
  add_integer(command, "--epochs", options.epochs, std::int64_t{1}, "Passes over the data");
  add_folder(command, "--output", options.output, "Write the outputs and the state as NAME.npy");
  command.callback([&] { run(options); });
}

void add_explain(CLI::App& app, ExplainOptions& options) {
  CLI::App& command =
      *app.add_subcommand("explain", "Show a program's graph, launches, kernels and code");
  add_job_options(command, options.job);
  add_names(command, "--target", options.targets,
            "Such as host, aarch64, sm_90 or gfx906, with commas between");
  command
      .add_option("--draw", options.draw,
                  "Draw the graph and its kernels, as .svg, .png, .pdf or .dot")
      ->type_name("FILE");
  add_names(command, "--show", options.show,
            "Which parts, with commas between (default: the first four, and code with --target)")
      ->type_name("PARTS")
      ->check(
          CLI::IsMember({"graph", "launches", "resources", "kernels", "code", "llvm", "source"}));
  add_folder(command, "--output", options.output,
             "Write each kernel's code, as text and as binary");
  command.callback([&] { explain(options); });
}

void add_precompile(CLI::App& app, PrecompileOptions& options) {
  CLI::App& command = *app.add_subcommand(
      "precompile", "Compile all that programs or a command use into a bundle, for any targets");
  command.footer(
      "A command comes last, after --, as in:\n"
      "  hotfuse precompile --target host,sm_90 -o app.hfb -- python train.py");
  command.add_option("FILE", options.files, "A .fuse program, or a .hfb bundle to compile again")
      ->type_name("");
  add_names(command, "--target", options.targets,
            "With commas between, such as x86-64-v3,sm_90,gfx906 (default: host)");
  command.add_option("-o,--output", options.output, "The bundle to write")
      ->type_name("APP.hfb")
      ->required();
  add_input_options(command, options.job);
  command.callback([&] { precompile(options); });
}

void add_profile(CLI::App& app, ProfileOptions& options, int& status) {
  CLI::App& command =
      *app.add_subcommand("profile", "Say where the time to the first result went, and what to do");
  command.footer(
      "A command comes last, after --, as in:\n"
      "  hotfuse profile --cold --html profile.html -- python train.py");
  command.add_option("FILE", options.run.job.file, "A .fuse program, or a saved profile")
      ->type_name("");
  command.add_option("MORE", options.extras)->group("");
  const auto add_file = [&](const char* flag, std::string& path, const char* help) {
    add_folder(command, flag, path, help)->type_name("F");
  };
  add_file("--json", options.json, "Save the profile");
  add_file("--html", options.html, "Write it as a page with a timeline, which needs no network");
  add_file("--trace", options.trace, "Write it in Chrome's format, for Perfetto");
  add_file("--compare", options.baseline, "Show what has changed since this saved profile");
  command.add_flag("--cold", options.is_cold, "Start from an empty cache, and leave yours alone");
  add_names(command, "--target", options.targets,
            "Also time compiling for these, such as sm_90,gfx906; no device is needed");
  add_names(command, "--compiler", options.compilers, "For --target: llvm, vendor or llvm,vendor")
      ->check(CLI::IsMember({"llvm", "vendor"}).description(""));
  add_integer(command, "--max-compiles", options.max_compiles, std::uint64_t{0},
              "Fail if more kernels are compiled");
  add_duration(command, "--max-first-step", options.max_first_step,
               "Fail if the first step takes longer, such as 50ms");
  add_input_options(command, options.run.job);
  add_integer(command, "--epochs", options.run.epochs, std::int64_t{1}, "Passes over the data");
  command.callback([&] { status = show_profile(options); });
}

void add_inspect(CLI::App& app) {
  CLI::App& command = *app.add_subcommand("inspect", "Check a bundle, and list what it holds");
  const auto names = std::make_shared<std::pair<std::string, std::string>>();
  command.add_option("FILE", names->first, "A .hfb bundle")->required()->type_name("");
  add_folder(command, "--extract", names->second, "Write each kernel's code as files");
  command.callback([names] { inspect(names->first, names->second); });
}

void add_cache(CLI::App& app, bool& succeeded) {
  CLI::App& command = *app.add_subcommand("cache", "Look after the cache of compiled kernels");
  command.require_subcommand(0, 1);
  command.add_subcommand("stats", "Show its folder, size and caps")->callback(cache_stats);
  CLI::App& list = *command.add_subcommand("list", "List its entries, the latest used first");
  const CLI::Option* verbose =
      list.add_flag("-v,--verbose")->description("Show what went into each key");
  list.callback([verbose] { cache_list(verbose->count() > 0); });
  command.add_subcommand("verify", "Check every entry, and remove the damaged")->callback([&] {
    succeeded = cache_verify();
  });
  command.add_subcommand("prune", "Remove entries until the caps hold")->callback(cache_prune);
  command.add_subcommand("clear", "Remove every entry")->callback(cache_clear);
  CLI::App& copy = *command.add_subcommand("import", "Add the kernels of bundles");
  const auto files = std::make_shared<std::vector<std::string>>();
  copy.add_option("FILE", *files, "A .hfb bundle")->required()->type_name("");
  copy.callback([files] { cache_import(*files); });
  command.callback([&] {
    if (!command.get_subcommands().empty()) return;
    throw UsageError("cache needs one of stats, list, verify, prune, clear and import");
  });
}

void add_doctor(CLI::App& app, bool& succeeded) {
  CLI::App& command =
      *app.add_subcommand("doctor", "List what was found, and why anything is missing");
  const CLI::Option* check = command.add_flag("--check")->description(
      "Also run every kind of kernel, and check the results");
  command.callback([check, &succeeded] {
    succeeded = doctor();
    if (check->count() > 0 && !check_kernels()) succeeded = false;
  });
}

int report(std::string_view message, int status) {
  std::fflush(stdout);
  const std::string line = fmt::format("{}\n", message);
  std::fputs(line.c_str(), stderr);
  return status;
}

int wrong_usage(std::string_view cause) {
  return report(fmt::format("hotfuse: {}\nRun 'hotfuse --help' to see how it is used.", cause),
                kWrongUsage);
}

/// It would end up, unseen, in the name of a file.
void refuse_carriage_return(std::string_view word) {
  if (!word.ends_with('\r')) return;
  throw UsageError(fmt::format(
      "'{}' is followed by a carriage return; save the script with Unix line ends", trimmed(word)));
}

int execute(int argc, char** argv) {
  CLI::App app("Hotfuse: a JIT kernel fusion engine", "hotfuse");
  app.set_version_flag("--version", "hotfuse " HOTFUSE_VERSION);
  app.require_subcommand(0, 1);
  RunOptions run_options;
  ExplainOptions explain_options;
  PrecompileOptions precompile_options;
  ProfileOptions profile_options;
  const std::string_view subcommand = argc > 1 ? argv[1] : "";
  if (subcommand == "precompile" || subcommand == "profile") {
    // CLI11 would take the words of the command for files.
    char** const mark = std::find(argv, argv + argc, std::string_view("--"));
    auto& words = subcommand == "profile" ? profile_options.command : precompile_options.command;
    if (mark != argv + argc) words.assign(mark + 1, argv + argc);
    argc = static_cast<int>(mark - argv);
  }
  std::for_each(argv, argv + argc, refuse_carriage_return);
  bool succeeded = true;
  int status = kSuccess;
  add_run(app, run_options);
  add_explain(app, explain_options);
  add_precompile(app, precompile_options);
  add_profile(app, profile_options, status);
  add_inspect(app);
  add_cache(app, succeeded);
  add_doctor(app, succeeded);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    return wrong_usage(error.what());
  }
  if (app.get_subcommands().empty()) return report(app.help(), kWrongUsage);
  return succeeded ? status : kFailure;
}

}  // namespace
}  // namespace hotfuse::command

int main(int argc, char** argv) {
  using namespace hotfuse::command;
  // A parent may have left it ignored, and each child's status would then be thrown away.
  std::signal(SIGCHLD, SIG_DFL);
  try {
    const int status = execute(argc, argv);
    if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return status;
    return report("hotfuse: cannot write to standard output: " + hotfuse::errno_text(errno),
                  kFailure);
  } catch (const UsageError& error) {
    return wrong_usage(error.what());
  } catch (const hotfuse::text::LocatedError& error) {
    return report(error.what(), kFailure);
  } catch (const std::bad_alloc&) {
    return report("hotfuse: out of memory", kFailure);
  } catch (const std::exception& error) {
    return report(fmt::format("hotfuse: {}", error.what()), kFailure);
  }
}
