// pow, for integers and floats.
#include <algorithm>

#include "ir/math/functions.hpp"

namespace hotfuse::ir::math {
namespace {

Value integer_pow(Value base, Value exponent) {
  constexpr int kCommonBits = 6;
  Value product = base.like(1);
  Value square = base;
  const auto multiply_bits = [&](int first, int end) {
    for (int bit = first; bit < end; ++bit) {
      product = select((exponent & (Bits{1} << bit)) != 0, product * square, product);
      square = square * square;
    }
  };
  multiply_bits(0, kCommonBits);
  const Value fast = product;

  // After this many squarings an odd base is 1 + d with d^2 = 0, and (1 + d)^n is 1 + n*d. An even
  // base vanishes for every exponent that comes this way.
  const int bits = std::max(kCommonBits, (base.width() / 2) - 2);
  multiply_bits(kCommonBits, bits);
  const Value rest = ((exponent >> bits) * (square - 1)) + 1;
  Value slow = select((base & 1) != 0, product * rest, 0);
  if (is_signed(base.dtype())) {
    const Value of_unit = select((exponent & 1) != 0, base, 1);
    slow = select(exponent < 0, select((base == 1) | (base == -1), of_unit, 0), slow);
  }
  return rare(bits_of(exponent) >= (1 << kCommonBits), slow, fast);
}

/// For a positive, finite base. exp multiplies the error of the logarithm by up to 745, so the
/// logarithm needs more than the dtype's precision.
Value positive_pow(Value base, Value exponent) {
  // Past this, the result is 0, 1 or infinite.
  const Value y = at_least(at_most(exponent, 0x1p70), -0x1p70);
  if (base.is_float32()) {
    const Value logarithm = unchecked_log(convert(base, DType::Float64));
    return convert(exp(convert(y, DType::Float64) * logarithm), DType::Float32);
  }
  const Pair logarithm = precise_log(base);
  const Pair product = exact_product(y, logarithm.high);
  return precise_exp({product.high, mul_add(y, logarithm.low, product.low)}).product();
}

Value float_pow(Value x, Value y) {
  const Value base = fabs(x);
  const Value extreme = (base == 0) | (base == kInfinity);
  const Value limit = select((base == 0) == (y < 0), kInfinity, x.like(0));
  const Value magnitude = select(extreme, limit, positive_pow(base, y));

  const Value integral = trunc(y) == y;
  const Value odd = integral & (trunc(y * 0.5) != y * 0.5);
  const Value undefined = is_nan(x) | is_nan(y) | ((x < 0) & ~(integral | extreme));
  const Value result = select(undefined, kNaN, select(odd, copysign(magnitude, x), magnitude));
  return select((y == 0) | (x == 1), 1, result);
}

}  // namespace

std::optional<Value> expand_power(Op op, Value a, Value b) {
  if (op != Op::Pow) return std::nullopt;
  return is_float(a.dtype()) ? float_pow(a, b) : integer_pow(a, b);
}

}  // namespace hotfuse::ir::math
