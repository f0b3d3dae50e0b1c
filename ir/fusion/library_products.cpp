#include "ir/fusion/library_products.hpp"

#include <algorithm>
#include <array>
#include <limits>

namespace hotfuse::ir {

ProductShape product_shape(const Graph& graph, const Node& matmul) {
  const std::size_t m_axis = matmul.shape.size() - 2;
  return {matmul.shape.first(m_axis), matmul.shape[m_axis], matmul.shape.back(),
          graph[matmul.operands[0]].shape.back()};
}

bool suits_library(DType dtype, const ProductShape& shape) {
  // The longest extent is left out, so that a new batch size does not change the choice.
  constexpr std::int64_t kLeastFace = std::int64_t{160} * 160;
  std::array extents{shape.m, shape.n, shape.k};
  std::ranges::sort(extents);
  return (dtype == DType::Float32 || dtype == DType::Float64) && !is_small(extents[0]) &&
         extents[0] * extents[1] >= kLeastFace &&
         extents[2] <= std::numeric_limits<std::int32_t>::max();
}

std::optional<GemmLaunch::Operand> library_operand(const Read& read, const ProductShape& shape,
                                                   std::size_t which) {
  if (!read.is_load() || !read.guards.empty()) return std::nullopt;
  const Ints strides = Ints(read.at.strides).last(3);
  const std::int64_t down = which == 0 ? strides[0] : strides[2];
  const std::int64_t across = which == 0 ? strides[2] : strides[1];
  GemmLaunch::Operand operand{
      .address = {.offset = read.at.base * static_cast<std::int64_t>(itemsize(read.dtype))},
      .transposed = across != 1,
      .leading = across == 1 ? down : across};
  const std::int64_t rows = which == 0 ? shape.m : shape.k;
  const std::int64_t columns = which == 0 ? shape.k : shape.n;
  if ((operand.transposed && down != 1) ||
      operand.leading < (operand.transposed ? rows : columns) ||
      operand.leading > std::numeric_limits<std::int32_t>::max()) {
    return std::nullopt;
  }
  auto stride = read.at.strides.begin();
  for (const std::int64_t extent : shape.batch) {
    operand.batch_strides.push_back(extent == 1 ? 0 : *stride++);
  }
  return operand;
}

}  // namespace hotfuse::ir
