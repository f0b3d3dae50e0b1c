// Instructions and intrinsics. One that is neither here nor in arithmetic.cpp is refused.

#include <llvm/IR/GetElementPtrTypeIterator.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/IntrinsicsAMDGPU.h>

#include <algorithm>
#include <bit>

#include "standins/hip/executor/decoder.hpp"

namespace standin::amd {
namespace {

using Kind = Instruction::Kind;
using Opcode = llvm::Instruction;
namespace id = llvm::Intrinsic;

constexpr std::string_view kReduce = "llvm.vector.reduce.";

std::string suffix(llvm::Type* type) {
  if (type->isBFloatTy()) return ".bf16";
  return type->isFloatingPointTy() ? ".f" + std::to_string(type->getScalarSizeInBits()) : "";
}

bool only_reads_bits(std::string_view name) {
  return name == "fneg" || name == "llvm.fabs" || name == "llvm.copysign" ||
         name == "llvm.is.fpclass";
}

}  // namespace

Register Decoder::emit(Instruction instruction) {
  instruction.result = program_.registers++;
  return block_->instructions.emplace_back(std::move(instruction)).result;
}

Register Decoder::compute(std::string_view name, unsigned from, unsigned to, Register a, Register b,
                          Register c) {
  return emit({.a = a,
               .b = b,
               .c = c,
               .operation = find_operation(name),
               .widths = {.sign = Word{1} << (from - 1), .mask = low_bits(to)}});
}

void Decoder::forbid(Register condition, const char* complaint) {
  emit({.kind = Kind::Forbid, .a = condition, .complaint = complaint});
}

Register Decoder::flat_address(const llvm::Value* pointer) {
  const Register address = scalar(pointer);
  if (is_shared(pointer->getType()))
    return compute("or", 64, 64, address, constant(kSharedAperture));
  if (width(pointer->getType()) != 64) unknown(*pointer);
  return address;
}

Register Decoder::element_address(const llvm::GetElementPtrInst& instruction) {
  const unsigned bits = width(instruction.getType());
  llvm::APInt offset(bits, 0);
  Register address = scalar(instruction.getPointerOperand());
  if (instruction.getType()->isVectorTy()) unknown(instruction);
  for (auto step = llvm::gep_type_begin(instruction); step != llvm::gep_type_end(instruction);
       ++step) {
    const auto* index = llvm::dyn_cast<llvm::ConstantInt>(step.getOperand());
    if (llvm::StructType* record = step.getStructTypeOrNull()) {
      offset += layout_.getStructLayout(record)->getElementOffset(index->getZExtValue());
    } else if (const Word stride = step.getSequentialElementStride(layout_); index != nullptr) {
      offset += index->getSExtValue() * stride;
    } else {
      address = compute("index", width(step.getOperand()->getType()), bits, address,
                        scalar(step.getOperand()), constant(stride));
    }
  }
  if (offset.isZero()) return address;
  return compute("add", bits, bits, address, constant(offset.getZExtValue()));
}

std::vector<Part> Decoder::parts_in_memory(llvm::Type* type) const {
  if (!type->isAggregateType() && (width(type) < 8 || !std::has_single_bit(width(type)))) {
    refuse(kInvalidImage, "unknown access, to elements of {} bits", width(type));
  }
  std::vector<Part> parts;
  flatten(type, 0, parts);
  return parts;
}

Decoder::Registers Decoder::load(Register address, llvm::Type* type, llvm::Align alignment) {
  Instruction load{.kind = Instruction::Kind::Load,
                   .a = address,
                   .alignment = static_cast<uint32_t>(alignment.value())};
  load.parts = parts_in_memory(type);
  Registers loaded;
  for (Part& part : load.parts) loaded.push_back(part.value = program_.registers++);
  block_->instructions.push_back(std::move(load));
  return loaded;
}

void Decoder::store(const llvm::StoreInst& instruction) {
  Instruction store{.kind = Instruction::Kind::Store,
                    .a = flat_address(instruction.getPointerOperand()),
                    .alignment = static_cast<uint32_t>(instruction.getAlign().value())};
  store.parts = parts_in_memory(instruction.getValueOperand()->getType());
  const Registers stored = value(instruction.getValueOperand());
  for (size_t i = 0; i < stored.size(); ++i) store.parts[i].value = stored[i];
  block_->instructions.push_back(std::move(store));
}

Decoder::Registers Decoder::bitcast(const llvm::Instruction& instruction) {
  const unsigned from = width(instruction.getOperand(0)->getType());
  const unsigned to = width(instruction.getType());
  Registers source = value(instruction.getOperand(0));
  if (from == to) return source;
  if (from % to != 0 && to % from != 0) unknown(instruction);
  Registers result;
  for (unsigned bit = 0; bit < from * source.size(); bit += std::min(from, to)) {
    const Register part = source[bit / from];
    if (from > to) {
      result.push_back(compute("lshr", from, to, part, constant(bit % from)));
    } else if (bit % to == 0) {
      result.push_back(part);
    } else {
      result.back() =
          compute("or", to, to, result.back(), compute("shl", to, to, part, constant(bit % to)));
    }
  }
  return result;
}

Register Decoder::flushed(Register bits, llvm::Type* type) {
  const bool flushes = type->isFloatTy() ? kernel_.flushes_float32 : kernel_.flushes_other_floats;
  if (!type->isFloatingPointTy() || !flushes) return bits;
  if (flushed_.contains(bits)) return bits;
  const Register result = compute("flush" + suffix(type), width(type), width(type), bits);
  flushed_.insert(result);
  return result;
}

Register Decoder::operation(const llvm::Instruction& origin, const std::string& name,
                            llvm::Type* from, llvm::Type* to, Registers operands) {
  const std::string typed = name + suffix(from) + (from == to ? "" : suffix(to));
  if (find_operation(typed) == nullptr) {
    if (!from->isHalfTy() && !to->isHalfTy()) unknown(origin);
    // Float64 is wide enough that rounding through it changes no float16 result.
    llvm::Type* wide = llvm::Type::getDoubleTy(to->getContext());
    if (from->isHalfTy()) {
      for (Register& operand : operands)
        operand = operation(origin, "fpext", from, wide, {operand});
    }
    const Register result = operation(origin, name, from->isHalfTy() ? wide : from,
                                      to->isHalfTy() ? wide : to, operands);
    return to->isHalfTy() ? operation(origin, "fptrunc", wide, to, {result}) : result;
  }
  const bool rounds = !only_reads_bits(name);
  for (Register& operand : operands) operand = rounds ? flushed(operand, from) : operand;
  operands.resize(3, kZero);
  if (origin.isIntDivRem()) {
    forbid(compute(name[0] == 's' ? "undefined.quotient" : "icmp.eq", width(from), 1,
                   name[0] == 's' ? operands[0] : kZero, operands[1]),
           "divided an integer by zero, or the least integer by -1");
  }
  const Register result =
      compute(typed, width(from), width(to), operands[0], operands[1], operands[2]);
  return rounds ? flushed(result, to) : result;
}

Decoder::Registers Decoder::elementwise(const llvm::Instruction& instruction,
                                        const std::string& name,
                                        llvm::ArrayRef<const llvm::Value*> operands) {
  if (operands.empty() || operands.size() > 3 || instruction.getType()->isVoidTy()) {
    unknown(instruction);
  }
  llvm::SmallVector<Registers, 3> values;
  size_t count = 1;
  for (const llvm::Value* operand : operands) {
    count = std::max(count, values.emplace_back(value(operand)).size());
  }
  Registers results;
  for (size_t i = 0; i < count; ++i) {
    Registers elements;
    for (const Registers& each : values) elements.push_back(each[each.size() == 1 ? 0 : i]);
    results.push_back(name == "select"
                          ? compute(name, 64, 64, elements[0], elements[1], elements[2])
                          : operation(instruction, name, operands[0]->getType()->getScalarType(),
                                      instruction.getType()->getScalarType(), elements));
  }
  return results;
}

Decoder::Registers Decoder::rearrange(const llvm::Instruction& instruction) {
  Registers elements = value(instruction.getOperand(0));
  if (const auto* shuffle = llvm::dyn_cast<llvm::ShuffleVectorInst>(&instruction)) {
    elements.append(value(shuffle->getOperand(1)));
    Registers chosen;
    for (const int i : shuffle->getShuffleMask())
      chosen.push_back(i < 0 ? constant(kUndefined & low_bits(width(shuffle->getType())))
                             : elements[i]);
    return chosen;
  }
  const auto* index = llvm::dyn_cast<llvm::ConstantInt>(*(instruction.op_end() - 1));
  if (index == nullptr || index->getZExtValue() >= elements.size()) unknown(instruction);
  Register& element = elements[index->getZExtValue()];
  if (llvm::isa<llvm::ExtractElementInst>(instruction)) return {element};
  element = scalar(instruction.getOperand(1));
  return elements;
}

Register Decoder::reduce(const llvm::IntrinsicInst& call, const std::string& combiner) {
  Registers elements;
  for (const llvm::Value* operand : call.args()) elements.append(value(operand));
  const std::string name = find_operation("llvm." + combiner) ? "llvm." + combiner : combiner;
  Register total = elements.front();
  for (const Register element : llvm::drop_begin(elements)) {
    total = operation(call, name, call.getType(), call.getType(), {total, element});
  }
  return total;
}

Decoder::Registers Decoder::intrinsic(const llvm::IntrinsicInst& call) {
  const auto argument = [&](unsigned i) { return scalar(call.getArgOperand(i)); };
  const std::string name = id::getBaseName(call.getIntrinsicID()).str();
  switch (call.getIntrinsicID()) {
    case id::amdgcn_workitem_id_x:
    case id::amdgcn_workitem_id_y:
    case id::amdgcn_workitem_id_z:
      return {kThreadIndex + name.back() - 'x'};
    case id::amdgcn_workgroup_id_x:
    case id::amdgcn_workgroup_id_y:
    case id::amdgcn_workgroup_id_z:
      return {kBlockIndex + name.back() - 'x'};
    case id::amdgcn_ds_bpermute:
      return {emit({.kind = Kind::Permute,
                    .a = compute("lshr", 32, 32, argument(0), constant(2)),
                    .b = argument(1)})};
    case id::amdgcn_s_barrier:
      return {emit({.kind = Kind::Barrier})};
    case id::assume:
      forbid(compute("icmp.eq", 1, 1, argument(0)), "broke an assumption");
      return {};
    case id::trap:
      forbid(constant(1), "trapped");
      return {};
    case id::expect:
      return value(call.getArgOperand(0));
    case id::experimental_noalias_scope_decl:
      return {};
    default:
      if (name.starts_with(kReduce)) return {reduce(call, name.substr(kReduce.size()))};
      return elementwise(call, name, llvm::SmallVector<const llvm::Value*, 3>(call.args()));
  }
}

Decoder::Registers Decoder::instruction(const llvm::Instruction& instruction) {
  if (llvm::isa<llvm::FenceInst>(instruction)) return {};
  if (instruction.isAtomic()) unknown(instruction);
  if (const auto* call = llvm::dyn_cast<llvm::IntrinsicInst>(&instruction)) return intrinsic(*call);
  llvm::SmallVector<const llvm::Value*, 3> operands(instruction.operand_values());
  switch (instruction.getOpcode()) {
    case Opcode::Load:
      return load(flat_address(operands[0]), instruction.getType(),
                  llvm::cast<llvm::LoadInst>(instruction).getAlign());
    case Opcode::Store:
      store(llvm::cast<llvm::StoreInst>(instruction));
      return {};
    case Opcode::GetElementPtr:
      return {element_address(llvm::cast<llvm::GetElementPtrInst>(instruction))};
    case Opcode::ZExt:
    case Opcode::Freeze:
      return value(operands[0]);
    case Opcode::BitCast:
      return bitcast(instruction);
    case Opcode::AddrSpaceCast:
      if (!is_shared(instruction.getType())) return {flat_address(operands[0])};
      [[fallthrough]];
    case Opcode::PtrToInt:
    case Opcode::IntToPtr:
      return elementwise(instruction, "trunc", operands);
    case Opcode::ExtractElement:
    case Opcode::InsertElement:
    case Opcode::ShuffleVector:
      return rearrange(instruction);
    case Opcode::ICmp:
    case Opcode::FCmp: {
      auto predicate = llvm::cast<llvm::CmpInst>(instruction).getPredicate();
      if (llvm::CmpInst::getPredicateName(predicate).contains('g')) {
        predicate = llvm::CmpInst::getSwappedPredicate(predicate);
        std::swap(operands[0], operands[1]);
      }
      return elementwise(instruction,
                         std::string(instruction.getOpcodeName()) + "." +
                             llvm::CmpInst::getPredicateName(predicate).str(),
                         operands);
    }
    case Opcode::Call: {
      // An empty statement only hides a value from the optimiser.
      const auto* code = llvm::dyn_cast<llvm::InlineAsm>(operands.back());
      if (code != nullptr && llvm::StringRef(code->getAsmString()).empty() &&
          code->getConstraintString() == "=v,0") {
        return value(operands[0]);
      }
      unknown(instruction);
    }
    case Opcode::Alloca:
      unknown(instruction);
    default:
      return elementwise(instruction, instruction.getOpcodeName(), operands);
  }
}

}  // namespace standin::amd
