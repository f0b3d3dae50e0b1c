// Lanes on a CPU: explicit vectors, and plain scalars where there is one lane.
//
// LLVM turns a masked access that the target lacks into two blocks for each lane, and each block
// costs as much to compile as several instructions. So such accesses are spelled out here.

#include <llvm/ADT/DenseMap.h>
#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IntrinsicsX86.h>
#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/Module.h>

#include "codegen/llvm/lane_model.hpp"
#include "support/error.hpp"

namespace hotfuse::codegen {
namespace {

/// The narrowest element, in bytes, that a target has each masked instruction for.
struct MaskedInstructions {
  static constexpr unsigned kNone = 16;

  unsigned contiguous = kNone;
  unsigned gather = kNone;
  unsigned scatter = kNone;
  /// Without them, a masked access takes tens of operations on some of AMD's processors.
  bool has_mask_registers = false;
};

MaskedInstructions masked_instructions(const Target& target) {
  if (target.family != Family::X86 || target.level < 3) return {};
  if (target.level == 3) return {.contiguous = 4, .gather = 4};
  return {.contiguous = 1, .gather = 4, .scatter = 4, .has_mask_registers = true};
}

/// Up to this many lanes, a masked access is straight-line code. Past it, a loop is smaller.
constexpr unsigned kMaxUnrolledLanes = 4;

class VectorLanes final : public LaneModel {
 public:
  VectorLanes(IrBuilder& builder, const Target& target)
      : builder_(builder),
        masked_(masked_instructions(target)),
        is_x86_(target.family == Family::X86) {}

  Parameters begin(llvm::Module& module, std::string_view name) override {
    llvm::Type* pointer = builder_.getPtrTy();
    llvm::Type* word = builder_.getInt64Ty();
    auto* function = llvm::Function::Create(
        llvm::FunctionType::get(builder_.getVoidTy(), {pointer, word, word, pointer}, false),
        llvm::Function::ExternalLinkage, name, module);
    function->setVisibility(llvm::Function::HiddenVisibility);
    builder_.SetInsertPoint(llvm::BasicBlock::Create(module.getContext(), "entry", function));
    return {.records = function->getArg(0),
            .scratch = function->getArg(3),
            .first = function->getArg(1),
            .bound = function->getArg(2)};
  }

  /// Other threads see streamed stores in no fixed order, until a fence.
  void end() override {
    if (!has_streamed_) return;
    builder_.CreateIntrinsic(builder_.getVoidTy(), llvm::Intrinsic::x86_sse_sfence, {});
  }

  void set_lanes(unsigned lanes) override {
    ensure(llvm::isPowerOf2_32(lanes), "the lanes are a power of two");
    lanes_ = lanes;
  }

  /// The splat goes right after the value's definition, and so outside every loop that it can.
  llvm::Value* spread(llvm::Value* uniform) override {
    if (lanes_ == 1) return uniform;
    llvm::Value*& splat = splats_[{uniform, lanes_}];
    if (splat != nullptr) return splat;
    llvm::BasicBlock& entry = builder_.GetInsertBlock()->getParent()->getEntryBlock();
    IrBuilder early(&entry, entry.begin());
    if (auto* definition = llvm::dyn_cast<llvm::Instruction>(uniform)) {
      llvm::BasicBlock* block = definition->getParent();
      early.SetInsertPoint(block, llvm::isa<llvm::PHINode>(definition)
                                      ? block->getFirstNonPHIIt()
                                      : std::next(definition->getIterator()));
    }
    splat = early.CreateVectorSplat(lanes_, uniform);
    return splat;
  }

  /// Hides a constant, which LLVM would reason about lane by lane and bit by bit, a third of the
  /// time that a sine takes to compile, and then hoist into a register.
  llvm::Value* spread_rarely(llvm::Value* uniform) override {
    auto* constant = llvm::dyn_cast<llvm::Constant>(uniform);
    if (lanes_ == 1 || constant == nullptr || constant->isNullValue() ||
        constant->getType()->isIntegerTy(1)) {
      return spread(uniform);
    }
    return spread(opaque(constant));
  }

