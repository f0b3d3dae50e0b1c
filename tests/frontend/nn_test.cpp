#include <numbers>

#include "expect.hpp"

namespace hotfuse {
namespace {

using Unary = std::function<Array(const Array&)>;

Unary derivative(const Unary& f) {
  return grad([f](const Array& x) { return sum(f(x)); });
}

const Doubles kPoints{-1e30, -1000, -80, -20, -3, -0.5, -0x1p-30, 0, 0.25, 2, 20, 80, 1000, 1e30};

Doubles at_points(const std::function<double(double)>& f) {
  Doubles values;
  for (const double x : kPoints) values.push_back(f(static_cast<float>(x)));
  return values;
}

double logistic(double x) { return 1 / (1 + std::exp(-x)); }
double slope(double x) { return logistic(x) * logistic(-x); }
double soft(double x) { return x > 700 ? x : std::log1p(std::exp(x)); }

TEST(Activations, SoftplusAndItsDerivativesAreAccurateEverywhere) {
  const Array x = floats(kPoints);
  EXPECT_TRUE(near(nn::softplus(x), at_points(soft)));
  EXPECT_TRUE(near(nn::log_sigmoid(-x), at_points([](double v) { return -soft(v); })));
  EXPECT_TRUE(near(nn::sigmoid(x), at_points(logistic)));
  const Unary first = derivative(nn::softplus);
  EXPECT_TRUE(near(first(x), at_points(logistic)));
  EXPECT_TRUE(near(derivative(first)(x), at_points(slope)));
  EXPECT_TRUE(near(derivative(derivative(first))(x),
                   at_points([](double v) { return slope(v) * -std::tanh(v / 2); }), 1e-5, 1e-9));
  EXPECT_TRUE(near(nn::sigmoid(floats({-kInf, kInf, kNan})), {0, 1, kNan}));
  EXPECT_TRUE(near(nn::softplus(floats({-kInf, kInf, kNan})), {0, kInf, kNan}));
}

TEST(Activations, MatchTheirDefinitionsAndHaveFiniteDerivatives) {
  const auto tanh_gelu = [](double v) {
    return 0.5 * v *
           (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (v + (0.044715 * v * v * v))));
  };
  const std::vector<std::pair<Unary, std::function<double(double)>>> cases{
      {nn::swish, [](double v) { return v * logistic(v); }},
      {[](const Array& x) { return nn::gelu(x); }, tanh_gelu},
      {[](const Array& x) { return nn::gelu(x, false); },
       [](double v) { return 0.5 * v * std::erfc(-v / std::numbers::sqrt2); }},
      {[](const Array& x) { return nn::elu(x); },
       [](double v) { return v > 0 ? v : std::expm1(v); }},
  };
  const Array x = floats(kPoints);
  for (const auto& each : cases) {
    const auto difference = [&](double v) {
      const double h = 1e-6 * std::max(1.0, std::fabs(v));
      return (each.second(v + h) - each.second(v - h)) / (2 * h);
    };
    EXPECT_TRUE(near(each.first(x), at_points(each.second), 2e-6, 1e-30));
    EXPECT_TRUE(near(derivative(each.first)(x), at_points(difference), 1e-5, 1e-9));
    EXPECT_TRUE(all(isfinite(derivative(derivative(each.first))(x))).item<bool>());
  }
}

TEST(Activations, ReluKeepsNanAndHasSlopeZeroAtZero) {
  const Array x = floats({-1, 0, 2, kNan});
  EXPECT_TRUE(near(nn::relu(x), {0, 0, 2, kNan}));
  EXPECT_TRUE(near(derivative(nn::relu)(x), {0, 0, 1, 0}));
  EXPECT_TRUE(near(nn::leaky_relu(x, 0.5), {-0.5, 0, 2, kNan}));
  EXPECT_TRUE(is(nn::sigmoid(zeros({1}, bfloat16)), bfloat16, {1}, {0.5}));
  EXPECT_TRUE(is(nn::sigmoid(zeros({1}, int32)), float32, {1}, {0.5}));
}

TEST(Softmax, IsStableForLargeAndMaskedLogits) {
  const Array x = floats({1000, 1001, -kInf, 0, 0, 0}, Shape{2, 3});
  const double third = 1.0 / 3;
  const double log3 = std::log(3);
  EXPECT_TRUE(near(nn::softmax(x), {logistic(-1), logistic(1), 0, third, third, third}));
  EXPECT_TRUE(near(nn::softmax(x, 0), {1, 1, 0, 0, 0, 1}));
  EXPECT_TRUE(near(nn::log_softmax(x), {-soft(1), -soft(-1), -kInf, -log3, -log3, -log3}));
  EXPECT_TRUE(near(nn::logsumexp(x, 1), {1000 + soft(1), log3}));
  EXPECT_TRUE(is(nn::logsumexp(floats({-kInf, -kInf})), float32, {}, {-kInf}));
  EXPECT_TRUE(is(nn::logsumexp(zeros({0})), float32, {}, {-kInf}));
  EXPECT_ERROR(nn::softmax(x, 2), Value, "softmax: axis 2 is out of range for float32(2, 3)");
}

TEST(LayerNorm, NormalisesEachRowThenScalesAndShifts) {
  const double unit = 1 / std::sqrt(1 + 1e-5);
  const Array x = floats({1e4 - 1, 1e4 + 1, 5, 5}, Shape{2, 2});
  EXPECT_TRUE(near(nn::layer_norm(x), {-unit, unit, 0, 0}));
  EXPECT_TRUE(near(nn::layer_norm(x, floats({2, 3}), floats({10, 20})),
                   {10 - (2 * unit), 20 + (3 * unit), 10, 20}));
}

TEST(Losses, MeanSquaredErrorRefusesToBroadcast) {
  EXPECT_TRUE(is(nn::mean_squared_error(floats({1, 4}), floats({0, 1})), float32, {}, {5}));
  EXPECT_TRUE(near(nn::mean_squared_error(floats({1, 4}), 0, nn::Reduction::Sum), {17}));
  EXPECT_ERROR(nn::mean_squared_error(zeros({2, 1}), zeros({2})), Value,
               "mean_squared_error: float32(2, 1) and float32(2,) do not match");
}

TEST(Losses, BinaryCrossEntropyIsAccurateForConfidentLogits) {
  const Array labels = floats({1, 0, 0, 0.25, 1});
  const Unary loss = [&](const Array& x) {
    return nn::binary_cross_entropy(x, labels, nn::Reduction::None);
  };
  const Array logits = floats({30, -30, 1000, 0, kInf});
  EXPECT_TRUE(near(loss(logits), {soft(-30), soft(-30), 1000, std::numbers::ln2, 0}));
  EXPECT_TRUE(near(derivative(loss)(logits), {-logistic(-30), logistic(-30), 1, 0.25, 0}));
  EXPECT_TRUE(near(derivative(derivative(loss))(logits), {slope(30), slope(30), 0, 0.25, 0}));
  EXPECT_EQ(nn::binary_cross_entropy(logits, ones({5}, int64)).dtype(), float32);
}

TEST(Losses, SoftmaxCrossEntropyHasTheGradientSoftmaxMinusLabels) {
  const Array labels = nn::one_hot(asarray({0, 1}), 3);
  EXPECT_TRUE(is(labels, float32, {2, 3}, {1, 0, 0, 0, 1, 0}));
  const auto [loss, gradient] = value_and_grad([&](const Array& x) {
    return nn::softmax_cross_entropy(x, labels);
  })(floats({0, 1, -kInf, 500, 500, 500}, Shape{2, 3}));
  EXPECT_TRUE(near(loss, {(soft(1) + std::log(3)) / 2}));
  EXPECT_TRUE(near(gradient, {-logistic(1) / 2, logistic(1) / 2, 0, 1.0 / 6, -1.0 / 3, 1.0 / 6}));
}

TEST(Dense, ASeedFixesWeightsOfTheStatedVariance) {
  // The C++ standard gives the 10,000th number of mt19937_64 from the seed 5489.
  const nn::Dense layer = nn::dense(6, 2000, 5489, nn::Init::He, float64);
  EXPECT_EQ(reshape(layer.weight, -1)[9999].item(), ((9981545732273789042ULL >> 11) * 0x1p-52) - 1);
  EXPECT_TRUE(near(var(layer.weight), {2.0 / 6}, 0.03));
  EXPECT_TRUE(near(var(nn::dense(100, 300, 1, nn::Init::Glorot).weight), {2.0 / 400}, 0.03));
  EXPECT_TRUE(near(var(nn::dense(100, 300, 1, nn::Init::LeCun).weight), {1.0 / 100}, 0.03));
  EXPECT_TRUE(is(layer.bias, float64, {2000}, Doubles(2000, 0)));

  const auto layers = nn::dense_layers({1, 1, 1}, 7);
  EXPECT_NE(layers.at(0).weight.item(), layers.at(1).weight.item());
  EXPECT_TRUE(near(nn::Dense{counting({2, 2}), floats({10, 20})}(ones({1, 2})), {12, 24}));
}

}  // namespace
}  // namespace hotfuse
