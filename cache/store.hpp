// The caches as one: the disk first, and behind it the remote cache, if the options name one.
//
// Any thread may call it, and every failure is a miss. The local calls are quick. The others may
// wait for the network, and for another process's compile, within the remote cache's limits.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cache/disk_cache.hpp"
#include "cache/remote_cache.hpp"

namespace hotfuse::cache {

/// Holds no resource, so it is cheap to make one for each use.
class Store {
 public:
  using Payloads = std::vector<std::optional<std::string>>;

  explicit Store(const Options& options);

  /// Whether `get_remote` could find anything.
  [[nodiscard]] bool has_remote() const { return remote_ && remote_->is_usable(); }

  [[nodiscard]] std::optional<std::string> get_local(const Digest& key) const {
    return disk_.get(key);
  }
  /// Asks for all the keys at once, and keeps the hits on disk.
  [[nodiscard]] Payloads get_remote(std::span<const Digest> keys) const;
  /// `get_local` for each key, then `get_remote` for those that it missed.
  [[nodiscard]] Payloads get(std::span<const Digest> keys) const;

  /// Stores the items on disk, and then sends them all at once to the remote cache.
  void put(std::span<const Item> items) const;
  void put(const Item& item) const { put(std::span(&item, 1)); }

 private:
  DiskCache disk_;
  std::optional<RemoteCache> remote_;
};

}  // namespace hotfuse::cache
