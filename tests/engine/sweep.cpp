#include "engine/sweep.hpp"

#include <fmt/core.h>

#include "../runtime/interpreted.hpp"
#include "../support/harness.hpp"
#include "engine/fuse_file.hpp"
#include "engine/harness.hpp"
#include "reference/shrink.hpp"

namespace hotfuse::testing {
namespace {

constexpr int kMostFailures = 5;
constexpr unsigned kSecondsForAProgram = 300;

/// What a child leaves for its parent, even if it crashes.
struct Progress {
  std::uint64_t seed = 0;
  std::size_t target = 0;
  std::array<char, 1000> fault{};
};

std::optional<Failure> first_failure_on(const std::vector<std::string>& targets,
                                        const CaseOfSeed& make, std::uint64_t first,
                                        std::uint64_t end) {
  // A GPU cannot be used after a fork, and its driver reports a bad access as an error.
  const bool forks = options().device == "cpu";
  const std::shared_ptr<Progress> progress(
      new (mmap(nullptr, sizeof(Progress), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
                0)) Progress{first},
      [](Progress* mapping) { munmap(mapping, sizeof(Progress)); });
  const auto run = [&] {
    for (; progress->seed < end; ++progress->seed) {
      if (forks) alarm(kSecondsForAProgram);
      progress->target = 0;
      const reference::Case test = make(progress->seed);
      for (std::size_t i = 0; i < targets.size(); ++i) {
        progress->target = i;
        choose_cpu_target(targets[i]);
        const std::string fault = fault_in(test);
        if (fault.copy(progress->fault.data(), progress->fault.size() - 1) > 0) return;
      }
    }
  };
  const harness::Outcome outcome = forks ? harness::in_child(run) : (run(), harness::Outcome());
  if (progress->seed == end) return std::nullopt;
  return Failure{progress->seed, targets[progress->target],
                 progress->fault[0] != 0
                     ? progress->fault.data()
                     : fmt::format("ended with status {}: {}", outcome.status, outcome.errors)};
}

std::string fault_alone(const reference::Case& test, const std::string& target) {
  const auto copy = [&](std::uint64_t) { return reference::copy_of(test); };
  return first_failure_on({target}, copy, 0, 1).value_or(Failure()).fault;
}

std::string shrunk_report(const reference::Case& test, const Failure& failure) {
  // A wrong value must not turn into an error about a graph that the shrinker has spoilt.
  const auto kind = [](const std::string& fault) { return fault.substr(0, fault.find(':')); };
  const auto fails = [&](const reference::Case& other) {
    return kind(fault_alone(other, failure.target)) == kind(failure.fault);
  };
  // Most of a trial's time is the compiler's, which a fault in the plan does not need.
  std::optional<runtime::Interpreted> interpreted(std::in_place);
  if (!fails(test)) interpreted.reset();
  if (!interpreted && !fails(test))
    return fmt::format("It passes when it runs alone.\n{}", describe(test));

  const reference::Case small = reference::shrink(test, fails);
  const std::string notes =
      fmt::format("Seed {} on {}, {}, shrunk.\n{}", failure.seed, options().device, failure.target,
                  fault_alone(small, failure.target));
  const std::string folder =
      fmt::format("{}hotfuse-seed-{}-{}", ::testing::TempDir(), failure.seed, getpid());
  return fmt::format("Saved in {}:\n{}", folder, save_as_fuse(small, notes, folder));
}

}  // namespace

std::optional<Failure> first_failure(const CaseOfSeed& make, std::uint64_t first,
                                     std::uint64_t end) {
  return first_failure_on(cpu_targets(), make, first, end);
}

void expect_agreement(const CaseOfSeed& make, std::uint64_t first, std::uint64_t end) {
  for (int failures = 0; failures < kMostFailures; ++failures) {
    const std::optional<Failure> failure = first_failure(make, first, end);
    if (!failure) return;
    ADD_FAILURE() << "seed " << failure->seed << " on " << failure->target << ": "
                  << failure->fault;
    if (failures == 0) std::puts(shrunk_report(make(failure->seed), *failure).c_str());
    first = failure->seed + 1;
  }
}

}  // namespace hotfuse::testing
