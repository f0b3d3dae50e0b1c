#include <numbers>
#include <sstream>

#include "expect.hpp"

namespace hotfuse {
namespace {

TEST(Promotion, MatchesNumPy) {
  // numpy.result_type, as kind and bytes. The first row also gives the order of rows and columns.
  std::istringstream table(R"(
      b1 i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8
      i1 i1 i2 i4 i8 i2 i4 i8 f8 f2 f4 f8
      i2 i2 i2 i4 i8 i2 i4 i8 f8 f4 f4 f8
      i4 i4 i4 i4 i8 i4 i4 i8 f8 f8 f8 f8
      i8 i8 i8 i8 i8 i8 i8 i8 f8 f8 f8 f8
      u1 i2 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8
      u2 i4 i4 i4 i8 u2 u2 u4 u8 f4 f4 f8
      u4 i8 i8 i8 i8 u4 u4 u4 u8 f8 f8 f8
      u8 f8 f8 f8 f8 u8 u8 u8 u8 f8 f8 f8
      f2 f2 f4 f8 f8 f2 f4 f8 f8 f2 f4 f8
      f4 f4 f4 f8 f8 f4 f4 f8 f8 f4 f4 f8
      f8 f8 f8 f8 f8 f8 f8 f8 f8 f8 f8 f8)");
  const std::array dtypes{bool_,  int8,   int16,  int32,   int64,   uint8,
                          uint16, uint32, uint64, float16, float32, float64};
  for (const DType a : dtypes) {
    for (const DType b : dtypes) {
      std::string expected;
      table >> expected;
      const DType result = result_type(a, b);
      EXPECT_EQ(name(result)[0] + std::to_string(itemsize(result)), expected)
          << name(a) << " with " << name(b);
    }
  }
  EXPECT_EQ(result_type(bfloat16, float16), float32);
  EXPECT_EQ(result_type(bfloat16, uint8), bfloat16);
  EXPECT_EQ(result_type(int16, bfloat16), float32);
  EXPECT_EQ(result_type(float64, bfloat16), float64);
  EXPECT_EQ(concat({zeros({0}, int8), zeros({0}, uint8), zeros({0}, float16)}).dtype(), float16);
}

TEST(Promotion, NumbersNeverWidenAnArray) {
  for (const DType dtype : {int8, int16, int32, int64, uint8, uint16, uint32, uint64, float16,
                            bfloat16, float32, float64}) {
    EXPECT_TRUE(is(ones({2}, dtype) + 100, dtype, {2}, {101, 101}));
  }
  EXPECT_TRUE(is(ones({2}, float16) * 0.5, float16, {2}, {0.5, 0.5}));
  EXPECT_TRUE(is(ones({2}, float64) * 0.1, float64, {2}, {0.1, 0.1}));
  EXPECT_TRUE(is(ones({2}, bool_) + 1, int64, {2}, {2, 2}));
  EXPECT_EQ((ones({2}) + ones({}, float64)).dtype(), float64);
}

TEST(Promotion, AFloatThatNoOperandNamesIsFloat32) {
  const Array x = asarray({1, 4});
  EXPECT_TRUE(is(x * 0.5, float32, {2}, {0.5, 2}));
  EXPECT_TRUE(is(x / 8, float32, {2}, {0.125, 0.5}));
  EXPECT_TRUE(is(sqrt(x), float32, {2}, {1, 2}));
  EXPECT_TRUE(is(where(x > 1, 0.5, 2), float32, {2}, {2, 0.5}));
}

TEST(Promotion, NumbersStayExactAmongThemselves) {
  const Array rest = 1 - Array(0.999);
  EXPECT_TRUE(rest.is_weak());
  EXPECT_EQ(rest.item(), 1 - 0.999);
  EXPECT_TRUE(is(ones({1}) * rest, float32, {1}, {static_cast<float>(1 - 0.999)}));
  EXPECT_TRUE(is(Array(1) / 3, float64, {}, {1.0 / 3}));
}

TEST(Promotion, AnIntegerThatDoesNotFitIsAnErrorExceptInComparisons) {
  const Array x = asarray<std::uint8_t>({44, 255});
  EXPECT_ERROR(x + 300, Value, "add: the number 300 does not fit uint8");
  EXPECT_ERROR(maximum(x, -1), Value, "maximum: the number -1 does not fit uint8");
  EXPECT_ERROR(ones({1}, int64) + UINT64_MAX, Value, "add: the number 18446744073709551615");
  EXPECT_ERROR(ones({1}, uint64) + -1, Value, "add: the number -1");
  EXPECT_TRUE(near(x == 300, {0, 0}));
  EXPECT_TRUE(near(x > -1, {1, 1}));
  EXPECT_TRUE(near(x >= 255, {0, 1}));
}

TEST(Comparisons, OfIntegersAreExact) {
  const Array a = asarray<std::int64_t>({-1, INT64_MAX, 5});
  const Array b = asarray<std::uint64_t>({UINT64_MAX, 1ULL << 63, 5});
  EXPECT_TRUE(near(a == b, {0, 0, 1}));
  EXPECT_TRUE(near(a != b, {1, 1, 0}));
  EXPECT_TRUE(near(a < b, {1, 1, 0}));
  EXPECT_TRUE(near(b <= a, {0, 0, 1}));
  EXPECT_TRUE(near(b > -1, {1, 1, 1}));
  EXPECT_TRUE(near(a < UINT64_MAX, {1, 1, 1}));
  EXPECT_TRUE(near(asarray({16'777'217}) > 16'777'216.5, {1}));
}

TEST(Elementwise, BroadcastsAndNamesBothOperandsWhenItCannot) {
  EXPECT_TRUE(is(counting({2, 1}) - counting({3}), float32, {2, 3}, {0, -1, -2, 1, 0, -1}));
  EXPECT_ERROR(zeros({2, 3}) + zeros({4}, int8), Value,
               "add: float32(2, 3) and int8(4,) do not broadcast: 3 != 4");
  EXPECT_ERROR(where(true, zeros({2}), zeros({3})), Value, "where: float32(2,) and float32(3,)");
  EXPECT_ERROR(hypot(zeros({2}), zeros({3})), Value, "hypot: float32(2,) and float32(3,)");
  EXPECT_ERROR(zeros({2}) & zeros({2}, int8), Type,
               "bitwise_and: not defined for float32(2,) and int8(2,)");
  EXPECT_ERROR(-zeros({2}, bool_), Type, "negative: not defined for bool(2,)");
}

TEST(Elementwise, IntegersAndBools) {
  const Array x = asarray({-7, 0, 6});
  const auto results = jit([](const Array& v) {
    return stack({floor_divide(v, 4), v % 4, abs(v), sign(v), square(v), pow(v, 3), pow(2, abs(v)),
                  ~v, v & 3, v | 1, v ^ 2, v << 1, v >> 1, round(v), clip(v, -1, 2)});
  })(x);
  EXPECT_TRUE(
      is(results, int32, {15, 3},
         {-2, 0, 1, 1, 0,  2, 7, 0,  6, -1, 0,   1, 49, 0,  36, -343, 0,  216, 128, 1,  64, 6, -1,
          -7, 1, 0, 2, -7, 1, 7, -5, 2, 4,  -14, 0, 12, -4, 0,  3,    -7, 0,   6,   -1, 0,  2}));
  const Array a = asarray({true, true, false});
  const Array b = asarray({true, false, false});
  EXPECT_TRUE(is(a + b, bool_, {3}, {1, 1, 0}));
  EXPECT_TRUE(is(a * b, bool_, {3}, {1, 0, 0}));
  EXPECT_TRUE(is(logical_xor(x, a), bool_, {3}, {0, 1, 1}));
  EXPECT_TRUE(is(!x || b, bool_, {3}, {1, 1, 0}));
  EXPECT_TRUE(is(logical_and(floats({kNan, 0.25, 0}), 300), bool_, {3}, {1, 1, 0}));
  EXPECT_ERROR(pow(x, -1), Value, "pow: int32(3,) to the negative power -1");
}

TEST(Elementwise, ClassifiesFloats) {
  for (const DType dtype : {float16, float32}) {
    const Array x = astype(floats({-kInf, -2, -0.0, 0, 3, kNan}), dtype);
    const auto tests =
        jit([](const Array& v) { return stack({isnan(v), isinf(v), isfinite(v), signbit(v)}); });
    EXPECT_TRUE(
        near(tests(x), {0, 0, 0, 0, 0, 1, 1, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 0, 1, 1, 1, 0, 0, 0}));
    EXPECT_TRUE(is(sign(x), dtype, {6}, {-1, -1, 0, 0, 1, kNan}));
    EXPECT_TRUE(is(clip(x, {}, 1), dtype, {6}, {-kInf, -2, 0, 0, 1, kNan}));
  }
}

/// Special values, and both signs of magnitudes from the whole range of T.
template <class T>
std::vector<T> sweep() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> sizes{
      0, 1, T(88.9), T(89.4), T(710.4), Limits::max(), Limits::infinity(), Limits::quiet_NaN()};
  for (T size = Limits::denorm_min(); size < Limits::max() / 7; size *= T(6.3))
    sizes.push_back(size);
  for (T size = T(0.01); size < 100; size *= T(1.013)) sizes.push_back(size);
  for (T gap = Limits::epsilon(); gap < 1; gap *= 3) sizes.insert(sizes.end(), {1 - gap, 1 + gap});
  std::vector<T> values;
  for (const T size : sizes) values.insert(values.end(), {size, -size});
  return values;
}

template <class T>
void expect_within_4_ulp(const char* name, const Array& result,
                         const std::function<long double(std::size_t)>& reference) {
  const std::vector<T> actual = result.to_vector<T>();
  ASSERT_EQ(result.dtype(), dtype_of<T>());
  for (std::size_t i = 0; i < actual.size(); ++i) {
    const long double exact = reference(i);
    const T size = std::fabs(static_cast<T>(exact));
    const bool right =
        std::isnan(size) ? std::isnan(actual[i])
        : std::isinf(size) || exact == 0
            ? actual[i] == static_cast<T>(exact) && std::signbit(actual[i]) == std::signbit(exact)
            : std::fabs(actual[i] - exact) <= 4 * (std::nextafter(size, T(kInf)) - size);
    ASSERT_TRUE(right) << name << ", element " << i << ": " << actual[i] << " is not " << exact;
  }
}

template <class T>
void expect_accurate_compositions() {
  const std::vector<T> xs = sweep<T>();
  const Array x = asarray(xs);
  const auto unary = [&](const char* name, Array (*ours)(const Array&),
                         long double (*exact)(long double)) {
    expect_within_4_ulp<T>(name, ours(x), [&](std::size_t i) { return exact(xs[i]); });
  };
  unary("sinh", sinh, sinhl);
  unary("cosh", cosh, coshl);
  unary("asin", asin, asinl);
  unary("acos", acos, acosl);
  unary("atan", atan, atanl);
  unary("asinh", asinh, asinhl);
  unary("acosh", acosh, acoshl);
  unary("atanh", atanh, atanhl);
  unary("reciprocal", reciprocal, [](long double v) { return 1 / v; });
  for (const double power : {0.0, 1.0, 2.0, 3.0, 4.0, -1.0, -2.0, 0.5, 1.5}) {
    expect_within_4_ulp<T>("pow", pow(x, power), [&](std::size_t i) { return powl(xs[i], power); });
  }
  for (const std::size_t shift : {0, 1, 2, 5, 14}) {
    const auto other = [&](std::size_t i) { return xs[(i + shift) % xs.size()]; };
    std::vector<T> ys(xs.size());
    for (std::size_t i = 0; i < ys.size(); ++i) ys[i] = other(i);
    expect_within_4_ulp<T>("hypot", hypot(x, asarray(ys)),
                           [&](std::size_t i) { return hypotl(xs[i], ys[i]); });
    Doubles next;
    for (std::size_t i = 0; i < ys.size(); ++i) next.push_back(std::nextafter(xs[i], ys[i]));
    EXPECT_TRUE(near(nextafter(x, asarray(ys)), next, 0));
  }
}

TEST(Compositions, AreAccurateOverAllOfFloat32) { expect_accurate_compositions<float>(); }
TEST(Compositions, AreAccurateOverAllOfFloat64) { expect_accurate_compositions<double>(); }

TEST(Compositions, LogaddexpNeitherOverflowsNorLosesInfinities) {
  EXPECT_TRUE(near(logaddexp(floats({1000, 0, -kInf, kInf, kInf, kNan, 1}),
                             floats({1000, -50, -kInf, kInf, -kInf, 0, kNan})),
                   {1000 + std::numbers::ln2, std::exp(-50), -kInf, kInf, kInf, kNan, kNan}));
}

TEST(Compositions, RoundHalvesOnce) {
  EXPECT_TRUE(is(hypot(full({1}, 3000, float16), 4000), float16, {1}, {5000}));
  EXPECT_TRUE(is(cosh(full({1}, 11.5, float16)), float16, {1}, {49'344}));
}

TEST(Compositions, HaveTheTextbookDerivatives) {
  struct Case {
    Array (*function)(const Array&);
    double at;
    double first;
    double second;
  };
  const double root = std::sqrt(0.75);
  const std::vector<Case> cases{
      {sinh, 0, 1, 0},
      {cosh, 0, 0, 1},
      {asin, 0.5, 1 / root, 0.5 / (0.75 * root)},
      {acos, 0.5, -1 / root, -0.5 / (0.75 * root)},
      {atan, 2, 0.2, -0.16},
      {asinh, 0, 1, 0},
      {asinh, 1e200, 1e-200, 0},
      {acosh, 1.25, 1 / 0.75, -1.25 / (0.75 * 0.75 * 0.75)},
      {atanh, 0, 1, 0},
      {sign, 0, 0, 0},
      {reciprocal, 2, -0.25, 0.25},
      {[](const Array& x) { return hypot(x, 4); }, 3, 0.6, 16.0 / 125},
      {[](const Array& x) { return logaddexp(x, 1); }, 1, 0.5, 0.25},
      {[](const Array& x) { return pow(x, 3); }, -2, 12, -12},
      {[](const Array& x) { return pow(x, 2); }, 0, 0, 2},
      {[](const Array& x) { return clip(x, 0, 1); }, 2, 0, 0},
  };
  for (const Case& each : cases) {
    const auto both = jvp(grad(each.function), full({}, each.at, float64), 1);
    EXPECT_TRUE(near(both.first, {each.first}, 1e-14)) << "case " << &each - cases.data();
    EXPECT_TRUE(near(both.second, {each.second}, 1e-14)) << "case " << &each - cases.data();
  }
}

}  // namespace
}  // namespace hotfuse
