// `hotfuse cache`: the disk cache's maintenance calls, in words.
#include <algorithm>
#include <array>
#include <ctime>

#include "cache/disk_cache.hpp"
#include "cache/remote_cache.hpp"
#include "frontend/command/commands.hpp"
#include "frontend/command/words.hpp"
#include "hotfuse/error.hpp"
#include "support/characters.hpp"
#include "support/options.hpp"

namespace hotfuse::command {
namespace {

std::string describe(cache::Usage usage) {
  return fmt::format("{} ({})", counted(usage.entries, "entry", "entries"),
                     format_size(usage.bytes));
}

std::string local_time(std::time_t seconds) {
  std::tm parts{};
  std::array<char, 64> text{};
  if (localtime_r(&seconds, &parts) == nullptr) return "?";
  return {text.data(), std::strftime(text.data(), text.size(), "%Y-%m-%d %H:%M:%S", &parts)};
}

void remove_with(cache::Usage (cache::DiskCache::*removal)() const) {
  const cache::DiskCache cache(options());
  const std::uint64_t before = cache.temporaries().entries;
  const cache::Usage removed = (cache.*removal)();
  const std::uint64_t gone = before - std::min(before, cache.temporaries().entries);
  fmt::print("removed {}{}\n", describe(removed),
             gone == 0 ? "" : " and " + counted(gone, "temporary file", "temporary files"));
}

}  // namespace

void cache_stats() {
  const cache::DiskCache cache(options());
  const cache::Usage usage = cache.stats();
  fmt::print("folder: {}\n", cache.folder().empty() ? "none" : cache.folder());
  fmt::print("entries: {} (cap {})\n", usage.entries, cache.caps().entries);
  fmt::print("size: {} (cap {})\n", format_size(usage.bytes), format_size(cache.caps().bytes));
  if (const cache::Usage temporaries = cache.temporaries(); temporaries.entries > 0) {
    fmt::print("temporary files: {} ({})\n", temporaries.entries, format_size(temporaries.bytes));
  }
  if (const std::string problem = cache.problem(); !problem.empty()) {
    fmt::print("not in use: {}\n", problem);
  }
  if (options().remote_cache.empty()) return;
  try {
    fmt::print("remote cache: {}\n", cache::RemoteCache(options()).check());
  } catch (const Error& error) {
    fmt::print("{}\n", error.what());
  }
}

void cache_list(bool verbose) {
  for (const cache::Listing& entry : cache::DiskCache(options()).list()) {
    const std::string description =
        entry.problem.empty() ? entry.description : "damaged: " + entry.problem;
    fmt::print("{}  {}  {:>9}", entry.key.hex(), local_time(entry.last_used),
               format_size(entry.bytes));
    std::size_t start = 0;
    do {
      const std::size_t end = std::min(description.find('\n', start), description.size());
      fmt::print("  {}\n", printable(description.substr(start, end - start)));
      start = end + 1;
    } while (verbose && start < description.size());
  }
}

bool cache_verify() {
  const cache::DiskCache cache(options());
  const std::vector<cache::Listing> removed = cache.verify();
  for (const cache::Listing& entry : removed) {
    fmt::print("removed {}: {}\n", entry.key.hex(), entry.problem);
  }
  fmt::print("{} sound, {} damaged\n", describe(cache.stats()), removed.size());
  return removed.empty();
}

void cache_prune() { remove_with(&cache::DiskCache::prune); }

void cache_clear() { remove_with(&cache::DiskCache::clear); }

}  // namespace hotfuse::command
