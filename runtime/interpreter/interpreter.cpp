#include "runtime/interpreter/interpreter.hpp"

#include <algorithm>
#include <cstring>
#include <limits>

#include "ir/kernel_pause.hpp"
#include "runtime/interpreter/stage.hpp"
#include "support/error.hpp"

namespace hotfuse::runtime {
namespace {

using interpreter::Tile;
using Kind = ir::Stage::Kind;

/// An axis has at least two points, and an array at most 2^48.
constexpr std::size_t kMostParallelAxes = 64;

/// Sets where the tile with this number begins, and returns its size.
std::int64_t locate(const std::int64_t* record, std::int64_t number,
                    std::span<std::int64_t> start) {
  const std::size_t tiled = start.size() - 1;
  const std::int64_t size = record[ir::kTileSizeWord];
  const std::int64_t extent = record[ir::kHeaderWords + tiled];
  for (std::size_t axis = tiled; axis > 0; --axis) {
    const std::int64_t count =
        axis == tiled ? (extent + size - 1) / size : record[ir::kHeaderWords + axis];
    start[axis] = number % count;
    number /= count;
  }
  start[0] = number;
  start[tiled] *= size;
  return std::min(size, extent - start[tiled]);
}

/// Returns whether to jump.
bool steer(const ir::Stage& stage, const Tile& tile) {
  const std::byte* operand = tile.scratch + tile.arguments[1];
  if (stage.kind == Kind::Test) return *operand == std::byte{0};
  ir::Pause& pause = ir::pause_before(tile.scratch);
  std::int64_t& round = pause.rounds[stage.depth];
  std::int64_t& end = pause.ends[stage.depth];
  if (stage.kind == Kind::Enter) {
    std::memcpy(&end, operand, sizeof end);
    round = stage.is_reversed && end > 0 ? end - 1 : 0;
    return end <= 0;
  }
  return stage.is_reversed ? --round >= 0 : ++round < end;
}

}  // namespace

Interpreter::Interpreter(ir::Kernel kernel, ir::Arithmetic arithmetic)
    : kernel_(std::move(kernel)) {
  // The expansions give the same bits as the instructions do, and need no loops of their own.
  arithmetic.has_float16 = false;
  for (const ir::TileProgram& code : kernel_.programs) {
    ensure(code.parallel_axes <= kMostParallelAxes, "a program has few parallel axes");
    Program& program = programs_.emplace_back(Program{code, ir::can_pause(code), {}});
    for (const ir::Stage& stage : code.stages) {
      program.stages.emplace_back();
      ensure(stage.depth < ir::Pause::kMostLoops, "a pause has room for every loop");
      if (stage.steers()) continue;
      program.stages.back() =
          std::make_unique<const interpreter::Stage>(stage, code.parallel_axes, arithmetic);
      memory_bytes_ = std::max(memory_bytes_, program.stages.back()->memory_bytes());
    }
  }
}

Interpreter::~Interpreter() = default;

void Interpreter::run(const std::int64_t* record, std::int64_t group, std::byte* scratch,
                      std::byte* memory) const {
  const Program& program = programs_[record[ir::kProgramWord]];
  std::array<std::int64_t, kMostParallelAxes> indices;  // `locate` sets them.
  const std::span start = std::span(indices).first(program.code.parallel_axes);
  const std::int64_t* words = record + ir::kHeaderWords + start.size();
  const std::int64_t first = group * record[ir::kGroupTilesWord];
  const std::int64_t end =
      std::min(first + record[ir::kGroupTilesWord], record[ir::kTileCountWord]);
  ir::Pause* pause = program.can_pause ? &ir::pause_before(scratch) : nullptr;
  for (std::int64_t number = pause != nullptr ? std::max(first, pause->tile) : first; number < end;
       ++number) {
    Tile tile{.arguments = words,
              .scratch = scratch,
              .group = group,
              .is_first = number == first,
              .start = start,
              .size = locate(record, number, start),
              .rounds = pause != nullptr ? pause->rounds.data() : nullptr};
    if (pause != nullptr) pause->tile = number;
    if (program.code.step_words > 0) {
      if (!run_steps(program, words, tile, memory)) return;
      continue;
    }
    for (std::size_t i = 0; i < program.stages.size(); ++i) {
      program.stages[i]->run(tile, memory);
      tile.arguments += program.code.stages[i].argument_count;
    }
  }
}

bool Interpreter::run_steps(const Program& program, const std::int64_t* steps, Tile& tile,
                            std::byte* memory) {
  ir::Pause* pause = program.can_pause ? &ir::pause_before(tile.scratch) : nullptr;
  std::int64_t position = pause != nullptr ? pause->position : 0;
  std::int64_t budget = pause != nullptr ? pause->steps : std::numeric_limits<std::int64_t>::max();
  for (; budget > 0 && steps[position] != ir::kEndOfSteps; --budget) {
    const ir::Stage& stage = program.code.stages[steps[position]];
    tile.arguments = steps + position + 1;
    if (!stage.steers()) program.stages[steps[position]]->run(tile, memory);
    position += stage.steers() && steer(stage, tile) ? tile.arguments[0] : 1 + stage.argument_count;
  }
  const bool is_over = steps[position] == ir::kEndOfSteps;
  if (pause != nullptr) pause->position = is_over ? 0 : position;
  return is_over;
}

}  // namespace hotfuse::runtime
