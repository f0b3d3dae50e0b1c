// Views. A view of a stored array is new strides on the same memory, inside a trace too, and calls
// no malloc. A view of a tracer is a node.
#include <algorithm>

#include "frontend/ops/indexing.hpp"
#include "frontend/ops/promotion.hpp"
#include "frontend/tracer.hpp"
#include "hotfuse/ops.hpp"
#include "support/error.hpp"

namespace hotfuse {
namespace {

using frontend::Record;
using ir::Op;

/// The strides that give the elements of `from` another shape, if any do.
std::optional<Shape> reshaped_strides(const Record& from, ir::Ints shape) {
  if (from.dense) return Shape();
  Shape strides = shape;
  // From the last axis, each new one is cut from a run of evenly spaced elements.
  std::size_t next = from.rank;
  std::int64_t run = 1;
  std::int64_t stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    while (run % shape[axis] != 0) {
      --next;
      if (from.shape()[next] == 1) continue;
      if (run == 1) stride = from.strides()[next];
      if (from.strides()[next] != stride * run) return std::nullopt;
      run *= from.shape()[next];
    }
    strides[axis] = stride;
    stride *= shape[axis];
    run /= shape[axis];
  }
  return strides;
}

std::optional<Array> restride(Op op, const Record& from, ir::Ints attributes) {
  const ir::Ints extents = from.shape();
  Shape shape;
  Shape strides;
  std::int64_t offset = 0;
  if (op == Op::Reshape) {
    const std::optional<Shape> found = reshaped_strides(from, attributes);
    if (!found) return std::nullopt;
    shape = attributes;
    strides = *found;
  } else if (op == Op::Broadcast) {
    strides = shape = attributes;
    const std::size_t added = shape.size() - extents.size();
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      strides[axis] = axis < added || extents[axis - added] == 1 ? 0 : from.strides()[axis - added];
    }
  } else if (op == Op::Transpose) {
    for (const std::int64_t axis : attributes) {
      shape.push_back(extents[static_cast<std::size_t>(axis)]);
      strides.push_back(from.strides()[static_cast<std::size_t>(axis)]);
    }
  } else {
    for (std::size_t axis = 0; axis < extents.size(); ++axis) {
      const ir::Ints range = attributes.subspan(3 * axis, 3);
      offset += range[0] * from.strides()[axis];
      strides.push_back(range[1] * from.strides()[axis]);
      shape.push_back(range[2]);
    }
    if (ir::element_count(shape) == 0) offset = 0;
  }
  std::byte* const first =
      from.tensor.data + (offset * static_cast<std::int64_t>(itemsize(from.dtype)));
  return frontend::make_stored(from.dtype, shape, strides, {from.tensor.storage, first},
                               from.device);
}

/// The view op on a usable array, with attributes that have been checked.
Array view(Op op, const Array& x, ir::Ints attributes) {
  const Record& record = *Record::of(x);
  if (record.kind == Record::Kind::Stored) {
    if (std::optional<Array> shared = restride(op, record, attributes)) return *std::move(shared);
  } else if (!frontend::Trace::is_open()) {
    return view(op, full({}, x), attributes);
  }
  Array settled = asarray(x);
  const bool states_shape = op == Op::Reshape || op == Op::Broadcast;
  if (states_shape && ir::same(record.shape(), attributes)) return settled;
  return frontend::primitive(op, {settled}, attributes);
}

Array select(std::string_view operation, const Array& x, std::span<const Index> indices) {
  const frontend::Selection selection(operation, x, indices);
  if (x.ndim() == 0) return view(Op::Reshape, x, selection.shape());
  Array sliced = view(Op::Slice, x, selection.ranges());
  if (selection.shape() == selection.sliced()) return sliced;
  return view(Op::Reshape, sliced, selection.shape());
}

Array permute(std::string_view operation, const Array& x, const Shape& axes) {
  const Shape order = frontend::normalize_axes(operation, x, axes);
  if (std::ssize(order) != x.ndim()) {
    fail(ErrorKind::Value, "{}: {} is not an order of the axes of {}", operation,
         ir::format_shape(axes), frontend::describe(x));
  }
  return view(Op::Transpose, x, order);
}

}  // namespace

