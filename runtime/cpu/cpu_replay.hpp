// A plan bound to the CPU. A steady call takes no lock and looks nothing up.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "runtime/cpu/cpu_launch.hpp"
#include "runtime/executable.hpp"

namespace hotfuse::runtime {

class CpuReplay {
 public:
  /// Makes `plan`, and gets its kernels as the options say.
  CpuReplay(const ir::Graph& graph, std::span<const ir::InputLayout> inputs, Use use,
            ir::Plan& plan);

  /// As `Executable::run`.
  void run(const ir::Plan& plan, std::span<const Tensor> inputs, std::span<Tensor> outputs) const;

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
  void prepare_launches(const ir::Plan& plan, Use use);

  /// Takes all the memory that the call needs, so that nothing can fail once inputs are written.
  void bind(const ir::Plan& plan, const Frame& frame, std::span<const Tensor> inputs) const;
  void replay(const ir::Plan& plan, const Frame& frame, const CpuCall& call) const;

  std::vector<Overwritten> overwritten_;
  std::vector<Kernel> kernels_;
  std::int64_t interpreter_bytes_ = 0;  ///< For each thread.
  bool is_long_ = false;                ///< Whether the host should be told of a call.
  int most_threads_ = 1;                ///< That any launch could use.
  bool flush_subnormals_ = false;
  std::unique_ptr<Labels> labels_;
};

}  // namespace hotfuse::runtime
