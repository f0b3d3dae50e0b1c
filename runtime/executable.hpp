// A graph made ready to run: its plan, bound to the kernels of one device.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "hotfuse/device.hpp"
#include "hotfuse/error.hpp"
#include "ir/plan.hpp"
#include "runtime/storage.hpp"

namespace hotfuse::runtime {

class CpuReplay;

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
  ir::Plan plan_;
  std::size_t input_count_;
  // One of these runs the plan.
  std::shared_ptr<const CpuReplay> cpu_;
  std::shared_ptr<gpu::Replay> gpu_;
};

}  // namespace hotfuse::runtime
