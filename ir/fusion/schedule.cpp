#include "ir/fusion/schedule.hpp"

#include <algorithm>
#include <limits>

namespace hotfuse::ir {
namespace {

/// A tile of several stages keeps its rows in the first-level cache. One of a single stage only has
/// to outweigh the cost of starting it, and leave enough tiles for the threads.
constexpr std::int64_t kStagedTilePoints = 4096;
constexpr std::int64_t kLeastTilePoints = 2048;
constexpr std::int64_t kMostTilePoints = 16384;
constexpr std::int64_t kTileWork = std::int64_t{1} << 18;
constexpr std::int64_t kProductTilePoints = std::int64_t{1} << 16;
constexpr std::int64_t kGpuTilePoints = 1024;

/// A multiple of every whole step along the lanes, and of every jam.
constexpr std::int64_t kWidestStep = 64;
constexpr std::int64_t kLeastRows = 16;

constexpr std::int64_t kMostGroups = std::int64_t{1} << 20;
constexpr std::int64_t kMostGpuPartials = 256;

/// A body up to this cost is short enough for the loop around it to matter.
constexpr int kCheapBody = 16;

std::size_t choose_lane_axis(const DraftStage& stage, std::size_t parallel_axes) {
  const auto is_scattered = [](std::int64_t stride) { return stride != 0 && stride != 1; };
  const std::size_t tiled = parallel_axes - 1;
  std::size_t best = tiled;
  int least = std::numeric_limits<int>::max();
  for (std::size_t axis = tiled; axis < stage.extents.size(); ++axis) {
    // Partials are added one after another, whatever their number.
    if (stage.is_finish ? stage.reduced[axis] : stage.extents[axis] == 1) continue;
    int penalty = stage.contracts() && stage.reduced[axis] ? 2 : 0;
    for (const Read& read : stage.reads) {
      if (read.is_load() && is_scattered(read.at.strides[axis])) penalty += 4;
    }
    for (const Write& write : stage.writes) {
      if (is_scattered(write.at.strides[axis])) penalty += write.kind == Sink::Kind::Store ? 4 : 1;
    }
    if (penalty <= least) {
      best = axis;
      least = penalty;
    }
  }
  return best;
}

/// As many as fill a register with the widest element in memory, and no more than 32-bit ones do.
std::uint32_t count_lanes(const Pieces& pieces, const DraftStage& stage, const Machine& machine) {
  if (machine.is_gpu()) return static_cast<std::uint32_t>(machine.wave);
  std::size_t widest = 4;
  for (const Read& read : stage.reads) {
    if (read.is_load() && !read.is_uniform) widest = std::max(widest, itemsize(read.dtype));
  }
  for (const Write& write : stage.writes) {
    if (!write.is_partial) widest = std::max(widest, itemsize(pieces[write.buffer].dtype));
  }
  return static_cast<std::uint32_t>(static_cast<std::size_t>(machine.vector_bytes) / widest);
}

/// Independent accumulators hide the latency of a reduction. A long body hides it by itself.
std::uint32_t count_unroll(const DraftStage& stage, const Machine& machine) {
  if (machine.is_gpu()) return 1;
  if (stage.contracts()) return 2;
  if (stage.cost > kCheapBody) return stage.reduces() && stage.cost <= 4 * kCheapBody ? 2 : 1;
  return stage.reduces() ? 4 : 2;
}

void choose_jam(const DraftStage& draft, std::size_t tiled, const Machine& machine, Stage& stage) {
  for (std::size_t axis = tiled; axis < draft.extents.size(); ++axis) {
    if (draft.reduced[axis] || axis == stage.lane_axis || draft.extents[axis] == 1) continue;
    const bool is_short = axis != tiled && is_small(draft.extents[axis]);
    const bool has_room = machine.vector_registers >= 32 || stage.unroll == 0;
    stage.jam_axis = static_cast<std::uint32_t>(axis);
    stage.jam =
        has_room && !is_short && !machine.is_gpu() && !draft.reduced[stage.lane_axis] ? 8 : 4;
  }
}

/// Whether one accumulator would otherwise take so many terms that their rounding errors pile up.
bool needs_blocks(const DraftStage& stage, std::size_t parallel_axes, std::size_t lane_axis) {
  std::int64_t terms = 1;
  for (std::size_t axis = parallel_axes; axis < stage.extents.size(); ++axis) {
    if (stage.reduced[axis]) terms *= stage.extents[axis];
  }
  if (stage.is_finish) return false;
  return stage.contracts() || stage.reduced[lane_axis] ? is_large(terms) : !is_small(terms);
}

std::int64_t tile_points(const Draft& draft, const Machine& machine) {
  if (machine.is_gpu()) return kGpuTilePoints;
  if (draft.stages.size() > 1) return kStagedTilePoints;
  if (draft.stages[0].contracts()) return kProductTilePoints;
  return std::clamp(kTileWork / draft.stages[0].cost, kLeastTilePoints, kMostTilePoints);
}

}  // namespace

Tiles choose_tiles(const Pieces& pieces, const Draft& draft, const Machine& machine) {
  const std::size_t tiled = draft.parallel.size() - 1;
  std::int64_t row = 1;
  std::int64_t multiple = 1;
  std::int64_t partial = 0;
  for (const DraftStage& stage : draft.stages) {
    row = std::max(row, draft.row_size(stage));
    for (const Write& write : stage.writes) {
      if (write.is_partial) partial = std::max(partial, pieces[write.buffer].size);
    }
    if (stage.contracts() || partial > 1) multiple = std::max(multiple, kLeastRows);
  }
  for (const DraftStage& stage : draft.stages) {
    if (choose_lane_axis(stage, tiled + 1) == tiled && draft.row_size(stage) == row) {
      multiple = kWidestStep;
    }
  }

  Tiles tiles{.size =
                  round_up(std::max<std::int64_t>(tile_points(draft, machine) / row, 1), multiple)};
  if (tiles.size > kLeastRows) tiles.size = round_up(tiles.size, kLeastRows);
  tiles.count = element_count(Ints(draft.parallel).first(tiled)) *
                ceil_div(draft.parallel[tiled], tiles.size);
  std::int64_t most_groups = kMostGroups;
  if (partial > 0) {
    // The partials are written and read again, so they must be few beside the input.
    const std::int64_t points = row * element_count(draft.parallel);
    most_groups = std::clamp<std::int64_t>(points / (partial * 32), 1,
                                           machine.is_gpu() ? kMostGpuPartials : kAssumedGroups);
  }
  tiles.per_group = ceil_div(tiles.count, most_groups);
  return tiles;
}

void choose_lanes(const Pieces& pieces, const DraftStage& draft, std::size_t parallel_axes,
                  const Machine& machine, Stage& stage) {
  const std::size_t tiled = parallel_axes - 1;
  const std::size_t axis = choose_lane_axis(draft, parallel_axes);
  stage.lane_axis = static_cast<std::uint32_t>(axis);
  stage.lanes = count_lanes(pieces, draft, machine);
  // The tiled axis is never looked at, so that tensors of all sizes share a kernel.
  const bool is_short = axis != tiled && is_small(draft.extents[axis]);
  const bool is_scalar = std::ranges::all_of(draft.reads, &Read::is_uniform) && !draft.reduces() &&
                         draft.extents[axis] == 1;
  stage.unroll = is_short || is_scalar ? 0 : count_unroll(draft, machine);
  if (draft.contracts()) choose_jam(draft, tiled, machine, stage);
  stage.blocked = needs_blocks(draft, parallel_axes, axis);
}

std::int64_t scratch_limit(const Machine& machine) {
  return machine.is_gpu() ? std::int64_t{48} << 10 : std::int64_t{4} << 20;
}

}  // namespace hotfuse::ir
