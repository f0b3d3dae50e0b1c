#include "frontend/ops/promotion.hpp"

#include <algorithm>
#include <bit>

#include "frontend/tracer.hpp"
#include "hotfuse/elementwise.hpp"
#include "support/error.hpp"

namespace hotfuse {
namespace {

/// Bool, integer and float, in that order.
int category(DType dtype) { return is_float(dtype) ? 2 : static_cast<int>(is_integer(dtype)); }

DType wider(DType a, DType b) { return itemsize(a) >= itemsize(b) ? a : b; }

}  // namespace

DType result_type(DType a, DType b) {
  if (a > b) std::swap(a, b);
  if (a == b || a == bool_) return b;
  if (is_float(a)) return is_half(b) ? float32 : b;
  if (is_float(b)) {
    // A float holds the integers of up to half its size.
    if (2 * itemsize(a) <= itemsize(b)) return b;
    return itemsize(a) == 2 ? float32 : float64;
  }
  if (is_signed(a) == is_signed(b)) return b;
  if (b == uint64) return float64;
  return wider(a, static_cast<DType>(static_cast<int>(int16) + std::countr_zero(itemsize(b))));
}

namespace frontend {

Type promote(std::string_view operation, std::span<const Array> operands) {
  // Each integer meets the floats on its own: int8, uint8 and float16 fit float16, as int16 does
  // not.
  std::optional<DType> arrays;
  DType numbers = bool_;
  for (const bool floats : {true, false}) {
    for (const Array& x : operands) {
      const Record& record = usable(operation, x);
      if (is_float(record.dtype) != floats) continue;
      if (record.weak) {
        numbers = std::max(numbers, record.dtype);
      } else {
        arrays = result_type(arrays.value_or(record.dtype), record.dtype);
      }
    }
  }
  if (!arrays) return {numbers, true};
  return {category(numbers) > category(*arrays) ? settled({numbers, true}) : *arrays};
}

Type floating(Type type) {
  if (is_float(type.dtype)) return type;
  return {type.weak ? float64 : float32, type.weak};
}

DType settled(Type type) { return type.weak && is_float(type.dtype) ? float32 : type.dtype; }

Shape broadcast_shapes(std::string_view operation, const Array& a, ir::Ints shape_a, const Array& b,
                       ir::Ints shape_b) {
  Shape shape = shape_a.size() >= shape_b.size() ? shape_a : shape_b;
  for (std::size_t back = 1; back <= std::min(shape_a.size(), shape_b.size()); ++back) {
    const std::int64_t left = shape_a[shape_a.size() - back];
    const std::int64_t right = shape_b[shape_b.size() - back];
    if (left != right && left != 1 && right != 1) {
      fail(ErrorKind::Value, "{}: {} and {} do not broadcast: {} != {}", operation, describe(a),
           describe(b), left, right);
    }
    shape[shape.size() - back] = left == 1 ? right : left;
  }
  ir::check_shape(operation, shape);
  return shape;
}

Shape broadcast_shapes(std::string_view operation, std::span<const Array> operands) {
  Shape shape = usable(operation, operands[0]).shape();
  for (std::size_t i = 1; i < operands.size(); ++i) {
    const ir::Ints next = usable(operation, operands[i]).shape();
    // Pair by pair first, so that an error names the two that clash.
    for (const Array& earlier : operands.subspan(1, i - 1)) {
      broadcast_shapes(operation, earlier, Record::of(earlier)->shape(), operands[i], next);
    }
    shape = broadcast_shapes(operation, operands[0], shape, operands[i], next);
  }
  return shape;
}

bool stretches(ir::Ints from, ir::Ints to) {
  return from.size() <= to.size() &&
         std::ranges::equal(from, to.last(from.size()),
                            [](std::int64_t a, std::int64_t b) { return a == b || a == 1; });
}

bool fits(const Record& scalar, DType to) {
  const std::int64_t value = bits_to_int(scalar.dtype, scalar.bits);
  if (value < 0 && is_signed(scalar.dtype) != is_signed(to)) return false;
  return bits_to_int(to, bits_from_int(to, value)) == value;
}

Bits scalar_bits(std::string_view operation, const Record& scalar, DType to) {
  if (scalar.weak && is_integer(scalar.dtype) && is_integer(to) && !fits(scalar, to)) {
    fail(ErrorKind::Value, "{}: the number {} does not fit {}; widen the array with astype",
         operation, format_bits(scalar.dtype, scalar.bits), name(to));
  }
  return convert_bits(scalar.dtype, scalar.bits, to);
}

std::optional<double> known_number(const Array& x) {
  const Record* record = Record::of(x);
  if (record == nullptr || record->kind != Record::Kind::Scalar || !record->weak) return {};
  return bits_to_double(record->dtype, record->bits);
}

Array convert(std::string_view operation, const Array& x, Type type) {
  Trace& trace = Trace::current();
  return trace.wrap(trace.node(operation, x, type.dtype), type.weak);
}

}  // namespace frontend
}  // namespace hotfuse
