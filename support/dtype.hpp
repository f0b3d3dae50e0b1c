// What the layers need to know about dtypes, and single values held as bits.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "hotfuse/dtype.hpp"

namespace hotfuse {

constexpr int kDTypeCount = static_cast<int>(DType::Float64) + 1;

constexpr bool is_float(DType dtype) { return dtype >= DType::Float16; }
constexpr bool is_half(DType dtype) { return dtype == DType::Float16 || dtype == DType::BFloat16; }
constexpr bool is_signed(DType dtype) { return dtype >= DType::Int8 && dtype <= DType::Int64; }
constexpr bool is_unsigned(DType dtype) { return dtype >= DType::UInt8 && dtype <= DType::UInt64; }
constexpr bool is_integer(DType dtype) { return is_signed(dtype) || is_unsigned(dtype); }

/// The dtype that holds a value in a kernel: 16-bit floats travel as their bits.
constexpr DType carrier(DType dtype) { return is_half(dtype) ? DType::UInt16 : dtype; }

std::optional<DType> parse_dtype(std::string_view text);

/// The unsigned integer dtype of the same size.
DType unsigned_like(DType dtype);

/// One element, as the bits that memory holds, zero-extended.
using Bits = std::uint64_t;

/// Rounds once, to nearest even. For an integer dtype it truncates and saturates, and NaN is 0.
Bits bits_from_double(DType dtype, double value);

/// Wraps for an integer dtype, and rounds once for a float.
Bits bits_from_int(DType dtype, std::int64_t value);

/// Exact, except for 64-bit integers past 2^53.
double bits_to_double(DType dtype, Bits bits);

/// Sign-extends a signed dtype. Only for bool and integers.
std::int64_t bits_to_int(DType dtype, Bits bits);

/// One value, cast as kernels cast it.
Bits convert_bits(DType from, Bits bits, DType to);

/// The shortest text that reads back as the same value, whatever the locale.
std::string format_bits(DType dtype, Bits bits);

}  // namespace hotfuse
