// An empty cache, and numbered entries to put in it.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <ctime>
#include <set>

#include "../support/harness.hpp"
#include "cache/disk_cache.hpp"

namespace hotfuse::cache {

constexpr std::uint64_t kBlock = 4096;

inline Digest key(int number) { return digest(std::to_string(number)); }

/// Differs for each number, and fits one block unless `bytes` says otherwise.
inline std::string payload(int number, std::size_t bytes = 1000) {
  std::string result;
  while (result.size() < bytes) result += std::to_string(number) + '\0';
  return result.substr(0, bytes);
}

/// Expects that all went well but for exactly one warning, which mentions `cause`.
inline void expect_one_warning(const harness::Outcome& outcome, const std::string& cause) {
  EXPECT_EQ(outcome.status, 0);
  EXPECT_TRUE(outcome.errors.starts_with("hotfuse: warning: cache: ")) << outcome.errors;
  EXPECT_EQ(std::ranges::count(outcome.errors, '\n'), 1) << outcome.errors;
  EXPECT_NE(outcome.errors.find(cause), std::string::npos) << outcome.errors;
}

/// A process warns only once, so whatever may warn runs in a child.
class CacheFixture : public testing::Test {
 protected:
  [[nodiscard]] DiskCache cache() const { return DiskCache(settings, max_entries); }
  bool put(int number) const { return cache().put(key(number), "entry", payload(number)); }
  [[nodiscard]] bool hits(int number) const {
    const auto found = cache().get(key(number));
    if (found) {
      EXPECT_EQ(*found, payload(number));
    }
    return found.has_value();
  }

  [[nodiscard]] std::string path_of(const std::string& name) const {
    return settings.cache_dir + "/" + name;
  }
  [[nodiscard]] std::string path_of(int number) const {
    return path_of(key(number).hex() + ".hfk");
  }

  [[nodiscard]] std::set<std::string> names() const {
    std::set<std::string> result;
    for (const auto& file : std::filesystem::directory_iterator(settings.cache_dir)) {
      result.insert(file.path().filename());
    }
    return result;
  }

  /// What is really there, found without the cache's help. The bytes are those of every file.
  [[nodiscard]] Usage on_disk() const {
    Usage usage;
    for (const auto& file : std::filesystem::directory_iterator(settings.cache_dir)) {
      usage += {.entries = file.path().extension() == ".hfk" ? 1U : 0U, .bytes = file.file_size()};
    }
    return usage;
  }

  static void set_age(const std::string& path, std::time_t seconds) {
    const timespec then{.tv_sec = std::time(nullptr) - seconds, .tv_nsec = 0};
    const std::array times{then, then};
    ASSERT_EQ(utimensat(AT_FDCWD, path.c_str(), times.data(), 0), 0);
  }

  static mode_t mode_of(const std::string& path) {
    return static_cast<mode_t>(std::filesystem::status(path).permissions());
  }

  harness::TemporaryFolder home;
  Options settings{.cache_dir = home / "parent/cache"};
  std::uint64_t max_entries = DiskCache::kMaxEntries;
};

}  // namespace hotfuse::cache
