// Lanes on a GPU: the threads of the one wave in a block. NVIDIA and AMD differ only in the two
// rows of intrinsics below.

#include <llvm/IR/IntrinsicsAMDGPU.h>
#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/IR/Module.h>

#include <string>

#include "codegen/llvm/lane_model.hpp"
#include "support/error.hpp"

namespace hotfuse::codegen {
namespace {

namespace intrinsic = llvm::Intrinsic;

// Both vendors number these address spaces alike.
constexpr unsigned kGlobalMemory = 1;
constexpr unsigned kSharedMemory = 3;

/// Shuffles move 32-bit words.
struct Vendor {
  llvm::CallingConv::ID convention;
  intrinsic::ID thread_index;
  intrinsic::ID block_index;
  void (*describe)(llvm::Function& kernel, unsigned wave);
  llvm::Value* (*exchange)(IrBuilder&, llvm::Value* word, llvm::Value* lane, unsigned distance);
  llvm::Value* (*first_lane)(IrBuilder&, llvm::Value* word);
  llvm::Value* (*any)(IrBuilder&, llvm::Value* condition, unsigned wave);
  void (*barrier)(IrBuilder&);
};

llvm::Value* whole_warp(IrBuilder& builder) { return builder.getInt32(0xffffffff); }

llvm::Value* shuffle_warp(IrBuilder& builder, intrinsic::ID mode, llvm::Value* word, unsigned by) {
  llvm::Value* last_lane = builder.getInt32(31);
  return builder.CreateIntrinsic(word->getType(), mode,
                                 {whole_warp(builder), word, builder.getInt32(by), last_lane});
}

constexpr Vendor kNvidia = {
    .convention = llvm::CallingConv::PTX_Kernel,
    .thread_index = intrinsic::nvvm_read_ptx_sreg_tid_x,
    .block_index = intrinsic::nvvm_read_ptx_sreg_ctaid_x,
    .describe = [](llvm::Function& kernel,
                   unsigned wave) { kernel.addFnAttr("nvvm.maxntid", std::to_string(wave)); },
    .exchange =
        [](IrBuilder& builder, llvm::Value* word, llvm::Value* /*lane*/, unsigned distance) {
          return shuffle_warp(builder, intrinsic::nvvm_shfl_sync_bfly_i32, word, distance);
        },
    .first_lane =
        [](IrBuilder& builder, llvm::Value* word) {
          return shuffle_warp(builder, intrinsic::nvvm_shfl_sync_idx_i32, word, 0);
        },
    .any = [](IrBuilder& builder, llvm::Value* condition, unsigned /*wave*/) -> llvm::Value* {
      return builder.CreateIntrinsic(builder.getInt1Ty(), intrinsic::nvvm_vote_any_sync,
                                     {whole_warp(builder), condition});
    },
    .barrier =
        [](IrBuilder& builder) {
          builder.CreateIntrinsic(builder.getVoidTy(), intrinsic::nvvm_bar_warp_sync,
                                  {whole_warp(builder)});
        },
};

void describe_amd_kernel(llvm::Function& kernel, unsigned wave) {
  // ROCm before 6.3 cannot load version 6, which is LLVM's default.
  kernel.getParent()->addModuleFlag(llvm::Module::Error, "amdhsa_code_object_version", 500);
  kernel.addFnAttr("amdgpu-flat-work-group-size", fmt::format("{0},{0}", wave));
  kernel.addFnAttr("uniform-work-group-size", "true");
  // The middle end would infer these. Without them a launch sets up a heap, a queue and more.
  for (const char* unused :
       {"completion-action", "default-queue", "dispatch-id", "dispatch-ptr", "heap-ptr",
        "hostcall-ptr", "implicitarg-ptr", "lds-kernel-id", "multigrid-sync-arg", "queue-ptr",
        "workgroup-id-y", "workgroup-id-z", "workitem-id-y", "workitem-id-z"}) {
    kernel.addFnAttr(std::string("amdgpu-no-") + unused);
  }
}

constexpr Vendor kAmd = {
    .convention = llvm::CallingConv::AMDGPU_KERNEL,
    .thread_index = intrinsic::amdgcn_workitem_id_x,
    .block_index = intrinsic::amdgcn_workgroup_id_x,
    .describe = describe_amd_kernel,
    .exchange = [](IrBuilder& builder, llvm::Value* word, llvm::Value* lane,
                   unsigned distance) -> llvm::Value* {
      llvm::Value* source_byte = builder.CreateShl(builder.CreateXor(lane, distance), 2);
      return builder.CreateIntrinsic(word->getType(), intrinsic::amdgcn_ds_bpermute,
                                     {source_byte, word});
    },
    .first_lane = [](IrBuilder& builder, llvm::Value* word) -> llvm::Value* {
      return builder.CreateIntrinsic(word->getType(), intrinsic::amdgcn_readfirstlane, {word});
    },
    .any =
        [](IrBuilder& builder, llvm::Value* condition, unsigned wave) {
          return builder.CreateIsNotNull(builder.CreateIntrinsic(
              builder.getIntNTy(wave), intrinsic::amdgcn_ballot, {condition}));
        },
    .barrier =
        [](IrBuilder& builder) {
          const auto scope = builder.getContext().getOrInsertSyncScopeID("workgroup");
          builder.CreateFence(llvm::AtomicOrdering::Release, scope);
          builder.CreateIntrinsic(builder.getVoidTy(), intrinsic::amdgcn_wave_barrier, {});
          builder.CreateFence(llvm::AtomicOrdering::Acquire, scope);
        },
};

class WaveLanes final : public LaneModel {
 public:
  WaveLanes(IrBuilder& builder, const Target& target)
      : builder_(builder),
        vendor_(target.family == Family::Nvidia ? kNvidia : kAmd),
        wave_(target.machine.wave) {}

