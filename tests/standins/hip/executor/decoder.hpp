// The state of the decoder. A pointer to shared memory is a 32-bit offset, as on the chip.
#pragma once

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/SmallVector.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/Module.h>

#include <string>
#include <unordered_map>

#include "standins/hip/codes.hpp"
#include "standins/hip/executor/decode.hpp"

namespace standin::amd {

class Decoder {
 public:
  Decoder(llvm::Function& function, const KernelInfo& kernel)
      : function_(function), layout_(function.getParent()->getDataLayout()), kernel_(kernel) {}

  Program run() &&;

 private:
  /// A register for each element of a value.
  using Registers = llvm::SmallVector<Register, 4>;

  static constexpr unsigned kSharedSpace = 3;
  static bool is_shared(llvm::Type* pointer) {
    return pointer->getPointerAddressSpace() == kSharedSpace;
  }

  [[noreturn]] static void unknown(const llvm::Value& value);

  // In decode.cpp.
  void arguments();
  void terminator(const llvm::Instruction& instruction);
  Edge edge(const llvm::BasicBlock& from, const llvm::BasicBlock& to);
  Registers value(const llvm::Value* value);
  Register scalar(const llvm::Value* operand) { return value(operand).front(); }
  Register constant(Word bits);
  Word address_of(const llvm::GlobalVariable& variable);
  Word bits_of(const llvm::Constant& constant);
  unsigned width(llvm::Type* type) const;
  void flatten(llvm::Type* type, uint32_t offset, std::vector<Part>& parts) const;

  // In decode_instructions.cpp.
  Register flat_address(const llvm::Value* pointer);
  Register element_address(const llvm::GetElementPtrInst& instruction);
  std::vector<Part> parts_in_memory(llvm::Type* type) const;
  Registers load(Register address, llvm::Type* type, llvm::Align alignment);
  void store(const llvm::StoreInst& instruction);
  Registers bitcast(const llvm::Instruction& instruction);
  Register emit(Instruction instruction);
  Register compute(std::string_view name, unsigned from, unsigned to, Register a,
                   Register b = kZero, Register c = kZero);
  void forbid(Register condition, const char* complaint);
  Register flushed(Register bits, llvm::Type* type);
  Register operation(const llvm::Instruction& origin, const std::string& name, llvm::Type* from,
                     llvm::Type* to, Registers operands);
  Registers elementwise(const llvm::Instruction& instruction, const std::string& name,
                        llvm::ArrayRef<const llvm::Value*> operands);
  Registers rearrange(const llvm::Instruction& instruction);
  Register reduce(const llvm::IntrinsicInst& call, const std::string& combiner);
  Registers intrinsic(const llvm::IntrinsicInst& call);
  Registers instruction(const llvm::Instruction& instruction);

  llvm::Function& function_;
  const llvm::DataLayout& layout_;
  const KernelInfo& kernel_;
  Program program_;
  Block* block_ = nullptr;
  llvm::DenseMap<const llvm::Value*, Registers> values_;
  llvm::DenseSet<Register> flushed_;  ///< The registers that cannot hold a subnormal.
  std::unordered_map<Word, Register> constants_;
  llvm::DenseMap<const llvm::GlobalVariable*, Word> shared_variables_;
  Word static_shared_bytes_ = 0;
  /// Where each block is in the program, and where the edges that go back to it lead first.
  llvm::DenseMap<const llvm::BasicBlock*, uint32_t> places_;
  llvm::DenseMap<const llvm::BasicBlock*, uint32_t> loop_ends_;
};

}  // namespace standin::amd
