// The math functions against MPFR. Each test prints the worst error that it saw.
#include <fmt/core.h>
#include <gtest/gtest.h>
#include <mpfr.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>
#include <tuple>

#include "harness.hpp"

namespace hotfuse::ir {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kBound = 4;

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

struct Limits {
  int precision;
  int min_exponent;  ///< Of a normal number.
  int max_exponent;
};

Limits limits(DType dtype) {
  if (dtype == DType::Float16) return {11, -14, 15};
  if (dtype == DType::BFloat16) return {8, -126, 127};
  return dtype == DType::Float32 ? Limits{24, -126, 127} : Limits{53, -1022, 1023};
}

/// Infinite for a wrong sign, or where an exact zero, infinity or NaN is missed or made up.
double ulp_error(DType dtype, double got, Real& exact) {
  if (std::isnan(got) || mpfr_nan_p(exact.get())) {
    return std::isnan(got) && mpfr_nan_p(exact.get()) ? 0 : kInfinity;
  }
  if (std::signbit(got) != (mpfr_signbit(exact.get()) != 0)) return kInfinity;
  if (!mpfr_regular_p(exact.get())) return got == exact.to_double() ? 0 : kInfinity;
  const Limits format = limits(dtype);
  const auto exponent = std::max<long>(mpfr_get_exp(exact.get()) - 1, format.min_exponent);
  Real error(got);
  if (std::isinf(got)) {
    if (exponent > format.max_exponent) return 0;
    mpfr_set_si_2exp(error.get(), got < 0 ? -1 : 1, format.max_exponent + 1, MPFR_RNDN);
  }
  mpfr_sub(error.get(), error.get(), exact.get(), MPFR_RNDN);
  mpfr_mul_2si(error.get(), error.get(), format.precision - 1 - exponent, MPFR_RNDN);
  return std::fabs(error.to_double());
}

struct Function {
  Op op;
  int (*unary)(mpfr_ptr, mpfr_srcptr, mpfr_rnd_t) = nullptr;
  int (*binary)(mpfr_ptr, mpfr_srcptr, mpfr_srcptr, mpfr_rnd_t) = nullptr;
};

const std::array kFunctions{
    Function{Op::Exp, mpfr_exp},          Function{Op::Expm1, mpfr_expm1},
    Function{Op::Log, mpfr_log},          Function{Op::Log1p, mpfr_log1p},
    Function{Op::Log2, mpfr_log2},        Function{Op::Log10, mpfr_log10},
    Function{Op::Sin, mpfr_sin},          Function{Op::Cos, mpfr_cos},
    Function{Op::Tan, mpfr_tan},          Function{Op::Tanh, mpfr_tanh},
    Function{Op::Erf, mpfr_erf},          Function{Op::Erfc, mpfr_erfc},
    Function{Op::Pow, nullptr, mpfr_pow}, Function{Op::Atan2, nullptr, mpfr_atan2},
};

using Point = std::array<double, 2>;

class Sampler {
 public:
  explicit Sampler(DType dtype) : dtype_(dtype), format_(limits(dtype)) {}

  std::vector<Point> points(Op op, int rounds) {
    const bool is_binary = info(op).arity == 2;
    for (const double x : specials()) {
      for (const double y : is_binary ? specials() : std::vector{0.0}) points_.push_back({x, y});
    }
    for (int i = 0; i < rounds; ++i) is_binary ? add_pairs(op) : add_singles();
    if (op == Op::Sin || op == Op::Cos || op == Op::Tan) add_near_multiples_of_half_pi();
    return points_;
  }

 private:
  double uniform(double low, double high) {
    return low + ((high - low) * std::ldexp(static_cast<double>(random_() >> 11), -53));
  }
  double any_bits() { return bits_to_double(dtype_, random_() >> (64 - (8 * itemsize(dtype_)))); }
  double scaled(double low, double high) { return uniform(-1, 1) * std::exp2(uniform(low, high)); }
  double any_logarithm() {
    return std::log(2.0) *
           uniform(format_.min_exponent - format_.precision - 2, format_.max_exponent + 2);
  }

