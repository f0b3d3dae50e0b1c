#include "runtime/gpu/replay.hpp"

#include <algorithm>
#include <cstring>

#include "ir/pipeline.hpp"
#include "runtime/code/chosen_target.hpp"
#include "runtime/code/kernel_store.hpp"
#include "runtime/executable.hpp"
#include "runtime/walk.hpp"
#include "support/counters.hpp"
#include "support/error.hpp"
#include "support/long_work.hpp"

namespace hotfuse::runtime::gpu {
namespace {

/// With fewer launches, updating a graph's nodes and launching it saves nothing.
constexpr std::size_t kGraphLaunches = 4;

/// HIP counts a grid's threads in 32 bits.
constexpr std::int64_t kMostBlocks = ((std::int64_t{1} << 32) / ir::kBlockThreads) - 1;

std::uint64_t number_of(const std::byte* address) {
  return reinterpret_cast<std::uintptr_t>(address);
}

}  // namespace

Replay::Replay(Gpu& gpu, const ir::Graph& graph, std::span<const ir::InputLayout> inputs,
               const std::vector<bool>& on_host, ir::Plan& plan)
    : gpu_(gpu),
      inputs_(inputs.size()),
      labels_(gpu.driver().target(), arithmetic_for(gpu.driver().target())) {
  std::vector<ir::InputLayout> layouts(inputs.begin(), inputs.end());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const ir::Node node = graph[graph.inputs()[i]];
    inputs_[i] = {.dtype = node.dtype, .shape = {node.shape.begin(), node.shape.end()}};
    if (!on_host[i]) continue;
    layouts[i] = layout_from_host(node.shape);
    inputs_[i].way = layouts[i].by_value ? Input::Way::ByValue : Input::Way::Copied;
    inputs_[i].strides = inputs[i].strides;
  }
  const codegen::Target& target = gpu.driver().target();
  ir::Machine machine = machine_for(target);
  machine.has_blas = ir::wants_library(graph) && gpu.has_blas();
  plan = ir::make_plan(graph, layouts, machine, timeline::is_on());
  for (const std::uint32_t input : plan.overwritten) {
    if (inputs_[input].way == Input::Way::Resident) inputs_[input].way = Input::Way::Overwritten;
  }
  labels_.of(plan);
  const auto codes = find_code(plan.kernels, target, arithmetic_for(target));

  const Driver::Scope scope(gpu.driver());
  for (const auto& code : codes) modules_.push_back(gpu.load(code));
  words_ = plan.words;
  table_ = gpu.allocate(words_.size() * sizeof(std::int64_t));
  launches_.resize(plan.launches.size());
  bindings_.resize(plan.launches.size());
  blocks_.resize(inputs.size() + plan.allocations.size() + 1);
  owned_.resize(blocks_.size());
  for (std::size_t i = 0; i < plan.launches.size(); ++i) {
    const auto* launch = std::get_if<ir::KernelLaunch>(&plan.launches[i]);
    if (launch == nullptr) continue;
    if (launch->groups > kMostBlocks) {
      fail(ErrorKind::Limit, "{}: a launch of {} blocks is over the limit of {}; split the call",
           to_string(gpu.driver().device()), launch->groups, kMostBlocks);
    }
    launches_[i] = {.function = modules_[launch->kernel]->function(),
                    .blocks = static_cast<unsigned>(launch->groups),
                    .shared_bytes = static_cast<unsigned>(launch->scratch_bytes),
                    .arguments = {table_.data() + (launch->first_word * sizeof(std::int64_t)),
                                  static_cast<std::int64_t>(launch->records)}};
    assign_slots(plan, *launch, bindings_[i]);
  }
  find_chains(plan);
  gpu.write(table_.data(), words_.data(), table_.bytes());
}

