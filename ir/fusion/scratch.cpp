// A buffer keeps its layout in scratch, with each parallel axis shrunk to what a tile covers. So
// what was contiguous stays so.
#include "ir/fusion/scratch.hpp"

#include <algorithm>

#include "ir/arena.hpp"

namespace hotfuse::ir {
namespace {

/// A parallel axis as it lies in a buffer.
struct Digit {
  std::size_t axis;
  std::int64_t stride;
  std::int64_t extent;
  std::int64_t kept;
};

std::vector<Digit> digits_of(const Write& write, Ints parallel, std::int64_t tile_size) {
  std::vector<Digit> digits;
  for (std::size_t axis = 0; axis < parallel.size(); ++axis) {
    if (parallel[axis] == 1) continue;
    digits.push_back({axis, write.at.strides[axis], parallel[axis],
                      axis + 1 == parallel.size() ? std::min(tile_size, parallel[axis]) : 1});
  }
  std::ranges::sort(digits, {}, [](const Digit& digit) { return -digit.stride; });
  return digits;
}

void shrink(Linear& at, std::span<const Digit> digits, std::size_t tiled) {
  for (const Digit& digit : digits) {
    const std::int64_t period = digit.stride * digit.extent;
    const std::int64_t saved = period - (digit.stride * digit.kept);
    at.base -= floor_div(at.base, period) * saved;
    for (std::int64_t& stride : at.strides) {
      if (stride % period == 0) stride -= stride / period * saved;
    }
    if (digit.axis != tiled) at.strides[digit.axis] = 0;
  }
}

struct Slot {
  std::int64_t offset;
  std::int64_t bytes;
  std::size_t last_stage;
};

}  // namespace

ScratchPlan plan_scratch(const Pieces& pieces, const std::vector<bool>& escapes, Draft& draft,
                         std::int64_t tile_size, std::int64_t limit) {
  ScratchPlan plan;
  Arena arena;
  std::vector<Slot> slots;
  const std::size_t tiled = draft.parallel.size() - 1;
  for (std::size_t number = 0; number < draft.stages.size(); ++number) {
    for (Write& write : draft.stages[number].writes) {
      const Buffer& buffer = pieces[write.buffer];
      const std::int64_t row = buffer.size / element_count(draft.parallel);
      // Sized for a whole tile, so that the choice does not depend on the number of rows.
      const std::int64_t bytes =
          row * (draft.parallel[tiled] == 1 ? 1 : tile_size) * buffer.item_bytes();
      if (escapes[index(write.buffer)] || is_large(row) ||
          arena.size() + round_up(bytes, kAlignment) > limit) {
        continue;
      }
      const std::vector<Digit> digits = digits_of(write, draft.parallel, tile_size);
      Slot slot{arena.take(bytes), bytes, number};
      shrink(write.at, digits, tiled);
      for (std::size_t later = number + 1; later < draft.stages.size(); ++later) {
        for (Read& read : draft.stages[later].reads) {
          if (!read.is_load() || read.buffer != write.buffer) continue;
          shrink(read.at, digits, tiled);
          slot.last_stage = later;
        }
      }
      plan.offsets[write.buffer] = slot.offset;
      slots.push_back(slot);
    }
    for (const Slot& slot : slots) {
      if (slot.last_stage == number) arena.release(slot.offset, slot.bytes);
    }
  }
  plan.bytes = arena.size();
  return plan;
}

}  // namespace hotfuse::ir
