// Ops that are a machine op for some dtypes or targets, and a few instructions for the others.
#include <cmath>

#include "ir/math/functions.hpp"

namespace hotfuse::ir::math {
namespace {

/// Rounds to even, for a value that is not negative.
Value round_magnitude(Value magnitude) {
  const double integral = Format(magnitude).integral();
  return select(magnitude < integral, (magnitude + integral) - integral, magnitude);
}

Value one_where(Value condition, Value x) { return select(condition, x.like(1), 0); }

/// The value of a float constant, and NaN for anything else.
double known_value(Value x) {
  const std::optional<Bits> bits = x.known();
  return bits ? bits_to_double(x.dtype(), *bits) : kNaN;
}

/// Max or Min of floats. select(beats(a, b), a, b) is one x86 instruction, and right unless `a`
/// is NaN. A constant operand settles which of the two can be.
template <class Beats>
Value float_extreme(Value a, Value b, Beats beats) {
  const Value plain = select(beats(a, b), a, b);
  if (!std::isnan(known_value(a))) return plain;
  const double bound = known_value(b);
  if (std::isnan(bound)) return select(is_nan(a), a, plain);
  // Only zeros can be equal and still differ.
  return select(bound == 0 ? beats(b, a, /*or_equal=*/true) : beats(b, a), b, a);
}

Value abs(Value x) {
  if (is_float(x.dtype())) return fabs(x);
  return is_signed(x.dtype()) ? emit(Op::Max, {x, -x}) : x;
}

Value round(Value x) {
  if (x.arithmetic().has_rounding) return emit(Op::Round, {x});
  return copysign(round_magnitude(fabs(x)), x);
}

Value ceil(Value x) { return x.arithmetic().has_rounding ? emit(Op::Ceil, {x}) : -floor(-x); }

Value max(Value a, Value b) {
  if (!is_float(a.dtype())) return a.dtype() == DType::Bool ? a | b : emit(Op::Max, {a, b});
  return float_extreme(
      a, b, [](Value x, Value y, bool or_equal = false) { return or_equal ? x >= y : x > y; });
}

Value min(Value a, Value b) {
  if (!is_float(a.dtype())) return a.dtype() == DType::Bool ? a & b : emit(Op::Min, {a, b});
  return float_extreme(
      a, b, [](Value x, Value y, bool or_equal = false) { return or_equal ? x <= y : x < y; });
}

Value less(Value a, Value b) { return a.dtype() == DType::Bool ? ~a & b : a < b; }
Value less_equal(Value a, Value b) { return a.dtype() == DType::Bool ? ~a | b : a <= b; }

Value shift_left(Value x, Value count) {
  return select(bits_of(count) < x.width(), x << (count & (x.width() - 1)), 0);
}

Value shift_right(Value x, Value count) {
  const int last = x.width() - 1;
  if (is_unsigned(x.dtype())) return select(count <= last, x >> (count & last), 0);
  return x >> bitcast(binary(Op::Min, bits_of(count), last), x.dtype());
}

}  // namespace

Value trunc(Value x) {
  if (x.arithmetic().has_rounding) return emit(Op::Trunc, {x});
  const Value nearest = round_magnitude(fabs(x));
  return copysign(nearest - one_where(nearest > fabs(x), x), x);
}

Value floor(Value x) {
  if (x.arithmetic().has_rounding) return emit(Op::Floor, {x});
  const Value nearest = round(x);
  return nearest - one_where(nearest > x, x);
}

std::optional<Value> expand_basic(Op op, Value a, Value b) {
  // clang-format off
  switch (op) {
    case Op::Abs:        return abs(a);
    case Op::Floor:      return floor(a);
    case Op::Ceil:       return ceil(a);
    case Op::Trunc:      return trunc(a);
    case Op::Round:      return round(a);
    case Op::Max:        return max(a, b);
    case Op::Min:        return min(a, b);
    case Op::ShiftLeft:  return shift_left(a, b);
    case Op::ShiftRight: return shift_right(a, b);
    case Op::Less:       return less(a, b);
    case Op::LessEqual:  return less_equal(a, b);
    default:             return std::nullopt;
  }
  // clang-format on
}

}  // namespace hotfuse::ir::math
