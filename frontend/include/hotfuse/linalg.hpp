// Linear algebra on small dense matrices, as loops that stay inside a kernel.
#pragma once

#include "hotfuse/array.hpp"

namespace hotfuse {

/// The `x` of `matmul(a, x) == b`, by elimination with partial pivoting. `a` is (..., n, n), and
/// `b` is (n,) or (..., n, k), with the leading axes broadcast. A pivot of 0 gives NaN or infinity.
HOTFUSE_API Array solve(const Array& a, const Array& b);

}  // namespace hotfuse
