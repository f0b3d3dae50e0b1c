// Floor division and its remainder. For floats both rest on an exact fmod, as NumPy's do.
#include <bit>

#include "ir/math/functions.hpp"

namespace hotfuse::ir::math {
namespace {

struct Division {
  Value quotient;
  Value remainder;
};

Division divide_integers(Value a, Value b) {
  // Dividing by 1 in place of the divisors that can trap leaves the remainder that they need.
  const bool has_sign = is_signed(a.dtype());
  const Value divisor = select(has_sign ? (b == 0) | (b == -1) : b == 0, 1, b);
  Value quotient = emit(Op::TruncDiv, {a, divisor});
  Value rest = a - (quotient * divisor);
  if (has_sign) {
    const Value rounded_up = (rest != 0) & ((rest ^ b) < 0);
    quotient = select(b == -1, -a, quotient - convert(rounded_up, a.dtype()));
    rest = select(rounded_up, rest + b, rest);
  }
  return {select(b == 0, 0, quotient), rest};
}

/// A positive float64 as significand * 2^exponent, with an integer significand of 53 bits. The
/// exponent is offset by a constant.
struct Unpacked {
  Value significand;
  Value exponent;
};

Unpacked unpack(Value x) {
  const Format format(x);
  const Value wide = convert(x, DType::Float64);
  const Value subnormal = x.is_float32() ? x.constant(DType::Bool, 0) : x < format.min_normal();
  const Value bits = bits_of(select(subnormal, wide * 0x1p52, wide));
  const Value significand = (bits & Format(wide).fraction_mask()) | std::bit_cast<Bits>(0x1p52);
  return {bitcast(significand, DType::Float64), (bits >> 52) - select(subnormal, bits.like(52), 0)};
}

Value power_of_two(Value exponent) { return bitcast((exponent + 1023) << 52, DType::Float64); }

/// fmod(a, b) for finite a >= b > 0, however large the quotient: a's significand times 2^gap,
/// modulo b's, by repeated squaring. Every step is exact arithmetic on integers held in float64.
Value long_fmod(Value a, Value b) {
  const Unpacked top = unpack(a);
  const Unpacked bottom = unpack(b);
  const Value modulus = bottom.significand;
  const double rounder = Format(modulus).rounder();
  // Residues stay within half the modulus of 0, which keeps each quotient under 2^51.
  const auto reduce = [&](Value x) {
    return residual(x, ((x / modulus) + rounder) - rounder, modulus);
  };
  const auto multiply = [&](Value x, Value y) {
    const Pair product = exact_product(x, y);
    return reduce(reduce(product.high) + product.low);
  };

  const int squarings = a.is_float32() ? 2 : 5;  // Enough to start from 2^70 or less.
  const Value gap = top.exponent - bottom.exponent;
  Value power = reduce(power_of_two(gap >> squarings));
  for (int i = 0; i < squarings; ++i) power = multiply(power, power);
  const Value shifted = top.significand * power_of_two(gap & ((1 << squarings) - 1));
  const Value residue = multiply(power, reduce(shifted));

  const Value positive = select(residue < 0, residue + modulus, residue);
  const Value binade = convert(b, DType::Float64) / (modulus * 0x1p-52);
  return convert((positive * 0x1p-52) * binade, a.dtype());
}

/// Exact, with the sign of `dividend`.
Value fmod(Value dividend, Value divisor) {
  const Value a = fabs(dividend);
  const Value b = fabs(divisor);
  const Format format(a);
  const Value quotient = trunc(a / b);

  // Without FMA, the quotient and each half of the divisor must be short enough to multiply
  // exactly.
  const int low_bits = (format.fraction / 2) + 1;
  const Value high = bitcast(bits_of(b) & (~Bits{0} << low_bits), b.dtype());
  const bool fused = a.arithmetic().has_fma;
  const Value rest =
      fused ? mul_add(-quotient, b, a) : (a - (quotient * high)) - (quotient * (b - high));
  const double limit = fused ? format.integral() : 1 << (low_bits - 2);

  // The division may have rounded up to an integer, and an infinite divisor gave NaN.
  const Value fast = select(a < b, a, select(rest < 0, rest + b, rest));
  const Value huge = (quotient >= limit) & (a < kInfinity) & (b > 0);
  return copysign(rare(huge, long_fmod(a, b), fast), dividend);
}

Division divide_floats(Value a, Value b) {
  const Value rest = fmod(a, b);
  const Value wraps = (rest != 0) & ((b < 0) != (rest < 0));
  const Value truncated = (a - rest) / b;
  const Value estimate = select(wraps, truncated - 1, truncated);
  const Value below = floor(estimate);
  const Value snapped = select(estimate - below > 0.5, below + 1, below);
  return {select(b == 0, a / b, copysign(snapped, a / b)),
          copysign(select(wraps, rest + b, rest), b)};
}

Division divide(Value a, Value b) {
  return is_float(a.dtype()) ? divide_floats(a, b) : divide_integers(a, b);
}

}  // namespace

std::optional<Value> expand_division(Op op, Value a, Value b) {
  // clang-format off
  switch (op) {
    case Op::FloorDiv:  return divide(a, b).quotient;
    case Op::Remainder: return divide(a, b).remainder;
    default:            return std::nullopt;
  }
  // clang-format on
}

}  // namespace hotfuse::ir::math
