// Runs scalar programs on the host, one point at a time.
#pragma once

#include <span>
#include <vector>

#include "ir/scalar.hpp"

namespace hotfuse::ir {

/// The results of a program of machine ops (see expand.hpp).
std::vector<Bits> evaluate(const ScalarProgram& program, std::span<const Bits> inputs);

/// What a kernel would compute for one application of an op that the op table calls exact.
/// `operand` is the dtype of the last operand.
Bits fold(Op op, DType operand, std::span<const Bits> operands, DType result);

}  // namespace hotfuse::ir
