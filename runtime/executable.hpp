// A graph made ready to run: its plan, bound to loaded kernels.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "hotfuse/device.hpp"
#include "hotfuse/error.hpp"
#include "ir/plan.hpp"
#include "runtime/storage.hpp"

namespace hotfuse::runtime {

class LoadedKernel;

namespace gpu {
class Replay;
}

/// A GPU's driver refused a call part of the way through, so donated inputs may have changed.
class Interrupted : public Error {
 public:
  using Error::Error;
};

class Executable {
 public:
  /// Plans `graph` under the current options, and finds or compiles its kernels. For a GPU,
  /// `on_host` says of each input whether calls give it in host memory. Outputs are on `device`.
  Executable(const ir::Graph& graph, std::span<const ir::InputLayout> inputs, Device device = {},
             const std::vector<bool>& on_host = {});

  /// Replays the plan. Safe from several threads at once, and calls malloc only to grow the pool.
  ///
  /// A donated input is overwritten only if `inputs` holds the one reference to its storage, and is
  /// copied first otherwise. If this throws, no input has changed, unless it is `Interrupted`. An
  /// output that is an input of the graph keeps that input's strides; every other one is dense.
  void run(std::span<const Tensor> inputs, std::span<Tensor> outputs) const;

  /// The input that `output` passes through unchanged, if it does.
  [[nodiscard]] std::optional<std::size_t> passed_input(std::size_t output) const;

  [[nodiscard]] const ir::Plan& plan() const { return plan_; }

 private:
  /// A donated input that the plan writes to.
  struct Overwritten {
    std::size_t input;
    std::size_t bytes;
  };

  class Frame;

  /// Takes all the memory that the call needs, so that nothing can fail once inputs are written.
  void bind(const Frame& frame, std::span<const Tensor> inputs) const;
  void replay(const Frame& frame, int threads) const;

  ir::Plan plan_;
  std::size_t input_count_;
  std::vector<Overwritten> overwritten_;
  std::vector<std::shared_ptr<const LoadedKernel>> kernels_;
  int most_threads_ = 1;  ///< That any launch could use.
  bool flush_subnormals_ = false;
  std::shared_ptr<gpu::Replay> gpu_;  ///< If there is one, it runs the plan.
};

}  // namespace hotfuse::runtime
