#include "ir/math/machine_op.hpp"

#include <bit>
#include <cmath>
#include <type_traits>

#include "support/error.hpp"

namespace hotfuse::ir::math {
namespace {

[[noreturn]] void reject() { fail_internal("only machine ops can be evaluated"); }

template <class Float>
Bits compute_float(Op op, const std::array<Bits, 3>& operands) {
  using Word = std::conditional_t<sizeof(Float) == 4, std::uint32_t, std::uint64_t>;
  constexpr Bits kSign = Bits{1} << ((8 * sizeof(Float)) - 1);
  const auto read = [&](std::size_t i) {
    return std::bit_cast<Float>(static_cast<Word>(operands[i]));
  };
  const auto bits = [](Float value) -> Bits { return std::bit_cast<Word>(value); };
  const Float a = read(0);
  const Float b = read(1);
  // clang-format off
  switch (op) {
    case Op::Neg:       return operands[0] ^ kSign;
    case Op::Abs:       return operands[0] & ~kSign;
    case Op::CopySign:  return (operands[0] & ~kSign) | (operands[1] & kSign);
    case Op::Floor:     return bits(std::floor(a));
    case Op::Ceil:      return bits(std::ceil(a));
    case Op::Trunc:     return bits(std::trunc(a));
    case Op::Round:     return bits(std::nearbyint(a));
    case Op::Sqrt:      return bits(std::sqrt(a));
    case Op::Add:       return bits(a + b);
    case Op::Sub:       return bits(a - b);
    case Op::Mul:       return bits(a * b);
    case Op::Div:       return bits(a / b);
    case Op::Fma:       return bits(std::fma(a, b, read(2)));
    case Op::Equal:     return Bits{a == b};
    case Op::NotEqual:  return Bits{a != b};
    case Op::Less:      return Bits{a < b};
    case Op::LessEqual: return Bits{a <= b};
    default:            reject();
  }
  // clang-format on
}

Bits divide(DType dtype, Bits a, Bits b) {
  if (b == 0) return 0;
  if (!is_signed(dtype)) return a / b;
  const std::int64_t divisor = bits_to_int(dtype, b);
  return divisor == -1 ? -a : static_cast<Bits>(bits_to_int(dtype, a) / divisor);
}

/// The result has stray bits above the dtype's width.
Bits compute_integer(Op op, DType dtype, Bits a, Bits b) {
  const auto less = [dtype](Bits x, Bits y) {
    return is_signed(dtype) ? bits_to_int(dtype, x) < bits_to_int(dtype, y) : x < y;
  };
  const auto shift_right = [dtype](Bits x, Bits count) {
    return is_signed(dtype) ? static_cast<Bits>(bits_to_int(dtype, x) >> count) : x >> count;
  };
  const auto count = [&] { return b & ((8 * itemsize(dtype)) - 1); };
  // clang-format off
  switch (op) {
    case Op::Neg:            return -a;
    case Op::Not:            return ~a;
    case Op::And:            return a & b;
    case Op::Or:             return a | b;
    case Op::Xor:            return a ^ b;
    case Op::Add:            return a + b;
    case Op::Sub:            return a - b;
    case Op::Mul:            return a * b;
    case Op::TruncDiv:       return divide(dtype, a, b);
    case Op::TruncRemainder: return a - (divide(dtype, a, b) * b);
    case Op::Max:            return less(a, b) ? b : a;
    case Op::Min:            return less(a, b) ? a : b;
    case Op::ShiftLeft:      return a << count();
    case Op::ShiftRight:     return shift_right(a, count());
    case Op::Equal:          return Bits{a == b};
    case Op::NotEqual:       return Bits{a != b};
    case Op::Less:           return Bits{less(a, b)};
    case Op::LessEqual:      return Bits{!less(b, a)};
    default:                 reject();
  }
  // clang-format on
}

}  // namespace

DefaultFloatMode::DefaultFloatMode() {
  std::fegetenv(&saved_);
  std::fesetenv(FE_DFL_ENV);
}

DefaultFloatMode::~DefaultFloatMode() { std::fesetenv(&saved_); }

bool is_machine_op(Op op, DType operand, DType result) {
  if (is_half(operand) || is_half(result)) {
    const auto is_between = [&](DType a, DType b) {
      return (operand == a && result == b) || (operand == b && result == a);
    };
    return (op == Op::Cast && is_between(DType::Float16, DType::Float32)) ||
           (op == Op::Bitcast && is_between(DType::Float16, DType::UInt16));
  }
  switch (op) {
    case Op::Cast:
      return result != DType::Bool;
    case Op::Abs:
      return is_float(operand);
    case Op::Max:
    case Op::Min:
      return is_integer(operand);
    case Op::Less:
    case Op::LessEqual:
      return operand != DType::Bool;
    case Op::FloorDiv:
    case Op::Remainder:
      return false;
    default:
      return is_elementwise(op) && info(op).exact;
  }
}

Bits compute(Op op, DType operand, const std::array<Bits, 3>& operands, DType result) {
  if (op == Op::Select || op == Op::Rare) return operands[0] != 0 ? operands[1] : operands[2];
  if (op == Op::Bitcast) return operands[0];
  if (op == Op::Cast) return convert_bits(operand, operands[0], result);
  if (operand == DType::Float32) return compute_float<float>(op, operands);
  if (operand == DType::Float64) return compute_float<double>(op, operands);
  if (is_half(operand)) reject();
  const Bits mask = result == DType::Bool ? 1 : ~Bits{0} >> (64 - (8 * itemsize(result)));
  return compute_integer(op, operand, operands[0], operands[1]) & mask;
}

}  // namespace hotfuse::ir::math
