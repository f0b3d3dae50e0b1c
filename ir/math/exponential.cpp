// exp, expm1 and tanh. Each takes a multiple of ln(2) out of its argument, builds that power of
// two from bits, and approximates what is left.
#include <numbers>

#include "ir/math/constants.hpp"
#include "ir/math/functions.hpp"

namespace hotfuse::ir::math {
namespace {

/// The integer n nearest to x / (step * ln 2), and 2^(n + offset).
struct Multiple {
  Value count;
  Value power;
};

Multiple nearest_multiple(Value x, double step, int offset = 0) {
  const Format format(x);
  const double rounder = format.rounder() + format.bias + offset;
  const Value shifted = mul_add(x, std::numbers::log2e / step, rounder);
  return {shifted - rounder, bitcast(bits_of(shifted) << format.fraction, x.dtype())};
}

/// x - count * step * ln 2, rounded once. Both parts of ln 2 are positive, so -0 stays -0.
Value reduce(Value x, Value count, double step) {
  const std::span<const double> ln2 = kLn2.of(x);
  return mul_add(count, -step * ln2[1], mul_add(count, -step * ln2[0], x));
}

/// `reduce`, for a function that flattens faster than the error of a rounded ln 2 grows.
Value reduce_roughly(Value x, Value count, double step) {
  if (!x.arithmetic().has_fma) return reduce(x, count, step);
  return mul_add(count, -step * std::numbers::ln2, x);
}

Value small_expm1(Value r) { return mul_add(r * r, polynomial(r, kExpm1), r); }

/// exp takes out multiples of 2 ln 2, so that one normal scale, squared, spans every result.
constexpr double kExpStep = 2;

double overflow_bound(Value x) { return x.is_float32() ? 89 : 710; }
double underflow_bound(Value x) { return x.is_float32() ? -104 : -745.2; }

/// The argument whose scale has the bits of 0. It stands in for all whose result is 0, so that no
/// multiplication underflows, which is slow on some processors.
double vanishing_argument(Value x) { return -Format(x).bias * kExpStep * std::numbers::ln2; }

Value expm1(Value x) {
  const Value clamped = at_least(at_most(x, overflow_bound(x)), -40);
  // Half the power of two, since the whole may overflow where the result does not.
  const auto [count, half] = nearest_multiple(clamped, 1, -1);
  const Value small = small_expm1(reduce(clamped, count, 1));
  return select(fabs(x) < 0x1p-54, x, mul_add(half, small, half - 0.5) * 2);
}

Value tanh(Value x) {
  // From here on, adding 1 to the power changes nothing, and so the quotient is exactly 1 or -1.
  const double limit = x.is_float32() ? 9.5 : 19.5;
  x = at_least(at_most(x, limit), -limit);
  const auto [count, power] = nearest_multiple(x, 0.5);
  const Value r = reduce_roughly(x, count, 0.5);
  const Value z = r * r;
  const Value t = r * mul_add(polynomial(z, kTanh), z, 1);
  // The addition formula, with tanh(x - r) = (power - 1) / (power + 1). Negating 1 - power keeps
  // the sign of a zero.
  const Value below = -(1 - power);
  const Value above = 1 + power;
  return mul_add(above, t, below) / mul_add(below, t, above);
}

}  // namespace

Value exp(Value x) {
  x = select(x < underflow_bound(x), vanishing_argument(x), at_most(x, overflow_bound(x)));
  const auto [count, scale] = nearest_multiple(x, kExpStep);
  const Value r = reduce(x, count, kExpStep);
  const Value tail = mul_add(polynomial(r, kExp), r, 0.5);
  // Without FMA the two forms cost the same, and sigmoid needs the accuracy of the second.
  const Value factor =
      x.arithmetic().has_fma ? mul_add(mul_add(tail, r, 1), r, 1) : mul_add(r * r, tail, r) + 1;
  return Scaled{factor, scale}.product();
}

Scaled precise_exp(Pair x) {
  const Value sum = x.high + x.low;
  const Value vanishes = sum < underflow_bound(sum);
  const Value overflows = sum > overflow_bound(sum);
  const Value high =
      select(vanishes, vanishing_argument(sum), select(overflows, overflow_bound(sum), x.high));
  const Value low = select(vanishes | overflows, 0, x.low);

  const auto [count, scale] = nearest_multiple(high + low, kExpStep);
  const std::span<const double> ln2 = kLn2.of(sum);
  const auto [r, r_error] =
      exact_sum(mul_add(count, -kExpStep * ln2[0], high), mul_add(count, -kExpStep * ln2[1], low));
  const Pair square = exact_product(r, r);
  const Pair linear = ordered_sum(r.like(1), r);
  const Pair quadratic = ordered_sum(linear.high, square.high * 0.5);
  const Value errors =
      mul_add(r_error, quadratic.high, mul_add(square.low, 0.5, linear.low + quadratic.low));
  return {quadratic.high + mul_add(square.high * r, polynomial(r, kExp), errors), scale};
}

Value negative_expm1(Value x) {
  const auto [count, power] = nearest_multiple(x, 1);
  return mul_add(power, small_expm1(reduce_roughly(x, count, 1)), power - 1);
}

std::optional<Value> expand_exponential(Op op, Value a, Value /*b*/) {
  // clang-format off
  switch (op) {
    case Op::Exp:   return exp(a);
    case Op::Expm1: return expm1(a);
    case Op::Tanh:  return tanh(a);
    default:        return std::nullopt;
  }
  // clang-format on
}

}  // namespace hotfuse::ir::math
