// The math functions, as compiled kernels, against MPFR and libm. A full run prints its findings.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <random>

#include "harness.hpp"
#include "sweep.hpp"

namespace hotfuse::accuracy {
namespace {

using ir::is_full_run;
using ir::Op;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kBound = 4;

/// Infinite for a wrong sign, or where an exact zero, infinity or NaN is missed or made up.
double ulp_error(DType dtype, double got, Real& exact, bool is_absolute) {
  if (std::isnan(got) || mpfr_nan_p(exact.get())) {
    return std::isnan(got) && mpfr_nan_p(exact.get()) ? 0 : kInfinity;
  }
  if (!is_absolute && std::signbit(got) != (mpfr_signbit(exact.get()) != 0)) return kInfinity;
  if (!mpfr_regular_p(exact.get())) return got == exact.to_double() ? 0 : kInfinity;
  const Format format = format_of(dtype);
  const auto exponent =
      std::max<long>(mpfr_get_exp(exact.get()) - 1, is_absolute ? 0 : format.min_exponent);
  Real error(got);
  if (std::isinf(got)) {
    if (exponent > format.max_exponent) return 0;
    mpfr_set_si_2exp(error.get(), got < 0 ? -1 : 1, format.max_exponent + 1, MPFR_RNDN);
  }
  mpfr_sub(error.get(), error.get(), exact.get(), MPFR_RNDN);
  mpfr_mul_2si(error.get(), error.get(), format.precision - 1 - exponent, MPFR_RNDN);
  return std::fabs(error.to_double());
}

class Sampler {
 public:
  explicit Sampler(DType dtype) : dtype_(dtype), format_(format_of(dtype)) {}

  std::vector<Point> points(const Function& function, int rounds) {
    const bool is_binary = function.is_binary();
    for (const double x : specials()) {
      for (const double y : is_binary ? specials() : std::vector{0.0}) points_.push_back({x, y});
    }
    for (int i = 0; i < rounds; ++i) is_binary ? add_pairs(function.kind) : add_singles();
    if (function.name == "sin" || function.name == "cos" || function.name == "tan") {
      add_near_multiples_of_half_pi();
    }
    points_.insert(points_.end(), function.hardest.begin(), function.hardest.end());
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
          1 + scaled(-format_.precision, 0), scaled(-format_.precision, 0) - 1, any_logarithm(),
          (format_.max_exponent + uniform(0, 2)) * std::numbers::ln2}) {
      points_.push_back({x, 0});
    }
  }

  void add_pairs(Kind kind) {
    points_.push_back({any_bits(), any_bits()});
    points_.push_back({scaled(-4, 4), scaled(-4, 4)});
    points_.push_back({scaled(-4, 4), std::round(scaled(0, 6))});
    for (const double base :
         {std::fabs(any_bits()), uniform(0.7, 1.42), 1 + scaled(-format_.precision, 0)}) {
      points_.push_back(
          {base, kind == Kind::Power ? any_logarithm() / std::log(base) : uniform(-2, 2)});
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
  Format format_;
  std::mt19937_64 random_{2718};
  std::vector<Point> points_;
};

double mpfr_error(const Function& function, DType dtype, const Point& point, double got) {
  Real x(point[0]);
  Real y(point[1]);
  Real exact(0, format_of(dtype).precision + 16);
  function.mpfr(exact.get(), x.get(), y.get(), MPFR_RNDN);
  return ulp_error(dtype, got, exact, function.is_absolute);
}

/// The worst error against MPFR on each measured target.
std::vector<Worst> sample(const Function& function, DType dtype, int rounds) {
  std::array<std::vector<double>, 2> operands;
  for (const Point& point : Sampler(dtype).points(function, rounds)) {
    for (const std::size_t i : {0, 1}) {
      operands[i].push_back(bits_to_double(dtype, bits_from_double(dtype, point[i])));
    }
  }
  const auto& [x, y] = operands;
  std::vector<Worst> all;
  for (const std::string& target : measured_targets()) {
    const auto got = compute(function, target, dtype, asarray(x), asarray(y)).to_vector<double>();
    Worst& worst = all.emplace_back();
    for (std::size_t i = 0; i < got.size(); ++i) {
      const double ulps = mpfr_error(function, dtype, {x[i], y[i]}, got[i]);
      if (ulps > worst.ulps) worst = {ulps, {x[i], y[i]}, got[i]};
    }
  }
  return all;
}

class Accuracy : public testing::TestWithParam<Function> {
 protected:
  /// MPFR has the last word on each worst case, also where libm found it.
  static void expect_within(double bound, DType dtype, const std::vector<Worst>& all) {
    const Function& function = GetParam();
    for (std::size_t i = 0; i < all.size(); ++i) {
      const auto& [ulps, at, got] = all[i];
      const std::string line = fmt::format("{} {} on {}: {:.3f} ULP at {:a}, {:a}", function.name,
                                           name(dtype), measured_targets()[i], ulps, at[0], at[1]);
      if (is_full_run()) fmt::print("{}\n", line);
      EXPECT_LE(ulps, bound) << line;
      if (ulps > Worst().ulps) {
        EXPECT_NEAR(mpfr_error(function, dtype, at, got), ulps, 1e-4) << line;
      }
    }
  }
};

TEST_P(Accuracy, SamplesAreWithinFourUlp) {
  for (const DType dtype : {float32, float64}) {
    expect_within(kBound, dtype, sample(GetParam(), dtype, is_full_run() ? 20000 : 600));
  }
}

TEST_P(Accuracy, ASweepOfFloat32IsWithinFourUlp) {
  const std::uint32_t stride = is_full_run() ? GetParam().stride : 4099;
  expect_within(kBound, float32, sweep(GetParam(), float32, stride));
}

TEST_P(Accuracy, EveryHalfIsAlmostCorrectlyRounded) {
  for (const DType dtype : {float16, bfloat16}) {
    expect_within(0.501, dtype, sweep(GetParam(), dtype, 1));
    if (!GetParam().is_binary()) continue;
    expect_within(0.501, dtype, sample(GetParam(), dtype, is_full_run() ? 2000 : 100));
  }
}

INSTANTIATE_TEST_SUITE_P(Math, Accuracy, testing::ValuesIn(functions()),
                         [](const auto& test) { return test.param.name; });

TEST(MathFunctions, EveryOpThatIsNotExactIsMeasured) {
  const std::vector<Function> measured = functions();
  for (const ir::OpInfo& op : ir::op_table::kRows) {
    if (op.exact) continue;
    EXPECT_EQ(std::ranges::count(measured, op.name, &Function::name), 1) << op.name;
  }
}

/// Calls `check(f, dtype)` for both wide dtypes on both targets, where f computes `op` on doubles.
template <class Check>
void for_each_expansion(Op op, Check check) {
  for (const DType dtype : {DType::Float32, DType::Float64}) {
    for (const ir::Arithmetic& target : ir::kTargets) {
      SCOPED_TRACE(fmt::format("{} with has_fma={}", name(dtype), target.has_fma));
      const ir::Expanded expanded(ir::one_op(op, dtype), target);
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
    const Format format = format_of(dtype);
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
    const Format format = format_of(dtype);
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
}  // namespace hotfuse::accuracy
