// Which way a CPU's vectors lie in a program with products or loops: along the features of each
// row, as tensors have them, or across the rows of the tile. Across rows, no lane is idle at any
// width, weights are read as scalars whichever way they are stored, and a sum over features stays
// in its lanes. The price is a transpose of what comes from or goes to a tensor.
#pragma once

#include "ir/fusion/draft.hpp"

namespace hotfuse::ir {

/// With the lanes across rows, a tile is a multiple of this many, and no step takes more.
constexpr std::uint32_t kRowStep = 32;

/// What the pitch has beyond the largest tile, so that features fall into different cache sets.
constexpr std::int64_t kPitchPadding = 16;

/// Sets the draft's pitch if rows are the better way, and then adds the stages that copy tensors to
/// and from new buffers. Every buffer with rows that does not escape will then be in scratch. A
/// map over short rows may be flattened instead.
void choose_layout(Pieces& pieces, std::vector<bool>& escapes, Draft& draft,
                   const Machine& machine);

/// The most elements that a stage reads or writes of one buffer for one row, about.
std::int64_t widest_row(const Draft& draft);

}  // namespace hotfuse::ir
