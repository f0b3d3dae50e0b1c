#include "support/options.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <climits>
#include <cmath>
#include <cstdlib>
#include <mutex>
#include <optional>

#include "hotfuse/device.hpp"
#include "support/error.hpp"
#include "support/process.hpp"
#include "support/redis_address.hpp"

namespace hotfuse {
namespace {

constexpr std::string_view kUnits = "kmgt";

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  const std::size_t first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kSpace) - first + 1);
}

/// Trimmed and in lower case. std::tolower would depend on the locale.
std::string folded(std::string_view text) {
  std::string result(trimmed(text));
  for (char& c : result) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return result;
}

/// A set-user-ID program gets nothing, since its caller must not choose the code that it loads.
std::string_view variable(const char* name) {
  const char* value = secure_getenv(name);
  return value == nullptr ? "" : value;
}

bool flag_variable(const char* name) {
  const std::string word = folded(variable(name));
  if (word == "1" || word == "true" || word == "on" || word == "yes") return true;
  if (word.empty() || word == "0" || word == "false" || word == "off" || word == "no") return false;
  fail(ErrorKind::Value, "options: {} is \"{}\"; use 1 or 0", name, variable(name));
}

int threads_variable() {
  const std::string_view text = variable("HOTFUSE_THREADS");
  const std::string word = folded(text);
  if (word.empty() || word == "auto") return 0;
  int threads = 0;
  const char* last = word.data() + word.size();
  const auto [end, error] = std::from_chars(word.data(), last, threads);
  if (error != std::errc{} || end != last || threads < 0 || threads > kMaxThreads) {
    fail(ErrorKind::Value,
         "options: HOTFUSE_THREADS is \"{}\"; use a whole number from 1 to {}, or 0 for every CPU",
         text, kMaxThreads);
  }
  return threads;
}

GpuCompiler gpu_compiler_variable() {
  const std::string_view text = variable("HOTFUSE_GPU_COMPILER");
  const std::string word = folded(text);
  if (word.empty() || word == "llvm") return GpuCompiler::Llvm;
  if (word == "vendor") return GpuCompiler::Vendor;
  fail(ErrorKind::Value, "options: HOTFUSE_GPU_COMPILER is \"{}\"; use llvm or vendor", text);
}

CompileMode compile_variable() {
  const std::string_view text = variable("HOTFUSE_COMPILE");
  const std::string word = folded(text);
  if (word.empty() || word == "background") return CompileMode::Background;
  if (word == "wait") return CompileMode::Wait;
  if (word == "off") return CompileMode::Off;
  if (word == "forbid") return CompileMode::Forbid;
  fail(ErrorKind::Value, "options: HOTFUSE_COMPILE is \"{}\"; use background, wait, off or forbid",
       text);
}

std::vector<std::string> bundles_variable() {
  std::vector<std::string> paths;
  for (std::string_view rest = variable("HOTFUSE_BUNDLE"); !rest.empty();) {
    const std::size_t end = std::min(rest.find(':'), rest.size());
    if (end > 0) paths.emplace_back(rest.substr(0, end));
    rest.remove_prefix(std::min(end + 1, rest.size()));
  }
  return paths;
}

/// Empty if the environment names no folder.
std::string default_cache_dir() {
  if (const auto chosen = variable("HOTFUSE_CACHE_DIR"); !chosen.empty())
    return std::string(chosen);
  // The XDG specification says to ignore a relative path.
  if (const auto base = variable("XDG_CACHE_HOME"); base.starts_with('/')) {
    return fmt::format("{}/hotfuse", base);
  }
  if (const auto home = variable("HOME"); !home.empty()) {
    return fmt::format("{}/.cache/hotfuse", home);
  }
  return {};
}

/// Absolute, so that a file stays where it is when the host changes its working directory.
std::string resolved(std::string path) {
  if (path.empty() || path.starts_with('/')) return path;
  // No shell expands the tilde in a Dockerfile, a unit file or a string literal.
  if (path.starts_with("~/")) {
    const std::string_view home = variable("HOME");
    return home.empty() ? "" : std::string(home) + path.substr(1);
  }
  std::array<char, PATH_MAX> here{};
  if (getcwd(here.data(), here.size()) == nullptr) return path;
  return fmt::format("{}/{}", here.data(), path);
}

/// The error for a bad name begins with `what`.
std::string device_name(std::string_view text, std::string_view what) {
  const std::string word = folded(text);
  if (word.empty()) return "cpu";
  try {
    return word == "auto" ? word : to_string(Device(word));
  } catch (const Error&) {
    fail(ErrorKind::Value, "{} is \"{}\"; use cpu, cuda:N, hip:N or auto", what, text);
  }
}

