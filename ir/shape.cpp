#include "ir/shape.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "support/error.hpp"

namespace hotfuse::ir {

std::int64_t element_count(Ints shape) {
  std::int64_t count = 1;
  for (const std::int64_t extent : shape) count *= extent;
  return count;
}

void check_shape(std::string_view operation, Ints shape) {
  if (shape.size() > kMaxRank) {
    fail(ErrorKind::Limit, "{}: {} axes are more than the limit of {}", operation, shape.size(),
         kMaxRank);
  }
  // Empty axes are left out, so that the strides of an empty array cannot overflow either.
  std::int64_t count = 1;
  for (const std::int64_t extent : shape) {
    if (extent < 0) {
      fail(ErrorKind::Value, "{}: the shape {} has a negative extent", operation,
           format_shape(shape));
    }
    if (__builtin_mul_overflow(count, std::max<std::int64_t>(extent, 1), &count) ||
        count > kMaxElements) {
      fail(ErrorKind::Limit, "{}: the shape {} is past the limit of 2^48 elements", operation,
           format_shape(shape));
    }
  }
}

IntVector dense_strides(Ints shape) {
  IntVector strides(shape.size());
  std::int64_t stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

bool same(Ints a, Ints b) { return std::ranges::equal(a, b); }

std::string format_shape(Ints shape) {
  return fmt::format("({}{})", fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
}

}  // namespace hotfuse::ir
