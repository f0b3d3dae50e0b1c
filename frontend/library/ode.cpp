// An adaptive solve is a scan over the times to report. For each, an inner loop steps until it has
// passed that time, and the last step is interpolated. So the times do not affect the steps, and
// nothing but the results is stored.
//
// A derivative is that of the arithmetic in the accepted steps, with their sizes held fixed.
#include "hotfuse/ode.hpp"

#include <algorithm>
#include <limits>

#include "frontend/library/ode_methods.hpp"
#include "frontend/ops/promotion.hpp"
#include "hotfuse/control.hpp"
#include "hotfuse/elementwise.hpp"
#include "hotfuse/ops.hpp"
#include "support/error.hpp"

namespace hotfuse::ode {
namespace {

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr std::int64_t kMostSteps = std::numeric_limits<std::int32_t>::max();

Array code(Status status) { return asarray(static_cast<int>(status), int32); }

/// The arguments, checked, and all in the state's dtype.
struct Problem {
  Problem(const char* solver, const Field& user_field, const Array& start, const Array& saveat) {
    frontend::usable(solver, start);
    y0 = asarray(start);
    if (y0.dtype() != float32 && y0.dtype() != float64) {
      fail(ErrorKind::Type, "{}: the state is {}; cast it to float32 or float64", solver,
           frontend::describe(y0));
    }
    if (frontend::usable(solver, saveat).shape().size() != 1 || saveat.size() < 2) {
      fail(ErrorKind::Value,
           "{}: saveat is {}, not a vector of the first time and at least one more", solver,
           frontend::describe(saveat));
    }
    if (!user_field) fail(ErrorKind::Value, "{}: the field is an empty function", solver);
    times = astype(saveat, y0.dtype());
    field = [solver, &user_field](const Array& t, const Array& y) {
      const Array slope = user_field(t, y);
      if (Shape(frontend::usable(solver, slope).shape()) != y.shape()) {
        fail(ErrorKind::Value,
             "{}: the field gives {} for the state {}; their shapes must be equal", solver,
             frontend::describe(slope), frontend::describe(y));
      }
      return astype(slope, y.dtype());
    };
  }

  /// All the states, from those after the first.
  [[nodiscard]] Array with_start(const Array& later) const {
    return concat({expand_dims(y0), later});
  }

  Field field;
  Array y0;
  Array times;
};

Array rk4_step(const Field& field, const Array& t, const Array& y, const Array& h) {
  const Array half = 0.5 * h;
  const Array k1 = field(t, y);
  const Array k2 = field(t + half, y + (half * k1));
  const Array k3 = field(t + half, y + (half * k2));
  const Array k4 = field(t + h, y + (h * k3));
  return y + (h / 6 * (k1 + k4 + (2 * (k2 + k3))));
}

/// `value`, with the derivative of `source`. Where no derivative is taken, `source` is dead code.
Array with_derivative_of(const Array& value, const Array& source) {
  const auto first = [](const Array& v, const Array&) { return v; };
  const auto rule = [](const Array&, const Array&, const Array&, const Array& ds) { return ds; };
  return custom_jvp(first, rule)(value, source);
}

/// What goes from one step to the next.
struct Progress {
  Array t;
  Point point;
  Array h;          ///< The size to try next.
  Array log_error;  ///< Of the last accepted step.
  Array rejected;   ///< Whether the last step was.
  Array steps;
  Array status;
  // The last step that was tried, to interpolate in. Stepping ends only after one is accepted.
  Array from_t;
  Array from_y;
  std::vector<Array> bend;
};

/// It works in a time of its own, which always rises and has no derivative.
class AdaptiveSolve {
 public:
  AdaptiveSolve(const Method& method, const Problem& problem, const Options& options)
      : method_(method), problem_(problem), max_steps_(options.max_steps) {
    if (max_steps_ < 1 || max_steps_ > kMostSteps) {
      fail(ErrorKind::Value, "{}: max_steps is {}, not from 1 to {}", method.name, max_steps_,
           kMostSteps);
    }
    const Array first = problem.times[0];
    const Array last = stop_gradient(problem.times[-1]);
    direction_ = where(last < first, -1, ones_like(last));
    shift_ = first - stop_gradient(first);
    start_ = direction_ * stop_gradient(first);
    end_ = direction_ * last;
    is_valid_ = isfinite(end_ - start_);
    rtol_ = setting("rtol", options.rtol, problem.y0.shape());
    atol_ = setting("atol", options.atol, problem.y0.shape());
    if (options.first_step) first_step_ = setting("first_step", *options.first_step, {});
    if (options.largest_step) largest_step_ = setting("largest_step", *options.largest_step, {});
  }

