#include "ir/arena.hpp"

#include "ir/plan.hpp"

namespace hotfuse::ir {

void Arena::add_gap(std::int64_t offset, std::int64_t bytes) {
  gaps_.emplace(offset, bytes);
  by_size_.emplace(bytes, offset);
}

void Arena::remove_gap(std::int64_t offset, std::int64_t bytes) {
  gaps_.erase(offset);
  by_size_.erase({bytes, offset});
}

std::int64_t Arena::take(std::int64_t bytes) {
  bytes = round_up(bytes, kAlignment);
  if (const auto fit = by_size_.lower_bound({bytes, 0}); fit != by_size_.end()) {
    const auto [room, offset] = *fit;
    remove_gap(offset, room);
    if (room > bytes) add_gap(offset + bytes, room - bytes);
    return offset;
  }
  std::int64_t offset = size_;
  if (!gaps_.empty() && gaps_.rbegin()->first + gaps_.rbegin()->second == size_) {
    offset = gaps_.rbegin()->first;
    remove_gap(offset, size_ - offset);
  }
  size_ = offset + bytes;
  return offset;
}

bool Arena::has_room(std::int64_t bytes, std::int64_t limit) const {
  bytes = round_up(bytes, kAlignment);
  return bytes <= limit - size_ || (!by_size_.empty() && by_size_.rbegin()->first >= bytes);
}

void Arena::release(std::int64_t offset, std::int64_t bytes) {
  bytes = round_up(bytes, kAlignment);
  if (const auto next = gaps_.find(offset + bytes); next != gaps_.end()) {
    bytes += next->second;
    remove_gap(next->first, next->second);
  }
  if (const auto next = gaps_.lower_bound(offset); next != gaps_.begin()) {
    const auto [start, room] = *std::prev(next);
    if (start + room == offset) {
      remove_gap(start, room);
      offset = start;
      bytes += room;
    }
  }
  add_gap(offset, bytes);
}

}  // namespace hotfuse::ir
