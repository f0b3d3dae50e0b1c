// The subcommands. Each throws if it fails, or returns false once it has said why.
#pragma once

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

namespace hotfuse::command {

/// A command line that makes no sense, whatever the files hold.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A program and what to give it.
struct JobOptions {
  std::string file;
  std::vector<std::string> inputs;  ///< Each NAME=FILE.
  std::string resume;
  std::uint64_t seed = 0;
  std::optional<std::int64_t> batch;
};

struct RunOptions {
  JobOptions job;
  std::string output;
  std::optional<std::int64_t> epochs;
};

struct ExplainOptions {
  JobOptions job;
  std::vector<std::string> targets;
  std::vector<std::string> show;
  std::string output;
  std::string draw;
};

struct PrecompileOptions {
  std::vector<std::string> files;  ///< Programs and bundles.
  std::vector<std::string> command;
  JobOptions job;  ///< For each program, which is its `file`.
  std::vector<std::string> targets;
  std::string output;
};

struct ProfileOptions {
  RunOptions run;  ///< Its file is a program or a saved profile, unless there is a `command`.
  std::vector<std::string> extras;  ///< More files, which are a mistake.
  std::vector<std::string> command;
  std::string json;
  std::string html;
  std::string trace;
  std::string baseline;
  bool is_cold = false;
  std::vector<std::string> targets;
  std::vector<std::string> compilers;
  std::optional<std::uint64_t> max_compiles;
  std::optional<double> max_first_step;  ///< In seconds.
};

/// Throws a UsageError unless each is the name of a target.
void check_targets(const std::vector<std::string>& names);

void run(const RunOptions& options);
void explain(const ExplainOptions& options);

void precompile(const PrecompileOptions& options);
void inspect(const std::string& file, const std::string& folder);

/// Returns the exit status.
int show_profile(const ProfileOptions& options);

void cache_import(const std::vector<std::string>& files);
void cache_stats();
void cache_list(bool verbose);
bool cache_verify();
void cache_prune();
void cache_clear();

bool doctor();
bool check_kernels();

}  // namespace hotfuse::command
