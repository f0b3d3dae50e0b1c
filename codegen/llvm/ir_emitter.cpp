#include "codegen/llvm/ir_emitter.hpp"

#include <llvm/IR/Dominators.h>
#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/Module.h>
#include <llvm/Transforms/Utils/PromoteMemToReg.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "codegen/llvm/lane_model.hpp"
#include "codegen/llvm/operations.hpp"
#include "support/error.hpp"

namespace hotfuse::codegen {
namespace {

/// The lowering has unrolled what gains by it, and ptxas would spend registers on more.
void forbid_unrolling(llvm::Instruction& foot) {
  llvm::LLVMContext& context = foot.getContext();
  llvm::MDNode* hint =
      llvm::MDNode::get(context, llvm::MDString::get(context, "llvm.loop.unroll.disable"));
  llvm::MDNode* loop = llvm::MDNode::getDistinct(context, {nullptr, hint});
  loop->replaceOperandWith(0, loop);
  foot.setMetadata(llvm::LLVMContext::MD_loop, loop);
}

class IrEmitter final : public Emitter {
 public:
  IrEmitter(llvm::Module& module, const Target& target)
      : module_(module),
        builder_(module.getContext()),
        model_(target.machine.is_gpu() ? wave_lanes(builder_, target)
                                       : vector_lanes(builder_, target)) {}

  Entry begin(std::string_view name) override {
    const Parameters parameters = model_->begin(module_, name);
    global_pointer_ = parameters.records->getType();
    slots_ = parameters.slots;
    return {.records = add({.ir = parameters.records, .into_records = true}),
            .scratch = add({.ir = parameters.scratch}),
            .first = add({.ir = parameters.first}),
            .bound = add({.ir = parameters.bound}),
            .thread = add(
                {.ir = parameters.thread != nullptr ? parameters.thread : builder_.getInt64(0)})};
  }

  llvm::Function& finish() {
    ensure(global_pointer_ != nullptr && open_.empty(), "a kernel begins, and ends all it opens");
    model_->end();
    builder_.CreateRetVoid();
    llvm::Function& function = *builder_.GetInsertBlock()->getParent();
    std::vector<llvm::AllocaInst*> slots;
    slots.reserve(variables_.size());
    for (const Item& variable : variables_) slots.push_back(slot_of(variable));
    llvm::DominatorTree dominators(function);
    llvm::PromoteMemToReg(slots, dominators);
    return function;
  }

  void keep_order() override { builder_.GetInsertBlock()->getParent()->addFnAttr(kKeepsOrder); }

  void set_lanes(unsigned lanes) override { model_->set_lanes(lanes); }

  [[nodiscard]] DType dtype(Value value) const override { return item(value).dtype; }
  [[nodiscard]] bool is_varying(Value value) const override { return item(value).varying; }

  Value constant(DType dtype, Bits bits) override {
    llvm::Type* type = register_type(module_.getContext(), dtype);
    const unsigned width = type->getScalarSizeInBits();
    llvm::Value* integer = builder_.getIntN(width, bits & llvm::maskTrailingOnes<Bits>(width));
    return add({builder_.CreateBitCast(integer, type), dtype});
  }

  Value lane_index() override { return add({model_->lane_index(), DType::Int32, true}); }

  Value spread(Value value) override {
    return is_varying(value) ? value : add({varying(value), dtype(value), true});
  }

  Value apply(ir::Op op, DType result, std::span<const Value> operands) override {
    ensure(!operands.empty() && std::ssize(operands) == ir::info(op).arity,
           "an op has as many operands as its arity");
    const bool varies = std::ranges::any_of(operands, [&](Value x) { return is_varying(x); });
    llvm::SmallVector<llvm::Value*, 3> values;
    for (const Value operand : operands) values.push_back(shaped(operand, varies));
    return add(
        {emit_operation(builder_, op, dtype(operands.back()), result, values), result, varies});
  }

  Value exchange(Value value, unsigned distance) override {
    if (!is_varying(value)) return value;
    return add({model_->exchange(varying(value), distance), dtype(value), true});
  }

