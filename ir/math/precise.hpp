// The floating-point tools that math expansions share: formats, polynomials, and sums and
// products that keep their rounding error. All are for float32 and float64.
#pragma once

#include <algorithm>
#include <array>
#include <initializer_list>
#include <span>

#include "ir/math/value.hpp"

namespace hotfuse::ir::math {

/// The layout of a Value's float dtype.
struct Format {
  int fraction;  ///< Stored bits of the significand.
  int bias;

  explicit Format(Value x)
      : fraction(x.is_float32() ? 23 : 52), bias(x.is_float32() ? 127 : 1023) {}
  [[nodiscard]] Bits fraction_mask() const { return (Bits{1} << fraction) - 1; }
  /// 2^fraction: floats from here on are integers.
  [[nodiscard]] double integral() const { return static_cast<double>(Bits{1} << fraction); }
  /// Adding this to a small number rounds it to an integer, which the sum's low bits then hold.
  [[nodiscard]] double rounder() const { return 1.5 * integral(); }
  [[nodiscard]] double min_normal() const { return fraction == 23 ? 0x1p-126 : 0x1p-1022; }
};

/// A list of constants for each of float32 and float64.
class Series {
 public:
  constexpr Series(std::initializer_list<double> float32, std::initializer_list<double> float64)
      : split_(float32.size()), size_(float32.size() + float64.size()) {
    std::ranges::copy(float64, std::ranges::copy(float32, terms_.begin()).out);
  }

  /// The list for the dtype of `x`.
  [[nodiscard]] std::span<const double> of(Value x) const {
    const auto all = std::span(terms_).first(size_);
    return x.is_float32() ? all.first(split_) : all.subspan(split_);
  }

 private:
  std::array<double, 40> terms_{};
  std::size_t split_;
  std::size_t size_;
};

/// By Horner's rule. The lowest coefficient comes first.
Value polynomial(Value x, const Series& coefficients);

/// A number held as a sum, for about twice the precision.
struct Pair {
  Value high;
  Value low;
};

/// Exact, provided that `large` is 0 or has no lower exponent than `small`.
Pair ordered_sum(Value large, Value small);

/// Exact.
Pair exact_sum(Value a, Value b);

/// Exact, provided that the operands and the product are far from overflow and underflow.
Pair exact_product(Value a, Value b);

/// c - a*b, rounded once, where c is within a factor of two of a*b or a*b is 0. It has the limits
/// of exact_product.
Value residual(Value c, Value a, Value b);

}  // namespace hotfuse::ir::math
