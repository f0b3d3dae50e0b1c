#include "codegen/llvm/backend.hpp"

#include <llvm/ADT/STLExtras.h>
#include <llvm/Analysis/TargetTransformInfo.h>
#include <llvm/Config/llvm-config.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Pass.h>
#include <llvm/PassInfo.h>
#include <llvm/Target/TargetMachine.h>

#include <array>
#include <map>
#include <vector>

#include "codegen/llvm/ir_emitter.hpp"
#include "support/error.hpp"

// lld starts by initialising every back end, which would link them all in and touch their pages.
// The link redirects those calls to nothing (see CMakeLists.txt), and these are the real functions.
#define HOTFUSE_INITIALISER(NAME)                            \
  extern "C" void __real_LLVMInitialize##NAME##TargetInfo(); \
  extern "C" void __real_LLVMInitialize##NAME##Target();     \
  extern "C" void __real_LLVMInitialize##NAME##TargetMC();   \
  extern "C" void __real_LLVMInitialize##NAME##AsmPrinter(); \
  static void initialise_##NAME() {                          \
    __real_LLVMInitialize##NAME##TargetInfo();               \
    __real_LLVMInitialize##NAME##Target();                   \
    __real_LLVMInitialize##NAME##TargetMC();                 \
    __real_LLVMInitialize##NAME##AsmPrinter();               \
  }
HOTFUSE_INITIALISER(X86)
HOTFUSE_INITIALISER(AArch64)
HOTFUSE_INITIALISER(NVPTX)
HOTFUSE_INITIALISER(AMDGPU)

namespace hotfuse::codegen {
namespace {

struct FamilySetup {
  const char* triple;
  void (*initialise)();
};

/// In the order of `Family`.
constexpr std::array<FamilySetup, 4> kFamilies = {{
    {"x86_64-unknown-linux-gnu", initialise_X86},
    {"aarch64-unknown-linux-gnu", initialise_AArch64},
    {"nvptx64-nvidia-cuda", initialise_NVPTX},
    {"amdgcn-amd-amdhsa", initialise_AMDGPU},
}};

std::string features(const Target& target) {
  switch (target.family) {
    case Family::X86:
      // Without it LLVM takes AVX2's gathers apart again.
      return target.level >= 3 ? "+fast-gather" : "";
    case Family::AArch64:
      return "+neon";
    case Family::Nvidia:
      return fmt::format("+ptx{}", target.ptx_version);
    case Family::Amd:
      return fmt::format("+wavefrontsize{}", target.machine.wave);
  }
  return {};
}

/// A triple, in the form that this LLVM's functions take.
auto triple_argument(const llvm::Triple& triple) {
#if LLVM_VERSION_MAJOR >= 21
  return triple;
#else
  return triple.str();
#endif
}

// clang-format off
/// Passes for what a CPU kernel never holds: calls, exceptions, atomics, aliasing metadata.
constexpr auto kIdlePasses = std::to_array<std::string_view>({
    "atomic-expand", "callbrprepare", "dwarf-eh-prepare", "expand-memcmp", "gc-lowering",
    "indirectbr-expand", "mergeicmps", "objc-arc-contract", "partially-inline-libcalls",
    "post-inline-ee-instrument", "replace-with-veclib", "safe-stack", "scoped-noalias-aa",
    "shadow-stack-gc-lowering", "tbaa",
});

/// Optimisations that leave x86 kernels no faster, and together take 40% of a compile. The dearest
/// is loop strength reduction: the lowering's base + index * stride is already an x86 address.
constexpr auto kPassesNotWorthItOnX86 = std::to_array<std::string_view>({
    "canon-freeze", "consthoist", "early-ifcvt", "early-tailduplication", "interleaved-access",
    "livedebugvalues", "loop-reduce", "lrshrink", "machine-combiner", "machine-latecleanup",
    "machinelicm", "post-RA-sched", "postra-machine-sink", "removeredundantdebugvalues",
    "shrink-wrap", "stack-coloring", "tailduplication", "x86-avoid-sfb", "x86-cf-opt",
    "x86-cmov-conversion", "x86-domain-reassignment", "x86-fixup-leas", "x86-fixup-setcc",
    "x86-fixup-vector-constants", "x86-lower-amx-intrinsics", "x86-lower-amx-type", "x86-lvi-load",
    "x86-optimize-leas", "x86-partial-reduction",
});

/// These leave a GPU kernel's machine code within a few percent in length and registers, and take
/// a third of a long kernel's compile.
constexpr auto kPassesNotWorthItOnGpus = std::to_array<std::string_view>({
    "codegenprepare", "nary-reassociate", "slsr",
});
// clang-format on

/// LLVM's pipeline, less those passes. A name that some version lacks merely matches nothing.
/// Families whose speed has not been measured keep all that improves their code much.
class LeanPasses final : public llvm::legacy::PassManager {
 public:
  LeanPasses(Family family, bool keeps_order) : family_(family), keeps_order_(keeps_order) {}

