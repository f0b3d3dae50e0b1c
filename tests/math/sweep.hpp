// Compiled kernels against the double-precision libm, over every input of up to 32 bits.
#pragma once

#include "functions.hpp"

namespace hotfuse::accuracy {

struct Format {
  int precision;
  int min_exponent;  ///< Of a normal number.
  int max_exponent;
};

Format format_of(DType dtype);

/// The host, and on x86-64 the baseline, which has no FMA.
std::vector<std::string> measured_targets();

/// The function of `x` and `y` in `dtype`, by a kernel compiled for `target`, in the dtype of `x`.
Array compute(const Function& function, const std::string& target, DType dtype, const Array& x,
              const Array& y);

struct Worst {
  double ulps = 0.5;  ///< Infinite for a wrong sign, or a NaN that is missed or made up.
  Point at{};
  double got = 0;
};

/// For each measured target, over both signs of every `stride`th magnitude of `dtype`. A second
/// operand is drawn for each, from where the result is not trivial.
std::vector<Worst> sweep(const Function& function, DType dtype, std::uint32_t stride);

}  // namespace hotfuse::accuracy
