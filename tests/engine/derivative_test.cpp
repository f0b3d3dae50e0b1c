// The engine's derivatives, against central differences that the scalar reference computes.
#include <algorithm>
#include <random>

#include "engine/harness.hpp"
#include "ir/autodiff.hpp"

namespace hotfuse::testing {
namespace {

using reference::Values;
using Arrays = std::vector<Values>;

constexpr double kStep = 0x1p-20;
constexpr double kTolerance = 1e-6;

double real(Bits bits) { return bits_to_double(DType::Float64, bits); }
Bits bits_of(double value) { return bits_from_double(DType::Float64, value); }

/// The slope of each output, as the first inputs move along `direction`.
Arrays slopes(const ir::Graph& graph, const Arrays& inputs, const Arrays& direction) {
  const auto at = [&](double step) {
    Arrays moved = inputs;
    for (std::size_t i = 0; i < direction.size(); ++i) {
      for (std::size_t j = 0; j < direction[i].size(); ++j) {
        moved[i][j] = bits_of(real(inputs[i][j]) + (step * real(direction[i][j])));
      }
    }
    return reference::run(graph, moved);
  };
  Arrays result = at(kStep);
  const Arrays below = at(-kStep);
  for (std::size_t i = 0; i < result.size(); ++i) {
    for (std::size_t j = 0; j < result[i].size(); ++j) {
      result[i][j] = bits_of((real(result[i][j]) - real(below[i][j])) / (2 * kStep));
    }
  }
  return result;
}

/// The gradient of the outputs' weighted sum, an input element at a time.
Arrays gradient(const ir::Graph& graph, const Arrays& inputs, const Arrays& weights) {
  Arrays unit;
  for (const Values& values : inputs) unit.emplace_back(values.size(), bits_of(0));
  Arrays result = unit;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    for (std::size_t j = 0; j < inputs[i].size(); ++j) {
      unit[i][j] = bits_of(1);
      const Arrays column = slopes(graph, inputs, unit);
      unit[i][j] = bits_of(0);
      double total = 0;
      for (std::size_t k = 0; k < weights.size(); ++k) {
        for (std::size_t l = 0; l < weights[k].size(); ++l) {
          total += real(weights[k][l]) * real(column[k][l]);
        }
      }
      result[i][j] = bits_of(total);
    }
  }
  return result;
}

/// Checks both modes, and second derivatives by three of their compositions. A second derivative is
/// compared with the slope of a first, which has itself been compared with the function's.
void check_derivatives(reference::Case test) {
  ir::Graph& graph = test.graph;
  const ir::NodeVector variables(graph.inputs().begin(), graph.inputs().end());
  const ir::NodeVector results(graph.outputs().begin(), graph.outputs().end());
  std::mt19937 random;
  const auto random_like = [&](ir::Nodes nodes) {
    Arrays arrays;
    for (const ir::NodeId id : nodes) {
      for (Bits& bits : arrays.emplace_back(graph[id].size())) {
        bits = bits_of((static_cast<double>(random()) * 0x1p-31) - 1);
      }
    }
    return arrays;
  };
  const Arrays direction = random_like(variables);
  const Arrays weights = random_like(results);
  const Arrays expected_gradient = gradient(graph, test.inputs, weights);

  const auto add_inputs = [&](ir::Nodes like, const Arrays& values) {
    ir::NodeVector added;
    for (const ir::NodeId id : like)
      added.push_back(graph.add_input(DType::Float64, graph[id].shape));
    test.inputs.insert(test.inputs.end(), values.begin(), values.end());
    test.layouts.resize(test.inputs.size());
    return added;
  };
  const auto add_outputs = [&](ir::Nodes nodes) {
    for (const ir::NodeId id : nodes) graph.add_output(id);
    return graph.outputs().size() - nodes.size();
  };
  const ir::NodeVector tangents = add_inputs(variables, direction);
  const ir::NodeVector forward = ir::jvp(graph, variables, tangents, results);
  const ir::NodeVector reverse = ir::vjp(graph, variables, results, add_inputs(results, weights));
  const std::size_t forward_at = add_outputs(forward);
  const std::size_t reverse_at = add_outputs(reverse);
  const Arrays slope = slopes(graph, test.inputs, direction);

  struct Check {
    const char* mode;
    std::size_t first_output;
    std::span<const Values> expected;
  };
  const auto of_reverse = std::span(slope).subspan(reverse_at);
  const std::vector<Check> checks{
      {"forward", forward_at, std::span(slope).first(results.size())},
      {"reverse", reverse_at, expected_gradient},
      {"forward over forward", add_outputs(ir::jvp(graph, variables, tangents, forward)),
       std::span(slope).subspan(forward_at, results.size())},
      {"forward over reverse", add_outputs(ir::jvp(graph, variables, tangents, reverse)),
       of_reverse},
      // The Hessian is symmetric.
      {"reverse over reverse", add_outputs(ir::vjp(graph, variables, reverse, tangents)),
       of_reverse},
  };
  const Arrays outputs = execute(graph, test.inputs, test.layouts);
  for (const auto& [mode, first_output, expected] : checks) {
    for (std::size_t i = 0; i < expected.size(); ++i) {
      const double tolerance = kTolerance * (1 + largest(DType::Float64, expected[i]));
      EXPECT_EQ(reference::difference(DType::Float64, outputs[first_output + i],
                                      {expected[i], tolerance}),
                "")
          << mode << ", array " << i;
    }
  }
}

using Derivatives = OnEachTarget;

TEST_P(Derivatives, OfRandomGraphsAgreeWithFiniteDifferences) {
  for (std::uint64_t seed = 0; seed < case_count(40, 1000) && !HasFailure(); ++seed) {
    reference::Case test = reference::random_case(seed, reference::Flavour::Smooth);
    SCOPED_TRACE("seed " + std::to_string(seed) + "\n" + reference::describe(test));
    check_derivatives(std::move(test));
  }
}

TEST_P(Derivatives, OfEveryElementwiseOpAgreeWithFiniteDifferences) {
  for (int number = static_cast<int>(ir::Op::Neg); number < static_cast<int>(ir::Op::Equal);
       ++number) {
    const auto op = static_cast<ir::Op>(number);
    if (!accepts(op, DType::Float64)) continue;
    SCOPED_TRACE(info(op).name);
    reference::Case test;
    const bool needs_positive =
        op == ir::Op::Sqrt || op == ir::Op::Pow || (op >= ir::Op::Log && op <= ir::Op::Log10);
    const std::array<std::array<double, 5>, 2> points{
        {{0.3, 1.2, 2.7, needs_positive ? 0.6 : -0.6, needs_positive ? 2.2 : -2.2},
         {0.8, -0.7, 1.1, 1.9, -0.9}}};
    for (const auto& point : std::span(points).first(info(op).arity)) {
      test.graph.add_input(DType::Float64, ir::IntVector{std::ssize(point)});
      std::ranges::transform(point, std::back_inserter(test.inputs.emplace_back()), bits_of);
      test.layouts.emplace_back();
    }
    test.graph.add_output(test.graph.add(op, test.graph.inputs()));
    check_derivatives(std::move(test));
  }
}

INSTANTIATE_TEST_SUITE_P(Cpu, Derivatives, ::testing::ValuesIn(cpu_targets()), target_label);

}  // namespace
}  // namespace hotfuse::testing
