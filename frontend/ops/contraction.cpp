// Matrix products, and the sums of products that are matmul with other axes.
#include <algorithm>

#include "frontend/ops/promotion.hpp"
#include "frontend/tracer.hpp"
#include "hotfuse/elementwise.hpp"
#include "hotfuse/ops.hpp"
#include "support/error.hpp"

namespace hotfuse {
namespace {

using frontend::convert;
using frontend::primitive;
using frontend::promote;
using frontend::settled;
using ir::Op;

Shape joined(ir::Ints first, std::initializer_list<std::int64_t> rest) {
  Shape shape = first;
  for (const std::int64_t extent : rest) shape.push_back(extent);
  return shape;
}

/// The product of stacks of matrices whose batch axes broadcast to `batch`, in some shape.
Array batched_product(const Array& a, const Array& b, const Shape& batch) {
  const std::int64_t m = a.shape(-2);
  const std::int64_t k = a.shape(-1);
  const std::int64_t n = b.shape(-1);
  const Shape right = b.shape();
  // One matrix on the right serves all rows on the left, as one tall product.
  if (ir::element_count(ir::Ints(right).first(right.size() - 2)) == 1) {
    return primitive(Op::Matmul,
                     {reshape(a, {ir::element_count(batch) * m, k}), reshape(b, {k, n})});
  }
  return primitive(
      Op::Matmul, {broadcast_to(a, joined(batch, {m, k})), broadcast_to(b, joined(batch, {k, n}))});
}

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

Array matmul(const Array& x1, const Array& x2) {
  const DType dtype = settled(promote("matmul", {x1, x2}));
  const ir::Ints left = frontend::Record::of(x1)->shape();
  const ir::Ints right = frontend::Record::of(x2)->shape();
  if (left.empty() || right.empty()) {
    fail(ErrorKind::Value, "matmul: {} and {} do not match: a 0-d array has no rows; use multiply",
         ir::format_shape(left), ir::format_shape(right));
  }
  const auto batch_of = [](ir::Ints shape) {
    return shape.first(std::max<std::size_t>(shape.size(), 2) - 2);
  };
  const std::int64_t depth = right[batch_of(right).size()];
  if (left.back() != depth) {
    fail(ErrorKind::Value, "matmul: {} and {} do not match: {} != {}", ir::format_shape(left),
         ir::format_shape(right), left.back(), depth);
  }
  const Shape batch = frontend::broadcast_shapes("matmul", x1, batch_of(left), x2, batch_of(right));
  Shape shape = batch;
  if (left.size() > 1) shape.push_back(left[left.size() - 2]);
  if (right.size() > 1) shape.push_back(right.back());
  ir::check_shape("matmul", shape);
  return fused([&] {
    const frontend::Type inner{dtype == bool_ ? int64 : dtype};
    Array a = convert("matmul", x1, inner);
    Array b = convert("matmul", x2, inner);
    if (left.size() == 1) a = expand_dims(a, 0);
    if (right.size() == 1) b = expand_dims(b, 1);
    return astype(reshape(batched_product(a, b, batch), shape), dtype);
  });
}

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
