// From a launch's entry point down to tiles. A CPU thread is given a record and a range of its
// groups. A GPU block finds its record in the table, and does one group.
#include "codegen/lower.hpp"

#include <algorithm>
#include <bit>

#include "codegen/stage.hpp"
#include "codegen/steps.hpp"
#include "ir/graph.hpp"
#include "ir/kernel_pause.hpp"

namespace hotfuse::codegen {
namespace {

using ir::Op;

/// Groups [first, end) of one record.
struct Share {
  Value record;
  Value first;
  Value end;
};

/// Unsigned division is the cheaper one, and these are never negative.
Value divide(const Builder& b, Op op, Value x, Value y) {
  const Value result = b.apply(
      op, {b.convert(Op::Bitcast, x, DType::UInt64), b.convert(Op::Bitcast, y, DType::UInt64)});
  return b.convert(Op::Bitcast, result, DType::Int64);
}

/// A binary search for the last record whose first group is not past the block.
Share find_share(const Builder& b, const Entry& entry, std::size_t record_words) {
  const auto record_at = [&](Value number) {
    const Value words = b.multiply(number, b.number(static_cast<std::int64_t>(record_words)));
    return b->advance(entry.records, words, DType::Int64);
  };
  const Variable low = b->declare(b.number(0));
  const Variable high = b->declare(entry.bound);
  const Value steps =
      b.min(b.subtract(entry.bound, b.number(1)), b.number(std::bit_width(ir::kMaxNodes)));
  b->begin_loop(b.number(0), steps, b.number(1));
  const Value from = b->get(low);
  const Value to = b->get(high);
  const Value middle = b.apply(Op::ShiftRight, {b.add(from, to), b.number(1)});
  b->begin_if(b.apply(Op::Less, {from, middle}), false);
  const Value is_past =
      b.apply(Op::Less, {entry.first, b.word(record_at(middle), ir::kFirstGroupWord)});
  b->set(low, b.apply(Op::Select, {is_past, from, middle}));
  b->set(high, b.apply(Op::Select, {is_past, middle, to}));
  b->end_if();
  b->end_loop();
  const Value record = record_at(b->get(low));
  const Value group = b.subtract(entry.first, b.word(record, ir::kFirstGroupWord));
  return {record, group, b.add(group, b.number(1))};
}

/// Sets where the tile with this number begins, and its size.
void locate_tile(const Builder& b, const ir::TileProgram& program, Value number, Tile& tile) {
  const Value record = tile.record;
  const std::int64_t tiled = program.parallel_axes - 1;
  const Value size = b.word(record, ir::kTileSizeWord);
  const Value extent = b.word(record, ir::kHeaderWords + tiled);
  tile.start.resize(program.parallel_axes);
  for (std::int64_t axis = tiled; axis > 0; --axis) {
    const Value count =
        axis == tiled ? divide(b, Op::TruncDiv, b.add(extent, b.subtract(size, b.number(1))), size)
                      : b.word(record, ir::kHeaderWords + axis);
    tile.start[static_cast<std::size_t>(axis)] = divide(b, Op::TruncRemainder, number, count);
    number = divide(b, Op::TruncDiv, number, count);
  }
  tile.start[0] = number;
  tile.start.back() = b.multiply(tile.start.back(), size);
  tile.size = b.min(size, b.subtract(extent, tile.start.back()));
}

/// `record`, moved by a zero that depends on the tile's number. Otherwise GPU compilers lift every
/// stage's arguments out of the loop over tiles, which mostly runs once, and then spill them.
Value read_afresh(const Builder& b, Value record, Value number) {
  return b->advance(record, b.apply(Op::ShiftRight, {number, b.number(63)}), DType::Int64);
}

void lower_program(const Builder& b, const ir::TileProgram& program, const Share& share,
                   const Entry& entry) {
  const Value one = b.number(1);
  const bool is_gpu = b.machine().is_gpu();
  Tile tile{.scratch = entry.scratch,
            .thread = entry.thread,
            .group = is_gpu ? share.first : b->begin_loop(share.first, share.end, one)};
  const Value per_group = b.word(share.record, ir::kGroupTilesWord);
  const Value first = b.multiply(tile.group, per_group);
  const Value end = b.min(b.add(first, per_group), b.word(share.record, ir::kTileCountWord));
  const bool can_pause = !is_gpu && ir::can_pause(program);
  const auto paused_tile = [&] { return pause_word(b, entry.scratch, offsetof(ir::Pause, tile)); };
  const Value number = b->begin_loop(
      can_pause ? b.apply(Op::Max, {first, b.word(paused_tile(), 0)}) : first, end, one);
  tile.is_first = b.apply(Op::Equal, {number, first});
  const Value record = is_gpu ? read_afresh(b, share.record, number) : share.record;
  tile.record = record;
  locate_tile(b, program, number, tile);

  std::int64_t position = ir::kHeaderWords + program.parallel_axes;
  if (can_pause) {
    b->store(paused_tile(), number, {});
    b->leave_loop_if(lower_slice(b, program.stages, b.word_pointer(record, position), tile));
  } else if (program.step_words > 0) {
    lower_steps(b, program.stages, b.word_pointer(record, position), tile);
  } else {
    if (!is_gpu) tile.stages = program.stages;
    for (const ir::Stage& stage : program.stages) {
      tile.arguments = b.word_pointer(record, position);
      lower_stage(b, stage, tile);
      // With one stage, tiles share nothing that a barrier could protect.
      if (program.stages.size() > 1) b->barrier();
      position += stage.argument_count;
    }
  }
  b->end_loop();
  if (!is_gpu) b->end_loop();
}

bool has_product(const ir::TileProgram& program) {
  return std::ranges::any_of(program.stages, &ir::Stage::contracts);
}

}  // namespace

void lower(const ir::Kernel& kernel, const ir::Machine& machine, const ir::Arithmetic& arithmetic,
           Emitter& emitter) {
  const Builder b(emitter, machine, arithmetic);
  const Entry entry = b->begin(ir::kernel_name(kernel));
  // The copies of a math function alternate, to hide its latency, and a scheduler that is short of
  // registers would put them one after another. A product does need its registers.
  if (std::ranges::none_of(kernel.programs, has_product)) b->keep_order();
  const Share share = machine.is_gpu() ? find_share(b, entry, kernel.record_words())
                                       : Share{entry.records, entry.first, entry.bound};
  if (kernel.programs.size() == 1) {
    lower_program(b, kernel.programs[0], share, entry);
    return;
  }
  const Value chosen = b.word(share.record, ir::kProgramWord);
  for (std::size_t i = 0; i < kernel.programs.size(); ++i) {
    b->begin_if(b.apply(Op::Equal, {chosen, b.number(static_cast<std::int64_t>(i))}), false);
    lower_program(b, kernel.programs[i], share, entry);
    b->end_if();
  }
}

}  // namespace hotfuse::codegen
