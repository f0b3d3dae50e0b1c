// Which matrix products go to a BLAS library, and how it reads their operands.
#pragma once

#include "ir/fusion/piece.hpp"

namespace hotfuse::ir {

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
