// What the cases of engine_costs share.
#pragma once

#include <benchmark/benchmark.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <system_error>

#include "hotfuse/options.hpp"
#include "ir/plan.hpp"

namespace bench {

/// Adds a column: the time of an iteration, divided by `count`.
inline void show_time_per(benchmark::State& state, const std::string& unit, std::size_t count) {
  state.counters["per_" + unit] = {
      static_cast<double>(count),
      benchmark::Counter::kIsIterationInvariantRate | benchmark::Counter::kInvert};
}

/// The graph of an Adam step on a network of `depth` layers.
hotfuse::ir::Graph trace_training_step(std::int64_t depth);

/// For this CPU.
hotfuse::ir::Plan plan_of(const hotfuse::ir::Graph& graph);

/// While it lives, kernels are waited for and go to a folder of its own. It restores all options.
class TemporaryCache {
 public:
  TemporaryCache() {
    if (mkdtemp(folder_.data()) == nullptr) {
      throw std::system_error(errno, std::generic_category(), folder_);
    }
    hotfuse::Options options = before_;
    options.cache_dir = folder_;
    options.compile = hotfuse::CompileMode::Wait;
    hotfuse::set_options(options);
  }
  TemporaryCache(const TemporaryCache&) = delete;
  TemporaryCache& operator=(const TemporaryCache&) = delete;
  ~TemporaryCache() {
    hotfuse::set_options(before_);
    std::error_code ignored;
    std::filesystem::remove_all(folder_, ignored);
  }

  [[nodiscard]] const std::string& folder() const { return folder_; }

 private:
  hotfuse::Options before_ = hotfuse::options();
  std::string folder_ = std::filesystem::temp_directory_path() / "hotfuse-bench-XXXXXX";
};

}  // namespace bench
