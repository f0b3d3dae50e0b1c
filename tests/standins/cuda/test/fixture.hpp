// A fresh context on the stand-in driver, and shorthands for running kernels in it.
#pragma once

#include <cuda.h>
#include <fmt/core.h>
#include <gmock/gmock.h>

#include "standins/common/control.hpp"

namespace hotfuse {

using testing::Each;
using testing::HasSubstr;

/// A kernel k(p, n) in which t is the thread's index, and own the address of its word of p. It has
/// the spare registers r0..r7, w0..w3 of 64 bits and p0..p3, and dynamic shared memory.
inline std::string kernel_ptx(const std::string& body, const char* version = "7.8",
                              const char* target = "sm_90") {
  return fmt::format(R"(.version {}
    .target {}
    .address_size 64
    .extern .shared .align 16 .b8 shared[];
    .visible .entry k(.param .u64 pointer, .param .u32 number) {{
      .reg .b64 p, own, w<4>; .reg .b32 n, t, r<8>; .reg .pred p<4>;
      ld.param.u64 p, [pointer]; ld.param.u32 n, [number];
      mov.u32 t, %tid.x; mad.wide.u32 own, t, 4, p;
      {}
      ret;
    }})",
                     version, target, body);
}

struct Geometry {
  unsigned blocks = 1, threads = 64, shared_bytes = 0;
  CUstream stream = nullptr;
};

class Cuda : public testing::Test {
 protected:
  Cuda() {
    become("sm_90");
    EXPECT_EQ(cuInit(0), 0);
    EXPECT_EQ(cuDevicePrimaryCtxRetain(&context, 0), 0);
    EXPECT_EQ(cuCtxPushCurrent(context), 0);
  }
  ~Cuda() override {
    control.heal();
    EXPECT_EQ(cuCtxPopCurrent(nullptr), 0);
    EXPECT_EQ(cuDevicePrimaryCtxRelease(0), 0);
  }

  void become(const std::string& chip, int version = 13000) {
    control.heal();
    control.configure({.arch = chip, .driver_version = version, .devices = 2, .quiet = true});
    control.clear();
  }

  static CUdeviceptr allocate(size_t bytes) {
    CUdeviceptr block = 0;
    EXPECT_EQ(cuMemAlloc(&block, bytes), 0);
    return block;
  }

  template <class Values>
  static CUdeviceptr upload(const Values& values) {
    const size_t bytes = values.size() * sizeof values[0];
    const CUdeviceptr block = allocate(bytes);
    EXPECT_EQ(cuMemcpyHtoD(block, values.data(), bytes), 0);
    EXPECT_EQ(cuStreamSynchronize(nullptr), 0);
    return block;
  }

  /// A fault is left in `status`.
  template <class T = int>
  std::vector<T> download(CUdeviceptr block, size_t count, CUstream stream = nullptr) {
    std::vector<T> values(count);
    status = cuMemcpyDtoHAsync(values.data(), block, count * sizeof(T), stream);
    if (status == 0) status = cuStreamSynchronize(stream);
    return values;
  }

  /// Null, with the error in `status`, if it is refused.
  CUfunction load(const std::string& image, const std::string& name = "k") {
    CUfunction function = nullptr;
    status = cuModuleLoadData(&module, image.c_str());
    if (status == 0) status = cuModuleGetFunction(&function, module, name.c_str());
    return function;
  }

  template <class... Arguments>
  static int launch(CUfunction function, Geometry shape, Arguments... arguments) {
    void* pointers[] = {&arguments...};
    return cuLaunchKernel(function, shape.blocks, 1, 1, shape.threads, 1, 1, shape.shared_bytes,
                          shape.stream, pointers, nullptr);
  }

  standin::Control& control = standin::control("libcuda.so.1");
  CUcontext context = nullptr;
  CUmodule module = nullptr;
  int status = 0;
};

}  // namespace hotfuse