/// Where there are more blocks than slots, those likeliest to change between calls come first.
void Replay::assign_slots(const ir::Plan& plan, const ir::KernelLaunch& launch, Binding& binding) {
  const auto rank = [&](std::uint32_t block) {
    const Input::Way way = block < inputs_.size() ? inputs_[block].way : Input::Way::Copied;
    const int steadiness = way == Input::Way::ByValue       ? 0
                           : way == Input::Way::Copied      ? 1
                           : way == Input::Way::Overwritten ? 3
                                                            : 2;
    return std::pair(steadiness, block);
  };
  const auto patches = std::span(plan.patches).subspan(launch.first_patch, launch.patches);
  std::vector<std::uint32_t> blocks;
  for (const ir::Patch& patch : patches) blocks.push_back(patch.address.block);
  std::ranges::sort(blocks, {}, rank);
  blocks.erase(std::ranges::unique(blocks).begin(), blocks.end());
  blocks.resize(std::min(blocks.size(), ir::kSlots - 1));
  binding.slots.assign(blocks.begin(), blocks.end());
  for (const ir::Patch& patch : patches) {
    const auto found = std::ranges::find(blocks, patch.address.block);
    words_[patch.word] = patch.address.offset;
    words_[patch.word + 1] = found == blocks.end() ? 0 : found - blocks.begin() + 1;
    if (found == blocks.end()) binding.unslotted.push_back(patch);
  }
}

void Replay::find_chains(const ir::Plan& plan) {
  std::vector<bool> follows_loop(plan.launches.size() + 1);
  std::size_t first = 0;
  for (std::size_t i = 0; i < plan.launches.size(); ++i) {
    if (follows_loop[i]) first = i;
    if (const auto* repeat = std::get_if<ir::Repeat>(&plan.launches[i])) {
      follows_loop[i + 1 + repeat->launches] = true;
    }
    if (std::holds_alternative<ir::KernelLaunch>(plan.launches[i])) {
      ++bindings_[first].chain;
    } else {
      first = i + 1;
    }
  }
}

std::byte* Replay::at(ir::Address address) const {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return reinterpret_cast<std::byte*>(blocks_[address.block] +
                                      static_cast<std::uint64_t>(address.offset));
}

void Replay::bind(const ir::Plan& plan, std::span<const Tensor> inputs) {
  const auto own = [&](std::size_t block, Storage storage) {
    blocks_[block] = number_of(storage.data());
    owned_[block] = std::move(storage);
  };
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const auto& [way, dtype, shape, strides] = inputs_[i];
    blocks_[i] = number_of(inputs[i].data);
    if (way == Input::Way::ByValue) {
      blocks_[i] = 0;
      std::memcpy(&blocks_[i], inputs[i].data, itemsize(dtype));
    } else if (way == Input::Way::Copied) {
      own(i, gpu_.upload(inputs[i].data, dtype, shape, strides).storage);
    } else if (way == Input::Way::Overwritten && !inputs[i].storage.is_exclusive()) {
      own(i, gpu_.allocate(static_cast<std::size_t>(ir::element_count(shape)) * itemsize(dtype)));
      const Timer::Launch copy = gpu_.copying(kDonationCopy, 2 * owned_[i].bytes());
      gpu_.driver().copy(Direction::OnDevice, owned_[i].data(), inputs[i].data, owned_[i].bytes());
    }
  }
  for (std::size_t i = 0; i < plan.allocations.size(); ++i) {
    own(inputs.size() + i, gpu_.allocate(static_cast<std::size_t>(plan.allocations[i])));
  }
  if (plan.arena_bytes > 0) {
    own(blocks_.size() - 1, gpu_.allocate(static_cast<std::size_t>(plan.arena_bytes)));
  }
}

