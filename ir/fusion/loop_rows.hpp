// Whether the pieces of a loop can be parted along one axis, so that each tile runs all the rounds
// on its own rows.
#pragma once

#include "ir/fusion/tiling.hpp"

namespace hotfuse::ir {

/// The row that the pieces of a loop share, if there is one worth having. Pieces with no part in
/// it, such as those of a time or a counter, are repeated by every tile.
std::optional<Row> find_loop_row(const Pieces& all, std::span<const Piece> members);

/// Whether the loop does well as one tile program, with such a row or in a single tile.
bool fits_one_program(const Pieces& all, std::span<const Piece> members);

}  // namespace hotfuse::ir
