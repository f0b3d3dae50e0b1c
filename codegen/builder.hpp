// Shorthand over an Emitter: index arithmetic, and scalar programs as straight-line code.
#pragma once

#include <initializer_list>
#include <vector>

#include "codegen/emitter.hpp"
#include "ir/machine.hpp"
#include "ir/math/expand.hpp"

namespace hotfuse::codegen {

class Builder {
 public:
  Builder(Emitter& emitter, const ir::Machine& machine, const ir::Arithmetic& arithmetic)
      : emitter_(emitter), machine_(machine), arithmetic_(arithmetic) {}

  Emitter* operator->() const { return &emitter_; }
  [[nodiscard]] const ir::Machine& machine() const { return machine_; }
  [[nodiscard]] const ir::Arithmetic& arithmetic() const { return arithmetic_; }

  /// An int64.
  Value number(std::int64_t value) const;
  /// A machine op whose result's dtype follows from its operands.
  Value apply(ir::Op op, std::initializer_list<Value> operands) const;
  /// A machine op whose result's dtype is stated.
  Value convert(ir::Op op, Value value, DType dtype) const;

  Value add(Value a, Value b) const { return apply(ir::Op::Add, {a, b}); }
  Value subtract(Value a, Value b) const { return apply(ir::Op::Sub, {a, b}); }
  Value multiply(Value a, Value b) const { return apply(ir::Op::Mul, {a, b}); }
  Value min(Value a, Value b) const { return apply(ir::Op::Min, {a, b}); }

  /// Any elementwise op without a rare path, by way of its expansion. `result` is for a Cast.
  Value compute(ir::Op op, std::initializer_list<Value> operands,
                std::optional<DType> result = {}) const;

  /// The same, for operands of these dtypes, which may be halves.
  Value compute(ir::Op op, std::span<const Value> operands, std::span<const DType> dtypes,
                std::optional<DType> result = {}) const;
  /// Whether 0 <= index < extent, for int64 values.
  Value is_within(Value index, Value extent) const;

  /// The int64 word at this position of a record.
  Value word(Value record, std::int64_t position) const;
  /// The address, as an int64, that a record holds at this position.
  Value address(Value record, std::int64_t position) const;
  Value word_pointer(Value record, std::int64_t position) const;

 private:
  Emitter& emitter_;
  ir::Machine machine_;
  ir::Arithmetic arithmetic_;
};

}  // namespace hotfuse::codegen
