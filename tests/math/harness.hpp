// Runs one op through expand and evaluate, on a chosen kind of target.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "../support/full_run.hpp"
#include "ir/math/evaluate.hpp"
#include "ir/math/expand.hpp"

namespace hotfuse::ir {

constexpr Arithmetic kBaseline{.has_fma = false, .has_rounding = false, .has_float16 = false};
constexpr std::array kTargets{Arithmetic{}, kBaseline};

using harness::is_full_run;

inline std::vector<DType> all_dtypes() {
  std::vector<DType> dtypes;
  for (int i = 0; i < kDTypeCount; ++i) dtypes.push_back(static_cast<DType>(i));
  return dtypes;
}

inline ScalarProgram one_op(Op op, DType dtype, std::optional<DType> result = {}) {
  ScalarBuilder builder;
  std::vector<ValueId> inputs;
  for (int i = 0; i < info(op).arity; ++i) {
    const bool is_condition = i == 0 && (op == Op::Select || op == Op::Rare);
    inputs.push_back(builder.input(is_condition ? DType::Bool : dtype, inputs.size()));
  }
  return builder.finish(std::array{builder.apply(op, inputs, result)});
}

class Expanded {
 public:
  Expanded(const ScalarProgram& program, const Arithmetic& target)
      : program_(expand(program, target)) {}

  Bits operator()(Bits a, Bits b = 0, Bits c = 0) const {
    return evaluate(program_, std::array{a, b, c}).front();
  }

 private:
  ScalarProgram program_;
};

}  // namespace hotfuse::ir