  Parameters begin(llvm::Module& module, std::string_view name) override {
    llvm::Type* word = builder_.getInt64Ty();
    auto* kernel = llvm::Function::Create(
        llvm::FunctionType::get(builder_.getVoidTy(), {builder_.getPtrTy(kGlobalMemory), word},
                                false),
        llvm::Function::ExternalLinkage, name, module);
    kernel->setCallingConv(vendor_.convention);
    kernel->setConvergent();
    vendor_.describe(*kernel, wave_);

    // An external array of no size is the block's dynamic shared memory.
    auto* scratch = new llvm::GlobalVariable(
        module, llvm::ArrayType::get(builder_.getInt8Ty(), 0), /*isConstant=*/false,
        llvm::GlobalValue::ExternalLinkage, nullptr, "hotfuse_scratch", nullptr,
        llvm::GlobalValue::NotThreadLocal, kSharedMemory);
    scratch->setAlignment(llvm::Align(16));

    builder_.SetInsertPoint(llvm::BasicBlock::Create(module.getContext(), "entry", kernel));
    lane_ = builder_.CreateIntrinsic(builder_.getInt32Ty(), vendor_.thread_index, {});
    llvm::Value* block = builder_.CreateIntrinsic(builder_.getInt32Ty(), vendor_.block_index, {});
    return {.records = kernel->getArg(0),
            .scratch = scratch,
            .first = builder_.CreateZExt(block, word),
            .bound = kernel->getArg(1)};
  }

  void set_lanes(unsigned lanes) override { ensure(lanes == wave_, "a GPU's lanes are its wave"); }

  llvm::Value* spread(llvm::Value* uniform) override { return uniform; }
  llvm::Value* lane_index() override { return lane_; }

  llvm::Value* exchange(llvm::Value* value, unsigned distance) override {
    ensure(distance < wave_, "an exchange stays within the lanes");
    return by_words(value, [&](llvm::Value* word) {
      return vendor_.exchange(builder_, word, lane_, distance);
    });
  }

