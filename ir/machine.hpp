// What the planner knows about a target.
#pragma once

#include <cstdint>

namespace hotfuse::ir {

struct Machine {
  /// On a GPU, the threads of a wave. 0 on a CPU.
  int wave = 0;
  /// On a CPU, the size and number of the vector registers.
  int vector_bytes = 16;
  int vector_registers = 16;
  /// Whether large float32 and float64 matrix products can go to a library.
  bool has_blas = false;
  /// Whether operations on arrays may share a loop or a tile program.
  bool fuses = true;

  [[nodiscard]] bool is_gpu() const { return wave > 0; }
};

}  // namespace hotfuse::ir
