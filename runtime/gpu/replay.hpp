// A plan bound to a GPU. Its records are uploaded once, and a call passes its addresses in the
// kernels' slots, so a steady call makes launches and nothing else.
#pragma once

#include <mutex>
#include <vector>

#include "runtime/gpu/gpu.hpp"

namespace hotfuse::runtime::gpu {

/// How a plan sees an input of this shape that calls give in host memory.
inline ir::InputLayout layout_from_host(ir::Ints shape) {
  return {.donated = !shape.empty(), .by_value = shape.empty()};
}

class Replay {
 public:
  /// Makes `plan`, and loads its kernels. The inputs that are `on_host` are passed by value if they
  /// are 0-d, and else are copied at each call.
  Replay(Gpu& gpu, const ir::Graph& graph, std::span<const ir::InputLayout> inputs,
         const std::vector<bool>& on_host, ir::Plan& plan);

  /// As `Executable::run`, but it returns once the work is queued. Calls take turns.
  void run(const ir::Plan& plan, std::span<const Tensor> inputs, std::span<Tensor> outputs);

  [[nodiscard]] bool is_copied(std::size_t input) const {
    return inputs_[input].way == Input::Way::Copied;
  }

 private:
  struct Input {
    enum class Way : std::uint8_t { Resident, Overwritten, Copied, ByValue };

    Way way = Way::Resident;
    DType dtype = DType::Float32;
    ir::IntVector shape;
    ir::IntVector strides;  ///< On the host.
  };

  /// What a kernel launch needs beside its `Launch`.
  struct Binding {
    std::vector<std::uint32_t> slots;  ///< The block in each slot after slot 0.
    std::vector<ir::Patch> unslotted;  ///< Addresses that the table holds whole.
    bool is_table_stale = false;
    bool is_node_stale = false;
    /// Kernels that always run one after another are launched together, by the first of them. This
    /// is how many they are, and 0 for all but the first.
    std::size_t chain = 0;
    std::unique_ptr<Graph> graph;  ///< Of the chain.
  };

  void assign_slots(const ir::Plan& plan, const ir::KernelLaunch& launch, Binding& binding);
  void find_chains(const ir::Plan& plan);
  void bind(const ir::Plan& plan, std::span<const Tensor> inputs);
  void refresh(const ir::KernelLaunch& launch, std::size_t number);
  void launch_kernels(const ir::Plan& plan, std::size_t first, const Label* labels);
  [[nodiscard]] std::byte* at(ir::Address address) const;

  Gpu& gpu_;
  std::vector<Input> inputs_;
  std::vector<std::shared_ptr<const Module>> modules_;
  Storage table_;
  Labels labels_;

  std::mutex mutex_;                 ///< For all that follows.
  std::vector<std::int64_t> words_;  ///< What `table_` holds.
  std::vector<Launch> launches_;     ///< For each launch of the plan, as are the bindings.
  std::vector<Binding> bindings_;
  std::vector<std::uint64_t> blocks_;  ///< During a call, the address or the bits of each block.
  std::vector<Storage> owned_;         ///< During a call, the blocks that it made.
};

}  // namespace hotfuse::runtime::gpu
