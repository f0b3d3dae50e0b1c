// One machine op (see expand.hpp), computed on the host.
#pragma once

#include <array>
#include <cfenv>

#include "ir/op.hpp"

namespace hotfuse::ir::math {

/// Holds the default floating-point mode, whatever the host has set, and then restores the host's.
class DefaultFloatMode {
 public:
  DefaultFloatMode();
  ~DefaultFloatMode();
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;

 private:
  std::fenv_t saved_{};
};

/// Whether `op` is a machine op of `Arithmetic{}`. `operand` is the dtype of the last operand.
/// Some machine ops, such as shifts, take fewer values than the op table allows.
bool is_machine_op(Op op, DType operand, DType result);

/// Operands that the machine op does not take give some value of the result's dtype, since the
/// unselected side of a Select may hold anything. Call it under a DefaultFloatMode.
Bits compute(Op op, DType operand, const std::array<Bits, 3>& operands, DType result);

}  // namespace hotfuse::ir::math
