#include "ir/math/value.hpp"

#include <array>

#include "ir/math/machine_op.hpp"

namespace hotfuse::ir::math {

std::optional<Bits> Value::known() const {
  const Instruction instruction = context_->builder[id_];
  return instruction.op == Op::Constant ? std::optional(instruction.immediate) : std::nullopt;
}

Value emit(Op op, std::initializer_list<Value> operands, std::optional<DType> dtype) {
  const std::span<const Value> values(operands.begin(), operands.size());
  Context& context = values[0].context();
  ScalarBuilder& builder = context.builder;
  std::array<ValueId, 3> ids{};
  std::array<Bits, 3> bits{};
  std::size_t constants = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    ids.at(i) = values[i].id();
    if (const std::optional<Bits> known = values[i].known()) {
      bits.at(i) = *known;
      ++constants;
    }
  }
  if ((op == Op::Select || op == Op::Rare) && values[0].known()) {
    return values[bits[0] != 0 ? 1 : 2];
  }
  if ((op == Op::And || op == Op::Or) && constants == 1 && values[0].dtype() == DType::Bool) {
    const std::size_t constant = values[0].known() ? 0 : 1;
    const bool decides = (bits.at(constant) != 0) == (op == Op::Or);
    return values[decides ? constant : 1 - constant];
  }
  const ValueId id = builder.apply(op, std::span(ids).first(values.size()), dtype);
  if (constants < values.size()) return {context, id};
  const DType result = builder[id].dtype;
  return {context, builder.constant(result, compute(op, values.back().dtype(), bits, result))};
}

}  // namespace hotfuse::ir::math
