#include <cstdlib>

#include "engine/harness.hpp"
#include "engine/sweep.hpp"
#include "reference/random_layouts.hpp"
#include "reference/sketch.hpp"

namespace hotfuse::testing {
namespace {

using RandomGraphs = OnEachTarget;
using reference::Flavour;
using reference::random_case;

// HOTFUSE_TEST_SEED sets the first seed, to try other graphs or to repeat a failure.
// HOTFUSE_TEST_GRAPHS sets how many there are, and a full run then has 20 times as many.
void sweep(const CaseOfSeed& make, std::uint64_t usual, std::uint64_t full,
           std::uint64_t divisor = 1) {
  const char* seed = std::getenv("HOTFUSE_TEST_SEED");
  const std::uint64_t first = seed != nullptr ? std::stoull(seed) : 0;
  if (const char* count = std::getenv("HOTFUSE_TEST_GRAPHS")) {
    usual = std::stoull(count);
    full = 20 * usual;
  }
  expect_agreement(make, first, first + (case_count(usual, full) / divisor));
}

TEST_P(RandomGraphs, AgreeWithTheScalarReference) {
  sweep([](std::uint64_t seed) { return random_case(seed); }, 300, 5000);
}

TEST_P(RandomGraphs, AgreeWithItInMixedPrograms) {
  sweep([](std::uint64_t seed) { return random_case(seed, Flavour::Mixed); }, 100, 100'000);
}

TEST_P(RandomGraphs, AgreeWithItWhenResultsGoToTheCallersStridedMemory) {
  const auto make = [](std::uint64_t seed) {
    reference::Dice dice(seed);
    return with_destinations(dice, random_case(seed));
  };
  sweep(make, 300, 5000, 6);
}

TEST_P(RandomGraphs, AgreeWithItWhenScalarsArePassedByValue) {
  std::uint64_t tried = 0;
  for (std::uint64_t seed = 0; tried < case_count(30, 500) && !HasFailure(); ++seed) {
    reference::Case test = random_case(seed);
    bool has_scalar = false;
    for (std::size_t i = 0; i < test.layouts.size(); ++i) {
      if (!test.graph[test.graph.inputs()[i]].shape.empty()) continue;
      test.layouts[i] = {.by_value = true};
      has_scalar = true;
    }
    if (!has_scalar) continue;
    ++tried;
    EXPECT_EQ(fault_in(test), "") << "seed " << seed << "\n" << reference::describe(test);
  }
}

using NarrowTails = OnEachTarget;

// This program's loop carries bfloat16 rows of 33, so a tail of one lane ends at the next row.
TEST_P(NarrowTails, OfOneLaneSpareTheNextElement) {
  EXPECT_EQ(fault_in(random_case(164'866, Flavour::Mixed)), "");
}

INSTANTIATE_TEST_SUITE_P(Cpu, NarrowTails, ::testing::ValuesIn(cpu_targets()), target_label);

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
