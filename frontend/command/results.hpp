// What becomes of the outputs of an epoch's steps. With several batches, a float scalar is averaged
// over the rows, an output with a row for each row of data is joined, and any other is the last.
#pragma once

#include "frontend/command/job.hpp"
#include "frontend/command/sums.hpp"

namespace hotfuse::command {

class Results {
 public:
  /// From the first step's outputs.
  Results(const Job& job, std::span<const std::string> names, std::span<const Array> outputs,
          Sums means);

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
    frontend::Blank joined;
  };

  void find_rows(const Job& job, std::span<const Array> outputs);

  std::vector<Output> outputs_;
  Sums means_;
  std::int64_t rows_;
  bool is_cut_;
};

}  // namespace hotfuse::command
