// Functions on arrays as graphs, and their values by the scalar reference.
#pragma once

#include <cstring>

#include "../runtime/interpreted.hpp"
#include "frontend/expect.hpp"
#include "frontend/trace.hpp"
#include "ir/simplify.hpp"
#include "ir/verify.hpp"
#include "reference/reference.hpp"

namespace hotfuse {

using detail::Arrays;
using detail::FlatFunction;
using detail::Leaves;

/// The graph of a function that takes no arguments, and captures its arrays.
template <class F>
frontend::Traced traced(const F& function) {
  frontend::Traced result = frontend::trace({}, [&](Leaves) { return tree_leaves(function()); });
  ir::verify(result.graph);
  return result;
}

inline ir::Graph simplified(const frontend::Traced& function) {
  ir::Graph graph = ir::simplify(function.graph);
  ir::verify_simplified(graph);
  return graph;
}

/// The outputs of `graph` by the reference, one after another.
inline Doubles reference_values(const ir::Graph& graph, Leaves arrays) {
  std::vector<reference::Values> inputs;
  for (const Array& x : arrays) {
    const std::size_t item = itemsize(x.dtype());
    std::vector<std::byte> bytes(static_cast<std::size_t>(x.size()) * item);
    x.copy_to(bytes);
    reference::Values& values = inputs.emplace_back(static_cast<std::size_t>(x.size()));
    for (std::size_t i = 0; i < values.size(); ++i) std::memcpy(&values[i], &bytes[i * item], item);
  }
  Doubles all;
  std::size_t next = 0;
  for (const reference::Values& output : reference::run(graph, inputs)) {
    const DType dtype = graph[graph.outputs()[next++]].dtype;
    for (const Bits bits : output) all.push_back(bits_to_double(dtype, bits));
  }
  return all;
}

template <class F>
Doubles reference_values(const F& function) {
  const frontend::Traced graph = traced(function);
  return reference_values(graph.graph, graph.captured);
}

/// Whether `function()` gives `expected` as it is traced, once simplified, and through the engine.
template <class F>
AssertionResult gives(const F& function, const Doubles& expected, double tolerance = 1e-12) {
  const frontend::Traced graph = traced(function);
  const auto close = [&](const Doubles& values) {
    return near(asarray(values), expected, tolerance, tolerance);
  };
  if (auto result = close(reference_values(graph.graph, graph.captured)); !result) {
    return result << " as traced";
  }
  if (auto result = close(reference_values(simplified(graph), graph.captured)); !result) {
    return result << " once simplified";
  }
  const auto run = [&] {
    Doubles values;
    for (const Array& x : tree_leaves(jit(function)())) {
      for (const double value : x.to_vector<double>()) values.push_back(value);
    }
    return values;
  };
  const Doubles compiled = run();
  if (auto result = close(compiled); !result || options().device != "cpu")
    return result << " through the engine";
  const runtime::Interpreted interpreted;
  return near(asarray(run()), compiled, 0, 0) << " interpreted, against compiled code";
}

inline Array doubles(const Doubles& values, const std::optional<Shape>& shape = {}) {
  return asarray(values, shape.value_or(values.size()));
}

/// Values in (-1, 1) with no pattern, made without a kernel.
inline Array wavy(const Shape& shape, double seed) {
  Doubles values(static_cast<std::size_t>(ir::element_count(shape)));
  for (double& value : values) {
    seed += 1.7;
    value = std::sin(seed * seed);
  }
  return doubles(values, shape);
}

}  // namespace hotfuse
