// The stand-in cuBLAS. It shares the stand-in driver's machine, and so its streams and its counts.

#include "standins/common/gemm.hpp"
#include "standins/cuda/driver.hpp"

namespace standin::cuda {
namespace {

constexpr int kBlasNotInitialized = 1;
constexpr int kBlasInvalidValue = 7;
constexpr int kBlasExecutionFailed = 13;
constexpr int kBlasNotSupported = 15;

struct Blas {
  int device = 0;
  Handle stream = nullptr;
};

Handles<Handle, Blas>& handles() {
  static auto* const state = new Handles<Handle, Blas>("cuBLAS handle", kBlasNotInitialized);
  return *state;
}

/// The driver's codes are all above the library's, and become `otherwise`.
int blas_entry(std::string_view symbol, const std::function<void()>& body,
               int otherwise = kBlasExecutionFailed) {
  const int code = machine().call(symbol.substr(0, symbol.find('_')), body);
  return code < kNoDevice ? code : otherwise;
}

template <class T>
Gemm::Matrix matrix(const T* address, int leading, long long stride, int operation = 0) {
  if (operation < 0 || operation > 2) refuse(kBlasInvalidValue, "no operation {}", operation);
  return {reinterpret_cast<uint64_t>(address),
          sizeof(T) == 8 ? Element::kFloat64 : Element::kFloat32, leading, stride, operation != 0};
}

template <class T>
double scalar(const T* pointer) {
  if (pointer == nullptr || reinterpret_cast<uint64_t>(pointer) >> 47 != 0) {
    refuse(kBlasInvalidValue, "alpha and beta must be on the host");
  }
  return *pointer;
}

void multiply(Handle handle, const Gemm& product) {
  const Blas& blas = *handles().at(handle);
  if (blas.device != current().device)
    refuse(kBlasExecutionFailed, "the handle is of another device");
  submit(blas.stream, gemm(machine(), blas.device, product, kBlasInvalidValue));
}

}  // namespace

STANDIN_ENTRY cublasCreate_v2(Handle* handle) {
  return blas_entry(
      __func__,
      [&] {
        const int device = current().device;
        check_unsafe_call();
        out(handle) = handles().add(std::make_shared<Blas>(Blas{device}));
      },
      kBlasNotInitialized);
}

STANDIN_ENTRY cublasDestroy_v2(Handle handle) {
  return blas_entry(__func__, [&] { machine().synchronize(handles().remove(handle)->device); });
}

STANDIN_ENTRY cublasSetStream_v2(Handle handle, Handle stream) {
  return blas_entry(__func__, [&] { handles().at(handle)->stream = stream; });
}

STANDIN_ENTRY cublasSetMathMode(Handle handle, int mode) {
  return blas_entry(__func__, [&] {
    constexpr int kDefault = 0, kPedantic = 2, kNoReducedSums = 16;
    handles().at(handle);
    mode &= ~kNoReducedSums;
    if (mode != kDefault && mode != kPedantic)
      refuse(kBlasNotSupported, "math mode {} may lose precision", mode);
  });
}

// NOLINTBEGIN(bugprone-macro-parentheses): T is a type.
#define STANDIN_GEMM(symbol, T)                                                                \
  STANDIN_ENTRY symbol(Handle handle, int op_a, int op_b, int m, int n, int k, const T* alpha, \
                       const T* a, int lda, long long stride_a, const T* b, int ldb,           \
                       long long stride_b, const T* beta, T* c, int ldc, long long stride_c,   \
                       int count) {                                                            \
    return blas_entry(__func__, [&] {                                                          \
      multiply(handle,                                                                         \
               {m, n, k, count, scalar(alpha), scalar(beta), matrix(a, lda, stride_a, op_a),   \
                matrix(b, ldb, stride_b, op_b), matrix(c, ldc, stride_c)});                    \
    });                                                                                        \
  }
// NOLINTEND(bugprone-macro-parentheses)

STANDIN_GEMM(cublasSgemmStridedBatched, float)
STANDIN_GEMM(cublasDgemmStridedBatched, double)

}  // namespace standin::cuda
