#include "frontend/command/sums.hpp"

#include "frontend/bundle/recorder.hpp"
#include "hotfuse/elementwise.hpp"
#include "hotfuse/jit.hpp"

namespace hotfuse::command {

Sums::Sums(const Job& job) {
  // A recording is also for runs on a GPU, and with any batch.
  if (!bundle::is_recording() && (job.batch >= job.rows || !default_device().is_gpu())) return;
  accumulate_ = jit(
      [](const Array& sum, const Array& value, const Array& share, const Array& restarts) {
        return where(restarts, 0, sum) + (share * astype(value, float64));
      },
      {.donate_argnums = {0}, .name = "epoch means"}, {});
  const std::vector<frontend::ArrayType> types = job.trace(job.batch).step.outputs;
  for (const frontend::ArrayType& type : std::span(types).subspan(job.state.size())) {
    Sum& sum = sums_.emplace_back();
    if (!type.shape.empty() || !is_float(type.dtype) || type.weak) continue;
    sum.on_gpu = accumulate_(zeros({}, float64), zeros({}, type.dtype), 0.0, true);
  }
}

void Sums::add(std::size_t output, const Array& value, double share, bool restarts) {
  if (output >= sums_.size()) sums_.resize(output + 1);
  auto& [on_host, on_gpu] = sums_[output];
  if (on_gpu) {
    on_gpu = accumulate_(*std::move(on_gpu), value, share, restarts);
  } else {
    on_host = (restarts ? 0 : on_host) + (share * value.item());
  }
}

double Sums::operator[](std::size_t output) const {
  const auto& [on_host, on_gpu] = sums_[output];
  return on_gpu ? on_gpu->item() : on_host;
}

}  // namespace hotfuse::command
