// NumPy 2's rules for combining dtypes and shapes. The one departure is that a float which no
// operand names is float32.
#pragma once

#include <initializer_list>

#include "frontend/record.hpp"

namespace hotfuse::frontend {

/// A weak type has the dtype that holds a C++ number: float64, int64, uint64 or bool.
struct Type {
  DType dtype = DType::Bool;
  bool weak = false;
};

/// The type in which the operands are combined. It is weak only if all of them are.
Type promote(std::string_view operation, std::span<const Array> operands);
inline Type promote(std::string_view operation, std::initializer_list<Array> operands) {
  return promote(operation, std::span(operands));
}

/// `type` if it is a float, and else the float that stands in for it.
Type floating(Type type);

/// The dtype of an array made from a value of `type`.
DType settled(Type type);

/// float32 for the 16-bit floats, which lose too much to be used for the steps of a computation.
constexpr DType working(DType dtype) { return is_half(dtype) ? DType::Float32 : dtype; }

/// The shape to which both are stretched, given as `shape_a` and `shape_b`. Errors name `a` and
/// `b`.
Shape broadcast_shapes(std::string_view operation, const Array& a, ir::Ints shape_a, const Array& b,
                       ir::Ints shape_b);
Shape broadcast_shapes(std::string_view operation, std::span<const Array> operands);

/// Whether NumPy's rule stretches `from` to exactly `to`.
bool stretches(ir::Ints from, ir::Ints to);

/// Whether the integer dtype `to` holds the value of an integer scalar.
bool fits(const Record& scalar, DType to);

/// The value of `scalar` in the dtype `to`. Throws if it is an integer number that does not fit.
Bits scalar_bits(std::string_view operation, const Record& scalar, DType to);

/// The value of a C++ number that is known while tracing.
std::optional<double> known_number(const Array& x);

/// A tracer of `x` in the given type. A trace must be open.
Array convert(std::string_view operation, const Array& x, Type type);

}  // namespace hotfuse::frontend
