#include "codegen/source/expressions.hpp"

#include <array>
#include <bit>
#include <cmath>

#include "codegen/source/prelude.hpp"
#include "support/error.hpp"

namespace hotfuse::codegen {
namespace {

using ir::Op;

// In a pattern {0}, {1} and {2} are the operands. {3} is the math prefix for floats, and for
// integers an unsigned type that C++ does not promote, in which arithmetic wraps. {4} is the suffix
// of a math function.
// clang-format off
std::string_view on_anything(Op op) {
  switch (op) {
    case Op::Select:    return "{0} ? {1} : {2}";
    case Op::Equal:     return "{0} == {1}";
    case Op::NotEqual:  return "{0} != {1}";
    case Op::Less:      return "{0} < {1}";
    case Op::LessEqual: return "{0} <= {1}";
    default:            return {};
  }
}

std::string_view on_floats(Op op) {
  switch (op) {
    case Op::Neg:      return "-{0}";
    case Op::Add:      return "{0} + {1}";
    case Op::Sub:      return "{0} - {1}";
    case Op::Mul:      return "{0} * {1}";
    case Op::Div:      return "{0} / {1}";
    case Op::Sqrt:     return "hf_sqrt({0})";
    case Op::Abs:      return "{3}fabs{4}({0})";
    case Op::CopySign: return "{3}copysign{4}({0}, {1})";
    case Op::Fma:      return "{3}fma{4}({0}, {1}, {2})";
    case Op::Floor:    return "{3}floor{4}({0})";
    case Op::Ceil:     return "{3}ceil{4}({0})";
    case Op::Trunc:    return "{3}trunc{4}({0})";
    case Op::Round:    return "{3}rint{4}({0})";
    default:           return on_anything(op);
  }
}

std::string_view on_integers(Op op) {
  switch (op) {
    case Op::Neg:            return "0 - ({3}){0}";
    case Op::Not:            return "~{0}";
    case Op::Add:            return "({3}){0} + ({3}){1}";
    case Op::Sub:            return "({3}){0} - ({3}){1}";
    case Op::Mul:            return "({3}){0} * ({3}){1}";
    case Op::And:            return "{0} & {1}";
    case Op::Or:             return "{0} | {1}";
    case Op::Xor:            return "{0} ^ {1}";
    case Op::ShiftLeft:      return "({3}){0} << {1}";
    case Op::ShiftRight:     return "{0} >> {1}";
    case Op::TruncDiv:       return "{0} / {1}";
    case Op::TruncRemainder: return "{0} % {1}";
    case Op::Max:            return "{0} > {1} ? {0} : {1}";
    case Op::Min:            return "{0} < {1} ? {0} : {1}";
    default:                 return on_anything(op);
  }
}

/// A bool is an integer of one bit.
std::string_view on_bools(Op op) {
  switch (op) {
    case Op::Not:           return "!{0}";
    case Op::Neg:           return "{0}";
    case Op::Add: case Op::Sub: return "{0} != {1}";
    default:                return on_integers(op);
  }
}
// clang-format on

std::size_t size_index(DType dtype) { return std::countr_zero(std::size_t{itemsize(dtype)}); }

std::string cast(DType from, DType to, const std::string& value) {
  if (from == to) return value;
  ensure(to != DType::Bool, "a cast to bool reaches a back end as a comparison");
  if (from == DType::Float16) return fmt::format("hf_from_half({})", value);
  if (to == DType::Float16) return fmt::format("hf_to_half({})", value);
  if (!is_float(from) || is_float(to)) return fmt::format("({}){}", type_name(to), value);
  const int value_bits = static_cast<int>(8 * itemsize(to)) - (is_signed(to) ? 1 : 0);
  const double past_highest = std::ldexp(1.0, value_bits);
  const auto limit = [&](double number) {
    return constant_expression(from, bits_from_double(from, number));
  };
  return fmt::format("hf_truncate<{}>({}, {}, {})", type_name(to), value,
                     limit(is_signed(to) ? -past_highest : 0), limit(past_highest));
}

}  // namespace

std::string_view bits_type_name(DType dtype) {
  constexpr std::array<std::string_view, 4> kNames = {"u8", "u16", "u32", "u64"};
  return kNames.at(size_index(dtype));
}

std::string_view type_name(DType dtype) {
  constexpr std::array<std::string_view, 4> kSigned = {"i8", "i16", "i32", "i64"};
  if (dtype == DType::Bool) return "bool";
  if (dtype == DType::Float32) return "float";
  if (dtype == DType::Float64) return "double";
  return !is_float(dtype) && is_signed(dtype) ? kSigned.at(size_index(dtype))
                                              : bits_type_name(dtype);
}

std::string constant_expression(DType dtype, Bits bits) {
  if (dtype == DType::Bool) return (bits & 1) != 0 ? "true" : "false";
  if (dtype == DType::Float32) return fmt::format("hf_bits<float>({:#x}u)", bits & 0xffffffff);
  if (dtype == DType::Float64) return fmt::format("hf_bits<double>({:#x}ull)", bits);
  constexpr Bits kLargestDecimal = 99'999;
  if (bits <= kLargestDecimal) return fmt::format("{}({})", type_name(dtype), bits);
  return fmt::format("{}({:#x}ull)", type_name(dtype), bits);
}

std::string expression(const Target& target, Op op, DType from, DType to,
                       std::span<const std::string> operands) {
  if (op == Op::Cast) return cast(from, to, operands[0]);
  if (op == Op::Bitcast) return fmt::format("hf_bits<{}>({})", type_name(to), operands[0]);

  std::string_view pattern = from == DType::Bool ? on_bools(op) : on_integers(op);
  if (is_float(from)) pattern = is_half(from) && op != Op::Select ? "" : on_floats(op);
  if (pattern.empty()) {
    fail_internal(fmt::format("{} of {} is not a machine op", ir::info(op).name, name(from)));
  }
  const auto operand = [&](std::size_t i) -> std::string_view {
    return i < operands.size() ? std::string_view(operands[i]) : "";
  };
  const std::string_view wrapping = itemsize(from) == 8 ? "u64" : "u32";
  return fmt::format(fmt::runtime(pattern), operand(0), operand(1), operand(2),
                     is_float(from) ? math_prefix(target) : wrapping,
                     from == DType::Float32 ? "f" : "");
}

}  // namespace hotfuse::codegen
