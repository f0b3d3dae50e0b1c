#include "codegen/builder.hpp"

#include <array>

#include "support/error.hpp"

namespace hotfuse::codegen {

Value Builder::number(std::int64_t value) const {
  return emitter_.constant(DType::Int64, static_cast<Bits>(value));
}

Value Builder::apply(ir::Op op, std::initializer_list<Value> operands) const {
  const DType dtype = ir::info(op).yields == ir::Yields::Bool
                          ? DType::Bool
                          : emitter_.dtype(*std::prev(operands.end()));
  return emitter_.apply(op, dtype, {operands.begin(), operands.size()});
}

Value Builder::convert(ir::Op op, Value value, DType dtype) const {
  return emitter_.dtype(value) == dtype ? value : emitter_.apply(op, dtype, std::array{value});
}

Value Builder::compute(ir::Op op, std::initializer_list<Value> operands,
                       std::optional<DType> result) const {
  std::vector<DType> dtypes;
  for (const Value operand : operands) dtypes.push_back(emitter_.dtype(operand));
  return compute(op, std::span(operands), dtypes, result);
}

Value Builder::is_within(Value index, Value extent) const {
  // As unsigned, a negative index is past the extent too.
  return apply(ir::Op::Less, {convert(ir::Op::Bitcast, index, DType::UInt64),
                              convert(ir::Op::Bitcast, extent, DType::UInt64)});
}

Value Builder::compute(ir::Op op, std::span<const Value> operands, std::span<const DType> dtypes,
                       std::optional<DType> result) const {
  ir::ScalarBuilder scalar;
  std::vector<ir::ValueId> inputs;
  for (const DType dtype : dtypes) inputs.push_back(scalar.input(dtype, inputs.size()));
  const ir::ScalarProgram program =
      ir::expand(scalar.finish(std::array{scalar.apply(op, inputs, result)}), arithmetic_);

  std::vector<Value> values;
  std::vector<Value> used;
  for (const ir::Instruction& instruction : program.instructions) {
    used.clear();
    for (const ir::ValueId operand : instruction.used()) used.push_back(values[index(operand)]);
    if (instruction.op == ir::Op::Input) {
      values.push_back(operands[instruction.immediate]);
    } else if (instruction.op == ir::Op::Constant) {
      values.push_back(emitter_.constant(instruction.dtype, instruction.immediate));
    } else {
      ensure(instruction.op != ir::Op::Rare, "what the lowering computes has no rare path");
      values.push_back(emitter_.apply(instruction.op, instruction.dtype, used));
    }
  }
  return values[index(program.results[0])];
}

Value Builder::word_pointer(Value record, std::int64_t position) const {
  return emitter_.advance(record, number(position), DType::Int64);
}

Value Builder::address(Value record, std::int64_t position) const {
  const Value first = word(record, position);
  return machine_.is_gpu() ? add(first, emitter_.slot(word(record, position + 1))) : first;
}

Value Builder::word(Value record, std::int64_t position) const {
  return emitter_.load(word_pointer(record, position), DType::Int64, {});
}

}  // namespace hotfuse::codegen
