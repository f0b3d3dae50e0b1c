#include "standins/hip/executor/execute.hpp"

#include <algorithm>
#include <bit>
#include <cfenv>

#include "standins/hip/executor/places.hpp"

namespace standin::amd {
namespace {

using Kind = Instruction::Kind;

/// Most values are the same in every lane, and are computed for one.
class Registers {
 public:
  Registers(Word* rows, Register count, unsigned lanes)
      : rows_(rows), lanes_(lanes), shapes_(count, Shape::kInFirstLane) {}

  bool is_uniform(Register number) const { return shapes_[number] != Shape::kVarying; }
  /// Only the first lane is sure to be filled in if the register is uniform.
  Word* row(Register number) const { return rows_ + size_t{number} * lanes_; }

  Word* all_lanes(Register number) {
    Word* values = row(number);
    if (shapes_[number] == Shape::kInFirstLane) {
      std::fill_n(values, lanes_, Word{*values});
      shapes_[number] = Shape::kInAllLanes;
    }
    return values;
  }

  Word* to_write(Register number, bool is_uniform) {
    shapes_[number] = is_uniform ? Shape::kInFirstLane : Shape::kVarying;
    return row(number);
  }

  /// The lanes in which the register is not zero.
  Mask where(Register number) const {
    const Word* values = row(number);
    if (is_uniform(number)) return *values != 0 ? ~Mask{0} : 0;
    Mask mask = 0;
    for (Word lane = 0; lane < lanes_; ++lane) mask |= Mask{values[lane] != 0} << lane;
    return mask;
  }

 private:
  enum class Shape : uint8_t { kInFirstLane, kInAllLanes, kVarying };

  Word* rows_;
  unsigned lanes_;
  std::vector<Shape> shapes_;
};

class Wave {
 public:
  Wave(Machine& machine, const Program& program, Memories& memories, Word* rows, unsigned lanes)
      : registers(rows, program.registers, lanes),
        machine_(machine),
        program_(program),
        memories_(memories),
        lanes_(lanes) {
    *registers.to_write(kZero, true) = 0;
    for (const auto& [number, bits] : program.constants) *registers.to_write(number, true) = bits;
  }

  void start(unsigned threads) {
    live_ = low_bits(threads);
    paths_ = {{0, live_}};
    next_ = 0;
  }

  /// Returns the barrier at which it stops, or null at the end.
  const Instruction* run() {
    while (!paths_.empty()) {
      const Block& block = program_.blocks[paths_.back().block];
      active_ = paths_.back().lanes;
      for (size_t i = std::exchange(next_, 0); i < block.instructions.size(); ++i) {
        const Instruction& instruction = block.instructions[i];
        if (instruction.kind == Kind::Compute) {
          compute(instruction);
        } else if (instruction.kind == Kind::Barrier) {
          if (active_ != live_) refuse(kLaunchFailed, "only part of a wave reached a barrier");
          next_ = i + 1;
          return &instruction;
        } else {
          perform(instruction);
        }
      }
      machine_.counts.instructions += block.instructions.size() + 1;
      paths_.pop_back();
      branch(block);
    }
    return nullptr;
  }

  Registers registers;

 private:
  struct Path {
    uint32_t block;
    Mask lanes;
  };

  void compute(const Instruction& instruction) {
    const Register a = instruction.a, b = instruction.b, c = instruction.c;
    if (registers.is_uniform(a) && registers.is_uniform(b) && registers.is_uniform(c)) {
      instruction.operation(registers.to_write(instruction.result, true), registers.row(a),
                            registers.row(b), registers.row(c), instruction.widths, 1);
    } else {
      instruction.operation(registers.to_write(instruction.result, false), registers.all_lanes(a),
                            registers.all_lanes(b), registers.all_lanes(c), instruction.widths,
                            lanes_);
    }
  }

  void perform(const Instruction& instruction) {
    if (instruction.kind == Kind::Move) {
      move(instruction.result, instruction.a, active_);
    } else if (instruction.kind == Kind::Permute) {
      permute(instruction);
    } else if (instruction.kind != Kind::Forbid) {
      access(instruction, instruction.kind == Kind::Store);
    } else if ((registers.where(instruction.a) & active_) != 0) {
      refuse(kLaunchFailed, "a thread {}", instruction.complaint);
    }
  }

  void move(Register to, Register from, Mask lanes) {
    if (lanes == live_) {
      const bool is_uniform = registers.is_uniform(from);
      std::copy_n(registers.row(from), is_uniform ? 1 : lanes_, registers.to_write(to, is_uniform));
      return;
    }
    registers.all_lanes(to);
    const Word* __restrict source = registers.all_lanes(from);
    Word* __restrict target = registers.to_write(to, false);
    for (Word lane = 0, end = lanes_; lane < end; ++lane) {
      const Word taken = -(lanes >> lane & 1);
      target[lane] = (source[lane] & taken) | (target[lane] & ~taken);
    }
  }

  /// An idle lane gives 0, as on the chip.
  void permute(const Instruction& instruction) {
    const Word* sources = registers.all_lanes(instruction.a);
    const Word* values = registers.all_lanes(instruction.b);
    Word* result = registers.to_write(instruction.result, false);
    for (unsigned lane = 0; lane < lanes_; ++lane) {
      const Word source = sources[lane] & (lanes_ - 1);
      result[lane] = (active_ >> source & 1) != 0 ? values[source] : 0;
    }
  }