/// The error for a bad address begins with `what`.
std::string remote_address(std::string_view text, std::string_view what) {
  text = trimmed(text);
  if (!text.empty()) parse_redis_address(text, what);
  return std::string(text);
}

Options normalized(Options options) {
  options.device = device_name(options.device, "set_options: device");
  options.cache_dir = resolved(options.cache_dir.empty() ? default_cache_dir() : options.cache_dir);
  for (std::string& path : options.bundles) path = resolved(std::move(path));
  options.remote_cache = remote_address(options.remote_cache, "set_options: remote_cache");
  options.cpu_target = folded(options.cpu_target);
  if (options.cpu_target.empty()) options.cpu_target = "host";
  return options;
}

/// The power of 1024 that a lower-case unit stands for.
std::optional<int> unit_power(std::string_view unit) {
  if (unit.empty() || unit == "b") return 0;
  const std::size_t index = kUnits.find(unit.front());
  const std::string_view rest = unit.substr(1);
  if (index == std::string_view::npos ||
      !(rest.empty() || rest == "b" || rest == "i" || rest == "ib")) {
    return std::nullopt;
  }
  return static_cast<int>(index) + 1;
}

struct CurrentOptions {
  ForkSafeMutex mutex;
  std::optional<Options> value;
};

}  // namespace

std::uint64_t parse_size(std::string_view text, std::string_view what) {
  const std::string word = folded(text);
  const std::size_t digits = std::min(word.find_first_not_of("0123456789."), word.size());
  double number = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + digits, number);
  const std::optional<int> power = unit_power(trimmed(std::string_view(word).substr(digits)));
  if (error != std::errc{} || end != word.data() + digits || !power) {
    fail(ErrorKind::Value, "{} is \"{}\"; use a size such as 500M, 2G or 1.5G", what, text);
  }
  const double bytes = std::ldexp(number, 10 * *power);
  if (bytes >= 0x1p63) fail(ErrorKind::Value, "{} is \"{}\", which is too large", what, text);
  return static_cast<std::uint64_t>(bytes);
}

std::string format_size(std::uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  constexpr std::array kNames{"KiB", "MiB", "GiB", "TiB"};
  double amount = static_cast<double>(bytes) / 1024;
  std::size_t unit = 0;
  for (; amount >= 1023.95 && unit + 1 < kNames.size(); ++unit) amount /= 1024;
  return fmt::format("{:.1f} {}", amount, kNames[unit]);
}

Options options_from_environment() {
  Options result;
  if (const auto size = variable("HOTFUSE_CACHE_SIZE"); !trimmed(size).empty()) {
    result.cache_size = parse_size(size, "options: HOTFUSE_CACHE_SIZE");
  }
  result.cache_shared = flag_variable("HOTFUSE_CACHE_SHARED");
  result.threads = threads_variable();
  result.cpu_target = variable("HOTFUSE_CPU_TARGET");
  result.fusion = variable("HOTFUSE_FUSION").empty() || flag_variable("HOTFUSE_FUSION");
  result.fast_math = flag_variable("HOTFUSE_FAST_MATH");
  result.flush_subnormals = flag_variable("HOTFUSE_FLUSH_SUBNORMALS");
  result.gpu_compiler = gpu_compiler_variable();
  result.device = device_name(variable("HOTFUSE_DEVICE"), "options: HOTFUSE_DEVICE");
  if (const auto size = variable("HOTFUSE_GPU_MEMORY"); !trimmed(size).empty()) {
    result.gpu_memory = parse_size(size, "options: HOTFUSE_GPU_MEMORY");
  }
  result.compile = compile_variable();
  result.bundles = bundles_variable();
  result.remote_cache =
      remote_address(variable("HOTFUSE_REMOTE_CACHE"), "options: HOTFUSE_REMOTE_CACHE");
  result.remote_cache_secret = variable("HOTFUSE_REMOTE_CACHE_SECRET");
  return normalized(std::move(result));
}

Options options() {
  auto& current = process_wide<CurrentOptions>();
  const std::lock_guard lock(current.mutex);
  if (!current.value) current.value = options_from_environment();
  return *current.value;
}

void set_options(const Options& options) {
  if (options.threads < 0 || options.threads > kMaxThreads) {
    fail(ErrorKind::Value, "set_options: threads is {}; use 1 to {}, or 0 for every CPU",
         options.threads, kMaxThreads);
  }
  if (options.cache_dir.find('\0') != std::string::npos) {
    fail(ErrorKind::Value, "set_options: cache_dir holds a null character");
  }
  Options next = normalized(options);
  auto& current = process_wide<CurrentOptions>();
  const std::lock_guard lock(current.mutex);
  if (current.value == next) return;
  current.value = std::move(next);
  detail::options_generation.fetch_add(1, std::memory_order_release);
}

}  // namespace hotfuse
