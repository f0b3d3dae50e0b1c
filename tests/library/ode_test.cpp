// The ODE solvers, against closed forms, SciPy and finite differences.
#include "../frontend/expect.hpp"

namespace hotfuse {
namespace {

using Solver = ode::Solution (*)(const ode::Field&, const Array&, const Array&,
                                 const ode::Options&);

Array doubles(const Doubles& values) { return asarray(values); }

/// Predators and prey, with the rates (1.5, 3) in the reference.
ode::Field predation(const Array& rates) {
  return [rates](const Array&, const Array& y) {
    return y * ((rates * doubles({1, -1})) + (flip(y) * doubles({-1, 1})));
  };
}

Array robertson(const Array& /*t*/, const Array& y) {
  const Array slow = (0.04 * y[0]) - (1e4 * y[1] * y[2]);
  const Array fast = 3e7 * y[1] * y[1];
  return stack({-slow, slow - fast, fast});
}

/// Not linear, and it depends on the time. From y(0) = 1, it is solved by `bump`.
Array bump_field(const Array& t, const Array& y) { return -2 * t * y * y; }
double bump(double t) { return 1 / (1 + (t * t)); }

/// The power of the step in the largest error at `times`, from 16 to 32 equal steps.
double observed_order(const std::function<Array(const Array&, int)>& solve, const Doubles& times) {
  Doubles errors;
  for (const int steps : {16, 32}) {
    const Doubles ys = solve(doubles(times), steps).to_vector<double>();
    double& worst = errors.emplace_back(0);
    for (std::size_t i = 0; i < ys.size(); ++i) {
      worst = std::max(worst, std::fabs(ys[i] - bump(times[i])));
    }
  }
  return std::log2(errors[0] / errors[1]);
}

TEST(Rk4, HasOrderFour) {
  const auto solve = [](const Array& times, int steps) {
    return ode::rk4(bump_field, asarray(1.0, float64), times, steps / (times.size() - 1)).ys;
  };
  EXPECT_NEAR(observed_order(solve, {0, 1}), 4, 0.3);
  EXPECT_NEAR(observed_order(solve, {0, 0.2, 0.5, 0.8, 1}), 4, 0.3);
}

TEST(Rk4, DifferentiatesItsOwnArithmetic) {
  // A step of y' = k y multiplies by the first five terms of exp(k h).
  const auto last = [](const Array& k) {
    const auto field = [&](const Array&, const Array& y) { return k * y; };
    return ode::rk4(field, asarray(2.0, float64), linspace(0, 1, 5, float64)).ys[-1];
  };
  const double z = -3 * 0.25;
  const double slope = 1 + z + (z * z / 2) + (z * z * z / 6);
  const double growth = slope + (z * z * z * z / 24);
  const Array k = asarray(-3.0, float64);
  const auto [value, gradient] = value_and_grad(last)(k);
  EXPECT_TRUE(near(value, {2 * std::pow(growth, 4)}, 1e-14));
  EXPECT_TRUE(near(gradient, {2 * std::pow(growth, 3) * slope}, 1e-14));
  EXPECT_TRUE(near(jacfwd(last)(k), {gradient.item()}, 1e-14));
}

TEST(Rk4, SaysWhichTrajectoryOverflowed) {
  const auto status = [](const Array& y0) {
    return ode::rk4([](const Array&, const Array& y) { return y * y; }, y0, arange(2), 50).status;
  };
  EXPECT_TRUE(is(vmap(status)(floats({0.5, 9})), int32, 2, {ode::kSuccess, ode::kNotFinite}));
}

TEST(Rodas4, AgreesWithSciPyOnRobertsonsProblem) {
  // SciPy 1.17.1: solve_ivp(robertson, (0, 1e11), [1, 0, 0], "Radau", t_eval=times, rtol=1e-12,
  // atol=1e-22).y.T
  const Array times = doubles({0, 0.4, 40, 4e3, 4e5, 1e11});
  const Doubles expected{1,
                         0,
                         0,  //
                         0.985172113861,
                         3.38639537897e-05,
                         0.0147940221852,  //
                         0.715827068719,
                         9.18553476456e-06,
                         0.284163745746,  //
                         0.183202257777,
                         8.94237125278e-07,
                         0.816796847986,  //
                         0.00493827452098,
                         1.98499408795e-08,
                         0.995061705629,  //
                         2.0833401497e-08,
                         8.33336077033e-14,
                         0.999999979167};
  const ode::Solution exact =
      ode::rodas4(robertson, doubles({1, 0, 0}), times, {.rtol = 1e-8, .atol = 1e-18});
  EXPECT_EQ(exact.status.item(), ode::kSuccess);
  EXPECT_TRUE(near(exact.ys, expected, 1e-6));
  EXPECT_LT(exact.steps.item(), 2500);

  const ode::Solution rough = ode::rodas4(robertson, floats({1, 0, 0}), times[Slice(0, 5)],
                                          {.rtol = 1e-4, .atol = floats({1e-7, 1e-11, 1e-7})});
  EXPECT_TRUE(near(rough.ys, {expected.begin(), expected.end() - 3}, 2e-3));
  EXPECT_LT(rough.steps.item(), 200);
  EXPECT_EQ(ode::tsit5(robertson, doubles({1, 0, 0}), times).status.item(), ode::kStepLimit);
}

struct Adaptive : testing::TestWithParam<Solver> {
  static ode::Solution solve(const ode::Field& field, const Array& y0, const Array& saveat,
                             const ode::Options& options = {}) {
    return GetParam()(field, y0, saveat, options);
  }
};

INSTANTIATE_TEST_SUITE_P(, Adaptive, testing::Values(ode::tsit5, ode::rodas4),
                         [](const auto& test) { return test.index == 0 ? "Tsit5" : "Rodas4"; });

TEST_P(Adaptive, HasItsOrderAtItsStepsAndBetweenThem) {
  const auto with_equal_steps = [](const Array& times, int steps) {
    const double h = 1.0 / steps;
    const ode::Solution solution = solve(bump_field, asarray(1.0, float64), times,
                                         {.atol = 1, .first_step = h, .largest_step = h});
    EXPECT_EQ(solution.steps.item(), steps);
    return solution.ys;
  };
  const double order = GetParam() == ode::tsit5 ? 5 : 4;
  for (const int points : {17, 200}) {
    const double observed =
        observed_order(with_equal_steps, linspace(0, 1, points, float64).to_vector<double>());
    EXPECT_GT(observed, order - 0.3);
    EXPECT_LT(observed, order + 0.7);
  }
}

TEST_P(Adaptive, AgreesWithSciPyOnPredatorsAndPrey) {
  // SciPy 1.17.1: solve_ivp(predation, (0, 10), [1, 1], "DOP853", t_eval=[0, 2.5, 5, 7.5, 10],
  // rtol=1e-13, atol=1e-13).y.T
  const Doubles expected{1,
                         1,
                         2.17834517381,
                         4.36923227868,
                         6.09849467597,
                         0.628137902187,
                         2.34740187039,
                         0.274764578427,
                         1.02634476758,
                         0.909691078136};
  const auto run = jit([](const Array& y0, const Array& times, const Array& tolerance) {
    return solve(predation(doubles({1.5, 3})), y0, times, {tolerance, tolerance});
  });
  const Array times = linspace(0, 10, 5, float64);
  double steps = 0;
  for (const double tolerance : {1e-5, 1e-7, 1e-9}) {
    const ode::Solution solution = run(doubles({1, 1}), times, tolerance);
    EXPECT_TRUE(near(solution.ys, expected, 100 * tolerance));
    EXPECT_GT(solution.steps.item(), 1.5 * steps);
    steps = solution.steps.item();
  }
  const Array back =
      run(doubles({expected[8], expected[9]}), fused([&] { return 10 - times; }), 1e-9).ys;
  EXPECT_TRUE(near(flip(back, 0), expected, 1e-6));
}

TEST_P(Adaptive, TheTimesToReportDoNotChangeTheSteps) {
  const Array y0 = asarray(1.0, float64);
  const ode::Solution ends = solve(bump_field, y0, doubles({0, 3}));
  const ode::Solution many = solve(bump_field, y0, doubles({0, 0, 1e-9, 1, 1, 2.999, 3, 3}));
  EXPECT_EQ(many.steps.item(), ends.steps.item());
  EXPECT_EQ(many.ys[-1].item(), ends.ys[-1].item());
  EXPECT_TRUE(near(many.ys, {1, 1, 1, 0.5, 0.5, bump(2.999), 0.1, 0.1}, 3e-3));
  const ode::Solution none = solve(bump_field, y0, doubles({2, 2}));
  EXPECT_TRUE(near(stack({none.ys[1], none.status, none.steps}), {1, ode::kSuccess, 0}));
}

TEST_P(Adaptive, BothModesAgreeWithFiniteDifferences) {
  // By two rates, the initial state, and the first, a middle and the last time.
  const auto loss = [](const Array& x) {
    const auto field = [&](const Array& t, const Array& y) {
      return predation(x[Slice(0, 2)])(t, y) + (0.1 * t);
    };
    return sum(square(solve(field, x[Slice(2, 4)], x[Slice(4, 7)], {1e-10, 1e-10}).ys));
  };
  const Doubles point{1.5, 3, 1, 1.2, 0.25, 1, 2};
  const auto value = jit(loss);
  Doubles expected;
  for (std::size_t i = 0; i < point.size(); ++i) {
    Doubles above = point;
    Doubles below = point;
    above[i] += 1e-4;
    below[i] -= 1e-4;
    expected.push_back((value(doubles(above)).item() - value(doubles(below)).item()) / 2e-4);
  }
  EXPECT_TRUE(near(grad(loss)(doubles(point)), expected, 1e-5));
  EXPECT_TRUE(near(jacfwd(loss)(doubles(point)), expected, 1e-5));
}

TEST_P(Adaptive, NanInARejectedStepStaysOutOfTheGradient) {
  // A tank drains, as (1 - k t / 2)^2. The first step overshoots to below empty.
  const auto level = [](const Array& k) {
    const auto field = [&](const Array&, const Array& y) { return -k * sqrt(y); };
    return solve(field, ones({}, float64), doubles({0, 1.99}), {1e-9, 1e-12, 4096, 2}).ys[-1];
  };
  const auto [value, slope] = value_and_grad(level)(ones({}, float64));
  EXPECT_TRUE(near(value, {0.005 * 0.005}, 1e-5));
  EXPECT_TRUE(near(slope, {-1.99 * 0.005}, 1e-5));
}

TEST_P(Adaptive, EachTrajectoryOfAVmapTakesItsOwnStepsAndFailsAlone) {
  const auto one = [](const Array& rate) {
    const auto field = [&](const Array& t, const Array& y) { return rate * cos(rate * t) * y; };
    return solve(field, ones(2, float64), doubles({0, 0.5, 1}), {1e-7, 1e-7, 1000});
  };
  Doubles rates{1e5, kNan};
  for (int i = 0; i < 35; ++i) rates.push_back(0.5 * i);
  const ode::Solution all = jit(vmap(one))(doubles(rates));
  const auto alone = jit(one);
  for (std::size_t i = 0; i < rates.size(); ++i) {
    const ode::Solution expected = alone(asarray(rates[i], float64));
    EXPECT_EQ(all.steps[i].item(), expected.steps.item()) << i;
    EXPECT_EQ(all.status[i].item(), i == 0 ? ode::kStepLimit : i == 1 ? ode::kNotFinite : 0) << i;
    const double last = i < 2 ? kNan : std::exp(std::sin(rates[i]));
    EXPECT_TRUE(near(all.ys[{i, -1}], {last, last}, 1e-5)) << i;
  }
  EXPECT_GT(all.steps[-1].item(), 4 * all.steps[3].item());
  EXPECT_ERROR(ode::check(all.status), Value,
               "ode: 2 of 37 solves failed, the first at index 0: it reached max_steps");
  ode::check(all.status[Slice(2, {})]);

  const Array sound = doubles({0.5, 4, 9});
  const auto total = [&](const Array& x) { return sum(vmap(one)(x).ys[{Slice(), -1, 0}]); };
  EXPECT_TRUE(near(grad(total)(sound), (cos(sound) * exp(sin(sound))).to_vector<double>(), 1e-4));
}

TEST_P(Adaptive, AFailureIsReportedAndKeepsWhatWasReached) {
  // The state is 1 / (1 - t), and the field is NaN past the time `edge`.
  const auto run = jit([](const Array& y0, const Array& times, const Array& edge,
                          const Array& rtol) {
    const auto field = [&](const Array& t, const Array& y) { return where(t > edge, kNan, y * y); };
    return solve(field, y0, times, {.rtol = rtol});
  });
  const auto fails = [&](double y0, const Doubles& times, double edge, double rtol,
                         ode::Status status, const Doubles& ys) {
    const ode::Solution solution = run(asarray(y0), floats(times), edge, rtol);
    EXPECT_EQ(solution.status.item(), status);
    EXPECT_TRUE(near(solution.ys, ys, 1e-3));
    EXPECT_ERROR(ode::check(solution.status), Value, "ode: the solve failed: ");
  };
  fails(1, {0, 0.5, 2}, kInf, 1e-5, ode::kStepTooSmall, {1, 2, kNan});
  fails(1, {0, 0.5, 0.9}, 0.7, 1e-5, ode::kNotFinite, {1, 2, kNan});
  fails(kNan, {0, 0.5, 0.9}, kInf, 1e-5, ode::kNotFinite, {kNan, kNan, kNan});
  fails(1, {0, 0.5, 0.9}, -1, 1e-5, ode::kNotFinite, {1, kNan, kNan});
  fails(1, {0, 0.5, 0.2}, kInf, 1e-5, ode::kBadArgument, {1, kNan, kNan});
  fails(1, {0, kNan, 0.5}, kInf, 1e-5, ode::kBadArgument, {1, kNan, kNan});
  fails(1, {0, 0.5, kInf}, kInf, 1e-5, ode::kBadArgument, {1, kNan, kNan});
  fails(1, {0, 0.2, 0.5}, kInf, -1, ode::kBadArgument, {1, kNan, kNan});
}

TEST_P(Adaptive, TheStepLimitIsExactAndCoversAllTheTimes) {
  const auto with_limit = [](std::int64_t limit) {
    return solve(bump_field, asarray(1.0), floats({0, 0.25, 0.5, 0.75, 1}),
                 {.atol = 1, .max_steps = limit, .first_step = 0.125, .largest_step = 0.125});
  };
  EXPECT_EQ(with_limit(8).status.item(), ode::kSuccess);
  const ode::Solution cut = with_limit(5);
  EXPECT_EQ(cut.status.item(), ode::kStepLimit);
  EXPECT_EQ(cut.steps.item(), 5);
  EXPECT_TRUE(near(cut.ys, {1, bump(0.25), bump(0.5), kNan, kNan}, 1e-4));
}

TEST_P(Adaptive, AGradientsMemoryIsNotTheStepLimitTimesTheTimes) {
  // Their product would be terabytes.
  const auto loss = [](const Array& y0) {
    const auto decay = [](const Array&, const Array& y) { return -y; };
    const Array times = linspace(0, 1, 400'000, float64);
    return mean(solve(decay, y0, times, {1e-8, 1e-8, 400'000}).ys);
  };
  EXPECT_TRUE(near(grad(loss)(ones({}, float64)), {1 - std::exp(-1)}, 1e-5));
}

TEST(Ode, MistakesAreNamed) {
  const Array y0 = ones(2);
  const Array times = floats({0, 1});
  const auto wrong = [](const Array&, const Array& y) { return y[0]; };
  EXPECT_ERROR(ode::tsit5(wrong, y0, times), Value, "tsit5: the field gives float32() for");
  EXPECT_ERROR(ode::rk4(bump_field, ones(2, int32), times), Type, "rk4: the state is int32(2,)");
  EXPECT_ERROR(ode::rk4(bump_field, y0, times, 0), Value, "rk4: steps is 0");
  EXPECT_ERROR(ode::rk4({}, y0, times), Value, "rk4: the field is an empty function");
  EXPECT_ERROR(ode::rodas4(bump_field, y0, 1.0), Value, "rodas4: saveat is");
  EXPECT_ERROR(ode::tsit5(bump_field, y0, times, {.rtol = -1}), Value, "tsit5: rtol is -1");
  EXPECT_ERROR(ode::tsit5(bump_field, y0, times, {.atol = ones(3)}), Value, "tsit5: atol is float");
  EXPECT_ERROR(ode::tsit5(bump_field, y0, times, {.max_steps = 0}), Value, "tsit5: max_steps is 0");
  EXPECT_EQ(ode::rodas4(bump_field, ones(0), times).ys.shape(), (Shape{2, 0}));
}

}  // namespace
}  // namespace hotfuse
