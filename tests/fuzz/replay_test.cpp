// Runs each fuzz target on its seeds and on seeded mutations of them, in any build.
#include <gtest/gtest.h>

#include "fuzz/targets/target.hpp"
#include "support/full_run.hpp"

namespace hotfuse::fuzz {
namespace {

using Replay = testing::TestWithParam<const Target*>;

TEST_P(Replay, SeedsAreAcceptedAndTheirMutationsAreAcceptedOrRefused) {
  const Target& target = *GetParam();
  const Strings seeds = target.seeds();
  const Strings words = target.words != nullptr ? target.words() : Strings();
  for (const std::string& seed : seeds) {
    EXPECT_NO_THROW(target.read(seed)) << testing::PrintToString(seed);
  }
  const std::size_t count = harness::case_count(200, 20'000);
  std::size_t accepted = 0;
  for (std::size_t i = 0; i < count; ++i) {
    std::string input = mutate(seeds[i % seeds.size()], words, i);
    // A tape is refused only for its header, which chance alone seldom hits.
    if (i % 50 == 0 && !input.empty()) input[0] = static_cast<char>(~input[0]);
    ASSERT_NO_THROW(accepted += accepts(target, input) ? 1 : 0) << testing::PrintToString(input);
  }
  // Otherwise the mutations stop at a checksum, or reach nothing that is checked.
  EXPECT_GT(accepted, 0U);
  EXPECT_LT(accepted, count);
}

INSTANTIATE_TEST_SUITE_P(Each, Replay, testing::ValuesIn(targets().begin(), targets().end()),
                         [](const auto& test) { return std::string(test.param->name); });

}  // namespace
}  // namespace hotfuse::fuzz
