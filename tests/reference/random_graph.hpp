// Seeded random graphs, with their inputs and what their outputs must be.
#pragma once

#include <string>

#include "ir/plan.hpp"
#include "reference/reference.hpp"

namespace hotfuse::reference {

struct Expected {
  Values values;
  /// How far an element may be off. At 0 every bit must match, NaN payloads apart.
  double tolerance = 0;
  bool any_zero = false;  ///< Whether the sign of a zero is open.
};

struct Case {
  ir::Graph graph;
  std::vector<Values> inputs;
  std::vector<ir::InputLayout> layouts;
  std::vector<Expected> outputs;
};

enum class Flavour : std::uint8_t {
  Any,     ///< All ops and dtypes, special values, and sizes from empty to large.
  Smooth,  ///< Small float64 graphs that can be differentiated where their inputs are.
  Loops,   ///< As Any, but smaller, and with loops, lanes, gathers and scatters.
};

Case random_case(std::uint64_t seed, Flavour flavour = Flavour::Any);

/// Empty if `actual` is as expected, and else where it first is not.
std::string difference(DType dtype, const Values& actual, const Expected& expected);

/// The nodes and layouts, for a failure's message.
std::string describe(const Case& test);

}  // namespace hotfuse::reference
