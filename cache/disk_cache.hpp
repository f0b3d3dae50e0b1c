// Key in, bytes out: a folder of immutable, checksummed entries. docs/cache.md gives the format.
//
// Any number of threads and processes may use one folder, and none ever waits for another. In `get`
// and `put` every failure is a miss, and a process warns of only the first.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "hotfuse/options.hpp"
#include "support/hash.hpp"

namespace hotfuse::cache {

/// An amount of the cache. Each entry counts as a whole number of 4 KiB blocks, as on disk.
struct Usage {
  std::uint64_t entries = 0;
  std::uint64_t bytes = 0;

  bool operator==(const Usage&) const = default;
  Usage& operator+=(const Usage& other) {
    entries += other.entries;
    bytes += other.bytes;
    return *this;
  }
};

struct Listing {
  Digest key;
  std::uint64_t bytes = 0;     ///< Of the file.
  std::int64_t last_used = 0;  ///< In seconds since 1970.
  std::string description;     ///< As given to `put`; empty if there is a `problem`.
  std::string problem;         ///< Why it cannot be used; empty if it is sound.
};

/// Why the cache has no payload for a key.
struct Absence {
  enum class Kind : std::uint8_t { Missing, Evicted, Damaged, NoCache };

  Kind kind = Kind::Missing;
  std::string why;  ///< Empty if it is just missing.
};

/// Holds no resource, so it is cheap to make one for each use.
class DiskCache {
 public:
  static constexpr std::uint64_t kMaxEntries = 200'000;

  /// Uses `cache_dir`, `cache_size` and `cache_shared`.
  explicit DiskCache(const Options& options, std::uint64_t max_entries = kMaxEntries);

  /// The payload stored under `key`, which becomes the most recently used.
  [[nodiscard]] std::optional<std::string> get(const Digest& key) const;

  /// Stores `payload`, making the folder and evicting as needed, and says whether it did.
  /// `description` is for people: a line that names the entry, then lines on what went into the
  /// key.
  bool put(const Digest& key, std::string_view description, std::string_view payload) const;

  /// Says whether there was such an entry.
  bool remove(const Digest& key) const;

  // For explaining a miss. These never fail or warn.

  /// Looks again, after `get` has missed.
  [[nodiscard]] Absence why_absent(const Digest& key) const;
  /// Keeps some lines of text for a while, if the folder exists.
  void add_notes(std::string_view lines) const;
  /// The last few hundred KiB of them. Any may have been damaged.
  [[nodiscard]] std::string notes() const;

  // Maintenance. To these a missing folder is an empty one, and any other failure is an Io error.
  // They touch no file but the cache's own.

  [[nodiscard]] Usage stats() const;
  /// The entries that are being written, or that a killed writer left.
  [[nodiscard]] Usage temporaries() const;
  /// Reads and checks every entry. The most recently used comes first.
  [[nodiscard]] std::vector<Listing> list() const;
  /// Removes the entries that have a problem, and returns them.
  std::vector<Listing> verify() const;
  /// Removes abandoned temporary files, then the least recently used entries until the caps hold.
  /// Returns the entries removed.
  Usage prune() const;
  /// Removes every entry, and returns how much that was.
  Usage clear() const;

  /// Why the folder is not used at all, such as that others can write to it. Otherwise empty.
  [[nodiscard]] std::string problem() const;

  /// Empty if the environment names none.
  [[nodiscard]] const std::string& folder() const { return folder_; }
  [[nodiscard]] Usage caps() const { return caps_; }

 private:
  std::string folder_;
  Usage caps_;
  bool shared_;
};

}  // namespace hotfuse::cache
