// Runs one stage on a tile, a block of points at a time. Only the order of a reduction's terms is
// fixed by the stage, so the blocks may lie along whichever axis suits this tile's extents.
#pragma once

#include "runtime/interpreter/reduction.hpp"

namespace hotfuse::runtime::interpreter {

class Stage {
 public:
  /// `stage` does not steer, and outlives this.
  Stage(const ir::Stage& stage, std::size_t parallel_axes, const ir::Arithmetic& arithmetic);

  [[nodiscard]] std::size_t memory_bytes() const { return bytes_; }

  /// `memory` is aligned to a cache line.
  void run(const Tile& tile, std::byte* memory) const;

 private:
  struct Sink {
    const ir::Sink& how;
    std::size_t track;
    std::size_t result;
    std::int64_t item;
    CopyLoop store;
    const Reduction* reduction;
  };
  struct Pass;

  Stage(const ir::Stage& stage, std::size_t parallel_axes, const ir::Arithmetic& arithmetic,
        const ir::ScalarProgram& body);

  [[nodiscard]] std::size_t choose_axis(const Nest& nest) const;
  void across_results(const Pass& pass, std::size_t axis) const;
  void along_terms(const Pass& pass) const;
  /// For a reduction over many short rows: a block has one term of each row.
  void across_rows(const Pass& pass) const;
  [[nodiscard]] bool can_go_across_rows(const Nest& nest) const;
  /// Calls `visit(slot)` at each of these terms, which make one block.
  template <class Visit>
  void deal(const Nest& nest, std::int64_t first, std::int64_t terms, const Visit& visit) const;
  void begin(const Pass& pass, std::int64_t results) const;
  void compute(const Pass& pass, std::size_t axis, std::int64_t count) const;
  void add(const Pass& pass, std::int64_t first, std::int64_t count, std::int64_t at,
           std::int64_t width) const;
  static void add(const Pass& pass, const Sink& sink, std::int64_t first, std::int64_t count,
                  std::int64_t at, std::int64_t width);
  void end_block(const Pass& pass, std::int64_t results) const;
  void finish(const Pass& pass, const Panel& panel) const;

  // A contraction of two arrays has loops of its own, in product.cpp.
  void find_product(const ir::ScalarProgram& body, const ir::Arithmetic& arithmetic);
  /// Each says whether its loop suits this tile, and if so runs it.
  [[nodiscard]] bool multiply_rows(const Nest& nest, const Tile& tile, std::byte* memory) const;
  [[nodiscard]] bool multiply_along_lanes(const Nest& nest, const Tile& tile,
                                          std::byte* memory) const;
  [[nodiscard]] bool has_one_axis_of_terms(const Nest& nest) const;

  const ir::Stage& stage_;
  Tracks tracks_;
  Routine routine_;
  Dealing dealing_;
  std::vector<Reduction> reductions_;
  std::vector<Sink> sinks_;
  std::vector<std::uint32_t> kept_;
  std::vector<std::uint32_t> reduced_;  ///< In the order of the loops.
  std::size_t lane_axis_;
  std::size_t term_axis_;  ///< The last of `reduced_`, or else no axis.
  std::size_t row_axis_;   ///< The one before that, or else no axis.
  std::int64_t panel_;     ///< The most points of a block along a kept axis.
  std::size_t nest_place_;
  std::size_t bytes_;

  std::array<std::size_t, 2> factors_{};  ///< Their ports.
  ProductLoop product_ = nullptr;
  DotLoop dots_ = nullptr;
};

}  // namespace hotfuse::runtime::interpreter
