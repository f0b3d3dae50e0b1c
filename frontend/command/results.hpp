// What becomes of the outputs of an epoch's steps. With several batches, a float scalar is averaged
// over the rows, an output with a row for each row of data is joined, and any other is the last.
#pragma once

#include <functional>

#include "frontend/command/job.hpp"

namespace hotfuse::command {

class Results {
 public:
  /// From the first step's outputs.
  Results(const Job& job, std::span<const std::string> names, std::span<const Array> outputs);

  /// Takes the outputs of the step on `count` rows from `first`. It allocates nothing.
  void add(std::span<const Array> outputs, std::int64_t first, std::int64_t count, bool last_epoch);

  /// Prints the means of the epoch just ended, if there are any.
  void print_means(std::int64_t epoch, std::int64_t epochs) const;

  struct Result {
    std::string name;
    Array array;
    std::string_view remark;
  };
  /// Given the outputs of the very last step.
  [[nodiscard]] std::vector<Result> finish(std::span<const Array> outputs) const;

 private:
  struct Output {
    enum class Rule : std::uint8_t { Last, Mean, Join };

    std::string name;
    Rule rule = Rule::Last;
    /// Over the steps so far: here, or in `total` on a GPU, where reading each step's would stall
    /// it.
    double sum = 0;
    Array total;
    frontend::Blank joined;
    bool is_on_gpu = false;

    [[nodiscard]] double mean() const { return is_on_gpu ? total.item() : sum; }
  };

  void find_rows(const Job& job, std::span<const Array> outputs);

  std::function<Array(const Array&, const Array&, double, bool)> accumulate_;
  std::vector<Output> outputs_;
  std::int64_t rows_;
  bool is_cut_;
};

}  // namespace hotfuse::command
