// Each math function, beside its value by libm and by MPFR.
#pragma once

#include <mpfr.h>

#include <array>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "hotfuse/array.hpp"

namespace hotfuse::accuracy {

class Real {
 public:
  explicit Real(double value = 0, int precision = 96) {
    mpfr_init2(value_, precision);
    mpfr_set_d(value_, value, MPFR_RNDN);
  }
  ~Real() { mpfr_clear(value_); }
  Real(const Real&) = delete;
  Real& operator=(const Real&) = delete;

  mpfr_ptr get() { return value_; }
  double to_double() { return mpfr_get_d(value_, MPFR_RNDN); }

 private:
  mpfr_t value_;
};

/// The operands of a function. One of one argument ignores the second.
using Point = std::array<double, 2>;

/// What a sweep must know of a function, to choose its points and to spare calls of libm.
enum class Kind : std::uint8_t { Plain, Odd, Even, Pair, Power };

struct Function {
  std::string name;
  std::function<Array(const Array&, const Array&)> ours;
  void (*libm)(const float* x, const float* y, std::span<double> results);
  std::function<int(mpfr_ptr, mpfr_srcptr, mpfr_srcptr, mpfr_rnd_t)> mpfr;
  Kind kind;
  /// Where full sweeps of float32 have found the largest errors, with FMA and without.
  std::vector<Point> hardest;
  /// Whether a result below 1 is measured in the ULP of 1.
  bool is_absolute = false;
  /// Of the full sweep of float32.
  std::uint32_t stride = 17;

  [[nodiscard]] bool is_binary() const { return kind == Kind::Pair || kind == Kind::Power; }
};

std::vector<Function> functions();

}  // namespace hotfuse::accuracy
