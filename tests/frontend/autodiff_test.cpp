#include "expect.hpp"

namespace hotfuse {
namespace {

Array cube(const Array& x) { return x * x * x; }
Array dot(const Array& x, const Array& y) { return sum(x * y); }

TEST(Grad, NestsToAnyOrderInsideAndOutsideJit) {
  const Array x = asarray(2.0);
  EXPECT_TRUE(is(grad(cube)(x), float32, {}, {12}));
  EXPECT_TRUE(near(jit(grad(grad(cube)))(x), {12}));
  EXPECT_TRUE(near(grad(jit(grad(grad(cube))))(x), {6}));
  EXPECT_TRUE(near(grad(grad(grad(grad(cube))))(x), {0}));
  EXPECT_TRUE(near(grad(cube)(0.1), {0.03}, 1e-15));
}

TEST(Grad, TakesTreesArgnumsAndAux) {
  const Array x = floats({1, 2});
  const Array y = floats({3, 4});
  EXPECT_TRUE(near(grad<1>(dot)(x, y), {1, 2}));
  const auto [by_y, by_x] = grad<1, 0>(dot)(x, y);
  EXPECT_TRUE(near(by_y, {1, 2}));
  EXPECT_TRUE(near(by_x, {3, 4}));

  const auto f = [](const nn::Dense& layer, const Array& input, int times) {
    return std::pair{sum(layer(input)) * times, std::vector{input + 1}};
  };
  const nn::Dense layer{ones({2, 1}), zeros({1})};
  const auto [output, grads] = value_and_grad(f)(layer, x, 10);
  EXPECT_TRUE(near(output.first, {30}));
  EXPECT_TRUE(near(output.second.at(0), {2, 3}));
  EXPECT_TRUE(is(grads.weight, float32, {2, 1}, {10, 20}));
  EXPECT_TRUE(near(grads.bias, {10}));
  EXPECT_TRUE(near(grad(f)(layer, x, 1).second.at(0), {2, 3}));
}

TEST(Grad, TellsAnArgumentFromTheSameArrayElsewhere) {
  const Array x = floats({1, 2});
  EXPECT_TRUE(near(grad(dot)(x, x), {1, 2}));
  const auto outer = [](const Array& a) {
    return a * grad([&](const Array& b) { return a + b; })(a);
  };
  EXPECT_TRUE(near(grad(outer)(3.0), {1}));
}

TEST(Grad, StopsAtStopGradient) {
  const auto f = [](const Array& x) { return x * stop_gradient(std::vector{x})[0]; };
  EXPECT_TRUE(near(grad(f)(3.0), {3}));
  EXPECT_TRUE(near(grad(grad(f))(3.0), {0}));
}

TEST(Grad, RefusesWhatHasNoGradient) {
  EXPECT_ERROR(grad(cube)(ones({2})), Type, "grad: the function returned float32(2,)");
  EXPECT_ERROR(value_and_grad(cube)(ones({}, int32)), Type, "value_and_grad: only floats");
}

TEST(Jvp, PushesTangentsThroughTrees) {
  const auto f = [](const Array& x, const Array& y) { return std::pair{x * y, x > y}; };
  const auto [value, tangent] =
      jvp(f, std::tuple{floats({1, 5}), floats({3, 4})}, std::tuple{floats({1, 2}), 10});
  EXPECT_TRUE(near(value.first, {3, 20}));
  EXPECT_TRUE(near(tangent.first, {13, 58}));
  EXPECT_TRUE(is(tangent.second, bool_, {2}, {0, 0}));
  EXPECT_ERROR(jvp(cube, ones({2}), ones({3})), Type,
               "jvp: tangent 0 is float32(3,), but its array is float32(2,)");
}

TEST(Vjp, CallsTheFunctionOnceAndThePullbackAnywhere) {
  int calls = 0;
  double scale = 2;
  const auto f = [&](const Array& x, const Array& y) {
    ++calls;
    return scale * x * nn::relu(y);
  };
  const auto linearized = vjp(f, floats({1, 2}), floats({3, -4}));
  const auto& pullback = linearized.second;
  scale = 100;
  EXPECT_TRUE(near(linearized.first, {6, 0}));
  EXPECT_TRUE(near(std::get<0>(pullback(floats({1, 10}))), {6, 0}));
  EXPECT_TRUE(near(std::get<1>(jit(pullback)(floats({5, 1}))), {10, 0}));
  const auto total = [&](const Array& cotangent) { return sum(std::get<0>(pullback(cotangent))); };
  EXPECT_TRUE(near(grad(total)(ones({2})), {6, 0}));
  EXPECT_EQ(calls, 1);
  EXPECT_ERROR(pullback(ones({2}, float64)), Type, "vjp: cotangent 0 is float64(2,)");
}

TEST(Vjp, InsideATraceCanBeDifferentiatedButNotKept) {
  std::function<std::tuple<Array>(const Array&)> kept;
  const auto slope = [&](const Array& x) {
    kept = vjp(cube, x).second;
    return std::get<0>(kept(1));
  };
  EXPECT_TRUE(near(grad(slope)(asarray(5.0)), {30}));
  EXPECT_ERROR(kept(1), State, "vjp: this pullback escaped");
}

/// x, pretending to be exp(x) to every order.
Array pretender(const Array& x) {
  return custom_jvp([](const Array& v) { return v; },
                    [](const Array& v, const Array& dv) { return pretender(v) * dv; })(x);
}

TEST(CustomJvp, ServesBothModesAndOutlivesItsFunctionObject) {
  EXPECT_TRUE(near(pretender(3.0), {3}));
  EXPECT_TRUE(near(jvp(pretender, 3.0, 2.0).second, {6}));
  EXPECT_TRUE(near(jit(grad(grad(grad(pretender))))(3.0), {3}));
}

TEST(CustomJvp, TakesSeveralArgumentsAndResults) {
  const auto f = custom_jvp([](const Array& x, const Array& y) { return std::pair{x + y, x - y}; },
                            [](const Array&, const Array&, const Array& dx, const Array& dy) {
                              return std::pair{10 * dx, 100 * dy};
                            });
  const auto [dx, dy] = grad<0, 1>([&](const Array& x, const Array& y) {
    const auto [a, b] = f(x, y);
    return a + (2 * b);
  })(1.0, 1.0);
  EXPECT_TRUE(near(dx, {10}));
  EXPECT_TRUE(near(dy, {200}));
}

TEST(CustomJvp, RefusesToLoseTheDerivativeOfACapturedArray) {
  const auto scaled = [](const Array& x, const Array& by) {
    return custom_jvp([by](const Array& v) { return v * by; },
                      [by](const Array&, const Array& dv) { return dv * by; })(x);
  };
  EXPECT_TRUE(near(jit(grad(scaled))(2.0, 5.0), {5}));
  EXPECT_ERROR(grad<1>(scaled)(2.0, 5.0), Value, "custom_jvp: the function uses an array");
  EXPECT_ERROR(grad([&](const Array& x) { return scaled(x, x); })(2.0), Value, "custom_jvp:");
}

TEST(CustomVjp, ReplacesTheBackwardPass) {
  const auto product = custom_vjp(
      dot, [](const Array& x, const Array& y) { return std::pair{dot(x, y), std::pair{x, y}}; },
      [](const std::pair<Array, Array>& saved, const Array& g) {
        return std::tuple{clip(g * saved.second, -1, 1), g * saved.first};
      });
  const auto [dx, dy] = grad<0, 1>(product)(floats({1, 2}), floats({0.5, -4}));
  EXPECT_TRUE(near(dx, {0.5, -1}));
  EXPECT_TRUE(near(dy, {1, 2}));
  const auto again = [&](const Array& y) { return sum(grad(product)(ones({2}), y)); };
  EXPECT_TRUE(near(grad(again)(floats({0.5, -4})), {1, 0}));
  EXPECT_ERROR(jvp(product, std::tuple{1.0, 1.0}, std::tuple{1.0, 1.0}), Type,
               "custom_vjp: forward mode needs");
}

TEST(CustomVjp, ACotangentOfTheWrongShapeIsAnError) {
  const auto f = custom_vjp(
      cube, [](const Array& x) { return std::pair{cube(x), x}; },
      [](const Array&, const Array&) { return ones({2}); });
  EXPECT_ERROR(grad(f)(ones({})), Type, "custom_vjp: cotangent 0 is float32(2,)");
}

}  // namespace
}  // namespace hotfuse
