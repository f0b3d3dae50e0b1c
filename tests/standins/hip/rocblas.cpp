// rocBLAS's entry points. Its work goes on the streams of the stand-in HIP library.

#include <cstdlib>
#include <filesystem>

#include "standins/common/gemm.hpp"
#include "standins/hip/runtime.hpp"

namespace standin::amd {
namespace {

/// Of rocblas_status.
enum Status : int {
  kBadHandle = 1,
  kBadPointer = 3,
  kBadSize = 4,
  kInternalError = 6,
  kBadValue = 11,
};

/// Of rocblas_operation.
constexpr int kPlain = 111;
constexpr int kConjugateTransposed = 113;

/// It belongs to the device that was current when it was made.
struct Context {
  int device = 0;
  void* stream = nullptr;
};

Runtime& runtime = Runtime::get();
Machine& machine = runtime.machine;
auto& contexts = *new Handles<void*, Context>("rocBLAS handle", kBadHandle);

/// Runs a step in HIP, whose errors rocBLAS reports as `status`.
template <class Step>
decltype(auto) in_hip(int status, Step step) {
  try {
    return step();
  } catch (const Failure& failure) {
    throw Failure{status, failure.why};
  }
}

Context& context(void* handle) {
  in_hip(kInternalError, [] { machine.initialize(); });
  Context& found = *contexts.at(handle);
  if (found.device != Runtime::current_device()) {
    refuse(kBadHandle, "the handle is of device {}, which is not current", found.device);
  }
  return found;
}

Stream& stream_of(const Context& context) {
  Stream& stream =
      in_hip(kInternalError, [&]() -> Stream& { return runtime.stream(context.stream); });
  if (stream.device != context.device) refuse(kBadValue, "the stream is of another device");
  return stream;
}

/// rocBLAS aborts if its folder of kernels has no index for the chip. With no folder at all, this
/// stands for a build that needs none.
void load_kernels() {
  namespace fs = std::filesystem;
  Dl_info self{};
  dladdr(reinterpret_cast<void*>(&load_kernels), &self);
  const char* chosen = std::getenv("ROCBLAS_TENSILE_LIBPATH");
  fs::path folder =
      chosen != nullptr ? chosen : fs::path(self.dli_fname).parent_path() / "rocblas/library";
  if (chosen == nullptr && !fs::exists(folder)) return;
  const std::string& arch = machine.config.arch;
  if (chosen == nullptr && fs::exists(folder / arch)) folder /= arch;
  for (const std::string& part : {"_lazy_" + arch, "_" + arch, std::string()}) {
    if (fs::exists(folder / ("TensileLibrary" + part + ".dat"))) return;
  }
  fmt::print(stderr, "stand-in: rocBLAS cannot read its kernels for {}\n", arch);
  std::abort();
}

template <class T>
Gemm::Matrix matrix(const T* address, int leading, int64_t stride, int operation = kPlain) {
  if (operation < kPlain || operation > kConjugateTransposed) {
    refuse(kBadValue, "{} is not a rocblas_operation", operation);
  }
  return {.address = reinterpret_cast<uint64_t>(address),
          .element = sizeof(T) == 4 ? Element::kFloat32 : Element::kFloat64,
          .leading = leading,
          .stride = stride,
          .transposed = operation != kPlain};
}

/// Scalars are on the host, as in a new handle's pointer mode.
template <class T>
double scalar(const T* pointer) {
  if (pointer == nullptr || reinterpret_cast<uint64_t>(pointer) >> 47 != 0) {
    refuse(kBadPointer, "alpha and beta must point to host memory");
  }
  return *pointer;
}

template <class T>
int strided_gemm(std::string_view name, void* handle, int operation_a, int operation_b, int m,
                 int n, int k, const T* alpha, const T* a, int lda, int64_t stride_a, const T* b,
                 int ldb, int64_t stride_b, const T* beta, T* c, int ldc, int64_t stride_c,
                 int count) {
  return machine.call(name, [&] {
    Stream& stream = stream_of(context(handle));
    load_kernels();
    if (m > 0 && n > 0 && count > 0 && (!c || (k > 0 && (!a || !b)))) {
      refuse(kBadPointer, "a matrix is null");
    }
    const Gemm product{.m = m,
                       .n = n,
                       .k = k,
                       .batches = count,
                       .alpha = scalar(alpha),
                       .beta = scalar(beta),
                       .a = matrix(a, lda, stride_a, operation_a),
                       .b = matrix(b, ldb, stride_b, operation_b),
                       .c = matrix<T>(c, ldc, stride_c)};
    machine.enqueue(stream, gemm(machine, stream.device, product, kBadSize));
  });
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

int rocblas_create_handle(void** handle) {
  return machine.call(__func__, [&] {
    if (handle == nullptr) refuse(kBadHandle, "the output pointer is null");
    in_hip(kInternalError, [] { machine.initialize(); });
    *handle = contexts.add(std::make_shared<Context>(Context{Runtime::current_device()}));
  });
}

int rocblas_destroy_handle(void* handle) {
  return machine.call(__func__, [&] { contexts.remove(handle); });
}

int rocblas_set_stream(void* handle, void* stream) {
  return machine.call(__func__, [&] {
    Context& found = context(handle);
    stream_of({found.device, stream});
    found.stream = stream;
  });
}

int rocblas_set_atomics_mode(void* handle, int mode) {
  return machine.call(__func__, [&] {
    context(handle);
    if (mode != 0 && mode != 1) refuse(kBadValue, "{} is not a rocblas_atomics_mode", mode);
  });
}

int rocblas_sgemm_strided_batched(void* handle, int operation_a, int operation_b, int m, int n,
                                  int k, const float* alpha, const float* a, int lda,
                                  int64_t stride_a, const float* b, int ldb, int64_t stride_b,
                                  const float* beta, float* c, int ldc, int64_t stride_c,
                                  int count) {
  return strided_gemm(__func__, handle, operation_a, operation_b, m, n, k, alpha, a, lda, stride_a,
                      b, ldb, stride_b, beta, c, ldc, stride_c, count);
}

int rocblas_dgemm_strided_batched(void* handle, int operation_a, int operation_b, int m, int n,
                                  int k, const double* alpha, const double* a, int lda,
                                  int64_t stride_a, const double* b, int ldb, int64_t stride_b,
                                  const double* beta, double* c, int ldc, int64_t stride_c,
                                  int count) {
  return strided_gemm(__func__, handle, operation_a, operation_b, m, n, k, alpha, a, lda, stride_a,
                      b, ldb, stride_b, beta, c, ldc, stride_c, count);
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace standin::amd
