// The op table. It drives typing, printing, folding, fusion costs and derivatives.
//
// The operands of an elementwise op have one shape and, unless noted, one dtype: promotion and
// broadcasting are spelled out by the front end. Every op is total: none traps, for any input.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "support/dtype.hpp"

namespace hotfuse::ir {

enum class Op : std::uint8_t {
  // Sources.
  Input,     ///< attributes: its position among the inputs.
  Constant,  ///< A 0-d value. attributes: its bits.
  Iota,      ///< 0, 1, ... as a 1-d int64 array. attributes: the length.

  // Elementwise.
  Cast,     ///< Rounds once. Float to integer truncates and saturates, and NaN gives 0.
  Bitcast,  ///< Between dtypes of one size, bool excepted.
  Neg,
  Abs,
  Not,  ///< Logical for bool, bitwise for integers, like And, Or and Xor.
  Floor,
  Ceil,
  Trunc,
  Round,  ///< Ties go to even.
  Sqrt,
  Exp,
  Expm1,
  Log,
  Log1p,
  Log2,
  Log10,
  Sin,
  Cos,
  Tan,
  Tanh,
  Erf,
  Erfc,
  Add,
  Sub,
  Mul,
  Div,
  FloorDiv,   ///< As NumPy's. For integers x // 0 is 0 and MIN // -1 is MIN.
  Remainder,  ///< As NumPy's, with the divisor's sign. For integers x % 0 is 0.
  Pow,        ///< Integers wrap. A negative integer exponent gives 0, unless the base is 1 or -1.
  Atan2,
  Max,  ///< NaN if either operand is. Of two equal operands, such as 0 and -0, the second.
  Min,
  CopySign,
  And,
  Or,
  Xor,
  ShiftLeft,   ///< A count that is negative or past the width shifts every bit out.
  ShiftRight,  ///< Arithmetic for signed dtypes.
  Equal,
  NotEqual,
  Less,
  LessEqual,
  Select,  ///< operands: a bool condition, the value where it holds, the value elsewhere.

  // Elementwise, and only inside scalar programs.
  Fma,             ///< a*b + c, rounded once.
  TruncDiv,        ///< Integer division towards zero. The divisor is not 0, and does not overflow.
  TruncRemainder,  ///< What TruncDiv leaves.
  Rare,            ///< Select, whose first value is computed only if some lane's condition holds.

  // Views.
  Reshape,    ///< attributes: the shape.
  Broadcast,  ///< By NumPy's rule. attributes: the shape.
  Transpose,  ///< attributes: for each axis of the result, the operand's axis.
  Slice,      ///< attributes: for each axis, the start, the step (not 0) and the count.

  // Arrays made of parts.
  Concat,  ///< attributes: the axis.
  Update,  ///< operands: a base, and a patch for a slice of it. attributes: as Slice.

  // Reductions keep their axes, with extent 1. attributes: the axes, ascending.
  ReduceSum,
  ReduceProd,
  ReduceMax,
  ReduceMin,
  Matmul,  ///< (batch..., m, k) and (batch..., k, n).

  // Rows chosen at run time. An array (batch..., n, rest...) and int64 indices (batch..., m) go
  // with rows (batch..., m, rest...). An index outside [0, n) names no row.
  Gather,   ///< operands: the array, the indices. No row gives zeros. See also ScalarBuilder.
  Scatter,  ///< operands: the array, the indices, the rows, in order. attributes: a ScatterMode.

  Loop,  ///< Several results. See ir/loop.hpp.

  // Markers for the transforms. The simplifier removes them.
  /// What a loop body or a mapped function is traced on. No output may depend on one.
  /// attributes: a unique number, the shape.
  Parameter,
  StopGradient,
  Watch,   ///< Its operand, as a variable to differentiate by. attributes: a unique number.
  Custom,  ///< operands: arguments, then results. attributes: the rule, the argument count.

  /// One result of a node that has several. attributes: which. That of a Loop is no marker.
  Result,
};

constexpr int kOpCount = static_cast<int>(Op::Result) + 1;

enum class OpClass : std::uint8_t {
  Source,
  Elementwise,
  View,
  Assembly,
  Reduction,
  Contraction,
  Indexing,
  Control,
  Marker,
};

/// What a Scatter does with a row. Of several that are set at one index, the last stays.
enum ScatterMode : std::uint8_t { kScatterAdd, kScatterSet };

/// The dtypes that an op takes, as a set of flags.
enum Accepts : std::uint8_t {
  kBools = 1,
  kIntegers = 2,
  kFloats = 4,
  kNumbers = kIntegers | kFloats,
  kBitwise = kBools | kIntegers,
  kAnyDType = kBools | kNumbers,
};

/// How an op's result gets its dtype.
enum class Yields : std::uint8_t { Operand, Bool, Stated };

constexpr int kVariadic = -1;

struct OpInfo {
  Op op;
  std::string_view name;  ///< As in the API and in messages.
  OpClass op_class;
  int arity;
  Accepts accepts;
  int cost;    ///< About how many vector instructions one application takes.
  bool exact;  ///< Whether every target gives the same bits, so that it can be folded.
  Yields yields = Yields::Operand;
};

namespace op_table {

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

inline constexpr std::array<OpInfo, kOpCount> kRows{{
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
  for (std::size_t i = 0; i < kRows.size(); ++i) {
    if (kRows[i].op != static_cast<Op>(i)) return false;
  }
  return true;
}
static_assert(rows_are_in_order());

}  // namespace op_table

constexpr const OpInfo& info(Op op) { return op_table::kRows[static_cast<std::size_t>(op)]; }

constexpr bool is_elementwise(Op op) { return info(op).op_class == OpClass::Elementwise; }
constexpr bool is_view(Op op) { return info(op).op_class == OpClass::View; }
bool accepts(Op op, DType dtype);

/// The elementwise op that a reduction repeats.
Op combiner(Op reduction);

/// The value that leaves the other operand of Add, Mul, Max or Min as it is.
Bits identity(Op combiner, DType dtype);

}  // namespace hotfuse::ir
