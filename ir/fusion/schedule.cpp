#include "ir/fusion/schedule.hpp"

#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>

#include "ir/fusion/layout.hpp"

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

/// From this length on, a row is work for a whole block, unless the tile has other rows.
constexpr std::int64_t kBlockRow = 512;
/// The elements of a row that a thread should have, to outweigh the cost of beginning and ending
/// it.
constexpr std::int64_t kThreadElements = 16;
constexpr std::size_t kRunBytes = 16;

/// A stepped program's tiles are halved until there are this many, if each still has this much
/// work.
constexpr std::int64_t kWantedTiles = 8;
constexpr double kLeastSteppedWork = 1 << 18;
constexpr double kLeastPartialWork = 1 << 26;
constexpr std::int64_t kSteppedPartialElements = std::int64_t{1} << 19;

/// A product of at most this many terms needs no blocks to be as accurate as a library's.
constexpr std::int64_t kUnblockedTerms = 1024;

/// For each instruction of the body, whether it depends on an axis.
std::vector<bool> dependence_on(const DraftStage& stage, std::size_t axis) {
  std::vector<bool> depends;
  for (const Instruction& instruction : stage.body.instructions) {
    bool holds =
        std::ranges::any_of(instruction.used(), [&](ValueId id) { return depends[index(id)]; });
    if (instruction.op == Op::Input) {
      const Read& read = stage.reads[instruction.immediate];
      holds = read.at.strides[axis] != 0 || !read.guards.empty();
    }
    depends.push_back(holds);
  }
  return depends;
}

