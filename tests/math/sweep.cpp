#include "sweep.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <random>

#include "codegen/target.hpp"
#include "hotfuse/elementwise.hpp"
#include "hotfuse/jit.hpp"
#include "hotfuse/options.hpp"
#include "support/dtype.hpp"

namespace hotfuse::accuracy {
namespace {

/// Magnitudes for one call of a kernel, and for one comparison.
constexpr std::size_t kChunk = 1 << 19;
constexpr std::size_t kBlock = 256;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

std::uint64_t bits(double x) { return std::bit_cast<std::uint64_t>(x); }

double power_of_two(int exponent) {
  return std::bit_cast<double>(static_cast<std::uint64_t>(exponent + 1023) << 52);
}

/// The magnitudes from the `first`th on, and then their negatives.
void fill_operands(std::span<float> x, DType dtype, std::uint64_t first, std::uint32_t stride) {
  const std::size_t count = x.size() / 2;
  for (std::size_t i = 0; i < count; ++i) {
    const auto pattern = static_cast<std::uint32_t>((first + i) * stride);
    x[i] = dtype == float32 ? std::bit_cast<float>(pattern & 0x7fffffffU)
                            : static_cast<float>(bits_to_double(dtype, pattern));
    x[count + i] = -x[i];
  }
}

/// For a power, an exponent that leaves the result in range. Otherwise a number of about the size
/// of `x`.
float draw_partner(Kind kind, DType dtype, float x, std::mt19937& random) {
  const Format format = format_of(dtype);
  const float u = (static_cast<float>(random()) * 0x1p-31F) - 1;
  float y = 0;
  if (kind == Kind::Power) {
    y = u * static_cast<float>(format.precision + format.max_exponent) / std::log2(std::fabs(x));
    if (x < 0) y = std::round(y);
  } else {
    y = x * std::exp2(u * u * u * static_cast<float>(format.precision + 2));
    if (random() % 2 == 0) y = -y;
  }
  return dtype == float32 ? y
                          : static_cast<float>(bits_to_double(dtype, bits_from_double(dtype, y)));
}

/// The right results for a block of neighbouring operands.
class Expected {
 public:
  Expected(const Function& function, DType dtype)
      : function_(function), format_(format_of(dtype)) {}

  void compute(const float* x, const float* y) {
    // Where a function has flattened out, overflowed or left its domain, libm is at its slowest.
    std::array<double, 2> ends{};
    function_.libm(std::array{x[0], x[kBlock - 1]}.data(), y, ends);
    if (!function_.is_binary() && bits(ends[0]) == bits(ends[1])) {
      exact_.fill(ends[0]);
    } else {
      function_.libm(x, y, exact_);
    }
    for (std::size_t i = 0; i < kBlock; ++i) rounded_[i] = static_cast<float>(exact_[i]);
  }

  /// `x` holds the negatives of the last block.
  void compute_mirrored(const float* x, const float* y) {
    if (function_.kind == Kind::Odd) {
      for (double& value : exact_) value = -value;
      for (float& value : rounded_) value = -value;
    } else if (function_.kind != Kind::Even) {
      compute(x, y);
    }
  }

  void compare(const float* x, const float* y, const float* got, Worst& worst) const {
    if (is_surely_within(got, worst.ulps)) return;
    for (std::size_t i = 0; i < kBlock; ++i) {
      const double ulps = error(got[i], exact_[i]);
      if (ulps > worst.ulps) worst = {ulps, {x[i], y[i]}, got[i]};
    }
  }

