#include "ir/fusion/layout.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <numeric>
#include <set>
#include <utility>

#include "ir/fusion/flatten.hpp"
#include "ir/fusion/schedule.hpp"
#include "ir/fusion/scratch.hpp"

namespace hotfuse::ir {
namespace {

/// Longer rows keep most of their lanes busy.
constexpr std::int64_t kLongestShortRow = 32;

/// The instructions that add up the lanes of a vector, beside the others of a product's block.
constexpr std::int64_t kSharedLaneSum = 3;

/// The elements that an access takes for one index of the parallel axes.
std::int64_t row_elements(const DraftStage& stage, const Linear& at, std::size_t parallel_axes) {
  std::int64_t count = 1;
  for (std::size_t axis = parallel_axes; axis < stage.extents.size(); ++axis) {
    if (at.strides[axis] != 0) count *= stage.extents[axis];
  }
  return count;
}

/// Vector instructions for one row, in each layout.
class Estimate {
 public:
  Estimate(const Pieces& pieces, const std::vector<bool>& escapes, const Draft& draft,
           const Machine& machine)
      : is_stepped_(draft.is_stepped) {
    std::set<BufferId> seen;
    for (DraftStage stage : draft.stages) {
      if (stage.steers() || stage.is_replicated) continue;
      coalesce_inner_axes(stage, 1);
      const std::uint32_t lanes = cpu_lanes(pieces, stage, machine);
      add_stage(stage, draft.row_size(stage), lanes);
      const auto add_copy = [&](BufferId buffer, const Linear& at) {
        if (seen.insert(buffer).second && is_scattered(at.strides[0])) {
          const std::int64_t width = row_elements(stage, at, 1);
          const std::int64_t moved = suits_squares(width, lanes) ? round_up(width, lanes) : width;
          across_rows +=
              kCopyCost * static_cast<double>(moved * (at.rounds.empty() ? 1 : stage.rounds));
        }
      };
      for (const Read& read : stage.reads) {
        if (read.is_load()) add_copy(read.buffer, read.at);
      }
      for (const Write& write : stage.writes) {
        if (escapes[index(write.buffer)]) add_copy(write.buffer, write.at);
        seen.insert(write.buffer);
      }
    }
  }

  double along_features = 0;
  double across_rows = 0;

 private:
  static constexpr double kCopyCost = 0.6;
  /// Of adding up the lanes of a vector by itself.
  static constexpr double kLaneSum = 12;
  static constexpr double kRowsInTile = 128;
  /// Of starting a row's loop, and of storing part of a vector.
  static constexpr double kRowStart = 4;
  static constexpr double kMaskedStore = 3;

  void add_stage(const DraftStage& stage, std::int64_t row, double lanes) {
    const double points = static_cast<double>(row) * static_cast<double>(stage.rounds);
    const double cost = stage.contracts() ? 1 : stage.cost;
    const double lane_sum = stage.contracts() ? double{kSharedLaneSum} : kLaneSum;
    across_rows += points * ((cost / lanes) + (stage.reduced[0] ? lane_sum / kRowsInTile : 0));

    const std::size_t axis = natural_lane_axis(stage, 0);
    const double extent = axis == 0 ? kRowsInTile : static_cast<double>(stage.extents[axis]);
    const double vectors = std::ceil(extent / lanes);
    along_features += points * ((cost * vectors) + (stage.reduced[axis] ? lane_sum : 0)) / extent;
    for (const Read& read : stage.reads) {
      if (read.is_load() && is_scattered(read.at.strides[axis])) along_features += points;
    }
    if (axis == 0 || is_stepped_ || stage.contracts()) return;
    const auto stores = std::ranges::count(stage.writes, Sink::Kind::Store, &Write::kind);
    const double tails = vectors * lanes > extent ? static_cast<double>(stores) : 0;
    along_features += points * (kRowStart + (kMaskedStore * tails)) / extent;
  }