/// Whether each vector goes through a math function, whose instructions wait for one another.
bool has_long_chain(const DraftStage& stage, std::size_t lane_axis) {
  const std::vector<bool> varies = dependence_on(stage, lane_axis);
  for (std::size_t i = 0; i < varies.size(); ++i) {
    if (varies[i] && info(stage.body.instructions[i].op).cost >= kCheapBody) return true;
  }
  return false;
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

/// A product's block of accumulators, where the jammed axis is one of features: as many as the
/// registers hold, in steps of about one size.
void jam_features(const DraftStage& draft, const Machine& machine, Stage& stage) {
  const bool along_lanes = draft.reduced[stage.lane_axis];
  const std::int64_t extent = draft.extents[stage.jam_axis];
  const std::int64_t accumulators = machine.vector_registers * 3 / 4;
  const std::int64_t most =
      along_lanes ? std::min<std::int64_t>(stage.lanes, accumulators)
                  : std::min<std::int64_t>(accumulators / std::max(stage.unroll, 1U), 12);
  stage.jam = static_cast<std::uint32_t>(
      extent > kLongestFitted ? most : ceil_div(extent, ceil_div(extent, most)));
  // A step that began early would add to some partials twice, unless its lanes are masked.
  stage.jam_fits = along_lanes || !draft.writes[0].is_partial || extent % stage.jam == 0;
}

/// For lanes that lie along features: where vectors can cover those exactly, there is no tail and
/// no mask. A vector times a matrix has few accumulators, so its terms go in several chains.
void fit_features(const DraftStage& draft, bool is_one_row, Stage& stage) {
  constexpr std::int64_t kAccumulators = 8;
  const std::int64_t extent = draft.extents[stage.lane_axis];
  const bool is_kept = !draft.reduced[stage.lane_axis];
  if (extent < stage.lanes && (is_kept || !draft.contracts())) {
    stage.lanes = std::bit_ceil(static_cast<std::uint32_t>(extent));
  }
  const std::int64_t vectors = extent / stage.lanes;
  const bool is_vector_product = draft.contracts() && is_one_row && is_kept;
  const std::int64_t most =
      is_vector_product ? kAccumulators : (draft.contracts() && is_kept ? 2 : 1);
  stage.overruns = extent % stage.lanes == 0;
  stage.unroll = static_cast<std::uint32_t>(
      stage.overruns ? std::gcd(vectors, most)
                     : std::bit_floor(static_cast<std::uint64_t>(std::min(vectors, most))));
  if (is_vector_product && draft.depth > 0) {
    const std::int64_t room = kAccumulators / std::max(stage.unroll, 2U);
    stage.chains = static_cast<std::uint32_t>(std::gcd(draft.extents.back(), room));
  }
}

void schedule_for_cpu(const Draft& whole, const DraftStage& draft, const Machine& machine,
                      Stage& stage) {
  const std::size_t tiled = whole.parallel.size() - 1;
  if (draft.has_sink(Sink::Kind::Scatter)) {
    // The second result is the row.
    if (dependence_on(draft, stage.lane_axis)[index(draft.body.results[1])]) stage.lanes = 1;
    return;
  }
  const std::optional<std::uint32_t> axis = other_axis(draft, tiled, stage, false);
  // Independent accumulators hide the latency of a reduction. A long body hides it by itself.
  if (draft.contracts()) {
    stage.unroll *= !axis ? 4 : (draft.reduced[stage.lane_axis] ? 1 : 2);
  } else if (!whole.is_stepped && has_long_chain(draft, stage.lane_axis)) {
    // A core looks too little ahead to overlap such vectors, unless their instructions alternate.
    // Each copy takes as long to compile as the first, and gains less the more the body streams.
    const auto loads = std::ranges::count_if(draft.reads, [&](const Read& read) {
      return read.is_load() && read.at.strides[stage.lane_axis] != 0 && read.at.strides[tiled] != 0;
    });
    const bool is_light = draft.cost <= 4 * kCheapBody && loads <= 2;
    stage.unroll *= is_light ? 4 : (draft.cost <= 8 * kCheapBody ? 2 : 1);
  } else if (draft.reduces() && !whole.is_stepped) {
    stage.unroll *= draft.cost <= kCheapBody ? 4 : (draft.cost <= 4 * kCheapBody ? 2 : 1);
  } else {
    stage.unroll *= draft.cost <= kCheapBody ? 2 : 1;
  }
  if (whole.pitch > 0) stage.unroll = std::min(stage.unroll, std::max(kRowStep / stage.lanes, 1U));
  if (whole.is_stepped && stage.lane_axis != tiled && (draft.contracts() || draft.depth > 0) &&
      draft.extents[stage.lane_axis] <= kLongestFitted) {
    fit_features(draft, !axis, stage);
  }
  if (!axis || !draft.contracts()) return;
  stage.jam_axis = *axis;
  if (*axis != tiled && whole.is_stepped) return jam_features(draft, machine, stage);
  const bool is_short = *axis != tiled && is_small(draft.extents[*axis]);
  const bool has_room =
      machine.vector_registers >= 32 || stage.unroll == 0 || draft.reduced[stage.lane_axis];
  stage.jam = has_room && !is_short ? 8 : 4;
  if (draft.reduced[stage.lane_axis]) stage.jam = std::min(stage.jam, stage.lanes);
}

/// For a copy between a tensor and scratch: the inner axis along which the tensor is dense, if it
/// suits squares.
std::optional<std::uint32_t> transposed_axis(const DraftStage& draft, std::uint32_t lanes) {
  const Read& read = draft.reads[0];
  const Linear& tensor = read.at.strides[0] == 1 ? draft.writes[0].at : read.at;
  const std::size_t last = draft.extents.size() - 1;
  const bool pays = last > 0 && tensor.strides[last] == 1 &&
                    suits_squares(draft.extents[last], lanes) && itemsize(read.dtype) >= 4;
  return pays ? std::optional(last) : std::nullopt;
}

/// A product's few terms cost more to gather from a GPU's threads than to read far apart.
std::size_t gpu_lane_axis(const Draft& whole, const DraftStage& draft) {
  const std::size_t tiled = whole.parallel.size() - 1;
  const std::size_t natural = natural_lane_axis(draft, tiled);
  if (whole.is_stepped && draft.contracts() && natural != tiled && draft.reduced[natural] &&
      is_small(draft.extents[natural])) {
    for (std::size_t axis = draft.extents.size(); --axis > tiled;) {
      if (!draft.reduced[axis] && draft.extents[axis] > 1) return axis;
    }
  }
  return natural;
}

void schedule_for_gpu(const Draft& whole, const DraftStage& draft, std::size_t widest,
                      const Machine& machine, Stage& stage) {
  const std::size_t tiled = whole.parallel.size() - 1;
  const bool scatters = draft.has_sink(Sink::Kind::Scatter);
  const std::optional<std::uint32_t> kept = other_axis(draft, tiled, stage, false);
  const std::int64_t row =
      stage.lane_axis != tiled && !draft.contracts() ? draft.extents[stage.lane_axis] : 0;
  std::uint32_t team = stage.unroll == 0 ? kLargestSmall : machine.wave;
  while (team < kBlockThreads && team * kThreadElements < row) team *= 2;
  if (kept && team < kBlockThreads) stage.team_axis = kept;
  if (!kept && !scatters && row < kBlockRow)
    stage.team_axis = other_axis(draft, tiled, stage, true);
  stage.lanes = stage.team_axis ? team : kBlockThreads;
  // A loop's tiles are too small to leave a thread several rows.
  if (kept && draft.contracts() && (!whole.is_stepped || (kept == tiled && draft.depth == 0))) {
    stage.jam_axis = *kept;
    stage.jam = whole.is_stepped && stage.unroll > 0 ? 2 : 4;
  }
  // A lane takes a run only if every access of the step can: else neighbours would be far apart.
  bool has_runs = !draft.contracts() && !draft.is_finish && !scatters && !whole.is_stepped;
  for (const Read& read : draft.reads) {
    const std::int64_t stride = read.at.strides[stage.lane_axis];
    has_runs &= read.guards.empty() && !read.at.chooses() &&
                (!read.is_load() || stride == 0 || stride == 1);
  }
  for (const Write& write : draft.writes) {
    if (write.kind != Sink::Kind::Store) continue;
    has_runs &= write.at.strides[stage.lane_axis] == 1 || draft.extents[stage.lane_axis] == 1;
  }
  const std::size_t longest = draft.cost <= 4 * kCheapBody ? 8 : 4;
  if (has_runs) stage.unroll *= static_cast<std::uint32_t>(std::min(kRunBytes / widest, longest));
}

/// Without blocks, the rounding errors of a long sum pile up in its accumulator.
Blocks choose_blocks(const Draft& whole, const DraftStage& stage) {
  const std::size_t tiled = whole.parallel.size() - 1;
  const bool has_sums = std::ranges::any_of(stage.writes, [](const Write& write) {
    return write.kind != Sink::Kind::Store && !write.at.chooses() && write.combiner == Op::Add;
  });
  if (stage.is_finish || !has_sums) return Blocks::None;
  std::int64_t terms = 1;
  for (std::size_t axis = tiled + 1; axis < stage.extents.size(); ++axis) {
    if (stage.reduced[axis]) terms *= stage.extents[axis];
  }
  if (is_large(terms) && !stage.contracts()) return Blocks::Wide;
  // A stepped program's tiles have few rows.
  if (whole.is_stepped && terms <= kUnblockedTerms) return Blocks::None;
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
  if (stage.kind == Stage::Kind::Transpose) return kRowStep;  // Whole cache lines.
  if (stage.lane_axis == tiled) return std::int64_t{stage.lanes} * std::max(stage.unroll, 1U);
  const std::int64_t teams = stage.team_axis == tiled ? kBlockThreads / stage.lanes : 1;
  return teams * (stage.jam_axis == tiled ? stage.jam : 1);
}

std::int64_t tile_size(const Pieces& pieces, const Draft& draft, std::int64_t row,
                       std::int64_t partial, const Machine& machine) {
  if (draft.period > 0) return draft.period;
  const std::size_t tiled = draft.parallel.size() - 1;
  // A tile is whole steps of the stages that do the most. All these are powers of two.
  std::int64_t multiple = 1;
  if (partial > 1) multiple = machine.is_gpu() ? kGpuPartialRows : kPartialRows;
  for (const DraftStage& whole : draft.stages) {
    if (draft.row_size(whole) < row) continue;
    DraftStage stage = whole;
    Stage chosen;
    coalesce_inner_axes(stage, tiled + 1);
    choose_lanes(pieces, draft, stage, machine, chosen);
    multiple = std::max(multiple, step_along_tiles(chosen, tiled));
  }
  const std::int64_t size =
      round_up(std::max<std::int64_t>(tile_points(draft, machine) / row, 1), multiple);
  // Then a tile of a 1-d array begins on a cache line.
  return size > kLargestSmall ? round_up(size, kLargestSmall) : size;
}

/// The rows in a tile of a program with steps. Those of its stages are small beside the cache, so
/// it is the number of tiles that counts.
std::int64_t stepped_tile_size(const Draft& draft, bool has_partials, const Machine& machine) {
  const std::int64_t widest = widest_row(draft);
  if (machine.is_gpu()) {
    // Partials are dear beside few rows, unless a loop takes those through many rounds.
    const bool wants_rows = has_partials && std::ranges::none_of(draft.stages, &DraftStage::steers);
    const auto rows = static_cast<std::uint64_t>((wants_rows ? 4 : 2) * kBlockThreads / widest);
    return std::clamp<std::int64_t>(static_cast<std::int64_t>(std::bit_floor(rows)), kLargestSmall,
                                    kBlockThreads);
  }
  const std::int64_t step = draft.pitch > 0 ? kRowStep : 8;
  std::int64_t size = draft.pitch > 0
                          ? draft.pitch - kPitchPadding
                          : round_up(std::max<std::int64_t>(kStagedTilePoints / widest, 64), step);
  double work = 0;
  for (const DraftStage& stage : draft.stages) work += static_cast<double>(stage.work());
  const std::int64_t rows = draft.parallel.back();
  const std::int64_t outer = element_count(draft.parallel) / rows;
  std::int64_t count = ceil_div(rows, size);
  // Each tile with partials has their cost, however few its rows.
  const auto least_work = [&] {
    return has_partials && count * outer > 1 ? kLeastPartialWork : kLeastSteppedWork;
  };
  while (count * outer < kWantedTiles &&
         work / static_cast<double>(2 * count * outer) >= least_work()) {
    count *= 2;
  }
  return round_up(ceil_div(rows, count), step);
}

}  // namespace

