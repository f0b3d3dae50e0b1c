// Conversions of the two 16-bit float formats, written from their definitions.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

namespace standin {

/// A sign, 15 - kFraction bits of exponent, and kFraction bits of fraction.
template <int kFraction>
struct Narrow {
  static constexpr int kBias = (1 << (14 - kFraction)) - 1;
  static constexpr int kInfinity = (2 * kBias + 1) << kFraction;

  static double widen(uint16_t bits) {
    const int magnitude = bits & 0x7fff, exponent = magnitude >> kFraction;
    const int fraction = magnitude & ((1 << kFraction) - 1);
    double value = magnitude == kInfinity ? HUGE_VAL : NAN;
    if (magnitude < kInfinity) {
      value = (exponent == 0 ? fraction : fraction + (1 << kFraction)) *
              power_of_two(std::max(exponent, 1) - kBias - kFraction);
    }
    return bits >> 15 != 0 ? -value : value;
  }

  /// Rounds in the thread's rounding mode, which for finite overflow must be to nearest.
  static uint16_t narrow(double value) {
    if (std::isnan(value)) return 0x7fff;
    const int sign = std::signbit(value) ? 0x8000 : 0;
    const int own = static_cast<int>(std::bit_cast<uint64_t>(value) >> 52 & 0x7ff) - 1023;
    if (own > kBias) return static_cast<uint16_t>(sign | kInfinity);
    const int exponent = std::max(own, 1 - kBias);
    const auto units = std::abs(std::lrint(value * power_of_two(kFraction - exponent)));
    return static_cast<uint16_t>(sign | (((exponent + kBias - 1) << kFraction) + units));
  }

 private:
  static double power_of_two(int exponent) {
    return std::bit_cast<double>(static_cast<uint64_t>(exponent + 1023) << 52);
  }
};

using Float16 = Narrow<10>;
using BFloat16 = Narrow<7>;

}  // namespace standin
