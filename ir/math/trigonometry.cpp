// sin, cos, tan and atan2. The first three share all but their last few instructions, so a
// function and its derivative cost little more than one.
#include <numbers>

#include "ir/math/angle.hpp"
#include "ir/math/constants.hpp"
#include "ir/math/functions.hpp"

namespace hotfuse::ir::math {
namespace {

/// sin(x) and cos(x) up to their signs, and the quadrant of |x|.
struct Circle {
  Value sine;
  Value cosine;
  Value quadrant;
};

Circle on_circle(Value x) {
  const auto [quadrant, r] = reduce_angle(fabs(x));
  const Value z = r * r;
  const Value sine = mul_add(r * z, polynomial(z, kSin), r);
  const Value cosine = mul_add(mul_add(polynomial(z, kCos), z, -0.5), z, 1);
  const Value odd = (quadrant & 1) != 0;
  return {select(odd, cosine, sine), select(odd, sine, cosine), quadrant};
}

/// `x`, negated where the top bit of `word` is set.
Value flip_sign(Value x, Value word) {
  return bitcast(bits_of(x) ^ (word & (Bits{1} << (x.width() - 1))), x.dtype());
}

Value sin(Value x) {
  const Circle point = on_circle(x);
  return flip_sign(point.sine, (point.quadrant << (x.width() - 2)) ^ bits_of(x));
}

Value cos(Value x) {
  const Circle point = on_circle(x);
  return flip_sign(point.cosine, (point.quadrant + 1) << (x.width() - 2));
}

Value tan(Value x) {
  const Circle point = on_circle(x);
  return flip_sign(point.sine / point.cosine, (point.quadrant << (x.width() - 1)) ^ bits_of(x));
}

Value atan2(Value y, Value x) {
  constexpr double kPi = std::numbers::pi;
  const Value rise = fabs(y);
  const Value run = fabs(x);
  const Value steep = rise > run;
  const Value t = select(steep, run, rise) / select(steep, rise, run);
  const Value z = t * t;
  Value angle = mul_add(t * z, polynomial(z, kAtan), t);
  // Two zeros or two infinities have no quotient.
  angle = select(rise == run, select(run == 0, run, kPi / 4), angle);
  angle = select(steep, (kPi / 2) - angle, angle);
  return copysign(select(copysign(x.like(1), x) < 0, kPi - angle, angle), y);
}

}  // namespace

std::optional<Value> expand_trigonometry(Op op, Value a, Value b) {
  // clang-format off
  switch (op) {
    case Op::Sin:   return sin(a);
    case Op::Cos:   return cos(a);
    case Op::Tan:   return tan(a);
    case Op::Atan2: return atan2(a, b);
    default:        return std::nullopt;
  }
  // clang-format on
}

}  // namespace hotfuse::ir::math
