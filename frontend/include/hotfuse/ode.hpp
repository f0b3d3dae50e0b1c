// Solvers for y' = field(t, y). They are loops inside the graph, so they can be jitted,
// differentiated in both modes, and mapped with vmap, where each trajectory takes its own steps.
//
// `y0` is a float32 or float64 array of any shape. `saveat` is a vector of the times to report,
// rising or falling, and its first is the time of `y0`.
#pragma once

#include <functional>

#include "hotfuse/array.hpp"

namespace hotfuse::ode {

/// From a 0-d time and a state to the state's rate of change. It captures its parameters.
using Field = std::function<Array(const Array& t, const Array& y)>;

/// The values of `Solution::status`.
enum Status : std::uint8_t {
  kSuccess,
  kStepLimit,     ///< `max_steps` were not enough.
  kStepTooSmall,  ///< The tolerances asked for a step that the time's dtype cannot tell from 0.
  kNotFinite,     ///< The state or the field is NaN or infinite.
  kBadArgument,   ///< Times out of order or not finite, or a setting out of its range.
};

struct Solution {
  Array ys;      ///< A state for each time. Those that a failed solve did not reach are not finite.
  Array status;  ///< A Status, as int32.
  Array steps;   ///< How many were tried, rejected ones included, as int32.
};

/// Each Array may be a number, or computed. None has a derivative.
struct Options {
  /// A step is accepted if the root mean square of error / (atol + rtol |y|) is at most 1. Both are
  /// broadcast to the state.
  Array rtol = 1e-3;
  Array atol = 1e-6;
  /// For the whole solve. A reverse derivative needs memory in proportion.
  std::int64_t max_steps = 4096;
  std::optional<Array> first_step = {};
  std::optional<Array> largest_step = {};
};

/// The classical method of order 4, with `steps` equal steps from each time to the next.
HOTFUSE_API Solution rk4(const Field& field, const Array& y0, const Array& saveat,
                         std::int64_t steps = 1);

/// Adaptive and explicit, of order 5. The times between its steps are interpolated.
HOTFUSE_API Solution tsit5(const Field& field, const Array& y0, const Array& saveat,
                           const Options& options = {});

/// Adaptive and linearly implicit, of order 4, for stiff problems of up to a few dozen unknowns.
/// The field must have a forward derivative. The times between its steps are interpolated.
HOTFUSE_API Solution rodas4(const Field& field, const Array& y0, const Array& saveat,
                            const Options& options = {});

/// Throws an Error that gives the cause and the remedy, unless every element of `status` is
/// kSuccess. It reads them, so it belongs outside jit.
HOTFUSE_API void check(const Array& status);

}  // namespace hotfuse::ode
