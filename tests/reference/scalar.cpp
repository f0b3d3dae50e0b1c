#include "reference/scalar.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <utility>

namespace hotfuse::reference {
namespace {

using ir::Op;

/// NumPy's divmod for floats.
template <class T>
std::pair<T, T> divmod(T a, T b) {
  T rest = std::fmod(a, b);
  if (b == 0) return {a / b, rest};
  T quotient = (a - rest) / b;
  if (rest == 0) {
    rest = std::copysign(T{0}, b);
  } else if ((rest < 0) != (b < 0)) {
    rest += b;
    quotient -= 1;
  }
  if (quotient == 0) return {std::copysign(T{0}, a / b), rest};
  const T whole = std::floor(quotient);
  return {quotient - whole > T{0.5} ? whole + 1 : whole, rest};
}

Integer wide(DType dtype, Bits bits) {
  return is_signed(dtype) ? Integer{bits_to_int(dtype, bits)} : Integer{bits};
}

Integer power(Integer base, Integer exponent) {
  if (exponent < 0) {
    if (base == -1) return exponent % 2 == 0 ? 1 : -1;
    return base == 1 ? 1 : 0;
  }
  Bits result = 1;
  for (auto square = static_cast<Bits>(base); exponent > 0; exponent /= 2, square *= square) {
    if (exponent % 2 == 1) result *= square;
  }
  return result;
}

Bits cast(DType from, DType to, Bits bits) {
  if (is_float(from)) return bits_from_double(to, bits_to_double(from, bits));
  if (from == DType::UInt64 && is_float(to) && static_cast<std::int64_t>(bits) < 0) {
    const auto half = static_cast<std::int64_t>((bits >> 1) | (bits & 1));
    return bits_from_double(to, 2 * bits_to_double(to, bits_from_int(to, half)));
  }
  return bits_from_int(to, bits_to_int(from, bits));
}

template <class T>
Bits compare(Op op, T a, T b) {
  if (op == Op::Equal || op == Op::NotEqual) return (a == b) == (op == Op::Equal) ? 1 : 0;
  return (op == Op::Less ? a < b : a <= b) ? 1 : 0;
}

}  // namespace

/// Double has more than twice float32's bits, so rounding its result again changes nothing for
/// the basic operations.
double float_op(Op op, DType dtype, double a, double b) {
  // clang-format off
  switch (op) {
    case Op::Neg: return -a;
    case Op::Abs: return std::fabs(a);
    case Op::Floor: return std::floor(a);
    case Op::Ceil: return std::ceil(a);
    case Op::Trunc: return std::trunc(a);
    case Op::Round: return std::nearbyint(a);
    case Op::Sqrt: return std::sqrt(a);
    case Op::Exp: return std::exp(a);
    case Op::Expm1: return std::expm1(a);
    case Op::Log: return std::log(a);
    case Op::Log1p: return std::log1p(a);
    case Op::Log2: return std::log2(a);
    case Op::Log10: return std::log10(a);
    case Op::Sin: return std::sin(a);
    case Op::Cos: return std::cos(a);
    case Op::Tan: return std::tan(a);
    case Op::Tanh: return std::tanh(a);
    case Op::Erf: return std::erf(a);
    case Op::Erfc: return std::erfc(a);
    case Op::Add: return a + b;
    case Op::Sub: return a - b;
    case Op::Mul: return a * b;
    case Op::Div: return a / b;
    case Op::Pow: return std::pow(a, b);
    case Op::Atan2: return std::atan2(a, b);
    case Op::Max: return std::isnan(a) || a > b ? a : b;
    case Op::Min: return std::isnan(a) || a < b ? a : b;
    case Op::CopySign: return std::copysign(a, b);
    case Op::FloorDiv: case Op::Remainder: break;
    default: throw std::logic_error("the reference lacks a float op");
  }
  // clang-format on
  const std::pair<double, double> parts =
      dtype == DType::Float64
          ? divmod(a, b)
          : std::pair<double, double>(divmod(static_cast<float>(a), static_cast<float>(b)));
  return op == Op::FloorDiv ? parts.first : parts.second;
}

Integer integer_op(Op op, DType dtype, Integer a, Integer b) {
  const bool shifts_out = b < 0 || b >= 8 * static_cast<Integer>(itemsize(dtype));
  const auto floor_quotient = [&] { return (a / b) - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0); };
  // clang-format off
  switch (op) {
    case Op::Neg: return -a;
    case Op::Abs: return a < 0 ? -a : a;
    case Op::Not: return dtype == DType::Bool ? 1 - a : ~a;
    case Op::Add: return a + b;
    case Op::Sub: return a - b;
    case Op::Mul: return Integer{static_cast<Bits>(a) * static_cast<Bits>(b)};
    case Op::FloorDiv: return b == 0 ? 0 : floor_quotient();
    case Op::Remainder: return b == 0 ? 0 : a - (floor_quotient() * b);
    case Op::Pow: return power(a, b);
    case Op::Max: return std::max(a, b);
    case Op::Min: return std::min(a, b);
    case Op::And: return a & b;
    case Op::Or: return a | b;
    case Op::Xor: return a ^ b;
    case Op::ShiftLeft: return shifts_out ? 0 : Integer{static_cast<Bits>(a) << static_cast<int>(b)};
    case Op::ShiftRight: return a >> (shifts_out ? 127 : static_cast<int>(b));
    default: throw std::logic_error("the reference lacks an integer op");
  }
  // clang-format on
}

Bits scalar_op(Op op, DType operand, DType result, Bits a, Bits b) {
  if (op == Op::Cast) return cast(operand, result, a);
  if (op == Op::Bitcast) return a;
  const bool compares = info(op).yields == ir::Yields::Bool;
  if (is_float(operand)) {
    const double x = bits_to_double(operand, a);
    const double y = bits_to_double(operand, b);
    return compares ? compare(op, x, y) : bits_from_double(result, float_op(op, operand, x, y));
  }
  if (compares) return compare(op, wide(operand, a), wide(operand, b));
  const Integer value = integer_op(op, operand, wide(operand, a), wide(operand, b));
  return bits_from_int(result, static_cast<std::int64_t>(value));
}

}  // namespace hotfuse::reference
