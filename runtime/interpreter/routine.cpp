#include "runtime/interpreter/routine.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include "runtime/interpreter/chain.hpp"
#include "support/error.hpp"

namespace hotfuse::runtime::interpreter {
namespace {

using ir::Op;

/// The registers of a block are kept to this, to stay in the first-level cache.
constexpr std::size_t kRegisterBytes = 24 << 10;
constexpr std::int64_t kLeastBlock = 128;
constexpr std::int64_t kMostBlock = 1024;

constexpr std::uint32_t kNone = std::numeric_limits<std::uint32_t>::max();

std::uint8_t bytes_of(DType dtype) {
  return static_cast<std::uint8_t>(itemsize(in_register(dtype)));
}

}  // namespace

class RoutineBuilder {
 public:
  RoutineBuilder(const ir::ScalarProgram& program, Routine& routine)
      : program_(program), routine_(routine), numbers_(program.instructions.size(), kNone) {}

  void build() {
    add_constants();
    const std::vector<bool> is_common = find_common();
    const std::vector<bool> is_fixed = find_fixed();
    for (const bool fixed : {true, false}) {
      for (std::size_t i = 0; i < numbers_.size(); ++i) {
        if (is_common[i] && is_fixed[i] == fixed && numbers_[i] == kNone) add_common(i);
      }
      if (fixed) routine_.fixed_steps_ = routine_.steps_.size();
    }
    for (const ir::ValueId result : program_.results) routine_.results_.push_back(number(result));
    // One sink might overwrite the memory in which a later one's value lies.
    for (Step& step : routine_.steps_) {
      step.may_borrow &=
          routine_.stage_ != nullptr && (routine_.stage_->sinks.size() == 1 ||
                                         std::ranges::count(routine_.results_, step.result) == 0);
    }
    const std::span steps = std::span(routine_.steps_);
    routine_.chains_ = find_chains(steps.subspan(routine_.fixed_steps_));
    const std::vector<std::size_t> last_use = find_last_uses();
    place_registers(last_use);
    for (std::size_t i = 0; i < steps.size(); ++i) {
      if (steps[i].chain == 0) continue;
      Chain& chain = routine_.chains_[steps[i].chain - 1];
      link_chain(chain, steps.subspan(i),
                 [&](std::uint32_t value) { return last_use[value] >= i + chain.steps; });
    }
  }

 private:
  [[nodiscard]] std::uint32_t number(ir::ValueId id) const { return numbers_[index(id)]; }

  void add_constants() {
    routine_.constants_.resize(static_cast<std::size_t>(
        std::ranges::count(program_.instructions, Op::Constant, &ir::Instruction::op)));
    routine_.first_values_.push_back({});
    for (std::size_t i = 0; i < numbers_.size(); ++i) {
      const ir::Instruction& instruction = program_.instructions[i];
      if (instruction.op == Op::Input && routine_.stage_ == nullptr) numbers_[i] = Routine::kGiven;
      if (instruction.op != Op::Constant) continue;
      std::byte* chunk = routine_.constants_[values_ - 1].bytes.data();
      const Bits bits = register_bits(instruction.dtype, instruction.immediate);
      loops_.load(in_register(instruction.dtype))(
          chunk, bytes_of(instruction.dtype), reinterpret_cast<const std::byte*>(&bits), 0, kChunk);
      routine_.first_values_.push_back({chunk, 0});
      numbers_[i] = values_++;
    }
  }

  /// Those that are needed outside rare paths.
  [[nodiscard]] std::vector<bool> find_common() const {
    std::vector<bool> is_common(numbers_.size());
    for (const ir::ValueId result : program_.results) is_common[index(result)] = true;
    for (std::size_t i = numbers_.size(); i-- > 0;) {
      const ir::Instruction& instruction = program_.instructions[i];
      for (std::size_t k = 0; k < instruction.used().size() && is_common[i]; ++k) {
        if (instruction.op != Op::Rare || k != 1) is_common[index(instruction.operands[k])] = true;
      }
    }
    return is_common;
  }