  void access(const Instruction& instruction, bool store) {
    const bool is_uniform = registers.is_uniform(instruction.a) &&
                            (!store || std::ranges::all_of(instruction.parts, [&](Part part) {
                              return registers.is_uniform(part.value);
                            }));
    const auto operand = [&](Register number) {
      return is_uniform ? registers.row(number) : registers.all_lanes(number);
    };
    const Places places(memories_, instruction, operand(instruction.a), is_uniform ? 1 : lanes_,
                        is_uniform ? 1 : active_);
    // Nothing says which lane wins when several store to one place.
    const bool backwards = store && machine_.random() % 2 == 0;
    for (const Part& part : instruction.parts) {
      if (store) {
        places.store(part, operand(part.value), backwards);
      } else {
        places.load(part, registers.to_write(part.value, is_uniform));
      }
    }
  }

  void branch(const Block& block) {
    Mask rest = active_;
    for (size_t i = 0; rest != 0; ++i) {
      // An earlier edge's moves changed none of the lanes that are left.
      const Mask lanes =
          i < block.conditions.size() ? rest & registers.where(block.conditions[i]) : rest;
      if (lanes != 0) follow(block.edges[i], lanes);
      rest &= ~lanes;
    }
  }

  void follow(const Edge& edge, Mask lanes) {
    if (edge.block == kReturn) {
      live_ &= ~lanes;
      return;
    }
    for (const auto& [to, from] : edge.moves) move(to, from, lanes);
    auto place = paths_.end();
    while (place != paths_.begin() && place[-1].block < edge.block) --place;
    if (place != paths_.begin() && place[-1].block == edge.block) {
      place[-1].lanes |= lanes;
    } else {
      paths_.insert(place, {edge.block, lanes});
    }
  }

  Machine& machine_;
  const Program& program_;
  Memories& memories_;
  unsigned lanes_;
  Mask live_ = 0;  ///< The lanes that have not returned.
  Mask active_ = 0;
  std::vector<Path> paths_;  ///< Where the live lanes are, with the earliest block last.
  size_t next_ = 0;          ///< Where in that block to go on.
};

/// The host's thread may flush subnormals, trap or round otherwise, and a GPU does not care.
class DefaultFloats {
 public:
  DefaultFloats() {
    std::fegetenv(&before_);
    std::fesetenv(FE_DFL_ENV);
  }
  DefaultFloats(const DefaultFloats&) = delete;
  ~DefaultFloats() { std::fesetenv(&before_); }

 private:
  std::fenv_t before_{};
};

std::array<Word, 3> coordinates(Word number, const std::array<uint32_t, 3>& size) {
  return {number % size[0], number / size[0] % size[1], number / size[0] / size[1]};
}

void run_block(Machine& machine, std::vector<Wave>& waves) {
  for (const Instruction* barrier = nullptr;; barrier = nullptr) {
    for (const uint32_t number : machine.shuffled(waves.size())) {
      const Instruction* reached = waves[number].run();
      if (barrier == nullptr) barrier = reached;
      if (reached != nullptr && reached != barrier) {
        refuse(kLaunchFailed, "the waves of a block wait at different barriers");
      }
    }
    if (barrier == nullptr) return;
  }
}

}  // namespace

void execute(Machine& machine, int device, const KernelInfo& kernel, const Program& program,
             const Geometry& geometry, std::span<const std::byte> arguments) {
  ++machine.counts.kernels;
  const DefaultFloats floats;
  const unsigned lanes = kernel.wave;
  const unsigned threads = geometry.block[0] * geometry.block[1] * geometry.block[2];
  const Word blocks = Word{geometry.grid[0]} * geometry.grid[1] * geometry.grid[2];
  if (blocks > UINT32_MAX) refuse(kLaunchFailed, "{} blocks are too many to simulate", blocks);
  std::vector<std::byte> shared(kernel.static_shared_bytes + geometry.shared_bytes);
  Memories memories{
      .counts = machine.counts,
      .global = {machine.memory, device, machine.counts},
      .shared = {kSharedAperture, shared.size(), shared.data()},
      .arguments = {kArgumentAperture, arguments.size(), const_cast<std::byte*>(arguments.data())}};

  // Kept from launch to launch, since fresh pages cost more than a small kernel does.
  static auto& rows = *new std::vector<Word>;
  rows.resize(std::max(rows.size(), size_t{program.registers} * (threads + lanes)));
  std::vector<Wave> waves;
  for (unsigned first = 0; first < threads; first += lanes) {
    Wave& wave = waves.emplace_back(machine, program, memories,
                                    &rows[size_t{program.registers} * first], lanes);
    for (unsigned lane = 0; lane < lanes; ++lane) {
      const std::array index = coordinates(first + lane, geometry.block);
      for (Register axis = 0; axis < 3; ++axis) {
        wave.registers.to_write(kThreadIndex + axis, false)[lane] = index[axis];
      }
    }
  }

  for (const uint32_t block : machine.shuffled(static_cast<uint32_t>(blocks))) {
    std::ranges::fill(shared, std::byte{kPoison});
    const std::array index = coordinates(block, geometry.grid);
    for (unsigned number = 0; number < waves.size(); ++number) {
      waves[number].start(std::min(lanes, threads - number * lanes));
      for (Register axis = 0; axis < 3; ++axis) {
        *waves[number].registers.to_write(kBlockIndex + axis, true) = index[axis];
      }
    }
    run_block(machine, waves);
  }
}

}  // namespace standin::amd
