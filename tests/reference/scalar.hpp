// What an elementwise op gives for one element, with plain C++ and libm.
#pragma once

#include "ir/op.hpp"

namespace hotfuse::reference {

/// `operand` and `result` are the dtypes. An op of one operand ignores `b`.
Bits scalar_op(ir::Op op, DType operand, DType result, Bits a, Bits b);

}  // namespace hotfuse::reference
