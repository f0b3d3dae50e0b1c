// PTX, decoded so that one dispatch serves all the lanes of a warp.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace standin {
class Machine;
}

namespace standin::ptx {

constexpr int kInvalidPtx = 218;
constexpr int kUnsupportedVersion = 222;

constexpr unsigned kLanes = 32;
using Mask = uint32_t;
using Dimensions = std::array<uint32_t, 3>;

/// A warp's registers are rows. One of 64 bits takes two rows, as 32 lanes of uint64_t. A predicate
/// is 0 or ~0 in each lane. The upper bits of a narrower register are unspecified.
struct alignas(64) Row {
  uint32_t lane[kLanes];
};

struct Register {
  uint32_t row : 24 = 0;
  uint32_t bits : 8 = 0;

  bool wide() const { return bits == 64; }
};

/// The first rows. The indices and sizes have three each.
enum SpecialRow : uint32_t {
  kThreadIndex = 0,
  kBlockIndex = 3,
  kBlockSize = 6,
  kGridSize = 9,
  kLaneIndex = 12,
  kSpecialRows = 13,
};

/// Computes every lane, active or not, so it must not trap on any bits.
using LaneFunction = void (*)(Row* result, const Row* a, const Row* b, const Row* c);

/// kConst also holds a module's .global variables, which are read-only here.
enum class Space : uint8_t { kGeneric, kGlobal, kShared, kLocal, kParam, kConst };

/// The generic address of a space's address 0. The top 16 bits tell the spaces apart.
constexpr uint64_t window(Space space) {
  return space <= Space::kGlobal ? 0 : (0xfff0 + static_cast<uint64_t>(space)) << 48;
}

/// The address of the first byte of shared, local, parameter and constant memory.
constexpr uint64_t kOrigin = 1024;

struct Instruction {
  enum class Kind : uint8_t {
    kCompute,   ///< data[0] = function(a, b, c)
    kLoad,      ///< data = [a + offset]
    kStore,     ///< [a + offset] = data
    kJump,      ///< To `offset`.
    kBranch,    ///< To `offset` where a holds.
    kExit,      ///< Ends the threads.
    kTrap,      ///< Ends the kernel with an error.
    kBarrier,   ///< Of the block.
    kWarpSync,  ///< Of the lanes in c.
    kShuffle,   ///< data[0] = a in lane b, among the lanes in c.
    kBallot,    ///< data[0] = the lanes in c where a holds.
  };

  Kind kind = Kind::kCompute;
  Space space = Space::kGeneric;
  uint8_t width = 0;  ///< Bytes in each element of a load or store.
  uint8_t count = 0;  ///< Elements.
  bool is_signed = false;
  bool is_first = false;  ///< Of the steps that one instruction of PTX was decoded into.
  Register a, b, c;
  std::array<Register, 4> data;
  uint32_t line = 0;
  LaneFunction function = nullptr;
  int64_t offset = 0;
};

struct Kernel {
  struct Parameter {
    uint32_t offset, size;
  };
  struct Constant {
    Register where;
    uint64_t value;
  };

  std::string name;
  std::vector<Instruction> code;
  /// For each instruction. Of the paths of a split warp the lowest runs first, and so they rejoin.
  std::vector<uint32_t> ranks;
  std::vector<Constant> constants;
  std::vector<Parameter> parameters;
  std::string variables;  ///< The contents of Space::kConst.
  uint32_t rows = kSpecialRows;
  uint32_t parameter_bytes = 0, shared_bytes = 0, local_bytes = 0;
  uint32_t most_threads = 1024;
  Dimensions required_block{};  ///< All 0 if any will do.
  bool has_barrier = false;
};

/// Refuses what a driver of that version (13000) would for that chip (90), and every instruction
/// that cannot be executed here.
std::vector<Kernel> parse(std::string_view text, int chip, int driver_version);

struct Launch {
  Dimensions grid, block;
  uint32_t dynamic_shared_bytes = 0;
  std::string parameters;
};

/// Runs the whole grid. A fault is a Failure that names the kernel, the line and the block.
void execute(Machine& machine, int device, const Kernel& kernel, const Launch& launch);

}  // namespace standin::ptx
