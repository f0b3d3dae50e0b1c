// Takes the nearest multiple of pi/2 out of an angle of any size.
#pragma once

#include "ir/math/value.hpp"

namespace hotfuse::ir::math {

/// quadrant * pi/2 + rest, modulo 2 pi.
struct Angle {
  Value quadrant;  ///< An unsigned integer of the float's width. Only its two low bits count.
  Value rest;      ///< Within about pi/4 of 0, and NaN for an angle that is not finite.
};

/// `x` is not negative.
Angle reduce_angle(Value x);

}  // namespace hotfuse::ir::math
