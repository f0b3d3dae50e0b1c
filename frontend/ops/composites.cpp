// The elementwise functions that are made of others. The forms avoid cancellation and early
// overflow. Where differentiating a form would meet a kink or an infinity, it has a rule.
#include <limits>
#include <numbers>

#include "frontend/ops/promotion.hpp"
#include "frontend/tracer.hpp"
#include "hotfuse/elementwise.hpp"
#include "support/error.hpp"

namespace hotfuse {
namespace {

using frontend::convert;
using frontend::Type;
using Unary = Array (*)(const Array&);
using Binary = Array (*)(const Array&, const Array&);

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Past this, x*x + 1 is x*x in any dtype.
constexpr double kHuge = 0x1p28;

/// `form` on x as a float32 or float64 array, rounded to the type of the result.
template <class Form>
Array of_float(std::string_view operation, const Array& x, const Form& form) {
  const Type type = frontend::floating(frontend::promote(operation, {x}));
  return fused([&] {
    return convert(operation, form(convert(operation, x, {frontend::working(type.dtype)})), type);
  });
}

/// As `of_float`, with the derivative `rule(x, tangent)`.
Array with_rule(std::string_view operation, const Array& x, Unary form, Binary rule) {
  return of_float(operation, x, custom_jvp(form, rule));
}

Array of_floats(std::string_view operation, const Array& x1, const Array& x2, bool widen,
                Binary form) {
  const Type type = frontend::floating(frontend::promote(operation, {x1, x2}));
  frontend::broadcast_shapes(operation, std::array{x1, x2});
  const Type inner{widen ? frontend::working(type.dtype) : type.dtype};
  return fused([&] {
    return convert(operation, form(convert(operation, x1, inner), convert(operation, x2, inner)),
                   type);
  });
}

Array test(std::string_view operation, const Array& x, Unary form) {
  const Type type = frontend::floating(frontend::promote(operation, {x}));
  return fused([&] {
    return convert(operation, form(convert(operation, x, {type.dtype})), {bool_, type.weak});
  });
}

Array bitcast(const Array& x, DType dtype) {
  return frontend::primitive(ir::Op::Bitcast, {x}, {}, dtype);
}

Array sign_bit(const Array& x) {
  const Array bits = bitcast(x, unsigned_like(x.dtype()));
  return (bits >> ((8 * itemsize(x.dtype())) - 1)) != 0;
}

/// Where exp(x) is about to overflow, although half of it need not.
Array near_overflow(const Array& x) { return x > (x.dtype() == float32 ? 88 : 709); }

Array sinh_form(const Array& x) {
  const Array size = abs(x);
  const Array large = near_overflow(size);
  const Array t = expm1(where(large, size * 0.5, size));
  return copysign(where(large, 0.5 * t * t, 0.5 * (t + (t / (t + 1)))), x);
}

Array cosh_form(const Array& x) {
  const Array size = abs(x);
  const Array large = near_overflow(size);
  const Array e = exp(where(large, size * 0.5, size));
  return where(large, 0.5 * e * e, (0.5 * e) + (0.5 / e));
}

Array asinh_form(const Array& x) {
  const Array size = abs(x);
  const Array huge = size > kHuge;
  // For a huge x it is log(2x), through the same log1p.
  const Array excess = where(huge, -1, size * size / (1 + sqrt(1 + (size * size))));
  const Array logarithm = log1p(size + excess);
  return copysign(where(huge, logarithm + std::numbers::ln2, logarithm), x);
}

Array acosh_form(const Array& x) {
  const Array t = x - 1;
  const Array huge = x > kHuge;
  const Array logarithm = log1p(t + where(huge, 0, sqrt(t * (t + 2))));
  return where(x < 1, std::numeric_limits<double>::quiet_NaN(),
               where(huge, logarithm + std::numbers::ln2, logarithm));
}

Array atanh_form(const Array& x) { return copysign(0.5 * log1p(2 * abs(x) / (1 - abs(x))), x); }

Array one_minus_square(const Array& x) { return (1 - x) * (1 + x); }

Array hypot_form(const Array& x, const Array& y) {
  // A power of two scales the squares into range and rounds nothing.
  const bool single = x.dtype() == float32;
  const double edge = single ? 0x1p40 : 0x1p400;
  const double factor = single ? 0x1p90 : 0x1p700;
  const Array size = maximum(abs(x), abs(y));
  const auto choose = [&](double if_large, double if_small) {
    return where(size > edge, if_large, where(size < 1 / edge, if_small, ones({}, x.dtype())));
  };
  const Array scale = choose(1 / factor, factor);
  const Array length = sqrt(square(x * scale) + square(y * scale)) * choose(factor, 1 / factor);
  return where(isinf(x) || isinf(y), kInfinity, length);
}

Array hypot_rule(const Array& x, const Array& y, const Array& dx, const Array& dy) {
  const Array length = hypot(x, y);
  const Array divisor = where(length == 0, 1, length);
  return (x / divisor * dx) + (y / divisor * dy);
}

// Choosing by `where` makes each side a smooth function, so derivatives are right where x == y.
Array logaddexp_form(const Array& x, const Array& y) {
  const Array high = where(x >= y, x, y);
  const Array low = where(x >= y, y, x);
  return high + log1p(exp(where(isinf(high) && high == low, 0, low - high)));
}

Array nextafter_form(const Array& x, const Array& y) {
  const DType integer = unsigned_like(x.dtype());
  const Array bits = bitcast(x, integer);
  const Array stepped = bitcast(where((x < y) == (x > 0), bits + 1, bits - 1), x.dtype());
  const Array from_zero = copysign(frontend::constant(x.dtype(), 1), y);
  const Array next = where(x == y, y, where(x == 0, from_zero, stepped));
  return stop_gradient(where(isnan(x) || isnan(y), x + y, next));
}

}  // namespace

Array sign(const Array& x) {
  const Type type = frontend::promote("sign", {x});
  if (type.dtype == bool_) fail(ErrorKind::Type, "sign: not defined for {}", frontend::describe(x));
  return fused([&] {
    if (is_unsigned(type.dtype)) return minimum(x, 1);
    if (is_signed(type.dtype)) return clip(x, -1, 1);
    // The magnitude of what is neither positive nor negative is 0 or NaN.
    const Array value = stop_gradient(x);
    return where(value > 0, 1, where(value < 0, -1, abs(value)));
  });
}

Array reciprocal(const Array& x) {
  return of_float("reciprocal", x, Unary{[](const Array& v) { return 1 / v; }});
}

Array clip(const Array& x, const std::optional<Array>& min, const std::optional<Array>& max) {
  const std::array operands{x, min.value_or(x), max.value_or(x)};
  frontend::broadcast_shapes("clip", operands);
  const Type type = frontend::promote("clip", operands);
  return fused([&] {
    Array clipped = convert("clip", x, type);
    if (min) clipped = maximum(clipped, convert("clip", *min, type));
    if (max) clipped = minimum(clipped, convert("clip", *max, type));
    return clipped;
  });
}

Array isnan(const Array& x) {
  return test("isnan", x, [](const Array& v) { return not_equal(v, v); });
}

Array isinf(const Array& x) {
  return test("isinf", x, [](const Array& v) { return abs(v) == kInfinity; });
}

Array isfinite(const Array& x) {
  return test("isfinite", x, [](const Array& v) { return abs(v) < kInfinity; });
}

Array signbit(const Array& x) { return test("signbit", x, sign_bit); }

Array sinh(const Array& x) {
  return with_rule("sinh", x, sinh_form,
                   [](const Array& v, const Array& dv) { return cosh(v) * dv; });
}

Array cosh(const Array& x) {
  return with_rule("cosh", x, cosh_form,
                   [](const Array& v, const Array& dv) { return sinh(v) * dv; });
}

Array asin(const Array& x) {
  return with_rule(
      "asin", x, [](const Array& v) { return atan2(v, sqrt(one_minus_square(v))); },
      [](const Array& v, const Array& dv) { return dv / sqrt(one_minus_square(v)); });
}

Array acos(const Array& x) {
  return with_rule(
      "acos", x, [](const Array& v) { return atan2(sqrt(one_minus_square(v)), v); },
      [](const Array& v, const Array& dv) { return -dv / sqrt(one_minus_square(v)); });
}

Array atan(const Array& x) {
  return with_rule(
      "atan", x, [](const Array& v) { return atan2(v, 1); },
      [](const Array& v, const Array& dv) { return dv / (1 + (v * v)); });
}

Array asinh(const Array& x) {
  return with_rule("asinh", x, asinh_form,
                   [](const Array& v, const Array& dv) { return dv / hypot(v, 1); });
}

Array acosh(const Array& x) {
  return with_rule("acosh", x, acosh_form, [](const Array& v, const Array& dv) {
    return dv / (sqrt(v - 1) * sqrt(v + 1));
  });
}

Array atanh(const Array& x) {
  return with_rule("atanh", x, atanh_form,
                   [](const Array& v, const Array& dv) { return dv / one_minus_square(v); });
}

Array hypot(const Array& x1, const Array& x2) {
  return of_floats("hypot", x1, x2, true, [](const Array& x, const Array& y) {
    return custom_jvp(hypot_form, hypot_rule)(x, y);
  });
}

Array logaddexp(const Array& x1, const Array& x2) {
  return of_floats("logaddexp", x1, x2, true, logaddexp_form);
}

Array nextafter(const Array& x1, const Array& x2) {
  return of_floats("nextafter", x1, x2, false, nextafter_form);
}

}  // namespace hotfuse
