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
  IntVector extents;  ///< The parallel axes come first.
  std::vector<bool> reduced;
  std::vector<Read> reads;
  ScalarProgram body;
  std::vector<Write> writes;
  bool is_finish = false;  ///< Whether it combines partials.
  int cost = 0;

  [[nodiscard]] bool reduces() const;
  [[nodiscard]] bool contracts() const { return writes[0].kind == Sink::Kind::Contract; }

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
