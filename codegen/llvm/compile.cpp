#include "codegen/llvm/compile.hpp"

#include <llvm/Bitcode/BitcodeWriter.h>
#include <llvm/Config/llvm-config.h>
#include <llvm/IR/DiagnosticHandler.h>
#include <llvm/IR/DiagnosticInfo.h>
#include <llvm/IR/DiagnosticPrinter.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Support/ErrorHandling.h>
#include <llvm/Support/raw_ostream.h>

#include "codegen/elf.hpp"
#include "codegen/llvm/backend.hpp"
#include "codegen/llvm/ir_emitter.hpp"
#include "codegen/llvm/linker.hpp"
#include "support/error.hpp"
#include "support/timeline/timeline.hpp"

namespace hotfuse::codegen {
namespace {

/// Keeps the first error. LLVM's own handler would print it and exit.
class Diagnostics final : public llvm::DiagnosticHandler {
 public:
  explicit Diagnostics(std::string& error) : error_(error) {}

  bool handleDiagnostics(const llvm::DiagnosticInfo& diagnostic) override {
    if (diagnostic.getSeverity() == llvm::DS_Error && error_.empty()) {
      llvm::raw_string_ostream stream(error_);
      llvm::DiagnosticPrinterRawOStream printer(stream);
      diagnostic.print(printer);
    }
    return true;
  }

 private:
  std::string& error_;
};

/// LLVM checks nothing as it builds, and makes wrong code from a malformed function.
void verify(const llvm::Function& kernel) {
  std::string faults;
  llvm::raw_string_ostream stream(faults);
  if (llvm::verifyFunction(kernel, &stream)) fail_internal("the IR is malformed: " + faults);
}

/// A select moves bits. x86 would turn some into its minimum and maximum, which can flush.
void select_as_integers(llvm::Function& kernel) {
  for (llvm::BasicBlock& block : kernel) {
    for (llvm::Instruction& each : llvm::make_early_inc_range(block)) {
      llvm::Type* type = each.getType();
      if (!llvm::isa<llvm::SelectInst>(each) || !type->isFPOrFPVectorTy()) continue;
      llvm::IRBuilder<> builder(&each);
      llvm::Type* bits = type->getWithNewType(builder.getIntNTy(type->getScalarSizeInBits()));
      const auto operand = [&](unsigned i) {
        return builder.CreateBitCast(each.getOperand(i), bits);
      };
      llvm::Value* first = operand(1);
      each.replaceAllUsesWith(
          builder.CreateBitCast(builder.CreateSelect(each.getOperand(0), first, operand(2)), type));
      each.eraseFromParent();
    }
  }
}

std::string bitcode_of(const llvm::Module& module) {
  std::string bitcode;
  llvm::raw_string_ostream stream(bitcode);
  llvm::WriteBitcodeToFile(module, stream);
  return bitcode;
}

}  // namespace

Code compile_with_llvm(const Target& target, const ir::Arithmetic& arithmetic, Output output,
                       const std::function<void(Emitter&)>& emit) {
  Backend& backend = Backend::of(target);
  std::string error;
  llvm::LLVMContext context;
  context.setDiagnosticHandler(std::make_unique<Diagnostics>(error));
  context.setDiscardValueNames(output == Output::Code);

  llvm::Module module("hotfuse", context);
  backend.prepare(module);
  llvm::Function& kernel = emit_function(module, target, emit);
  backend.describe(kernel, arithmetic);
  if (arithmetic.flush_subnormals && target.family == Family::X86) select_as_integers(kernel);
  verify(kernel);

  if (output == Output::LlvmIr) {
    Code text;
    llvm::raw_string_ostream stream(text.bytes);
    module.print(stream, nullptr);
    return text;
  }
  // Taken now, since the back end rewrites the module.
  const std::string bitcode = target.family == Family::Amd ? bitcode_of(module) : "";
  const bool is_text = output == Output::Assembly || target.family == Family::Nvidia;
  std::string bytes =
      backend.generate(module, is_text ? Backend::Format::Assembly : Backend::Format::Object);
  if (!error.empty()) fail(ErrorKind::Compile, "{}", error);
  if (is_text) return {.bytes = std::move(bytes)};
  const timeline::Span span(timeline::Phase::Assemble);
  if (target.family != Family::Amd) return link_image(bytes);
  return {.bytes = with_section(link_code_object(bytes).bytes, kBitcodeSection, bitcode)};
}

void on_llvm_fatal_error(void (*handler)(const char* reason)) {
  static void (*chosen)(const char*) = nullptr;
  chosen = handler;
  const auto forward = [](void* /*context*/, const char* reason, bool /*diagnose*/) {
    chosen(reason);
  };
  llvm::install_fatal_error_handler(forward);
  llvm::install_bad_alloc_error_handler(forward);
  // An exception would unwind through LLVM, which is built without cleanups.
  llvm::install_out_of_memory_new_handler();
}

}  // namespace hotfuse::codegen
