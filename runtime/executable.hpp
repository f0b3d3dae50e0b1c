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

class CpuKernel;
class Labels;
struct CpuCall;

namespace gpu {
class Replay;
}

/// The host stopped a call part of the way through, or a GPU's driver refused it there. So donated
/// inputs may have changed.
class Interrupted : public Error {
 public:
  using Error::Error;
};

/// Whether a plan is meant to run many times. If not, a kernel is interpreted until it has earned a
/// compile.
enum class Use : std::uint8_t { Repeated, Once };

class Executable {
 public:
  /// Plans `graph` under the current options, and gets its kernels as they say. For a GPU,
  /// `on_host` says of each input whether calls give it in host memory. Outputs are on `device`.
  Executable(const ir::Graph& graph, std::span<const ir::InputLayout> inputs, Device device = {},
             const std::vector<bool>& on_host = {}, Use use = Use::Repeated);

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

  struct Kernel {
    std::shared_ptr<CpuKernel> code;
    bool can_pause;
  };

  class Frame;

  /// Sees what the launches need, and has the kernels that are sure to be hot compiled.
  void prepare_launches(Use use);

  /// Takes all the memory that the call needs, so that nothing can fail once inputs are written.
  void bind(const Frame& frame, std::span<const Tensor> inputs) const;
  void replay(const Frame& frame, const CpuCall& call) const;

  ir::Plan plan_;
  std::size_t input_count_;
  std::vector<Overwritten> overwritten_;
  std::vector<Kernel> kernels_;
  std::int64_t interpreter_bytes_ = 0;  ///< For each thread.
  bool is_long_ = false;                ///< Whether the host should be told of a call.
  int most_threads_ = 1;                ///< That any launch could use.
  bool flush_subnormals_ = false;
  std::shared_ptr<Labels> labels_;
  std::shared_ptr<gpu::Replay> gpu_;  ///< If there is one, it runs the plan.
};

}  // namespace hotfuse::runtime
