// What a graph means: each node computed whole, an element at a time, with plain C++ and libm.
// It shares nothing with the simplifier, fusion, the math expansions or code generation.
#pragma once

#include <vector>

#include "ir/graph.hpp"

namespace hotfuse::reference {

/// An array's elements, in row-major order.
using Values = std::vector<Bits>;

/// Float reductions and products are taken in long double, and rounded once.
Values compute(const ir::Graph& graph, ir::NodeId id, std::span<const Values> earlier);

/// The outputs.
std::vector<Values> run(const ir::Graph& graph, std::span<const Values> inputs);

/// Calls `visit` with the offset of each element of an array with these strides, in order.
void each_offset(ir::Ints shape, ir::Ints strides, std::int64_t base,
                 const std::function<void(std::int64_t)>& visit);

}  // namespace hotfuse::reference
