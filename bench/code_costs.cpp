// The cases of engine_costs on getting a kernel's code: compiling it, and a hit at each level.
#include <netinet/in.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>
#include <thread>

#include "cache/disk_cache.hpp"
#include "engine_costs.hpp"
#include "hotfuse/hotfuse.hpp"
#include "ir/pipeline.hpp"
#include "runtime/code/chosen_target.hpp"
#include "runtime/code/compiler.hpp"
#include "runtime/code/kernel_store.hpp"
#include "support/file.hpp"
#include "support/named_options.hpp"

namespace bench {
namespace {

namespace codegen = hotfuse::codegen;
namespace ir = hotfuse::ir;
namespace runtime = hotfuse::runtime;
using hotfuse::Array;

/// One kernel after another, by LLVM in a worker that is already warm.
void compiling(benchmark::State& state, const std::string& name) {
  const codegen::Target& target = codegen::find_target(name);
  const ir::Graph graph = trace_training_step(2);
  const ir::Plan plan =
      ir::make_plan(graph, std::vector<ir::InputLayout>(graph.inputs().size()), target.machine);
  const auto compile = [&] {
    for (const ir::Kernel& kernel : plan.kernels) {
      runtime::compile(codegen::make_request(kernel, target, target.arithmetic));
    }
  };
  compile();
  for ([[maybe_unused]] const auto iteration : state) compile();
  show_time_per(state, "kernel", plan.kernels.size());
}
BENCHMARK_CAPTURE(compiling, avx2, "x86-64-v3")->UseRealTime();
BENCHMARK_CAPTURE(compiling, avx512, "x86-64-v4")->UseRealTime();
BENCHMARK_CAPTURE(compiling, aarch64, "aarch64")->UseRealTime();
BENCHMARK_CAPTURE(compiling, sm_90, "sm_90")->UseRealTime();
BENCHMARK_CAPTURE(compiling, gfx906, "gfx906")->UseRealTime();

/// From a planned kernel to code that can run. `hits` is 1 beyond memory, and 0 in it.
void time_loads(benchmark::State& state, const ir::Plan& plan, std::uint64_t hits) {
  const codegen::Target& target = runtime::cpu_target();
  const auto load = [&] {
    if (hits > 0) runtime::release_unused_kernels();
    runtime::load_kernels(plan.kernels, target, runtime::arithmetic_for(target));
  };
  load();
  const std::uint64_t before = hotfuse::stats().cache_hits;
  for ([[maybe_unused]] const auto iteration : state) load();
  const std::uint64_t loads = static_cast<std::uint64_t>(state.iterations()) * plan.kernels.size();
  if (hotfuse::stats().cache_hits - before != hits * loads)
    state.SkipWithError("not all were hits");
  show_time_per(state, "kernel", plan.kernels.size());
}

void memory_hit(benchmark::State& state) { time_loads(state, plan_of(trace_training_step(2)), 0); }
BENCHMARK(memory_hit);

void bundle_hit(benchmark::State& state) {
  const TemporaryCache cache;
  const std::string path = cache.folder() + "/app.hfb";
  hotfuse::Precompiler precompiler;
  precompiler.add_calls(
      [] { hotfuse::jit([](const Array& x) { return tanh(x); })(hotfuse::ones({100})); });
  precompiler.write(path, {"host"});
  const hotfuse::Bundle bundle = hotfuse::Bundle::load(path);
  hotfuse::set_option("cache_size", "0");
  hotfuse::set_option("compile", "forbid");
  ir::Graph graph;
  graph.add_output(
      graph.add(ir::Op::Tanh, std::array{graph.add_input(hotfuse::float32, ir::IntVector{100})}));
  time_loads(state, plan_of(graph), 1);
}
BENCHMARK(bundle_hit)->UseRealTime();

void put_entries(std::int64_t first, std::int64_t end) {
  const hotfuse::cache::DiskCache disk(hotfuse::options());
  for (std::int64_t i = first; i < end; ++i) {
    disk.put(hotfuse::digest(std::to_string(i)), "filler", std::string(3000, 'x'));
  }
}

/// Beside so many other entries. It also times a store.
void disk_hit(benchmark::State& state) {
  constexpr int kStores = 200;
  const TemporaryCache cache;
  put_entries(0, state.range(0));
  time_loads(state, plan_of(trace_training_step(2)), 1);
  const auto start = std::chrono::steady_clock::now();
  put_entries(-kStores, 0);
  state.counters["per_store"] =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / kStores;
}
BENCHMARK(disk_hit)
    ->ArgName("entries")
    ->RangeMultiplier(10)
    ->Range(10, 100'000)
    ->UseRealTime()
    ->Iterations(2000);

int free_port() {
  const hotfuse::FileDescriptor probe(socket(AF_INET, SOCK_STREAM, 0));
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  auto* name = reinterpret_cast<sockaddr*>(&address);
  const bool has_one =
      bind(probe.get(), name, size) == 0 && getsockname(probe.get(), name, &size) == 0;
  return has_one ? ntohs(address.sin_port) : 0;
}

/// From a server of its own on loopback.
void redis_hit(benchmark::State& state) {
  const TemporaryCache cache;
  const std::string port = std::to_string(free_port());
  const auto command =
      std::to_array<const char*>({"redis-server", "--bind", "127.0.0.1", "--port", port.c_str(),
                                  "--save", "", "--logfile", "/dev/null", nullptr});
  pid_t server = 0;
  if (posix_spawnp(&server, command[0], nullptr, nullptr, const_cast<char**>(command.data()),
                   environ) != 0) {
    return state.SkipWithError("redis-server is not installed");
  }
  std::this_thread::sleep_for(std::chrono::milliseconds(500));
  hotfuse::set_option("cache_size", "0");
  hotfuse::set_option("remote_cache", "redis://127.0.0.1:" + port);
  time_loads(state, plan_of(trace_training_step(2)), 1);
  kill(server, SIGTERM);
  waitpid(server, nullptr, 0);
}
BENCHMARK(redis_hit)->UseRealTime()->Iterations(500);

}  // namespace
}  // namespace bench