  llvm::Value* lane_index() override { return counting(builder_.getInt32Ty()); }

  llvm::Value* exchange(llvm::Value* value, unsigned distance) override {
    ensure(distance < lanes_, "an exchange stays within the lanes");
    if (distance == 0) return value;
    llvm::SmallVector<int, 16> sources;
    for (unsigned lane = 0; lane < lanes_; ++lane) {
      sources.push_back(static_cast<int>(lane ^ distance));
    }
    return builder_.CreateShuffleVector(value, sources);
  }

  llvm::Value* first_lane(llvm::Value* value) override { return lane_of(value, 0); }

  llvm::Value* any(llvm::Value* condition) override {
    return builder_.CreateIsNotNull(mask_bits(condition));
  }

  llvm::Value* load(const Place& place) override {
    if (place.count != nullptr && is_x86_ && !masked_.has_mask_registers && !is_scalar(place)) {
      return load_within_page(place);
    }
    llvm::Value* first = place.pointer;
    const bool is_indexed = place.kind == Lanes::Kind::Indexed;
    if (is_indexed) first = builder_.CreateGEP(place.element, first, place.stride);
    if (is_scalar(place)) return load_lane(place, first, 0);
    llvm::Type* type = vector_of(place.element);
    llvm::Value* zeros = llvm::Constant::getNullValue(type);
    if (is_indexed) {
      if (suits(place, masked_.gather)) {
        return builder_.CreateMaskedGather(type, first, place.alignment(), place.mask, zeros);
      }
      llvm::Value* result = zeros;
      for (unsigned lane = 0; lane < lanes_; ++lane) {
        result = builder_.CreateInsertElement(result, load_lane(place, lane_of(first, lane), lane),
                                              lane);
      }
      return result;
    }
    if (place.kind == Lanes::Kind::Contiguous) {
      if (place.mask == nullptr) {
        return builder_.CreateAlignedLoad(type, place.pointer, place.alignment());
      }
      if (place.element_bytes() >= masked_.contiguous) {
        return builder_.CreateMaskedLoad(type, place.pointer, place.alignment(), place.mask, zeros);
      }
    } else if (suits(place, masked_.gather)) {
      return builder_.CreateMaskedGather(type, lane_pointers(place), place.alignment(), place.mask,
                                         zeros);
    }
    if (place.mask != nullptr && lanes_ > kMaxUnrolledLanes) return load_through_buffer(place);

    llvm::Value* result = llvm::PoisonValue::get(type);
    llvm::Value* pointer = place.pointer;
    for (unsigned lane = 0; lane < lanes_; ++lane) {
      if (lane > 0) pointer = builder_.CreateGEP(place.element, pointer, stride(place));
      result = builder_.CreateInsertElement(result, load_lane(place, pointer, lane), lane);
    }
    return result;
  }

  void store(const Place& place, llvm::Value* value) override {
    if (is_scalar(place)) {
      store_lane(place, place.pointer, 0, value);
    } else if (place.kind == Lanes::Kind::Contiguous && place.mask == nullptr) {
      llvm::StoreInst* store = builder_.CreateAlignedStore(value, place.pointer, place.alignment());
      if (place.streams && is_x86_) stream(*store, lanes_ * place.element_bytes());
    } else if (place.count != nullptr && !masked_.has_mask_registers) {
      store_by_halves(place, value);
    } else if (place.kind == Lanes::Kind::Contiguous &&
               place.element_bytes() >= masked_.contiguous) {
      const bool may_truncate =
          masked_.has_mask_registers && place.element->isIntegerTy() && place.element_bytes() < 8;
      builder_.CreateMaskedStore(value, place.pointer, place.alignment(),
                                 may_truncate ? hidden(place.mask) : place.mask);
    } else if (place.kind == Lanes::Kind::Strided && suits(place, masked_.scatter)) {
      builder_.CreateMaskedScatter(value, lane_pointers(place), place.alignment(), place.mask);
    } else if (place.mask != nullptr && lanes_ > kMaxUnrolledLanes) {
      store_through_buffer(place, value);
    } else {
      llvm::Value* pointer = place.pointer;
      for (unsigned lane = 0; lane < lanes_; ++lane) {
        if (lane > 0) pointer = builder_.CreateGEP(place.element, pointer, stride(place));
        store_lane(place, pointer, lane, value);
      }
    }
  }

