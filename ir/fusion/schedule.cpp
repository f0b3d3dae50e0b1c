#include "ir/fusion/schedule.hpp"

#include <algorithm>
#include <limits>

namespace hotfuse::ir {
namespace {

/// A tile of several stages keeps its rows in the first-level cache, or in shared memory. One of a
/// single stage only has to outweigh the cost of starting it, and leave enough tiles to go round.
constexpr std::int64_t kStagedTilePoints = 4096;
constexpr std::int64_t kLeastTilePoints = 2048;
constexpr std::int64_t kMostTilePoints = 16384;
constexpr std::int64_t kTileWork = std::int64_t{1} << 18;
constexpr std::int64_t kProductTilePoints = std::int64_t{1} << 16;
constexpr std::int64_t kGpuStagedTilePoints = 2048;
constexpr std::int64_t kGpuTilePoints = 4096;

/// A tile that adds to a row of partials must have many rows, for that to be cheap beside them.
constexpr std::int64_t kPartialRows = 16;
constexpr std::int64_t kGpuPartialRows = 64;

constexpr std::int64_t kMostGroups = std::int64_t{1} << 20;
constexpr std::int64_t kMostGpuPartials = 1024;

/// A body up to this cost is short enough for the loop around it to matter.
constexpr int kCheapBody = 16;

/// From this length on, a row is work for a whole block rather than for one wave.
constexpr std::int64_t kBlockRow = 512;
constexpr std::size_t kRunBytes = 16;

std::size_t choose_lane_axis(const DraftStage& stage, std::size_t tiled) {
  const auto is_scattered = [](std::int64_t stride) { return stride != 0 && stride != 1; };
  std::size_t best = tiled;
  int least = std::numeric_limits<int>::max();
  for (std::size_t axis = tiled; axis < stage.extents.size(); ++axis) {
    // The code that adds partials must not depend on how many there are.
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

/// The widest element that the stage streams through.
std::size_t widest_element(const Pieces& pieces, const DraftStage& stage) {
  std::size_t widest = 1;
  for (const Read& read : stage.reads) {
    if (read.is_load() && !read.is_uniform) widest = std::max(widest, itemsize(read.dtype));
  }
  for (const Write& write : stage.writes) {
    if (!write.is_partial) widest = std::max(widest, itemsize(pieces[write.buffer].dtype));
  }
  return widest;
}

/// The last axis, other than the lanes', that is reduced or that is kept and has several points.
std::optional<std::uint32_t> other_axis(const DraftStage& draft, std::size_t tiled,
                                        const Stage& stage, bool reduced) {
  for (std::size_t axis = draft.extents.size(); axis-- > tiled;) {
    if (axis != stage.lane_axis && draft.reduced[axis] == reduced &&
        (draft.extents[axis] > 1 || (draft.is_finish && reduced))) {
      return axis;
    }
  }
  return std::nullopt;
}

void schedule_for_cpu(const DraftStage& draft, std::size_t tiled, std::size_t widest,
                      const Machine& machine, Stage& stage) {
  // Narrower elements are mostly computed on in 32 bits.
  stage.lanes = static_cast<std::uint32_t>(static_cast<std::size_t>(machine.vector_bytes) /
                                           std::max<std::size_t>(widest, 4));
  // Independent accumulators hide the latency of a reduction. A long body hides it by itself.
  if (draft.contracts()) {
    stage.unroll *= 2;
  } else if (draft.reduces()) {
    stage.unroll *= draft.cost <= kCheapBody ? 4 : (draft.cost <= 4 * kCheapBody ? 2 : 1);
  } else {
    stage.unroll *= draft.cost <= kCheapBody ? 2 : 1;
  }
  const std::optional<std::uint32_t> axis = other_axis(draft, tiled, stage, false);
  if (!axis || !draft.contracts()) return;
  const bool is_short = *axis != tiled && is_small(draft.extents[*axis]);
  const bool has_room = machine.vector_registers >= 32 || stage.unroll == 0;
  stage.jam_axis = *axis;
  stage.jam = has_room && !is_short && !draft.reduced[stage.lane_axis] ? 8 : 4;
}

void schedule_for_gpu(const DraftStage& draft, std::size_t tiled, std::size_t widest,
                      const Machine& machine, Stage& stage) {
  const std::optional<std::uint32_t> kept = other_axis(draft, tiled, stage, false);
  const bool is_long_row =
      stage.lane_axis != tiled && !draft.contracts() && draft.extents[stage.lane_axis] >= kBlockRow;
  if (!is_long_row) stage.team_axis = kept ? kept : other_axis(draft, tiled, stage, true);
  stage.lanes = kBlockThreads;
  if (stage.team_axis) {
    stage.lanes = static_cast<std::uint32_t>(stage.unroll == 0 ? kLargestSmall : machine.wave);
  }
  if (kept && draft.contracts()) {
    stage.jam_axis = *kept;
    stage.jam = 4;
  }
  // A lane takes a run only if every access of the step can: else neighbours would be far apart.
  bool has_runs = !draft.contracts() && !draft.is_finish;
  for (const Read& read : draft.reads) {
    const std::int64_t stride = read.at.strides[stage.lane_axis];
    has_runs &= read.guards.empty() && (!read.is_load() || stride == 0 || stride == 1);
  }
  for (const Write& write : draft.writes) {
    if (write.kind != Sink::Kind::Store) continue;
    has_runs &= write.at.strides[stage.lane_axis] == 1 || draft.extents[stage.lane_axis] == 1;
  }
  const std::size_t longest = draft.cost <= 4 * kCheapBody ? 8 : 4;
  if (has_runs) stage.unroll *= static_cast<std::uint32_t>(std::min(kRunBytes / widest, longest));
}

/// Without blocks, the rounding errors of a long sum pile up in its accumulator.
Blocks choose_blocks(const DraftStage& stage, std::size_t tiled) {
  const bool has_sums = std::ranges::any_of(stage.writes, [](const Write& write) {
    return write.kind != Sink::Kind::Store && write.combiner == Op::Add;
  });
  if (stage.is_finish || !has_sums) return Blocks::None;
  std::int64_t terms = 1;
  for (std::size_t axis = tiled + 1; axis < stage.extents.size(); ++axis) {
    if (stage.reduced[axis]) terms *= stage.extents[axis];
  }
  if (is_large(terms) && !stage.contracts()) return Blocks::Wide;
  return is_small(terms) && !stage.reduced[tiled] ? Blocks::None : Blocks::Narrow;
}

std::int64_t tile_points(const Draft& draft, const Machine& machine) {
  const bool is_staged = draft.stages.size() > 1;
  if (machine.is_gpu()) return is_staged ? kGpuStagedTilePoints : kGpuTilePoints;
  if (is_staged) return kStagedTilePoints;
  if (draft.stages[0].contracts()) return kProductTilePoints;
  return std::clamp(kTileWork / draft.stages[0].cost, kLeastTilePoints, kMostTilePoints);
}

/// The indices of the tiled axis that one step of a stage takes.
std::int64_t step_along_tiles(const Stage& stage, std::size_t tiled) {
  if (stage.lane_axis == tiled) return std::int64_t{stage.lanes} * std::max(stage.unroll, 1U);
  const std::int64_t teams = stage.team_axis == tiled ? kBlockThreads / stage.lanes : 1;
  return teams * (stage.jam_axis == tiled ? stage.jam : 1);
}

}  // namespace

Tiles choose_tiles(const Pieces& pieces, const Draft& draft, const Machine& machine) {
  const std::size_t tiled = draft.parallel.size() - 1;
  std::int64_t row = 1;
  std::int64_t partial = 0;
  for (const DraftStage& stage : draft.stages) {
    row = std::max(row, draft.row_size(stage));
    for (const Write& write : stage.writes) {
      if (write.is_partial) partial = std::max(partial, pieces[write.buffer].size);
    }
  }
  // A tile is whole steps of the stages that do the most. All these are powers of two.
  std::int64_t multiple = 1;
  if (partial > 1) multiple = machine.is_gpu() ? kGpuPartialRows : kPartialRows;
  for (DraftStage stage : draft.stages) {
    if (draft.row_size(stage) < row) continue;
    Stage chosen;
    coalesce_inner_axes(stage, tiled + 1);
    choose_lanes(pieces, stage, tiled + 1, machine, chosen);
    multiple = std::max(multiple, step_along_tiles(chosen, tiled));
  }

  Tiles tiles{.size =
                  round_up(std::max<std::int64_t>(tile_points(draft, machine) / row, 1), multiple)};
  // Then a tile of a 1-d array begins on a cache line.
  if (tiles.size > kLargestSmall) tiles.size = round_up(tiles.size, kLargestSmall);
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
  const std::size_t axis = choose_lane_axis(draft, tiled);
  stage.lane_axis = static_cast<std::uint32_t>(axis);
  // The tiled axis is never looked at, so that tensors of all sizes share a kernel.
  const bool is_short = axis != tiled && is_small(draft.extents[axis]);
  const bool is_scalar = std::ranges::all_of(draft.reads, &Read::is_uniform) && !draft.reduces() &&
                         draft.extents[axis] == 1;
  stage.unroll = is_short || is_scalar ? 0 : 1;
  const auto schedule = machine.is_gpu() ? schedule_for_gpu : schedule_for_cpu;
  schedule(draft, tiled, widest_element(pieces, draft), machine, stage);
  stage.blocks = choose_blocks(draft, tiled);
}

}  // namespace hotfuse::ir
