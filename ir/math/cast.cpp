#include "ir/math/cast.hpp"

#include <cmath>

#include "ir/math/precise.hpp"

namespace hotfuse::ir::math {
namespace {

// From the exponent bias of float16 to that of float32, in float32's exponent field.
constexpr Bits kRebias = Bits{127 - 15} << 23;
constexpr Bits kFloat16Infinity = 0x7c00;

Value widen_float16(Value stored) {
  if (stored.arithmetic().has_float16) {
    return convert(bitcast(stored, DType::Float16), DType::Float32);
  }
  const Value word = convert(stored, DType::Int32);
  const Value magnitude = word & 0x7fff;
  const Value rebias = select(magnitude >= kFloat16Infinity, word.like(2 * kRebias), kRebias);
  const Value normal = bitcast((magnitude << 13) + rebias, DType::Float32);
  const Value subnormal = convert(magnitude, DType::Float32) * 0x1p-24;
  return copysign(select(magnitude < 0x400, subnormal, normal),
                  bitcast(word << 16, DType::Float32));
}

/// Adds what makes dropping the low `count` bits round to nearest even.
Value add_rounding(Value word, int count) {
  return word + ((word >> count) & 1) + ((1 << (count - 1)) - 1);
}

Value narrow_to_float16(Value x) {
  if (x.arithmetic().has_float16) return bits_of(convert(x, DType::Float16));
  const Value magnitude = at_most(fabs(x), 0x1p16);
  const Value normal = (add_rounding(bits_of(magnitude), 13) - kRebias) >> 13;
  // Next to 0.5, float32 has the spacing of subnormal float16.
  const Value subnormal = bits_of(magnitude + 0.5) - bits_of(x.like(0.5));
  const Value word = select(is_nan(x), 0x7e00, select(magnitude < 0x1p-14, subnormal, normal));
  return convert(word | ((bits_of(x) >> 16) & 0x8000), DType::UInt16);
}

Element round_to_bfloat16(Value x) {
  constexpr Bits kQuiet = 0x400000;
  const Value word = select(is_nan(x), bits_of(x) | kQuiet, add_rounding(bits_of(x), 16));
  return {convert(word >> 16, DType::UInt16), bitcast(word & 0xffff0000, DType::Float32)};
}

/// A float32 that rounds to `half` as `x` itself does. Where float32 cannot hold `x`, it is the
/// neighbour with an odd last bit, which is never a tie.
Value to_odd_float32(Value x, DType half) {
  // An integer that float32 cannot hold overflows float16 anyway.
  const bool is_long_integer = is_integer(x.dtype()) && x.width() > 16 && half == DType::BFloat16;
  if (x.dtype() != DType::Float64 && !is_long_integer) return convert(x, DType::Float32);
  if (is_integer(x.dtype()) && x.width() == 64) {
    constexpr Bits kTail = 0x7ff;
    const Value magnitude = is_signed(x.dtype()) ? bits_of(emit(Op::Max, {x, -x})) : x;
    x = select(magnitude >= (Bits{1} << 53), (x | ((x & kTail) + kTail)) & ~kTail, x);
  }
  const Value wide = convert(x, DType::Float64);
  const Value nearest = convert(wide, DType::Float32);
  const Value back = convert(nearest, DType::Float64);
  const Value truncated = bits_of(nearest) - convert(fabs(back) > fabs(wide), DType::UInt32);
  return bitcast(truncated | convert(back != wide, DType::UInt32), DType::Float32);
}

Value saturate(Value x, DType to) {
  const int value_bits = (8 * static_cast<int>(itemsize(to))) - (is_signed(to) ? 1 : 0);
  const int precision = Format(x).fraction + 1;
  const double end = std::ldexp(1.0, value_bits);
  const double highest = end - std::ldexp(1.0, value_bits > precision ? value_bits - precision : 0);
  const double lowest = is_signed(to) ? -end : 0;

  // NaN becomes `lowest` here.
  Value result = convert(at_most(select(x > lowest, x, lowest), highest), to);
  if (value_bits > precision) result = select(x >= end, kInfinity, result);
  return is_signed(to) ? select(is_nan(x), 0, result) : result;
}

}  // namespace

Element from_stored(Value stored, DType dtype) {
  if (dtype == DType::Float16) return {stored, widen_float16(stored)};
  if (dtype != DType::BFloat16) return {stored, stored};
  return {stored, bitcast(convert(stored, DType::UInt32) << 16, DType::Float32)};
}

Element cast(Value number, DType to) {
  if (number.dtype() == to) return {number, number};
  if (to == DType::BFloat16) return round_to_bfloat16(to_odd_float32(number, to));
  if (to == DType::Float16) return from_stored(narrow_to_float16(to_odd_float32(number, to)), to);
  if (to == DType::Bool) return from_stored(number != 0, to);
  const bool saturates = is_float(number.dtype()) && is_integer(to);
  return from_stored(saturates ? saturate(number, to) : convert(number, to), to);
}

}  // namespace hotfuse::ir::math
