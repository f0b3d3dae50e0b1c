// Elements that know how far a right answer may be from them.
//
// A math function and the order of a float sum are the only liberties that the engine has. The
// slack that they give follows an element through every later op, as in interval arithmetic. So any
// graph can be judged, and an element that took no liberty must match in every bit.
#pragma once

#include <cmath>
#include <limits>
#include <span>

#include "ir/op.hpp"

namespace hotfuse::reference {

/// Slacks that are no distance. At 0 every bit must match, a NaN's apart.
constexpr double kAnyZero = std::numeric_limits<double>::denorm_min();  ///< Either 0 or -0.
/// Anything, as after a comparison near a tie, but the same in all the tiers of one target.
constexpr double kUnknown = std::numeric_limits<double>::infinity();
/// Anything at all, as is the sign of a NaN. Test for it with `std::isnan`.
constexpr double kOpen = std::numeric_limits<double>::quiet_NaN();

struct Element {
  Bits bits = 0;
  double slack = 0;  ///< For a dtype that is no float, 0, kUnknown or kOpen.
};

/// An elementwise op other than Select. One of one operand is given it twice.
Element apply(ir::Op op, DType operand, DType result, Element a, Element b);

Element choose(DType dtype, Element condition, Element a, Element b);

/// The reduction of `terms` by Add, Mul, Max or Min, in any order.
Element combine(ir::Op op, DType dtype, std::span<const Element> terms);

/// Sets `result` to the products of each of `rows` with each of `columns`, which have `terms`
/// elements each.
void multiply(DType dtype, std::size_t terms, std::span<const Element> rows,
              std::span<const Element> columns, std::span<Element> result);

}  // namespace hotfuse::reference
