// What a profiler is told about the launches of a plan.
#pragma once

#include <atomic>
#include <vector>

#include "codegen/request.hpp"
#include "ir/plan.hpp"
#include "support/timeline/timeline.hpp"

namespace hotfuse::runtime {

struct Label {
  timeline::Id id = 0;
  std::uint64_t bytes = 0;  ///< Read and written.
};

constexpr std::string_view kDonationCopy = "copy of a donated array that is still in use";

/// Made only once a profiler listens, since that may be long after the plan.
class Labels {
 public:
  Labels(const codegen::Target& target, const ir::Arithmetic& arithmetic)
      : target_(target), arithmetic_(arithmetic) {}
  Labels(const Labels&) = delete;
  Labels& operator=(const Labels&) = delete;
  ~Labels() { delete labels_.load(); }

  /// One for each launch of `plan`, which is always the same. Null if no profiler listens.
  const Label* of(const ir::Plan& plan) { return timeline::is_on() ? describe(plan) : nullptr; }

 private:
  const Label* describe(const ir::Plan& plan);

  const codegen::Target& target_;
  ir::Arithmetic arithmetic_;
  std::atomic<std::uint64_t> generation_{0};  ///< Of the listeners that were told.
  std::atomic<const std::vector<Label>*> labels_{nullptr};
};

/// The id of the kernel that `request` compiles, whose notes it completes.
timeline::Id describe(const codegen::Request& request);

}  // namespace hotfuse::runtime
