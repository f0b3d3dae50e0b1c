#include "codegen/worker/answer.hpp"

#include <algorithm>
#include <map>

#include "codegen/llvm/compile.hpp"
#include "codegen/lower.hpp"
#include "codegen/source/source_emitter.hpp"
#include "codegen/vendor/compile.hpp"
#include "support/error.hpp"
#include "support/timeline/timeline.hpp"

namespace hotfuse::codegen {
namespace {

using timeline::Phase;

std::string version_of(const Toolchain& tools, const Target& target) {
  if (tools.compiler.path.empty()) return nvjitlink_version(tools.assembler);
  return (target.family == Family::Amd ? hiprtc_version : nvrtc_version)(tools.compiler);
}

Code compile(const Request& request, const Target& target) {
  const auto emit = [&](Emitter& emitter) {
    const timeline::Span span(Phase::Lowering);
    lower(ir::deserialize_kernel(request.kernel), target.machine, request.arithmetic, emitter);
  };
  if (request.output == Output::Source) return {.bytes = emit_source(target, emit)};
  const VendorLibrary& vendor = request.toolchain.compiler;
  if (vendor.path.empty()) {
    const timeline::Span span(Phase::Llvm);
    return compile_with_llvm(target, request.arithmetic, request.output, emit);
  }
  if (target.family == Family::Amd && request.output != Output::Code) {
    fail(ErrorKind::Compile, "hipRTC gives no assembly; disassemble its code object");
  }
  const timeline::Span span(target.family == Family::Amd ? Phase::Hiprtc : Phase::Nvrtc);
  const auto with_vendor = target.family == Family::Amd ? compile_with_hiprtc : compile_with_nvrtc;
  return {.bytes = with_vendor(vendor, emit_source(target, emit), target, request.arithmetic)};
}

bool adopt(VendorLibrary& loaded, const VendorLibrary& wanted) {
  if (loaded.path.empty()) loaded = wanted;
  return wanted.path.empty() || loaded == wanted;
}

}  // namespace

Code answer(const Request& request) {
  const Target& target = find_target(request.target);
  if (request.output == Output::Version) return {.bytes = version_of(request.toolchain, target)};
  Code code = compile(request, target);
  if (const VendorLibrary& assembler = request.toolchain.assembler; !assembler.path.empty()) {
    const timeline::Span span(Phase::Assemble);
    code.cubin = assemble_ptx(assembler, code.bytes, target);
  }
  return code;
}

bool adopt_toolchain(const Request& request) {
  static std::map<Family, Toolchain> toolchains;
  const auto target = std::ranges::find(targets(), request.target, &Target::name);
  if (target == targets().end()) return true;  // `answer` says what is wrong.
  Toolchain& loaded = toolchains[target->family];
  return adopt(loaded.compiler, request.toolchain.compiler) &&
         adopt(loaded.assembler, request.toolchain.assembler);
}

}  // namespace hotfuse::codegen
