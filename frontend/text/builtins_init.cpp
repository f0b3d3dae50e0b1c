// Seeded random arrays, drawn on the host while the program is traced, so they compile nothing and
// are the same at every step. The standard fixes the engine's numbers but not its distributions',
// which is why those are written out here.
#include <cmath>
#include <random>

#include "frontend/elements.hpp"
#include "frontend/text/builtins.hpp"
#include "frontend/text/interpreter.hpp"
#include "frontend/trace.hpp"
#include "support/error.hpp"

namespace hotfuse::text {
namespace {

class Generator {
 public:
  explicit Generator(std::uint64_t seed) : engine_(seed) {}

  /// In [0, 1).
  double uniform() { return static_cast<double>(engine_() >> 11) * 0x1p-53; }

  /// Marsaglia's polar method, which gives two at a time.
  double normal() {
    if (spare_) return *std::exchange(spare_, std::nullopt);
    for (;;) {
      const double u = (2 * uniform()) - 1;
      const double v = (2 * uniform()) - 1;
      const double square = (u * u) + (v * v);
      if (square >= 1 || square == 0) continue;
      const double scale = std::sqrt(-2 * std::log(square) / square);
      spare_ = v * scale;
      return u * scale;
    }
  }

  /// In [0, count), with no bias.
  std::uint64_t below(std::uint64_t count) {
    for (;;) {
      const std::uint64_t bits = engine_();
      if (bits >= -count % count) return bits % count;
    }
  }

 private:
  std::mt19937_64 engine_;
  std::optional<double> spare_;
};

/// `element` gives the bits of each element in turn.
template <class Element>
Array draw(Interpreter& interpreter, std::string_view what, DType dtype, const Shape& shape,
           const Element& element) {
  Generator generator(interpreter.next_seed());
  ir::check_shape(what, shape);
  if (interpreter.skips_draws) return zeros(shape, dtype);
  const frontend::Blank blank = frontend::allocate(what, dtype, shape);
  const auto count = static_cast<std::size_t>(blank.array.size());
  for (std::size_t i = 0; i < count; ++i)
    frontend::store_element(blank.elements, dtype, i, element(generator));
  return blank.array;
}

DType float_dtype(const Call& call) {
  const DType dtype = call.dtype().value_or(float32);
  if (!is_float(dtype)) call.refuse("dtype", "a float dtype");
  return dtype;
}

Value normal(Call& call) {
  const DType dtype = float_dtype(call);
  return draw(call.interpreter(), call.name(), dtype, call.shape(),
              [&](Generator& generator) { return bits_from_double(dtype, generator.normal()); });
}

Value uniform(Call& call) {
  const DType dtype = float_dtype(call);
  const double low = call.real("low", 0);
  const double high = call.real("high", 1);
  if (!(low <= high)) call.refuse("high", "at least 'low'");
  return draw(call.interpreter(), call.name(), dtype, call.shape(), [&](Generator& generator) {
    return bits_from_double(dtype, low + ((high - low) * generator.uniform()));
  });
}

Value integers(Call& call) {
  const DType dtype = call.dtype().value_or(int64);
  const std::int64_t low = call.integer("low");
  const std::int64_t high = call.integer("high");
  if (!is_integer(dtype)) call.refuse("dtype", "an integer dtype");
  if (low >= high) call.refuse("high", "greater than 'low'");
  // Converting the bounds checks that they fit.
  to_array(call.name(), Value::list({low, high - 1}), dtype);
  const auto first = static_cast<std::uint64_t>(low);
  return draw(call.interpreter(), call.name(), dtype, call.shape(), [&](Generator& generator) {
    return first + generator.below(static_cast<std::uint64_t>(high) - first);
  });
}

}  // namespace

void add_init_builtins(Builtins& table) {
  table.add("init.normal", "shape, dtype=", normal);
  table.add("init.uniform", "shape, low=, high=, dtype=", uniform);
  table.add("init.integers", "shape, low, high, dtype=", integers);
}

Array random_input(Interpreter& interpreter, DType dtype, const Shape& shape) {
  return draw(interpreter, "input", dtype, shape, [&](Generator& generator) {
    if (is_float(dtype)) return bits_from_double(dtype, generator.normal());
    return generator.below(dtype == bool_ ? 2 : 10);
  });
}

}  // namespace hotfuse::text
