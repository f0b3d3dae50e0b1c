// A cluster laid out as stages over shared parallel axes, still with numbers for its extents and
// strides. It is what the schedule is chosen on, before the numbers become arguments.
#pragma once

#include "ir/fusion/fuse.hpp"

namespace hotfuse::ir {

/// A Sink, with numbers.
struct Write {
  Sink::Kind kind = Sink::Kind::Store;
  Op combiner = Op::Add;
  BufferId buffer{};
  Linear at;
  bool is_partial = false;
};

struct DraftStage {
  IntVector extents;  ///< The parallel axes come first. If it is replicated, theirs are 1.
  std::vector<bool> reduced;
  std::vector<Read> reads;  ///< A stage that steers has at most one, of what it looks at.
  ScalarProgram body;
  std::vector<Write> writes;
  bool is_finish = false;  ///< Whether it combines partials.
  int cost = 0;

  Stage::Kind kind = Stage::Kind::Nest;
  bool is_reversed = false;  ///< Whether the loop that it steers, or else the nearest, counts down.
  bool is_replicated = false;
  std::uint32_t depth = 0;  ///< How many loops it is inside. An Enter is outside its own.
  std::int64_t rounds = 1;  ///< About how often they run it.

  [[nodiscard]] bool reduces() const;
  [[nodiscard]] bool steers() const { return kind >= Stage::Kind::Enter; }
  [[nodiscard]] bool contracts() const { return has_sink(Sink::Kind::Contract); }
  [[nodiscard]] bool has_sink(Sink::Kind sink) const {
    return !writes.empty() && writes[0].kind == sink;
  }
  /// About how many element operations it does in all.
  [[nodiscard]] std::int64_t work() const;

  /// Calls `visit` on each function of the loop counters.
  template <class Visit>
  void each_linear(Visit visit) {
    for (Write& write : writes) visit(write.at);
    for (Read& read : reads) {
      visit(read.at);
      for (Bound& guard : read.guards) visit(guard.index);
    }
  }
};

struct Draft {
  IntVector parallel;  ///< The extents of the parallel axes. With none to share, one of extent 1.
  std::vector<DraftStage> stages;
  bool is_stepped = false;  ///< Whether it has loops, or products among other stages.
  /// If not 0, the lanes lie along the tiled axis in every stage, and scratch holds this many
  /// elements along that axis for each feature.
  std::int64_t pitch = 0;
  /// If not 0, the size of a tile, after which all that scratch holds repeats.
  std::int64_t period = 0;

  /// The points of a stage for one index of the parallel axes.
  [[nodiscard]] std::int64_t row_size(const DraftStage& stage) const {
    return element_count(Ints(stage.extents).subspan(parallel.size()));
  }
};

/// A value goes from piece to piece in registers where it can. A write remains only for a buffer
/// that escapes or that a later stage reads. The partials that the cluster reads have their sizes.
Draft draft_stages(const Pieces& pieces, const Tiling& tiling, const std::vector<bool>& escapes);

/// Joins neighbouring inner axes that every access walks as one.
void coalesce_inner_axes(DraftStage& stage, std::size_t parallel_axes);

}  // namespace hotfuse::ir
