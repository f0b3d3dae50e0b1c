#include "frontend/profile/trial.hpp"

#include <algorithm>
#include <chrono>

#include "frontend/bundle/planning.hpp"
#include "runtime/code/compiler.hpp"
#include "runtime/code/vendor_libraries.hpp"

namespace hotfuse::profile {
namespace {

using Clock = std::chrono::steady_clock;
using codegen::Output;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

/// Starts a worker and has it load the vendors' libraries, so that the first kernel is not charged
/// for that. A failure here comes again with each kernel.
void start_compiler(const codegen::Request& any, const codegen::Toolchain& tools) {
  const auto ask = [&](Output output, const codegen::Toolchain& toolchain) {
    codegen::Request request = any;
    request.output = output;
    request.toolchain = toolchain;
    runtime::compile_all({&request, 1});
  };
  if (tools.compiler.path.empty()) {
    ask(Output::LlvmIr, {});
  } else {
    ask(Output::Version, {.compiler = tools.compiler});
  }
  if (!tools.assembler.path.empty()) ask(Output::Version, {.assembler = tools.assembler});
}

}  // namespace

Trial try_target(const std::set<std::string>& calls, const codegen::Target& target) {
  const codegen::Toolchain tools = runtime::toolchain_for(target);
  const char* vendor = target.family == codegen::Family::Nvidia ? "nvrtc" : "hiprtc";
  Trial trial{std::string(target.name), tools.compiler.path.empty() ? "llvm" : vendor};
  bundle::Kernels kernels;
  for (const std::string& call : calls) {
    kernels.merge(bundle::likely_kernels(bundle::unpack_call(call), target));
  }
  if (kernels.empty()) return trial;

  runtime::stop_compilers();
  const auto size = [](const auto& each) { return each.second.kernel.size(); };
  const Clock::time_point start = Clock::now();
  start_compiler(std::ranges::min_element(kernels, {}, size)->second, tools);
  trial.start_seconds = seconds_since(start);

  for (auto& [part, request] : kernels) {
    request.toolchain = tools;
    const Clock::time_point began = Clock::now();
    const runtime::CompileResult result = std::move(runtime::compile_all({&request, 1}).front());
    Trial::Compile compile{request.name, seconds_since(began)};
    if (const auto* code = std::get_if<codegen::Code>(&result)) {
      compile.bytes = code->cubin.empty() ? code->bytes.size() : code->cubin.size();
    } else {
      compile.error = std::get<Error>(result).what();
    }
    trial.kernels.push_back(std::move(compile));
  }
  std::ranges::sort(trial.kernels, std::greater(), &Trial::Compile::seconds);
  return trial;
}

}  // namespace hotfuse::profile
