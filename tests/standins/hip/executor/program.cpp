#include "standins/hip/executor/program.hpp"

#include <algorithm>
#include <map>

namespace standin::amd {
namespace {

/// Calls `visit(register, position)` on every mention of a register, in the order of the program.
/// Each instruction has a position, and so has each block's branch. Returns those of the branches.
template <class Visit>
std::vector<uint32_t> each_mention(Program& program, Visit visit) {
  std::vector<uint32_t> ends;
  uint32_t position = 0;
  for (Block& block : program.blocks) {
    for (Instruction& each : block.instructions) {
      for (Register* number : {&each.a, &each.b, &each.c, &each.result}) visit(*number, position);
      for (Part& part : each.parts) visit(part.value, position);
      ++position;
    }
    for (Register& condition : block.conditions) visit(condition, position);
    for (Edge& edge : block.edges) {
      for (auto& [to, from] : edge.moves) {
        visit(to, position);
        visit(from, position);
      }
    }
    ends.push_back(position++);
  }
  return ends;
}

/// Of positions, with both ends.
struct Range {
  uint32_t first = UINT32_MAX;
  uint32_t last = 0;
};

struct Lives {
  std::vector<Range> registers;
  std::vector<Range> loops;  ///< A loop comes before those that it is in.

  explicit Lives(Program& program) : registers(program.registers) {
    const std::vector<uint32_t> ends = each_mention(program, [&](Register number, uint32_t at) {
      registers[number] = {std::min(registers[number].first, at), at};
    });
    for (uint32_t i = 0; i < program.blocks.size(); ++i) {
      // The entry block heads no loop.
      const uint32_t head = program.blocks[i].edges.front().block;
      if (head <= i) loops.push_back({ends[head - 1] + 1, ends[i]});
    }
  }

  bool outlives_its_loop(Register number) const {
    const Range life = registers[number];
    return std::ranges::any_of(loops, [&](Range loop) {
      return loop.first <= life.first && life.first <= loop.last && loop.last < life.last;
    });
  }
};

/// Instructions write idle lanes too. That harms only a lane that has left a loop with the result,
/// while others go round again, so such a result is set by a move.
void protect_idle_lanes(Program& program) {
  const Lives lives(program);
  for (Block& block : program.blocks) {
    for (Instruction& instruction : std::exchange(block.instructions, {})) {
      std::vector<Instruction> moves;
      const auto protect = [&](Register& result) {
        if (!lives.outlives_its_loop(result)) return;
        moves.push_back(
            {.kind = Instruction::Kind::Move, .result = result, .a = program.registers});
        result = program.registers++;
      };
      if (instruction.result != kZero) protect(instruction.result);
      if (instruction.kind == Instruction::Kind::Load) {
        for (Part& part : instruction.parts) protect(part.value);
      }
      block.instructions.push_back(std::move(instruction));
      block.instructions.insert(block.instructions.end(), moves.begin(), moves.end());
    }
  }
}

}  // namespace

void allocate_registers(Program& program) {
  protect_idle_lanes(program);
  Lives lives(program);
  std::vector<Register> places(program.registers, kZero);
  std::vector<bool> is_placed(program.registers);
  Register count = 0;
  const auto pin = [&](Register number) {
    is_placed[number] = true;
    return places[number] = count++;
  };
  for (Register fixed = 0; fixed < kFixedRegisters; ++fixed) pin(fixed);
  for (auto& [number, bits] : program.constants) number = pin(number);

  // A value that enters or leaves a loop is held for the whole of it.
  std::vector<Register> order;
  for (Register number = 0; number < program.registers; ++number) {
    Range& life = lives.registers[number];
    if (is_placed[number] || life.first > life.last) continue;
    for (const Range loop : lives.loops) {
      const auto is_inside = [&](uint32_t at) { return loop.first <= at && at <= loop.last; };
      if (is_inside(life.first) == is_inside(life.last)) continue;
      life = {std::min(life.first, loop.first), std::max(life.last, loop.last)};
    }
    order.push_back(number);
  }
  std::ranges::sort(order, {}, [&](Register number) { return lives.registers[number].first; });

  std::multimap<uint32_t, Register> held_until;
  std::vector<Register> unused;
  for (const Register number : order) {
    const Range life = lives.registers[number];
    while (!held_until.empty() && held_until.begin()->first < life.first) {
      unused.push_back(held_until.extract(held_until.begin()).mapped());
    }
    if (unused.empty()) unused.push_back(count++);
    places[number] = unused.back();
    unused.pop_back();
    held_until.emplace(life.last, places[number]);
  }
  each_mention(program, [&](Register& number, uint32_t /*position*/) { number = places[number]; });
  program.registers = count;
}

}  // namespace standin::amd
