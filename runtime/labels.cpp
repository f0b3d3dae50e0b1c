#include "runtime/labels.hpp"

#include <memory>

#include "codegen/protocol.hpp"
#include "ir/origin.hpp"
#include "runtime/code/kernel_key.hpp"
#include "runtime/code/vendor_libraries.hpp"
#include "support/error.hpp"

namespace hotfuse::runtime {
namespace {

using timeline::Field;

/// A kernel from a bundle needs none.
codegen::Toolchain toolchain_if_any(const codegen::Target& target) {
  try {
    return toolchain_for(target);
  } catch (const Error&) {
    return {};
  }
}

void complete(timeline::Id id, const codegen::Request& request) {
  timeline::note(id, Field::Name, request.name);
  timeline::note(id, Field::Target, request.target);
  if (timeline::wants(id, Field::Request))
    timeline::note(id, Field::Request, codegen::encode(request));
}

void note_origin(timeline::Id id, const ir::Origin& origin) {
  timeline::note(id, Field::Name, origin.name);
  if (timeline::wants(id, Field::Source)) {
    for (const auto& [file, line] : resolve(origin.sources))
      timeline::note(id, Field::Source, file, line);
  }
  if (origin.graph && timeline::wants(id, Field::Graph))
    timeline::note(id, Field::Graph, ir::format_origin(origin));
}

timeline::Id id_of(const ir::GemmLaunch& gemm, const codegen::Target& target) {
  const std::string batch =
      gemm.batch.empty() ? "" : fmt::format("{} of ", ir::element_count(gemm.batch));
  const timeline::Id id = timeline::named(fmt::format("matmul {}{}x{} @ {}x{} {}", batch, gemm.m,
                                                      gemm.k, gemm.k, gemm.n, name(gemm.dtype)));
  timeline::note(id, Field::Target, target.name);
  return id;
}

}  // namespace

const Label* Labels::describe(const ir::Plan& plan) {
  const std::uint64_t generation = timeline::generation();
  if (generation_.load(std::memory_order_acquire) == generation) return labels_.load()->data();

  const timeline::Span span(timeline::Phase::Profiler);
  const codegen::Toolchain toolchain = toolchain_if_any(target_);
  std::vector<codegen::Request> requests;
  std::vector<timeline::Id> ids;
  for (const ir::Kernel& kernel : plan.kernels) {
    requests.push_back(
        codegen::make_request(kernel, target_, arithmetic_, codegen::Output::Code, toolchain));
    ids.push_back(timeline::id_of(kernel_key(requests.back())));
  }
  auto labels = std::make_unique<std::vector<Label>>(plan.launches.size());
  for (std::size_t i = 0; i < plan.launches.size(); ++i) {
    if (std::holds_alternative<ir::Repeat>(plan.launches[i])) continue;
    const auto* launch = std::get_if<ir::KernelLaunch>(&plan.launches[i]);
    const timeline::Id id = launch != nullptr
                                ? ids[launch->kernel]
                                : id_of(std::get<ir::GemmLaunch>(plan.launches[i]), target_);
    const ir::Origin& origin = plan.origins[i];
    (*labels)[i] = {id, static_cast<std::uint64_t>(origin.bytes_read + origin.bytes_written)};
    note_origin(id, origin);
    if (launch == nullptr) continue;
    complete(id, requests[launch->kernel]);
    if (timeline::wants(id, Field::Ir))
      timeline::note(id, Field::Ir, ir::format_kernel(plan.kernels[launch->kernel]));
  }
  const std::vector<Label>* first = nullptr;
  if (labels_.compare_exchange_strong(first, labels.get())) first = labels.release();
  generation_.store(generation, std::memory_order_release);
  return first->data();
}

timeline::Id describe(const codegen::Request& request) {
  const timeline::Id id = timeline::id_of(kernel_key(request));
  complete(id, request);
  return id;
}

}  // namespace hotfuse::runtime
