// The order of DType matters: promotion and `dtype_of` compute with it, and tables in the library
// and in the Python package follow it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "hotfuse/export.hpp"

namespace hotfuse {

enum class DType : std::uint8_t {
  Bool,
  Int8,
  Int16,
  Int32,
  Int64,
  UInt8,
  UInt16,
  UInt32,
  UInt64,
  Float16,
  BFloat16,
  Float32,
  Float64,
};

/// NumPy's name, such as "float32".
HOTFUSE_API std::string_view name(DType dtype);

/// Bytes in one element.
HOTFUSE_API std::size_t itemsize(DType dtype);

}  // namespace hotfuse