  [[nodiscard]] std::vector<bool> find_fixed() const {
    const Tracks* tracks = routine_.tracks_;
    std::vector<bool> is_fixed;
    for (const ir::Instruction& instruction : program_.instructions) {
      bool holds = std::ranges::all_of(instruction.used(),
                                       [&](ir::ValueId id) { return is_fixed[index(id)]; });
      if (instruction.op == Op::Input) {
        holds = tracks != nullptr && tracks->is_fixed(instruction.immediate) &&
                std::ranges::all_of(
                    routine_.stage_->ports[instruction.immediate].guards,
                    [&](std::uint32_t g) { return tracks->is_fixed(tracks->guard(g)); });
      }
      is_fixed.push_back(holds);
    }
    return is_fixed;
  }

  void add_common(std::size_t i) {
    const ir::Instruction& instruction = program_.instructions[i];
    const auto [condition, slow, fast] = instruction.operands;
    if (instruction.op != Op::Rare || number(slow) != kNone) return add(i);

    std::vector<bool> is_wanted(i);
    is_wanted[index(slow)] = true;
    for (std::size_t k = i; k-- > 0;) {
      is_wanted[k] = is_wanted[k] && numbers_[k] == kNone;
      if (!is_wanted[k]) continue;
      for (const ir::ValueId id : program_.instructions[k].used()) is_wanted[index(id)] = true;
    }
    std::vector<Step>& steps = routine_.steps_;
    const std::size_t test = steps.size();
    const std::uint32_t first_rare = values_;
    steps.push_back({.kind = Step::Kind::Rare, .result = values_++});
    for (std::size_t k = 0; k < i; ++k) {
      if (is_wanted[k]) add(k);
    }
    steps[test].number = static_cast<std::uint32_t>(steps.size() - test - 1);
    steps[test].operands = {number(condition), number(slow), number(fast)};
    // The slow value may be a common one under another dtype, which must not be replaced.
    if (number(slow) < first_rare) steps[test].operands[1] = steps[test].result;
    add(i);
    for (std::size_t k = 0; k < i; ++k) {
      if (is_wanted[k]) numbers_[k] = kNone;
    }
  }

  void add(std::size_t i) {
    const ir::Instruction& instruction = program_.instructions[i];
    if (instruction.op == Op::Input) {
      // Its Gather does the loading.
      if (routine_.stage_->ports[instruction.immediate].access.choice) return;
      numbers_[i] = add_port(instruction.immediate, {});
      return;
    }
    if (instruction.op == Op::Gather) {
      numbers_[i] =
          add_port(program_[instruction.operands[0]].immediate, number(instruction.operands[1]));
      return;
    }
    const std::span<const ir::ValueId> used = instruction.used();
    std::array<std::uint32_t, 3> operands{};
    for (std::size_t k = 0; k < 3; ++k) operands[k] = number(used[std::min(k, used.size() - 1)]);
    DType from = program_[used.back()].dtype;
    const DType to = instruction.dtype;
    if (instruction.op == Op::Cast && from == DType::Bool && to != from) {
      operands.fill(add_map(Op::Neg, DType::Int32, DType::Int32, operands, 1));
      from = DType::Int32;
    }
    const bool keeps_bits = instruction.op == Op::Bitcast ||
                            (instruction.op == Op::Cast && bytes_of(from) == bytes_of(to) &&
                             is_float(from) == is_float(to));
    const Op op = instruction.op == Op::Rare ? Op::Select : instruction.op;
    numbers_[i] = keeps_bits ? operands[0] : add_map(op, from, to, operands, used.size());
  }

  std::uint32_t add_map(Op op, DType from, DType to, const std::array<std::uint32_t, 3>& operands,
                        std::size_t arity) {
    const MapLoop map = loops_.map(op, in_register(from), in_register(to));
    ensure(map != nullptr, "the interpreter has a loop for each machine op");
    routine_.steps_.push_back({.bytes = bytes_of(to),
                               .result = values_,
                               .operands = operands,
                               .op = op,
                               .from = in_register(from),
                               .arity = static_cast<std::uint8_t>(arity),
                               .map = map});
    return values_++;
  }

