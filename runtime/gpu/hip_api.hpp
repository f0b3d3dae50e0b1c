// All that Hotfuse uses of HIP and rocBLAS, declared here so that ROCm is not needed to build. The
// names are the exported symbols, which ROCm 5.2 to 7 share. tests/vendor checks them against
// AMD's headers.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace hotfuse::runtime::hip {

/// Newest first.
inline constexpr std::array kDriverLibraries = {"libamdhip64.so.7", "libamdhip64.so.6",
                                                "libamdhip64.so.5"};
inline constexpr std::array kBlasLibraries = {"librocblas.so.5", "librocblas.so.4",
                                              "librocblas.so.3", "librocblas.so.0"};

/// As hipRuntimeGetVersion counts: major * 10,000,000 + minor * 100,000 + patch.
constexpr int kOldestRuntime = 50'200'000;

using Handle = void*;

constexpr int kSuccess = 0;
constexpr int kErrorOutOfMemory = 2;
constexpr int kErrorNoDevice = 100;
constexpr int kErrorInvalidDevice = 101;
constexpr int kErrorCaptureImplicit = 906;
/// After any of these, the device is lost for the life of the process.
inline constexpr std::array kStickyErrors = {214, 700, 702, 710, 719};

constexpr unsigned kStreamNonBlocking = 1;
constexpr unsigned kEventDisableTiming = 2;
constexpr int kCaptureModeRelaxed = 2;
constexpr int kCaptureStatusNone = 0;

/// The markers in a launch's `extra`: {kLaunchBuffer, buffer, kLaunchBufferSize, &size,
/// kLaunchEnd}.
constexpr std::uintptr_t kLaunchBuffer = 1;
constexpr std::uintptr_t kLaunchBufferSize = 2;
constexpr std::uintptr_t kLaunchEnd = 3;

/// hipDeviceProp_t has one layout for each symbol that fills it. Each begins with `char name[256]`.
struct PropertiesLayout {
  const char* symbol;  ///< int (void* properties, int device)
  std::size_t bytes;
  std::size_t architecture_offset;  ///< Of `char gcnArchName[256]`.
};
/// The first that the library has is used.
inline constexpr std::array kPropertiesLayouts = {
    PropertiesLayout{"hipGetDevicePropertiesR0600", 1472, 1160},
    PropertiesLayout{"hipGetDeviceProperties", 792, 396}};

// X(symbol, parameters). Each returns an int, which is 0 for success.
// clang-format off
#define HOTFUSE_HIP_CALLS(X)                                                                      \
  X(hipInit, (unsigned flags))                                                                    \
  X(hipRuntimeGetVersion, (int* version))                                                         \
  X(hipGetDeviceCount, (int* count))                                                              \
  X(hipGetDevice, (int* device))                                                                  \
  X(hipSetDevice, (int device))                                                                   \
  X(hipThreadExchangeStreamCaptureMode, (int* mode))                                              \
  X(hipGetLastError, ())                                                                          \
  X(hipMemGetInfo, (std::size_t* free, std::size_t* total))                                       \
  X(hipMalloc, (void** address, std::size_t bytes))                                               \
  X(hipFree, (void* address))                                                                     \
  X(hipHostMalloc, (void** address, std::size_t bytes, unsigned flags))                           \
  X(hipMemcpyHtoDAsync, (void* to, void* from, std::size_t bytes, Handle stream))                 \
  X(hipMemcpyDtoHAsync, (void* to, void* from, std::size_t bytes, Handle stream))                 \
  X(hipMemcpyDtoDAsync, (void* to, void* from, std::size_t bytes, Handle stream))                 \
  X(hipStreamCreateWithFlags, (Handle* stream, unsigned flags))                                   \
  X(hipStreamSynchronize, (Handle stream))                                                        \
  X(hipStreamQuery, (Handle stream))                                                              \
  X(hipStreamIsCapturing, (Handle stream, int* status))                                           \
  X(hipStreamWaitEvent, (Handle stream, Handle event, unsigned flags))                            \
  X(hipEventCreateWithFlags, (Handle* event, unsigned flags))                                     \
  X(hipEventRecord, (Handle event, Handle stream))                                                \
  X(hipEventSynchronize, (Handle event))                                                          \
  X(hipEventQuery, (Handle event))                                                                \
  X(hipEventElapsedTime, (float* milliseconds, Handle start, Handle stop))                        \
  X(hipModuleLoadData, (Handle* module, const void* image))                                       \
  X(hipModuleGetFunction, (Handle* function, Handle module, const char* name))                    \
  X(hipModuleUnload, (Handle module))                                                             \
  X(hipModuleLaunchKernel, (Handle function, unsigned grid_x, unsigned grid_y, unsigned grid_z,   \
                            unsigned block_x, unsigned block_y, unsigned block_z,                 \
                            unsigned shared_bytes, Handle stream, void** parameters, void** extra))

// NOLINTBEGIN(bugprone-macro-parentheses): T is a type.
#define HOTFUSE_ROCBLAS_GEMM(T)                                                                   \
  (Handle handle, int transpose_a, int transpose_b, int m, int n, int k, const T* alpha,          \
   const T* a, int lda, std::int64_t stride_a, const T* b, int ldb, std::int64_t stride_b,        \
   const T* beta, T* c, int ldc, std::int64_t stride_c, int count)
// NOLINTEND(bugprone-macro-parentheses)

#define HOTFUSE_ROCBLAS_CALLS(X)                                                                  \
  X(rocblas_create_handle, (Handle* handle))                                                      \
  X(rocblas_set_stream, (Handle handle, Handle stream))                                           \
  X(rocblas_set_atomics_mode, (Handle handle, int mode))                                          \
  X(rocblas_sgemm_strided_batched, HOTFUSE_ROCBLAS_GEMM(float))                                   \
  X(rocblas_dgemm_strided_batched, HOTFUSE_ROCBLAS_GEMM(double))
// clang-format on

/// The one call that returns something else: const char* (int error).
constexpr const char* kErrorStringSymbol = "hipGetErrorString";

constexpr int kBlasPlain = 111;
constexpr int kBlasTransposed = 112;
constexpr int kBlasNoAtomics = 0;
constexpr int kBlasErrorOutOfMemory = 5;

}  // namespace hotfuse::runtime::hip
