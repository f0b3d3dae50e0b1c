#include "ir/simplify.hpp"

#include <gtest/gtest.h>

#include "ir/autodiff.hpp"
#include "reference/random_graph.hpp"
#include "reference/sketch.hpp"

namespace hotfuse::reference {
namespace {

using ir::Expr;
using ir::Op;
using Formula = std::function<Expr(Expr x, Expr w)>;

/// The formula of two 8x8 inputs, simplified.
ir::Graph simplified(const Formula& formula) {
  Sketch sketch;
  const Expr x = sketch.input({8, 8});
  sketch.output({formula(x, sketch.input({8, 8}))});
  return ir::simplify(sketch.graph);
}

/// The arithmetic that is left, in the op table's units.
std::int64_t cost(const Formula& formula) {
  const ir::Graph graph = simplified(formula);
  std::int64_t total = 0;
  for (std::uint32_t id = 0; id < graph.size(); ++id) {
    const ir::Node node = graph[ir::NodeId{id}];
    const ir::OpClass kind = info(node.op).op_class;
    if (kind == ir::OpClass::Elementwise) total += info(node.op).cost * node.size();
    if (kind == ir::OpClass::Reduction) total += graph[node.operands[0]].size();
    if (kind == ir::OpClass::Contraction) {
      total += node.size() * graph[node.operands[0]].shape.back();
    }
  }
  return total;
}

/// The gradient by x of the formula's sum.
Formula reverse(const Formula& formula) {
  return [=](Expr x, Expr w) {
    const Expr watched(x.graph(), x.graph().add_watch(x.id()));
    const Expr total = summed(formula(watched, w), {0, 1});
    return Expr(x.graph(), ir::vjp(x.graph(), std::array{watched.id()}, std::array{total.id()},
                                   std::array{total.filled(1).id()})[0]);
  };
}

/// The formula's tangent as every element of x moves by 1.
Formula forward(const Formula& formula) {
  return [=](Expr x, Expr w) {
    const Expr watched(x.graph(), x.graph().add_watch(x.id()));
    const Expr result = formula(watched, w);
    return Expr(x.graph(), ir::jvp(x.graph(), std::array{watched.id()},
                                   std::array{x.filled(1).id()}, std::array{result.id()})[0]);
  };
}

struct Derived {
  const char* name;
  Formula function;
  Formula first;
  Formula second;
};

TEST(Simplify, AnElementwiseDerivativeCostsWhatOneDerivedByHandDoes) {
  const auto sin = [](Expr x) { return x.apply(Op::Sin); };
  const auto cos = [](Expr x) { return x.apply(Op::Cos); };
  const auto exp = [](Expr x) { return x.apply(Op::Exp); };
  const auto tanh = [](Expr x) { return x.apply(Op::Tanh); };
  const std::vector<Derived> cases{
      {"square", [](Expr x, Expr) { return x * x; }, [](Expr x, Expr) { return x * 2; },
       [](Expr x, Expr) { return x.filled(2); }},
      {"sine", [&](Expr x, Expr) { return sin(x); }, [&](Expr x, Expr) { return cos(x); },
       [&](Expr x, Expr) { return -sin(x); }},
      {"logarithm", [](Expr x, Expr) { return x.apply(Op::Log); },
       [](Expr x, Expr) { return 1 / x; }, [](Expr x, Expr) { return -(1 / x / x); }},
      {"decay", [&](Expr x, Expr w) { return exp(-(x * w)); },
       [&](Expr x, Expr w) { return -(w * exp(-(x * w))); },
       [&](Expr x, Expr w) { return w * w * exp(-(x * w)); }},
      {"tanh", [&](Expr x, Expr) { return tanh(x); },
       [&](Expr x, Expr) { return 1 - (tanh(x) * tanh(x)); },
       [&](Expr x, Expr) { return tanh(x) * -2 * (1 - (tanh(x) * tanh(x))); }},
  };
  for (const auto& [name, function, first, second] : cases) {
    EXPECT_LE(cost(reverse(function)), cost(first)) << name;
    EXPECT_LE(cost(forward(function)), cost(first)) << name;
    // By hand -2y takes one multiply, where the rule for y*y adds and then negates.
    const std::int64_t allowed = cost(second) + (name == std::string_view("tanh") ? 64 : 0);
    EXPECT_LE(cost(reverse(reverse(function))), allowed) << name;
    EXPECT_LE(cost(forward(reverse(function))), allowed) << name;
  }
}

TEST(Simplify, TheGradientOfLeastSquaresCostsWhatOneDerivedByHandDoes) {
  const auto residual = [](Expr x, Expr w) { return w.apply(Op::Matmul, x) - w; };
  EXPECT_LE(
      cost(reverse([&](Expr x, Expr w) { return residual(x, w) * residual(x, w); })),
      cost([&](Expr x, Expr w) { return transposed(w).apply(Op::Matmul, residual(x, w) * 2); }));
}

TEST(Simplify, ArithmeticIsDoneBeforeABroadcast) {
  const auto row = [](Expr x) { return like(sliced(x, {0, 1, 1, 0, 1, 8}), x); };
  EXPECT_EQ(cost([&](Expr x, Expr w) { return row(x) * row(w); }), 8);
}

TEST(Simplify, ViewsThatUndoEachOtherVanish) {
  const ir::Graph graph = simplified([](Expr x, Expr) {
    const auto flip = [](Expr y) { return sliced(y, {7, -1, 8, 0, 1, 8}); };
    return reshaped(reshaped(transposed(transposed(flip(flip(x)))), {4, 16}), {8, 8});
  });
  EXPECT_EQ(graph.outputs()[0], graph.inputs()[0]);
}

TEST(Simplify, DropsOnlyTheIdentitiesThatHoldForEveryFloat) {
  EXPECT_EQ(cost([](Expr x, Expr) { return -(-(((x * 1) - 0.0) + -0.0)); }), 0);
  EXPECT_EQ(cost([](Expr x, Expr) { return x + 0.0; }), 64);  // Not at -0.
  EXPECT_EQ(cost([](Expr x, Expr) { return x * 0.0; }), 64);  // Not at NaN.
}

TEST(Simplify, KeepsTheValuesOfRandomGraphs) {
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    const Case test = random_case(seed);
    const std::vector<Values> outputs = run(ir::simplify(test.graph), test.inputs);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      ASSERT_EQ(difference(test.graph[test.graph.outputs()[i]].dtype, outputs[i], test.outputs[i]),
                "")
          << "seed " << seed << "\n"
          << describe(test);
    }
  }
}

}  // namespace
}  // namespace hotfuse::reference
