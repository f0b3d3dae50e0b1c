// The ops with one right answer, against plain C++. Each is checked on both kinds of target, with
// each operand as a constant, and through fold.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <limits>
#include <random>

#include "harness.hpp"
#include "reference/scalar.hpp"

namespace hotfuse::ir {
namespace {

// Holds every value of every dtype exactly.
using Wide = long double;
static_assert(std::numeric_limits<Wide>::digits >= 64);
using reference::float_op;
using reference::Integer;
using reference::integer_op;

int width(DType dtype) { return dtype == DType::Bool ? 1 : 8 * static_cast<int>(itemsize(dtype)); }
Bits wrap(DType dtype, Integer value) {
  return static_cast<Bits>(value) & (~Bits{0} >> (64 - width(dtype)));
}

Integer as_integer(DType dtype, Bits bits) {
  const bool negative = is_signed(dtype) && (bits >> (width(dtype) - 1)) != 0;
  return Integer{bits} - (negative ? Integer{1} << width(dtype) : 0);
}

/// Every value of a 16-bit float that is not negative, in the order of their bits, from the
/// format's definition. The last, where infinity belongs, is the power of two that overflows.
const std::vector<Wide>& half_values(DType dtype) {
  const auto list = [](int fraction, int bias) {
    std::vector<Wide> values;
    for (int bits = 0; bits <= ((2 * bias) + 1) << fraction; ++bits) {
      const int field = bits >> fraction;
      const int significand = (bits % (1 << fraction)) + (field > 0 ? 1 << fraction : 0);
      values.push_back(std::ldexp(Wide(significand), std::max(field, 1) - bias - fraction));
    }
    return values;
  };
  static const std::array lists{list(10, 15), list(7, 127)};
  return lists[dtype == DType::Float16 ? 0 : 1];
}

Wide decode(DType dtype, Bits bits) {
  if (dtype == DType::Float64) return std::bit_cast<double>(bits);
  if (dtype == DType::Float32) return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
  if (!is_half(dtype)) return static_cast<Wide>(as_integer(dtype, bits));
  const std::vector<Wide>& values = half_values(dtype);
  const Bits place = bits & 0x7fff;
  const Wide special = place == values.size() - 1 ? INFINITY : NAN;
  return std::copysign(place < values.size() - 1 ? values[place] : special, bits >> 15 ? -1 : 1);
}

Bits encode(DType dtype, Wide value) {
  if (dtype == DType::Bool) return value != 0 ? 1 : 0;
  if (dtype == DType::Float64) return std::bit_cast<Bits>(static_cast<double>(value));
  if (dtype == DType::Float32) return std::bit_cast<std::uint32_t>(static_cast<float>(value));
  if (is_integer(dtype)) {
    const Wide end = std::ldexp(Wide{1}, width(dtype) - (is_signed(dtype) ? 1 : 0));
    const Wide clamped = std::clamp(value, is_signed(dtype) ? -end : 0, end - 1);
    return std::isnan(value) ? 0 : wrap(dtype, static_cast<Integer>(clamped));
  }
  if (std::isnan(value)) return 0x7fff;
  const std::vector<Wide>& values = half_values(dtype);
  const Wide magnitude = std::min(std::fabs(value), values.back());
  auto place = static_cast<Bits>(std::ranges::lower_bound(values, magnitude) - values.begin());
  if (place > 0) {
    const Wide middle = (values[place - 1] + values[place]) / 2;
    if (magnitude < middle || (magnitude == middle && place % 2 == 1)) --place;
  }
  return place | (std::signbit(value) ? 0x8000 : 0);
}

bool same(DType dtype, Bits a, Bits b) {
  return a == b ||
         (is_float(dtype) && std::isnan(decode(dtype, a)) && std::isnan(decode(dtype, b)));
}

std::vector<Bits> edge_values(DType dtype) {
  std::vector<Bits> values;
  const Bits top = Bits{1} << (width(dtype) - 1);
  if (is_float(dtype)) {
    const Bits infinity = encode(dtype, INFINITY);
    values = {1, 3, infinity - 1, infinity + 1, top - 1, infinity & -infinity};
    for (const Wide x : {0.0, 0.1, 0.5, 1.0, 1.5, 2.5, 3.0, 7.0, 0x1p23 - 0.5, 0x1p23 + 1,
                         0x1p52 - 0.5, 0x1p52 + 1, 1e30, 1e300, double{INFINITY}}) {
      values.push_back(encode(dtype, x));
    }
    values.push_back(encode(dtype, 0.5) - 1);
    for (std::size_t i = values.size(); i-- > 0;) values.push_back(values[i] | top);
  } else {
    for (const Integer x : {0, 1, 2, 3, 7, 8, 15, 16, 31, 32, 63, 64, 65, 100, 200, 256}) {
      values.insert(values.end(), {wrap(dtype, x), wrap(dtype, -x)});
    }
    values.insert(values.end(), {top - 1, top, wrap(dtype, top + 1)});
  }
  std::ranges::sort(values);
  values.erase(std::unique(values.begin(), values.end()), values.end());
  return values;
}

Bits reference(Op op, DType dtype, Bits a, Bits b) {
  const Wide x = decode(dtype, a);
  const Wide y = decode(dtype, b);
  if (op == Op::Equal || op == Op::NotEqual) return Bits{(x == y) == (op == Op::Equal)};
  if (op == Op::Less || op == Op::LessEqual) return Bits{op == Op::Less ? x < y : x <= y};
  if (!is_float(dtype)) {
    return wrap(dtype, integer_op(op, dtype, as_integer(dtype, a), as_integer(dtype, b)));
  }
  const double result = float_op(op, dtype, static_cast<double>(x), static_cast<double>(y));
  return encode(dtype, dtype == DType::Float64 ? result : static_cast<float>(result));
}

/// Calls `check(op, dtype, result)` for each op that `reference` knows.
void for_each_exact_op(const std::function<void(Op, DType, DType)>& check) {
  for (int i = static_cast<int>(Op::Neg); i < static_cast<int>(Op::Select); ++i) {
    const auto op = static_cast<Op>(i);
    for (const DType dtype : all_dtypes()) {
      if (!accepts(op, dtype) || (!info(op).exact && is_float(dtype))) continue;
      SCOPED_TRACE(fmt::format("{} of {}", info(op).name, name(dtype)));
      check(op, dtype, info(op).yields == Yields::Bool ? DType::Bool : dtype);
    }
  }
}

std::vector<std::array<Bits, 2>> edge_pairs(Op op, DType dtype) {
  std::vector<std::array<Bits, 2>> pairs;
  const std::vector<Bits> values = edge_values(dtype);
  for (const Bits a : values) {
    for (const Bits b : info(op).arity == 2 ? values : std::vector<Bits>{0})
      pairs.push_back({a, b});
  }
  return pairs;
}

/// Unrelated bits, values a few binades apart, and near multiples.
std::vector<std::array<Bits, 2>> random_pairs(DType dtype, int rounds) {
  std::mt19937_64 random(31415);
  std::vector<std::array<Bits, 2>> pairs;
  for (int i = 0; i < rounds; ++i) {
    const Bits b = wrap(dtype, random());
    const Bits multiplier = random();
    const Bits short_one = multiplier >> (random() % 64);
    const Bits multiple = encode(dtype, decode(dtype, b) * static_cast<Wide>(short_one));
    pairs.push_back({wrap(dtype, random()), b});
    pairs.push_back({b, wrap(dtype, short_one)});
    pairs.push_back({wrap(dtype, multiple + (random() % 3) - 1), b});
    pairs.push_back({encode(dtype, static_cast<Wide>(short_one) / 4), wrap(dtype, b >> (b % 64))});
  }
  return pairs;
}

TEST(ExactOps, MatchPlainCppOnEveryTarget) {
  for_each_exact_op([](Op op, DType dtype, DType result) {
    const bool is_intricate = op == Op::FloorDiv || op == Op::Remainder || op == Op::Pow;
    auto pairs = random_pairs(dtype, (is_intricate ? 500 : 100) * (is_full_run() ? 30 : 1));
    std::ranges::copy(edge_pairs(op, dtype), std::back_inserter(pairs));
    for (const Arithmetic& target : kTargets) {
      const Expanded f(one_op(op, dtype), target);
      for (const auto [a, b] : pairs) {
        ASSERT_PRED3(same, result, f(a, b), reference(op, dtype, a, b))
            << format_bits(dtype, a) << ", " << format_bits(dtype, b) << ", FMA " << target.has_fma;
      }
    }
  });
}

TEST(ExactOps, AConstantOperandChangesNothing) {
  for_each_exact_op([](Op op, DType dtype, DType result) {
    if (info(op).arity != 2) return;
    const std::vector<Bits> values = edge_values(dtype);
    for (const Bits fixed : values) {
      ScalarBuilder builder;
      const ValueId x = builder.input(dtype, 0);
      const ValueId constant = builder.constant(dtype, fixed);
      const std::array results{builder.apply(op, {x, constant}), builder.apply(op, {constant, x})};
      const ScalarProgram program = expand(builder.finish(results), Arithmetic{});
      for (const Bits value : values) {
        const std::vector<Bits> got = evaluate(program, std::array{value});
        ASSERT_PRED3(same, result, got[0], reference(op, dtype, value, fixed));
        ASSERT_PRED3(same, result, got[1], reference(op, dtype, fixed, value));
      }
    }
  });
}

TEST(ExactOps, FoldMatchesPlainCpp) {
  for_each_exact_op([](Op op, DType dtype, DType result) {
    const auto pairs = edge_pairs(op, dtype);
    for (std::size_t i = 0; i < pairs.size(); i += is_full_run() || pairs.size() < 100 ? 1 : 13) {
      const auto operands = std::span(pairs[i]).first(static_cast<std::size_t>(info(op).arity));
      ASSERT_PRED3(same, result, fold(op, dtype, operands, result),
                   reference(op, dtype, pairs[i][0], pairs[i][1]));
    }
  });
}

TEST(ExactOps, SelectAndSignOpsKeepEveryBitOfAHalf) {
  for (const DType dtype : {DType::Float16, DType::BFloat16}) {
    for (const Arithmetic& target : kTargets) {
      const Expanded select(one_op(Op::Select, dtype), target);
      const Expanded negate(one_op(Op::Neg, dtype), target);
      const Expanded absolute(one_op(Op::Abs, dtype), target);
      const Expanded bitcast(one_op(Op::Bitcast, dtype, DType::Int16), target);
      for (const Bits bits : edge_values(dtype)) {
        EXPECT_EQ(select(1, bits, 5), bits);
        EXPECT_EQ(select(0, 5, bits), bits);
        EXPECT_EQ(negate(bits), bits ^ 0x8000);
        EXPECT_EQ(absolute(bits), bits & 0x7fff);
        EXPECT_EQ(bitcast(bits), bits);
      }
    }
  }
}

void check_cast(DType from, DType to, const std::vector<Bits>& values) {
  const ScalarProgram program = one_op(Op::Cast, from, to);
  const std::array expansions{Expanded(program, kTargets[0]), Expanded(program, kTargets[1])};
  for (const Bits bits : values) {
    const Bits expected = is_integer(from) && is_integer(to) ? wrap(to, as_integer(from, bits))
                                                             : encode(to, decode(from, bits));
    for (const Bits got :
         {expansions[0](bits), expansions[1](bits), fold(Op::Cast, from, std::array{bits}, to)}) {
      ASSERT_PRED3(same, to, got, expected)
          << name(from) << " " << format_bits(from, bits) << " to " << name(to);
    }
  }
}

TEST(Casts, RoundOnceAndSaturateBetweenAllDtypes) {
  for (const DType from : all_dtypes()) {
    std::vector<Bits> values = edge_values(from);
    for (const auto [a, b] : random_pairs(from, 50)) values.push_back(a);
    // The neighbours of each power of two, and of the ties above it in each float dtype.
    for (int exponent = 0; exponent <= 64; ++exponent) {
      for (const Wide x : {1.0L, 1 + 0x1p-8L, 1 + 0x3p-8L, 1 + 0x1p-11L, 1 + 0x1p-24L}) {
        for (const int step : {-1, 0, 1}) {
          values.push_back(wrap(from, encode(from, std::ldexp(x, exponent)) + step));
          values.push_back(wrap(from, encode(from, std::ldexp(-x, exponent)) + step));
        }
      }
    }
    for (const DType to : all_dtypes()) check_cast(from, to, values);
  }
}

TEST(Casts, EveryHalfWidensExactly) {
  std::vector<Bits> values;
  for (Bits bits = 0; bits <= 0xffff; ++bits) values.push_back(bits);
  for (const DType half : {DType::Float16, DType::BFloat16})
    check_cast(half, DType::Float32, values);
}

TEST(Casts, EveryHalfAndEveryTieBetweenTwoNarrowsCorrectly) {
  for (const DType half : {DType::Float16, DType::BFloat16}) {
    const std::vector<Wide>& halves = half_values(half);
    for (const DType from : {DType::Float32, DType::Float64}) {
      std::vector<Bits> values;
      for (std::size_t i = 0; i + 1 < halves.size(); ++i) {
        const Bits tie = encode(from, (halves[i] + halves[i + 1]) / (i % 3 == 0 ? -2 : 2));
        values.insert(values.end(),
                      {encode(from, halves[i]), encode(from, -halves[i]), tie - 1, tie, tie + 1});
      }
      check_cast(from, half, values);
    }
  }
}

}  // namespace
}  // namespace hotfuse::ir
