// Walks a program and expands each instruction. The expansions are in functions.hpp.
#include "ir/math/expand.hpp"

#include <array>
#include <vector>

#include "ir/math/cast.hpp"
#include "ir/math/functions.hpp"
#include "ir/math/machine_op.hpp"

namespace hotfuse::ir {
namespace math {
namespace {

class Expander {
 public:
  Expander(const ScalarProgram& program, const Arithmetic& arithmetic)
      : program_(program), context_{.arithmetic = arithmetic}, uses_(program.instructions.size()) {
    for (const Instruction& instruction : program.instructions) {
      for (const ValueId operand : instruction.used()) ++uses_[index(operand)];
    }
    for (const ValueId result : program.results) ++uses_[index(result)];
  }

  ScalarProgram run() {
    elements_.reserve(program_.instructions.size());
    for (const Instruction& instruction : program_.instructions) {
      elements_.push_back(expand_instruction(instruction));
    }
    std::vector<ValueId> results;
    results.reserve(program_.results.size());
    for (const ValueId result : program_.results) results.push_back(stored(result).id());
    return context_.builder.finish(results);
  }

 private:
  [[nodiscard]] Value stored(ValueId id) const { return elements_[index(id)].stored; }
  [[nodiscard]] Value number(ValueId id) const { return elements_[index(id)].number; }

  Element expand_instruction(const Instruction& instruction) {
    const auto [op, dtype, operands, immediate] = instruction;
    const auto [a, b, c] = operands;
    const DType storage = carrier(dtype);
    switch (op) {
      case Op::Input:
        return from_stored({context_, context_.builder.input(storage, immediate)}, dtype);
      case Op::Constant:
        return from_stored({context_, context_.builder.constant(storage, immediate)}, dtype);
      case Op::Gather:
        return from_stored({context_, context_.builder.gather(stored(a).id(), stored(b).id())},
                           dtype);
      case Op::Bitcast:
        return from_stored(bitcast(stored(a), storage), dtype);
      case Op::Cast:
        return cast(number(a), dtype);
      case Op::Select:
      case Op::Rare:
        return {emit(op, {number(a), stored(b), stored(c)}),
                emit(op, {number(a), number(b), number(c)})};
      default:
        break;
    }
    const Value result = expand_arithmetic(instruction);
    if (is_half(dtype)) {
      // Sign operations need no rounding, and keep the other bits even of a NaN.
      if (op == Op::Neg) return {stored(a) ^ 0x8000, result};
      if (op == Op::Abs) return {stored(a) & 0x7fff, result};
      if (op == Op::CopySign) return {(stored(a) & 0x7fff) | (stored(b) & 0x8000), result};
    }
    return cast(result, dtype);
  }

  [[nodiscard]] Value expand_arithmetic(const Instruction& instruction) const {
    const Op op = instruction.op;
    const auto [a, b, c] = instruction.operands;
    const Value last = number(instruction.used().back());
    for (const auto family : kFamilies) {
      if (const std::optional<Value> expanded = family(op, number(a), last)) return *expanded;
    }
    if (op == Op::Fma) return mul_add(number(a), number(b), number(c));
    if (info(op).arity == 1) return emit(op, {number(a)});
    if (op == Op::Add || op == Op::Sub) {
      const auto with_sign = [op](Value x) { return op == Op::Sub ? -x : x; };
      if (const Instruction* product = contractible(a)) {
        const auto& factors = product->operands;
        return mul_add(number(factors[0]), number(factors[1]), with_sign(number(b)));
      }
      if (const Instruction* product = contractible(b)) {
        const auto& factors = product->operands;
        return mul_add(with_sign(number(factors[0])), number(factors[1]), number(a));
      }
    }
    return emit(op, {number(a), number(b)});
  }

  /// The multiplication at `id`, if its user may absorb it. One with other users stays, so that
  /// they all see one value, and x*y - x*y is still 0.
  [[nodiscard]] const Instruction* contractible(ValueId id) const {
    const Instruction& instruction = program_[id];
    const bool allowed = context_.arithmetic.fast_math && context_.arithmetic.has_fma;
    const bool is_product = instruction.op == Op::Mul && is_float(instruction.dtype);
    return allowed && is_product && uses_[index(id)] == 1 ? &instruction : nullptr;
  }

  const ScalarProgram& program_;
  Context context_;
  std::vector<std::uint32_t> uses_;
  std::vector<Element> elements_;
};

}  // namespace
}  // namespace math

ScalarProgram expand(const ScalarProgram& program, const Arithmetic& arithmetic) {
  const math::DefaultFloatMode mode;
  return math::Expander(program, arithmetic).run();
}

}  // namespace hotfuse::ir
