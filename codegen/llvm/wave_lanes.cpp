// Lanes on a GPU: the threads of a block. NVIDIA and AMD differ only in the two
// rows of intrinsics below.

#include <llvm/Config/llvm-config.h>
#include <llvm/IR/IntrinsicsAMDGPU.h>
#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/IR/Module.h>

#include <string>

#include "codegen/llvm/lane_model.hpp"
#include "ir/kernel.hpp"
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
  unsigned parameter_memory;
  llvm::Attribute::AttrKind by_value;  ///< How a struct is passed through that memory.
  void (*describe)(llvm::Function& kernel);
  llvm::Value* (*exchange)(IrBuilder&, llvm::Value* word, llvm::Value* lane, unsigned distance);
  void (*barrier)(IrBuilder&);
};

constexpr Vendor kNvidia = {
    .convention = llvm::CallingConv::PTX_Kernel,
    .thread_index = intrinsic::nvvm_read_ptx_sreg_tid_x,
    .block_index = intrinsic::nvvm_read_ptx_sreg_ctaid_x,
    .parameter_memory = 0,
    .by_value = llvm::Attribute::ByVal,
    .describe =
        [](llvm::Function& kernel) {
          kernel.addFnAttr("nvvm.maxntid", std::to_string(ir::kBlockThreads));
        },
    .exchange = [](IrBuilder& builder, llvm::Value* word, llvm::Value* /*lane*/,
                   unsigned distance) -> llvm::Value* {
      llvm::Value* whole_warp = builder.getInt32(0xffffffff);
      llvm::Value* last_lane = builder.getInt32(31);
      return builder.CreateIntrinsic(word->getType(), intrinsic::nvvm_shfl_sync_bfly_i32,
                                     {whole_warp, word, builder.getInt32(distance), last_lane});
    },
    .barrier =
        [](IrBuilder& builder) {
#if LLVM_VERSION_MAJOR >= 21
          builder.CreateIntrinsic(builder.getVoidTy(), intrinsic::nvvm_barrier_cta_sync_aligned_all,
                                  {builder.getInt32(0)});
#else
          builder.CreateIntrinsic(builder.getVoidTy(), intrinsic::nvvm_barrier0, {});
#endif
        },
};

void describe_amd_kernel(llvm::Function& kernel) {
  // ROCm before 6.3 cannot load version 6, which is LLVM's default.
  kernel.getParent()->addModuleFlag(llvm::Module::Error, "amdhsa_code_object_version", 500);
  kernel.addFnAttr("amdgpu-flat-work-group-size", fmt::format("{0},{0}", ir::kBlockThreads));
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
    .parameter_memory = 4,
    .by_value = llvm::Attribute::ByRef,
    .describe = describe_amd_kernel,
    .exchange = [](IrBuilder& builder, llvm::Value* word, llvm::Value* lane,
                   unsigned distance) -> llvm::Value* {
      llvm::Value* source_byte = builder.CreateShl(builder.CreateXor(lane, distance), 2);
      return builder.CreateIntrinsic(word->getType(), intrinsic::amdgcn_ds_bpermute,
                                     {source_byte, word});
    },
    .barrier =
        [](IrBuilder& builder) {
          const auto scope = builder.getContext().getOrInsertSyncScopeID("workgroup");
          builder.CreateFence(llvm::AtomicOrdering::Release, scope);
          builder.CreateIntrinsic(builder.getVoidTy(), intrinsic::amdgcn_s_barrier, {});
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
        llvm::FunctionType::get(
            builder_.getVoidTy(),
            {builder_.getPtrTy(kGlobalMemory), word, builder_.getPtrTy(vendor_.parameter_memory)},
            false),
        llvm::Function::ExternalLinkage, name, module);
    kernel->setCallingConv(vendor_.convention);
    kernel->setConvergent();
    kernel->addParamAttr(2, llvm::Attribute::get(module.getContext(), vendor_.by_value,
                                                 llvm::ArrayType::get(word, ir::kSlots)));
    kernel->addParamAttr(2, llvm::Attribute::getWithAlignment(module.getContext(), llvm::Align(8)));
    vendor_.describe(*kernel);

    // An external array of no size is the block's dynamic shared memory.
    auto* scratch = new llvm::GlobalVariable(
        module, llvm::ArrayType::get(builder_.getInt8Ty(), 0), /*isConstant=*/false,
        llvm::GlobalValue::ExternalLinkage, nullptr, "hotfuse_scratch", nullptr,
        llvm::GlobalValue::NotThreadLocal, kSharedMemory);
    scratch->setAlignment(llvm::Align(16));

    builder_.SetInsertPoint(llvm::BasicBlock::Create(module.getContext(), "entry", kernel));
    thread_ = builder_.CreateIntrinsic(builder_.getInt32Ty(), vendor_.thread_index, {});
    llvm::Value* block = builder_.CreateIntrinsic(builder_.getInt32Ty(), vendor_.block_index, {});
    return {.records = kernel->getArg(0),
            .scratch = scratch,
            .first = builder_.CreateZExt(block, word),
            .bound = kernel->getArg(1),
            .thread = builder_.CreateZExt(thread_, word),
            .slots = kernel->getArg(2)};
  }

  void set_lanes(unsigned lanes) override {
    ensure(lanes <= ir::kBlockThreads, "a GPU's lanes are threads of one block");
    lane_ = builder_.CreateAnd(thread_, lanes - 1);
  }

  llvm::Value* spread(llvm::Value* uniform) override { return uniform; }
  llvm::Value* lane_index() override { return lane_; }

  llvm::Value* exchange(llvm::Value* value, unsigned distance) override {
    ensure(distance < wave_, "an exchange stays within a wave");
    llvm::Value* place_in_wave = builder_.CreateAnd(thread_, wave_ - 1);
    return by_words(value, [&](llvm::Value* word) {
      return vendor_.exchange(builder_, word, place_in_wave, distance);
    });
  }

  llvm::Value* first_lane(llvm::Value* value) override { return value; }
  llvm::Value* any(llvm::Value* condition) override { return condition; }

  llvm::Value* load(const Place& place) override {
    llvm::Value* pointer = lane_pointer(place);
    if (place.mask == nullptr)
      return builder_.CreateAlignedLoad(place.element, pointer, place.alignment());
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
    if (place.mask == nullptr) {
      builder_.CreateAlignedStore(value, pointer, place.alignment());
    } else {
      only_where(place.mask, [&] { builder_.CreateStore(value, pointer); });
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
    if (place.kind == Lanes::Kind::Indexed) offset = place.stride;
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
  llvm::Value* thread_ = nullptr;
  llvm::Value* lane_ = nullptr;
};

}  // namespace

std::unique_ptr<LaneModel> wave_lanes(IrBuilder& builder, const Target& target) {
  return std::make_unique<WaveLanes>(builder, target);
}

}  // namespace hotfuse::codegen
