// Elements come from Threefry-2x32 with 20 rounds (Salmon, Moraes, Dror and Shaw, "Parallel random
// numbers: as easy as 1, 2, 3", 2011), which needs only 32-bit adds, shifts and xors. Keys are
// derived by SplitMix64 (Steele, Lea and Flood, 2014), which is short enough for each kernel to
// repeat, so that a new key costs no launch.
#include "hotfuse/random.hpp"

#include <numbers>

#include "frontend/library/random_key.hpp"
#include "frontend/ops/promotion.hpp"
#include "hotfuse/autodiff.hpp"
#include "hotfuse/elementwise.hpp"
#include "hotfuse/ops.hpp"
#include "support/error.hpp"

namespace hotfuse::random {
namespace {

/// The two uint32 halves of a uint64.
struct Words {
  Array high;
  Array low;

  static Words of(const Array& x) { return {astype(x >> 32, uint32), astype(x, uint32)}; }
  [[nodiscard]] Array joined() const { return (astype(high, uint64) << 32) | astype(low, uint64); }
  [[nodiscard]] Array folded() const { return high ^ low; }
};

Words threefry(const Words& key, const Words& counter) {
  constexpr std::uint32_t kParity = 0x1BD11BDA;
  constexpr int kRotations[2][4] = {{13, 15, 26, 6}, {17, 29, 16, 24}};
  const std::array schedule{key.high, key.low, key.high ^ key.low ^ kParity};
  Array a = counter.high + schedule[0];
  Array b = counter.low + schedule[1];
  for (std::size_t group = 1; group <= 5; ++group) {
    for (const int rotation : kRotations[(group - 1) % 2]) {
      a += b;
      b = ((b << rotation) | (b >> (32 - rotation))) ^ a;
    }
    a += schedule[group % 3];
    b += schedule[(group + 1) % 3] + group;
  }
  return {a, b};
}

/// 64 random bits for each element.
Words draw(std::string_view operation, const Array& key, const Shape& shape) {
  require_key(operation, key);
  ir::check_shape(operation, shape);
  const Array index =
      shape.empty() ? zeros({}, int64) : reshape(arange(ir::element_count(shape)), shape);
  return threefry(Words::of(key), Words::of(index));
}

/// SplitMix64's output number `index` from the state `seed`.
Array splitmix(const Array& seed, const Array& index) {
  Array z = seed + ((index + 1) * kGolden);
  z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9;
  z = (z ^ (z >> 27)) * 0x94D049BB133111EB;
  return z ^ (z >> 31);
}

// Each use of SplitMix64 has a state of its own. These are the fractions of the roots of 2 and 3.
constexpr std::uint64_t kFoldSalt = 0x6A09E667F3BCC908;
constexpr std::uint64_t kSecondDrawSalt = 0xBB67AE8584CAA73B;

/// 64 more bits for each element, unrelated to those of any key that a user can derive.
Words second_draw(std::string_view operation, const Array& key, const Shape& shape) {
  return draw(operation, splitmix(key ^ kSecondDrawSalt, zeros({}, uint64)), shape);
}

/// An integer's two's complement bits.
Array as_word(std::string_view operation, const Array& x) {
  if (!is_integer(frontend::usable(operation, x).dtype)) {
    fail(ErrorKind::Type, "{}: expected an integer, not {}", operation, frontend::describe(x));
  }
  return astype(asarray(x), uint64);
}

void require_float(std::string_view operation, DType dtype) {
  if (!is_float(dtype)) fail(ErrorKind::Type, "{}: {} is not a float", operation, name(dtype));
}

void require_stretch(std::string_view operation, const Array& x, const Shape& shape) {
  if (frontend::stretches(frontend::usable(operation, x).shape(), shape)) return;
  fail(ErrorKind::Value, "{}: {} does not broadcast to the shape {}", operation,
       frontend::describe(x), ir::format_shape(shape));
}

/// In [0, 1), with as many bits as float32 or float64 holds there.
Array unit(const Words& words, DType dtype) {
  if (dtype == float64) return astype(astype(words.joined() >> 11, int64), float64) * 0x1p-53;
  return astype(astype(words.folded() >> 8, int32), float32) * 0x1p-24;
}

/// The upper 64 bits of the product of `words` and the uint64 `factor`.
Array high_product(const Words& words, const Array& factor) {
  constexpr std::uint64_t kLow = 0xFFFFFFFF;
  const Array high = astype(words.high, uint64);
  const Array low = astype(words.low, uint64);
  const Array middle = (high * (factor & kLow)) + ((low * (factor & kLow)) >> 32);
  const Array other = (low * (factor >> 32)) + (middle & kLow);
  return (high * (factor >> 32)) + (middle >> 32) + (other >> 32);
}

bool holds(DType dtype, std::int64_t value) {
  return frontend::fits(*frontend::Record::of(Array(value)), dtype);
}

}  // namespace

void require_key(std::string_view operation, const Array& key) {
  const frontend::Record& record = frontend::usable(operation, key);
  if (record.dtype == uint64 && !record.weak && record.shape().empty()) return;
  fail(ErrorKind::Type, "{}: a key is a 0-d uint64 array, not {}; {}", operation,
       frontend::describe(key),
       record.shape().empty() ? "make one with random::key(seed)" : "map over several with vmap");
}

Array key(const Array& seed) {
  if (!frontend::usable("key", seed).shape().empty()) {
    fail(ErrorKind::Value, "key: a seed is one integer, not {}", frontend::describe(seed));
  }
  if (frontend::known_number(seed) && is_integer(seed.dtype())) {
    return asarray(Array(frontend::Record::of(seed)->bits), uint64);
  }
  return as_word("key", seed);
}

std::vector<Array> split(const Array& key, std::int64_t num) {
  constexpr std::int64_t kMaxKeys = 1 << 16;
  require_key("split", key);
  if (num < 0 || num > kMaxKeys) {
    fail(ErrorKind::Value,
         "split: the count is {}, not from 0 to {}; fold_in(key, arange(n)) gives any number", num,
         kMaxKeys);
  }
  return fused([&] {
    std::vector<Array> keys;
    for (std::int64_t i = 0; i < num; ++i) keys.push_back(splitmix(key, asarray(i, uint64)));
    return keys;
  });
}

Array fold_in(const Array& key, const Array& data) {
  require_key("fold_in", key);
  return fused([&] { return splitmix(key ^ kFoldSalt, as_word("fold_in", data)); });
}

Array bits(const Array& key, const Shape& shape, DType dtype) {
  if (dtype != uint32 && dtype != uint64) {
    fail(ErrorKind::Type, "bits: the dtype is uint32 or uint64, not {}", name(dtype));
  }
  return fused([&] {
    const Words words = draw("bits", key, shape);
    return dtype == uint32 ? words.folded() : words.joined();
  });
}

Array uniform(const Array& key, const Shape& shape, DType dtype, const Array& minval,
              const Array& maxval) {
  require_float("uniform", dtype);
  require_stretch("uniform", minval, shape);
  require_stretch("uniform", maxval, shape);
  return fused([&] {
    const DType wide = frontend::working(dtype);
    const Array u = unit(draw("uniform", key, shape), wide);
    const Array low = astype(minval, dtype);
    const Array high = astype(maxval, dtype);
    // The difference of the bounds could overflow. What rounds to the upper bound goes to the lower
    // one, which has only half of its share otherwise.
    const Array x = astype((astype(low, wide) * (1 - u)) + (astype(high, wide) * u), dtype);
    return where(x < low || x >= high, low, x);
  });
}

// Box and Muller's transform. Only its cosine is used, so that no element depends on a neighbour.
Array normal(const Array& key, const Shape& shape, DType dtype) {
  require_float("normal", dtype);
  return fused([&] {
    const Words words = draw("normal", key, shape);
    const bool wide = dtype == float64;
    const Array depth =
        wide ? 1 - unit(words, float64) : (astype(words.high, float32) + 0.5) * 0x1p-32;
    const Array turn = wide ? unit(second_draw("normal", key, shape), float64)
                            : astype(words.low, float32) * 0x1p-32;
    return astype(sqrt(-2 * log(depth)) * cos(std::numbers::pi * turn), dtype);
  });
}

Array bernoulli(const Array& key, const Array& p, const std::optional<Shape>& shape) {
  if (shape) require_stretch("bernoulli", p, *shape);
  if (const auto known = frontend::known_number(p); known && !(*known >= 0 && *known <= 1)) {
    fail(ErrorKind::Value, "bernoulli: the probability {} is not from 0 to 1", *known);
  }
  return fused([&] {
    const Array chance = stop_gradient(astype(p, p.dtype() == float64 ? float64 : float32));
    const Array drawn = draw("bernoulli", key, shape.value_or(p.shape())).folded();
    return drawn < astype(chance * 0x1p32, uint32) || chance >= 1;
  });
}

// The span times a random fraction, rounded down. The fraction has at least 32 bits more than the
// span, so no value's probability is off by more than one part in 2^32.
Array integers(const Array& key, const Shape& shape, std::int64_t low, std::int64_t high,
               DType dtype) {
  if (!is_integer(dtype)) fail(ErrorKind::Type, "integers: {} is not an integer", name(dtype));
  if (low >= high) {
    fail(ErrorKind::Value, "integers: there is none from {} up to, and without, {}", low, high);
  }
  if (!holds(dtype, low) || !holds(dtype, high - 1)) {
    fail(ErrorKind::Value, "integers: {} to {} do not fit {}", low, high - 1, name(dtype));
  }
  const std::uint64_t count = static_cast<std::uint64_t>(high) - static_cast<std::uint64_t>(low);
  const Array first = static_cast<std::uint64_t>(low);
  const Array number = count;
  return fused([&] {
    const Array span = astype(number, uint64);
    const Words words = draw("integers", key, shape);
    Array offset = high_product(words, span);
    if (count > std::uint64_t{1} << 32) {
      const Array more = high_product(second_draw("integers", key, shape), span);
      offset += astype((words.joined() * span) + more < more, uint64);
    }
    return astype(offset + first, dtype);
  });
}

}  // namespace hotfuse::random
