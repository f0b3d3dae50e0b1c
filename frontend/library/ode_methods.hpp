// One step of each adaptive method. The step size is ode.cpp's business.
#pragma once

#include "hotfuse/ode.hpp"

namespace hotfuse::ode {

/// A state and the field there.
struct Point {
  Array y;
  Array slope;
};

struct Step {
  Point end;
  /// At the fraction s of the step, the state is (1 - s) y0 + s y1 + s (1 - s) bend(s). These are
  /// the coefficients of that polynomial, the highest first.
  std::vector<Array> bend;
  Array error;
};

struct Method {
  const char* name;
  /// A step of size 0 is allowed, and evaluates the field at `start` alone.
  Step (*step)(const Field& field, const Array& t, const Point& start, const Array& h);
  std::size_t bend_terms;
  int error_order;  ///< The power of the step size in `Step::error`.
};

extern const Method kTsit5;
extern const Method kRodas4;

}  // namespace hotfuse::ode
