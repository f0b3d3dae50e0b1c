// Machine ops as LLVM instructions. None carries a fast-math flag, or a promise not to wrap.
#pragma once

#include "codegen/llvm/lane_model.hpp"

namespace hotfuse::codegen {

/// The type of one value in a register. A bool is one bit.
llvm::Type* register_type(llvm::LLVMContext& context, DType dtype);

/// The operands are all scalars, or all vectors of one length. `from` is the last one's dtype.
llvm::Value* emit_operation(IrBuilder& builder, ir::Op op, DType from, DType to,
                            llvm::ArrayRef<llvm::Value*> operands);

}  // namespace hotfuse::codegen
