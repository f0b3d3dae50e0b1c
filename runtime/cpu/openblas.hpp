// A private copy of OpenBLAS that starts no threads.
//
// It is loaded with dlmopen into a namespace of its own, with a C library and an environment of its
// own. So its settings and symbols never meet those of a copy that the host uses, and it can be
// told to use one thread before its constructor starts any. We split products over our pool
// instead.
#pragma once

#include <string>

namespace hotfuse::runtime {

/// CBLAS's enumerations.
enum class BlasOrder : int { RowMajor = 101 };
enum class BlasTranspose : int { No = 111, Yes = 112 };

template <class T>
struct BlasRoutines {
  void (*gemm)(BlasOrder, BlasTranspose, BlasTranspose, int m, int n, int k, T alpha, const T* a,
               int lda, const T* b, int ldb, T beta, T* c, int ldc) = nullptr;
  void (*gemv)(BlasOrder, BlasTranspose, int rows, int columns, T alpha, const T* a, int lda,
               const T* x, int x_step, T beta, T* y, int y_step) = nullptr;
};

struct OpenBlas {
  BlasRoutines<float> float32;
  BlasRoutines<double> float64;
  /// How many threads may be inside it at once. 0 if it did not load.
  int seats = 0;
  /// Its version and kernels, or why it did not load.
  std::string description;
};

/// Loads a new copy of the library `name`, for good. A process has room for about ten.
OpenBlas load_openblas(const char* name);

/// The process's copy, loaded on first use.
const OpenBlas& openblas();

/// The right to call into a library, to the end of the scope. It waits until fewer than `seats` are
/// taken. A fork waits until none is, so that the child inherits none of the library's locks.
class BlasSeat {
 public:
  explicit BlasSeat(int seats);
  BlasSeat(const BlasSeat&) = delete;
  BlasSeat& operator=(const BlasSeat&) = delete;
  ~BlasSeat();

  /// False once the process is exiting, when the library's destructor may unmap its buffers.
  explicit operator bool() const { return taken_; }

 private:
  bool taken_ = false;
};

}  // namespace hotfuse::runtime
