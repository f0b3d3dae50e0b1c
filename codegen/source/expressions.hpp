// Machine ops as C++ expressions, with the results that the LLVM back end gives and no undefined
// behaviour. An operand's text is a name or a primary expression, and may be repeated.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "codegen/target.hpp"
#include "ir/op.hpp"

namespace hotfuse::codegen {

/// A 16-bit float is held as its bits.
std::string_view type_name(DType dtype);

/// The unsigned type of the same size.
std::string_view bits_type_name(DType dtype);

std::string constant_expression(DType dtype, Bits bits);

/// To be converted to the type of `to`. `from` is the dtype of the last operand.
std::string expression(const Target& target, ir::Op op, DType from, DType to,
                       std::span<const std::string> operands);

}  // namespace hotfuse::codegen
