// Outputs so large that a CPU streams them past its cache, in rows that allow it and rows that
// don't.
#include "engine/harness.hpp"
#include "reference/sketch.hpp"

namespace hotfuse::testing {
namespace {

using LargeOutputs = OnEachTarget;

/// Expects `element(i)` at each flat index of the sketch's one output. Its one input counts from 0.
template <class F>
void expect_elements(const reference::Sketch& sketch, const F& element) {
  reference::Values counting(sketch.graph[sketch.graph.inputs()[0]].size());
  for (std::size_t i = 0; i < counting.size(); ++i) {
    counting[i] = bits_from_double(DType::Float64, static_cast<double>(i));
  }
  const auto outputs = execute(sketch.graph, std::span(&counting, 1), sketch.layouts);
  ASSERT_EQ(outputs[0].size(), counting.size());
  for (std::size_t i = 0; i < counting.size(); ++i) {
    const double value = bits_to_double(DType::Float64, outputs[0][i]);
    if (value != element(i)) FAIL() << "element " << i << " is " << value << ", not " << element(i);
  }
}

TEST_P(LargeOutputs, OfAMapAreWhole) {
  for (const bool donated : {false, true}) {
    reference::Sketch sketch;
    sketch.output({sketch.input({2'100'003}, {.donated = donated}, DType::Float64) * 3});
    expect_elements(sketch, [](std::size_t i) { return 3 * static_cast<double>(i); });
  }
}

TEST_P(LargeOutputs, OfRowsAreWholeAtAnyAlignment) {
  for (const std::int64_t width : {1000, 1001}) {
    reference::Sketch sketch;
    const ir::Expr x = sketch.input({2100, width}, {}, DType::Float64);
    const ir::Expr least =
        reference::reshaped(x.apply(ir::Op::ReduceMin, ir::IntVector{1}), {2100, 1});
    sketch.output({x + reference::like(least, x)});
    expect_elements(sketch, [&](std::size_t i) { return static_cast<double>(2 * i - i % width); });
  }
}

INSTANTIATE_TEST_SUITE_P(Cpu, LargeOutputs, ::testing::ValuesIn(cpu_targets()), target_label);

}  // namespace
}  // namespace hotfuse::testing
