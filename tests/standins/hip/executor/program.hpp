// A kernel, decoded for execution: scalar instructions over registers that have a value per lane.
//
// Every value is held as its bits, zero-extended to 64. Vectors and aggregates take one register
// for each element.
#pragma once

#include <cstdint>
#include <limits>
#include <utility>
#include <vector>

#include "standins/hip/executor/arithmetic.hpp"

namespace standin::amd {

using Register = uint32_t;

/// The registers that a launch sets. Those of each kind go x, y, z.
constexpr Register kZero = 0;
constexpr Register kThreadIndex = 1;
constexpr Register kBlockIndex = 4;
constexpr Register kFixedRegisters = 7;

/// Where the memories other than global lie among 64-bit addresses.
constexpr Word kSharedAperture = Word{1} << 60;
constexpr Word kArgumentAperture = Word{2} << 60;

/// One element of a load or a store.
struct Part {
  Register value = kZero;
  uint32_t offset = 0;
  uint32_t bytes = 0;
};

struct Instruction {
  enum class Kind : uint8_t {
    Compute,  ///< result = operation(a, b, c)
    Load,     ///< Of `parts`, from address a.
    Store,    ///< Of `parts`, to address a.
    Permute,  ///< result = b, in the lane that a names.
    Move,     ///< result = a. Unlike the rest, it leaves idle lanes as they are.
    Forbid,   ///< A fault, with `complaint`, if a is not zero in an active lane.
    Barrier,
  };

  Kind kind = Kind::Compute;
  Register result = kZero;
  Register a = kZero;
  Register b = kZero;
  Register c = kZero;
  Operation operation = nullptr;
  Widths widths;
  uint32_t alignment = 1;  ///< That the code claims for the address.
  std::vector<Part> parts;
  const char* complaint = nullptr;
};

constexpr uint32_t kReturn = std::numeric_limits<uint32_t>::max();

struct Edge {
  uint32_t block = kReturn;
  /// Made in order. Each is {to, from}.
  std::vector<std::pair<Register, Register>> moves;
};

struct Block {
  std::vector<Instruction> instructions;
  /// A lane takes the edge of the first condition that holds for it, or else the last edge.
  std::vector<Register> conditions;
  std::vector<Edge> edges;
};

struct Program {
  /// Each loop is contiguous, and only its last block goes back. So lanes that part meet again if
  /// the earliest block that has lanes always runs first.
  std::vector<Block> blocks;
  std::vector<std::pair<Register, Word>> constants;
  Register registers = kFixedRegisters;
  unsigned least_threads = 1;  ///< In a block, as the code may assume.
};

/// Readies a program in which only moves assign a register twice. Values then share registers, so
/// that they stay in the cache, but a result never shares one with its operands.
void allocate_registers(Program& program);

}  // namespace standin::amd