  void add(llvm::Pass* pass) override {
    const llvm::PassInfo* info = llvm::Pass::lookupPassInfo(pass->getPassID());
    if (info != nullptr && is_skipped(info->getPassArgument())) {
      skipped_.emplace_back(pass);
    } else {
      PassManager::add(pass);
    }
  }

 private:
  [[nodiscard]] bool is_skipped(std::string_view name) const {
    const bool is_gpu = family_ == Family::Nvidia || family_ == Family::Amd;
    if (is_gpu && llvm::is_contained(kPassesNotWorthItOnGpus, name)) return true;
    // It shortens inner loops a little, but the pointers that it keeps can double the registers.
    if (is_gpu && name == "loop-reduce") return true;
    // It would keep every float64 constant of a kernel in scalar registers, and spill them.
    if (family_ == Family::Amd) return name == "early-machinelicm";
    if (family_ == Family::X86 && keeps_order_ && name == "machine-scheduler") return true;
    if (family_ == Family::X86 && llvm::is_contained(kPassesNotWorthItOnX86, name)) return true;
    return !is_gpu && llvm::is_contained(kIdlePasses, name);
  }

  Family family_;
  bool keeps_order_;
  std::vector<std::unique_ptr<llvm::Pass>> skipped_;
};

}  // namespace

Backend& Backend::of(const Target& target) {
  static auto& backends = *new std::map<std::string_view, Backend>;
  auto found = backends.find(target.name);
  if (found == backends.end()) found = backends.emplace(target.name, Backend(target)).first;
  return found->second;
}

Backend::Backend(const Target& target) : target_(target) {
  const FamilySetup& family = kFamilies.at(static_cast<std::size_t>(target.family));
  family.initialise();
  llvm::Triple triple(family.triple);
  std::string error;
  const llvm::Target* generator = llvm::TargetRegistry::lookupTarget("", triple, error);
  if (generator == nullptr) fail(ErrorKind::Compile, "{}", error);

  // Given a processor that it does not know, LLVM only warns, and generates code for another.
  const std::unique_ptr<llvm::MCSubtargetInfo> known(
      generator->createMCSubtargetInfo(triple_argument(triple), "", ""));
  if (!known->isCPUStringValid(target.processor)) {
    fail(ErrorKind::Compile, "LLVM {} does not know {}; build Hotfuse with a newer LLVM",
         LLVM_VERSION_STRING, target.name);
  }

  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  machine_.reset(generator->createTargetMachine(triple_argument(triple), target.processor,
                                                features(target), options, llvm::Reloc::PIC_,
                                                std::nullopt, llvm::CodeGenOptLevel::Less));
  ensure(machine_ != nullptr, "LLVM has a code generator for each family");
}

void Backend::prepare(llvm::Module& module) const {
  module.setTargetTriple(triple_argument(machine_->getTargetTriple()));
  module.setDataLayout(machine_->createDataLayout());
}

void Backend::describe(llvm::Function& kernel, const ir::Arithmetic& arithmetic) const {
  kernel.setDoesNotThrow();
  kernel.setDoesNotRecurse();
  kernel.addFnAttr("target-cpu", machine_->getTargetCPU());
  kernel.addFnAttr("target-features", machine_->getTargetFeatureString());
  if (target_.family == Family::X86) {
    const std::string bits = std::to_string(8 * target_.machine.vector_bytes);
    kernel.addFnAttr("prefer-vector-width", bits);
    kernel.addFnAttr("min-legal-vector-width", bits);
  }
  // On a GPU this selects the instructions or the mode. On a CPU the runtime sets the mode.
  if (arithmetic.flush_subnormals) {
    kernel.addFnAttr("denormal-fp-math", "preserve-sign,preserve-sign");
  }
}

std::string Backend::generate(llvm::Module& module, Format format) {
  llvm::SmallString<0> bytes;
  llvm::raw_svector_ostream stream(bytes);
  LeanPasses passes(target_.family, llvm::any_of(module, [](const llvm::Function& function) {
                      return function.hasFnAttribute(kKeepsOrder);
                    }));
  passes.add(llvm::createTargetTransformInfoWrapperPass(machine_->getTargetIRAnalysis()));
  const bool refused =
      machine_->addPassesToEmitFile(passes, stream, nullptr,
                                    format == Format::Object ? llvm::CodeGenFileType::ObjectFile
                                                             : llvm::CodeGenFileType::AssemblyFile);
  ensure(!refused, "the code generator can write this format");
  passes.run(module);
  return std::string(bytes);
}

}  // namespace hotfuse::codegen