  [[nodiscard]] Solution run() const {
    const auto report = [&](std::pair<Progress, Array> state, const Array& time) {
      auto& [progress, previous] = state;
      const Array exact = direction_ * (time - shift_);
      const Array target = stop_gradient(exact);
      const Array in_order = target >= previous && target <= end_;
      progress.status = where(in_order, progress.status, code(kBadArgument));
      progress =
          while_loop([&](const Progress& p) { return p.t < target && p.status == code(kSuccess); },
                     [&](const Progress& p) { return attempt(p); }, progress, max_steps_);
      const Array reached = progress.t >= target && progress.status != code(kBadArgument);
      // At the very first time there is no step to interpolate in, but its slope is the field's.
      const Array y = where(progress.t > progress.from_t, interpolate(progress, exact),
                            progress.point.y + ((exact - target) * progress.point.slope));
      return std::pair(std::pair(progress, target), where(reached, y, kNan));
    };
    const auto [state, ys] = scan(report, std::pair(begin(), start_), problem_.times[Slice(1, {})]);
    return {problem_.with_start(ys), state.first.status, state.first.steps};
  }

 private:
  /// A number is checked now, and a computed value through the status.
  Array setting(const char* name, const Array& value, const Shape& shape) {
    if (!frontend::stretches(frontend::usable(method_.name, value).shape(), shape)) {
      fail(ErrorKind::Value, "{}: {} is {}, which does not broadcast to {}", method_.name, name,
           frontend::describe(value), ir::format_shape(shape));
    }
    const Array typed = stop_gradient(astype(value, problem_.y0.dtype()));
    const std::optional<double> known = frontend::known_number(value);
    if (!known) is_valid_ = is_valid_ && all(typed >= 0);
    if (known && !(*known >= 0)) {
      fail(ErrorKind::Value, "{}: {} is {}, and must be 0 or more", method_.name, name, *known);
    }
    return typed;
  }

  [[nodiscard]] Field field() const {
    return [this](const Array& t, const Array& y) {
      return direction_ * problem_.field((direction_ * t) + shift_, y);
    };
  }

  [[nodiscard]] bool is_single() const { return problem_.y0.dtype() == float32; }
  [[nodiscard]] double tiny() const {
    return is_single() ? std::numeric_limits<float>::min() : std::numeric_limits<double>::min();
  }

  /// The mean square of `x` in units of the tolerance at `size`.
  [[nodiscard]] Array weigh(const Array& x, const Array& size) const {
    return mean(square(x / maximum(atol_ + (rtol_ * size), tiny())));
  }

  [[nodiscard]] Progress begin() const {
    const Array& y0 = problem_.y0;
    const Point point{y0, field()(start_, y0)};
    const Array status =
        where(all(isfinite(y0) && isfinite(point.slope)), code(kSuccess), code(kNotFinite));
    return {.t = start_,
            .point = point,
            .h = first_step_ ? *first_step_ : guess_step(stop_gradient(point)),
            .log_error = zeros_like(start_),
            .rejected = zeros({}, bool_),
            .steps = zeros({}, int32),
            .status = where(is_valid_, status, code(kBadArgument)),
            .from_t = start_,
            .from_y = y0,
            .bend = std::vector(method_.bend_terms, zeros_like(y0))};
  }

  /// A step in which the state changes by about a hundredth.
  [[nodiscard]] Array guess_step(const Point& point) const {
    const Array span = end_ - start_;
    const Array state = weigh(point.y, abs(point.y));
    const Array guess = 0.01 * sqrt(state / weigh(point.slope, abs(point.y)));
    return where(state > 1e-10 && guess > 0, minimum(guess, 0.01 * span), 1e-6 * span);
  }

  [[nodiscard]] Progress attempt(const Progress& p) const {
    // A few units in the last place of the time.
    const Array least = maximum((is_single() ? 0x1p-21 : 0x1p-50) * abs(p.t), tiny());
    const Array wanted = maximum(largest_step_ ? minimum(p.h, *largest_step_) : p.h, least);
    const Array t = stop_gradient(minimum(p.t + wanted, end_));
    const Array h = stop_gradient(t - p.t);

    const Step trial = stop_gradient(method_.step(field(), p.t, p.point, h));
    const Array finite = isfinite(trial.end.y) && isfinite(trial.end.slope);
    const Array error = stop_gradient(
        weigh(where(finite, trial.error, kNan), maximum(abs(p.point.y), abs(trial.end.y))));
    const Array accepted = error <= 1;
    // A rejected step may hold NaN, which a zero cotangent would not hide. So the derivative comes
    // from the same step again, of size 0 if it was rejected.
    const Step step = tree_map(with_derivative_of, trial,
                               method_.step(field(), p.t, p.point, where(accepted, h, 0)));

    // Gustafsson's proportional-integral control, with the gains of Hairer and Wanner's DOPRI5.
    constexpr double kMemory = 0.04;
    const Array log_error = 0.5 * log(maximum(error, 1e-20));
    const double gain = (1.0 / method_.error_order) - (0.75 * kMemory);
    const Array ideal = 0.9 * exp((kMemory * p.log_error) - (gain * log_error));
    const Array factor = where(ideal > 0.2, minimum(ideal, where(p.rejected, 1, 10)), 0.2);

    const Array steps = p.steps + 1;
    const Array stuck = where(isnan(error), code(kNotFinite), code(kStepTooSmall));
    const Array spent = steps >= max_steps_ && !(accepted && t >= end_);
    const auto choose = [&](const Array& a, const Array& b) { return where(accepted, a, b); };
    return {.t = choose(t, p.t),
            .point = tree_map(choose, step.end, p.point),
            .h = minimum(wanted, h) * factor,
            .log_error = choose(maximum(log_error, -9), p.log_error),
            .rejected = !accepted,
            .steps = steps,
            .status = where(!accepted && wanted <= least, stuck,
                            where(spent, code(kStepLimit), code(kSuccess))),
            .from_t = p.t,
            .from_y = p.point.y,
            .bend = step.bend};
  }

