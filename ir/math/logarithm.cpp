// Logarithms. Each splits its argument into 2^exponent * (1 + fraction), with the second factor
// between sqrt(1/2) and sqrt(2).
#include <bit>
#include <numbers>

#include "ir/math/constants.hpp"
#include "ir/math/functions.hpp"

namespace hotfuse::ir::math {
namespace {

struct Split {
  Value exponent;
  Value fraction;
};

/// The bits of `x`, less those of sqrt(1/2). The exponent field then holds the signed exponent.
Value offset_bits(Value x) {
  return bits_of(x) - bits_from_double(x.dtype(), std::numbers::sqrt2 / 2);
}

Value exponent_field(Value offset, Format format) { return offset & ~format.fraction_mask(); }

/// The signed number in the exponent field of `offset`, as a float like `x`.
Value exponent_value(Value offset, Value x) {
  if (x.is_float32()) return convert(bitcast(offset, DType::Int32) >> 23, DType::Float32);
  // Before AVX-512, x86 has neither an arithmetic shift nor a conversion for int64 vectors.
  constexpr double kZero = 0x1p52 + 2048;
  return bitcast((offset >> 52) ^ std::bit_cast<Bits>(kZero), DType::Float64) - kZero;
}

Split split_normal(Value x) {
  const Value offset = offset_bits(x);
  const Value significand = bitcast(bits_of(x) - exponent_field(offset, Format(x)), x.dtype());
  return {exponent_value(offset, x), significand - 1};
}

Split split_positive(Value x) {
  const Format format(x);
  const Value subnormal = x < format.min_normal();
  const auto [exponent, fraction] = split_normal(select(subnormal, x * format.integral(), x));
  return {select(subnormal, exponent - format.fraction, exponent), fraction};
}

/// log(1 + f), for the fraction of a Split.
Value log_fraction(Value f) {
  // Nothing squares f, which would underflow for the log1p(exp(-x)) of an ordinary x.
  if (f.is_float32()) return f * mul_add(polynomial(f, kLog1p), f, 1);
  // This is 2 atanh(s). Writing its first term as f - s*f keeps the error of s out of it.
  const Value s = f / (f + 2);
  const Value z = s * s;
  return mul_add(-s, mul_add(-z, polynomial(z, kAtanh), f), f);
}

/// The logarithm of what is not both positive and finite.
Value log_of_special(Value x) { return select(x == 0, -kInfinity, select(x > 0, x, kNaN)); }

Value natural(Split x) { return mul_add(x.exponent, std::numbers::ln2, log_fraction(x.fraction)); }

Value base2(Split x) { return mul_add(log_fraction(x.fraction), std::numbers::log2e, x.exponent); }

Value base10(Split x) {
  // The small terms are added first, so that powers of ten come out exact.
  const std::span<const double> log10_of_2 = kLog10Of2.of(x.exponent);
  const Value small =
      mul_add(log_fraction(x.fraction), std::numbers::log10e, x.exponent * log10_of_2[1]);
  return mul_add(x.exponent, log10_of_2[0], small);
}

Value logarithm(Value x, Value (*combine)(Split)) {
  const Value finite = x < kInfinity;
  const Value slow = select((x > 0) & finite, combine(split_positive(x)), log_of_special(x));
  return rare(~((x >= Format(x).min_normal()) & finite), slow, combine(split_normal(x)));
}

Value log1p(Value x) {
  // The rounded sum only picks the exponent. The fraction is x/2^e - (1 - 1/2^e), which keeps the
  // low bits of x. 4/2^e is used because 1/2^e can be subnormal.
  const Value sum = x + 1;
  const Value field = exponent_field(offset_bits(sum), Format(x));
  const Value scaled = bitcast(bits_of(x) - field, x.dtype());
  const Value four_over = bitcast(bits_from_double(x.dtype(), 4) - field, x.dtype());
  const Value fraction = scaled - mul_add(four_over, -0.25, 1);
  // A negated exponent times -ln(2) is -0 where the exponent is 0, which keeps the sign of a zero.
  const Value fast = mul_add(exponent_value(-field, x), -std::numbers::ln2, log_fraction(fraction));
  return rare(~((sum > 0) & (sum < kInfinity)), log_of_special(sum), fast);
}

}  // namespace

Value unchecked_log(Value x) { return natural(split_normal(x)); }

Pair precise_log(Value x) {
  const auto [exponent, f] = split_positive(x);
  // log(1 + f) = 2s + 2s^3/3 + ..., with s = f / (2 + f). The first two terms need pairs.
  const Pair divisor = ordered_sum(f.like(2), f);
  const Value s = f / divisor.high;
  const Value s_error = mul_add(-s, divisor.low, residual(f, s, divisor.high)) / divisor.high;
  const Pair square = exact_product(s, s);
  const Value z = square.high;
  const Pair cube = exact_product(z, s);
  constexpr double kTwoThirds = 2.0 / 3;
  constexpr double kTwoThirdsError = 0x1p-53 / 3;
  const Pair second = exact_product(cube.high, f.like(kTwoThirds));

  Value low = mul_add(mul_add(square.low, s, cube.low), kTwoThirds, second.low);
  low = mul_add(s_error * 2, mul_add(z, z + 1, 1), low);
  low = mul_add(cube.high, mul_add(z, polynomial(z, kAtanhTail), kTwoThirdsError), low);

  const std::span<const double> ln2 = kLn2.of(x);
  const Pair series = ordered_sum(s * 2, second.high);
  const Pair total = ordered_sum(exponent * ln2[0], series.high);
  return ordered_sum(total.high, mul_add(exponent, ln2[1], total.low + series.low) + low);
}

std::optional<Value> expand_logarithm(Op op, Value a, Value /*b*/) {
  // clang-format off
  switch (op) {
    case Op::Log:   return logarithm(a, natural);
    case Op::Log2:  return logarithm(a, base2);
    case Op::Log10: return logarithm(a, base10);
    case Op::Log1p: return log1p(a);
    default:        return std::nullopt;
  }
  // clang-format on
}

}  // namespace hotfuse::ir::math
