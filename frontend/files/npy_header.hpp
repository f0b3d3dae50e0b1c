// The header of a .npy file: a magic string, a version, a length, and a Python dictionary.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "hotfuse/dtype.hpp"
#include "ir/shape.hpp"

namespace hotfuse::frontend {

struct NpyHeader {
  DType dtype = DType::Float32;
  ir::IntVector shape;
  bool fortran_order = false;
  bool big_endian = false;
};

/// Reads from `fd` up to the first element. Each error begins with `what`.
NpyHeader read_npy_header(int fd, std::string_view what);

/// A version 1 header for dense, row-major, little-endian elements. NumPy has no bfloat16.
std::string format_npy_header(DType dtype, ir::Ints shape);

}  // namespace hotfuse::frontend
