// A buffer keeps its layout in scratch, with each parallel axis shrunk to what a tile covers. So
// what was contiguous stays so.
#include "ir/fusion/scratch.hpp"

#include <algorithm>
#include <cstdlib>
#include <numeric>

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

std::int64_t scratch_limit(const Machine& machine) {
  return machine.is_gpu() ? std::int64_t{48} << 10 : std::int64_t{4} << 20;
}

/// For a whole tile, so that what fits does not depend on the number of rows.
std::int64_t tile_bytes(const Buffer& buffer, const Draft& draft, std::int64_t tile_size) {
  return buffer.bytes() / element_count(draft.parallel) *
         (draft.parallel.back() == 1 ? 1 : tile_size);
}

/// The reads in later stages that are the same as `read` in stage `first`.
std::vector<Read*> repeats_of(Draft& draft, std::size_t first, const Read& read) {
  std::vector<Read*> repeats;
  for (std::size_t later = first + 1; later < draft.stages.size(); ++later) {
    if (draft.stages[later].extents != draft.stages[first].extents) continue;
    for (Read& other : draft.stages[later].reads) {
      if (other == read) repeats.push_back(&other);
    }
  }
  return repeats;
}

bool is_written_here(const Draft& draft, BufferId buffer) {
  return std::ranges::any_of(draft.stages, [&](const DraftStage& stage) {
    return std::ranges::find(stage.writes, buffer, &Write::buffer) != stage.writes.end();
  });
}

/// Dense strides over a stage's axes, in the order in which `read` has them in memory.
IntVector dense_layout(const DraftStage& stage, const Read& read) {
  std::vector<std::size_t> order(stage.extents.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t axis) {
    return std::pair(std::abs(read.at.strides[axis]), axis);
  });
  IntVector strides(order.size());
  std::int64_t stride = 1;
  for (const std::size_t axis : order) {
    if (stage.extents[axis] > 1) strides[axis] = stride;
    stride *= stage.extents[axis];
  }
  return strides;
}

struct Slot {
  std::int64_t offset;
  std::int64_t bytes;
  std::size_t last_stage;
};

}  // namespace

ScratchPlan plan_scratch(const Pieces& pieces, const std::vector<bool>& escapes, Draft& draft,
                         std::int64_t tile_size, const Machine& machine) {
  ScratchPlan plan;
  Arena arena;
  if (machine.is_gpu() && std::ranges::any_of(draft.stages, &DraftStage::reduces)) {
    arena.take(kExchangeBytes);
  }
  std::vector<Slot> slots;
  const std::size_t tiled = draft.parallel.size() - 1;
  for (std::size_t number = 0; number < draft.stages.size(); ++number) {
    for (Write& write : draft.stages[number].writes) {
      const Buffer& buffer = pieces[write.buffer];
      const std::int64_t row = buffer.size / element_count(draft.parallel);
      const std::int64_t bytes = tile_bytes(buffer, draft, tile_size);
      if (escapes[index(write.buffer)] || is_large(row) ||
          arena.size() + round_up(bytes, kAlignment) > scratch_limit(machine)) {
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

void keep_reread_rows(Pieces& pieces, Draft& draft, std::int64_t tile_size,
                      const Machine& machine) {
  // The other half is left for the values that have nowhere else to be.
  std::int64_t room = scratch_limit(machine) / 2;
  const std::size_t first_new = pieces.buffers.size();
  for (std::size_t number = 0; number < draft.stages.size(); ++number) {
    DraftStage& stage = draft.stages[number];
    const std::int64_t points = element_count(stage.extents);
    for (std::size_t i = 0; i < stage.body.instructions.size(); ++i) {
      if (stage.body.instructions[i].op != Op::Input) continue;
      const Read& read = stage.reads[stage.body.instructions[i].immediate];
      if (!read.is_load() || index(read.buffer) >= first_new || pieces[read.buffer].size < points ||
          draft.row_size(stage) == 1 || is_written_here(draft, read.buffer)) {
        continue;
      }
      const Buffer copy{pieces[read.buffer].node, read.dtype, points, {}, {}};
      const std::vector<Read*> repeats = repeats_of(draft, number, read);
      if (repeats.empty() || tile_bytes(copy, draft, tile_size) > room) continue;
      room -= tile_bytes(copy, draft, tile_size);
      const Write write{.buffer = static_cast<BufferId>(pieces.buffers.size()),
                        .at = {0, dense_layout(stage, read)}};
      pieces.buffers.push_back(copy);
      stage.writes.push_back(write);
      stage.body.results.push_back(static_cast<ValueId>(i));
      for (Read* repeat : repeats)
        *repeat = {.dtype = copy.dtype, .buffer = write.buffer, .at = write.at};
    }
  }
}

}  // namespace hotfuse::ir
