// Runs many seeded programs against the scalar reference, and makes a failure easy to study.
#pragma once

#include <functional>
#include <string>

#include "reference/case.hpp"

namespace hotfuse::testing {

using CaseOfSeed = std::function<reference::Case(std::uint64_t seed)>;

struct Failure {
  std::uint64_t seed = 0;
  std::string target;
  std::string fault;  ///< As `fault_in` gives it. On the CPU it may also be a crash or a hang.
};

/// The first seed from `first` up to `end` whose case fails on one of `cpu_targets()`.
std::optional<Failure> first_failure(const CaseOfSeed& make, std::uint64_t first,
                                     std::uint64_t end);

/// Fails the test for each of the first few such seeds. It shrinks the first, and saves that.
void expect_agreement(const CaseOfSeed& make, std::uint64_t first, std::uint64_t end);

}  // namespace hotfuse::testing
