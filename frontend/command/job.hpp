// A program with its inputs: what `run` and `explain` both start from.
#pragma once

#include "frontend/calls/retrace.hpp"
#include "frontend/command/commands.hpp"
#include "frontend/text/evaluate.hpp"
#include "frontend/trace.hpp"

namespace hotfuse::command {

class Job {
 public:
  /// Reads the program and the files. Without `computes`, the other arrays have only their types.
  Job(const JobOptions& options, bool computes);

  /// One step, inside a trace. The arrays stand for `state` and `inputs`.
  [[nodiscard]] text::Evaluation step(std::span<const Array> carried,
                                      std::span<const Array> others) const;

  struct Traced {
    /// Its inputs are the state and then the others; its outputs, the next state and then the rest.
    frontend::Traced step;
    std::vector<std::string> output_names;
  };
  [[nodiscard]] Traced trace(std::int64_t batch_rows) const;

  /// Of a function that takes the state and then the other inputs.
  [[nodiscard]] frontend::Identity identity() const;

  std::shared_ptr<const text::Syntax> syntax;
  std::vector<text::Port> state;
  std::vector<text::Port> inputs;
  std::int64_t rows = 0;   ///< Of the data.
  std::int64_t batch = 0;  ///< The rows of a whole batch. It is `rows` if the data is not cut.
  /// What was done to the files, for the user to be told.
  std::vector<std::string> notes;

 private:
  void choose_batch(std::optional<std::int64_t> asked);

  std::uint64_t seed_;
};

/// Takes a step, and uses whatever other graph `run` might, with nothing printed.
void rehearse(const Job& job);

/// The same, but only for the graphs that `run` would use on a GPU with this batch.
void rehearse_batches(const Job& job);

/// For rehearsing, which is only to see graphs: nothing is compiled, and no GPU is needed.
void set_rehearsal_options();

}  // namespace hotfuse::command
