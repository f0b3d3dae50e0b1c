#include "codegen/request.hpp"

namespace hotfuse::codegen {
namespace {

/// Fitted to x86-64-v4. A stage's body is emitted for each unrolled copy, and once for the tail.
std::size_t effort(const ir::Kernel& kernel) {
  constexpr std::size_t kPerKernel = 1500;
  constexpr std::size_t kPerStage = 1500;
  constexpr std::size_t kPerOperation = 25;
  std::size_t total = kPerKernel;
  for (const ir::TileProgram& program : kernel.programs) {
    for (const ir::Stage& stage : program.stages) {
      std::size_t operations = stage.ports.size() + stage.sinks.size();
      for (const ir::Instruction& instruction : stage.body.instructions) {
        operations += ir::info(instruction.op).cost;
      }
      total += kPerStage + (kPerOperation * operations * stage.jam * (stage.unroll + 1));
    }
  }
  return total;
}

}  // namespace

Request make_request(const ir::Kernel& kernel, const Target& target,
                     const ir::Arithmetic& arithmetic, Output output, const Toolchain& toolchain) {
  return {.name = ir::kernel_name(kernel),
          .kernel = ir::serialize(kernel),
          .target = std::string(target.name),
          .arithmetic = arithmetic,
          .output = output,
          .toolchain = toolchain,
          .effort = effort(kernel)};
}

}  // namespace hotfuse::codegen