  void prefetch(llvm::Value* pointer) override {
    llvm::Value* for_reading = builder_.getInt32(0);
    llvm::Value* every_level = builder_.getInt32(3);
    llvm::Value* data_cache = builder_.getInt32(1);
    builder_.CreateIntrinsic(builder_.getVoidTy(), llvm::Intrinsic::prefetch,
                             {pointer, for_reading, every_level, data_cache});
  }

  void barrier() override {}

 private:
  [[nodiscard]] bool is_scalar(const Place& place) const {
    return place.kind == Lanes::Kind::Uniform || lanes_ == 1;
  }

  /// Whether to use a gather or a scatter. Without a mask, an access for each lane is faster: on
  /// Zen 5, 2.4 ns against 4.2 to load 16 floats, and 4.8 against 5.3 to store them.
  [[nodiscard]] bool suits(const Place& place, unsigned narrowest) const {
    return place.mask != nullptr && place.element_bytes() >= narrowest &&
           lanes_ > kMaxUnrolledLanes;
  }

  void stream(llvm::StoreInst& store, unsigned bytes) {
    llvm::Metadata* one = llvm::ConstantAsMetadata::get(builder_.getInt32(1));
    store.setMetadata(llvm::LLVMContext::MD_nontemporal,
                      llvm::MDNode::get(store.getContext(), one));
    store.setAlignment(llvm::Align(bytes));
    has_streamed_ = true;
  }

  llvm::Type* vector_of(llvm::Type* element) const {
    return llvm::FixedVectorType::get(element, lanes_);
  }

  llvm::Constant* counting(llvm::Type* element) const {
    llvm::SmallVector<llvm::Constant*, 16> numbers;
    for (unsigned lane = 0; lane < lanes_; ++lane) {
      numbers.push_back(llvm::ConstantInt::get(element, lane));
    }
    return lanes_ == 1 ? numbers.front() : llvm::ConstantVector::get(numbers);
  }

  llvm::Value* lane_of(llvm::Value* value, unsigned lane) {
    return value->getType()->isVectorTy() ? builder_.CreateExtractElement(value, lane) : value;
  }

  llvm::Value* mask_bits(llvm::Value* mask) {
    return builder_.CreateBitCast(mask, builder_.getIntNTy(lanes_));
  }

  /// The same value, but LLVM cannot know it.
  llvm::Value* opaque(llvm::Constant* constant) {
    return builder_.CreateLoad(constant->getType(), in_memory(constant), /*isVolatile=*/true);
  }

  /// The same mask, but never a constant. LLVM 22 folds a truncation into a masked store, and if it
  /// then sees that one lane is set, stores that lane at its old width, over its neighbour.
  llvm::Value* hidden(llvm::Value* mask) {
    llvm::Value* ones = opaque(builder_.getInt64(~std::uint64_t{0}));
    llvm::Value* bits = mask_bits(mask);
    return builder_.CreateBitCast(
        builder_.CreateAnd(bits, builder_.CreateZExtOrTrunc(ones, bits->getType())),
        mask->getType());
  }

  llvm::Value* stride(const Place& place) {
    return place.kind == Lanes::Kind::Strided ? place.stride : builder_.getInt64(1);
  }

  llvm::Value* lane_pointers(const Place& place) {
    llvm::Value* offsets =
        builder_.CreateMul(spread(place.stride), counting(builder_.getInt64Ty()));
    return builder_.CreateGEP(place.element, place.pointer, offsets);
  }

