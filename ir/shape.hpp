// Shapes, strides and the limits on them.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace hotfuse::ir {

/// Extents, strides or attributes, borrowed or owned.
using Ints = std::span<const std::int64_t>;
using IntVector = std::vector<std::int64_t>;

constexpr std::size_t kMaxRank = 32;
constexpr std::int64_t kMaxElements = std::int64_t{1} << 48;

/// The product of the extents of a shape that has passed `check_shape`.
std::int64_t element_count(Ints shape);

/// Throws unless no extent is negative and the shape is within the limits above.
void check_shape(std::string_view operation, Ints shape);

/// Row-major strides, in elements.
IntVector dense_strides(Ints shape);

bool same(Ints a, Ints b);

/// As NumPy prints it: "(500, 2)", "(3,)", "()".
std::string format_shape(Ints shape);

constexpr std::int64_t ceil_div(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }
constexpr std::int64_t round_up(std::int64_t a, std::int64_t b) { return ceil_div(a, b) * b; }

}  // namespace hotfuse::ir
