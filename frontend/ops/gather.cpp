// Indices that are arrays. Each function brings its axes into the order of a Gather or a Scatter.
#include "frontend/ops/promotion.hpp"
#include "frontend/tracer.hpp"
#include "hotfuse/elementwise.hpp"
#include "hotfuse/ops.hpp"
#include "ir/expr.hpp"
#include "support/error.hpp"

namespace hotfuse {
namespace {

using frontend::describe;
using frontend::primitive;
using frontend::Trace;
using ir::Ints;
using ir::Op;

Shape joined(Ints a, Ints b, Ints c = {}) {
  Shape shape = a;
  for (const Ints part : {b, c}) {
    for (const std::int64_t extent : part) shape.push_back(extent);
  }
  return shape;
}

Array moved(const Array& x, std::size_t from, std::size_t to) {
  Trace& trace = Trace::current();
  return trace.wrap(ir::Expr(trace.graph, trace.node("take", x)).moved(from, to).id());
}

std::size_t checked_axis(std::string_view operation, const Array& x, const Array& indices,
                         std::int64_t axis) {
  if (!is_integer(frontend::usable(operation, indices).dtype)) {
    fail(ErrorKind::Type, "{}: the indices are {}, but must be integers", operation,
         describe(indices));
  }
  return frontend::normalize_axis(operation, x, axis, frontend::usable(operation, x).rank);
}

/// As int64, counted from the start. The largest uint64 become negative, and so stay out of range.
Array from_start(const Array& indices, std::int64_t extent) {
  Array wide = astype(indices, int64);
  if (is_unsigned(indices.dtype())) return wide;
  return where(wide < 0, wide + extent, wide);
}

/// An array and indices along one of its axes, with that axis first and the indices flat.
struct Picking {
  Picking(std::string_view operation, const Array& x, const Array& given, std::int64_t named)
      : axis(checked_axis(operation, x, given, named)),
        array(moved(x, axis, 0)),
        indices(reshape(from_start(given, x.shape(named)), given.size())) {
    const Shape extents = x.shape();
    const Ints before = Ints(extents).first(axis);
    const Ints after = Ints(extents).subspan(axis + 1);
    shape = joined(before, given.shape(), after);
    flat_shape = joined(before, Shape(given.size()), after);
  }

  std::size_t axis;
  Array array;
  Array indices;
  Shape shape;       ///< Of what the indices pick.
  Shape flat_shape;  ///< The same, with the indices flat.
};

Array scatter(std::string_view operation, ir::ScatterMode mode, const Array& x,
              const Array& indices, const Array& values, std::int64_t axis) {
  return fused([&] {
    const Picking picking(operation, x, indices, axis);
    if (!frontend::stretches(frontend::usable(operation, values).shape(), picking.shape)) {
      fail(ErrorKind::Value, "{}: {} does not broadcast to the slices {} of {}", operation,
           describe(values), ir::format_shape(picking.shape), describe(x));
    }
    const Array all =
        broadcast_to(frontend::convert(operation, values, {x.dtype()}), picking.shape);
    const Array rows = moved(reshape(all, picking.flat_shape), picking.axis, 0);
    const Array result = primitive(Op::Scatter, {picking.array, picking.indices, rows},
                                   std::array<std::int64_t, 1>{mode});
    return moved(result, 0, picking.axis);
  });
}

Array take_slices(std::string_view operation, const Array& x, const Array& indices,
                  std::int64_t axis) {
  return fused([&] {
    const Picking picking(operation, x, indices, axis);
    const Array rows = primitive(Op::Gather, {picking.array, picking.indices});
    return reshape(moved(rows, 0, picking.axis), picking.shape);
  });
}

}  // namespace

Array Array::take_rows(const Array& rows) const { return take_slices("index", *this, rows, 0); }

Array take(const Array& x, const Array& indices, std::optional<std::int64_t> axis) {
  if (axis) return take_slices("take", x, indices, *axis);
  frontend::usable("take", x);
  return fused([&] { return take_slices("take", reshape(x, x.size()), indices, 0); });
}

Array take_along_axis(const Array& x, const Array& indices, std::int64_t axis) {
  const std::size_t along = checked_axis("take_along_axis", x, indices, axis);
  if (indices.ndim() != x.ndim()) {
    fail(ErrorKind::Value, "take_along_axis: {} and the indices {} do not match: the ranks differ",
         describe(x), describe(indices));
  }
  Shape own = x.shape();
  Shape given = indices.shape();
  own[along] = given[along] = 1;
  own = given = frontend::broadcast_shapes("take_along_axis", x, own, indices, given);
  own[along] = x.shape(axis);
  given[along] = indices.shape(axis);
  return fused([&] {
    const std::size_t last = own.size() - 1;
    const Array at = broadcast_to(from_start(indices, own[along]), given);
    const Array picked =
        primitive(Op::Gather, {moved(broadcast_to(x, own), along, last), moved(at, along, last)});
    return moved(picked, last, along);
  });
}

Array scatter_add(const Array& x, const Array& indices, const Array& values, std::int64_t axis) {
  return scatter("scatter_add", ir::kScatterAdd, x, indices, values, axis);
}

Array scatter_set(const Array& x, const Array& indices, const Array& values, std::int64_t axis) {
  return scatter("scatter_set", ir::kScatterSet, x, indices, values, axis);
}

}  // namespace hotfuse
