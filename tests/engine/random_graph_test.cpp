#include <cstdlib>

#include "engine/harness.hpp"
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

// HOTFUSE_TEST_SEED sets the first seed, to try other graphs or to repeat a failure.
// HOTFUSE_TEST_GRAPHS sets how many there are, and scales a full run alike.
void expect_agreement(reference::Flavour flavour, std::uint64_t usual, std::uint64_t full) {
  const char* chosen = std::getenv("HOTFUSE_TEST_SEED");
  const std::uint64_t first = chosen != nullptr ? std::stoull(chosen) : 0;
  const char* slice = std::getenv("HOTFUSE_TEST_GRAPHS");
  const std::uint64_t asked = slice != nullptr ? std::stoull(slice) : usual;
  const std::uint64_t count = case_count(asked, full * asked / usual);
  int failures = 0;
  for (std::uint64_t seed = first; seed < first + count && failures < 3; ++seed) {
    const reference::Case test = reference::random_case(seed, flavour);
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
