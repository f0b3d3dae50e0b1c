#include "codegen/llvm/operations.hpp"

#include "support/error.hpp"

namespace hotfuse::codegen {
namespace {

using ir::Op;
using Operands = llvm::ArrayRef<llvm::Value*>;
namespace intrinsic = llvm::Intrinsic;

llvm::Value* call(IrBuilder& builder, intrinsic::ID id, Operands operands) {
  return builder.CreateIntrinsic(operands[0]->getType(), id, operands);
}

llvm::Value* cast(IrBuilder& builder, llvm::Value* value, DType from, DType to, llvm::Type* type) {
  if (is_float(from) && is_float(to)) return builder.CreateFPCast(value, type);
  if (is_float(from)) {
    // A value that does not fit would be poison, and spoil whatever it is combined with.
    return builder.CreateFreeze(is_signed(to) ? builder.CreateFPToSI(value, type)
                                              : builder.CreateFPToUI(value, type));
  }
  if (is_float(to)) {
    return is_signed(from) ? builder.CreateSIToFP(value, type) : builder.CreateUIToFP(value, type);
  }
  return builder.CreateIntCast(value, type, is_signed(from));
}

// clang-format off
llvm::Value* on_floats(IrBuilder& builder, Op op, Operands x) {
  switch (op) {
    case Op::Neg:       return builder.CreateFNeg(x[0]);
    case Op::Add:       return builder.CreateFAdd(x[0], x[1]);
    case Op::Sub:       return builder.CreateFSub(x[0], x[1]);
    case Op::Mul:       return builder.CreateFMul(x[0], x[1]);
    case Op::Div:       return builder.CreateFDiv(x[0], x[1]);
    case Op::Equal:     return builder.CreateFCmpOEQ(x[0], x[1]);
    case Op::NotEqual:  return builder.CreateFCmpUNE(x[0], x[1]);
    case Op::Less:      return builder.CreateFCmpOLT(x[0], x[1]);
    case Op::LessEqual: return builder.CreateFCmpOLE(x[0], x[1]);
    case Op::Abs:       return call(builder, intrinsic::fabs, x);
    case Op::CopySign:  return call(builder, intrinsic::copysign, x);
    case Op::Sqrt:      return call(builder, intrinsic::sqrt, x);
    case Op::Fma:       return call(builder, intrinsic::fma, x);
    case Op::Floor:     return call(builder, intrinsic::floor, x);
    case Op::Ceil:      return call(builder, intrinsic::ceil, x);
    case Op::Trunc:     return call(builder, intrinsic::trunc, x);
    case Op::Round:     return call(builder, intrinsic::roundeven, x);
    default:            return nullptr;
  }
}

llvm::Value* on_signed(IrBuilder& builder, Op op, Operands x) {
  switch (op) {
    case Op::TruncDiv:       return builder.CreateSDiv(x[0], x[1]);
    case Op::TruncRemainder: return builder.CreateSRem(x[0], x[1]);
    case Op::ShiftRight:     return builder.CreateAShr(x[0], x[1]);
    case Op::Less:           return builder.CreateICmpSLT(x[0], x[1]);
    case Op::LessEqual:      return builder.CreateICmpSLE(x[0], x[1]);
    case Op::Max:            return call(builder, intrinsic::smax, x);
    case Op::Min:            return call(builder, intrinsic::smin, x);
    default:                 return nullptr;
  }
}

llvm::Value* on_unsigned(IrBuilder& builder, Op op, Operands x) {
  switch (op) {
    case Op::TruncDiv:       return builder.CreateUDiv(x[0], x[1]);
    case Op::TruncRemainder: return builder.CreateURem(x[0], x[1]);
    case Op::ShiftRight:     return builder.CreateLShr(x[0], x[1]);
    case Op::Less:           return builder.CreateICmpULT(x[0], x[1]);
    case Op::LessEqual:      return builder.CreateICmpULE(x[0], x[1]);
    case Op::Max:            return call(builder, intrinsic::umax, x);
    case Op::Min:            return call(builder, intrinsic::umin, x);
    default:                 return nullptr;
  }
}

llvm::Value* on_integers(IrBuilder& builder, Op op, DType dtype, Operands x) {
  switch (op) {
    case Op::Neg:       return builder.CreateNeg(x[0]);
    case Op::Not:       return builder.CreateNot(x[0]);
    case Op::Add:       return builder.CreateAdd(x[0], x[1]);
    case Op::Sub:       return builder.CreateSub(x[0], x[1]);
    case Op::Mul:       return builder.CreateMul(x[0], x[1]);
    case Op::And:       return builder.CreateAnd(x[0], x[1]);
    case Op::Or:        return builder.CreateOr(x[0], x[1]);
    case Op::Xor:       return builder.CreateXor(x[0], x[1]);
    case Op::ShiftLeft: return builder.CreateShl(x[0], x[1]);
    case Op::Equal:     return builder.CreateICmpEQ(x[0], x[1]);
    case Op::NotEqual:  return builder.CreateICmpNE(x[0], x[1]);
    default:            return (is_signed(dtype) ? on_signed : on_unsigned)(builder, op, x);
  }
}
// clang-format on

}  // namespace

llvm::Type* register_type(llvm::LLVMContext& context, DType dtype) {
  switch (dtype) {
    case DType::Bool:
      return llvm::Type::getInt1Ty(context);
    case DType::Float16:
      return llvm::Type::getHalfTy(context);
    case DType::Float32:
      return llvm::Type::getFloatTy(context);
    case DType::Float64:
      return llvm::Type::getDoubleTy(context);
    default:
      ensure(dtype != DType::BFloat16, "bfloat16 reaches a back end as uint16");
      return llvm::Type::getIntNTy(context, 8 * itemsize(dtype));
  }
}

llvm::Value* emit_operation(IrBuilder& builder, Op op, DType from, DType to, Operands operands) {
  if (op == Op::Select) return builder.CreateSelect(operands[0], operands[1], operands[2]);
  if (op == Op::Cast || op == Op::Bitcast) {
    llvm::Type* type =
        operands[0]->getType()->getWithNewType(register_type(builder.getContext(), to));
    if (op == Op::Bitcast) return builder.CreateBitCast(operands[0], type);
    ensure(to != DType::Bool || from == to, "a cast to bool reaches a back end as a comparison");
    return cast(builder, operands[0], from, to, type);
  }
  llvm::Value* result =
      is_float(from) ? on_floats(builder, op, operands) : on_integers(builder, op, from, operands);
  if (result == nullptr) {
    fail_internal(fmt::format("{} of {} is not a machine op", ir::info(op).name, name(from)));
  }
  return result;
}

}  // namespace hotfuse::codegen
