#include "cache/eviction.hpp"

#include <unistd.h>

#include <algorithm>
#include <ctime>

#include "cache/journal.hpp"

namespace hotfuse::cache {
namespace {

constexpr std::uint64_t kBlockBytes = 4096;
constexpr const char* kEntryTally = ".hotfuse-entries";
constexpr const char* kBlockTally = ".hotfuse-blocks";

/// A writer holds a temporary file for microseconds, so one this old has lost its writer.
constexpr std::int64_t kAbandonedAfterSeconds = 600;

/// A number that processes share, kept as the length of a file.
class Tally {
 public:
  Tally(const Folder& folder, const char* name)
      : folder_(folder), name_(name), file_(folder.open_for_append(name)) {}

  /// Returns the total.
  std::uint64_t add(std::uint64_t amount) {
    if (!write_all(file_.get(), std::string(amount, '.'))) folder_.fail_on("write", name_);
    const off_t length = lseek(file_.get(), 0, SEEK_END);
    if (length < 0) folder_.fail_on("examine", name_);
    return static_cast<std::uint64_t>(length);
  }

  /// Returns the total, which is then at most `limit`.
  std::uint64_t cut_to(std::uint64_t limit) {
    if (const std::uint64_t total = add(0); total <= limit) return total;
    if (ftruncate(file_.get(), static_cast<off_t>(limit)) != 0) folder_.fail_on("write", name_);
    return limit;
  }

 private:
  const Folder& folder_;
  const char* name_;
  FileDescriptor file_;
};

class Tallies {
 public:
  explicit Tallies(const Folder& folder)
      : entries_(folder, kEntryTally), blocks_(folder, kBlockTally) {}

  Usage add(Usage amount) {
    return {.entries = entries_.add(amount.entries),
            .bytes = blocks_.add(amount.bytes / kBlockBytes) * kBlockBytes};
  }

  Usage cut_to(Usage limit) {
    return {.entries = entries_.cut_to(limit.entries),
            .bytes = blocks_.cut_to(limit.bytes / kBlockBytes) * kBlockBytes};
  }

 private:
  Tally entries_;
  Tally blocks_;
};

bool fits(Usage usage, Usage caps) {
  return usage.entries <= caps.entries && usage.bytes <= caps.bytes;
}

/// How far `usage` is past `bound`.
Usage excess(Usage usage, Usage bound) {
  return {.entries = usage.entries - std::min(usage.entries, bound.entries),
          .bytes = usage.bytes - std::min(usage.bytes, bound.bytes)};
}

}  // namespace

Usage usage_of(std::uint64_t file_bytes) {
  const std::uint64_t blocks =
      std::max<std::uint64_t>(1, (file_bytes + kBlockBytes - 1) / kBlockBytes);
  return {.entries = 1, .bytes = blocks * kBlockBytes};
}

Eviction evict(const Folder& folder, Usage target, std::optional<Digest> spared) {
  const std::vector<StoredFile> files = folder.scan();
  const std::int64_t abandoned_before = std::time(nullptr) - kAbandonedAfterSeconds;
  Eviction result;
  std::string evicted;
  for (const StoredFile& file : files) {
    if (!file.temporary) {
      result.kept += usage_of(file.bytes);
    } else if (file.modified_ns / 1'000'000'000 < abandoned_before) {
      folder.remove(file.name);
    }
  }
  for (auto file = files.rbegin(); file != files.rend() && !fits(result.kept, target); ++file) {
    if (file->temporary || file->key == spared) continue;
    if (folder.remove(file->name)) {
      result.removed += usage_of(file->bytes);
      evicted += eviction_line(file->key);
    }
    result.kept = excess(result.kept, usage_of(file->bytes));
  }
  append_to(Journal::Evictions, folder, evicted, target.bytes);
  return result;
}

void account_for(const Folder& folder, const Digest& key, Usage added, Usage caps) {
  Tallies tallies(folder);
  const Usage total = tallies.add(added);
  // A tally that was empty says nothing of the entries that are already here.
  const bool known = total.entries > added.entries && total.bytes > added.bytes;
  if (known && fits(total, caps)) return;

  const Usage target = known ? Usage{.entries = caps.entries - caps.entries / 5,
                                     .bytes = caps.bytes - caps.bytes / 5}
                             : caps;
  // Cut first and scan second. An entry is published before it is counted, so the scan sees every
  // one that the cut forgets; and the other writers find room and do not scan as well.
  const Usage counted = tallies.cut_to(target);
  const Usage kept = evict(folder, target, key).kept;
  tallies.add(excess(kept, counted));
}

void remove_tallies(const Folder& folder) {
  folder.remove(kEntryTally);
  folder.remove(kBlockTally);
}

}  // namespace hotfuse::cache
