// Indices as affine functions of a loop nest's counters, and how views change them. Every access
// stays affine: a reshape that would need a division splits a loop instead, or is refused.
#pragma once

#include <variant>
#include <vector>

#include "ir/graph.hpp"

namespace hotfuse::ir {

/// base + the sum over the loop axes of counter * stride, + what is known only at run time.
struct Linear {
  std::int64_t base = 0;
  IntVector strides;
  /// A stride for the round of each Loop around it, from the outermost. The last is not 0.
  IntVector rounds;
  /// For a gather or a scatter: it takes one of `row_count` rows, `row_stride` apart.
  std::int64_t row_stride = 0;
  std::int64_t row_count = 0;

  bool operator==(const Linear&) const = default;
  [[nodiscard]] bool chooses() const { return row_count > 0; }
  /// Adds `factor` times `other`, which has no run-time part.
  void add(const Linear& other, std::int64_t factor);
};

/// Whether neighbouring points take elements that are neither the same nor next to each other.
constexpr bool is_scattered(std::int64_t stride) { return stride != 0 && stride != 1; }

/// The loop axes, from the one with the longest stride to the one with the shortest.
std::vector<std::size_t> memory_order(const Linear& linear);

struct Interval {
  std::int64_t low;
  std::int64_t high;  ///< Included.
};

/// Over all counters and rows, in round 0.
Interval bounds(const Linear& linear, Ints extents);

/// An element of an array, as an index along each axis of `shape`. The shape may be any reshape of
/// the array's own, so that a reshape costs nothing until some other view needs the real axes.
struct Position {
  IntVector shape;
  std::vector<Linear> indices;
};

/// The loop axis to split in two, and the extent of the inner part.
struct Split {
  std::size_t axis;
  std::int64_t inner;
};

/// No split would make the index affine.
struct NotAffine {};

/// The same element, along the axes of `shape`.
std::variant<Position, Split, NotAffine> regroup(const Position& position, Ints shape,
                                                 Ints extents);

/// The element of a Broadcast's, Transpose's or Slice's operand that is at `position` in the view.
/// `position` is along the view's own axes.
Position through_view(const Node& view, Ints operand_shape, const Position& position,
                      std::size_t axes);

/// The offset of the element in an array with these strides along the axes of `position`.
Linear offset_of(const Position& position, Ints strides, std::size_t axes);

/// Rounds towards minus infinity; `b` is positive.
constexpr std::int64_t floor_div(std::int64_t a, std::int64_t b) {
  return (a / b) - (a % b < 0 ? 1 : 0);
}

}  // namespace hotfuse::ir
