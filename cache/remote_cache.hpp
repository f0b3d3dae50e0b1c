// Entries in a Redis server that many machines share. docs/remote-cache.md gives the format.
//
// Each call makes a connection of its own, so threads and forked children share nothing and an idle
// process takes none of the server's. In `get` and `put` every failure is a miss, and a process
// warns of only the first. It leaves alone from then on a server that failed or is too slow.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cache/redis.hpp"
#include "hotfuse/options.hpp"
#include "support/hash.hpp"
#include "support/redis_address.hpp"

namespace hotfuse::cache {

/// What `DiskCache::put` takes.
struct Item {
  Digest key;
  std::string description;
  std::string payload;
};

/// Holds no resource, so it is cheap to make one for each use.
class RemoteCache {
 public:
  /// Uses `remote_cache`, which must not be empty, and `remote_cache_secret`.
  explicit RemoteCache(const Options& options);

  /// False once this process has given up on the server.
  [[nodiscard]] bool is_usable() const;

  /// What is stored under each key. A caller that `will_compile` the rest claims them; or, if
  /// others have claimed them all, waits a bounded time for their entries.
  [[nodiscard]] std::vector<std::optional<Item>> get(std::span<const Digest> keys,
                                                     bool will_compile) const;

  /// Does nothing in read-only mode, or once the server has refused a write.
  void put(std::span<const Item> items) const;

  /// Tries a read and a write, and says for people where the server is and how it is used. If it
  /// cannot be read, that is an Io error.
  [[nodiscard]] std::string check() const;

 private:
  /// Fills the empty places in `found` with what is stored now.
  void fetch(std::span<const Digest> keys, std::span<std::optional<Item>> found) const;
  /// Claims those of `keys` that nobody has. Says whether others had them all.
  [[nodiscard]] bool are_claimed_by_others(std::span<const Digest> keys) const;
  /// Whether a reply to SET says that it was allowed.
  [[nodiscard]] bool is_allowed(const Redis::Reply& reply) const;
  [[nodiscard]] bool takes_writes() const;

  RedisAddress address_;
  std::string secret_;
  Digest identity_;  ///< Of the address, under which the process remembers its failures.
};

}  // namespace hotfuse::cache
