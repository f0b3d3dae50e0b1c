#include "support/dtype.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

namespace hotfuse {
namespace {

struct Row {
  std::string_view name;
  std::uint8_t bytes;
};

constexpr std::array<Row, kDTypeCount> kRows{{
    {"bool", 1},
    {"int8", 1},
    {"int16", 2},
    {"int32", 4},
    {"int64", 8},
    {"uint8", 1},
    {"uint16", 2},
    {"uint32", 4},
    {"uint64", 8},
    {"float16", 2},
    {"bfloat16", 2},
    {"float32", 4},
    {"float64", 8},
}};

int width(DType dtype) { return 8 * static_cast<int>(itemsize(dtype)); }
Bits all_ones(DType dtype) { return ~Bits{0} >> (64 - width(dtype)); }

/// The layout of a 16-bit float.
struct HalfFormat {
  int fraction;
  int bias;
  explicit HalfFormat(DType dtype)
      : fraction(dtype == DType::Float16 ? 10 : 7), bias(dtype == DType::Float16 ? 15 : 127) {}
  [[nodiscard]] Bits infinity() const { return static_cast<Bits>((2 * bias) + 1) << fraction; }
};

Bits round_to_half(HalfFormat format, double value) {
  const Bits sign = std::signbit(value) ? 0x8000 : 0;
  if (std::isnan(value)) return sign | format.infinity() | (Bits{1} << (format.fraction - 1));
  if (std::isinf(value)) return sign | format.infinity();
  if (value == 0) return sign;
  const int exponent = std::max(std::ilogb(value), 1 - format.bias);
  const double scaled = std::ldexp(std::fabs(value), format.fraction - exponent);
  auto units = static_cast<Bits>(scaled);
  const double rest = scaled - static_cast<double>(units);
  if (rest > 0.5 || (rest == 0.5 && units % 2 == 1)) ++units;
  // The leading bit of `units`, and a carry out of it, each add one to the exponent field.
  const Bits magnitude = (static_cast<Bits>(exponent + format.bias - 1) << format.fraction) + units;
  return sign | std::min(magnitude, format.infinity());
}

double widen_half(HalfFormat format, Bits bits) {
  const Bits magnitude = bits & 0x7fff;
  const auto field = static_cast<int>(magnitude >> format.fraction);
  const Bits leading = Bits{1} << format.fraction;
  const Bits units = (magnitude % leading) + (field > 0 ? leading : 0);
  double value =
      std::ldexp(static_cast<double>(units), std::max(field, 1) - format.bias - format.fraction);
  if (magnitude == format.infinity()) value = std::numeric_limits<double>::infinity();
  if (magnitude > format.infinity()) value = std::numeric_limits<double>::quiet_NaN();
  return (bits & 0x8000) != 0 ? -value : value;
}

Bits saturate(DType dtype, double value) {
  if (std::isnan(value)) return 0;
  if (is_unsigned(dtype)) {
    if (value >= std::ldexp(1.0, width(dtype))) return all_ones(dtype);
    return value <= 0 ? 0 : static_cast<Bits>(value);
  }
  const double limit = std::ldexp(1.0, width(dtype) - 1);
  if (value >= limit) return all_ones(dtype) >> 1;
  return static_cast<Bits>(static_cast<std::int64_t>(std::max(value, -limit))) & all_ones(dtype);
}

}  // namespace

std::string_view name(DType dtype) { return kRows.at(static_cast<std::size_t>(dtype)).name; }
std::size_t itemsize(DType dtype) { return kRows.at(static_cast<std::size_t>(dtype)).bytes; }

std::optional<DType> parse_dtype(std::string_view text) {
  const auto* row = std::ranges::find(kRows, text, &Row::name);
  if (row == kRows.end()) return std::nullopt;
  return static_cast<DType>(row - kRows.begin());
}

DType unsigned_like(DType dtype) {
  return static_cast<DType>(static_cast<int>(DType::UInt8) + std::countr_zero(itemsize(dtype)));
}

Bits bits_from_double(DType dtype, double value) {
  if (dtype == DType::Bool) return value != 0 ? 1 : 0;
  if (dtype == DType::Float64) return std::bit_cast<Bits>(value);
  if (dtype == DType::Float32) return std::bit_cast<std::uint32_t>(static_cast<float>(value));
  return is_half(dtype) ? round_to_half(HalfFormat(dtype), value) : saturate(dtype, value);
}

Bits bits_from_int(DType dtype, std::int64_t value) {
  if (is_integer(dtype)) return static_cast<Bits>(value) & all_ones(dtype);
  // A value too long for a double keeps a sticky bit in place of its tail, so that narrowing the
  // double is the only rounding.
  constexpr std::int64_t kExact = std::int64_t{1} << 53;
  constexpr std::int64_t kTail = 0x7ff;
  if (dtype != DType::Float64 && (value > kExact || value < -kExact) && (value & kTail) != 0) {
    value = (value & ~kTail) | (kTail + 1);
  }
  return bits_from_double(dtype, static_cast<double>(value));
}

double bits_to_double(DType dtype, Bits bits) {
  if (dtype == DType::Float64) return std::bit_cast<double>(bits);
  if (dtype == DType::Float32) return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
  if (is_half(dtype)) return widen_half(HalfFormat(dtype), bits);
  return is_signed(dtype) ? static_cast<double>(bits_to_int(dtype, bits))
                          : static_cast<double>(bits);
}

std::int64_t bits_to_int(DType dtype, Bits bits) {
  const int spare = is_signed(dtype) ? 64 - width(dtype) : 0;
  return static_cast<std::int64_t>(bits << spare) >> spare;
}

Bits convert_bits(DType from, Bits bits, DType to) {
  if (from == to) return bits;
  if (is_float(from)) return bits_from_double(to, bits_to_double(from, bits));
  const std::int64_t value = bits_to_int(from, bits);
  if (from != DType::UInt64 || value >= 0 || !is_float(to)) return bits_from_int(to, value);
  // Half of it fits an int64, and with the lost bit kept as a sticky one it rounds the same way.
  const Bits half = bits_from_int(to, static_cast<std::int64_t>((bits >> 1U) | (bits & 1U)));
  return bits_from_double(to, 2 * bits_to_double(to, half));
}

std::string format_bits(DType dtype, Bits bits) {
  if (dtype == DType::Bool) return bits != 0 ? "true" : "false";
  if (is_signed(dtype)) return fmt::format("{}", bits_to_int(dtype, bits));
  if (is_unsigned(dtype)) return fmt::format("{}", bits);
  const double value = bits_to_double(dtype, bits);
  return dtype == DType::Float64 ? fmt::format("{}", value)
                                 : fmt::format("{}", static_cast<float>(value));
}

}  // namespace hotfuse
