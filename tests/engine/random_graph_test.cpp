#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <random>

#include "engine/harness.hpp"
#include "ir/copy.hpp"
#include "reference/sketch.hpp"

namespace hotfuse::testing {
namespace {

using RandomGraphs = OnEachTarget;

/// Empty if the engine gives what the case expects.
std::string first_difference(const reference::Case& test) {
  try {
    const auto outputs = execute(test.graph, test.inputs, test.layouts);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const DType dtype = test.graph[test.graph.outputs()[i]].dtype;
      const std::string found = reference::difference(dtype, outputs[i], test.outputs[i]);
      if (!found.empty()) return "output " + std::to_string(i) + ": " + found;
    }
  } catch (const std::exception& error) {
    return error.what();
  }
  return {};
}

/// Axes in any order, with gaps, and some of them backwards. Or else dense.
ir::IntVector random_strides(ir::Ints shape, std::mt19937_64& random) {
  if (ir::element_count(shape) <= 1 || random() % 3 == 0) return {};
  std::vector<std::size_t> axes(shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  std::ranges::shuffle(axes, random);
  ir::IntVector strides(shape.size());
  std::int64_t step = random() % 4 == 0 ? 2 : 1;
  for (const std::size_t axis : axes) {
    strides[axis] = random() % 5 == 0 ? -step : step;
    step = (step * shape[axis]) + (random() % 2 == 0 ? 0 : 3);
  }
  return strides;
}

/// The same work, with each output written to memory of the caller's. Where an input has its type,
/// that is often the place.
reference::Case with_destinations(const reference::Case& test, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  reference::Case changed{.outputs = test.outputs};
  std::vector<std::optional<ir::NodeId>> places(test.inputs.size());
  const auto input = [&](std::size_t i) { return test.graph[test.graph.inputs()[i]]; };
  for (const ir::NodeId id : test.graph.outputs()) {
    const ir::Node output = test.graph[id];
    const ir::NodeId place = changed.graph.add_input(output.dtype, output.shape);
    changed.inputs.emplace_back(output.size());
    changed.layouts.push_back(
        {.strides = random_strides(output.shape, random),
         .donated = true,
         .destination = random() % 8 == 0 ? ir::Destination::Last : ir::Destination::Direct});
    for (std::size_t i = 0; i < places.size(); ++i) {
      const bool fits = input(i).dtype == output.dtype && ir::same(input(i).shape, output.shape);
      if (places[i] || !fits || random() % 4 == 0) continue;
      places[i] = place;
      changed.inputs.back() = test.inputs[i];
      break;
    }
  }
  ir::NodeVector inputs;
  for (std::size_t i = 0; i < places.size(); ++i) {
    inputs.push_back(places[i] ? *places[i]
                               : changed.graph.add_input(input(i).dtype, input(i).shape));
    if (places[i]) continue;
    changed.inputs.push_back(test.inputs[i]);
    changed.layouts.push_back({.strides = test.layouts[i].strides});
  }
  for (const ir::NodeId output : ir::inline_graph(test.graph, inputs, changed.graph)) {
    changed.graph.add_output(output);
  }
  return changed;
}

// HOTFUSE_TEST_SEED sets the first seed, to try other graphs or to repeat a failure.
// HOTFUSE_TEST_GRAPHS sets how many there are, and scales a full run alike. A sixth as many get
// destinations.
void expect_agreement(reference::Flavour flavour, std::uint64_t usual, std::uint64_t full,
                      bool has_destinations = false) {
  const char* chosen = std::getenv("HOTFUSE_TEST_SEED");
  const std::uint64_t first = chosen != nullptr ? std::stoull(chosen) : 0;
  const char* slice = std::getenv("HOTFUSE_TEST_GRAPHS");
  const std::uint64_t asked =
      (slice != nullptr ? std::stoull(slice) : usual) / (has_destinations ? 6 : 1);
  const std::uint64_t count = case_count(asked, full * asked / usual);
  int failures = 0;
  for (std::uint64_t seed = first; seed < first + count && failures < 3; ++seed) {
    reference::Case test = reference::random_case(seed, flavour);
    if (has_destinations) test = with_destinations(test, seed);
    const std::string found = first_difference(test);
    EXPECT_EQ(found, "") << "seed " << seed << "\n" << reference::describe(test);
    failures += found.empty() ? 0 : 1;
  }
}

TEST_P(RandomGraphs, AgreeWithTheScalarReference) {
  expect_agreement(reference::Flavour::Any, 300, 5000);
}

TEST_P(RandomGraphs, AgreeWithItInLoopsGathersAndScatters) {
  expect_agreement(reference::Flavour::Loops, 80, 3000);
}

TEST_P(RandomGraphs, AgreeWithItWhenResultsGoToTheCallersStridedMemory) {
  expect_agreement(reference::Flavour::Any, 300, 5000, true);
  expect_agreement(reference::Flavour::Loops, 80, 3000, true);
}

TEST_P(RandomGraphs, AgreeWithItWhenScalarsArePassedByValue) {
  std::uint64_t tried = 0;
  for (std::uint64_t seed = 0; tried < case_count(30, 500) && !HasFailure(); ++seed) {
    reference::Case test = reference::random_case(seed);
    bool has_scalar = false;
    for (std::size_t i = 0; i < test.layouts.size(); ++i) {
      if (!test.graph[test.graph.inputs()[i]].shape.empty()) continue;
      test.layouts[i] = {.by_value = true};
      has_scalar = true;
    }
    if (!has_scalar) continue;
    ++tried;
    EXPECT_EQ(first_difference(test), "") << "seed " << seed << "\n" << reference::describe(test);
  }
}

TEST_P(RandomGraphs, WithLongFloatSumsStayWithinTheirBounds) {
  for (const std::uint64_t seed : {1445, 4785}) {
    const reference::Case test = reference::random_case(seed);
    EXPECT_EQ(first_difference(test), "") << "seed " << seed << "\n" << reference::describe(test);
  }
}

using LongSums = OnEachTarget;

// Equal terms round the same way each time, so one float32 accumulator would be off by about 1e-3.
TEST_P(LongSums, OfEqualTermsDoNotDriftAlongAnyAxis) {
  constexpr std::int64_t kTerms = 200'000;
  constexpr float kTerm = 0.1F;
  reference::Sketch sketch;
  const ir::Expr rows = sketch.input({3, kTerms});
  const ir::Expr columns = sketch.input({kTerms, 3});
  sketch.output({reference::summed(rows, {1}), reference::summed(columns, {0}),
                 reference::summed(rows, {0, 1}) * (1.0 / 3),
                 rows.apply(ir::Op::Matmul, columns.filled(1))});
  const reference::Values terms(3 * kTerms, bits_from_double(DType::Float32, kTerm));
  const double total = double{kTerm} * kTerms;
  for (const reference::Values& sums : execute(sketch.graph, std::array{terms, terms})) {
    for (const Bits sum : sums)
      EXPECT_NEAR(bits_to_double(DType::Float32, sum), total, 1e-5 * total);
  }
}

INSTANTIATE_TEST_SUITE_P(Cpu, LongSums, ::testing::ValuesIn(cpu_targets()), target_label);
INSTANTIATE_TEST_SUITE_P(Cpu, RandomGraphs, ::testing::ValuesIn(cpu_targets()), target_label);

}  // namespace
}  // namespace hotfuse::testing
