#include <cstdlib>

#include "engine/harness.hpp"
#include "engine/sweep.hpp"
#include "ir/loops/draft.hpp"
#include "reference/random_layouts.hpp"
#include "reference/sketch.hpp"

namespace hotfuse::testing {
namespace {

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

TEST(RandomGraphs, AgreeWithTheScalarReference) {
  sweep([](std::uint64_t seed) { return random_case(seed); }, 300, 5000);
}

TEST(RandomGraphs, AgreeWithItInMixedPrograms) {
  sweep([](std::uint64_t seed) { return random_case(seed, Flavour::Mixed); }, 100, 100'000);
}

TEST(RandomGraphs, AgreeWithItWhenResultsGoToTheCallersStridedMemory) {
  const auto make = [](std::uint64_t seed) {
    reference::Dice dice(seed);
    return with_destinations(dice, random_case(seed));
  };
  sweep(make, 300, 5000, 6);
}

TEST(RandomGraphs, AgreeWithItWhenScalarsArePassedByValue) {
  const auto make = [](std::uint64_t seed) {
    for (;; seed += std::uint64_t{1} << 32) {
      reference::Case test = reference::random_program(seed, Flavour::Straight);
      bool has_scalar = false;
      for (std::size_t i = 0; i < test.layouts.size(); ++i) {
        if (!test.graph[test.graph.inputs()[i]].shape.empty()) continue;
        test.layouts[i] = {.by_value = true};
        has_scalar = true;
      }
      if (!has_scalar) continue;
      test.outputs = reference::expect(test.graph, test.inputs);
      return test;
    }
  };
  expect_agreement(make, 0, case_count(30, 500));
}

using NarrowTails = OnEachTarget;

/// The results of `rounds` rounds of `body`, which takes the carry and may add rows to the draft.
template <class Body>
ir::NodeVector looped(ir::Expr first, std::int64_t rounds, const Body& body) {
  ir::Graph& graph = first.graph();
  ir::LoopDraft draft(graph, {.length = rounds},
                      graph.add_constant(DType::Int64, static_cast<Bits>(rounds)));
  const ir::Expr next = body(ir::Expr(graph, draft.add_carry(first.id())), draft.rows);
  draft.carries[0].next = next.id();
  return draft.close();
}

// The first loop carries rows of 33, so a tail of one lane ends where the next row begins. The
// second leads the planner to build that extent into the kernel, which makes the mask a constant.
TEST_P(NarrowTails, OfOneLaneSpareTheNextElement) {
  using reference::like;
  using reference::reshaped;
  using reference::summed;
  reference::Sketch sketch;
  reference::Case test;
  const auto input = [&](const ir::IntVector& shape, double value) {
    test.inputs.emplace_back(ir::element_count(shape), bits_from_double(DType::BFloat16, value));
    return sketch.input(shape, {}, DType::BFloat16);
  };
  const ir::Expr step = input({33}, 0x1p-7);
  const ir::Expr weights = input({33, 40}, 1);
  const ir::Expr narrow = input({40, 16}, 0x1p-5);
  const ir::Expr wide = input({16, 40}, 0x1p-8);
  const ir::Expr rows = input({2, 33}, 0x1p-7);
  const ir::Expr state = input({5, 2, 40}, 1);
  const ir::NodeVector first = looped(rows, 5, [&](ir::Expr x, ir::NodeVector& stacked) {
    const ir::Expr product = x.apply(ir::Op::Matmul, weights);
    stacked.push_back(like(summed(product, {1}), product).id());
    return x + like(step, x);
  });
  const ir::NodeVector second = looped(state, 3, [&](ir::Expr x, ir::NodeVector&) {
    const ir::Expr y = reshaped(reshaped(x, {10, 40}).apply(ir::Op::Matmul, narrow), {5, 2, 16});
    const ir::Expr spread = reshaped(like(summed(y, {2}), y), {10, 16});
    return reshaped(spread.apply(ir::Op::Matmul, wide), {5, 2, 40});
  });
  sketch.output(
      {like(summed({sketch.graph, second[0]}, {0}), state) * ir::Expr(sketch.graph, first[1])});
  test.outputs = reference::expect(sketch.graph, test.inputs);
  test.layouts = sketch.layouts;
  test.graph = std::move(sketch.graph);
  EXPECT_EQ(fault_in(test), "");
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

}  // namespace
}  // namespace hotfuse::testing
