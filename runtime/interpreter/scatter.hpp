// Writes a block of values to rows that were chosen at run time, one after another.
#pragma once

#include "runtime/interpreter/loops.hpp"
#include "runtime/interpreter/nest.hpp"

namespace hotfuse::runtime::interpreter {

/// `first` is where row 0 has the block's first point, and `stride` leads to the next point.
void scatter(const ir::Sink& sink, const Tile& tile, std::byte* first, std::int64_t stride,
             const Operand& values, const Operand& rows, std::int64_t count);

}  // namespace hotfuse::runtime::interpreter
