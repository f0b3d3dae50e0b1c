#include "ir/op.hpp"

#include <limits>

#include "support/error.hpp"

namespace hotfuse::ir {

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
