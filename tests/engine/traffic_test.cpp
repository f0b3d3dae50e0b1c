// How a CPU moves data: outputs so large that it streams them past its cache, in rows that allow it
// and rows that don't, and rows that end in part of a vector.
#include "engine/harness.hpp"
#include "reference/sketch.hpp"

namespace hotfuse::testing {
namespace {

using LargeOutputs = OnEachTarget;
using ShortRows = OnEachTarget;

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

/// Adds a row to each row of a matrix, in place for some widths.
void expect_sums(DType dtype, std::int64_t rows, std::int64_t width) {
  reference::Sketch sketch;
  const ir::Expr x = sketch.input({rows, width}, {.donated = width % 3 == 0}, dtype);
  sketch.output({x + reference::like(sketch.input({1, width}, {}, dtype), x)});
  const auto bits = [&](std::int64_t value) {
    return is_float(dtype) ? bits_from_double(dtype, static_cast<double>(value))
                           : static_cast<Bits>(value);
  };
  std::vector<reference::Values> inputs(2);
  reference::Values expected;
  for (std::int64_t i = 0; i < rows * width; ++i) {
    inputs[0].push_back(bits(i % 101));
    if (i < width) inputs[1].push_back(bits(i + 1));
    expected.push_back(bits((i % 101) + (i % width) + 1));
  }
  EXPECT_TRUE(execute(sketch.graph, inputs, sketch.layouts)[0] == expected)
      << name(dtype) << " " << rows << " x " << width;
}

// The inputs end at an unreadable page. In place, a store past a row would spoil the next.
TEST_P(ShortRows, TouchNothingPastTheirEnds) {
  for (const DType dtype : {DType::UInt8, DType::Float16, DType::Float32, DType::Float64}) {
    for (const std::int64_t width : {2, 3, 5, 6, 7, 9, 12, 15, 19, 33, 46}) {
      expect_sums(dtype, 211, width);
    }
  }
}

TEST_P(ShortRows, KeepTheirOperandsInStepWhenThereAreMany) {
  for (const DType dtype : {DType::UInt8, DType::Float32, DType::Float64}) {
    for (const std::int64_t width : {2, 3, 7, 16, 30}) expect_sums(dtype, 9001, width);
  }
}

INSTANTIATE_TEST_SUITE_P(Cpu, LargeOutputs, ::testing::ValuesIn(cpu_targets()), target_label);
INSTANTIATE_TEST_SUITE_P(Cpu, ShortRows, ::testing::ValuesIn(cpu_targets()), target_label);

}  // namespace
}  // namespace hotfuse::testing