  llvm::Value* first_lane(llvm::Value* value) override {
    return by_words(value, [&](llvm::Value* word) { return vendor_.first_lane(builder_, word); });
  }

  llvm::Value* any(llvm::Value* condition) override {
    return vendor_.any(builder_, condition, wave_);
  }

  llvm::Value* load(const Place& place) override {
    llvm::Value* pointer = lane_pointer(place);
    if (place.mask == nullptr) return builder_.CreateLoad(place.element, pointer);
    llvm::BasicBlock* before = builder_.GetInsertBlock();
    llvm::LoadInst* loaded = nullptr;
    only_where(place.mask, [&] { loaded = builder_.CreateLoad(place.element, pointer); });
    llvm::PHINode* result = builder_.CreatePHI(place.element, 2);
    result->addIncoming(loaded, loaded->getParent());
    result->addIncoming(llvm::Constant::getNullValue(place.element), before);
    return result;
  }

  void store(const Place& place, llvm::Value* value) override {
    llvm::Value* pointer = lane_pointer(place);
    llvm::Value* mask = place.mask;
    if (place.kind == Lanes::Kind::Uniform) {
      // Threads may drift apart, and one that is behind may still have to read the old value.
      barrier();
      llvm::Value* is_first = builder_.CreateIsNull(lane_);
      mask = mask == nullptr ? is_first : builder_.CreateAnd(mask, is_first);
    }
    if (mask == nullptr) {
      builder_.CreateStore(value, pointer);
    } else {
      only_where(mask, [&] { builder_.CreateStore(value, pointer); });
    }
  }

  /// Other waves hide the latency.
  void prefetch(llvm::Value* /*pointer*/) override {}

  void barrier() override { vendor_.barrier(builder_); }

 private:
  llvm::Value* lane_pointer(const Place& place) {
    if (place.kind == Lanes::Kind::Uniform) return place.pointer;
    llvm::Value* offset = builder_.CreateZExt(lane_, builder_.getInt64Ty());
    if (place.kind == Lanes::Kind::Strided) offset = builder_.CreateMul(offset, place.stride);
    return builder_.CreateGEP(place.element, place.pointer, offset);
  }

  void only_where(llvm::Value* condition, llvm::function_ref<void()> emit) {
    llvm::BasicBlock* active = append_block(builder_, "active");
    llvm::BasicBlock* joined = append_block(builder_, "joined");
    builder_.CreateCondBr(condition, active, joined);
    builder_.SetInsertPoint(active);
    emit();
    builder_.CreateBr(joined);
    builder_.SetInsertPoint(joined);
  }

  /// Applies `move` to each 32-bit word of `value`.
  llvm::Value* by_words(llvm::Value* value, llvm::function_ref<llvm::Value*(llvm::Value*)> move) {
    const unsigned width = value->getType()->getScalarSizeInBits();
    llvm::Type* integer = builder_.getIntNTy(width);
    llvm::Value* bits = builder_.CreateBitCast(value, integer);
    const auto moved = [&](llvm::Value* part) {
      return builder_.CreateZExtOrTrunc(
          move(builder_.CreateZExtOrTrunc(part, builder_.getInt32Ty())), integer);
    };
    llvm::Value* result = moved(bits);
    if (width == 64) {
      llvm::Value* high = moved(builder_.CreateLShr(bits, 32));
      result = builder_.CreateOr(result, builder_.CreateShl(high, 32));
    }
    return builder_.CreateBitCast(result, value->getType());
  }

  IrBuilder& builder_;
  const Vendor& vendor_;
  unsigned wave_;
  llvm::Value* lane_ = nullptr;
};

}  // namespace

std::unique_ptr<LaneModel> wave_lanes(IrBuilder& builder, const Target& target) {
  return std::make_unique<WaveLanes>(builder, target);
}

}  // namespace hotfuse::codegen
