// The expansion of each op that is not simply a machine op, with the meaning that ir/op.hpp gives
// it. Floats here are float32 or float64: expand.cpp widens the 16-bit ones first.
#pragma once

#include <array>

#include "ir/math/precise.hpp"
#include "ir/math/value.hpp"

namespace hotfuse::ir::math {

// basic.cpp
Value abs(Value x);
Value floor(Value x);
Value ceil(Value x);
Value trunc(Value x);
Value round(Value x);
Value max(Value a, Value b);
Value min(Value a, Value b);
Value less(Value a, Value b);
Value less_equal(Value a, Value b);
Value shift_left(Value x, Value count);
Value shift_right(Value x, Value count);

// division.cpp
Value floor_divide(Value a, Value b);
Value remainder(Value a, Value b);

// exponential.cpp
Value exp(Value x);
Value expm1(Value x);
Value tanh(Value x);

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
Value log(Value x);
Value log1p(Value x);
Value log2(Value x);
Value log10(Value x);

/// For a positive, finite, normal `x`.
Value unchecked_log(Value x);

/// To about 2^-64, for a positive and finite float64.
Pair precise_log(Value x);

// power.cpp
Value pow(Value base, Value exponent);

// trigonometry.cpp
Value sin(Value x);
Value cos(Value x);
Value tan(Value x);
Value atan2(Value y, Value x);

// erf.cpp
Value erf(Value x);
Value erfc(Value x);

struct Expansion {
  Value (*unary)(Value) = nullptr;
  Value (*binary)(Value, Value) = nullptr;
};

/// An op without a row is a machine op for every dtype that it accepts.
inline constexpr std::array<Expansion, kOpCount> kExpansions = [] {
  std::array<Expansion, kOpCount> table{};
  const auto row = [&](Op op) -> Expansion& { return table.at(static_cast<std::size_t>(op)); };
  row(Op::Abs).unary = abs;
  row(Op::Floor).unary = floor;
  row(Op::Ceil).unary = ceil;
  row(Op::Trunc).unary = trunc;
  row(Op::Round).unary = round;
  row(Op::Exp).unary = exp;
  row(Op::Expm1).unary = expm1;
  row(Op::Log).unary = log;
  row(Op::Log1p).unary = log1p;
  row(Op::Log2).unary = log2;
  row(Op::Log10).unary = log10;
  row(Op::Sin).unary = sin;
  row(Op::Cos).unary = cos;
  row(Op::Tan).unary = tan;
  row(Op::Tanh).unary = tanh;
  row(Op::Erf).unary = erf;
  row(Op::Erfc).unary = erfc;
  row(Op::FloorDiv).binary = floor_divide;
  row(Op::Remainder).binary = remainder;
  row(Op::Pow).binary = pow;
  row(Op::Atan2).binary = atan2;
  row(Op::Max).binary = max;
  row(Op::Min).binary = min;
  row(Op::ShiftLeft).binary = shift_left;
  row(Op::ShiftRight).binary = shift_right;
  row(Op::Less).binary = less;
  row(Op::LessEqual).binary = less_equal;
  return table;
}();

}  // namespace hotfuse::ir::math
