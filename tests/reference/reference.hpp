// What a graph means: each node computed whole, an element at a time, with plain C++ and libm.
// It shares nothing with the simplifier, fusion, the math expansions or code generation.
#pragma once

#include <string>
#include <vector>

#include "ir/graph.hpp"

namespace hotfuse::reference {

/// An array's elements, in row-major order.
using Values = std::vector<Bits>;

/// The outputs. Float reductions and products are taken in long double, and rounded once.
std::vector<Values> run(const ir::Graph& graph, std::span<const Values> inputs);

struct Expected {
  Values values;
  /// How far any element may be off. At 0 every bit must match, NaN payloads apart.
  double tolerance = 0;
  /// If it is not empty, it says that of each element instead. See reference/element.hpp.
  std::vector<double> slacks;
};

/// The outputs, each element with the slack that the engine's liberties give it.
std::vector<Expected> expect(const ir::Graph& graph, std::span<const Values> inputs);

/// Empty if `actual` is as expected, and else where it first is not.
std::string difference(DType dtype, const Values& actual, const Expected& expected);

/// Calls `visit` with the offset of each element of an array with these strides, in order.
template <class Visit>
void each_offset(ir::Ints shape, ir::Ints strides, std::int64_t base, const Visit& visit) {
  ir::IntVector at(shape.size());
  for (std::int64_t left = ir::element_count(shape); left > 0; --left) {
    visit(base);
    for (std::size_t axis = shape.size(); axis-- > 0;) {
      base += strides[axis];
      if (++at[axis] < shape[axis]) break;
      base -= strides[axis] * std::exchange(at[axis], 0);
    }
  }
}

}  // namespace hotfuse::reference