Array Array::operator[](const Indices& indices) const {
  return select("index", *this, indices.items());
}

Array Array::T() const { return transpose(*this); }

Array Array::mT() const {
  Shape order = frontend::normalize_axes("mT", *this, {});
  if (order.size() < 2) {
    fail(ErrorKind::Value, "mT: {} has fewer than two axes", frontend::describe(*this));
  }
  std::swap(order[order.size() - 2], order[order.size() - 1]);
  return view(Op::Transpose, *this, order);
}

Array reshape(const Array& x, const Shape& shape) {
  const std::int64_t size = ir::element_count(frontend::usable("reshape", x).shape());
  const auto open = static_cast<std::size_t>(std::ranges::find(shape, -1) - shape.begin());
  if (std::ranges::count(shape, -1) > 1) {
    fail(ErrorKind::Value, "reshape: the shape {} has more than one -1", ir::format_shape(shape));
  }
  Shape resolved = shape;
  if (open < shape.size()) resolved[open] = 1;
  ir::check_shape("reshape", resolved);
  const std::int64_t known = ir::element_count(resolved);
  if (open < shape.size() ? known == 0 || size % known != 0 : known != size) {
    fail(ErrorKind::Value, "reshape: {} has {} elements, which do not make the shape {}",
         frontend::describe(x), size, ir::format_shape(shape));
  }
  if (open < shape.size()) resolved[open] = size / known;
  return view(Op::Reshape, x, resolved);
}

Array permute_dims(const Array& x, const Shape& axes) { return permute("permute_dims", x, axes); }

Array transpose(const Array& x, const Axes& axes) {
  Shape reversed;
  for (std::int64_t axis = frontend::usable("transpose", x).rank; axis-- > 0;) {
    reversed.push_back(axis);
  }
  return permute("transpose", x, axes.listed().value_or(reversed));
}

Array squeeze(const Array& x, const Axes& axis) {
  const Shape dropped = frontend::normalize_axes("squeeze", x, axis);
  Shape shape;
  for (std::int64_t i = 0; i < x.ndim(); ++i) {
    const bool named = std::ranges::count(dropped, i) != 0;
    if (named && axis.listed() && x.shape(i) != 1) {
      fail(ErrorKind::Value, "squeeze: axis {} of {} does not have extent 1", i,
           frontend::describe(x));
    }
    if (!named || x.shape(i) != 1) shape.push_back(x.shape(i));
  }
  return view(Op::Reshape, x, shape);
}

Array expand_dims(const Array& x, std::int64_t axis) {
  const ir::Ints extents = frontend::usable("expand_dims", x).shape();
  const std::size_t place = frontend::normalize_axis("expand_dims", x, axis, extents.size() + 1);
  Shape shape = extents.first(place);
  shape.push_back(1);
  for (const std::int64_t extent : extents.subspan(place)) shape.push_back(extent);
  return view(Op::Reshape, x, shape);
}

Array flip(const Array& x, const Axes& axis) {
  const Shape flipped = frontend::normalize_axes("flip", x, axis);
  std::array<std::int64_t, 3 * ir::kMaxRank> ranges{};
  auto* next = ranges.data();
  for (std::int64_t i = 0; i < x.ndim(); ++i) {
    const std::int64_t extent = x.shape(i);
    const bool back = extent > 1 && std::ranges::count(flipped, i) != 0;
    *next++ = back ? extent - 1 : 0;
    *next++ = back ? -1 : 1;
    *next++ = extent;
  }
  return view(Op::Slice, x, {ranges.data(), next});
}

Array broadcast_to(const Array& x, const Shape& shape) {
  ir::check_shape("broadcast_to", shape);
  if (!frontend::stretches(frontend::usable("broadcast_to", x).shape(), shape)) {
    fail(ErrorKind::Value, "broadcast_to: {} does not broadcast to the shape {}",
         frontend::describe(x), ir::format_shape(shape));
  }
  return view(Op::Broadcast, x, shape);
}

}  // namespace hotfuse
