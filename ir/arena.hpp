// Offsets within one block, for things whose lifetimes are known when planning.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <utility>

namespace hotfuse::ir {

/// Best fit. Sizes are rounded up to kAlignment.
class Arena {
 public:
  std::int64_t take(std::int64_t bytes);
  /// Whether `take` would certainly leave the size within `limit`.
  [[nodiscard]] bool has_room(std::int64_t bytes, std::int64_t limit) const;
  void release(std::int64_t offset, std::int64_t bytes);

  /// The size that the block must have.
  [[nodiscard]] std::int64_t size() const { return size_; }

 private:
  void add_gap(std::int64_t offset, std::int64_t bytes);
  void remove_gap(std::int64_t offset, std::int64_t bytes);

  std::map<std::int64_t, std::int64_t> gaps_;                ///< Offset to size.
  std::set<std::pair<std::int64_t, std::int64_t>> by_size_;  ///< Size and offset.
  std::int64_t size_ = 0;
};

}  // namespace hotfuse::ir
