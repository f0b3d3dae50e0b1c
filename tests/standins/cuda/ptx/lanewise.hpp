// Turns a lambda on one thread's values into a step for a whole warp.
#pragma once

#include <cstring>
#include <type_traits>
#include <utility>

#include "standins/cuda/ptx/builder.hpp"

namespace standin::ptx {

template <class Function, class Signature = decltype(&Function::operator())>
struct Lanewise;

template <class Function, class Result, class... Arguments>
struct Lanewise<Function, Result (Function::*)(Arguments...) const> {
  static_assert(((sizeof(Arguments) >= 4) && ...));
  static constexpr bool kIsPredicate = std::is_same_v<Result, bool>;
  using Lane = std::conditional_t<kIsPredicate, int32_t, Result>;
  static_assert(sizeof(Lane) >= 4);

  template <size_t... kIndex>
  static void run(Row* result, const Row* a, const Row* b, const Row* c) {
    const Row* const operands[] = {a, b, c};
    Lane lanes[kLanes];
    for (unsigned lane = 0; lane < kLanes; ++lane) {
      const Lane value = Function{}(reinterpret_cast<const Arguments*>(operands[kIndex])[lane]...);
      if constexpr (kIsPredicate) {
        lanes[lane] = -value;
      } else {
        lanes[lane] = value;
      }
    }
    std::memcpy(static_cast<void*>(result), lanes, sizeof lanes);
  }

  template <size_t... kIndex>
  static LaneFunction function(std::index_sequence<kIndex...> /*indices*/) {
    return run<kIndex...>;
  }
};

/// The lambda's parameters say how each register is read. A bool result is a predicate.
template <class Function, class... Registers>
Register each(Builder& builder, Function /*function*/, Registers... operands) {
  using Step = Lanewise<Function>;
  return builder.compute(Step::function(std::index_sequence_for<Registers...>{}),
                         8 * sizeof(typename Step::Lane), operands...);
}

}  // namespace standin::ptx
