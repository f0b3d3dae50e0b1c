// Single elements of arrays in host memory, as bits. These launch no kernel.
#pragma once

#include <bit>
#include <cstring>
#include <span>
#include <vector>

#include "hotfuse/array.hpp"
#include "support/dtype.hpp"

namespace hotfuse::frontend {

static_assert(std::endian::native == std::endian::little);

inline Bits load_element(std::span<const std::byte> elements, DType dtype, std::size_t index) {
  Bits bits = 0;
  std::memcpy(&bits, elements.data() + (index * itemsize(dtype)), itemsize(dtype));
  return bits;
}

inline void store_element(std::span<std::byte> elements, DType dtype, std::size_t index,
                          Bits bits) {
  std::memcpy(elements.data() + (index * itemsize(dtype)), &bits, itemsize(dtype));
}

/// In row-major order.
inline std::vector<std::byte> elements_of(const Array& x) {
  std::vector<std::byte> elements(static_cast<std::size_t>(x.size()) * itemsize(x.dtype()));
  x.copy_to(elements);
  return elements;
}

}  // namespace hotfuse::frontend
