// The elementwise functions that are one op, with the promotion and broadcasting that the graph
// wants spelled out.
#include "hotfuse/elementwise.hpp"

#include <limits>

#include "frontend/ops/promotion.hpp"
#include "frontend/tracer.hpp"
#include "support/error.hpp"

namespace hotfuse {
namespace {

using frontend::promote;
using frontend::Record;
using frontend::Trace;
using frontend::Type;
using ir::Op;
using Operands = std::initializer_list<Array>;

/// `op` on the operands, all brought to `type` and to one shape. Select's condition becomes bool.
Array map(std::string_view operation, Op op, Type type, Operands operands) {
  const Shape shape = frontend::broadcast_shapes(operation, operands);
  if (!ir::accepts(op, type.dtype)) {
    std::string types;
    for (const Array& x : operands) types += (types.empty() ? "" : " and ") + frontend::describe(x);
    fail(ErrorKind::Type, "{}: not defined for {}", operation, types);
  }
  return fused([&] {
    Trace& trace = Trace::current();
    std::array<ir::NodeId, 3> nodes{};
    std::size_t count = 0;
    for (const Array& x : operands) {
      const DType dtype = op == Op::Select && count == 0 ? bool_ : type.dtype;
      nodes[count++] = trace.broadcast(trace.node(operation, x, dtype), shape);
    }
    return trace.wrap(trace.graph.add(op, std::span(nodes).first(count)), type.weak);
  });
}

Array plain(Op op, Operands operands) {
  const std::string_view operation = ir::info(op).name;
  return map(operation, op, promote(operation, operands), operands);
}

Array of_floats(Op op, Operands operands) {
  const std::string_view operation = ir::info(op).name;
  return map(operation, op, frontend::floating(promote(operation, operands)), operands);
}

/// For an op that takes bools as the smallest integers.
Type numeric(Op op, Operands operands) {
  const Type type = promote(ir::info(op).name, operands);
  if (type.dtype != bool_) return type;
  return {type.weak ? int64 : int8, type.weak};
}

Array of_numbers(Op op, Operands operands) {
  return map(ir::info(op).name, op, numeric(op, operands), operands);
}

/// `op`, or `for_bools` if both operands are bools.
Array arithmetic(Op op, Op for_bools, Operands operands) {
  const std::string_view operation = ir::info(op).name;
  const Type type = promote(operation, operands);
  return map(operation, type.dtype == bool_ ? for_bools : op, type, operands);
}

Array rounding(Op op, const Array& x) {
  return is_float(frontend::usable(ir::info(op).name, x).dtype) ? plain(op, {x}) : x;
}

Array logical(std::string_view operation, Op op, Operands operands) {
  return map(operation, op, {bool_, promote(operation, operands).weak}, operands);
}

/// The dtype in which the integer `x` is compared with `other`. A number has its own unless it is
/// known to fit the other's.
DType compared_as(const Array& x, const Array& other) {
  const bool narrows = frontend::known_number(x) && !other.is_weak() && is_integer(other.dtype()) &&
                       frontend::fits(*Record::of(x), other.dtype());
  return narrows ? other.dtype() : x.dtype();
}

Array compare(std::string_view operation, Op op, const Array& a, const Array& b) {
  const Type type = promote(operation, {a, b});
  const auto is_float_array = [&](const Array& x) { return is_float(x.dtype()) && !x.is_weak(); };
  if (is_float_array(a) || is_float_array(b)) return map(operation, op, type, {a, b});
  if (is_float(a.dtype()) || is_float(b.dtype())) {
    return map(operation, op, {float64, type.weak}, {a, b});
  }
  const DType left = compared_as(a, b);
  const DType right = compared_as(b, a);
  const DType common = result_type(left, right);
  if (!is_float(common)) return map(operation, op, {common, type.weak}, {a, b});

  // No dtype holds both uint64 and a signed integer, but a negative value decides the matter.
  return fused([&] {
    const Array x = frontend::convert(operation, a, {left});
    const Array y = frontend::convert(operation, b, {right});
    const bool if_negative = op == Op::NotEqual || (op != Op::Equal && is_signed(left));
    const Array unsigned_result = map(operation, op, {uint64}, {x, y});
    return frontend::convert(operation,
                             where((is_signed(left) ? x : y) < 0, if_negative, unsigned_result),
                             {bool_, type.weak});
  });
}

/// x to a power that a few exact operations reach, if `exponent` is one.
std::optional<Array> small_power(const Array& x, double exponent) {
  if (exponent == 0) return ones_like(x);
  if (exponent == 1) return x;
  if (exponent == 2) return x * x;
  if (exponent == 3) return x * x * x;
  if (exponent == 4) return square(x * x);
  if (exponent == -1) return 1 / x;
  if (exponent == -2) return square(1 / x);
  if (exponent != 0.5) return std::nullopt;
  // pow, unlike sqrt, takes -0 to 0 and -inf to inf.
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  return where(x == -kInfinity, kInfinity, sqrt(x) + 0.0);
}

}  // namespace

Array where(const Array& condition, const Array& x1, const Array& x2) {
  Type type = promote("where", {x1, x2});
  if (frontend::usable("where", condition).rank > 0) type = {frontend::settled(type)};
  return map("where", Op::Select, type, {condition, x1, x2});
}

Array pow(const Array& x1, const Array& x2) {
  const Type type = numeric(Op::Pow, {x1, x2});
  const std::optional<double> exponent = frontend::known_number(x2);
  if (!exponent) return map("pow", Op::Pow, type, {x1, x2});
  if (*exponent < 0 && !is_float(type.dtype)) {
    fail(ErrorKind::Value, "pow: {} to the negative power {} is not an integer; use a float",
         frontend::describe(x1), *exponent);
  }
  return fused([&] {
    const Array base = frontend::convert("pow", x1, {frontend::working(type.dtype)});
    if (const auto power = small_power(base, *exponent))
      return frontend::convert("pow", *power, type);
    return map("pow", Op::Pow, type, {x1, x2});
  });
}

Array positive(const Array& x) {
  frontend::usable("positive", x);
  return x;
}

Array abs(const Array& x) {
  const DType dtype = frontend::usable("abs", x).dtype;
  return is_float(dtype) || is_signed(dtype) ? plain(Op::Abs, {x}) : x;
}

Array square(const Array& x) {
  frontend::usable("square", x);
  return of_numbers(Op::Mul, {x, x});
}

Array negative(const Array& x) { return plain(Op::Neg, {x}); }
Array bitwise_invert(const Array& x) { return plain(Op::Not, {x}); }
Array logical_not(const Array& x) { return logical("logical_not", Op::Not, {x}); }

Array floor(const Array& x) { return rounding(Op::Floor, x); }
Array ceil(const Array& x) { return rounding(Op::Ceil, x); }
Array trunc(const Array& x) { return rounding(Op::Trunc, x); }
Array round(const Array& x) { return rounding(Op::Round, x); }

Array sqrt(const Array& x) { return of_floats(Op::Sqrt, {x}); }
Array exp(const Array& x) { return of_floats(Op::Exp, {x}); }
Array expm1(const Array& x) { return of_floats(Op::Expm1, {x}); }
Array log(const Array& x) { return of_floats(Op::Log, {x}); }
Array log1p(const Array& x) { return of_floats(Op::Log1p, {x}); }
Array log2(const Array& x) { return of_floats(Op::Log2, {x}); }
Array log10(const Array& x) { return of_floats(Op::Log10, {x}); }
Array sin(const Array& x) { return of_floats(Op::Sin, {x}); }
Array cos(const Array& x) { return of_floats(Op::Cos, {x}); }
Array tan(const Array& x) { return of_floats(Op::Tan, {x}); }
Array tanh(const Array& x) { return of_floats(Op::Tanh, {x}); }
Array erf(const Array& x) { return of_floats(Op::Erf, {x}); }
Array erfc(const Array& x) { return of_floats(Op::Erfc, {x}); }

Array add(const Array& x1, const Array& x2) { return arithmetic(Op::Add, Op::Or, {x1, x2}); }
Array multiply(const Array& x1, const Array& x2) { return arithmetic(Op::Mul, Op::And, {x1, x2}); }
Array subtract(const Array& x1, const Array& x2) { return plain(Op::Sub, {x1, x2}); }
Array maximum(const Array& x1, const Array& x2) { return plain(Op::Max, {x1, x2}); }
Array minimum(const Array& x1, const Array& x2) { return plain(Op::Min, {x1, x2}); }
Array bitwise_and(const Array& x1, const Array& x2) { return plain(Op::And, {x1, x2}); }
Array bitwise_or(const Array& x1, const Array& x2) { return plain(Op::Or, {x1, x2}); }
Array bitwise_xor(const Array& x1, const Array& x2) { return plain(Op::Xor, {x1, x2}); }

Array divide(const Array& x1, const Array& x2) { return of_floats(Op::Div, {x1, x2}); }
Array atan2(const Array& x1, const Array& x2) { return of_floats(Op::Atan2, {x1, x2}); }
Array copysign(const Array& x1, const Array& x2) { return of_floats(Op::CopySign, {x1, x2}); }

Array floor_divide(const Array& x1, const Array& x2) { return of_numbers(Op::FloorDiv, {x1, x2}); }
Array remainder(const Array& x1, const Array& x2) { return of_numbers(Op::Remainder, {x1, x2}); }
Array bitwise_left_shift(const Array& x1, const Array& x2) {
  return of_numbers(Op::ShiftLeft, {x1, x2});
}
Array bitwise_right_shift(const Array& x1, const Array& x2) {
  return of_numbers(Op::ShiftRight, {x1, x2});
}

Array logical_and(const Array& x1, const Array& x2) {
  return logical("logical_and", Op::And, {x1, x2});
}
Array logical_or(const Array& x1, const Array& x2) {
  return logical("logical_or", Op::Or, {x1, x2});
}
Array logical_xor(const Array& x1, const Array& x2) {
  return logical("logical_xor", Op::Xor, {x1, x2});
}

Array equal(const Array& x1, const Array& x2) { return compare("equal", Op::Equal, x1, x2); }
Array not_equal(const Array& x1, const Array& x2) {
  return compare("not_equal", Op::NotEqual, x1, x2);
}
Array less(const Array& x1, const Array& x2) { return compare("less", Op::Less, x1, x2); }
Array less_equal(const Array& x1, const Array& x2) {
  return compare("less_equal", Op::LessEqual, x1, x2);
}
Array greater(const Array& x1, const Array& x2) { return compare("greater", Op::Less, x2, x1); }
Array greater_equal(const Array& x1, const Array& x2) {
  return compare("greater_equal", Op::LessEqual, x2, x1);
}

}  // namespace hotfuse
