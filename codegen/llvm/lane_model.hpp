// What differs between a CPU, whose lanes are those of a vector, and a GPU, whose lanes are the
// threads of a block. The rest of the LLVM emitter is the same for both.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include <memory>
#include <string_view>

#include "codegen/emitter.hpp"
#include "codegen/target.hpp"

namespace hotfuse::codegen {

using IrBuilder = llvm::IRBuilder<>;

/// `Entry`, as LLVM values.
struct Parameters {
  llvm::Value* records;
  llvm::Value* scratch;
  llvm::Value* first;
  llvm::Value* bound;
  llvm::Value* thread = nullptr;  ///< Null on a CPU, as is `slots`.
  llvm::Value* slots = nullptr;   ///< A pointer to them.
};

/// The memory of one load or store.
struct Place {
  Lanes::Kind kind;
  llvm::Value* pointer;
  llvm::Type* element;            ///< A whole number of bytes; for a run, a vector of them.
  llvm::Value* stride = nullptr;  ///< In elements, if the kind is Strided or Indexed.
  llvm::Value* mask = nullptr;    ///< Varying unless the kind is Uniform.
  bool streams = false;
  llvm::Value* count = nullptr;

  [[nodiscard]] unsigned element_bytes() const {
    return static_cast<unsigned>(element->getPrimitiveSizeInBits().getFixedValue() / 8);
  }
  [[nodiscard]] llvm::Align alignment() const { return llvm::Align(element_bytes()); }
};

/// The methods are those of `Emitter`. Their operands are varying, except as `Place` says.
class LaneModel {
 public:
  LaneModel() = default;
  LaneModel(const LaneModel&) = delete;
  LaneModel& operator=(const LaneModel&) = delete;
  virtual ~LaneModel() = default;

  /// Adds the function to `module`, and moves the builder into it.
  virtual Parameters begin(llvm::Module& module, std::string_view name) = 0;
  /// Adds what must come before the function returns.
  virtual void end() {}
  virtual void set_lanes(unsigned lanes) = 0;

  virtual llvm::Value* spread(llvm::Value* uniform) = 0;
  /// `spread`, for code that seldom runs, and so should above all be quick to compile.
  virtual llvm::Value* spread_rarely(llvm::Value* uniform) { return spread(uniform); }
  virtual llvm::Value* lane_index() = 0;
  virtual llvm::Value* exchange(llvm::Value* value, unsigned distance) = 0;
  virtual llvm::Value* first_lane(llvm::Value* value) = 0;
  virtual llvm::Value* any(llvm::Value* condition) = 0;

  virtual llvm::Value* load(const Place& place) = 0;
  virtual void store(const Place& place, llvm::Value* value) = 0;
  virtual void prefetch(llvm::Value* pointer) = 0;
  virtual void barrier() = 0;
};

std::unique_ptr<LaneModel> vector_lanes(IrBuilder& builder, const Target& target);
std::unique_ptr<LaneModel> wave_lanes(IrBuilder& builder, const Target& target);

/// A new block at the end of the function that is being built.
inline llvm::BasicBlock* append_block(IrBuilder& builder, const char* name) {
  return llvm::BasicBlock::Create(builder.getContext(), name,
                                  builder.GetInsertBlock()->getParent());
}

/// A stack slot. It is made in the entry block, so that a loop does not grow the stack.
inline llvm::AllocaInst* stack_slot(IrBuilder& builder, llvm::Type* type) {
  llvm::BasicBlock& entry = builder.GetInsertBlock()->getParent()->getEntryBlock();
  return IrBuilder(&entry, entry.begin()).CreateAlloca(type);
}

}  // namespace hotfuse::codegen
