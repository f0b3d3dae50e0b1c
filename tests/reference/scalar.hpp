// What an elementwise op gives for one element, with plain C++ and libm.
#pragma once

#include "ir/op.hpp"

namespace hotfuse::reference {

/// Holds every value of every integer dtype.
__extension__ using Integer = __int128;

/// Before it is rounded to `dtype`.
double float_op(ir::Op op, DType dtype, double a, double b);

/// Before it wraps to `dtype`.
Integer integer_op(ir::Op op, DType dtype, Integer a, Integer b);

/// `operand` and `result` are the dtypes. An op of one operand ignores `b`.
Bits scalar_op(ir::Op op, DType operand, DType result, Bits a, Bits b);

}  // namespace hotfuse::reference
