// hiprtc-bitcode PROCESSOR OPTION: reads HIP source, and writes its bitcode or else the reason. It
// uses the hipRTC that Hotfuse would.

#include <dlfcn.h>

#include <iostream>
#include <iterator>
#include <stdexcept>
#include <string>

#include "runtime/code/vendor_libraries.hpp"

namespace {

template <class... Args>
bool call(void* library, const char* name, Args... args) {
  void* function = library != nullptr ? dlsym(library, name) : nullptr;
  if (function == nullptr) throw std::runtime_error(dlerror());
  return reinterpret_cast<int (*)(Args...)>(function)(args...) == 0;
}

std::string compile(const std::string& source, const std::string& processor, const char* option) {
  using namespace hotfuse;
  const std::string path =
      runtime::find_vendor_library(runtime::VendorTool::Hiprtc, codegen::find_target(processor))
          .path;
  void* hiprtc = dlopen(path.c_str(), RTLD_LAZY);
  const std::string chip = "--offload-arch=" + processor;
  // Relocatable device code stops at bitcode.
  const char* options[] = {"-fgpu-rdc",  "-O3", "-w", "-ffp-contract=off", "-fno-strict-aliasing",
                           chip.c_str(), option};
  void* program = nullptr;
  call(hiprtc, "hiprtcCreateProgram", &program, source.c_str(), "kernel", 0, nullptr, nullptr);
  const bool compiled =
      call(hiprtc, "hiprtcCompileProgram", program, static_cast<int>(std::size(options)), options);
  size_t size = 0;
  call(hiprtc, compiled ? "hiprtcGetBitcodeSize" : "hiprtcGetProgramLogSize", program, &size);
  std::string answer(size, '\0');
  call(hiprtc, compiled ? "hiprtcGetBitcode" : "hiprtcGetProgramLog", program, answer.data());
  call(hiprtc, "hiprtcDestroyProgram", &program);
  return answer;
}

}  // namespace

int main(int count, char** arguments) try {
  if (count != 3) throw std::runtime_error("usage: hiprtc-bitcode PROCESSOR OPTION");
  std::cout << compile({std::istreambuf_iterator(std::cin), {}}, arguments[1], arguments[2]);
} catch (const std::exception& error) {
  std::cout << error.what();
  return 1;
}