  Value shuffle(Value a, Value b, std::span<const int> sources) override {
    ensure(slots_ == nullptr, "only a CPU kernel has shuffles");
    return add(
        {builder_.CreateShuffleVector(varying(a), varying(b), {sources.data(), sources.size()}),
         dtype(a), true});
  }

  Value first_lane(Value value) override {
    return is_varying(value) ? add({model_->first_lane(varying(value)), dtype(value)}) : value;
  }

  Value any(Value condition) override {
    return is_varying(condition) ? add({model_->any(varying(condition)), DType::Bool}) : condition;
  }

  Value to_pointer(Value address) override {
    return add({.ir = builder_.CreateIntToPtr(uniform(address), global_pointer_)});
  }

  Value to_address(Value pointer) override {
    return add({.ir = builder_.CreatePtrToInt(uniform(pointer), builder_.getInt64Ty())});
  }

  Value slot(Value number) override {
    ensure(slots_ != nullptr, "only a GPU kernel has slots");
    llvm::Type* word = builder_.getInt64Ty();
    return add({.ir = builder_.CreateLoad(
                    word, builder_.CreateInBoundsGEP(word, slots_, uniform(number)))});
  }

  Value advance(Value pointer, Value elements, DType dtype) override {
    return add({.ir = builder_.CreateGEP(memory_type(dtype), uniform(pointer), uniform(elements)),
                .into_records = item(pointer).into_records});
  }

  Value load(Value pointer, DType dtype, const Lanes& lanes) override {
    llvm::Value* loaded = model_->load(place(pointer, dtype, lanes));
    mark_if_record(loaded, pointer);
    if (dtype == DType::Bool) loaded = builder_.CreateIsNotNull(loaded);
    return add({loaded, dtype, lanes.kind != Lanes::Kind::Uniform});
  }

  void store(Value pointer, Value value, const Lanes& lanes) override {
    ensure(!item(pointer).into_records, "a kernel does not write to its records");
    model_->store(place(pointer, dtype(value), lanes),
                  as_stored(value, lanes.kind != Lanes::Kind::Uniform));
  }

  std::vector<Value> load_run(Value pointer, DType dtype, unsigned count) override {
    llvm::Value* run = model_->load(run_place(pointer, dtype, count));
    std::vector<Value> values;
    for (unsigned i = 0; i < count; ++i) {
      llvm::Value* element = builder_.CreateExtractElement(run, i);
      values.push_back(
          add({dtype == DType::Bool ? builder_.CreateIsNotNull(element) : element, dtype, true}));
    }
    return values;
  }

  void store_run(Value pointer, std::span<const Value> values) override {
    const Place run = run_place(pointer, dtype(values[0]), static_cast<unsigned>(values.size()));
    llvm::Value* stored = llvm::PoisonValue::get(run.element);
    for (std::size_t i = 0; i < values.size(); ++i) {
      stored = builder_.CreateInsertElement(stored, as_stored(values[i], true), i);
    }
    model_->store(run, stored);
  }

  void prefetch(Value pointer) override { model_->prefetch(uniform(pointer)); }
  void barrier() override { model_->barrier(); }

  Variable declare(Value initial) override {
    Item variable = item(initial);
    variable.ir = stack_slot(builder_, variable.ir->getType());
    variable.into_records = false;
    builder_.CreateStore(item(initial).ir, variable.ir);
    variables_.push_back(variable);
    return static_cast<Variable>(variables_.size() - 1);
  }

  Value get(Variable variable) override {
    Item value = item(variable);
    value.ir = builder_.CreateLoad(slot_of(value)->getAllocatedType(), value.ir);
    return add(value);
  }

  void set(Variable variable, Value value) override {
    llvm::AllocaInst* slot = slot_of(item(variable));
    llvm::Value* stored = shaped(value, item(variable).varying);
    ensure(stored->getType() == slot->getAllocatedType(), "a variable keeps its type");
    builder_.CreateStore(stored, slot);
  }

