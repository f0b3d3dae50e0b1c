// Arrays made of parts.
#include <algorithm>

#include "frontend/ops/indexing.hpp"
#include "frontend/ops/promotion.hpp"
#include "frontend/tracer.hpp"
#include "hotfuse/elementwise.hpp"
#include "hotfuse/ops.hpp"
#include "support/error.hpp"

namespace hotfuse {
namespace {

using frontend::convert;
using frontend::describe;
using frontend::primitive;
using frontend::promote;
using frontend::settled;
using ir::Op;

DType common_dtype(std::string_view operation, const std::vector<Array>& arrays) {
  if (arrays.empty()) fail(ErrorKind::Value, "{}: there are no arrays to join", operation);
  return settled(promote(operation, arrays));
}

Array roll_axis(const Array& x, std::int64_t shift, std::int64_t axis) {
  const std::int64_t extent = x.shape(axis);
  if (extent == 0 || shift % extent == 0) return x;
  const std::int64_t cut = -(shift % extent);
  std::vector<Index> tail(static_cast<std::size_t>(axis), Slice());
  std::vector<Index> head = tail;
  tail.emplace_back(Slice(cut, {}));
  head.emplace_back(Slice({}, cut));
  return concat({x[tail], x[head]}, axis);
}

}  // namespace

Array slice_update(const Array& x, const Indices& indices, const Array& value) {
  const frontend::Selection selection("slice_update", x, indices.items());
  ir::Ints given = frontend::usable("slice_update", value).shape();
  while (given.size() > selection.shape().size() && given.front() == 1) given = given.subspan(1);
  if (!frontend::stretches(given, selection.shape())) {
    fail(ErrorKind::Value, "slice_update: {} does not broadcast to the slice {} of {}",
         describe(value), ir::format_shape(selection.shape()), describe(x));
  }
  return fused([&] {
    const Array base = asarray(x);
    const Array cast = reshape(convert("slice_update", value, {base.dtype()}), given);
    const Array patch = reshape(broadcast_to(cast, selection.shape()), selection.sliced());
    return primitive(Op::Update, {base, patch}, selection.ranges());
  });
}

Array concat(const std::vector<Array>& arrays, std::int64_t axis) {
  const DType dtype = common_dtype("concat", arrays);
  const std::size_t along =
      frontend::normalize_axis("concat", arrays[0], axis, arrays[0].shape().size());
  return fused([&] {
    std::vector<Array> parts;
    for (const Array& x : arrays) {
      Shape expected = arrays[0].shape();
      if (x.ndim() == arrays[0].ndim()) expected[along] = x.shape(axis);
      if (x.shape() != expected) {
        fail(ErrorKind::Value, "concat: {} and {} do not match: only axis {} may differ",
             describe(arrays[0]), describe(x), along);
      }
      parts.push_back(convert("concat", x, {dtype}));
    }
    return primitive(Op::Concat, parts, std::array{static_cast<std::int64_t>(along)});
  });
}

Array stack(const std::vector<Array>& arrays, std::int64_t axis) {
  const DType dtype = common_dtype("stack", arrays);
  const Shape shape = arrays[0].shape();
  frontend::normalize_axis("stack", arrays[0], axis, shape.size() + 1);
  return fused([&] {
    std::vector<Array> parts;
    for (const Array& x : arrays) {
      if (x.shape() != shape) {
        fail(ErrorKind::Value, "stack: {} and {} do not match: the shapes differ",
             describe(arrays[0]), describe(x));
      }
      parts.push_back(expand_dims(convert("stack", x, {dtype}), axis));
    }
    return concat(parts, axis);
  });
}

Array pad(const Array& x, const std::vector<Padding>& widths, const Array& value) {
  Shape shape = frontend::usable("pad", x).shape();
  if (widths.size() != 1 && widths.size() != shape.size()) {
    fail(ErrorKind::Value, "pad: {} widths do not match the axes of {}", widths.size(),
         describe(x));
  }
  if (frontend::usable("pad", value).rank != 0) {
    fail(ErrorKind::Value, "pad: the value for {} must be 0-d, not {}", describe(x),
         describe(value));
  }
  std::vector<Index> middle;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const auto [before, after] = widths[widths.size() == 1 ? 0 : axis];
    if (std::min(before, after) < 0 || std::max(before, after) > ir::kMaxElements) {
      fail(ErrorKind::Value, "pad: the widths ({}, {}) for axis {} of {} are not from 0 to 2^48",
           before, after, axis, describe(x));
    }
    middle.emplace_back(Slice(before, before + shape[axis]));
    shape[axis] += before + after;
  }
  ir::check_shape("pad", shape);
  return fused([&] {
    const Array border = convert("pad", value, {settled(promote("pad", {x}))});
    return slice_update(broadcast_to(border, shape), middle, x);
  });
}

Array roll(const Array& x, const Shape& shift, const Axes& axis) {
  const std::size_t rank = frontend::usable("roll", x).rank;
  const Shape axes = axis.listed().value_or(Shape(0));
  if (shift.size() != 1 && shift.size() != axes.size()) {
    fail(ErrorKind::Value, "roll: the shifts {} do not match the axes {} of {}",
         ir::format_shape(shift), axis.listed() ? ir::format_shape(axes) : "(all)", describe(x));
  }
  return fused([&] {
    const Array whole = convert("roll", x, {settled(promote("roll", {x}))});
    if (!axis.listed()) return reshape(roll_axis(reshape(whole, -1), shift[0], 0), x.shape());
    Array rolled = whole;
    for (std::size_t i = 0; i < axes.size(); ++i) {
      const std::size_t along = frontend::normalize_axis("roll", x, axes[i], rank);
      rolled =
          roll_axis(rolled, shift[shift.size() == 1 ? 0 : i], static_cast<std::int64_t>(along));
    }
    return rolled;
  });
}

}  // namespace hotfuse
