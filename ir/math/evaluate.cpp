#include "ir/math/evaluate.hpp"

#include <algorithm>
#include <array>

#include "ir/math/expand.hpp"
#include "ir/math/machine_op.hpp"
#include "support/error.hpp"

namespace hotfuse::ir {
namespace {

/// Whether `compute` gives the op table's answer for all operands. Its casts saturate and round
/// once, so they do.
bool needs_no_expansion(Op op, DType operand, DType result) {
  if (op == Op::Cast || op == Op::Bitcast || op == Op::Select) return true;
  return op != Op::ShiftLeft && op != Op::ShiftRight && math::is_machine_op(op, operand, result);
}

}  // namespace

std::vector<Bits> evaluate(const ScalarProgram& program, std::span<const Bits> inputs) {
  const math::DefaultFloatMode mode;
  std::vector<Bits> values;
  values.reserve(program.instructions.size());
  for (const Instruction& instruction : program.instructions) {
    if (instruction.op == Op::Constant) {
      values.push_back(instruction.immediate);
    } else if (instruction.op == Op::Input) {
      ensure(instruction.immediate < inputs.size(), "each input of a scalar program has a value");
      values.push_back(inputs[instruction.immediate]);
    } else {
      const auto [a, b, c] = instruction.operands;
      values.push_back(math::compute(instruction.op, program[instruction.used().back()].dtype,
                                     {values[index(a)], values[index(b)], values[index(c)]},
                                     instruction.dtype));
    }
  }
  std::vector<Bits> results;
  results.reserve(program.results.size());
  for (const ValueId result : program.results) results.push_back(values[index(result)]);
  return results;
}

Bits fold(Op op, DType operand, std::span<const Bits> operands, DType result) {
  ensure(is_elementwise(op) && std::ssize(operands) == info(op).arity,
         "a folded op is elementwise, with its op's arity");
  if (op == Op::Cast && operand == result) return operands[0];
  if (needs_no_expansion(op, operand, result)) {
    const math::DefaultFloatMode mode;
    std::array<Bits, 3> padded{};
    std::ranges::copy(operands, padded.begin());
    return math::compute(op, operand, padded, result);
  }
  ScalarBuilder builder;
  std::vector<ValueId> inputs;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    inputs.push_back(builder.input(op == Op::Rare && i == 0 ? DType::Bool : operand, i));
  }
  const std::array results{builder.apply(op, inputs, result)};
  return evaluate(expand(builder.finish(results), Arithmetic{}), operands).front();
}

}  // namespace hotfuse::ir
