// The prebuilt vector loops that the interpreter is made of. Each gives the bits that generated
// code gives for the same machine ops.
//
// In the interpreter's registers a bool is an int32 mask, 0 or -1, so that comparing and selecting
// floats needs no packing. Strides are in bytes.
#pragma once

#include <cstddef>
#include <cstdint>

#include "ir/op.hpp"

namespace hotfuse::runtime::interpreter {

/// Elementwise loops take this many elements at a time, and have no tail.
constexpr std::int64_t kChunk = 16;

/// Whole chunks of elements.
struct Operand {
  const std::byte* data;
  std::int64_t step;  ///< From one chunk to the next. With 0, all the elements are equal.
};

/// `out` overlaps no operand. Those past the op's arity are ignored.
using MapLoop = void (*)(std::byte* out, const Operand& a, const Operand& b, const Operand& c,
                         std::int64_t chunks);

using CopyLoop = void (*)(std::byte* to, std::int64_t to_stride, const std::byte* from,
                          std::int64_t from_stride, std::int64_t count);

/// For each i below `count`, in order: running[i % width] = combiner(a[i], running[i % width]).
/// With Fma for the combiner, it is fma(a[i], b[i], running[i % width]).
using FoldLoop = void (*)(std::byte* running, const std::byte* a, const std::byte* b,
                          std::int64_t count, std::int64_t width);

/// One operand of a product.
struct Factor {
  const std::byte* data;
  std::int64_t
      next;  ///< The stride along the terms for a ProductLoop, and the results for a DotLoop.
};

/// out[row][i] is the sum over the terms, in order, of a[term][i] * b[term][row]. `a` is dense
/// along i, and so is `out` throughout.
using ProductLoop = void (*)(std::byte* out, Factor a, Factor b, std::int64_t row_stride,
                             std::int64_t rows, std::int64_t count, std::int64_t terms);

/// The terms of a DotLoop: `runs` times `count`, with these strides from one run to the next.
struct Terms {
  std::int64_t count;
  std::int64_t runs;
  std::int64_t a_stride;
  std::int64_t b_stride;
  bool has_blocks;
};

/// out[i] is the sum of a[i][term] * b[i][term], both dense along a run of terms, taken as a stage
/// takes it along its lanes with one vector of accumulators.
using DotLoop = void (*)(std::byte* out, Factor a, Factor b, std::int64_t count,
                         const Terms& terms);

/// A chain takes a slice of a block through several ops, and holds it in the CPU's registers
/// meanwhile. All its values have one width.
struct Link {
  using Code = void (*)();

  Code code;
  std::uint32_t first = 0;  ///< The number of a value, as is `second`.
  std::uint32_t second = 0;
};

/// `bytes`, the length of a block, is a multiple of a slice.
using ChainLoop = void (*)(const Link* links, const Operand* values, std::byte* memory,
                           std::int64_t bytes);

/// Each gives null where there is no such loop. Only `load` and `store` take bool.
struct Loops {
  /// `from` is the dtype of the last operand.
  MapLoop (*map)(ir::Op op, DType from, DType to);
  CopyLoop (*load)(DType dtype);   ///< From memory to a register.
  CopyLoop (*store)(DType dtype);  ///< The other way.
  FoldLoop (*fold)(ir::Op combiner, DType dtype);
  ProductLoop (*product)(DType dtype);
  DotLoop (*dots)(DType dtype, std::uint32_t lanes);

  /// An op whose operand at `position` is the slice, and whose others are `first` and `second`.
  Link::Code (*link)(ir::Op op, DType dtype, unsigned position);
  Link::Code (*take)();  ///< Makes value `first` the slice.
  Link::Code (*keep)();  ///< Stores the slice in the register at byte `first` of the memory.
  Link::Code (*end)();
  ChainLoop chain;
  std::int64_t slice_bytes;
};

/// For any CPU of this family, and for x86-64-v3.
extern const Loops kPlainLoops;
extern const Loops kWideLoops;

/// The best for this CPU.
const Loops& loops();

/// The dtype that holds a value in a register.
constexpr DType in_register(DType dtype) {
  return dtype == DType::Bool ? DType::UInt32 : carrier(dtype);
}

}  // namespace hotfuse::runtime::interpreter