  std::uint32_t add_port(std::size_t number, std::optional<std::uint32_t> row) {
    using Kind = ir::Port::Kind;
    const ir::Port& port = routine_.stage_->ports[number];
    Step step{.kind = Step::Kind::Scalar,
              .may_borrow = port.dtype != DType::Bool,
              .is_bool = port.dtype == DType::Bool,
              .bytes = bytes_of(port.dtype),
              .number = static_cast<std::uint32_t>(number),
              .result = values_,
              .operands = {row.value_or(Routine::kGiven)},
              .load = loops_.load(port.dtype)};
    if (port.kind == Kind::Load) step.kind = row ? Step::Kind::Gather : Step::Kind::Load;
    if (port.kind == Kind::Index) step.kind = Step::Kind::Index;
    if (port.kind == Kind::Inside) step.kind = Step::Kind::Inside;
    routine_.steps_.push_back(step);
    return values_++;
  }

  /// For each value, the last step that reads it.
  [[nodiscard]] std::vector<std::size_t> find_last_uses() const {
    const std::vector<Step>& steps = routine_.steps_;
    std::vector<std::size_t> last_use(values_);
    for (std::size_t i = 0; i < steps.size(); ++i) {
      for (const std::uint32_t operand : steps[i].operands) last_use[operand] = i;
    }
    for (const std::uint32_t result : routine_.results_) last_use[result] = steps.size();
    return last_use;
  }

  /// The table of values comes first, then a chunk for each fixed step, then the registers.
  void place_registers(const std::vector<std::size_t>& last_use) {
    std::vector<Step>& steps = routine_.steps_;
    std::size_t bytes = in_lines(values_ * sizeof(Operand));
    for (Step& step : std::span(steps).first(routine_.fixed_steps_)) {
      step.place = static_cast<std::uint32_t>(std::exchange(bytes, bytes + sizeof(Routine::Chunk)));
    }

    std::vector<std::uint32_t> held(values_, kNone);
    std::vector<std::uint32_t> spare;
    // Each slice of a chain may read an input's first chunk, so none is overwritten before its end.
    std::vector<std::uint32_t> after_chain;
    std::size_t chain_end = 0;
    std::uint32_t chain_first_value = 0;
    std::uint32_t registers = 0;
    std::size_t widest = 1;
    for (std::size_t i = routine_.fixed_steps_; i < steps.size(); ++i) {
      Step& step = steps[i];
      if (i == chain_end) {
        spare.insert(spare.end(), after_chain.begin(), after_chain.end());
        after_chain.clear();
      }
      if (step.chain != 0) {
        chain_end = i + routine_.chains_[step.chain - 1].steps;
        chain_first_value = step.result;
      }
      if (step.kind == Step::Kind::Rare) continue;
      if (spare.empty()) spare.push_back(registers++);
      step.place = held[step.result] = spare.back();
      spare.pop_back();
      widest = std::max<std::size_t>(widest, step.bytes);
      for (const std::uint32_t operand : step.operands) {
        if (last_use[operand] == i && held[operand] != kNone) {
          (i < chain_end && operand < chain_first_value ? after_chain : spare)
              .push_back(std::exchange(held[operand], kNone));
        }
      }
    }
    const auto fitting =
        static_cast<std::int64_t>(kRegisterBytes / (std::max(registers, 1U) * widest));
    routine_.block_ = std::clamp(fitting / kLeastBlock * kLeastBlock, kLeastBlock, kMostBlock);
    // The extra line keeps the registers out of one another's cache sets.
    const std::size_t pitch = (static_cast<std::size_t>(routine_.block_) * widest) + 64;
    for (Step& step : std::span(steps).subspan(routine_.fixed_steps_)) {
      step.place = static_cast<std::uint32_t>(bytes + (step.place * pitch));
    }
    routine_.bytes_ = bytes + (registers * pitch);
  }

  const ir::ScalarProgram& program_;
  Routine& routine_;
  const Loops& loops_ = loops();
  std::vector<std::uint32_t> numbers_;  ///< For each instruction, that of its value.
  std::uint32_t values_ = 1;
};

Routine::Routine(const ir::ScalarProgram& program, const ir::Stage* stage, const Tracks* tracks)
    : stage_(stage), tracks_(tracks) {
  RoutineBuilder(program, *this).build();
}

}  // namespace hotfuse::runtime::interpreter
