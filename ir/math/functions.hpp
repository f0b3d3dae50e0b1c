// The expansion of each op that is not simply a machine op, with the meaning that ir/op.hpp gives
// it. Floats here are float32 or float64: expand.cpp widens the 16-bit ones first.
#pragma once

#include <array>
#include <optional>

#include "ir/math/precise.hpp"
#include "ir/math/value.hpp"

namespace hotfuse::ir::math {

// Each source expands a family of ops, and gives nothing for any other. An op of one operand
// ignores `b`.
std::optional<Value> expand_basic(Op op, Value a, Value b);
std::optional<Value> expand_division(Op op, Value a, Value b);
std::optional<Value> expand_erf(Op op, Value a, Value b);
std::optional<Value> expand_exponential(Op op, Value a, Value b);
std::optional<Value> expand_logarithm(Op op, Value a, Value b);
std::optional<Value> expand_power(Op op, Value a, Value b);
std::optional<Value> expand_trigonometry(Op op, Value a, Value b);

/// An op in none of these is a machine op for every dtype that it accepts.
inline constexpr std::array kFamilies{expand_basic,       expand_division,  expand_erf,
                                      expand_exponential, expand_logarithm, expand_power,
                                      expand_trigonometry};

// The rest is what one family takes from another.

// basic.cpp
Value floor(Value x);
Value trunc(Value x);

// exponential.cpp
Value exp(Value x);

/// expm1, for x from -80 to 0. A zero may lose its sign.
Value negative_expm1(Value x);

/// factor * scale^2. The scale is a power of two, applied twice so that it can reach subnormals.
struct Scaled {
  Value factor;
  Value scale;

  [[nodiscard]] Value product() const { return (factor * scale) * scale; }
};

/// exp(x.high + x.low), with little more error than the rounding of its factor.
Scaled precise_exp(Pair x);

// logarithm.cpp

/// For a positive, finite, normal `x`.
Value unchecked_log(Value x);

/// To about 2^-64, for a positive and finite float64.
Pair precise_log(Value x);

}  // namespace hotfuse::ir::math
