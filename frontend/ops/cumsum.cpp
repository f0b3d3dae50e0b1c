// A long axis is cut into blocks that are summed side by side, and then the blocks' totals are
// summed in the same way. That fills the vector lanes, and keeps every chain of roundings short.
#include <cmath>

#include "frontend/ops/promotion.hpp"
#include "hotfuse/control.hpp"
#include "hotfuse/elementwise.hpp"
#include "hotfuse/ops.hpp"
#include "ir/fusion/budget.hpp"

namespace hotfuse {
namespace {

/// Adding it changes nothing, not even the sign of a zero.
Array nothing(DType dtype) { return asarray(-0.0, dtype); }

/// {the totals, the running sums} down the first axis.
std::pair<Array, Array> in_order(const Array& x) {
  const auto step = [](const Array& total, const Array& row) {
    return std::pair(total + row, total + row);
  };
  return scan(step, full(x[0].shape(), nothing(x.dtype())), x);
}

/// The running sums down the first of two axes.
Array in_blocks(const Array& x, int levels) {
  if (levels == 1) return in_order(x).second;
  const std::int64_t n = x.shape(0);
  const std::int64_t width = x.shape(1);
  std::int64_t length = 1;
  while (std::pow(length, levels) < static_cast<double>(n)) ++length;
  const std::int64_t blocks = (n + length - 1) / length;

  const Array padded = pad(x, {{0, (blocks * length) - n}, {0, 0}});
  const auto [totals, within] =
      in_order(permute_dims(reshape(padded, {blocks, length, width}), {1, 0, 2}));
  const Array before =
      pad(in_blocks(totals, levels - 1)[Slice(0, -1)], {{1, 0}, {0, 0}}, nothing(x.dtype()));
  return reshape(permute_dims(within + before, {1, 0, 2}), {blocks * length, width})[Slice(0, n)];
}

}  // namespace

Array cumsum(const Array& x, std::optional<std::int64_t> axis, std::optional<DType> dtype) {
  const std::size_t rank = frontend::usable("cumsum", x).rank;
  const std::size_t which = axis ? frontend::normalize_axis("cumsum", x, *axis, rank) : 0;
  return fused([&] {
    const Array along = axis ? asarray(x) : reshape(asarray(x), x.size());
    const DType result = dtype.value_or(sum(along).dtype());
    if (x.size() == 0) return astype(along, result);

    // Swapping the axis with the first is its own inverse.

    Shape order;
    for (std::int64_t i = 0; i < along.ndim(); ++i) order.push_back(i);
    std::swap(order[0], order[which]);
    const Array front =
        astype(astype(permute_dims(along, order), result), frontend::working(result));
    const std::int64_t n = front.shape(0);
    const int levels = 1 + static_cast<int>(ir::size_class(n));
    const Array sums = in_blocks(reshape(front, {n, -1}), levels);
    return astype(permute_dims(reshape(sums, front.shape()), order), result);
  });
}

}  // namespace hotfuse