  [[nodiscard]] static Array interpolate(const Progress& p, const Array& t) {
    const Array s = (t - p.from_t) / where(p.t > p.from_t, p.t - p.from_t, 1);
    Array bend = p.bend[0];
    for (const Array& term : std::span(p.bend).subspan(1)) bend = (bend * s) + term;
    return ((1 - s) * p.from_y) + (s * (p.point.y + ((1 - s) * bend)));
  }

  const Method& method_;
  const Problem& problem_;
  std::int64_t max_steps_;
  Array direction_;
  Array shift_;  ///< Zero, with the derivative of the first time, which moves every step.
  Array start_;
  Array end_;
  Array is_valid_;
  Array rtol_;
  Array atol_;
  std::optional<Array> first_step_;
  std::optional<Array> largest_step_;
};

Solution solve_adaptively(const Method& method, const Field& field, const Array& y0,
                          const Array& saveat, const Options& options) {
  // Not `fused`, which would make constants of the numbers in the user's field.
  detail::Fusion fusion(false);
  const Problem problem(method.name, field, y0, saveat);
  Solution solution = problem.y0.size() == 0 ? rk4(field, y0, saveat)
                                             : AdaptiveSolve(method, problem, options).run();
  fusion.finish(solution);
  return solution;
}

}  // namespace

Solution rk4(const Field& field, const Array& y0, const Array& saveat, std::int64_t steps) {
  detail::Fusion fusion(false);
  const Problem problem("rk4", field, y0, saveat);
  const std::int64_t intervals = saveat.size() - 1;
  if (steps < 1 || steps > kMostSteps / intervals) {
    fail(ErrorKind::Value, "rk4: steps is {}, not from 1 to {}", steps, kMostSteps / intervals);
  }
  const auto cross = [&](const Array& y, const Array& from, const Array& to) {
    if (steps == 1) return rk4_step(problem.field, from, y, to - from);
    const Array h = (to - from) / steps;
    const auto step = [&](const Array& state, const Array& i) {
      return std::pair(rk4_step(problem.field, from + (i * h), state, h), Nothing());
    };
    return scan(step, y, arange(steps, y.dtype())).first;
  };
  const auto report = [&](const Array& y, const std::pair<Array, Array>& interval) {
    const Array next = cross(y, interval.first, interval.second);
    return std::pair(next, next);
  };

  const Array& times = problem.times;
  Array last;
  Array ys;
  if (intervals == 1) {
    last = cross(problem.y0, times[0], times[1]);
    ys = expand_dims(last);
  } else {
    std::tie(last, ys) =
        scan(report, problem.y0, std::pair(times[Slice(0, -1)], times[Slice(1, {})]));
  }
  // Each step adds to the state, so what is not finite stays so.
  Solution solution{problem.with_start(ys),
                    where(all(isfinite(last)), code(kSuccess), code(kNotFinite)),
                    asarray(steps * intervals, int32)};
  fusion.finish(solution);
  return solution;
}

Solution tsit5(const Field& field, const Array& y0, const Array& saveat, const Options& options) {
  return solve_adaptively(kTsit5, field, y0, saveat, options);
}

Solution rodas4(const Field& field, const Array& y0, const Array& saveat, const Options& options) {
  return solve_adaptively(kRodas4, field, y0, saveat, options);
}

void check(const Array& status) {
  constexpr std::string_view kCauses[] = {
      "it reached max_steps; raise that, loosen the tolerances, or use rodas4 if it is stiff",
      "the step became too small; the solution may blow up there, or need float64 or looser "
      "tolerances",
      "the state or the field became NaN or infinite; with rk4, try more steps",
      "the times must be finite and in order, and no setting may be negative or NaN"};
  const std::vector<std::int64_t> codes = status.to_vector<std::int64_t>();
  const auto failed = [](std::int64_t code) { return code != kSuccess; };
  const auto first = std::ranges::find_if(codes, failed);
  if (first == codes.end()) return;
  if (*first < 0 || *first > std::ssize(kCauses)) {
    fail(ErrorKind::Value, "ode: {} is not the status of a solve", *first);
  }
  const std::string_view cause = kCauses[*first - 1];
  if (status.ndim() == 0) fail(ErrorKind::Value, "ode: the solve failed: {}", cause);
  fail(ErrorKind::Value, "ode: {} of {} solves failed, the first at index {}: {}",
       std::ranges::count_if(codes, failed), codes.size(), first - codes.begin(), cause);
}

}  // namespace hotfuse::ode