  bool is_stepped_;  ///< Its vectors are then fitted to the features.
};

/// The most rows in a tile. A round of a loop with products is long enough with few, and its tape
/// then stays in the cache.
std::int64_t tile_capacity(const Draft& draft) {
  const bool has_loop = std::ranges::any_of(draft.stages, &DraftStage::steers);
  if (has_loop && std::ranges::any_of(draft.stages, &DraftStage::contracts)) return 64;
  return has_loop || widest_row(draft) > 256 ? 128 : 256;
}

/// Puts a copy between each stage and the tensors whose rows are apart.
class Stager {
 public:
  Stager(Pieces& pieces, std::vector<bool>& escapes, Draft& draft)
      : pieces_(pieces), escapes_(escapes), draft_(draft) {
    for (const DraftStage& stage : draft_.stages) {
      for (const Write& write : stage.writes) ++writes_[write.buffer];
    }
  }

  void run() {
    for (DraftStage& stage : std::exchange(draft_.stages, {})) {
      if (stage.depth == 0) outside_ = draft_.stages.size();
      const bool has_rows = !stage.steers() && !stage.is_replicated;
      std::vector<DraftStage> after;
      for (Read& read : stage.reads) {
        if (has_rows && read.is_load() && read.guards.empty() &&
            is_apart(stage, read.buffer, read.at)) {
          bring_in(stage, read);
        }
      }
      for (Write& write : stage.writes) {
        if (has_rows && is_apart(stage, write.buffer, write.at))
          after.push_back(send_out(stage, write));
      }
      draft_.stages.push_back(std::move(stage));
      std::ranges::move(after, std::back_inserter(draft_.stages));
    }
  }

  /// For lanes along the features: copies by squares each tensor that is dense across the rows.
  /// Read in place, it would give a stage one element of every cache line.
  void turn_transposed() {
    for (DraftStage& stage : std::exchange(draft_.stages, {})) {
      bool has_dense_rows = false;
      stage.each_linear([&](const Linear& at) { has_dense_rows |= at.strides.back() == 1; });
      for (Read& read : stage.reads) {
        if (has_dense_rows && is_transposed(stage, read)) bring_in_turned(stage, read);
      }
      draft_.stages.push_back(std::move(stage));
    }
  }

  /// For lanes along the features: a loop's product with transposed weights would add up lanes in
  /// every round. Each tile turns them once, before the loop.
  void turn_weights(const Machine& machine) {
    for (DraftStage& stage : std::exchange(draft_.stages, {})) {
      if (stage.depth == 0) outside_ = draft_.stages.size();
      for (Read& read : stage.reads) {
        if (is_transposed_weight(stage, read, machine)) bring_in_weight(stage, read);
      }
      draft_.stages.push_back(std::move(stage));
    }
  }

 private:
  /// A tile's part of a tensor, over its own axes, and a dense buffer that holds it.
  struct Copy {
    BufferId tensor{};
    IntVector extents;
    Linear at;
    BufferId held{};
  };

  [[nodiscard]] bool is_apart(const DraftStage& stage, BufferId buffer, const Linear& at) const {
    const Buffer copy{.dtype = pieces_[buffer].dtype,
                      .size = row_elements(stage, at, 1) * draft_.parallel[0]};
    return (!writes_.contains(buffer) || escapes_[index(buffer)]) && is_scattered(at.strides[0]) &&
           !at.chooses() && fits_scratch(copy, draft_, 0);
  }

  /// Also makes `at` the same access to the copy.
  static Copy describe(const DraftStage& stage, BufferId tensor, Linear& at) {
    std::vector<std::size_t> axes(stage.extents.size());
    std::iota(axes.begin(), axes.end(), 0);
    std::erase_if(axes, [&](std::size_t axis) { return at.strides[axis] == 0; });
    std::ranges::sort(axes, {}, [&](std::size_t axis) {
      return std::tuple(axis != 0, -std::abs(at.strides[axis]), axis);
    });
    Copy copy{tensor, {}, {at.base, {}, at.rounds}};
    for (const std::size_t axis : axes) {
      copy.extents.push_back(stage.extents[axis]);
      copy.at.strides.push_back(at.strides[axis]);
    }
    const IntVector dense = dense_strides(copy.extents);
    at = {0, IntVector(stage.extents.size())};
    for (std::size_t i = 0; i < axes.size(); ++i) at.strides[axes[i]] = dense[i];
    return copy;
  }