  [[nodiscard]] std::vector<double> specials() const {
    const double tiny = std::ldexp(1.0, format_.min_exponent + 1 - format_.precision);
    const double normal = std::ldexp(1.0, format_.min_exponent);
    const double epsilon = std::ldexp(1.0, -format_.precision);
    const double huge = std::ldexp(1 - epsilon, format_.max_exponent + 1);
    std::vector<double> values{std::nan("")};
    for (const double x : {0.0,
                           tiny,
                           normal - tiny,
                           normal,
                           1e-30,
                           0.5,
                           1 - epsilon,
                           1.0,
                           1 + (2 * epsilon),
                           2.0,
                           2.5,
                           3.0,
                           200.0,
                           0x1p16,
                           0x1p20,
                           (1 / epsilon) - 1,
                           1 / epsilon,
                           1e22,
                           1e300,
                           huge / 2,
                           huge,
                           std::log(huge),
                           std::log(tiny),
                           std::log(normal),
                           kInfinity}) {
      values.insert(values.end(), {x, -x});
    }
    return values;
  }

  void add_singles() {
    for (const double x :
         {any_bits(), scaled(-30, 30), scaled(-2, 6), uniform(-2, 2), uniform(0, 0.6),
          1 + scaled(-format_.precision, 0), scaled(-format_.precision, 0) - 1, any_logarithm()}) {
      points_.push_back({x, 0});
    }
  }

  void add_pairs(Op op) {
    points_.push_back({any_bits(), any_bits()});
    points_.push_back({scaled(-4, 4), scaled(-4, 4)});
    points_.push_back({scaled(-4, 4), std::round(scaled(0, 6))});
    for (const double base :
         {std::fabs(any_bits()), uniform(0.7, 1.42), 1 + scaled(-format_.precision, 0)}) {
      points_.push_back({base, op == Op::Pow ? any_logarithm() / std::log(base) : uniform(-2, 2)});
    }
  }

  /// For each exponent, the significands that come closest to a multiple of pi/2. They are the
  /// denominators of the continued fraction of 2^exponent / (pi/2).
  void add_near_multiples_of_half_pi() {
    const int step = is_full_run() || dtype_ != DType::Float64 ? 1 : 7;
    for (int top = 1; top <= format_.max_exponent + 1; top += top < 64 ? 1 : step) {
      const int exponent = top - format_.precision;
      Real rest(0, 1400);
      mpfr_const_pi(rest.get(), MPFR_RNDN);
      mpfr_ui_div(rest.get(), 2, rest.get(), MPFR_RNDN);
      mpfr_mul_2si(rest.get(), rest.get(), exponent, MPFR_RNDN);
      double previous = 0;
      for (double current = 1;;) {
        mpfr_frac(rest.get(), rest.get(), MPFR_RNDN);
        mpfr_ui_div(rest.get(), 1, rest.get(), MPFR_RNDN);
        const double next = previous + (current * std::floor(mpfr_get_d(rest.get(), MPFR_RNDZ)));
        previous = std::exchange(current, next);
        if (current >= std::ldexp(1.0, format_.precision)) break;
      }
      points_.push_back({std::ldexp(previous, exponent), 0});
    }
    points_.push_back({std::ldexp(6381956970095103.0, 797), 0});  // The closest of all float64.
  }