  /// A lane that is masked off reads a constant 0 instead, which takes no branch.
  llvm::Value* load_lane(const Place& place, llvm::Value* pointer, unsigned lane) {
    if (place.mask != nullptr) {
      pointer = builder_.CreateSelect(lane_of(place.mask, lane), pointer,
                                      in_memory(builder_.getInt64(0)));
    }
    return builder_.CreateAlignedLoad(place.element, pointer, place.alignment());
  }

  /// A lane that is masked off writes to the stack instead.
  void store_lane(const Place& place, llvm::Value* pointer, unsigned lane, llvm::Value* value) {
    if (place.mask != nullptr) {
      pointer =
          builder_.CreateSelect(lane_of(place.mask, lane), pointer, buffer(builder_.getInt64Ty()));
    }
    builder_.CreateAlignedStore(lane_of(value, lane), pointer, place.alignment());
  }

  /// A whole vector cannot fault if it lies in the page of its first lane.
  llvm::Value* load_within_page(Place place) {
    constexpr unsigned kPageBytes = 4096;
    llvm::Type* type = vector_of(place.element);
    llvm::Value* offset = builder_.CreateAnd(
        builder_.CreatePtrToInt(place.pointer, builder_.getInt32Ty()), kPageBytes - 1);
    llvm::BasicBlock* within = append_block(builder_, "page");
    llvm::BasicBlock* across = append_block(builder_, "page.end");
    llvm::BasicBlock* after = append_block(builder_, "page.done");
    builder_.CreateCondBr(
        builder_.CreateICmpUGT(offset,
                               builder_.getInt32(kPageBytes - (lanes_ * place.element_bytes()))),
        across, within, llvm::MDBuilder(builder_.getContext()).createUnlikelyBranchWeights());
    builder_.SetInsertPoint(within);
    llvm::Value* whole = builder_.CreateAlignedLoad(type, place.pointer, place.alignment());
    builder_.CreateBr(after);
    builder_.SetInsertPoint(across);
    place.count = nullptr;
    llvm::Value* part = load(place);
    across = builder_.GetInsertBlock();
    builder_.CreateBr(after);
    builder_.SetInsertPoint(after);
    llvm::PHINode* loaded = builder_.CreatePHI(type, 2);
    loaded->addIncoming(whole, within);
    loaded->addIncoming(part, across);
    return builder_.CreateSelect(place.mask, loaded, llvm::Constant::getNullValue(type));
  }

  /// A plain store for each bit of the count, from the widest. Every row takes the same branches.
  void store_by_halves(const Place& place, llvm::Value* value) {
    llvm::Value* count = builder_.CreateBinaryIntrinsic(llvm::Intrinsic::smin, place.count,
                                                        builder_.getInt64(lanes_));
    for (unsigned width = lanes_; width > 0; width /= 2) {
      llvm::Value* pointer = builder_.CreateGEP(
          place.element, place.pointer, builder_.CreateAnd(count, (lanes_ - 1) & ~(2 * width - 1)));
      llvm::Value* low =
          builder_.CreateShuffleVector(value, llvm::createSequentialMask(0, width, 0));
      llvm::BasicBlock* before = builder_.GetInsertBlock();
      llvm::BasicBlock* part = append_block(builder_, "part");
      llvm::BasicBlock* after = append_block(builder_, "part.done");
      builder_.CreateCondBr(builder_.CreateIsNull(builder_.CreateAnd(count, width)), after, part);
      builder_.SetInsertPoint(part);
      builder_.CreateAlignedStore(low, pointer, place.alignment());
      llvm::Value* high = width == lanes_ ? low
                                          : builder_.CreateShuffleVector(
                                                value, llvm::createSequentialMask(width, width, 0));
      builder_.CreateBr(after);
      builder_.SetInsertPoint(after);
      llvm::PHINode* rest = builder_.CreatePHI(low->getType(), 2);
      rest->addIncoming(low, before);
      rest->addIncoming(high, part);
      value = rest;
    }
  }

  llvm::GlobalVariable* in_memory(llvm::Constant* constant) {
    llvm::GlobalVariable*& global = constants_[constant];
    if (global == nullptr) {
      global = new llvm::GlobalVariable(
          *builder_.GetInsertBlock()->getModule(), constant->getType(),
          /*isConstant=*/true, llvm::GlobalValue::PrivateLinkage, constant);
    }
    return global;
  }

