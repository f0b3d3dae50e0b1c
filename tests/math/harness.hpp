// Runs one op through expand and evaluate, on a chosen kind of target.
#pragma once

#include <array>
#include <cstdlib>
#include <optional>
#include <string_view>
#include <vector>

#include "ir/math/evaluate.hpp"
#include "ir/math/expand.hpp"

namespace hotfuse::ir {

constexpr Arithmetic kBaseline{.has_fma = false, .has_rounding = false, .has_float16 = false};
constexpr std::array kTargets{Arithmetic{}, kBaseline};

inline bool is_full_run() {
  const char* value = std::getenv("HOTFUSE_TEST_FULL");
  return value != nullptr && std::string_view(value) == "1";
}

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