std::size_t natural_lane_axis(const DraftStage& stage, std::size_t tiled) {
  std::size_t best = tiled;
  int least = std::numeric_limits<int>::max();
  for (std::size_t axis = tiled; axis < stage.extents.size(); ++axis) {
    // The code that adds partials must not depend on how many there are.
    if (stage.is_finish ? stage.reduced[axis] : stage.extents[axis] == 1) continue;
    // The rows of a scatter are written one after another.
    if (stage.has_sink(Sink::Kind::Scatter) && stage.reduced[axis]) continue;
    int penalty = stage.contracts() && stage.reduced[axis] ? 2 : 0;
    for (const Read& read : stage.reads) {
      if (read.is_load() && is_scattered(read.at.strides[axis])) penalty += 4;
    }
    for (const Write& write : stage.writes) {
      if (is_scattered(write.at.strides[axis]))
        penalty += write.kind == Sink::Kind::Store || write.at.chooses() ? 4 : 1;
    }
    if (penalty <= least) {
      best = axis;
      least = penalty;
    }
  }
  return best;
}

std::uint32_t cpu_lanes(const Pieces& pieces, const DraftStage& stage, const Machine& machine) {
  // Narrower elements are mostly computed on in 32 bits.
  return static_cast<std::uint32_t>(static_cast<std::size_t>(machine.vector_bytes) /
                                    std::max<std::size_t>(widest_element(pieces, stage), 4));
}