 private:
  /// By the distance between bit patterns, which is quick, and holds within one power of two.
  [[nodiscard]] bool is_surely_within(const float* got, double ulps) const {
    const auto allowed = static_cast<std::uint32_t>(std::min(ulps - 0.5, 1000.0));
    std::uint32_t doubts = 0;
    for (std::size_t i = 0; i < kBlock; ++i) {
      const auto ours = std::bit_cast<std::uint32_t>(got[i]);
      const auto right = std::bit_cast<std::uint32_t>(rounded_[i]);
      const std::uint32_t is_far = ours - right + allowed > 2 * allowed;
      const std::uint32_t crosses = ((ours ^ (right - 1)) >> 23) != 0;
      const std::uint32_t are_nan =
          std::uint32_t{std::isnan(got[i])} & std::uint32_t{std::isnan(rounded_[i])};
      doubts |= (is_far | crosses) & std::uint32_t{ours != right} & ~are_nan;
    }
    return doubts == 0;
  }

  [[nodiscard]] double error(double got, double exact) const {
    if (std::isnan(got) || std::isnan(exact)) {
      return std::isnan(got) && std::isnan(exact) ? 0 : kInfinity;
    }
    if (!function_.is_absolute && std::signbit(got) != std::signbit(exact)) return kInfinity;
    const double overflow = power_of_two(format_.max_exponent + 1);
    const int exponent =
        std::clamp(static_cast<int>((bits(exact) >> 52) & 0x7ff) - 1023,
                   function_.is_absolute ? 0 : format_.min_exponent, format_.max_exponent);
    return std::fabs(std::clamp(got, -overflow, overflow) -
                     std::clamp(exact, -overflow, overflow)) *
           power_of_two(format_.precision - 1 - exponent);
  }

  const Function& function_;
  Format format_;
  std::array<double, kBlock> exact_{};
  std::array<float, kBlock> rounded_{};
};

}  // namespace

Format format_of(DType dtype) {
  if (dtype == float16) return {11, -14, 15};
  if (dtype == bfloat16) return {8, -126, 127};
  return dtype == float32 ? Format{24, -126, 127} : Format{53, -1022, 1023};
}

std::vector<std::string> measured_targets() {
  if (codegen::host_target().family != codegen::Family::X86) return {"host"};
  return {"host", "x86-64"};
}

Array compute(const Function& function, const std::string& target, DType dtype, const Array& x,
              const Array& y) {
  const Options before = options();
  Options chosen = before;
  chosen.cpu_target = target;
  chosen.compile = CompileMode::Wait;
  chosen.threads = 1;
  set_options(chosen);
  Array result = jit([&](const Array& a, const Array& b) {
    return astype(function.ours(astype(a, dtype), astype(b, dtype)), a.dtype());
  })(x, y);
  set_options(before);
  return result;
}

std::vector<Worst> sweep(const Function& function, DType dtype, std::uint32_t stride) {
  const std::vector<std::string> targets = measured_targets();
  const std::uint64_t magnitudes = (std::uint64_t{1} << ((8 * itemsize(dtype)) - 1)) / stride;
  const std::size_t count = std::min<std::size_t>(kChunk, magnitudes / kBlock * kBlock);
  std::vector<Worst> worst(targets.size());
  std::vector<float> x(2 * count);
  std::vector<float> y(2 * count);
  std::mt19937 random(2718);
  Expected expected(function, dtype);
  for (std::uint64_t first = 0; first < magnitudes; first += count) {
    fill_operands(x, dtype, std::min(first, magnitudes - count), stride);
    for (std::size_t i = 0; function.is_binary() && i < x.size(); ++i) {
      y[i] = draw_partner(function.kind, dtype, x[i], random);
    }
    std::vector<Array> results;
    for (const std::string& target : targets) {
      results.push_back(
          compute(function, target, dtype, borrow(x.data(), x.size()), borrow(y.data(), y.size())));
    }
    const auto compare = [&](std::size_t at) {
      for (std::size_t i = 0; i < targets.size(); ++i) {
        expected.compare(&x[at], &y[at], static_cast<const float*>(results[i].data()) + at,
                         worst[i]);
      }
    };
    for (std::size_t at = 0; at < count; at += kBlock) {
      expected.compute(&x[at], &y[at]);
      compare(at);
      expected.compute_mirrored(&x[count + at], &y[count + at]);
      compare(count + at);
    }
  }
  return worst;
}

}  // namespace hotfuse::accuracy
