// LLVM's code generators: how each family is set up, and which of its passes run.
#pragma once

#include <memory>
#include <string>

#include "codegen/target.hpp"

namespace llvm {
class Function;
class Module;
class TargetMachine;
}  // namespace llvm

namespace hotfuse::codegen {

class Backend {
 public:
  /// Made on first use and then kept. Only the target's own family is initialised.
  static Backend& of(const Target& target);

  /// Gives an empty module the target's triple and data layout.
  void prepare(llvm::Module& module) const;

  /// Gives a kernel the attributes that its code depends on.
  void describe(llvm::Function& kernel, const ir::Arithmetic& arithmetic) const;

  enum class Format : std::uint8_t { Object, Assembly };
  std::string generate(llvm::Module& module, Format format);

 private:
  explicit Backend(const Target& target);

  Target target_;
  std::unique_ptr<llvm::TargetMachine> machine_;
};

}  // namespace hotfuse::codegen