Tiles choose_tiles(const Pieces& pieces, const Draft& draft, const Machine& machine) {
  const std::size_t tiled = draft.parallel.size() - 1;
  std::int64_t row = 1;
  std::int64_t partial = 0;
  for (const DraftStage& stage : draft.stages) {
    if (!stage.steers() && !stage.is_replicated) row = std::max(row, draft.row_size(stage));
    for (const Write& write : stage.writes) {
      if (write.is_partial) partial += pieces[write.buffer].size;
    }
  }
  Tiles tiles{.size = draft.is_stepped ? stepped_tile_size(draft, partial > 0, machine)
                                       : tile_size(pieces, draft, row, partial, machine)};
  tiles.count = element_count(Ints(draft.parallel).first(tiled)) *
                ceil_div(draft.parallel[tiled], tiles.size);
  std::int64_t most_groups = kMostGroups;
  if (partial > 0) {
    // The partials are written and read again, so they must be few beside the work.
    const std::int64_t affordable =
        draft.is_stepped
            ? std::max(kSteppedPartialElements / partial, kWantedTiles) * (machine.is_gpu() ? 8 : 1)
            : row * element_count(draft.parallel) / (partial * 32);
    most_groups = std::clamp<std::int64_t>(affordable, 1,
                                           machine.is_gpu() ? kMostGpuPartials : kAssumedGroups);
  }
  tiles.per_group = ceil_div(tiles.count, most_groups);
  return tiles;
}

void choose_lanes(const Pieces& pieces, const Draft& whole, const DraftStage& draft,
                  const Machine& machine, Stage& stage) {
  const std::size_t tiled = whole.parallel.size() - 1;
  const std::size_t axis =
      (whole.pitch > 0 && !draft.is_replicated) || draft.kind == Stage::Kind::Transpose
          ? tiled
          : (machine.is_gpu() ? gpu_lane_axis(whole, draft) : natural_lane_axis(draft, tiled));
  stage.lane_axis = static_cast<std::uint32_t>(axis);
  // The tiled axis is never looked at, so that tensors of all sizes share a kernel.
  const bool is_short = axis != tiled && is_small(draft.extents[axis]);
  const bool is_scalar = draft.extents[axis] == 1 && !draft.reduces() &&
                         (whole.is_stepped || std::ranges::all_of(draft.reads, &Read::is_uniform));
  stage.unroll = is_short || is_scalar ? 0 : 1;
  stage.blocks = choose_blocks(whole, draft);
  if (machine.is_gpu()) {
    schedule_for_gpu(whole, draft, widest_element(pieces, draft), machine, stage);
    return;
  }
  stage.lanes = is_scalar && whole.is_stepped ? 1 : cpu_lanes(pieces, draft, machine);
  if (draft.kind == Stage::Kind::Transpose) {
    if (const std::optional<std::uint32_t> dense = transposed_axis(draft, stage.lanes)) {
      stage.kind = draft.kind;
      (draft.reads[0].at.strides[0] == 1 ? stage.jam_axis : stage.lane_axis) = *dense;
      stage.jam = stage.lanes;
      stage.jam_fits =
          whole.pitch > 0 && stage.jam_axis == *dense && draft.extents[*dense] >= stage.jam;
      stage.unroll = 0;
    }
    return;
  }
  schedule_for_cpu(whole, draft, machine, stage);
}

}  // namespace hotfuse::ir
