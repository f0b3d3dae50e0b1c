// The sums of products that are matmul with other axes.
#include <algorithm>

#include "frontend/promotion.hpp"
#include "frontend/tracer.hpp"
#include "hotfuse/ops.hpp"
#include "support/error.hpp"

namespace hotfuse {
namespace {

void require_equal_extents(std::string_view operation, const Array& x1, std::int64_t axis1,
                           const Array& x2, std::int64_t axis2) {
  if (x1.shape(axis1) == x2.shape(axis2)) return;
  fail(ErrorKind::Value, "{}: {} and {} do not match: {} != {}", operation, frontend::describe(x1),
       frontend::describe(x2), x1.shape(axis1), x2.shape(axis2));
}

/// `x` as a matrix whose rows run over the `summed` axes. The others' extents are added to `kept`.
Array as_rows(const Array& x, const Shape& summed, Shape& kept) {
  Shape order;
  Shape matrix = {1, 1};
  for (std::int64_t axis = 0; axis < x.ndim(); ++axis) {
    const bool is_summed = std::ranges::count(summed, axis) != 0;
    matrix[is_summed ? 1 : 0] *= x.shape(axis);
    if (is_summed) continue;
    order.push_back(axis);
    kept.push_back(x.shape(axis));
  }
  for (const std::int64_t axis : summed) order.push_back(axis);
  return reshape(permute_dims(x, order), matrix);
}

}  // namespace

Array tensordot(const Array& x1, const Array& x2, const Shape& axes1, const Shape& axes2) {
  const Shape left = frontend::normalize_axes("tensordot", x1, axes1);
  const Shape right = frontend::normalize_axes("tensordot", x2, axes2);
  if (left.size() != right.size()) {
    fail(ErrorKind::Value, "tensordot: the axes {} and {} do not make pairs",
         ir::format_shape(axes1), ir::format_shape(axes2));
  }
  for (std::size_t i = 0; i < left.size(); ++i) {
    require_equal_extents("tensordot", x1, left[i], x2, right[i]);
  }
  return fused([&] {
    Shape shape;
    const Array rows = as_rows(x1, left, shape);
    const Array columns = as_rows(x2, right, shape).T();
    return reshape(matmul(rows, columns), shape);
  });
}

Array vecdot(const Array& x1, const Array& x2, std::int64_t axis) {
  for (const Array& x : {x1, x2}) frontend::normalize_axes("vecdot", x, axis);
  require_equal_extents("vecdot", x1, axis, x2, axis);
  return fused([&] {
    const Array rows = moveaxis(x1, axis, -1);
    const Array columns = moveaxis(x2, axis, -1);
    frontend::broadcast_shapes("vecdot", x1, rows.shape(), x2, columns.shape());
    return squeeze(matmul(expand_dims(rows, -2), expand_dims(columns, -1)), {-2, -1});
  });
}

}  // namespace hotfuse