  DType dtype_;
  Limits format_;
  std::mt19937_64 random_{2718};
  std::vector<Point> points_;
};

/// The worst error on each of kTargets.
std::array<double, 2> measure(const Function& function, DType dtype, int rounds, double bound) {
  const ScalarProgram program = one_op(function.op, dtype);
  const std::array expansions{Expanded(program, kTargets[0]), Expanded(program, kTargets[1])};
  std::array<double, 2> worst{};
  std::array<Point, 2> where{};
  for (const Point& point : Sampler(dtype).points(function.op, rounds)) {
    const Bits a = bits_from_double(dtype, point[0]);
    const Bits b = bits_from_double(dtype, point[1]);
    Real x(bits_to_double(dtype, a));
    Real y(bits_to_double(dtype, b));
    Real exact(0, limits(dtype).precision + 11);
    function.unary != nullptr ? function.unary(exact.get(), x.get(), MPFR_RNDN)
                              : function.binary(exact.get(), x.get(), y.get(), MPFR_RNDN);
    for (std::size_t i = 0; i < worst.size(); ++i) {
      const double error = ulp_error(dtype, bits_to_double(dtype, expansions[i](a, b)), exact);
      if (error <= worst[i]) continue;
      worst[i] = error;
      where[i] = {x.to_double(), y.to_double()};
    }
  }
  for (std::size_t i = 0; i < worst.size(); ++i) {
    EXPECT_LE(worst[i], bound) << fmt::format("{} at {}, {} with has_fma={}", name(dtype),
                                              where[i][0], where[i][1], kTargets[i].has_fma);
  }
  return worst;
}

class Accuracy : public testing::TestWithParam<Function> {};

TEST_P(Accuracy, IsWithinFourUlp) {
  for (const DType dtype : {DType::Float32, DType::Float64}) {
    const auto [fused, plain] = measure(GetParam(), dtype, is_full_run() ? 20000 : 600, kBound);
    fmt::print("{} {}: {:.2f} ULP with FMA, {:.2f} without\n", info(GetParam().op).name,
               name(dtype), fused, plain);
  }
}

TEST_P(Accuracy, HalvesAreAlmostCorrectlyRounded) {
  for (const DType dtype : {DType::Float16, DType::BFloat16}) {
    measure(GetParam(), dtype, is_full_run() ? 2000 : 100, 0.501);
  }
}

INSTANTIATE_TEST_SUITE_P(Math, Accuracy, testing::ValuesIn(kFunctions), [](const auto& test) {
  return std::string(ir::info(test.param.op).name);
});

/// Calls `check(f, dtype)` for both wide dtypes on both targets, where f computes `op` on doubles.
template <class Check>
void for_each_expansion(Op op, Check check) {
  for (const DType dtype : {DType::Float32, DType::Float64}) {
    for (const Arithmetic& target : kTargets) {
      SCOPED_TRACE(fmt::format("{} with has_fma={}", name(dtype), target.has_fma));
      const Expanded expanded(one_op(op, dtype), target);
      const auto f = [&](double x, double y = 0) {
        return bits_to_double(dtype,
                              expanded(bits_from_double(dtype, x), bits_from_double(dtype, y)));
      };
      check(f, dtype);
    }
  }
}

TEST(ExactResults, Log2OfEveryPowerOfTwo) {
  for_each_expansion(Op::Log2, [](auto f, DType dtype) {
    const Limits format = limits(dtype);
    for (int n = format.min_exponent + 1 - format.precision; n <= format.max_exponent; ++n) {
      ASSERT_EQ(f(std::ldexp(1.0, n)), n);
    }
  });
}

TEST(ExactResults, Log10OfEveryPowerOfTen) {
  for_each_expansion(Op::Log10, [](auto f, DType dtype) {
    const int last = dtype == DType::Float32 ? 37 : 307;
    for (int n = -last; n <= last; ++n) {
      Real power(10);
      mpfr_pow_si(power.get(), power.get(), n, MPFR_RNDN);
      EXPECT_EQ(f(power.to_double()), n);
    }
  });
}

TEST(ExactResults, PowersThatTheDtypeCanHold) {
  for_each_expansion(Op::Pow, [](auto f, DType dtype) {
    const Limits format = limits(dtype);
    for (int base = 2; base < 300; ++base) {
      double power = 1;
      for (int n = 0; std::fabs(power) < std::ldexp(1.0, format.precision); ++n, power *= -base) {
        ASSERT_EQ(f(-base, n), power);
      }
      ASSERT_EQ(f(base * base, 0.5), base);
    }
    for (int n = format.min_exponent + 1 - format.precision; n <= format.max_exponent; ++n) {
      ASSERT_EQ(f(2, n), std::ldexp(1.0, n));
    }
  });
}

TEST(ExactResults, OneAtZero) {
  for (const Op op : {Op::Exp, Op::Cos, Op::Erfc}) {
    for_each_expansion(op, [](auto f, DType) { EXPECT_EQ(f(0), 1); });
  }
}

TEST(ExactResults, TanhAndErfSaturateAtOneAndNeverPassIt) {
  for (const Op op : {Op::Tanh, Op::Erf}) {
    for_each_expansion(op, [](auto f, DType) {
      for (int i = 0; i < 5000; ++i) {
        ASSERT_LE(f(2 + (i * 0.004)), 1);
        ASSERT_GE(f(-2 - (i * 0.004)), -1);
      }
      for (const double x : {20.0, 1e30, kInfinity}) {
        EXPECT_EQ(f(x), 1);
        EXPECT_EQ(f(-x), -1);
      }
    });
  }
}

TEST(ExactResults, UnderflowReachesZeroAndOverflowInfinity) {
  for_each_expansion(Op::Exp, [](auto f, DType) {
    EXPECT_EQ(f(-746), 0);
    EXPECT_EQ(f(710), kInfinity);
  });
  for_each_expansion(Op::Expm1, [](auto f, DType) { EXPECT_EQ(f(-50), -1); });
  for_each_expansion(Op::Erfc, [](auto f, DType) {
    EXPECT_EQ(f(28), 0);
    EXPECT_EQ(f(-28), 2);
  });
}

}  // namespace
}  // namespace hotfuse::ir
