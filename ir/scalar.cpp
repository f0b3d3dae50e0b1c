#include "ir/scalar.hpp"

#include <algorithm>

#include "support/error.hpp"
#include "support/hash.hpp"

namespace hotfuse::ir {

std::size_t ScalarBuilder::Hash::operator()(const Instruction& instruction) const {
  const Bits seed = (instruction.immediate * kOpCount * kDTypeCount) +
                    (static_cast<Bits>(instruction.op) * kDTypeCount) +
                    static_cast<Bits>(instruction.dtype);
  return hash_bytes(std::as_bytes(std::span(instruction.operands)), seed);
}

ValueId ScalarBuilder::intern(const Instruction& instruction) {
  // Most programs are this short, and a search of them costs less than a table's allocations.
  constexpr std::size_t kSearched = 16;
  const std::span searched =
      std::span(instructions_).first(std::min(instructions_.size(), kSearched));
  if (const auto found = std::ranges::find(searched, instruction); found != searched.end()) {
    return static_cast<ValueId>(found - searched.begin());
  }
  const auto next = static_cast<ValueId>(instructions_.size());
  if (instructions_.size() < kSearched) {
    instructions_.reserve(kSearched);
    instructions_.push_back(instruction);
    return next;
  }
  const auto [entry, is_new] = ids_.try_emplace(instruction, next);
  if (is_new) instructions_.push_back(instruction);
  return entry->second;
}

ValueId ScalarBuilder::input(DType dtype, std::size_t number) {
  return intern({.op = Op::Input, .dtype = dtype, .immediate = number});
}

ValueId ScalarBuilder::constant(DType dtype, Bits bits) {
  return intern({.op = Op::Constant, .dtype = dtype, .immediate = bits});
}

ValueId ScalarBuilder::apply(Op op, std::span<const ValueId> operands, std::optional<DType> dtype) {
  const OpInfo& row = info(op);
  ensure(is_elementwise(op) && std::ssize(operands) == row.arity,
         "a scalar instruction is elementwise, with its op's arity");
  const DType operand = (*this)[operands.back()].dtype;
  const bool selects = op == Op::Select || op == Op::Rare;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    ensure((*this)[operands[i]].dtype == (selects && i == 0 ? DType::Bool : operand) &&
               accepts(op, operand),
           "a scalar instruction's operands have the dtypes that its op takes");
  }
  Instruction instruction{.op = op, .dtype = row.yields == Yields::Bool ? DType::Bool : operand};
  if (row.yields == Yields::Stated) {
    instruction.dtype = dtype.value_or(operand);
    if (instruction.dtype == operand) return operands[0];
  }
  std::ranges::copy(operands, instruction.operands.begin());
  return intern(instruction);
}

ValueId ScalarBuilder::gather(ValueId first_row, ValueId at) {
  return intern({.op = Op::Gather, .dtype = (*this)[first_row].dtype, .operands = {first_row, at}});
}

std::vector<ValueId> ScalarBuilder::append(const ScalarProgram& program,
                                           std::span<const ValueId> inputs) {
  std::vector<ValueId> renamed;
  renamed.reserve(program.instructions.size());
  for (Instruction instruction : program.instructions) {
    for (std::size_t k = 0; k < instruction.used().size(); ++k) {
      instruction.operands.at(k) = renamed[index(instruction.operands.at(k))];
    }
    renamed.push_back(instruction.op == Op::Input ? inputs[instruction.immediate]
                                                  : intern(instruction));
  }
  std::vector<ValueId> results;
  results.reserve(program.results.size());
  for (const ValueId result : program.results) results.push_back(renamed[index(result)]);
  return results;
}

ScalarProgram ScalarBuilder::finish(std::span<const ValueId> results) const {
  std::vector<bool> live(instructions_.size());
  for (const ValueId result : results) live[index(result)] = true;
  for (std::size_t i = instructions_.size(); i-- > 0;) {
    if (!live[i]) continue;
    for (const ValueId operand : instructions_[i].used()) live[index(operand)] = true;
  }
  ScalarProgram program;
  program.instructions.reserve(
      static_cast<std::size_t>(std::count(live.begin(), live.end(), true)));
  std::vector<ValueId> renamed(instructions_.size());
  for (std::size_t i = 0; i < instructions_.size(); ++i) {
    if (!live[i]) continue;
    Instruction instruction = instructions_[i];
    for (std::size_t k = 0; k < instruction.used().size(); ++k) {
      instruction.operands.at(k) = renamed[index(instruction.operands.at(k))];
    }
    renamed[i] = static_cast<ValueId>(program.instructions.size());
    program.instructions.push_back(instruction);
  }
  for (const ValueId result : results) program.results.push_back(renamed[index(result)]);
  return program;
}

}  // namespace hotfuse::ir
