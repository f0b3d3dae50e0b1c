// All that a call changes lives in one block from the pool: the arena, each thread's scratch, the
// records with their addresses filled in, and the address of each block. So calls share nothing.
#include "runtime/cpu/cpu_replay.hpp"

#include <algorithm>
#include <cstring>

#include "ir/pipeline.hpp"
#include "runtime/code/chosen_target.hpp"
#include "runtime/cpu/blas.hpp"
#include "runtime/cpu/thread_pool.hpp"
#include "runtime/fp_mode.hpp"
#include "runtime/walk.hpp"
#include "support/counters.hpp"

namespace hotfuse::runtime {
namespace {

/// Tens of microseconds of it.
constexpr double kLongWork = 4e6;

double work_of(const ir::GemmLaunch& gemm) {
  double work = 1;
  for (const std::int64_t extent : {gemm.m, gemm.n, gemm.k}) work *= static_cast<double>(extent);
  for (const std::int64_t extent : gemm.batch) work *= static_cast<double>(extent);
  return work;
}

}  // namespace

/// The memory of one call.
class CpuReplay::Frame {
 public:
  Frame(const ir::Plan& plan, std::size_t inputs, int threads, std::int64_t interpreter_bytes)
      : per_thread{plan.scratch_bytes, interpreter_bytes},
        owned_count_(inputs + plan.allocations.size()) {
    const auto fixed = static_cast<std::size_t>(plan.arena_bytes + (threads * per_thread.bytes()));
    memory_ = Storage::allocate(fixed + (plan.words.size() * sizeof(std::int64_t)) +
                                (owned_count_ * sizeof(Storage)) +
                                ((owned_count_ + 1) * sizeof(std::byte*)));
    per_thread.first = memory_.data() + plan.arena_bytes;
    words = reinterpret_cast<std::int64_t*>(memory_.data() + fixed);
    blocks = reinterpret_cast<std::byte**>(words + plan.words.size());
    owned = reinterpret_cast<Storage*>(blocks + owned_count_ + 1);
    std::uninitialized_default_construct_n(owned, owned_count_);
    blocks[owned_count_] = memory_.data();
  }
  Frame(const Frame&) = delete;
  Frame& operator=(const Frame&) = delete;
  ~Frame() { std::destroy_n(owned, owned_count_); }

  void allocate(std::size_t block, std::size_t bytes) const {
    owned[block] = Storage::allocate(bytes);
    blocks[block] = owned[block].data();
  }
  [[nodiscard]] std::byte* at(ir::Address address) const {
    return blocks[address.block] + address.offset;
  }

  ThreadMemory per_thread;
  std::int64_t* words;
  std::byte** blocks;
  Storage* owned;  ///< For each block but the arena; empty for an input that is used as it is.

