#include "frontend/calls/program.hpp"

#include <cstring>

#include "runtime/gpu/devices.hpp"
#include "runtime/gpu/gpu.hpp"

namespace hotfuse::frontend {
namespace {

constinit std::atomic<std::uint64_t> plan_count{0};

/// Results on the CPU are held there only if an input was.
std::optional<Device> recorded(Device device, const Placement& placement) {
  return device.is_gpu() ? device : placement.device;
}

}  // namespace

Program::Program(const ir::Graph& graph, std::span<const ir::InputLayout> inputs,
                 std::vector<ArrayType> outputs, const Placement& placement, runtime::Use use)
    : device_(recorded(placement.choose(outputs), placement)),
      executable_(graph, inputs, device_.value_or(Device()), placement.on_host, use),
      outputs_(std::move(outputs)),
      strides_(outputs_.size()) {
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    // Strides are the input's only if the shape is: a reshaped input is passed on only when dense.
    if (const auto input = executable_.passed_input(i)) strides_[i] = inputs[*input].strides;
  }
  plan_count.fetch_add(1, std::memory_order_relaxed);
}

void Program::run(std::span<const runtime::Tensor> inputs, std::span<runtime::Tensor> tensors,
                  std::span<Array> results) const {
  // Records first, since nothing may fail once a donated input has been overwritten.
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    results[i] = Record::make(Record::Kind::Stored, outputs_[i].dtype, outputs_[i].shape);
    Record::of(results[i])->set_strides(strides_[i]);
  }
  executable_.run(inputs, tensors);
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    Record& record = *Record::of(results[i]);
    runtime::Tensor tensor = std::move(tensors[i]);
    // A scalar that was passed through has no storage, and lives no longer than the call.
    if (record.rank == 0 && (outputs_[i].weak || !tensor.storage)) {
      if (device_ && device_->is_gpu()) {
        tensor = runtime::gpu::open(*device_).download(tensor.data, record.dtype, {}, {});
      }
      record.kind = Record::Kind::Scalar;
      record.weak = outputs_[i].weak;
      record.bits = 0;
      std::memcpy(&record.bits, tensor.data, itemsize(record.dtype));
      record.tensor.data = reinterpret_cast<std::byte*>(&record.bits);
    } else {
      record.tensor = std::move(tensor);
      record.device = device_;
    }
  }
}

std::uint64_t plans_made() { return plan_count.load(std::memory_order_relaxed); }

}  // namespace hotfuse::frontend
