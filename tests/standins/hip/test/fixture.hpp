// Calls the stand-in by its symbols, and makes code objects from IR text with LLVM's own tools.
#pragma once

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <array>
#include <cstring>

#include "codegen/elf.hpp"
#include "standins/common/control.hpp"
#include "support/harness.hpp"

namespace hotfuse {

using testing::HasSubstr;

inline void* symbol(const char* name, const std::string& library) {
  standin::control(library);
  return dlsym(dlopen((STANDIN_DIR "/" + library).c_str(), RTLD_NOW), name);
}

/// Each argument must have the type of its parameter.
template <class... Args>
int hip(const char* name, Args... args) {
  const char* library = name[0] == 'r' ? "librocblas.so.5" : "libamdhip64.so.7";
  return reinterpret_cast<int (*)(Args...)>(symbol(name, library))(args...);
}

inline std::string assemble(const std::string& ir, const std::string& chip = "gfx906") {
  const harness::TemporaryFolder folder;
  harness::write_text(folder / "k.ll", ir);
  const std::string command = fmt::format(
      "cd '{0}' && {1}/llvm-as k.ll && {1}/llc -O1 -mcpu={2} -filetype=obj k.bc && "
      "{1}/ld.lld -shared k.o -o k.so",
      folder.path(), LLVM_TOOLS, chip);
  if (std::system(command.c_str()) != 0) throw std::runtime_error("failed: " + command);
  return codegen::with_section(read_file(folder / "k.so", 1 << 26).value(),
                               codegen::kBitcodeSection,
                               read_file(folder / "k.bc", 1 << 26).value());
}

/// A kernel k(%p, %n) of up to 256 threads, in which %t is the thread's index and %own is its
/// element of %p, an i32.
inline std::string kernel_ir(const std::string& body, int version = 500) {
  return fmt::format(R"(target triple = "amdgcn-amd-amdhsa"
    @shared = external addrspace(3) global [0 x i32], align 16
    define amdgpu_kernel void @k(ptr addrspace(1) %p, i32 %n) #0 {{
    entry:
      %t = call i32 @llvm.amdgcn.workitem.id.x()
      %own = getelementptr i32, ptr addrspace(1) %p, i32 %t
      {}
      ret void
    }}
    attributes #0 = {{ "amdgpu-flat-work-group-size"="1,256" }}
    !llvm.module.flags = !{{!0}}
    !0 = !{{i32 1, !"amdhsa_code_object_version", i32 {}}})",
                     body, version);
}

class Hip : public testing::Test {
 protected:
  Hip() { become("gfx906"); }
  ~Hip() override {
    control.heal();
    hip("hipSetDevice", 0);
    hip("hipDeviceSynchronize");
    for (void* block : blocks_) hip("hipFree", block);
  }

  void become(const std::string& chip, int version = 70'000'000) {
    control.heal();
    control.configure({.arch = chip, .driver_version = version, .devices = 2, .quiet = true});
    control.clear();
  }

  char* allocate(size_t bytes) {
    EXPECT_EQ(hip("hipMalloc", &blocks_.emplace_back(), bytes), 0);
    return static_cast<char*>(blocks_.back());
  }

  template <class T>
  char* upload(const std::vector<T>& values, void* stream = nullptr) {
    char* block = allocate(values.size() * sizeof(T));
    EXPECT_EQ(hip("hipMemcpyHtoDAsync", block, values.data(), values.size() * sizeof(T), stream),
              0);
    return block;
  }

  /// A fault is left in `status`.
  template <class T = int>
  std::vector<T> download(const void* block, size_t count, void* stream = nullptr) {
    std::vector<T> values(count);
    status = hip("hipMemcpyDtoHAsync", values.data(), block, count * sizeof(T), stream);
    return values;
  }

  /// Null, with the error in `status`, if it is refused.
  void* load(const std::string& object, const std::string& name = "k") {
    void* function = nullptr;
    status = hip("hipModuleLoadData", &module, object.data());
    if (status == 0) status = hip("hipModuleGetFunction", &function, module, name.c_str());
    return function;
  }

  struct Shape {
    unsigned blocks = 1, threads = 256, shared_bytes = 0;
    void* stream = nullptr;
  };

  static int launch(void* function, Shape shape, void** parameters, const void* extra) {
    return hip("hipModuleLaunchKernel", function, shape.blocks, 1U, 1U, shape.threads, 1U, 1U,
               shape.shared_bytes, shape.stream, parameters, extra);
  }

  template <class Arguments>
  static int launch(void* function, Shape shape, const Arguments& arguments) {
    const size_t size = sizeof arguments;
    const std::array<uintptr_t, 5> extra = {1, reinterpret_cast<uintptr_t>(&arguments), 2,
                                            reinterpret_cast<uintptr_t>(&size), 3};
    return launch(function, shape, nullptr, extra.data());
  }

  /// Those of `kernel_ir`.
  struct Arguments {
    void* p = nullptr;
    int n = 0;
  };

  standin::Control& control = standin::control("libamdhip64.so.7");
  int status = 0;
  void* module = nullptr;

 private:
  std::vector<void*> blocks_;
};

}  // namespace hotfuse
