#include "codegen/request.hpp"

namespace hotfuse::codegen {

Request make_request(const ir::Kernel& kernel, const Target& target,
                     const ir::Arithmetic& arithmetic, Output output, const Toolchain& toolchain) {
  return {.name = ir::kernel_name(kernel),
          .kernel = ir::serialize(kernel),
          .target = std::string(target.name),
          .arithmetic = arithmetic,
          .output = output,
          .toolchain = toolchain};
}

}  // namespace hotfuse::codegen
