// Small angles subtract pi/2 in parts (Cody and Waite). Huge ones multiply their significand, as an
// integer, by the stretch of the bits of 1/(2 pi) that their exponent picks (Payne and Hanek).
#include "ir/math/angle.hpp"

#include <bit>
#include <numbers>
#include <vector>

#include "ir/math/constants.hpp"

namespace hotfuse::ir::math {
namespace {

/// x - count * pi/2 without FMA. The products must be exact, which takes float64 and short parts.
Value subtract_unfused(Value x, Value count) {
  const Value n = convert(count, DType::Float64);
  const std::span<const double> parts = kHalfPiShort.of(n);
  // Where the operands are out of order, their difference is exact.
  const Pair rest = ordered_sum(convert(x, DType::Float64) - (n * parts[0]), n * -parts[1]);
  return convert((rest.high + (rest.low - (n * parts[2]))) - (n * parts[3]), x.dtype());
}

Angle reduce_small(Value x) {
  const double rounder = Format(x).rounder();
  const Value shifted = mul_add(x, 2 * std::numbers::inv_pi, rounder);
  const Value count = shifted - rounder;
  if (!x.arithmetic().has_fma) return {bits_of(shifted), subtract_unfused(x, count)};
  Value rest = x;
  for (const double part : kHalfPi.of(x)) rest = mul_add(count, -part, rest);
  return {bits_of(shifted), rest};
}

/// `count` words of kInverseTwoPi from bit `position` on, which lies in a word up to `last_word`.
std::vector<Value> window(Value position, std::size_t count, std::size_t last_word) {
  std::vector<Value> words;
  for (std::size_t i = 0; i <= last_word + count; ++i) {
    words.push_back(position.like(kInverseTwoPi.at(i)));
  }
  // A barrel shifter: each bit of the position moves the words or leaves them.
  for (std::size_t step = std::bit_floor(last_word); step > 0; step /= 2) {
    const Value moves = (position & (64 * step)) != 0;
    for (std::size_t i = 0; i < count + step && i + step < words.size(); ++i) {
      words[i] = select(moves, words[i + step], words[i]);
    }
  }
  const Value shift = position & 63;
  for (std::size_t i = 0; i < count; ++i) {
    words[i] = (words[i] << shift) | ((words[i + 1] >> 1) >> (shift ^ 63));
  }
  return words;
}

/// The upper word of a product of two.
Value multiply_high(Value a, Value b) {
  constexpr Bits kLow = 0xffffffff;
  const Value first = ((a & kLow) * (b >> 32)) + (((a & kLow) * (b & kLow)) >> 32);
  const Value second = ((a >> 32) * (b & kLow)) + (first & kLow);
  return ((a >> 32) * (b >> 32)) + (first >> 32) + (second >> 32);
}

/// unit * (1 + field / 2^52), for a field of 52 bits and a power of two.
Value with_fraction(double unit, Value field) {
  return bitcast(field | std::bit_cast<Bits>(unit), DType::Float64);
}

Angle reduce_huge(Value x) {
  const Format format(x);
  const Value bits = convert(bits_of(x), DType::UInt64);
  const Value significand = (bits & format.fraction_mask()) | (format.fraction_mask() + 1);
  // Earlier bits of 1/(2 pi) only add whole turns.
  const Value position = (bits >> format.fraction) + (64 - format.bias - format.fraction);
  const auto last_word = static_cast<std::size_t>(64 + format.bias - format.fraction) / 64;
  const std::vector<Value> words = window(position, x.is_float32() ? 2 : 3, last_word);

  // The fraction of a turn, in two words, plus an eighth so that the quadrant is the nearest.
  Value high = (significand * words[0]) + (Bits{1} << 61);
  const auto leading = [&] { return with_fraction(1, (high << 2) >> 12) - 1.5; };
  if (x.is_float32()) {
    high = high + ((significand * (words[1] >> 32)) >> 32);
    const Value quarters = leading() + (with_fraction(1, high & 0x3ff) - 1) * 0x1p-10;
    return {convert(high >> 62, DType::UInt32),
            convert(quarters * (std::numbers::pi / 2), DType::Float32)};
  }
  const Value carried = multiply_high(significand, words[2]);
  const Value low = (significand * words[1]) + carried;
  high = high + multiply_high(significand, words[1]) + convert(low < carried, DType::UInt64);

  const Value middle = with_fraction(0x1p-52, ((high << 54) >> 12) | (low >> 22)) - 0x1p-52;
  const Value last = with_fraction(0x1p-104, (low << 42) >> 12) - 0x1p-104;
  const Pair quarters = ordered_sum(leading(), middle);
  const std::span<const double> half_pi = kHalfPi.of(x);
  const Pair product = exact_product(quarters.high, x.like(half_pi[0]));
  const Value error =
      mul_add(quarters.low + last, half_pi[0], mul_add(quarters.high, half_pi[1], product.low));
  return {high >> 62, product.high + error};
}

}  // namespace

Angle reduce_angle(Value x) {
  const Angle small = reduce_small(x);
  const Angle large = reduce_huge(x);
  const Value huge = (x >= (x.is_float32() ? 0x1p16 : 0x1p20)) & (x < kInfinity);

  // The slow path has one result. Its rest lies between 2^-62 and 1, so that the top two bits of
  // the exponent are always 01, and can carry the quadrant.
  const int place = x.width() - 3;
  const Value packed = rare(huge, bits_of(large.rest) ^ (large.quadrant << place), small.quadrant);
  const Value rest = (packed & ~(Bits{3} << place)) | (Bits{1} << place);
  return {select(huge, (packed >> place) ^ 1, packed),
          select(huge, bitcast(rest, x.dtype()), small.rest)};
}

}  // namespace hotfuse::ir::math
