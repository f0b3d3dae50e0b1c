// How a reduction or a matrix product is spread over tiles, decided from its shape alone.
#pragma once

#include "ir/fusion/piece.hpp"

namespace hotfuse::ir {

/// Orders a reduction's axes as its largest operand lies in memory.
void follow_memory_order(Piece& piece);

/// Sets the piece's parallel axes. Returns true if they are reduced ones, so that each group of
/// tiles must write a partial result.
bool choose_parallel_axes(Piece& piece);

/// The dtype of those partial results.
DType partial_dtype(const Piece& piece);

/// The piece that combines the partials in `partials` into `piece`'s target.
Piece finishing_piece(const Piece& piece, BufferId partials, DType dtype);

/// The extents of a product.
struct ProductShape {
  Ints batch;
  std::int64_t m;
  std::int64_t n;
  std::int64_t k;
};

ProductShape product_shape(const Graph& graph, const Node& matmul);

/// Whether a product is worth a library call.
bool suits_library(DType dtype, const ProductShape& shape);

/// A read along the axes (batch..., m, n, k) as a library's operand, if it has that layout.
/// `which` is 0 for the left operand and 1 for the right.
std::optional<GemmLaunch::Operand> library_operand(const Read& read, const ProductShape& shape,
                                                   std::size_t which);

}  // namespace hotfuse::ir
