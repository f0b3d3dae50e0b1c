// Arrays in files: NumPy's .npy, and the IDX format of MNIST.
#pragma once

#include <string>

#include "hotfuse/array.hpp"

namespace hotfuse {

/// Reads format versions 1 to 3, in C or Fortran order and either byte order. The result is dense
/// and row-major.
HOTFUSE_API Array load_npy(const std::string& path);

/// Replaces `path` in one step, so a failure leaves the old file as it was. NumPy has no bfloat16,
/// so that is written as float32, which holds each of its values exactly.
HOTFUSE_API void save_npy(const std::string& path, const Array& x);

/// Reads an unpacked IDX file, such as MNIST's train-images-idx3-ubyte.
HOTFUSE_API Array load_idx(const std::string& path);

}  // namespace hotfuse
