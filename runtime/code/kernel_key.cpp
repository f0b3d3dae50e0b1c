#include "runtime/code/kernel_key.hpp"

#include <fmt/format.h>

#include "codegen/protocol.hpp"

namespace hotfuse::runtime {

Digest kernel_key(const codegen::Request& request) {
  return digest(
      fmt::format("{}\n{}\n{}", ir::kKernelAbi, codegen::build_id(), codegen::encode(request)));
}

std::string describe_key(const codegen::Request& request) {
  const ir::Arithmetic& arithmetic = request.arithmetic;
  std::string text = fmt::format(
      "{} for {}\nkernel: {}\nfast math: {}\nflush subnormals: {}\nkernel ABI: {}\ncompiler: {}",
      request.name, request.target, digest(request.kernel).hex(), arithmetic.fast_math,
      arithmetic.flush_subnormals, ir::kKernelAbi, codegen::build_id());
  for (const auto& [path, stamp] : {request.toolchain.compiler, request.toolchain.assembler}) {
    if (!path.empty()) text += fmt::format("\nwith: {}, {}", path, stamp);
  }
  return text;
}

}  // namespace hotfuse::runtime
