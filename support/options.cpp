#include "support/options.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <climits>
#include <cmath>
#include <mutex>
#include <optional>

#include "hotfuse/device.hpp"
#include "support/error.hpp"
#include "support/named_options.hpp"
#include "support/process.hpp"
#include "support/redis_address.hpp"
#include "support/spelling.hpp"
#include "support/split.hpp"
#include "support/timeline/listener.hpp"

namespace hotfuse {
namespace {

constexpr std::string_view kUnits = "kmgt";

// Each `read` takes a value that is not empty. The error for a bad one begins with `what`.

void read(std::string_view text, std::string_view what, bool& flag) {
  const std::string word = folded(text);
  flag = word == "1" || word == "true" || word == "on" || word == "yes";
  if (flag || word == "0" || word == "false" || word == "off" || word == "no") return;
  fail(ErrorKind::Value, "{} is \"{}\"; use 1 or 0", what, text);
}

void read(std::string_view text, std::string_view what, int& threads) {
  const std::string word = folded(text) == "auto" ? "0" : folded(text);
  const char* last = word.data() + word.size();
  const auto [end, error] = std::from_chars(word.data(), last, threads);
  if (error != std::errc{} || end != last || threads < 0 || threads > kMaxThreads) {
    fail(ErrorKind::Value, "{} is \"{}\"; use a whole number from 1 to {}, or 0 for every CPU",
         what, text, kMaxThreads);
  }
}

void read(std::string_view text, std::string_view what, std::uint64_t& size) {
  size = parse_size(text, what);
}

/// In the order of the enumerators.
constexpr std::array<std::string_view, 2> kGpuCompilers{"llvm", "vendor"};
constexpr std::array<std::string_view, 4> kCompileModes{"background", "wait", "off", "forbid"};

void read(std::string_view text, std::string_view what, GpuCompiler& compiler) {
  const auto* found = std::ranges::find(kGpuCompilers, folded(text));
  if (found == kGpuCompilers.end()) {
    fail(ErrorKind::Value, "{} is \"{}\"; use llvm or vendor", what, text);
  }
  compiler = static_cast<GpuCompiler>(found - kGpuCompilers.begin());
}

void read(std::string_view text, std::string_view what, CompileMode& mode) {
  const auto* found = std::ranges::find(kCompileModes, folded(text));
  if (found == kCompileModes.end()) {
    fail(ErrorKind::Value, "{} is \"{}\"; use background, wait, off or forbid", what, text);
  }
  mode = static_cast<CompileMode>(found - kCompileModes.begin());
}

void read(std::string_view text, std::string_view /*what*/, std::vector<std::string>& paths) {
  paths.clear();
  while (!text.empty()) {
    const std::string_view path = trimmed(take_until(text, ':'));
    if (!path.empty()) paths.emplace_back(path);
  }
}

void read(std::string_view text, std::string_view /*what*/, std::string& string) { string = text; }

std::string show(std::integral auto number) { return std::to_string(number); }
std::string show(const std::string& string) { return string; }
std::string show(GpuCompiler compiler) {
  return std::string(kGpuCompilers.at(static_cast<std::size_t>(compiler)));
}
std::string show(CompileMode mode) {
  return std::string(kCompileModes.at(static_cast<std::size_t>(mode)));
}
std::string show(const std::vector<std::string>& paths) {
  std::string text;
  for (const std::string& path : paths) text += (text.empty() ? "" : ":") + path;
  return text;
}

/// Empty if the environment names no folder.
std::string default_cache_dir() {
  if (const auto chosen = setting_variable("HOTFUSE_CACHE_DIR"); !chosen.empty())
    return std::string(chosen);
  // The XDG specification says to ignore a relative path.
  if (const auto base = environment_variable("XDG_CACHE_HOME"); base.starts_with('/')) {
    return fmt::format("{}/hotfuse", base);
  }
  if (const auto home = environment_variable("HOME"); !home.empty()) {
    return fmt::format("{}/.cache/hotfuse", home);
  }
  return {};
}

/// Absolute, so that a file stays where it is when the host changes its working directory. Empty
/// if it begins with ~/ and HOME is not set.
std::string resolved(std::string path, std::string_view setting) {
  if (path.find('\0') != std::string::npos) {
    fail(ErrorKind::Value, "{}: the path holds a null character", setting);
  }
  if (path.empty() || path.starts_with('/')) return path;
  // No shell expands the tilde in a Dockerfile, a unit file or a string literal.
  if (path == "~" || path.starts_with("~/")) {
    const std::string_view home = environment_variable("HOME");
    return home.empty() ? "" : std::string(home) + path.substr(1);
  }
  if (path.starts_with('~') || path.starts_with('$')) {
    fail(ErrorKind::Value,
         "{}: no shell has expanded the path \"{}\"; write it in full, or begin it with ~/",
         setting, path);
  }
  std::array<char, PATH_MAX> here{};
  if (getcwd(here.data(), here.size()) == nullptr) return path;
  return fmt::format("{}/{}", here.data(), path);
}

/// For a file that, unlike the cache, the process cannot do without.
std::string resolved_file(const std::string& path, std::string_view setting) {
  std::string file = resolved(path, setting);
  if (file.empty() && !path.empty()) {
    fail(ErrorKind::Value, "{}: HOME is not set, so write the path \"{}\" in full", setting, path);
  }
  return file;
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
  options.cache_dir = resolved(options.cache_dir.empty() ? default_cache_dir() : options.cache_dir,
                               "cache_dir or HOTFUSE_CACHE_DIR");
  for (std::string& path : options.bundles) path = resolved_file(path, "bundles or HOTFUSE_BUNDLE");
  options.trace = resolved_file(options.trace, "trace or HOTFUSE_TRACE");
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

struct Setting {
  std::string_view name;
  const char* variable;
  bool is_list;
  /// An empty text gives the default.
  void (*set)(Options& options, std::string_view text, std::string_view what);
  std::string (*get)(const Options& options);
};

/// `Check`, if any, gives the value of a string, or throws.
template <auto Field, auto Check = nullptr>
constexpr Setting setting(std::string_view name, const char* variable) {
  const auto set = [](Options& options, std::string_view text, std::string_view what) {
    if (trimmed(text).empty()) {
      options.*Field = Options().*Field;
    } else if constexpr (!std::is_null_pointer_v<decltype(Check)>) {
      options.*Field = Check(text, what);
    } else {
      read(text, what, options.*Field);
    }
  };
  const bool is_list = std::is_same_v<decltype(Field), std::vector<std::string> Options::*>;
  return {name, variable, is_list, set,
          [](const Options& options) { return show(options.*Field); }};
}

constexpr std::array kSettings{
    setting<&Options::cache_dir>("cache_dir", "HOTFUSE_CACHE_DIR"),
    setting<&Options::cache_size>("cache_size", "HOTFUSE_CACHE_SIZE"),
    setting<&Options::cache_shared>("cache_shared", "HOTFUSE_CACHE_SHARED"),
    setting<&Options::threads>("threads", "HOTFUSE_THREADS"),
    setting<&Options::cpu_target>("cpu_target", "HOTFUSE_CPU_TARGET"),
    setting<&Options::fusion>("fusion", "HOTFUSE_FUSION"),
    setting<&Options::fast_math>("fast_math", "HOTFUSE_FAST_MATH"),
    setting<&Options::flush_subnormals>("flush_subnormals", "HOTFUSE_FLUSH_SUBNORMALS"),
    setting<&Options::gpu_compiler>("gpu_compiler", "HOTFUSE_GPU_COMPILER"),
    setting<&Options::device, device_name>("device", "HOTFUSE_DEVICE"),
    setting<&Options::gpu_memory>("gpu_memory", "HOTFUSE_GPU_MEMORY"),
    setting<&Options::compile>("compile", "HOTFUSE_COMPILE"),
    setting<&Options::bundles>("bundles", "HOTFUSE_BUNDLE"),
    setting<&Options::remote_cache, remote_address>("remote_cache", "HOTFUSE_REMOTE_CACHE"),
    setting<&Options::remote_cache_secret>("remote_cache_secret", "HOTFUSE_REMOTE_CACHE_SECRET"),
    setting<&Options::trace>("trace", "HOTFUSE_TRACE")};

const Setting& find_setting(std::string_view operation, std::string_view name) {
  std::string known;
  for (const Setting& each : kSettings) {
    if (each.name == name) return each;
    known.append(known.empty() ? "" : ", ").append(each.name);
  }
  fail(ErrorKind::Value, "{}: there is no setting \"{}\"; there are {}", operation, name, known);
}

struct CurrentOptions {
  /// Under the lock.
  const Options& get() {
    if (!value) value = options_from_environment();
    return *value;
  }

  /// `choose` runs under the lock, and gives the next value.
  template <class Choose>
  void replace(const Choose& choose) {
    {
      const std::lock_guard lock(mutex);
      Options next = choose();
      if (value == next) return;
      value = std::move(next);
      detail::options_generation.fetch_add(1, std::memory_order_release);
    }
    timeline::rearrange();
  }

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
  for (const Setting& each : kSettings) {
    const std::string text = each.is_list ? path_list_variable(each.variable)
                                          : std::string(setting_variable(each.variable));
    each.set(result, text, fmt::format("options: {}", each.variable));
  }
  return normalized(std::move(result));
}

Options options() {
  auto& current = process_wide<CurrentOptions>();
  const std::lock_guard lock(current.mutex);
  return current.get();
}

void set_options(const Options& options) {
  if (options.threads < 0 || options.threads > kMaxThreads) {
    fail(ErrorKind::Value, "set_options: threads is {}; use 1 to {}, or 0 for every CPU",
         options.threads, kMaxThreads);
  }
  process_wide<CurrentOptions>().replace([&] { return normalized(options); });
}

std::vector<ChangedOption> changed_options(const Options& earlier, const Options& now) {
  std::vector<ChangedOption> changes;
  for (const Setting& each : kSettings) {
    ChangedOption change{each.name, each.get(earlier), each.get(now)};
    if (change.earlier == change.now) continue;
    changes.push_back(each.name.starts_with("remote_cache") ? ChangedOption{each.name} : change);
  }
  return changes;
}

void set_option(std::string_view name, std::string_view text) {
  const Setting& setting = find_setting("set_option", name);
  auto& current = process_wide<CurrentOptions>();
  current.replace([&] {
    Options next = current.get();
    setting.set(next, text, fmt::format("set_option: {}", name));
    return normalized(std::move(next));
  });
}

std::string get_option(std::string_view name) {
  return find_setting("get_option", name).get(options());
}

}  // namespace hotfuse
