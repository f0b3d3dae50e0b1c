// Scalar programs: what a stage computes at one point of its domain. A program is a pure function
// from its inputs to its results, as a list of instructions, each after its operands.
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "ir/op.hpp"

namespace hotfuse::ir {

enum class ValueId : std::uint32_t {};
constexpr std::size_t index(ValueId id) { return static_cast<std::size_t>(id); }

/// An elementwise op, a Gather, an Input or a Constant.
struct Instruction {
  Op op = Op::Constant;
  DType dtype = DType::Bool;
  std::array<ValueId, 3> operands{};  ///< As many as the op's arity, and then zeros.
  Bits immediate = 0;                 ///< An Input's number, or a Constant's bits.

  bool operator==(const Instruction&) const = default;
  [[nodiscard]] std::span<const ValueId> used() const {
    return {operands.data(), static_cast<std::size_t>(info(op).arity)};
  }
};

struct ScalarProgram {
  std::vector<Instruction> instructions;
  std::vector<ValueId> results;

  bool operator==(const ScalarProgram&) const = default;
  const Instruction& operator[](ValueId id) const { return instructions[index(id)]; }
};

/// The program whose one result is its one input.
inline ScalarProgram copying_program(DType dtype) {
  return {{{.op = Op::Input, .dtype = dtype}}, {ValueId{}}};
}

/// Builds a program with no two equal instructions.
class ScalarBuilder {
 public:
  ValueId input(DType dtype, std::size_t number);
  ValueId constant(DType dtype, Bits bits);

  /// `dtype` is for the ops that state theirs. A cast to the operand's own dtype adds nothing.
  ValueId apply(Op op, std::span<const ValueId> operands, std::optional<DType> dtype = {});
  ValueId apply(Op op, std::initializer_list<ValueId> operands, std::optional<DType> dtype = {}) {
    return apply(op, std::span(operands.begin(), operands.size()), dtype);
  }

  /// The element that is `at` rows on from an input which stands for an array's row 0.
  ValueId gather(ValueId first_row, ValueId at);

  /// Adds the instructions of `program`, with these values for its inputs, and returns its results.
  std::vector<ValueId> append(const ScalarProgram& program, std::span<const ValueId> inputs);

  Instruction operator[](ValueId id) const { return instructions_[index(id)]; }

  /// The instructions that `results` need, in their order.
  [[nodiscard]] ScalarProgram finish(std::span<const ValueId> results) const;

 private:
  struct Hash {
    std::size_t operator()(const Instruction& instruction) const;
  };

  ValueId intern(const Instruction& instruction);

  std::vector<Instruction> instructions_;
  std::unordered_map<Instruction, ValueId, Hash> ids_;
};

}  // namespace hotfuse::ir
