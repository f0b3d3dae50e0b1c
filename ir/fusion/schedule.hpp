// How a draft is run on a machine: the lanes of each stage, and the size of tiles and groups. It
// depends on shapes and the machine alone, and so does the order of every sum.
#pragma once

#include "ir/fusion/draft.hpp"

namespace hotfuse::ir {

/// Whether rows this wide are transposed faster by whole squares than with an access for each lane.
constexpr bool suits_squares(std::int64_t width, std::uint32_t lanes) {
  return width >= 6 || width >= lanes;
}

struct Tiles {
  std::int64_t size = 1;  ///< Indices of the tiled axis in one.
  std::int64_t count = 1;
  std::int64_t per_group = 1;

  [[nodiscard]] std::int64_t groups() const { return ceil_div(count, per_group); }
};

Tiles choose_tiles(const Pieces& pieces, const Draft& draft, const Machine& machine);

/// Sets the lanes, the unrolling and the blocking of `stage`.
void choose_lanes(const Pieces& pieces, const Draft& whole, const DraftStage& draft,
                  const Machine& machine, Stage& stage);

/// The axis that suits a stage's lanes when its buffers are laid out as tensors are.
std::size_t natural_lane_axis(const DraftStage& stage, std::size_t tiled);

/// The lanes of a CPU's vector in a stage.
std::uint32_t cpu_lanes(const Pieces& pieces, const DraftStage& stage, const Machine& machine);

}  // namespace hotfuse::ir