  llvm::AllocaInst* buffer(llvm::Type* type) {
    llvm::AllocaInst*& slot = buffers_[type];
    if (slot == nullptr) slot = stack_slot(builder_, type);
    return slot;
  }

  llvm::Value* load_through_buffer(const Place& place) {
    llvm::Type* type = vector_of(place.element);
    llvm::AllocaInst* slot = buffer(type);
    builder_.CreateStore(llvm::Constant::getNullValue(type), slot);
    llvm::Value* source = copy_unless_whole(place, slot, /*to_buffer=*/true);
    return builder_.CreateAlignedLoad(type, source, place.alignment());
  }

  void store_through_buffer(const Place& place, llvm::Value* value) {
    llvm::AllocaInst* slot = buffer(value->getType());
    builder_.CreateStore(value, slot);
    llvm::Value* destination = copy_unless_whole(place, slot, /*to_buffer=*/false);
    if (destination != slot) builder_.CreateAlignedStore(value, destination, place.alignment());
  }

  /// Copies the active lanes between `place` and `slot`, one at a time, unless they are a whole
  /// contiguous vector, as they mostly are under a guard. Returns whichever of the two is then safe
  /// to access as a vector.
  llvm::Value* copy_unless_whole(const Place& place, llvm::Value* slot, bool to_buffer) {
    llvm::Value* bits = mask_bits(place.mask);
    llvm::Value* none = llvm::Constant::getNullValue(bits->getType());
    llvm::Value* vector = slot;
    if (place.kind == Lanes::Kind::Contiguous) {
      llvm::Value* whole = builder_.CreateIsNull(builder_.CreateNot(bits));
      vector = builder_.CreateSelect(whole, place.pointer, slot);
      bits = builder_.CreateSelect(whole, none, bits);
    }
    llvm::BasicBlock* before = builder_.GetInsertBlock();
    llvm::BasicBlock* loop = append_block(builder_, "lane");
    llvm::BasicBlock* after = append_block(builder_, "lanes.done");
    builder_.CreateCondBr(builder_.CreateIsNull(bits), after, loop);

    builder_.SetInsertPoint(loop);
    llvm::PHINode* pending = builder_.CreatePHI(bits->getType(), 2);
    llvm::Value* lane = builder_.CreateZExtOrTrunc(
        builder_.CreateBinaryIntrinsic(llvm::Intrinsic::cttz, pending, builder_.getTrue()),
        builder_.getInt64Ty());
    llvm::Value* from = builder_.CreateGEP(place.element, slot, lane);
    llvm::Value* to =
        builder_.CreateGEP(place.element, place.pointer, builder_.CreateMul(lane, stride(place)));
    if (to_buffer) std::swap(from, to);
    builder_.CreateStore(builder_.CreateLoad(place.element, from), to);
    llvm::Value* rest = builder_.CreateAnd(
        pending, builder_.CreateSub(pending, llvm::ConstantInt::get(bits->getType(), 1)));
    pending->addIncoming(bits, before);
    pending->addIncoming(rest, loop);
    builder_.CreateCondBr(builder_.CreateIsNull(rest), after, loop);

    builder_.SetInsertPoint(after);
    return vector;
  }

  IrBuilder& builder_;
  MaskedInstructions masked_;
  bool is_x86_;
  bool has_streamed_ = false;
  unsigned lanes_ = 1;
  llvm::DenseMap<std::pair<llvm::Value*, unsigned>, llvm::Value*> splats_;
  llvm::DenseMap<llvm::Type*, llvm::AllocaInst*> buffers_;
  llvm::DenseMap<llvm::Constant*, llvm::GlobalVariable*> constants_;  ///< Owned by the module.
};

}  // namespace

std::unique_ptr<LaneModel> vector_lanes(IrBuilder& builder, const Target& target) {
  return std::make_unique<VectorLanes>(builder, target);
}

}  // namespace hotfuse::codegen
