#include "runtime/executable.hpp"

#include <algorithm>

#include "runtime/code/miss_causes.hpp"
#include "runtime/cpu/cpu_replay.hpp"
#include "runtime/gpu/devices.hpp"
#include "runtime/gpu/replay.hpp"
#include "support/error.hpp"

namespace hotfuse::runtime {

Executable::Executable(const ir::Graph& graph, std::span<const ir::InputLayout> inputs,
                       Device device, const std::vector<bool>& on_host, Use use)
    : input_count_(inputs.size()) {
  const Seeking seeking(plan_, graph, inputs);
  const timeline::Span span(timeline::Phase::Bind);
  if (device.is_gpu()) {
    ensure(on_host.size() == inputs.size(), "each input is on the host or on the GPU");
    gpu_ = std::make_shared<gpu::Replay>(gpu::open(device), graph, inputs, on_host, plan_);
  } else {
    cpu_ = std::make_shared<const CpuReplay>(graph, inputs, use, plan_);
  }
}

std::optional<std::size_t> Executable::passed_input(std::size_t output) const {
  const std::uint32_t block = plan_.outputs[output];
  if (block >= input_count_ || std::ranges::binary_search(plan_.overwritten, block) ||
      (gpu_ && gpu_->is_copied(block))) {
    return std::nullopt;
  }
  return block;
}

void Executable::run(std::span<const Tensor> inputs, std::span<Tensor> outputs) const {
  ensure(inputs.size() == input_count_ && outputs.size() == plan_.outputs.size(),
         "a call has the inputs and outputs of its graph");
  if (gpu_) {
    gpu_->run(plan_, inputs, outputs);
  } else {
    cpu_->run(plan_, inputs, outputs);
  }
}

}  // namespace hotfuse::runtime
