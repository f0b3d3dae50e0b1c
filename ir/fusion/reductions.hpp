// How a reduction or a matrix product is spread over tiles, decided from its shape alone.
#pragma once

#include "ir/fusion/piece.hpp"

namespace hotfuse::ir {

/// Orders a reduction's axes as its largest operand lies in memory.
void follow_memory_order(Piece& piece);

/// The reduced axes to cut into tiles, if a piece on its own is better run so than by its kept
/// ones.
std::optional<std::vector<bool>> axes_to_split(const Piece& piece);

/// Makes those the parallel axes of `piece`, so that each group of tiles writes a partial result.
/// Returns the piece that combines them.
Piece split_reduction(Pieces& pieces, Piece& piece, std::vector<bool> axes);

}  // namespace hotfuse::ir
