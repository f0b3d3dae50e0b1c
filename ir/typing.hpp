// The dtype and shape of each op's result, and the errors for operands that do not fit.
#pragma once

#include "ir/graph.hpp"

namespace hotfuse::ir {

struct Typing {
  DType dtype;
  IntVector shape;
};

/// `dtype` is for the ops that state theirs.
Typing infer_type(const Graph& graph, Op op, Nodes operands, Ints attributes,
                  std::optional<DType> dtype);

/// One axis of a Slice or an Update.
struct Range {
  std::int64_t start;
  std::int64_t step;
  std::int64_t count;
};

inline Range range_of(Ints attributes, std::size_t axis) {
  return {attributes[3 * axis], attributes[(3 * axis) + 1], attributes[(3 * axis) + 2]};
}

/// The attributes of a Slice that takes `range` of one axis of `shape`, and all of the others.
IntVector slice_attributes(Ints shape, std::size_t axis, Range range);

}  // namespace hotfuse::ir
