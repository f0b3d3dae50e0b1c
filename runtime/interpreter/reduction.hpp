// One reduction of a stage, for a panel of results at once. It combines the terms in the order
// that ir::Stage lays down, whichever axis the interpreter's blocks lie along.
#pragma once

#include <memory>

#include "ir/math/expand.hpp"
#include "runtime/interpreter/routine.hpp"

namespace hotfuse::runtime::interpreter {

/// How the terms along the last reduced axis are dealt to accumulators: in turn to each of
/// `parts` vectors of `lanes`, and in the tail to the first vector alone.
struct Dealing {
  explicit Dealing(const ir::Stage& stage);

  [[nodiscard]] std::int64_t slots() const { return parts * lanes; }
  /// Where the tail of an axis of this extent begins.
  [[nodiscard]] std::int64_t tail(std::int64_t extent) const {
    return has_tail ? extent - (extent % slots()) : extent;
  }

  std::int64_t lanes = 1;
  std::int64_t parts = 1;
  bool has_tail = false;
  std::int64_t block;  ///< Terms in a block of a blocked sum.
};

/// Results along two kept axes.
struct Panel {
  std::size_t axis;
  std::int64_t count;
  std::size_t row_axis;
  std::int64_t rows = 1;

  [[nodiscard]] std::int64_t size() const { return count * rows; }
};

class Reduction {
 public:
  /// `dtype` is that of the terms. With `is_fused` they come as two factors. It uses the stage's
  /// memory from `place` on, and takes panels of up to `most` results, and as many terms at a time.
  Reduction(const ir::Stage& stage, std::size_t sink, const Tracks& tracks, DType dtype,
            bool is_fused, const ir::Arithmetic& arithmetic, std::int64_t most, std::size_t place);

  /// The most results of a panel, which may be fewer than was asked for.
  [[nodiscard]] std::int64_t capacity() const { return capacity_; }
  [[nodiscard]] std::size_t end_of_memory() const { return end_; }
  [[nodiscard]] std::int64_t item() const { return item_; }
  /// Whether the accumulators start afresh with each block of terms.
  [[nodiscard]] bool has_totals() const { return has_totals_; }

  /// The accumulators, as [slot][result].
  [[nodiscard]] std::byte* running(std::byte* memory) const { return memory + running_; }

  void clear_running(std::byte* memory, std::int64_t results) const;
  void clear_totals(std::byte* memory, std::int64_t results) const;

  /// Takes in terms [first, first + count) of a block, dealt to `width` accumulators from `at` on.
  void add(std::byte* memory, const Operand* factors, std::int64_t first, std::int64_t count,
           std::int64_t at, std::int64_t width) const;

  /// Says whether the accumulators were moved to totals, and so must be cleared for more terms.
  bool end_block(std::byte* memory, std::int64_t results) const;

  /// With totals: ends a block for each of `rows` in turn, which all belong to one result. Their
  /// accumulators are laid out as a panel's, and each has taken `terms`.
  void end_rows(std::byte* memory, std::int64_t rows, std::int64_t terms) const;

  /// Combines the accumulators, and returns the results.
  [[nodiscard]] std::byte* finish(std::byte* memory, std::int64_t results) const;

  /// Writes finished results from where the nest stands.
  void write(std::byte* memory, const std::byte* results, const Panel& panel, const Nest& nest,
             const Tile& tile) const;

 private:
  void join_parts(std::byte* memory, std::int64_t results) const;
  /// The sums of a block in the first `lanes`, as [lane][result], in the dtype of the totals.
  const std::byte* block_sums(std::byte* memory, std::int64_t results, std::int64_t lanes) const;

  Dealing dealing_;
  std::size_t track_;
  bool is_partial_;
  std::int64_t capacity_;
  std::int64_t item_;
  std::int64_t total_item_;  ///< The same as `item_`, unless it has wide totals.
  std::int64_t sink_item_;
  bool has_totals_;
  bool is_fused_;
  Bits identity_;

  CopyLoop fill_;
  FoldLoop add_;
  FoldLoop join_;
  FoldLoop join_totals_;
  FoldLoop join_partials_;
  MapLoop widen_ = nullptr;
  CopyLoop load_;
  CopyLoop store_;
  std::unique_ptr<Routine> convert_;  ///< To the sink's dtype, if that is another.

  // Places in the stage's memory.
  std::size_t running_;
  std::size_t totals_;
  std::size_t spare_;
  std::size_t conversion_;
  std::size_t end_;
};

}  // namespace hotfuse::runtime::interpreter
