// Rewrites scalar programs into machine ops: the few that every back end has, each with one
// IEEE-defined result. Math functions therefore inline, need no device library, and give the same
// bits in every tier.
//
// The machine ops, on bool, integers, float32 and float64:
//   Input, Constant, Gather, Bitcast, Neg, Not, And, Or, Xor, Add, Sub, Mul, Div, Sqrt, TruncDiv,
//   TruncRemainder, Equal, NotEqual, Select and Rare;
//   Less and LessEqual, but not on bool;
//   Abs and CopySign on floats, and Max and Min on integers;
//   ShiftLeft and ShiftRight by a count below the width;
//   Cast, except to bool. From float to integer, the value must fit once truncated;
//   what `Arithmetic` adds.
#pragma once

#include "ir/scalar.hpp"

namespace hotfuse::ir {

/// What a target's arithmetic has, and what the user allows.
struct Arithmetic {
  bool has_fma = true;       ///< Fma is a machine op.
  bool has_rounding = true;  ///< So are Floor, Ceil, Trunc and Round.
  bool has_float16 = true;   ///< So are Cast between float16 and float32, and Bitcast of float16.
  bool fast_math = false;    ///< A multiply and an add may become one Fma.
  bool flush_subnormals = false;

  bool operator==(const Arithmetic&) const = default;
};

/// An equal program of machine ops. Inputs keep their numbers and results their order; those of
/// dtype float16 or bfloat16 become uint16, holding the same bits. Fma in `program` becomes a
/// multiply and an add where the target has none.
ScalarProgram expand(const ScalarProgram& program, const Arithmetic& arithmetic);

}  // namespace hotfuse::ir
