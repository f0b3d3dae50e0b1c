// The function, its control flow and its constants.

#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/IR/CFG.h>
#include <llvm/IR/Constants.h>
#include <llvm/IR/CycleInfo.h>
#include <llvm/IR/Operator.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Support/raw_ostream.h>
#include <llvm/TargetParser/Triple.h>

#include <algorithm>

#include "standins/hip/executor/decoder.hpp"

namespace standin::amd {
namespace {

struct Placed {
  const llvm::BasicBlock* block;
  bool is_loop_end;  ///< Whether this is not the block, but the end of the loop that it heads.
};

/// Reverse post-order, but with each loop in one piece.
class BlockOrder {
 public:
  explicit BlockOrder(llvm::Function& function) : blocks_(&function) {
    cycles_.compute(function);
    place(nullptr);
  }

  std::vector<Placed> order;

 private:
  void place(const llvm::Cycle* loop) {
    for (const llvm::BasicBlock* block : blocks_) {
      const llvm::Cycle* inner = cycles_.getCycle(block);
      if (inner == loop) {
        order.push_back({block, false});
      } else if (inner != nullptr && inner->getParentCycle() == loop &&
                 inner->getHeader() == block) {
        if (!inner->isReducible()) refuse(kInvalidImage, "a loop has several entries");
        place(inner);
        order.push_back({block, true});
      }
    }
  }

  llvm::ReversePostOrderTraversal<llvm::Function*> blocks_;
  llvm::CycleInfo cycles_;
};

}  // namespace

void Decoder::unknown(const llvm::Value& value) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  value.print(stream);
  refuse(kInvalidImage, "unknown instruction or value: {}", llvm::StringRef(text).trim().str());
}

Program Decoder::run() && {
  const std::vector<Placed> order = BlockOrder(function_).order;
  for (uint32_t i = 0; i < order.size(); ++i) {
    (order[i].is_loop_end ? loop_ends_ : places_)[order[i].block] = i;
  }
  for (const llvm::BasicBlock& block : function_) {
    for (const llvm::PHINode& phi : block.phis()) {
      std::vector<Part> parts;
      flatten(phi.getType(), 0, parts);
      std::generate_n(std::back_inserter(values_[&phi]), parts.size(),
                      [&] { return program_.registers++; });
    }
  }

  for (const auto& [block, is_loop_end] : order) {
    block_ = &program_.blocks.emplace_back();
    if (is_loop_end) {
      block_->edges.push_back({places_[block]});
      continue;
    }
    if (block->isEntryBlock()) arguments();
    for (const llvm::Instruction& each : *block) {
      if (each.isTerminator()) {
        terminator(each);
      } else if (!llvm::isa<llvm::PHINode>(each)) {
        Registers result = instruction(each);
        values_[&each] = std::move(result);
      }
    }
  }
  const llvm::Attribute bounds = function_.getFnAttribute("amdgpu-flat-work-group-size");
  if (bounds.isValid()) bounds.getValueAsString().consumeInteger(10, program_.least_threads);
  allocate_registers(program_);
  return std::move(program_);
}

void Decoder::arguments() {
  if (function_.arg_size() != kernel_.arguments.size()) {
    refuse(kInvalidImage, "the IR has {} arguments and the metadata has {}", function_.arg_size(),
           kernel_.arguments.size());
  }
  for (const llvm::Argument& argument : function_.args()) {
    const auto [offset, bytes] = kernel_.arguments[argument.getArgNo()];
    llvm::Type* type = argument.hasByRefAttr() ? argument.getParamByRefType() : argument.getType();
    if (layout_.getTypeAllocSize(type) != bytes) {
      refuse(kInvalidImage, "argument {} has another size in the IR than in the metadata",
             argument.getArgNo());
    }
    const Register address = constant(kArgumentAperture + offset);
    values_[&argument] = argument.hasByRefAttr()
                             ? Registers{address}
                             : load(address, type, layout_.getABITypeAlign(type));
  }
}

void Decoder::terminator(const llvm::Instruction& instruction) {
  const llvm::BasicBlock& from = *instruction.getParent();
  if (const auto* branch = llvm::dyn_cast<llvm::BranchInst>(&instruction)) {
    if (branch->isConditional()) block_->conditions.push_back(scalar(branch->getCondition()));
    for (unsigned i = 0; i < branch->getNumSuccessors(); ++i) {
      block_->edges.push_back(edge(from, *branch->getSuccessor(i)));
    }
  } else if (const auto* choice = llvm::dyn_cast<llvm::SwitchInst>(&instruction)) {
    for (const auto& each : choice->cases()) {
      block_->conditions.push_back(
          compute("icmp.eq", 64, 1, scalar(choice->getCondition()), scalar(each.getCaseValue())));
      block_->edges.push_back(edge(from, *each.getCaseSuccessor()));
    }
    block_->edges.push_back(edge(from, *choice->getDefaultDest()));
  } else if (llvm::isa<llvm::UnreachableInst>(instruction)) {
    forbid(constant(1), "reached unreachable code");
    block_->edges.emplace_back();
  } else if (llvm::isa<llvm::ReturnInst>(instruction)) {
    block_->edges.emplace_back();
  } else {
    unknown(instruction);
  }
}

Edge Decoder::edge(const llvm::BasicBlock& from, const llvm::BasicBlock& to) {
  Edge edge{.block = places_[&to] <= places_[&from] ? loop_ends_[&to] : places_[&to]};
  for (const llvm::PHINode& phi : to.phis()) {
    const Registers targets = value(&phi);
    const Registers sources = value(phi.getIncomingValueForBlock(&from));
    for (size_t i = 0; i < targets.size(); ++i) {
      Register source = sources[i];
      if (source == targets[i]) continue;
      // Phis take their values at once, so one that an earlier move overwrites is saved first.
      if (std::ranges::any_of(edge.moves, [&](auto move) { return move.first == source; })) {
        source = compute("trunc", 64, 64, source);
      }
      edge.moves.emplace_back(targets[i], source);
    }
  }
  return edge;
}

