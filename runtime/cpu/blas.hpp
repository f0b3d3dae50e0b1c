// Large matrix products, by OpenBLAS, which is loaded on first use.
#pragma once

#include <cstddef>
#include <string>

#include "ir/plan.hpp"

namespace hotfuse::runtime {

/// Whether `run_gemm` works. The first call loads the library, which takes milliseconds, so ask
/// only when a graph has a large product.
bool has_blas();

/// For people: which library was loaded, or why none was.
std::string describe_blas();

/// Runs a float32 or float64 product on up to `thread_count()` threads, and overwrites all of `c`.
/// `a`, `b` and `c` are the addresses of the launch. Safe from several threads at once.
void run_gemm(const ir::GemmLaunch& launch, const std::byte* a, const std::byte* b, std::byte* c);

}  // namespace hotfuse::runtime
