// The matrix product behind the stand-in BLAS libraries, in BLAS's column-major terms.
#pragma once

#include <cstdint>

#include "standins/common/machine.hpp"

namespace standin {

enum class Element { kFloat16, kBFloat16, kFloat32, kFloat64 };

/// c = alpha * op(a) * op(b) + beta * c for each batch, where op(a) is m by k and op(b) k by n.
struct Gemm {
  struct Matrix {
    uint64_t address = 0;
    Element element = Element::kFloat32;
    int64_t leading = 0;
    int64_t stride = 0;  ///< Between batches, in elements.
    bool transposed = false;
  };

  int64_t m = 0, n = 0, k = 0, batches = 1;
  double alpha = 1, beta = 0;
  Matrix a, b, c;
};

/// Checks the arguments, refusing with `code`, and returns the work, which faults as a kernel
/// would. It sums in float64 for a float64 result and otherwise in float32, and does not read c
/// when beta is 0.
Work gemm(Machine& machine, int device, const Gemm& product, int code);

}  // namespace standin
