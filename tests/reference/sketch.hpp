// Shorthands for writing a graph by hand.
#pragma once

#include "ir/expr.hpp"
#include "ir/plan.hpp"

namespace hotfuse::reference {

/// A graph, and how its inputs are held. Its Exprs point into it, so it stays where it is.
struct Sketch {
  ir::Graph graph;
  std::vector<ir::InputLayout> layouts;

  ir::Expr input(const ir::IntVector& shape, const ir::InputLayout& layout = {},
                 DType dtype = DType::Float32) {
    layouts.push_back(layout);
    return {graph, graph.add_input(dtype, shape)};
  }
  void output(std::initializer_list<ir::Expr> results) {
    for (const ir::Expr result : results) graph.add_output(result.id());
  }
};

inline ir::Expr like(ir::Expr x, ir::Expr other) {
  return x.apply(ir::Op::Broadcast, other.shape());
}
inline ir::Expr reshaped(ir::Expr x, const ir::IntVector& shape) {
  return x.apply(ir::Op::Reshape, shape);
}
inline ir::Expr transposed(ir::Expr x) { return x.apply(ir::Op::Transpose, ir::IntVector{1, 0}); }
/// `ranges` holds a start, a step and a count for each axis.
inline ir::Expr sliced(ir::Expr x, const ir::IntVector& ranges) {
  return x.apply(ir::Op::Slice, ranges);
}
inline ir::Expr summed(ir::Expr x, const ir::IntVector& axes) {
  return x.apply(ir::Op::ReduceSum, axes);
}

}  // namespace hotfuse::reference
