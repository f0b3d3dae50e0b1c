// The error function and its complement.
#include "ir/math/constants.hpp"
#include "ir/math/functions.hpp"

namespace hotfuse::ir::math {
namespace {

Value erf(Value x) {
  const Value a = at_most(fabs(x), x.is_float32() ? 4 : 6);
  // expm1 keeps small results precise and damps the polynomial's error in large ones, so one
  // formula serves throughout.
  return copysign(negative_expm1(mul_add(-a, polynomial(a, kErf), -a)), x);
}

Value erfc(Value x) {
  const Value a = at_most(fabs(x), x.is_float32() ? 10.25 : 27.5);
  const Value t = a / (a + 4);
  // The rounding error of a^2 would be hundreds of ULP in the result.
  const Pair square = exact_product(a, a);
  Scaled tail = precise_exp({-square.high, -square.low});
  const Value leading = tail.factor / mul_add(a, 2, 1);
  tail.factor = mul_add(leading, t * polynomial(t - 0.5, kErfc), leading);
  return select(x < 0, 2 - tail.product(), tail.product());
}

}  // namespace

std::optional<Value> expand_erf(Op op, Value a, Value /*b*/) {
  // clang-format off
  switch (op) {
    case Op::Erf:  return erf(a);
    case Op::Erfc: return erfc(a);
    default:       return std::nullopt;
  }
  // clang-format on
}

}  // namespace hotfuse::ir::math