/// Gives a launch this call's addresses. What is stale stays marked if the driver refuses a call.
void Replay::refresh(const ir::KernelLaunch& launch, std::size_t number) {
  Binding& binding = bindings_[number];
  std::uint64_t* slot = launches_[number].arguments.slots.data();
  for (const std::uint32_t block : binding.slots) {
    binding.is_node_stale |= std::exchange(*++slot, blocks_[block]) != blocks_[block];
  }
  for (const auto& [word, address] : binding.unslotted) {
    const auto value = static_cast<std::int64_t>(number_of(at(address)));
    binding.is_table_stale |= std::exchange(words_[word], value) != value;
  }
  if (!binding.is_table_stale) return;
  const std::size_t bytes = launch.records * launch.record_words * sizeof(std::int64_t);
  const Timer::Launch copy = gpu_.copying("copy of a launch's addresses", bytes);
  gpu_.write(table_.data() + (launch.first_word * sizeof(std::int64_t)), &words_[launch.first_word],
             bytes);
  binding.is_table_stale = false;
}

void Replay::launch_kernels(const ir::Plan& plan, std::size_t first, const Label* labels) {
  const std::size_t end = first + bindings_[first].chain;
  for (std::size_t i = first; i < end; ++i)
    refresh(std::get<ir::KernelLaunch>(plan.launches[i]), i);
  if (labels != nullptr && timeline::is_timed()) {
    // One by one, since events cannot time the kernels inside a graph.
    for (std::size_t i = first; i < end; ++i) {
      const Timer::Launch timed(gpu_.timer(), timeline::Phase::Launch, labels[i]);
      gpu_.driver().launch(launches_[i]);
    }
    return;
  }
  if (first == end) return;
  const timeline::Span span(timeline::Phase::Launch);
  std::unique_ptr<Graph>& graph = bindings_[first].graph;
  if (!graph && end - first >= kGraphLaunches) {
    graph = gpu_.with_room(
        [&] { return gpu_.driver().make_graph(std::span(launches_).subspan(first, end - first)); });
    for (std::size_t i = first; i < end; ++i) bindings_[i].is_node_stale = false;
  }
  for (std::size_t i = first; i < end; ++i) {
    if (!graph) {
      gpu_.driver().launch(launches_[i]);
    } else if (bindings_[i].is_node_stale) {
      graph->update(i - first, launches_[i]);
      bindings_[i].is_node_stale = false;
    }
  }
  if (graph) graph->launch();
}

void Replay::run(const ir::Plan& plan, std::span<const Tensor> inputs, std::span<Tensor> outputs) {
  std::optional<LongWork> loop;
  const auto repeats = [](const ir::Launch& each) {
    return std::holds_alternative<ir::Repeat>(each);
  };
  if (std::ranges::any_of(plan.launches, repeats)) loop.emplace();
  const Driver::Scope scope(gpu_.driver());
  const std::lock_guard lock(mutex_);
  // Last first, so that the pool hands the same blocks to the next call.
  const auto drop = [](std::vector<Storage>* owned) {
    std::fill(owned->rbegin(), owned->rend(), Storage());
  };
  const std::unique_ptr<std::vector<Storage>, decltype(drop)> dropper(&owned_);
  bind(plan, inputs);
  const Label* const labels = labels_.of(plan);
  const auto run = [&](std::size_t number) {
    if (loop) loop->check();
    if (const auto* gemm = std::get_if<ir::GemmLaunch>(&plan.launches[number])) {
      gpu_.run_gemm(*gemm, at(gemm->a.address), at(gemm->b.address), at(gemm->c),
                    labels != nullptr ? labels[number] : Label());
    } else {
      launch_kernels(plan, number, labels);
    }
  };
  const auto holds = [&](ir::Address condition) {
    return *gpu_.download(at(condition), DType::Bool, {}, {}).data != std::byte{0};
  };
  try {
    count(Counter::Launches, walk_launches(plan, 0, plan.launches.size(), run, holds));
  } catch (const Error& error) {
    const auto is_in_place = [&](std::uint32_t input) { return !owned_[input]; };
    if (std::ranges::none_of(plan.overwritten, is_in_place)) throw;
    throw Interrupted(error.kind(),
                      fmt::format("{}. The arrays donated to this call are lost", error.what()));
  }
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const std::uint32_t block = plan.outputs[i];
    outputs[i] = {owned_[block] ? owned_[block] : inputs[block].storage, at({block, 0})};
  }
}

}  // namespace hotfuse::runtime::gpu
