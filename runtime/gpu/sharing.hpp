// What a GPU shares with the host program: the order of streams, and the host's own device memory.
#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <vector>

#include "runtime/gpu/driver.hpp"

namespace hotfuse::runtime::gpu {

/// Safe from several threads at once. It runs owners' destructors, so call it under no lock.
class Sharing {
 public:
  explicit Sharing(Driver& driver) : driver_(driver) {}

  /// What `later` is given from now on runs after what `earlier` holds now. One of them is ours.
  /// Throws if the other is being captured.
  void order(Handle earlier, Handle later);

  /// Stands for `owner`. Once it is dropped, `owner` lives on until the work queued by then has
  /// run, since the host may reuse the memory at once, on a stream of its own.
  std::shared_ptr<const void> hold(std::shared_ptr<const void> owner);

  /// Drops the owners whose work has run. With `waits`, that is all of them.
  void collect(bool waits = false) noexcept;

 private:
  struct Retired {
    Handle done;  ///< An event, after the last work that can use the memory.
    std::shared_ptr<const void> owner;
  };

  void retire(const std::shared_ptr<const void>& owner) noexcept;
  /// Under the lock. It stays in `spare_events_`.
  Handle spare_event();

  Driver& driver_;
  std::atomic<bool> has_retired_ = false;
  std::mutex mutex_;  ///< Taken only inside a Scope, which a forked child cannot enter.
  std::deque<Retired> retired_;
  std::vector<Handle> spare_events_;
};

}  // namespace hotfuse::runtime::gpu