Decoder::Registers Decoder::value(const llvm::Value* value) {
  if (const auto found = values_.find(value); found != values_.end()) return found->second;
  const auto* known = llvm::dyn_cast<llvm::Constant>(value);
  if (known == nullptr) unknown(*value);
  if (!known->getType()->isVectorTy() && !known->getType()->isAggregateType()) {
    return {constant(bits_of(*known))};
  }
  if (llvm::isa<llvm::ConstantExpr>(known)) unknown(*value);
  Registers elements;
  for (unsigned i = 0; const llvm::Constant* element = known->getAggregateElement(i); ++i) {
    elements.append(this->value(element));
  }
  return elements;
}

Register Decoder::constant(Word bits) {
  const auto [found, is_new] = constants_.emplace(bits, program_.registers);
  if (is_new) program_.constants.emplace_back(program_.registers++, bits);
  return found->second;
}

Word Decoder::address_of(const llvm::GlobalVariable& variable) {
  if (variable.getAddressSpace() != kSharedSpace) unknown(variable);
  const llvm::Align alignment = layout_.getPreferredAlign(&variable);
  const Word bytes = layout_.getTypeAllocSize(variable.getValueType());
  // An array of no size is the dynamic part, which follows the static part.
  if (bytes == 0) return llvm::alignTo(kernel_.static_shared_bytes, alignment);
  const auto [found, is_new] =
      shared_variables_.try_emplace(&variable, llvm::alignTo(static_shared_bytes_, alignment));
  if (is_new) static_shared_bytes_ = found->second + bytes;
  return found->second;
}

Word Decoder::bits_of(const llvm::Constant& constant) {
  const Word mask = low_bits(width(constant.getType()));
  if (llvm::isa<llvm::UndefValue>(constant)) return kUndefined & mask;
  if (constant.isNullValue()) return 0;
  if (const auto* integer = llvm::dyn_cast<llvm::ConstantInt>(&constant)) {
    return integer->getZExtValue();
  }
  if (const auto* real = llvm::dyn_cast<llvm::ConstantFP>(&constant)) {
    return real->getValueAPF().bitcastToAPInt().getZExtValue();
  }
  if (const auto* variable = llvm::dyn_cast<llvm::GlobalVariable>(&constant)) {
    return address_of(*variable);
  }
  const auto* expression = llvm::dyn_cast<llvm::ConstantExpr>(&constant);
  if (expression == nullptr) unknown(constant);
  const Word first = bits_of(*expression->getOperand(0));
  if (const auto* address = llvm::dyn_cast<llvm::GEPOperator>(expression)) {
    llvm::APInt offset(width(constant.getType()), 0);
    if (!address->accumulateConstantOffset(layout_, offset)) unknown(constant);
    return (first + offset.getZExtValue()) & mask;
  }
  if (!expression->isCast()) unknown(constant);
  const bool leaves_shared = llvm::isa<llvm::AddrSpaceCastOperator>(expression) &&
                             is_shared(expression->getOperand(0)->getType());
  return (leaves_shared ? kSharedAperture + first : first) & mask;
}

unsigned Decoder::width(llvm::Type* type) const {
  const auto bits = layout_.getTypeSizeInBits(type->getScalarType()).getFixedValue();
  if (bits > 64) refuse(kInvalidImage, "unknown type, of {} bits", bits);
  return static_cast<unsigned>(bits);
}

void Decoder::flatten(llvm::Type* type, uint32_t offset, std::vector<Part>& parts) const {
  if (auto* record = llvm::dyn_cast<llvm::StructType>(type)) {
    for (unsigned i = 0; i < record->getNumElements(); ++i) {
      flatten(record->getElementType(i),
              offset + layout_.getStructLayout(record)->getElementOffset(i), parts);
    }
  } else if (type->isArrayTy() || type->isVectorTy()) {
    llvm::Type* element = type->getContainedType(0);
    const auto count = type->isArrayTy()
                           ? type->getArrayNumElements()
                           : llvm::cast<llvm::FixedVectorType>(type)->getNumElements();
    for (unsigned i = 0; i < count; ++i) {
      flatten(element, offset + (i * layout_.getTypeAllocSize(element)), parts);
    }
  } else {
    parts.push_back({.offset = offset, .bytes = (width(type) + 7) / 8});
  }
}

Program decode(std::string_view bitcode, const KernelInfo& kernel) {
  llvm::LLVMContext context;
  auto module = llvm::parseBitcodeFile(llvm::MemoryBufferRef(bitcode, "kernel"), context);
  if (!module) {
    refuse(kInvalidImage, "the IR cannot be read: {}", llvm::toString(module.takeError()));
  }
  llvm::Function* function = (*module)->getFunction(kernel.name);
  if (!llvm::Triple((*module)->getTargetTriple()).isAMDGCN() || function == nullptr ||
      function->empty() || function->getCallingConv() != llvm::CallingConv::AMDGPU_KERNEL) {
    refuse(kInvalidImage, "the IR has no AMDGPU kernel named {}", kernel.name);
  }
  std::string faults;
  llvm::raw_string_ostream stream(faults);
  if (llvm::verifyFunction(*function, &stream)) {
    refuse(kInvalidImage, "the IR is malformed: {}", faults);
  }
  return Decoder(*function, kernel).run();
}

}  // namespace standin::amd