  /// The test is made once before the loop and then at its foot, as loop rotation would leave it.
  Value begin_loop(Value from, Value to, Value step) override {
    Region loop{
        .after = append_block(builder_, "loop.done"), .to = uniform(to), .step = uniform(step)};
    if (runs_once(uniform(from), loop)) {
      open_.push_back(loop);
      return from;
    }
    llvm::BasicBlock* before = builder_.GetInsertBlock();
    llvm::BasicBlock* body = append_block(builder_, "loop");
    branch(builder_.CreateICmpSLT(uniform(from), loop.to), body, loop.after);
    builder_.SetInsertPoint(body);
    loop.index = builder_.CreatePHI(builder_.getInt64Ty(), 2);
    loop.index->addIncoming(uniform(from), before);
    open_.push_back(loop);
    return add({.ir = loop.index});
  }

  void leave_loop_if(Value condition) override {
    ensure(!open_.empty() && open_.back().is_loop(), "leave_loop_if leaves a loop");
    llvm::BasicBlock* rest = append_block(builder_, "loop.rest");
    builder_.CreateCondBr(uniform(condition), open_.back().after, rest);
    builder_.SetInsertPoint(rest);
  }

  void end_loop() override {
    ensure(!open_.empty() && open_.back().is_loop(), "end_loop ends a loop");
    const Region& loop = open_.back();
    if (loop.index == nullptr) {
      builder_.CreateBr(loop.after);
    } else {
      llvm::Value* next = builder_.CreateNSWAdd(loop.index, loop.step);
      loop.index->addIncoming(next, builder_.GetInsertBlock());
      llvm::Instruction* foot = builder_.CreateCondBr(builder_.CreateICmpSLT(next, loop.to),
                                                      loop.index->getParent(), loop.after);
      if (slots_ != nullptr) forbid_unrolling(*foot);
    }
    close_region();
  }

  void begin_if(Value condition, bool unlikely) override {
    open_.push_back({.after = append_block(builder_, "if.done"), .is_unlikely = unlikely});
    llvm::BasicBlock* body = append_block(builder_, "if");
    branch(
        uniform(condition), body, open_.back().after,
        unlikely ? llvm::MDBuilder(module_.getContext()).createUnlikelyBranchWeights() : nullptr);
    builder_.SetInsertPoint(body);
  }

  /// The block where a false condition leads becomes the other branch.
  void begin_else() override {
    ensure(!open_.empty() && !open_.back().is_loop(), "begin_else follows a branch");
    llvm::BasicBlock* otherwise =
        std::exchange(open_.back().after, append_block(builder_, "if.done"));
    open_.back().is_unlikely = false;
    builder_.CreateBr(open_.back().after);
    otherwise->moveAfter(builder_.GetInsertBlock());
    builder_.SetInsertPoint(otherwise);
  }

  void end_if() override {
    ensure(!open_.empty() && !open_.back().is_loop(), "end_if ends a branch");
    builder_.CreateBr(open_.back().after);
    close_region();
  }

 private:
  /// A value, or a variable's slot. A pointer counts as an int64.
  struct Item {
    llvm::Value* ir = nullptr;
    DType dtype = DType::Int64;
    bool varying = false;
    bool into_records = false;
  };

  /// An open loop or branch. A loop that is known to run once has no index.
  struct Region {
    llvm::BasicBlock* after = nullptr;
    llvm::PHINode* index = nullptr;
    llvm::Value* to = nullptr;
    llvm::Value* step = nullptr;
    bool is_unlikely = false;

    [[nodiscard]] bool is_loop() const { return to != nullptr; }
  };

  /// No later pass would remove such a loop.
  static bool runs_once(llvm::Value* from, const Region& loop) {
    const auto* first = llvm::dyn_cast<llvm::ConstantInt>(from);
    const auto* to = llvm::dyn_cast<llvm::ConstantInt>(loop.to);
    const auto* step = llvm::dyn_cast<llvm::ConstantInt>(loop.step);
    if (first == nullptr || to == nullptr || step == nullptr) return false;
    const std::int64_t length = to->getSExtValue() - first->getSExtValue();
    return length > 0 && length <= step->getSExtValue();
  }

