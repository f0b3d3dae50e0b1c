// A step is found by a tree of branches on its stage's number, which needs no table of addresses
// and no call. On a GPU every thread of a block takes the same way, and keeps its own count of
// rounds.
#include "codegen/steps.hpp"

#include <algorithm>
#include <limits>

#include "codegen/stage.hpp"
#include "ir/kernel_pause.hpp"
#include "support/error.hpp"

namespace hotfuse::codegen {
namespace {

using ir::Op;
using Kind = ir::Stage::Kind;

class StepLowering {
 public:
  StepLowering(const Builder& builder, std::span<const ir::Stage> stages, const Tile& tile)
      : b_(builder), stages_(stages), tile_(tile), position_(b_->declare(b_.number(0))) {
    for (const ir::Stage& stage : stages) {
      while (stage.steers() && loops_.size() <= stage.depth) {
        loops_.push_back({b_->declare(b_.number(0)), b_->declare(b_.number(0))});
      }
    }
  }

  /// Takes at most `budget` steps.
  void run(Value steps, Value budget) {
    b_->begin_loop(b_.number(0), budget, b_.number(1));
    here_ = b_->get(position_);
    const Value step = b_->advance(steps, here_, DType::Int64);
    const Value number = b_.word(step, 0);
    b_->leave_loop_if(b_.apply(Op::Equal, {number, b_.number(ir::kEndOfSteps)}));
    tile_.arguments = b_.word_pointer(step, 1);
    for (const Counter& loop : loops_) tile_.rounds.push_back(b_->get(loop.round));
    choose(number, 0, stages_.size());
    b_->barrier();
    b_->end_loop();
  }

  Value run_slice(Value steps) {
    ensure(loops_.size() <= ir::Pause::kMostLoops, "a pause has room for every loop");
    const auto cell = [&](std::size_t offset) { return pause_word(b_, tile_.scratch, offset); };
    std::vector<std::pair<Variable, Value>> kept{{position_, cell(offsetof(ir::Pause, position))}};
    for (std::size_t depth = 0; depth < loops_.size(); ++depth) {
      const std::size_t offset = depth * sizeof(std::int64_t);
      kept.emplace_back(loops_[depth].round, cell(offsetof(ir::Pause, rounds) + offset));
      kept.emplace_back(loops_[depth].end, cell(offsetof(ir::Pause, ends) + offset));
    }
    for (const auto& [variable, pointer] : kept) b_->set(variable, b_.word(pointer, 0));
    run(steps, b_.word(cell(offsetof(ir::Pause, steps)), 0));
    const Value position = b_->get(position_);
    const Value next = b_.word(b_->advance(steps, position, DType::Int64), 0);
    const Value is_over = b_.apply(Op::Equal, {next, b_.number(ir::kEndOfSteps)});
    b_->set(position_, b_.apply(Op::Select, {is_over, b_.number(0), position}));
    for (const auto& [variable, pointer] : kept) b_->store(pointer, b_->get(variable), {});
    return b_.apply(Op::Not, {is_over});
  }

 private:
  struct Counter {
    Variable round;
    Variable end;  ///< Unused by a loop that counts down.
  };

  void choose(Value number, std::size_t first, std::size_t end) const {
    if (end - first == 1) {
      lower(stages_[first]);
      return;
    }
    const std::size_t middle = (first + end) / 2;
    b_->begin_if(b_.apply(Op::Less, {number, b_.number(static_cast<std::int64_t>(middle))}), false);
    choose(number, first, middle);
    b_->begin_else();
    choose(number, middle, end);
    b_->end_if();
  }

  void lower(const ir::Stage& stage) const {
    const Value next = b_.add(here_, b_.number(1 + std::int64_t{stage.argument_count}));
    b_->set(position_, next);
    if (!stage.steers()) {
      lower_stage(b_, stage, tile_);
      return;
    }
    // A branch, which is predicted, where a select would make the next step wait for the value.
    b_->begin_if(steer(stage), false);
    b_->set(position_, b_.add(here_, b_.word(tile_.arguments, 0)));
    b_->end_if();
  }

  /// Returns whether to jump.
  [[nodiscard]] Value steer(const ir::Stage& stage) const {
    const auto operand = [&](DType dtype) {
      return b_->load(b_->advance(tile_.scratch, b_.word(tile_.arguments, 1), DType::UInt8), dtype,
                      {});
    };
    if (stage.kind == Kind::Test) return b_.apply(Op::Not, {operand(DType::Bool)});
    const Counter& loop = loops_[stage.depth];
    const Value zero = b_.number(0);
    if (stage.kind == Kind::Enter) {
      const Value trips = operand(DType::Int64);
      b_->set(loop.round, stage.is_reversed ? b_.subtract(trips, b_.number(1)) : zero);
      b_->set(loop.end, trips);
      return b_.apply(Op::LessEqual, {trips, zero});
    }
    const Value round = b_.add(b_->get(loop.round), b_.number(stage.is_reversed ? -1 : 1));
    b_->set(loop.round, round);
    return stage.is_reversed ? b_.apply(Op::LessEqual, {zero, round})
                             : b_.apply(Op::Less, {round, b_->get(loop.end)});
  }

  const Builder& b_;
  std::span<const ir::Stage> stages_;
  Tile tile_;
  Variable position_;  ///< Of the next step, in words.
  Value here_{};
  std::vector<Counter> loops_;  ///< For each depth.
};

}  // namespace

void lower_steps(const Builder& builder, std::span<const ir::Stage> stages, Value steps,
                 const Tile& tile) {
  StepLowering(builder, stages, tile)
      .run(steps, builder.number(std::numeric_limits<std::int64_t>::max()));
}

Value lower_slice(const Builder& builder, std::span<const ir::Stage> stages, Value steps,
                  const Tile& tile) {
  return StepLowering(builder, stages, tile).run_slice(steps);
}

Value pause_word(const Builder& builder, Value scratch, std::size_t offset) {
  const auto bytes = static_cast<std::int64_t>(offset) - std::int64_t{sizeof(ir::Pause)};
  return builder->advance(scratch, builder.number(bytes), DType::UInt8);
}

}  // namespace hotfuse::codegen
