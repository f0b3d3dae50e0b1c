#include <cstdlib>

#include "engine/harness.hpp"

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
TEST_P(RandomGraphs, AgreeWithTheScalarReference) {
  const char* chosen = std::getenv("HOTFUSE_TEST_SEED");
  const std::uint64_t first = chosen != nullptr ? std::stoull(chosen) : 0;
  int failures = 0;
  for (std::uint64_t seed = first; seed < first + case_count(300, 5000) && failures < 3; ++seed) {
    const reference::Case test = reference::random_case(seed);
    const std::string found = first_difference(test);
    EXPECT_EQ(found, "") << "seed " << seed << "\n" << reference::describe(test);
    failures += found.empty() ? 0 : 1;
  }
}

INSTANTIATE_TEST_SUITE_P(Cpu, RandomGraphs, ::testing::ValuesIn(cpu_targets()), target_label);

}  // namespace
}  // namespace hotfuse::testing
