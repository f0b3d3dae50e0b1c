#include "runtime/cpu/cpu_count.hpp"

#include <fmt/core.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <climits>
#include <cstdint>
#include <string_view>

#include "support/file.hpp"
#include "support/split.hpp"

namespace hotfuse::runtime {
namespace {

std::string read_or_empty(const std::string& path) { return read_file(path, 1 << 16).value_or(""); }

/// 0 for what is not a positive number, such as "max" and "-1", which both mean no limit.
std::int64_t positive_number(std::string_view text) {
  std::int64_t value = 0;
  std::from_chars(text.data(), text.data() + text.size(), value);
  return std::max<std::int64_t>(value, 0);
}

std::optional<int> whole_cpus(std::int64_t quota, std::int64_t period) {
  if (quota == 0 || period == 0) return std::nullopt;
  return static_cast<int>(std::min<std::int64_t>((quota - 1) / period + 1, INT_MAX));
}

std::optional<int> limit_v2(const std::string& folder) {
  const std::string content = read_or_empty(folder + "/cpu.max");
  std::string_view rest = content;
  const std::int64_t quota = positive_number(take_until(rest, ' '));
  return whole_cpus(quota, positive_number(rest));
}

std::optional<int> limit_v1(const std::string& folder) {
  const std::int64_t quota = positive_number(read_or_empty(folder + "/cpu.cfs_quota_us"));
  if (quota == 0) return std::nullopt;
  return whole_cpus(quota, positive_number(read_or_empty(folder + "/cpu.cfs_period_us")));
}

bool lists_cpu(std::string_view controllers) {
  while (!controllers.empty()) {
    if (take_until(controllers, ',') == "cpu") return true;
  }
  return false;
}

int affinity_cpus() {
  std::array<cpu_set_t, 8> mask{};  // Linux supports 8,192 CPUs, and one set holds 1,024.
  if (sched_getaffinity(0, sizeof mask, mask.data()) != 0) return 1;
  return CPU_COUNT_S(sizeof mask, mask.data());
}

}  // namespace

std::optional<int> cgroup_cpu_limit(const std::string& root) {
  std::optional<int> tightest;
  const std::string memberships = read_or_empty(root + "/proc/self/cgroup");
  for (std::string_view lines = memberships; !lines.empty();) {
    // Each line is ID:CONTROLLERS:PATH, and version 2 lists no controllers.
    std::string_view path = take_until(lines, '\n');
    take_until(path, ':');
    const std::string_view controllers = take_until(path, ':');
    const bool v2 = controllers.empty();
    if (!v2 && !lists_cpu(controllers)) continue;
    // Going up to the top also serves a container that has its own cgroup mounted there.
    if (path == "/") path = "";
    for (;;) {
      const std::string folder = fmt::format("{}/sys/fs/cgroup{}{}", root, v2 ? "" : "/cpu", path);
      if (const auto limit = v2 ? limit_v2(folder) : limit_v1(folder)) {
        tightest = std::min(*limit, tightest.value_or(INT_MAX));
      }
      const std::size_t slash = path.rfind('/');
      if (slash == std::string_view::npos) break;
      path = path.substr(0, slash);
    }
  }
  return tightest;
}

int available_cpus() { return std::min(affinity_cpus(), cgroup_cpu_limit().value_or(INT_MAX)); }

}  // namespace hotfuse::runtime
