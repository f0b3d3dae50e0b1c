// All that Hotfuse uses of the CUDA driver and cuBLAS, declared here so that no toolkit is needed
// to build. The names are the exported symbols, found with dlsym: each is one fixed version of its
// call, whatever the driver's age. tests/vendor checks them against NVIDIA's headers.
#pragma once

#include <array>
#include <cstddef>

namespace hotfuse::runtime::cuda {

constexpr const char* kDriverLibrary = "libcuda.so.1";
inline constexpr std::array kBlasLibraries = {"libcublas.so.13", "libcublas.so.12",
                                              "libcublas.so.11"};

/// CUDA 11.4, the last branch that has drivers for sm_37.
constexpr int kOldestDriver = 11040;

using Handle = void*;
using DevicePointer = unsigned long long;

constexpr int kSuccess = 0;
constexpr int kErrorOutOfMemory = 2;
constexpr int kErrorStubLibrary = 34;
constexpr int kErrorNoDevice = 100;
constexpr int kErrorUnsupportedPtxVersion = 222;
constexpr int kErrorDriverMismatch = 803;
constexpr int kErrorCaptureImplicit = 906;
/// After any of these, the context is lost for the life of the process.
inline constexpr std::array kStickyErrors = {214, 220, 226, 700, 702, 710, 714, 715,
                                             716, 717, 718, 719, 721, 810, 911};

constexpr int kAttributeMajor = 75;
constexpr int kAttributeMinor = 76;
constexpr unsigned kStreamNonBlocking = 1;
constexpr unsigned kEventDisableTiming = 2;
constexpr int kJitInputPtx = 1;
constexpr int kCaptureModeRelaxed = 2;
constexpr int kCaptureStatusNone = 0;

/// CUDA_KERNEL_NODE_PARAMS_v1.
struct KernelNode {
  Handle function;
  unsigned grid_x, grid_y, grid_z;
  unsigned block_x, block_y, block_z;
  unsigned shared_bytes;
  void** parameters;
  void** extra;
};

// X(symbol, parameters). Each returns an int, which is 0 for success.
// clang-format off
#define HOTFUSE_CUDA_CALLS(X)                                                                     \
  X(cuInit, (unsigned flags))                                                                     \
  X(cuDriverGetVersion, (int* version))                                                           \
  X(cuGetErrorString, (int error, const char** text))                                             \
  X(cuDeviceGetCount, (int* count))                                                               \
  X(cuDeviceGet, (int* device, int ordinal))                                                      \
  X(cuDeviceGetName, (char* name, int size, int device))                                          \
  X(cuDeviceGetAttribute, (int* value, int attribute, int device))                                \
  X(cuDevicePrimaryCtxRetain, (Handle* context, int device))                                      \
  X(cuCtxPushCurrent_v2, (Handle context))                                                        \
  X(cuCtxPopCurrent_v2, (Handle* context))                                                        \
  X(cuThreadExchangeStreamCaptureMode, (int* mode))                                               \
  X(cuMemGetInfo_v2, (std::size_t* free, std::size_t* total))                                     \
  X(cuMemAlloc_v2, (DevicePointer* address, std::size_t bytes))                                   \
  X(cuMemFree_v2, (DevicePointer address))                                                        \
  X(cuMemHostAlloc, (void** address, std::size_t bytes, unsigned flags))                          \
  X(cuMemcpyHtoDAsync_v2, (DevicePointer to, const void* from, std::size_t bytes, Handle stream)) \
  X(cuMemcpyDtoHAsync_v2, (void* to, DevicePointer from, std::size_t bytes, Handle stream))       \
  X(cuMemcpyDtoDAsync_v2, (DevicePointer to, DevicePointer from, std::size_t bytes,               \
                           Handle stream))                                                        \
  X(cuStreamCreate, (Handle* stream, unsigned flags))                                             \
  X(cuStreamSynchronize, (Handle stream))                                                         \
  X(cuStreamQuery, (Handle stream))                                                               \
  X(cuStreamIsCapturing, (Handle stream, int* status))                                            \
  X(cuStreamWaitEvent, (Handle stream, Handle event, unsigned flags))                             \
  X(cuEventCreate, (Handle* event, unsigned flags))                                               \
  X(cuEventRecord, (Handle event, Handle stream))                                                 \
  X(cuEventSynchronize, (Handle event))                                                           \
  X(cuEventQuery, (Handle event))                                                                 \
  X(cuEventElapsedTime, (float* milliseconds, Handle start, Handle stop))                         \
  X(cuLinkCreate_v2, (unsigned count, int* options, void** values, Handle* link))                 \
  X(cuLinkAddData_v2, (Handle link, int type, void* data, std::size_t bytes, const char* name,    \
                       unsigned count, int* options, void** values))                              \
  X(cuLinkComplete, (Handle link, void** cubin, std::size_t* bytes))                              \
  X(cuLinkDestroy, (Handle link))                                                                 \
  X(cuModuleLoadData, (Handle* module, const void* image))                                        \
  X(cuModuleGetFunction, (Handle* function, Handle module, const char* name))                     \
  X(cuModuleUnload, (Handle module))                                                              \
  X(cuLaunchKernel, (Handle function, unsigned grid_x, unsigned grid_y, unsigned grid_z,          \
                     unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes, \
                     Handle stream, void** parameters, void** extra))                             \
  X(cuGraphCreate, (Handle* graph, unsigned flags))                                               \
  X(cuGraphAddKernelNode, (Handle* node, Handle graph, const Handle* after, std::size_t count,    \
                           const KernelNode* kernel))                                             \
  X(cuGraphInstantiateWithFlags, (Handle* executable, Handle graph, unsigned long long flags))    \
  X(cuGraphExecKernelNodeSetParams, (Handle executable, Handle node, const KernelNode* kernel))   \
  X(cuGraphLaunch, (Handle executable, Handle stream))                                            \
  X(cuGraphExecDestroy, (Handle executable))                                                      \
  X(cuGraphDestroy, (Handle graph))

// NOLINTBEGIN(bugprone-macro-parentheses): T is a type.
#define HOTFUSE_CUBLAS_GEMM(T)                                                                    \
  (Handle handle, int transpose_a, int transpose_b, int m, int n, int k, const T* alpha,          \
   const T* a, int lda, long long stride_a, const T* b, int ldb, long long stride_b,              \
   const T* beta, T* c, int ldc, long long stride_c, int count)
// NOLINTEND(bugprone-macro-parentheses)

#define HOTFUSE_CUBLAS_CALLS(X)                                                                   \
  X(cublasCreate_v2, (Handle* handle))                                                            \
  X(cublasSetStream_v2, (Handle handle, Handle stream))                                           \
  X(cublasSetMathMode, (Handle handle, int mode))                                                 \
  X(cublasSgemmStridedBatched, HOTFUSE_CUBLAS_GEMM(float))                                        \
  X(cublasDgemmStridedBatched, HOTFUSE_CUBLAS_GEMM(double))
// clang-format on

constexpr int kBlasPlain = 0;
constexpr int kBlasTransposed = 1;
/// CUBLAS_DEFAULT_MATH, which keeps float32's precision: TF32 is a mode of its own.
constexpr int kBlasDefaultMath = 0;
constexpr int kBlasErrorOutOfMemory = 3;

}  // namespace hotfuse::runtime::cuda
