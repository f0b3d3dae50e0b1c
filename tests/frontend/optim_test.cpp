#include <numbers>

#include "expect.hpp"

namespace hotfuse {
namespace {

using Layers = std::vector<nn::Dense>;

/// One parameter, and its moments, as the papers write them. `t` counts from 1.
struct Scalar {
  double p;
  double m = 0;
  double v = 0;
};
using Formula = std::function<void(Scalar& s, double g, int t)>;

void expect_formula(const optim::Optimizer& optimizer, const Formula& formula) {
  std::vector<Scalar> reference{{1}, {-2}, {0.5}};
  auto state = optimizer.init(asarray({1.0, -2.0, 0.5}));
  for (int t = 1; t <= 10; ++t) {
    Doubles grads;
    Doubles expected;
    for (Scalar& s : reference) {
      grads.push_back(std::sin(t * (1.0 + static_cast<double>(grads.size()))) * 0.1);
      formula(s, grads.back(), t);
      expected.push_back(s.p);
    }
    state = optimizer.update(std::move(state), asarray(grads));
    ASSERT_TRUE(near(state.params, expected, 1e-12)) << "step " << t;
  }
  EXPECT_TRUE(is(state.step, int64, {}, {10}));
}

Formula adam_formula(double rate, double b1, double b2, double eps, double decay) {
  return [=](Scalar& s, double g, int t) {
    s.m = (b1 * s.m) + ((1 - b1) * g);
    s.v = (b2 * s.v) + ((1 - b2) * g * g);
    const double m = s.m / (1 - std::pow(b1, t));
    const double v = s.v / (1 - std::pow(b2, t));
    s.p -= rate * ((m / (std::sqrt(v) + eps)) + (decay * s.p));
  };
}

TEST(Optimizers, SgdFollowsItsFormulas) {
  expect_formula(optim::sgd(0.1), [](Scalar& s, double g, int) { s.p -= 0.1 * g; });
  expect_formula(optim::sgd(0.1, {.momentum = 0.9}), [](Scalar& s, double g, int) {
    s.m = (0.9 * s.m) + g;
    s.p -= 0.1 * s.m;
  });
  expect_formula(optim::sgd(0.1, {.momentum = 0.9, .nesterov = true}),
                 [](Scalar& s, double g, int) {
                   s.m = (0.9 * s.m) + g;
                   s.p -= 0.1 * (g + (0.9 * s.m));
                 });
  expect_formula(optim::sgd([](const Array& step) { return 1 / astype(step + 1, float64); }),
                 [](Scalar& s, double g, int t) { s.p -= g / t; });
}

TEST(Optimizers, RmsPropAndAdaGradFollowTheirFormulas) {
  expect_formula(optim::rmsprop(0.01, {.eps = 1e-3}), [](Scalar& s, double g, int) {
    s.v = (0.9 * s.v) + (0.1 * g * g);
    s.p -= 0.01 * g / (std::sqrt(s.v) + 1e-3);
  });
  expect_formula(optim::adagrad(0.1), [](Scalar& s, double g, int) {
    s.v += g * g;
    s.p -= 0.1 * g / (std::sqrt(s.v) + 1e-10);
  });
}

TEST(Optimizers, AdamAndAdamWFollowTheirFormulas) {
  expect_formula(optim::adam(0.01), adam_formula(0.01, 0.9, 0.999, 1e-8, 0));
  expect_formula(optim::adam(0.01, {.b1 = 0, .b2 = 0.5, .eps = 0.1}),
                 adam_formula(0.01, 0, 0.5, 0.1, 0));
  expect_formula(optim::adamw(full({}, 0.01, float64), {.weight_decay = 0.1}),
                 adam_formula(0.01, 0.9, 0.999, 1e-8, 0.1));
}

TEST(Optimizers, LionFollowsItsFormula) {
  expect_formula(optim::lion(0.01, {.weight_decay = 0.1}), [](Scalar& s, double g, int) {
    s.p -= 0.01 * (std::copysign(1, (0.9 * s.m) + (0.1 * g)) + (0.1 * s.p));
    s.m = (0.99 * s.m) + (0.01 * g);
  });
}

TEST(Optimizers, KeepEachParametersDtypeWithWideMomentsForHalves) {
  const auto adam = optim::adam(0.25);
  const std::pair params{ones({1}, float16), ones({1})};
  const auto state = adam.update(adam.init(params), {full({1}, 1e-4, float16), full({1}, -3.0)});
  EXPECT_TRUE(is(state.params.first, float16, {1}, {0.75}));
  EXPECT_EQ(state.params.second.dtype(), float32);
  EXPECT_TRUE(near(state.params.second, {1.25}));
  EXPECT_EQ(state.moments.at(1).first.dtype(), float32);
}

TEST(Optimizers, RefuseGradientsThatDoNotMatch) {
  const auto adam = optim::adam(0.1);
  const auto state = adam.init(std::vector{ones({2})});
  EXPECT_ERROR(adam.update(state, {}), Type, "adam: the trees do not match");
  EXPECT_ERROR(adam.update(state, {ones({1})}), Value,
               "adam: parameter 0 is float32(2,), but its gradient is float32(1,)");
  EXPECT_ERROR(optim::lion(0.1).update(state, state.params), Type, "lion: the state has 2 moments");
  EXPECT_ERROR(adam.init(ones({1}, int32)), Type, "adam: expected floats, not int32(1,)");
  EXPECT_ERROR(optim::sgd(0.1, {.nesterov = true}), Value, "sgd:");
}

Layers network() { return nn::dense_layers({2, 10, 10, 10, 10, 10, 10, 10, 1}, 1); }

TEST(Fusion, AdamOverSixteenTensorsIsOneLaunch) {
  const auto adam = optim::adam(1e-3);
  const Layers grads = network();
  const auto step =
      jit([&](auto state, const Layers& g) { return adam.update(std::move(state), g); },
          {.donate_argnums = {0}});
  const Counts counts;
  const auto state = step(adam.init(network()), grads);
  EXPECT_EQ(counts.launches(), 1);
  EXPECT_EQ(tree_leaves(adam.update(state, grads).params).size(), 16);
  EXPECT_EQ(counts.launches(), 2);
}

TEST(Fusion, MatrixAndVectorShareOneAdamKernel) {
  const auto adam = optim::adam(1e-3);
  const auto step = jit([&](const auto& state) { return adam.update(state, state.params); });
  // No other test has loaded a kernel for this dtype.
  const Counts counts;
  step(adam.init(ones({10, 10}, bfloat16)));
  step(adam.init(ones({10}, bfloat16)));
  step(adam.init(std::vector{ones({2, 10}, bfloat16), ones({1}, bfloat16)}));
  EXPECT_EQ(counts.kernels(), 1);
}

TEST(Fusion, AFiveLineOptimizerIsOneLaunchToo) {
  const auto step = jit([](Layers params, Layers squares, const Layers& grads, const Array& rate) {
    squares =
        tree_map([](Array v, Array g) { return (0.75 * v) + (0.25 * g * g); }, squares, grads);
    const auto move = [&](Array p, Array g, Array v) { return p - (rate * g / (sqrt(v) + 1e-8)); };
    return std::pair{tree_map(move, params, grads, squares), squares};
  });
  const auto filled = [](double value) {
    return tree_map([&](const Array& p) { return full_like(p, value); }, network());
  };
  const Counts counts;
  const auto [params, squares] = step(filled(1), filled(0), filled(3), 0.125);
  EXPECT_EQ(counts.launches(), 1);
  for (const Array& p : tree_leaves(params)) EXPECT_TRUE(near(p, Doubles(p.size(), 0.75)));
}

TEST(Clipping, ScalesAllLeavesAlikeOnlyPastTheLimit) {
  const std::pair tree{floats({3}), full({2, 2}, 2, float16)};
  EXPECT_TRUE(is(optim::global_norm(tree), float32, {}, {5}));
  const auto clipped = optim::clip_by_global_norm(tree, 2.5);
  EXPECT_TRUE(is(clipped.first, float32, {1}, {1.5}));
  EXPECT_TRUE(is(clipped.second, float16, {2, 2}, {1, 1, 1, 1}));
  EXPECT_TRUE(near(optim::clip_by_global_norm(tree, 6).first, {3}));
  EXPECT_TRUE(near(optim::clip_by_global_norm(zeros({1}), 0), {0}));
}

TEST(Schedules, GiveTheirRatesByTheCountOfEarlierUpdates) {
  const Array steps = asarray<std::int64_t>({0, 5, 10, 20, 100});
  EXPECT_TRUE(near(optim::linear_schedule(1, 0.5, 10)(steps), {1, 0.75, 0.5, 0.5, 0.5}));
  EXPECT_TRUE(near(optim::exponential_decay(2, 10, 0.25)(steps), {2, 1, 0.5, 0.125, 0x1p-19}));
  EXPECT_TRUE(
      near(optim::exponential_decay(2, 10, 0.25, true)(steps), {2, 2, 0.5, 0.125, 0x1p-19}));
  EXPECT_TRUE(near(optim::cosine_decay(3, 20, 1)(steps), {3, 2 + std::sqrt(0.5), 2, 1, 1}));
  EXPECT_TRUE(near(optim::warmup(10, optim::cosine_decay(1, 20))(steps), {0, 0.5, 1, 0.5, 0}));
  EXPECT_TRUE(near(optim::warmup(0, 0.5)(steps), Doubles(5, 0.5)));
}

}  // namespace
}  // namespace hotfuse
