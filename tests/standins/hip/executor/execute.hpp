// Runs a decoded kernel. The lanes of a wave go in step, as on the chip. Blocks run one by one in a
// shuffled order, and so do a block's waves, each as far as its next barrier.
#pragma once

#include <array>
#include <cstddef>
#include <span>

#include "standins/common/machine.hpp"
#include "standins/hip/code_object.hpp"
#include "standins/hip/executor/program.hpp"

namespace standin::amd {

struct Geometry {
  std::array<uint32_t, 3> grid;
  std::array<uint32_t, 3> block;
  uint32_t shared_bytes;  ///< The dynamic part.
};

/// A fault is a Failure. The caller holds the machine's lock.
void execute(Machine& machine, int device, const KernelInfo& kernel, const Program& program,
             const Geometry& geometry, std::span<const std::byte> arguments);

}  // namespace standin::amd
