// How a draft is run on a machine: the lanes of each stage, and the size of tiles and groups. It
// depends on shapes and the machine alone, and so does the order of every sum.
#pragma once

#include "ir/fusion/draft.hpp"

namespace hotfuse::ir {

struct Tiles {
  std::int64_t size = 1;  ///< Indices of the tiled axis in one.
  std::int64_t count = 1;
  std::int64_t per_group = 1;

  [[nodiscard]] std::int64_t groups() const { return ceil_div(count, per_group); }
};

Tiles choose_tiles(const Pieces& pieces, const Draft& draft, const Machine& machine);

/// Sets the lanes, the unrolling and the blocking of `stage`.
void choose_lanes(const Pieces& pieces, const DraftStage& draft, std::size_t parallel_axes,
                  const Machine& machine, Stage& stage);

}  // namespace hotfuse::ir
