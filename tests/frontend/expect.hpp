// Assertions on arrays, errors and counters.
#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <hotfuse/hotfuse.hpp>
#include <limits>
#include <numeric>

namespace hotfuse {

using Doubles = std::vector<double>;
using ::testing::AssertionFailure;
using ::testing::AssertionResult;
using ::testing::AssertionSuccess;

constexpr double kInf = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

inline Array floats(const Doubles& values, const std::optional<Shape>& shape = {}) {
  return asarray(std::vector<float>(values.begin(), values.end()), shape.value_or(values.size()));
}

/// 0, 1, ... in row-major order, made without a kernel.
template <class T = float>
Array counting(const Shape& shape) {
  std::vector<T> values(std::accumulate(shape.begin(), shape.end(), 1UL, std::multiplies<>()));
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<T>(i);
  return asarray(values, shape);
}

/// Whether each element is within `relative` of the expected one, or within `absolute`.
inline AssertionResult near(const Array& x, const Doubles& expected, double relative = 1e-6,
                            double absolute = 0) {
  const Doubles actual = x.to_vector<double>();
  if (actual.size() != expected.size()) {
    return AssertionFailure() << x << " does not have " << expected.size() << " elements";
  }
  for (std::size_t i = 0; i < actual.size(); ++i) {
    const double allowed = std::max(absolute, relative * std::fabs(expected[i]));
    if (actual[i] == expected[i] || (std::isnan(actual[i]) && std::isnan(expected[i])) ||
        (std::isfinite(expected[i]) && std::fabs(actual[i] - expected[i]) <= allowed)) {
      continue;
    }
    return AssertionFailure() << "element " << i << " is " << actual[i] << ", not " << expected[i];
  }
  return AssertionSuccess();
}

/// Whether `x` is exactly this.
inline AssertionResult is(const Array& x, DType dtype, const Shape& shape, const Doubles& values) {
  if (x.dtype() != dtype || x.shape() != shape) return AssertionFailure() << "wrong type: " << x;
  return near(x, values, 0);
}

inline AssertionResult throws(const std::function<void()>& call, ErrorKind kind,
                              std::string_view beginning) {
  try {
    call();
  } catch (const Error& error) {
    if (error.kind() == kind && std::string_view(error.what()).starts_with(beginning)) {
      return AssertionSuccess();
    }
    return AssertionFailure() << "kind " << static_cast<int>(error.kind()) << ": " << error.what();
  }
  return AssertionFailure() << "nothing was thrown";
}

#define EXPECT_ERROR(expression, kind, beginning) \
  EXPECT_TRUE(throws([&] { static_cast<void>(expression); }, ErrorKind::kind, beginning))

/// What has been counted since its construction.
class Counts {
 public:
  [[nodiscard]] int traces() const { return static_cast<int>(stats().traces - start_.traces); }
  [[nodiscard]] int launches() const {
    return static_cast<int>(stats().launches - start_.launches);
  }
  /// Kernels that were not in memory, whether compiled or read from the cache.
  [[nodiscard]] int kernels() const {
    const Stats now = stats();
    return static_cast<int>(now.compiles - start_.compiles + now.cache_hits - start_.cache_hits);
  }

 private:
  Stats start_ = stats();
};

}  // namespace hotfuse