  DraftStage copying_stage(Copy& copy, std::uint32_t depth, std::int64_t rounds, bool is_inward) {
    const DType dtype = pieces_[copy.tensor].dtype;
    copy.held =
        pieces_.add({pieces_[copy.tensor].node, dtype, element_count(copy.extents), {}, {}, depth});
    escapes_.resize(pieces_.buffers.size());
    const Linear dense{0, dense_strides(copy.extents)};
    return {.extents = copy.extents,
            .reduced = std::vector(copy.extents.size(), false),
            .reads = {{.dtype = dtype,
                       .buffer = is_inward ? copy.tensor : copy.held,
                       .at = is_inward ? copy.at : dense}},
            .body = copying_program(dtype),
            .writes = {{.buffer = is_inward ? copy.held : copy.tensor,
                        .at = is_inward ? dense : copy.at}},
            .cost = budget::kLoadCost,
            .kind = Stage::Kind::Transpose,
            .depth = depth,
            .rounds = rounds};
  }

  void bring_in(const DraftStage& stage, Read& read) {
    read.buffer = held_copy(stage, describe(stage, read.buffer, read.at), Stage::Kind::Transpose);
  }

  /// A tensor that never changes is copied once, outside all loops.
  BufferId held_copy(const DraftStage& stage, Copy copy, Stage::Kind kind) {
    const auto same = std::ranges::find_if(copies_, [&](const Copy& other) {
      return other.tensor == copy.tensor && other.extents == copy.extents && other.at == copy.at;
    });
    if (same != copies_.end()) return same->held;
    if (writes_.contains(copy.tensor) || !copy.at.rounds.empty()) {
      draft_.stages.push_back(copying_stage(copy, stage.depth, stage.rounds, true));
      return copy.held;
    }
    const auto place = draft_.stages.begin() + static_cast<std::ptrdiff_t>(outside_++);
    DraftStage& copying = *draft_.stages.insert(place, copying_stage(copy, 0, 1, true));
    copying.kind = kind;
    copying.is_replicated = copy.at.strides[0] == 0;
    if (copying.is_replicated) copying.writes[0].at.strides[0] = 0;
    copies_.push_back(copy);
    return copy.held;
  }

  /// The stage's axes are the rows, the results and the terms.
  [[nodiscard]] bool is_transposed_weight(const DraftStage& stage, const Read& read,
                                          const Machine& machine) const {
    if (stage.depth == 0 || !stage.contracts() ||
        stage.reduced != std::vector{false, false, true} || !read.is_load() ||
        !read.guards.empty() || read.at.chooses() || !read.at.rounds.empty() ||
        writes_.contains(read.buffer) || read.at.strides[0] != 0 ||
        !is_scattered(read.at.strides[1]) || stage.writes[0].at.strides[1] != 1) {
      return false;
    }
    const std::int64_t results = stage.extents[1];
    const std::int64_t terms = stage.extents[2];
    const std::int64_t lanes = cpu_lanes(pieces_, stage, machine);
    return !is_large(results * terms) &&
           terms * ceil_div(results, lanes) < results * (ceil_div(terms, lanes) + kSharedLaneSum);
  }

  void bring_in_weight(const DraftStage& stage, Read& read) {
    const Copy copy{read.buffer,
                    {1, stage.extents[2], stage.extents[1]},
                    {read.at.base, {0, read.at.strides[2], read.at.strides[1]}}};
    read.buffer = held_copy(stage, copy, Stage::Kind::Nest);
    read.at = {0, {0, 1, stage.extents[1]}};
  }

