#include "ir/math/precise.hpp"

namespace hotfuse::ir::math {
namespace {

/// Veltkamp's split, into parts short enough that their products are exact.
Pair halves(Value x) {
  const Value scaled = x * (x.is_float32() ? 0x1p12 + 1 : 0x1p27 + 1);
  const Value high = scaled - (scaled - x);
  return {high, x - high};
}

}  // namespace

Value polynomial(Value x, const Series& coefficients) {
  const std::span<const double> terms = coefficients.of(x);
  Value sum = x.like(terms.back());
  for (std::size_t i = terms.size() - 1; i-- > 0;) sum = mul_add(sum, x, terms[i]);
  return sum;
}

Pair ordered_sum(Value large, Value small) {
  const Value sum = large + small;
  return {sum, (large - sum) + small};
}

Pair exact_sum(Value a, Value b) {
  const Value sum = a + b;
  const Value from_b = sum - a;
  return {sum, (a - (sum - from_b)) + (b - from_b)};
}

Pair exact_product(Value a, Value b) {
  const Value product = a * b;
  if (a.arithmetic().has_fma) return {product, mul_add(a, b, -product)};
  const Pair x = halves(a);
  const Pair y = halves(b);
  return {product,
          ((x.high * y.high) - product) + (x.high * y.low) + (x.low * y.high) + (x.low * y.low)};
}

Value residual(Value c, Value a, Value b) {
  if (a.arithmetic().has_fma) return mul_add(-a, b, c);
  const Pair product = exact_product(a, b);
  return (c - product.high) - product.low;
}

}  // namespace hotfuse::ir::math