 private:
  Storage memory_;
  std::size_t owned_count_;
};

CpuReplay::CpuReplay(const ir::Graph& graph, std::span<const ir::InputLayout> inputs, Use use,
                     ir::Plan& plan) {
  const codegen::Target& target = cpu_target();
  const ir::Arithmetic arithmetic = arithmetic_for(target);
  ir::Machine machine = machine_for(target);
  machine.has_blas = ir::wants_library(graph) && has_blas();
  plan = ir::make_plan(graph, inputs, machine, timeline::is_on());
  labels_ = std::make_unique<Labels>(target, arithmetic);
  labels_->of(plan);
  for (std::shared_ptr<CpuKernel>& code : cpu_kernels(plan.kernels, target, arithmetic)) {
    const bool can_pause = ir::can_pause(plan.kernels[kernels_.size()]);
    kernels_.push_back({std::move(code), can_pause});
  }
  flush_subnormals_ = arithmetic.flush_subnormals;
  for (const std::uint32_t input : plan.overwritten) {
    const ir::Node node = graph[graph.inputs()[input]];
    overwritten_.push_back({input, static_cast<std::size_t>(node.size()) * itemsize(node.dtype)});
  }
  prepare_launches(plan, use);
}

void CpuReplay::prepare_launches(const ir::Plan& plan, Use use) {
  double work = 0;
  std::vector<const ir::KernelLaunch*> hot;
  for (const ir::Launch& each : plan.launches) {
    is_long_ |= std::holds_alternative<ir::Repeat>(each);
    if (const auto* gemm = std::get_if<ir::GemmLaunch>(&each)) work += work_of(*gemm);
    const auto* launch = std::get_if<ir::KernelLaunch>(&each);
    if (launch == nullptr) continue;
    const auto& [code, can_pause] = kernels_[launch->kernel];
    const bool is_interpreted = code->entry() == nullptr;
    work += static_cast<double>(launch->work);
    is_long_ |= can_pause;
    most_threads_ = std::max(most_threads_, useful_threads(*launch, is_interpreted));
    if (!is_interpreted) continue;
    interpreter_bytes_ =
        std::max(interpreter_bytes_, static_cast<std::int64_t>(code->interpreter().memory_bytes()));
    if (use == Use::Repeated || can_pause) hot.push_back(launch);
  }
  is_long_ |= work >= kLongWork;
  // The queue starts on the first that it is given.
  std::ranges::sort(hot, std::greater{}, &ir::KernelLaunch::work);
  for (const ir::KernelLaunch* launch : hot) kernels_[launch->kernel].code->expect(launch->work);
}

void CpuReplay::bind(const ir::Plan& plan, const Frame& frame,
                     std::span<const Tensor> inputs) const {
  for (std::size_t i = 0; i < inputs.size(); ++i) frame.blocks[i] = inputs[i].data;
  for (const auto [input, bytes] : overwritten_) {
    if (inputs[input].storage.is_exclusive()) continue;
    frame.allocate(input, bytes);
    const timeline::Span span(timeline::Phase::Copy, timeline::named(kDonationCopy), 2 * bytes);
    std::memcpy(frame.blocks[input], inputs[input].data, bytes);
    count(Counter::Launches);
  }
  for (std::size_t i = 0; i < plan.allocations.size(); ++i) {
    frame.allocate(inputs.size() + i, static_cast<std::size_t>(plan.allocations[i]));
  }
  std::ranges::copy(plan.words, frame.words);
  // As integers: under a guard, a view may begin outside its block.
  for (const auto& [word, address] : plan.patches) {
    frame.words[word] =
        reinterpret_cast<std::intptr_t>(frame.blocks[address.block]) + address.offset;
  }
}

void CpuReplay::replay(const ir::Plan& plan, const Frame& frame, const CpuCall& call) const {
  const FpMode mode(flush_subnormals_);
  const auto holds = [&](ir::Address condition) { return *frame.at(condition) != std::byte{0}; };
  const Label* const labels = labels_->of(plan);
  const auto run = [&](std::size_t number) {
    const Label label = labels != nullptr ? labels[number] : Label();
    const ir::Launch& each = plan.launches[number];
    if (const auto* gemm = std::get_if<ir::GemmLaunch>(&each)) {
      const timeline::Span span(timeline::Phase::Library, label.id, label.bytes);
      run_gemm(*gemm, frame.at(gemm->a.address), frame.at(gemm->b.address), frame.at(gemm->c));
    } else {
      const auto& launch = std::get<ir::KernelLaunch>(each);
      const Kernel& kernel = kernels_[launch.kernel];
      call.launch(launch, *kernel.code, kernel.can_pause, label);
    }
    if (call.watch.is_stopped(0)) throw Interrupted(ErrorKind::Stopped, LongWork::kStopped);
  };
  count(Counter::Launches, walk_launches(plan, 0, plan.launches.size(), run, holds));
}

void CpuReplay::run(const ir::Plan& plan, std::span<const Tensor> inputs,
                    std::span<Tensor> outputs) const {
  const int threads = most_threads_ == 1 ? 1 : std::min(most_threads_, thread_count());
  const Frame frame(plan, inputs.size(), threads, interpreter_bytes_);
  bind(plan, frame, inputs);
  Watch watch(is_long_);
  replay(plan, frame, {frame.words, frame.per_thread, threads, watch});
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const std::uint32_t block = plan.outputs[i];
    outputs[i] = {frame.owned[block] ? frame.owned[block] : inputs[block].storage,
                  frame.blocks[block]};
  }
}

}  // namespace hotfuse::runtime
