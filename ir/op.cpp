#include "ir/op.hpp"

#include <array>
#include <limits>

#include "support/error.hpp"

namespace hotfuse::ir {
namespace {

constexpr OpInfo exact(Op op, std::string_view name, int arity, Accepts accepts, int cost = 1,
                       Yields yields = Yields::Operand) {
  return {op, name, OpClass::Elementwise, arity, accepts, cost, true, yields};
}

constexpr OpInfo math(Op op, std::string_view name, int arity, int cost,
                      Accepts accepts = kFloats) {
  return {op, name, OpClass::Elementwise, arity, accepts, cost, false};
}

constexpr OpInfo other(Op op, std::string_view name, OpClass op_class, int arity,
                       Accepts accepts = kAnyDType) {
  return {op, name, op_class, arity, accepts, 0, true};
}

constexpr std::array<OpInfo, kOpCount> kTable{{
    other(Op::Input, "input", OpClass::Source, 0),
    other(Op::Constant, "constant", OpClass::Source, 0),
    other(Op::Iota, "iota", OpClass::Source, 0),
    exact(Op::Cast, "astype", 1, kAnyDType, 1, Yields::Stated),
    exact(Op::Bitcast, "bitcast", 1, kNumbers, 1, Yields::Stated),
    exact(Op::Neg, "negative", 1, kNumbers),
    exact(Op::Abs, "abs", 1, kNumbers),
    exact(Op::Not, "bitwise_invert", 1, kBitwise),
    exact(Op::Floor, "floor", 1, kFloats),
    exact(Op::Ceil, "ceil", 1, kFloats),
    exact(Op::Trunc, "trunc", 1, kFloats),
    exact(Op::Round, "round", 1, kFloats),
    exact(Op::Sqrt, "sqrt", 1, kFloats, 4),
    math(Op::Exp, "exp", 1, 18),
    math(Op::Expm1, "expm1", 1, 20),
    math(Op::Log, "log", 1, 21),
    math(Op::Log1p, "log1p", 1, 25),
    math(Op::Log2, "log2", 1, 24),
    math(Op::Log10, "log10", 1, 24),
    math(Op::Sin, "sin", 1, 32),
    math(Op::Cos, "cos", 1, 32),
    math(Op::Tan, "tan", 1, 48),
    math(Op::Tanh, "tanh", 1, 18),
    math(Op::Erf, "erf", 1, 25),
    math(Op::Erfc, "erfc", 1, 67),
    exact(Op::Add, "add", 2, kNumbers),
    exact(Op::Sub, "subtract", 2, kNumbers),
    exact(Op::Mul, "multiply", 2, kNumbers),
    exact(Op::Div, "divide", 2, kFloats, 4),
    exact(Op::FloorDiv, "floor_divide", 2, kNumbers, 40),
    exact(Op::Remainder, "remainder", 2, kNumbers, 26),
    math(Op::Pow, "pow", 2, 82, kNumbers),
    math(Op::Atan2, "atan2", 2, 36),
    exact(Op::Max, "maximum", 2, kAnyDType),
    exact(Op::Min, "minimum", 2, kAnyDType),
    exact(Op::CopySign, "copysign", 2, kFloats),
    exact(Op::And, "bitwise_and", 2, kBitwise),
    exact(Op::Or, "bitwise_or", 2, kBitwise),
    exact(Op::Xor, "bitwise_xor", 2, kBitwise),
    exact(Op::ShiftLeft, "bitwise_left_shift", 2, kIntegers),
    exact(Op::ShiftRight, "bitwise_right_shift", 2, kIntegers),
    exact(Op::Equal, "equal", 2, kAnyDType, 1, Yields::Bool),
    exact(Op::NotEqual, "not_equal", 2, kAnyDType, 1, Yields::Bool),
    exact(Op::Less, "less", 2, kAnyDType, 1, Yields::Bool),
    exact(Op::LessEqual, "less_equal", 2, kAnyDType, 1, Yields::Bool),
    exact(Op::Select, "where", 3, kAnyDType),
    exact(Op::Fma, "fma", 3, kFloats),
    exact(Op::TruncDiv, "trunc_divide", 2, kIntegers, 32),
    exact(Op::TruncRemainder, "trunc_remainder", 2, kIntegers, 32),
    exact(Op::Rare, "rare", 3, kAnyDType),
    other(Op::Reshape, "reshape", OpClass::View, 1),
    other(Op::Broadcast, "broadcast_to", OpClass::View, 1),
    other(Op::Transpose, "transpose", OpClass::View, 1),
    other(Op::Slice, "slice", OpClass::View, 1),
    other(Op::Concat, "concat", OpClass::Assembly, kVariadic),
    other(Op::Update, "slice_update", OpClass::Assembly, 2),
    other(Op::ReduceSum, "sum", OpClass::Reduction, 1, kNumbers),
    other(Op::ReduceProd, "prod", OpClass::Reduction, 1, kNumbers),
    other(Op::ReduceMax, "max", OpClass::Reduction, 1),
    other(Op::ReduceMin, "min", OpClass::Reduction, 1),
    other(Op::Matmul, "matmul", OpClass::Contraction, 2, kNumbers),
    {Op::Gather, "take", OpClass::Indexing, 2, kAnyDType, 8, true},
    other(Op::Scatter, "scatter", OpClass::Indexing, 3),
    other(Op::Loop, "loop", OpClass::Control, kVariadic),
    other(Op::Parameter, "parameter", OpClass::Marker, 0),
    other(Op::StopGradient, "stop_gradient", OpClass::Marker, 1),
    other(Op::Watch, "watch", OpClass::Marker, 1),
    other(Op::Custom, "custom", OpClass::Marker, kVariadic),
    other(Op::Result, "result", OpClass::Marker, 1),
}};

constexpr bool rows_are_in_order() {
  for (std::size_t i = 0; i < kTable.size(); ++i) {
    if (kTable[i].op != static_cast<Op>(i)) return false;
  }
  return true;
}
static_assert(rows_are_in_order());

}  // namespace

const OpInfo& info(Op op) { return kTable[static_cast<std::size_t>(op)]; }

bool accepts(Op op, DType dtype) {
  if (is_float(dtype)) return (info(op).accepts & kFloats) != 0;
  return (info(op).accepts & (is_integer(dtype) ? kIntegers : kBools)) != 0;
}

Op combiner(Op reduction) {
  switch (reduction) {
    case Op::ReduceSum:
    case Op::Matmul:
      return Op::Add;
    case Op::ReduceProd:
      return Op::Mul;
    case Op::ReduceMax:
      return Op::Max;
    case Op::ReduceMin:
      return Op::Min;
    default:
      fail_internal("only a reduction has a combiner");
  }
}

Bits identity(Op combiner, DType dtype) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (combiner == Op::Add) return 0;
  if (combiner == Op::Mul) return bits_from_int(dtype, 1);
  if (dtype == DType::Bool) return combiner == Op::Min ? 1 : 0;
  return bits_from_double(dtype, combiner == Op::Min ? kInfinity : -kInfinity);
}

}  // namespace hotfuse::ir
