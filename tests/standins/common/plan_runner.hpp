// Runs a graph's plan on a stand-in without Hotfuse's runtime, whose pool rounds sizes up. Here
// every block has its exact size, so a kernel that strays by one element faults.
#pragma once

#include <algorithm>
#include <array>
#include <cstring>
#include <string>
#include <vector>

#include "ir/pipeline.hpp"
#include "reference/reference.hpp"

namespace hotfuse {

class PlanRunner {
 public:
  using Arguments = std::array<uint64_t, 2 + ir::kSlots>;

  /// The outputs. Every address is absolute, in slot 0.
  std::vector<reference::Values> run_plan(const ir::Graph& graph,
                                          std::span<const reference::Values> inputs,
                                          std::span<const ir::InputLayout> layouts,
                                          ir::Machine machine) {
    machine.has_blas = false;
    plan_ = ir::make_plan(graph, layouts, machine);
    blocks_.clear();
    for (size_t i = 0; i < inputs.size(); ++i) {
      blocks_.push_back(put_input(graph[graph.inputs()[i]], layouts[i], inputs[i]));
    }
    plan_.allocations.push_back(plan_.arena_bytes);
    for (const int64_t size : plan_.allocations) {
      blocks_.push_back(size == 0 ? 0 : put(std::string(size, '\xff')));
    }
    for (const auto& [word, address] : plan_.patches) {
      plan_.words[word] = static_cast<int64_t>(blocks_[address.block]) + address.offset;
      plan_.words[word + 1] = 0;
    }
    if (!plan_.words.empty()) {
      table_ = put({reinterpret_cast<const char*>(plan_.words.data()), 8 * plan_.words.size()});
    }
    functions_.clear();
    for (const ir::Kernel& kernel : plan_.kernels) functions_.push_back(load_kernel(kernel));
    run_launches(0, plan_.launches.size());

    std::vector<reference::Values> outputs;
    for (const uint32_t block : plan_.outputs) {
      const ir::Node node = graph[graph.outputs()[outputs.size()]];
      if (block < inputs.size() && !layouts[block].donated) {
        outputs.push_back(inputs[block]);
        continue;
      }
      const size_t size = itemsize(node.dtype);
      const std::string bytes = get(blocks_[block], node.size() * size);
      reference::Values& values = outputs.emplace_back(node.size());
      for (size_t i = 0; i < values.size(); ++i) std::memcpy(&values[i], &bytes[i * size], size);
    }
    return outputs;
  }

 protected:
  ~PlanRunner() = default;

  /// Returns the address of a new block that holds the bytes.
  virtual uint64_t put(const std::string& bytes) = 0;
  virtual std::string get(uint64_t address, size_t size) = 0;
  virtual void* load_kernel(const ir::Kernel& kernel) = 0;
  virtual void launch_kernel(void* function, const ir::KernelLaunch& launch,
                             const Arguments& arguments) = 0;

 private:
  uint64_t put_input(const ir::Node& node, const ir::InputLayout& layout,
                     const reference::Values& values) {
    if (values.empty()) return 0;
    if (layout.by_value) return values[0];
    const auto size = static_cast<int64_t>(itemsize(node.dtype));
    std::vector<int64_t> offsets;
    reference::each_offset(node.shape,
                           layout.strides.empty() ? ir::dense_strides(node.shape) : layout.strides,
                           0, [&](int64_t at) { offsets.push_back(at * size); });
    const auto [low, high] = std::ranges::minmax(offsets);
    std::string bytes(high - low + size, '\xff');
    for (size_t i = 0; i < values.size(); ++i)
      std::memcpy(&bytes[offsets[i] - low], &values[i], size);
    return put(bytes) - low;
  }

  void run_launches(size_t first, size_t end) {
    for (size_t number = first; number < end; ++number) {
      if (const auto* launch = std::get_if<ir::KernelLaunch>(&plan_.launches[number])) {
        launch_kernel(functions_[launch->kernel], *launch,
                      {table_ + 8 * launch->first_word, launch->records});
        continue;
      }
      const auto& repeat = std::get<ir::Repeat>(plan_.launches[number]);
      for (int64_t round = 0; round < repeat.rounds; ++round) {
        const auto& flag = repeat.condition;
        if (flag && get(blocks_[flag->block] + flag->offset, 1)[0] == 0) break;
        run_launches(number + 1, number + 1 + repeat.launches);
      }
      number += repeat.launches;
    }
  }

  ir::Plan plan_;
  std::vector<uint64_t> blocks_;
  std::vector<void*> functions_;
  uint64_t table_ = 0;
};

}  // namespace hotfuse
