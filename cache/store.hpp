// The caches as one: the disk first, and behind it the remote cache, if the options name one.
//
// Any thread may call it, and every failure is a miss. Every wait is bounded.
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

  [[nodiscard]] const DiskCache& disk() const { return disk_; }

  /// Whether `get` may wait for the network.
  [[nodiscard]] bool has_remote() const { return remote_ && remote_->is_usable(); }

  [[nodiscard]] std::optional<std::string> get_local(const Digest& key) const {
    return disk_.get(key);
  }
  /// Asks the remote cache, all at once, for what the disk lacks, and keeps its hits on disk. A
  /// caller that `will_compile` the rest may first wait for a process that is compiling them.
  [[nodiscard]] Payloads get(std::span<const Digest> keys, bool will_compile = false) const;

  /// Stores the items on disk, and then sends them all at once to the remote cache.
  void put(std::span<const Item> items) const;
  void put(const Item& item) const { put(std::span(&item, 1)); }

 private:
  DiskCache disk_;
  std::optional<RemoteCache> remote_;
};

}  // namespace hotfuse::cache
