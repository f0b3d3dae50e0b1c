// An executable that returns Arrays, and a bounded cache of such things.
#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "frontend/calls/placement.hpp"
#include "frontend/record.hpp"
#include "frontend/trace.hpp"
#include "support/hash.hpp"
#include "support/process.hpp"

namespace hotfuse::frontend {

class Program {
 public:
  Program(const ir::Graph& graph, std::span<const ir::InputLayout> inputs,
          std::vector<ArrayType> outputs, const Placement& placement,
          runtime::Use use = runtime::Use::Repeated);

  [[nodiscard]] std::size_t output_count() const { return outputs_.size(); }

  /// Fills `results`, through `tensors`, which has room for as many. If it throws, inputs are as
  /// `Executable::run` leaves them.
  void run(std::span<const runtime::Tensor> inputs, std::span<runtime::Tensor> tensors,
           std::span<Array> results) const;

 private:
  std::optional<Device> device_;  ///< As the results record it.
  runtime::Executable executable_;
  std::vector<ArrayType> outputs_;
  std::vector<ir::IntVector> strides_;  ///< For each output. Empty means row-major.
};

/// Appends all that a plan needs to know about an array with elements.
inline void append_key(std::vector<std::int64_t>& key, const Record& record) {
  const int device =
      record.device ? 1 + static_cast<int>(record.device->kind()) + (4 * record.device->index())
                    : 0;
  key.push_back(static_cast<int>(record.dtype) | (record.rank << 8) | (int{record.weak} << 16) |
                (int{record.dense} << 17) | (static_cast<int>(record.kind) << 18) | (device << 20));
  for (const std::int64_t extent : record.shape()) key.push_back(extent);
  if (record.dense) return;
  for (const std::int64_t stride : record.strides()) key.push_back(stride);
}

inline Digest digest_of(std::span<const std::int64_t> key) {
  return digest({reinterpret_cast<const char*>(key.data()), key.size_bytes()});
}

/// A thread-safe map that drops its least recently used values once their weights pass a limit. A
/// hit allocates nothing, and no value is destroyed under the lock.
template <class Value>
class RecentCache {
 public:
  explicit RecentCache(std::size_t limit) : limit_(limit) {}

  std::shared_ptr<const Value> find(const Digest& key) {
    const std::lock_guard lock(mutex_);
    if (entries_.empty()) return nullptr;
    if (entries_.front().key != key) {
      const auto found = places_.find(key);
      if (found == places_.end()) return nullptr;
      entries_.splice(entries_.begin(), entries_, found->second);
    }
    return entries_.front().value;
  }

  /// Does nothing if another thread was first with this key.
  void insert(const Digest& key, std::shared_ptr<const Value> value, std::size_t weight) {
    std::list<Entry> outside{{key, std::move(value), weight}};
    const std::lock_guard lock(mutex_);
    if (!places_.emplace(key, outside.begin()).second) return;
    entries_.splice(entries_.begin(), outside);
    weight_ += weight;
    while (weight_ > limit_ && entries_.size() > 1) {
      weight_ -= entries_.back().weight;
      places_.erase(entries_.back().key);
      outside.splice(outside.begin(), entries_, std::prev(entries_.end()));
    }
  }

 private:
  struct Entry {
    Digest key;
    std::shared_ptr<const Value> value;
    std::size_t weight;
  };

  ForkSafeMutex mutex_;
  std::list<Entry> entries_;  ///< The most recent first.
  std::unordered_map<Digest, typename std::list<Entry>::iterator, DigestHash> places_;
  std::size_t weight_ = 0;
  std::size_t limit_;
};

/// How many Programs this process has made.
std::uint64_t plans_made();

}  // namespace hotfuse::frontend