  Value add(const Item& value) {
    values_.push_back(value);
    return static_cast<Value>(values_.size() - 1);
  }

  [[nodiscard]] Item item(Value value) const { return values_.at(static_cast<std::size_t>(value)); }
  [[nodiscard]] Item item(Variable variable) const {
    return variables_.at(static_cast<std::size_t>(variable));
  }
  static llvm::AllocaInst* slot_of(const Item& variable) {
    return llvm::cast<llvm::AllocaInst>(variable.ir);
  }

  llvm::Value* uniform(Value value) {
    ensure(!is_varying(value), "addresses, bounds and branches are uniform");
    return item(value).ir;
  }
  llvm::Value* varying(Value value) {
    if (is_varying(value)) return item(value).ir;
    const bool is_rare = !open_.empty() && open_.back().is_unlikely;
    return is_rare ? model_->spread_rarely(item(value).ir) : model_->spread(item(value).ir);
  }
  llvm::Value* shaped(Value value, bool varies) { return varies ? varying(value) : uniform(value); }

  llvm::Type* memory_type(DType dtype) {
    if (dtype == DType::Bool) return builder_.getInt8Ty();
    return register_type(module_.getContext(), carrier(dtype));
  }

  Place place(Value pointer, DType dtype, const Lanes& lanes) {
    ensure(!is_half(dtype), "16-bit floats are loaded and stored as uint16");
    Place place{.kind = lanes.kind, .pointer = uniform(pointer), .element = memory_type(dtype)};
    if (lanes.kind == Lanes::Kind::Strided) place.stride = uniform(lanes.stride);
    if (lanes.kind == Lanes::Kind::Indexed) place.stride = varying(lanes.stride);
    if (lanes.mask) place.mask = shaped(*lanes.mask, lanes.kind != Lanes::Kind::Uniform);
    place.streams = lanes.streams;
    if (lanes.count) place.count = uniform(*lanes.count);
    return place;
  }

  Place run_place(Value pointer, DType dtype, unsigned count) {
    ensure(slots_ != nullptr, "only a GPU kernel has runs");
    return {.kind = Lanes::Kind::Contiguous,
            .pointer = uniform(pointer),
            .element = llvm::FixedVectorType::get(memory_type(dtype), count)};
  }

  llvm::Value* as_stored(Value value, bool varies) {
    llvm::Value* stored = shaped(value, varies);
    if (dtype(value) != DType::Bool) return stored;
    return builder_.CreateZExt(stored, stored->getType()->getWithNewBitWidth(8));
  }

  /// Records never change during a launch. Saying so gives a GPU its scalar and read-only loads.
  void mark_if_record(llvm::Value* loaded, Value pointer) {
    auto* load = llvm::dyn_cast<llvm::LoadInst>(loaded);
    if (load != nullptr && item(pointer).into_records) {
      load->setMetadata(llvm::LLVMContext::MD_invariant_load,
                        llvm::MDNode::get(module_.getContext(), {}));
    }
  }

  void branch(llvm::Value* condition, llvm::BasicBlock* taken, llvm::BasicBlock* otherwise,
              llvm::MDNode* weights = nullptr) {
    if (condition == builder_.getTrue()) {
      builder_.CreateBr(taken);
    } else {
      builder_.CreateCondBr(condition, taken, otherwise, weights);
    }
  }

  void close_region() {
    llvm::BasicBlock* after = open_.back().after;
    open_.pop_back();
    after->moveAfter(builder_.GetInsertBlock());
    builder_.SetInsertPoint(after);
  }

  llvm::Module& module_;
  IrBuilder builder_;
  std::unique_ptr<LaneModel> model_;
  llvm::Type* global_pointer_ = nullptr;
  llvm::Value* slots_ = nullptr;
  std::vector<Item> values_;
  std::vector<Item> variables_;
  std::vector<Region> open_;
};

}  // namespace

llvm::Function& emit_function(llvm::Module& module, const Target& target,
                              const std::function<void(Emitter&)>& emit) {
  IrEmitter emitter(module, target);
  emit(emitter);
  return emitter.finish();
}

}  // namespace hotfuse::codegen
