#include "runtime/interpreter/scatter.hpp"

namespace hotfuse::runtime::interpreter {
namespace {

struct Block {
  std::intptr_t first;
  std::int64_t stride;
  std::int64_t row_stride;
  std::uint64_t row_count;
  const Operand& values;
  const Operand& rows;
  std::int64_t count;

  /// `combine(old, value)` gives what is stored.
  template <class Stored, class Value, class Combine>
  void write(Combine combine) const {
    const auto* each = reinterpret_cast<const Value*>(values.data);
    const auto* chosen = reinterpret_cast<const std::int64_t*>(rows.data);
    for (std::int64_t i = 0; i < count; ++i) {
      const std::int64_t row = chosen[rows.step == 0 ? 0 : i];
      if (static_cast<std::uint64_t>(row) >= row_count) continue;
      auto* cell = reinterpret_cast<Stored*>(first + (i * stride) + (row * row_stride));
      *cell = static_cast<Stored>(combine(*cell, each[values.step == 0 ? 0 : i]));
    }
  }

  template <class T>
  void write_numbers(bool adds) const {
    write<T, T>([adds](T old, T value) { return adds ? static_cast<T>(old + value) : value; });
  }
};

}  // namespace

void scatter(const ir::Sink& sink, const Tile& tile, std::byte* first, std::int64_t stride,
             const Operand& values, const Operand& rows, std::int64_t count) {
  const DType dtype = sink.dtype;
  const ir::Choice choice = sink.access.choice.value_or(ir::Choice{});
  const std::size_t item = itemsize(dtype);
  const Block block{reinterpret_cast<std::intptr_t>(first),
                    stride,
                    tile[choice.stride] * static_cast<std::int64_t>(item),
                    static_cast<std::uint64_t>(tile[choice.count]),
                    values,
                    rows,
                    count};
  const bool adds = sink.combiner != ir::Op::Select;
  if (dtype == DType::Bool) {
    block.write<std::uint8_t, std::uint32_t>(
        [adds](std::uint8_t old, std::uint32_t value) { return value != 0 || (adds && old != 0); });
  } else if (adds && is_half(dtype)) {
    block.write<std::uint16_t, std::uint16_t>([dtype](Bits old, Bits value) {
      return bits_from_double(dtype, static_cast<float>(bits_to_double(dtype, old)) +
                                         static_cast<float>(bits_to_double(dtype, value)));
    });
  } else if (adds && is_float(dtype)) {
    item == 4 ? block.write_numbers<float>(true) : block.write_numbers<double>(true);
  } else if (item <= 2) {
    item == 1 ? block.write_numbers<std::uint8_t>(adds) : block.write_numbers<std::uint16_t>(adds);
  } else {
    item == 4 ? block.write_numbers<std::uint32_t>(adds) : block.write_numbers<std::uint64_t>(adds);
  }
}

}  // namespace hotfuse::runtime::interpreter
