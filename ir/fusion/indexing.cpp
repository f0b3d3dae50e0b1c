#include "ir/fusion/indexing.hpp"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <utility>

#include "ir/typing.hpp"

namespace hotfuse::ir {
namespace {

Linear zero(std::size_t axes) { return {0, IntVector(axes)}; }

/// Takes from `flat` its remainder modulo `extent`, and leaves the quotient.
std::variant<Linear, Split, NotAffine> take_digit(Linear& flat, std::int64_t extent, Ints extents) {
  Linear digit = zero(extents.size());
  const std::int64_t quotient = floor_div(flat.base, extent);
  digit.base = flat.base - (quotient * extent);
  flat.base = quotient;
  for (std::size_t axis = 0; axis < extents.size(); ++axis) {
    std::int64_t& stride = flat.strides[axis];
    if (stride % extent != 0) std::swap(digit.strides[axis], stride);
    stride /= extent;
  }
  const Interval range = bounds(digit, extents);
  if (range.low >= 0 && range.high < extent) return digit;
  for (std::size_t axis = 0; axis < extents.size(); ++axis) {
    const std::int64_t step = std::abs(digit.strides[axis]);
    if (step == 0 || extent % step != 0) continue;
    const std::int64_t inner = extent / step;
    if (inner < extents[axis] && extents[axis] % inner == 0) return Split{axis, inner};
  }
  return NotAffine{};
}

}  // namespace

void Linear::add(const Linear& other, std::int64_t factor) {
  base += other.base * factor;
  for (std::size_t axis = 0; axis < strides.size(); ++axis) {
    strides[axis] += other.strides[axis] * factor;
  }
}

std::vector<std::size_t> memory_order(const Linear& linear) {
  std::vector<std::size_t> order(linear.strides.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t axis) {
    return std::pair(-std::abs(linear.strides[axis]), axis);
  });
  return order;
}

Interval bounds(const Linear& linear, Ints extents) {
  Interval range{linear.base, linear.base};
  for (std::size_t axis = 0; axis < extents.size(); ++axis) {
    const std::int64_t reach = linear.strides[axis] * (extents[axis] - 1);
    (reach < 0 ? range.low : range.high) += reach;
  }
  const std::int64_t reach = linear.row_stride * (linear.row_count - 1);
  (reach < 0 ? range.low : range.high) += reach;
  return range;
}

std::variant<Position, Split, NotAffine> regroup(const Position& position, Ints shape,
                                                 Ints extents) {
  if (same(position.shape, shape)) return position;
  Position result{{shape.begin(), shape.end()}, std::vector(shape.size(), zero(extents.size()))};
  // From the last axis to the first. `flat` is the index within `held` elements that have been
  // taken from the old axes and not yet given to new ones.
  Linear flat = zero(extents.size());
  std::int64_t held = 1;
  std::size_t from = position.shape.size();
  for (std::size_t to = shape.size(); to-- > 0;) {
    if (shape[to] == 1) continue;
    while (held % shape[to] != 0) {
      --from;
      if (position.shape[from] > 1) flat.add(position.indices[from], held);
      held *= position.shape[from];
    }
    held /= shape[to];
    if (held == 1) {
      result.indices[to] = std::exchange(flat, zero(extents.size()));
      continue;
    }
    auto digit = take_digit(flat, shape[to], extents);
    if (const Split* split = std::get_if<Split>(&digit)) return *split;
    if (std::holds_alternative<NotAffine>(digit)) return NotAffine{};
    result.indices[to] = std::get<Linear>(std::move(digit));
  }
  return result;
}

Position through_view(const Node& view, Ints operand_shape, const Position& position,
                      std::size_t axes) {
  const std::size_t rank = operand_shape.size();
  Position result{{operand_shape.begin(), operand_shape.end()}, std::vector(rank, zero(axes))};
  for (std::size_t axis = 0; axis < rank; ++axis) {
    if (view.op == Op::Transpose) {
      result.indices[static_cast<std::size_t>(view.attributes[axis])] = position.indices[axis];
    } else if (view.op == Op::Slice) {
      const Range range = range_of(view.attributes, axis);
      result.indices[axis].base = range.start;
      if (range.count > 1) result.indices[axis].add(position.indices[axis], range.step);
    } else if (operand_shape[axis] > 1) {
      result.indices[axis] = position.indices[view.shape.size() - rank + axis];
    }
  }
  return result;
}

Linear offset_of(const Position& position, Ints strides, std::size_t axes) {
  Linear offset = zero(axes);
  for (std::size_t axis = 0; axis < strides.size(); ++axis) {
    if (position.shape[axis] > 1) offset.add(position.indices[axis], strides[axis]);
  }
  return offset;
}

}  // namespace hotfuse::ir