  [[nodiscard]] bool is_transposed(const DraftStage& stage, const Read& read) const {
    return stage.extents.size() == 2 && is_large(element_count(stage.extents)) &&
           !stage.is_replicated && !stage.is_finish && read.is_load() && read.guards.empty() &&
           !read.at.chooses() && !writes_.contains(read.buffer) && itemsize(read.dtype) >= 4 &&
           read.at.strides[0] == 1 && is_scattered(read.at.strides[1]);
  }

  /// Its rows are padded, so that they fall into different cache sets and take whole vectors.
  void bring_in_turned(const DraftStage& stage, Read& read) {
    Copy copy = describe(stage, read.buffer, read.at);
    DraftStage& copying = draft_.stages.emplace_back(copying_stage(copy, 0, 1, true));
    read.buffer = copy.held;
    read.at.strides[0] = round_up(stage.extents[1], 2 * kPitchPadding) + kPitchPadding;
    copying.writes[0].at = read.at;
    pieces_[copy.held].size = stage.extents[0] * read.at.strides[0];
  }

  DraftStage send_out(const DraftStage& stage, Write& write) {
    Copy copy = describe(stage, write.buffer, write.at);
    DraftStage result = copying_stage(copy, stage.depth, stage.rounds, false);
    if (stage.depth == 0 && writes_[copy.tensor] == 1) copies_.push_back(copy);
    write.buffer = copy.held;
    return result;
  }

  Pieces& pieces_;
  std::vector<bool>& escapes_;
  Draft& draft_;
  std::map<BufferId, int> writes_;
  std::vector<Copy> copies_;  ///< Those that stay true to the end.
  std::size_t outside_ =
      0;  ///< Where the stage being done begins, or the outermost loop around it.
};

bool rows_are_better(const Pieces& pieces, const std::vector<bool>& escapes, const Draft& draft,
                     const Machine& machine) {
  if (is_small(draft.parallel[0])) return false;
  const Estimate estimate(pieces, escapes, draft, machine);
  return estimate.across_rows < estimate.along_features;
}

}  // namespace

void choose_layout(Pieces& pieces, std::vector<bool>& escapes, Draft& draft,
                   const Machine& machine) {
  const bool has_product = std::ranges::any_of(draft.stages, &DraftStage::contracts);
  if (draft.parallel.size() > 1) return;
  if (!draft.is_stepped && !has_product) {
    if (is_small(draft.parallel[0])) return;
    const std::int64_t widest = widest_row(draft);
    if (widest > kLongestShortRow) Stager(pieces, escapes, draft).turn_transposed();
    if (widest == 1 || widest > kLongestShortRow || flatten_rows(pieces, draft)) return;
  }
  if (!rows_are_better(pieces, escapes, draft, machine)) {
    Stager(pieces, escapes, draft).turn_weights(machine);
    return;
  }
  draft.pitch = tile_capacity(draft) + kPitchPadding;
  for (const DraftStage& stage : draft.stages) {
    for (const Write& write : stage.writes) {
      const bool has_rows = write.at.strides[0] != 0;
      if (has_rows && !fits_scratch(pieces[write.buffer], draft, 0))
        escapes[index(write.buffer)] = true;
    }
  }
  draft.is_stepped = true;
  Stager(pieces, escapes, draft).run();
}

std::int64_t widest_row(const Draft& draft) {
  std::int64_t widest = 1;
  const std::size_t axes = draft.parallel.size();
  for (const DraftStage& stage : draft.stages) {
    if (stage.steers() || stage.is_replicated) continue;
    // A sum over the rows may be over the rounds of a loop too, whose number must not count.
    for (const Read& read : stage.reads) {
      if (read.is_load() && read.at.strides[axes - 1] != 0 && !stage.reduced[axes - 1]) {
        widest = std::max(widest, row_elements(stage, read.at, axes));
      }
    }
    for (const Write& write : stage.writes) {
      if (!write.is_partial) widest = std::max(widest, row_elements(stage, write.at, axes));
    }
  }
  return widest;
}

}  // namespace hotfuse::ir
