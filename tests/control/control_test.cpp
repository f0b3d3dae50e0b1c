// Loops, vmap and integer indices: their values, their errors, and the graphs that they become.
#include "control/graphs.hpp"
#include "ir/loop.hpp"

namespace hotfuse {
namespace {

using ir::Op;

std::vector<ir::Node> nodes_of(const ir::Graph& graph, Op op) {
  std::vector<ir::Node> found;
  for (std::size_t i = 0; i < graph.size(); ++i) {
    const ir::Node node = graph[static_cast<ir::NodeId>(i)];
    if (node.op == op) found.push_back(node);
  }
  return found;
}

std::vector<ir::Loop> loops_of(const ir::Graph& graph) {
  std::vector<ir::Loop> loops;
  for (const ir::Node& node : nodes_of(graph, Op::Loop)) loops.emplace_back(graph, node);
  return loops;
}

std::size_t rows_of(const ir::Loop& loop) { return loop.result_count() - loop.form.carries; }

std::pair<Array, Array> running_sum(const Array& total, const Array& x) {
  return {total + x, total};
}

Array halvings(const Array& x, std::optional<std::int64_t> max_steps = {}) {
  return while_loop([](const Array& y) { return y > 1; }, [](const Array& y) { return y / 2; }, x,
                    max_steps);
}

/// The loss of a recurrent network, whose state is a batch of rows or one row.
Array recurrent(const nn::Dense& layer, const Array& state, std::int64_t length) {
  const auto step = [&](const Array& h) {
    const Array next = tanh(layer(h));
    return std::pair{next, Nothing()};
  };
  return sum(square(scan(step, state, length).first));
}

const nn::Dense& layer() {
  static const nn::Dense kLayer{wavy({4, 4}, 1), wavy({4}, 2)};
  return kLayer;
}

TEST(Scan, CarriesAndStacksInEitherDirection) {
  const Array xs = doubles({1, 2, 3});
  EXPECT_TRUE(gives([&] { return scan(running_sum, 10, xs); }, {16, 10, 11, 13}));
  EXPECT_TRUE(gives([&] { return scan(running_sum, 10, xs, {}, true); }, {16, 15, 13, 10}));
  EXPECT_TRUE(gives([&] { return scan(running_sum, 10, xs[Slice(0, 0)]); }, {10}));
  EXPECT_TRUE(gives([&] { return scan(running_sum, 10, xs[Slice(0, 1)]); }, {11, 10}));
  EXPECT_TRUE(gives([&] { return scan([](const Array& n) { return std::pair{n * 2, n}; }, 1, 4); },
                    {16, 1, 2, 4, 8}));
}

// The simplifier takes the rows of a range from the round's number, which one round does not have.
TEST(Scan, TakesItsRowsFromARangeOfAnyLength) {
  const auto over = [](std::int64_t length) {
    return [=] { return scan(running_sum, 10, arange(length, int64)); };
  };
  EXPECT_TRUE(gives(over(0), {10}));
  EXPECT_TRUE(gives(over(1), {10, 10}));
  EXPECT_TRUE(gives(over(3), {13, 10, 10, 11}));
}

TEST(Scan, ANumberTakesTheDTypeThatItMeets) {
  const frontend::Traced graph = traced([] { return scan(running_sum, 0, zeros({3}, float16)); });
  EXPECT_EQ(graph.outputs[0].dtype, float16);
  EXPECT_EQ(graph.outputs[1].dtype, float16);
  EXPECT_FALSE(graph.outputs[0].weak);
}

TEST(Scan, EmptyArraysSimplifyAway) {
  const Array xs = doubles({1, 2, 3});
  const auto step = [](const std::pair<Array, Array>& carry, const std::pair<Array, Array>& x) {
    const Array none = carry.first + x.first;
    return std::pair{std::pair{none, carry.second + x.second + sum(none)}, none};
  };
  EXPECT_TRUE(gives(
      [&] { return scan(step, std::pair{zeros({0}), xs[0]}, std::pair{zeros({3, 0}), xs}); }, {7}));
  EXPECT_TRUE(
      gives([&] { return vmap(halvings, {0, unmapped})(xs[Slice(0, 0)], std::optional(3)); }, {}));
}

TEST(Loops, RunOutsideJitAndTellBodiesApart) {
  const Array x = doubles({3}, Shape());
  for (const double factor : {2.0, 3.0}) {
    const auto scale = [&](const Array& y) { return std::pair{y * factor, Nothing()}; };
    EXPECT_EQ(scan(scale, x, 2).first.item(), 3 * factor * factor);
  }
  EXPECT_EQ(halvings(x).item(), 0.75);
  EXPECT_EQ(cond(x > 0, [](const Array& y) { return y + 1; }, negative, x).item(), 4);
  EXPECT_EQ(std::get<0>(vjp([](const Array& y) { return halvings(y, 9); }, x).second(1)).item(),
            0.25);
}

TEST(WhileLoop, EndsAtItsConditionOrItsBound) {
  const Array x = doubles({40, 0.5});
  EXPECT_TRUE(gives(
      [&] { return Arrays{halvings(x[0]), halvings(x[1]), halvings(x[0], 2), halvings(x[0], 0)}; },
      {0.625, 0.5, 10, 40}));
  EXPECT_TRUE(gives([&] { return jvp([](const Array& y) { return halvings(y); }, x[0], 1); },
                    {0.625, 1.0 / 64}));
  EXPECT_TRUE(gives([&] { return grad([](const Array& y) { return halvings(y, 20); })(x[0]); },
                    {1.0 / 64}));
}

TEST(WhileLoop, WhatHasNoDerivativeNeedsNoBound) {
  const Array x = doubles({40}, Shape());
  const auto scaled = [](const Array& y) { return y * halvings(stop_gradient(y)); };
  EXPECT_TRUE(gives([&] { return grad(scaled)(x); }, {0.625}));
}

TEST(Cond, TheOtherSideReachesNoDerivative) {
  const auto root = [](const Array& x) {
    const auto once = [&] { return cond(x > 0, [&] { return sqrt(x); }, [&] { return 3 * x; }); };
    return once() + once();
  };
  const Array xs = doubles({4, -1});
  EXPECT_TRUE(gives([&] { return value_and_grad(root)(xs[1]); }, {-6, 6}));
  EXPECT_TRUE(gives([&] { return vmap(grad(root))(xs); }, {0.5, 6}));
  EXPECT_TRUE(gives(
      [&] { return grad([&](const Array& all) { return sum(vmap(root)(all)); })(xs); }, {0.5, 6}));

  const Array rows = doubles({1, 2, -1, kNan}, Shape{2, 2});
  const auto total = [&](const Array& w) {
    return sum(vmap([&](const Array& x) {
      return cond(x[0] > 0, [&] { return sum(matmul(x, w)); }, [] { return 0; });
    })(rows));
  };
  EXPECT_TRUE(gives([&] { return grad(total)(ones({2, 2}, float64)); }, {1, 1, 2, 2}));
}

TEST(Cond, ALaneOnTheOtherSideEntersNoLoop) {
  const auto guarded = [](const Array& x) {
    return cond(isfinite(x), [&] { return halvings(x); }, [] { return -1; });
  };
  const Array xs = doubles({3, kInf, 8});
  EXPECT_TRUE(gives([&] { return vmap(guarded)(xs); }, {0.75, -1, 1}));
}

TEST(Vmap, MapsAnyAxes) {
  const Array x = counting<double>({2, 3});
  const auto both = [](const Array& a, const Array& b) { return a * b; };
  EXPECT_TRUE(
      gives([&] { return vmap(both, {1, unmapped})(x, x[{Slice(), 2}]); }, {0, 15, 2, 20, 4, 25}));
  EXPECT_TRUE(gives([&] { return vmap(both, {-1, 0}, 1)(x, x[0]); }, {0, 1, 4, 0, 4, 10}));
  EXPECT_TRUE(gives([&] { return vmap([](const Array&) { return 7; })(x); }, {7, 7}));
}

TEST(Vmap, EachLaneTakesItsOwnRounds) {
  const Array x = doubles({40, 0.5, 3, 4}, Shape{2, 2});
  const auto one = [](const Array& y) { return halvings(y, 10); };
  EXPECT_TRUE(gives([&] { return vmap(vmap(value_and_grad(one)))(x); },
                    {0.625, 0.5, 0.75, 1, 1.0 / 64, 1, 0.25, 0.25}));
}

TEST(Vmap, ASharedMatrixGivesOnePlainProduct) {
  const Array& w = layer().weight;
  const Array rows = wavy({5, 4}, 3);
  const ir::Graph graph = simplified(
      traced([&] { return vmap([&](const Array& x) { return matmul(w, matmul(x, w)); })(rows); }));
  ASSERT_EQ(nodes_of(graph, Op::Matmul).size(), 2);
  for (const ir::Node& product : nodes_of(graph, Op::Matmul)) {
    EXPECT_EQ(Shape(product.shape), Shape({5, 4}));
  }
  EXPECT_TRUE(nodes_of(graph, Op::Broadcast).empty());
}

TEST(Vmap, ACounterThatAllLanesShareStaysAScalar) {
  const auto solve = [](const Array& x) {
    using Carry = std::pair<Array, Array>;
    return while_loop([](const Carry& c) { return c.first < 3; },
                      [](const Carry& c) { return Carry{c.first + 1, c.second * c.first}; },
                      Carry{1, x});
  };
  const Array xs = doubles({1, 2, 3});
  EXPECT_TRUE(gives([&] { return vmap(solve)(xs); }, {3, 3, 3, 2, 4, 6}));
  const ir::Graph graph = simplified(traced([&] { return vmap(solve)(xs); }));
  const ir::Loop loop = loops_of(graph).at(0);
  EXPECT_EQ(loop.form.carries, 3);
  EXPECT_TRUE(graph[loop.carries()[0]].shape.empty() && graph[loop.carries()[1]].shape.empty());
}

TEST(Vmap, KeepsCustomRulesThroughLoops) {
  const auto doubled =
      custom_vjp([](const Array& w, const Array& x) { return w * x; },
                 [](const Array& w, const Array& x) { return std::pair{w * x, std::pair{w, x}}; },
                 [](const std::pair<Array, Array>& saved, const Array& g) {
                   return std::tuple{2 * g * saved.second, g * saved.first};
                 });
  const Array xs = doubles({1, 2});
  const auto total = [&](const Array& w) {
    return sum(vmap([&](const Array& x) {
      return scan([&](const Array& y) { return std::pair{doubled(w, y), Nothing()}; }, x, 2).first +
             doubled(w, x);
    })(xs));
  };
  EXPECT_TRUE(gives([&] { return grad(total)(doubles({5}, Shape())); }, {2 * 3 * ((2 * 5) + 1)}));
}

TEST(Jacobians, HaveTheResultsAxesFirst) {
  const Array x = doubles({2, 3});
  const auto curve = [](const Array& y) { return stack({y[0] * y[1], square(y[1]), y[0]}); };
  EXPECT_TRUE(gives([&] { return jacfwd(curve)(x); }, {3, 2, 0, 6, 1, 0}));
  using Pair = std::pair<Array, Array>;
  const auto surface = [](const Pair& p) { return sum(p.first * p.first) * p.second; };
  EXPECT_TRUE(gives([&] { return hessian(surface)(Pair{x, x[1]}); }, {6, 0, 0, 6, 4, 6, 4, 6, 0}));
  const auto power = [](const Array& /*unused*/, const Array& y) {
    return sum(scan([&](const Array& c) { return std::pair{c * y, Nothing()}; }, y, 2).first);
  };
  EXPECT_TRUE(gives([&] { return hessian<1>(power)(0, x); }, {12, 0, 0, 18}));
}

TEST(Indices, WrapOnceAndOtherwiseTouchNothing) {
  const Array x = counting<double>({2, 3});
  const Array at = asarray({2, -1, 3, -4}, {2, 2});
  EXPECT_TRUE(gives([&] { return take(x, at, 1); }, {2, 2, 0, 0, 5, 5, 0, 0}));
  EXPECT_TRUE(gives([&] { return take(x, at); }, {2, 5, 3, 2}));
  EXPECT_TRUE(gives([&] { return x[at[0]]; }, {0, 0, 0, 3, 4, 5}));
  EXPECT_TRUE(gives([&] { return take(x, asarray({UINT64_MAX, std::uint64_t{1}})); }, {0, 1}));
  EXPECT_TRUE(gives([&] { return take(x, asarray({INT64_MIN, INT64_MAX})); }, {0, 0}));
  EXPECT_TRUE(gives([&] { return take(x[Slice(0, 0)], 1, 0); }, {0, 0, 0}));
  EXPECT_TRUE(gives([&] { return take_along_axis(x, asarray({1, -1}, {2, 1})); }, {1, 5}));
  EXPECT_TRUE(gives([&] { return take_along_axis(x, asarray({1, 0, 2}, {1, 3}), 0); }, {3, 1, 0}));
  EXPECT_TRUE(gives([&] { return scatter_add(x, at, 10, 1); }, {0, 1, 22, 3, 4, 25}));
  EXPECT_TRUE(gives([&] { return scatter_set(x[0], at, 10 * at); }, {0, 1, -10}));
  EXPECT_TRUE(gives([&] { return scatter_add(x[0], at[Slice(0, 0)], 1); }, {0, 1, 2}));
}

TEST(Indices, OnlyTheValueThatStaysHasADerivative) {
  const Array at = asarray({1, 9, 1, 0});
  const auto total = [&](const Array& x, const Array& values) {
    return sum(scatter_set(x, at, values) * doubles({2, 3, 5}));
  };
  EXPECT_TRUE(gives([&] { return grad<0, 1>(total)(zeros({3}, float64), ones({4}, float64)); },
                    {0, 0, 5, 0, 0, 3, 2}));
}

TEST(Graphs, AGradientIsTwoLoopsAndSumsAfterThem) {
  const Array batch = wavy({5, 4}, 3);
  const auto direct = [&](const nn::Dense& at) { return recurrent(at, batch, 7); };
  const auto mapped = [&](const nn::Dense& at) {
    return sum(vmap([&](const Array& row) { return recurrent(at, row, 7); })(batch));
  };
  for (const auto& loss : std::vector<std::function<Array(nn::Dense)>>{direct, mapped}) {
    const ir::Graph graph = simplified(traced([&] { return value_and_grad(loss)(layer()); }));
    const std::vector<ir::Loop> loops = loops_of(graph);
    ASSERT_EQ(loops.size(), 2);
    EXPECT_EQ(rows_of(loops[0]), 2);
    EXPECT_EQ(rows_of(loops[1]), 1);
    for (const ir::NodeId carry : loops[1].carries()) {
      EXPECT_EQ(Shape(graph[carry].shape), batch.shape());
    }
    EXPECT_EQ(nodes_of(loops[1].body, Op::Matmul).size(), 1);
    EXPECT_TRUE(nodes_of(loops[1].body, Op::ReduceSum).empty());
    ASSERT_EQ(nodes_of(graph, Op::Matmul).size(), 1);
    EXPECT_EQ(Shape(graph[nodes_of(graph, Op::Matmul)[0].operands[1]].shape), Shape({7 * 5, 4}));
  }
}

TEST(Graphs, ADerivativeRunsNestedLoopsOnce) {
  const Array row = wavy({4}, 3);
  const auto loss = [&](const nn::Dense& at) {
    const auto step = [&](const Array& y) { return y + recurrent(at, row * y, 3); };
    return while_loop([](const Array& y) { return y < 9; }, step, row[0], 6);
  };
  const auto mapped = [&](const nn::Dense& at) {
    return sum(vmap([&](const Array& x) { return loss({at.weight, at.bias * x}); })(row));
  };
  for (const auto& f : std::vector<std::function<Array(nn::Dense)>>{loss, mapped}) {
    const ir::Graph backward = simplified(traced([&] { return value_and_grad(f)(layer()); }));
    ASSERT_EQ(loops_of(backward).size(), 2);
    for (const ir::Loop& loop : loops_of(backward)) EXPECT_EQ(loops_of(loop.body).size(), 1);
    const ir::Graph forward = simplified(traced([&] { return jvp(f, layer(), layer()); }));
    ASSERT_EQ(loops_of(forward).size(), 1);
    EXPECT_EQ(loops_of(loops_of(forward)[0].body).size(), 1);
  }
}

TEST(Graphs, DoNotGrowWithTheTripCount) {
  const Array row = wavy({4}, 3);
  const auto size = [&](std::int64_t length) {
    return traced([&] { return grad(recurrent)(layer(), row, length); }).graph.size();
  };
  EXPECT_EQ(size(3), size(1'000'000));
}

TEST(Graphs, KeepOnlyWhatChangesInTheLoop) {
  const Array x = wavy({4}, 3);
  const auto step = [&](const std::array<Array, 3>& c, const std::pair<Array, Array>& row) {
    const std::array next{(c[0] * exp(c[1])) + row.first, c[1], sin(c[2] + row.second)};
    return std::pair{next, cos(c[0])};
  };
  const ir::Graph graph = simplified(traced([&] {
    return scan(step, std::array{x, x, x}, std::pair{ones({6, 4}, float64), wavy({6}, 1)}).first[0];
  }));
  const ir::Loop loop = loops_of(graph).at(0);
  EXPECT_EQ(loop.result_count(), 1);
  EXPECT_EQ(loop.form.stacks, 0);
  ASSERT_EQ(loop.constants().size(), 1);
  EXPECT_EQ(graph[loop.constants()[0]].op, Op::Exp);
}

TEST(Errors, NameTheCauseAndTheCure) {
  const Array x = counting({2, 3});
  const auto same = [](const Array& y) { return y; };
  EXPECT_ERROR(scan(running_sum, 0, x), Type,
               "scan: array 0 of the carry starts as a number, but the body returns float32(3,)");
  EXPECT_ERROR(scan(running_sum, counting<std::int8_t>({3}), x), Type,
               "scan: array 0 of the carry");
  EXPECT_ERROR(scan(running_sum, x[0], x, 3), Value, "scan: the first axis of float32(2, 3)");
  EXPECT_ERROR(scan(running_sum, 0, x[0][0]), Value, "scan: float32() has no axis");
  EXPECT_ERROR(halvings(x), Type, "while_loop: the condition is bool(2, 3)");
  EXPECT_ERROR(halvings(1, -1), Value, "while_loop: max_steps is -1");
  EXPECT_ERROR(grad([](const Array& y) { return halvings(y); })(2.0), Value,
               "while_loop: reverse mode needs a bound");
  EXPECT_ERROR(cond(
                   true, same, [](const Array& y) { return y[0]; }, x),
               Type, "cond: array 0 of the result is float32(2, 3) on one side and float32(3,)");
  EXPECT_ERROR(vmap(add, {0, 1})(x, x), Value,
               "vmap: the mapped axes of float32(2, 3) and float32(2, 3) do not match: 2 != 3");
  EXPECT_ERROR(vmap(same, {0, 0})(x), Value, "vmap: in_axes has 2 entries");
  EXPECT_ERROR(vmap(same, {unmapped})(x), Value, "vmap: no array is mapped");
  EXPECT_ERROR(jacfwd(same)(1), Type, "jacfwd: only floats");
  EXPECT_ERROR(x[x], Type, "index: the indices are float32(2, 3), but must be integers");
  EXPECT_ERROR(take_along_axis(x, 0), Value, "take_along_axis: float32(2, 3) and the indices");
  EXPECT_ERROR(scatter_add(x, 0, x), Value, "scatter_add: float32(2, 3) does not broadcast");
}

TEST(Errors, AnArrayCannotLeaveItsBody) {
  const auto leaking = [](const Array& xs) {
    Array inner;
    vmap([&](const Array& x) { return inner = x + 1; })(xs);
    return inner;
  };
  EXPECT_ERROR(jit(leaking)(counting({2})), State,
               "a float32() escaped from the loop body or vmap");
}

Array nested(int depth, const Array& x) {
  if (depth == 0) return 1.01 * x;
  const auto step = [&](const Array& y) { return std::pair{nested(depth - 1, y), Nothing()}; };
  return scan(step, x, 2).first;
}

TEST(Errors, NestingHasALimit) {
  const Array x = doubles({1}, Shape());
  EXPECT_TRUE(gives([&] { return grad([](const Array& y) { return nested(8, y); })(x); },
                    {std::pow(1.01, 256)}));
  EXPECT_ERROR(nested(9, x), Limit, "scan: loops and conds are nested past the limit of 8");
}

}  // namespace
}  // namespace hotfuse
