// Conversions between dtypes, each of which rounds once.
#pragma once

#include "ir/math/value.hpp"

namespace hotfuse::ir::math {

/// A value of any dtype in its two forms, which differ only for float16 and bfloat16. Both are
/// built and the unused one is dropped, so a copy converts nothing and a chain packs only once.
struct Element {
  Value stored;  ///< As memory holds it: uint16 for a 16-bit float.
  Value number;  ///< As arithmetic takes it: float32 for a 16-bit float.
};

Element from_stored(Value stored, DType dtype);

/// Op::Cast of an Element's number.
Element cast(Value number, DType to);

}  // namespace hotfuse::ir::math
