// The engine's own costs, on arrays so small that the arithmetic is next to nothing. Kernels are
// compiled before the clock starts, into a cache that is removed afterwards.
#include "engine_costs.hpp"

#include <atomic>
#include <chrono>
#include <iostream>
#include <thread>

#include "frontend/trace.hpp"
#include "hotfuse/hotfuse.hpp"
#include "ir/pipeline.hpp"
#include "runtime/code/chosen_target.hpp"
#include "runtime/code/kernel_store.hpp"
#include "runtime/cpu/thread_pool.hpp"
#include "support/futex.hpp"
#include "support/timeline/timeline.hpp"

namespace bench {

using hotfuse::Array;
using Arrays = std::vector<Array>;
namespace frontend = hotfuse::frontend;
namespace ir = hotfuse::ir;
namespace runtime = hotfuse::runtime;

ir::Graph trace_training_step(std::int64_t depth) {
  std::vector<frontend::ArrayType> types = {{hotfuse::int64, {}}, {hotfuse::float32, {64, 10}}};
  types.resize(2 + 3 * static_cast<std::size_t>(depth), {hotfuse::float32, {10, 10}});
  const auto step = [depth](std::span<const Array> leaves) {
    const auto third = [&](std::int64_t i) {
      return Arrays(leaves.begin() + 2 + i * depth, leaves.begin() + 2 + (i + 1) * depth);
    };
    const auto loss = [&](const Arrays& weights) {
      Array x = leaves[1];
      for (const Array& weight : weights) x = hotfuse::nn::relu(matmul(x, weight));
      return mean(square(x));
    };
    const hotfuse::optim::State<Arrays> old{third(0), {third(1), third(2)}, leaves[0]};
    return hotfuse::tree_leaves(
        hotfuse::optim::adam(1e-3).update(old, hotfuse::grad(loss)(old.params)));
  };
  return frontend::trace(types, step).graph;
}

ir::Plan plan_of(const ir::Graph& graph) {
  const std::vector<ir::InputLayout> dense(graph.inputs().size());
  return ir::make_plan(graph, dense, runtime::cpu_target().machine);
}

namespace {

void tracing(benchmark::State& state) {
  std::size_t nodes = 0;
  for ([[maybe_unused]] const auto iteration : state) {
    nodes = trace_training_step(state.range(0)).size();
  }
  show_time_per(state, "node", nodes);
}
BENCHMARK(tracing)->ArgName("layers")->Arg(4)->Arg(32)->Arg(256);

void planning(benchmark::State& state) {
  const ir::Graph graph = trace_training_step(state.range(0));
  for ([[maybe_unused]] const auto iteration : state) benchmark::DoNotOptimize(plan_of(graph));
  show_time_per(state, "node", graph.size());
}
BENCHMARK(planning)->ArgName("layers")->Arg(4)->Arg(32)->Arg(256);

/// Times `call`, after a first one that compiles.
template <class F>
void time_launches(benchmark::State& state, const F& call) {
  call();
  const std::uint64_t before = hotfuse::stats().launches;
  call();
  const std::uint64_t launches = hotfuse::stats().launches - before;
  for ([[maybe_unused]] const auto iteration : state) benchmark::DoNotOptimize(call());
  state.counters["launches"] = static_cast<double>(launches);
  show_time_per(state, "launch", launches);
}

void jitted_call(benchmark::State& state) {
  Arrays arrays(static_cast<std::size_t>(state.range(0)));
  for (Array& array : arrays) array = hotfuse::ones({16});
  const auto twice = hotfuse::jit([](const Arrays& all) {
    return hotfuse::tree_map([](const Array& x) { return x + x; }, all);
  });
  time_launches(state, [&] { return twice(arrays); });
}
BENCHMARK(jitted_call)->ArgName("arrays")->Arg(1)->Arg(16)->Arg(256);

void set_fusion(bool is_on) {
  hotfuse::Options options = hotfuse::options();
  options.fusion = is_on;
  hotfuse::set_options(options);
}

/// Without fusion, each operation is a launch.
void replay(benchmark::State& state) {
  const auto sum = hotfuse::jit([&](const Array& x) {
    Array result = x;
    for (std::int64_t i = 0; i < state.range(0); ++i) result += x;
    return result;
  });
  set_fusion(false);
  time_launches(state, [&, x = hotfuse::ones({16})] { return sum(x); });
  set_fusion(true);
}
BENCHMARK(replay)->ArgName("operations")->Arg(8)->Arg(128);

void eager_op(benchmark::State& state) {
  time_launches(state, [x = hotfuse::ones({16})] { return x + x; });
}
BENCHMARK(eager_op);

/// The cost of a profiler to the smallest call, beside `jitted_call/arrays:1`.
void profiled_call(benchmark::State& state) {
  const auto twice = hotfuse::jit([](const Array& x) { return x + x; });
  const hotfuse::Profiler profiler;
  time_launches(state, [&, x = hotfuse::ones({16})] { return twice(x); });
}
BENCHMARK(profiled_call);

/// With no profiler. A call has one, and each launch another.
void unheard_span(benchmark::State& state) {
  for ([[maybe_unused]] const auto iteration : state) {
    const hotfuse::timeline::Span span(hotfuse::timeline::Phase::Launch);
    benchmark::ClobberMemory();
  }
}
BENCHMARK(unheard_span);

/// Until a second thread has begun its task, after the pool was idle for so many microseconds.
void waking_the_pool(benchmark::State& state) {
  if (runtime::thread_count() < 2) return state.SkipWithError("there is only one CPU");
  for ([[maybe_unused]] const auto iteration : state) {
    if (state.range(0) > 0) std::this_thread::sleep_for(std::chrono::microseconds(state.range(0)));
    std::atomic<int> begun{0};
    const auto start = std::chrono::steady_clock::now();
    runtime::parallel_for(2, 2, [&](std::int64_t begin, std::int64_t end, int /*thread*/) {
      for (begun += static_cast<int>(end - begin); begun < 2;) hotfuse::cpu_relax();
    });
    state.SetIterationTime(
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
}
BENCHMARK(waking_the_pool)->ArgName("idle_us")->Arg(0)->Arg(5000)->UseManualTime()->Iterations(200);

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  try {
    const bench::TemporaryCache cache;
    benchmark::RunSpecifiedBenchmarks();
    benchmark::Shutdown();
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "engine_costs: " << error.what() << '\n';
    return 1;
  }
}
