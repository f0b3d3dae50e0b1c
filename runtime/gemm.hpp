// What the BLAS of every device needs to know about the operands of an ir::GemmLaunch.
#pragma once

#include <climits>

#include "ir/plan.hpp"
#include "support/error.hpp"

namespace hotfuse::runtime {

/// The leading dimension to give a library, for an operand that is `rows` by `columns`.
inline int leading_dimension(const ir::GemmLaunch::Operand& operand, std::int64_t rows,
                             std::int64_t columns) {
  const std::int64_t stored_rows = operand.transposed ? columns : rows;
  const std::int64_t row_length = operand.transposed ? rows : columns;
  // BLAS checks the step even where there is no second row, and prints if it is wrong.
  const std::int64_t leading = stored_rows == 1 ? row_length : operand.leading;
  ensure(leading >= row_length && leading <= INT_MAX,
         "a library product's rows are apart, in order and within 32 bits");
  return static_cast<int>(leading);
}

/// The elements to the matrix with this row-major `index` in `batch`, the operand's first axes.
inline std::int64_t batch_offset(const ir::GemmLaunch::Operand& operand, ir::Ints batch,
                                 std::int64_t index) {
  std::int64_t offset = 0;
  for (std::size_t axis = batch.size(); axis-- > 0; index /= batch[axis]) {
    offset += index % batch[axis] * operand.batch_strides[axis];
  }
  return offset;
}

}  // namespace hotfuse::runtime
