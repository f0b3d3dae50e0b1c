// `gpu_compile WORKLOAD TARGET` prints the seconds from the graph of a workload's step to the code
// of all its kernels, for a GPU that need not be here. The settings choose the compiler.
#include <chrono>
#include <iostream>
#include <stdexcept>

#include "frontend/trace.hpp"
#include "ir/pipeline.hpp"
#include "runtime/code/chosen_target.hpp"
#include "runtime/code/compiler.hpp"
#include "runtime/code/kernel_store.hpp"
#include "runtime/code/vendor_libraries.hpp"
#include "workloads.hpp"

namespace {

namespace codegen = hotfuse::codegen;
namespace ir = hotfuse::ir;
namespace runtime = hotfuse::runtime;

ir::Graph graph_of(const std::string& name) {
  const bench::Workload& workload = bench::find(bench::workloads(), name);
  const bench::Case work = workload.forms.front().bind(workload.make_inputs());
  if (!work.step) throw std::invalid_argument(name + " has no step to trace");
  return hotfuse::frontend::trace({}, [&](auto /*inputs*/) { return work.step(); }).graph;
}

/// Says whether the code includes CUBIN.
bool compile(const ir::Graph& graph, const codegen::Target& target) {
  const std::vector<ir::InputLayout> dense(graph.inputs().size());
  const ir::Plan plan = ir::make_plan(graph, dense, runtime::machine_for(target));
  const codegen::Toolchain tools = runtime::toolchain_for(target);
  std::vector<codegen::Request> requests;
  for (const ir::Kernel& kernel : plan.kernels) {
    requests.push_back(codegen::make_request(kernel, target, runtime::arithmetic_for(target),
                                             codegen::Output::Code, tools));
  }
  bool has_cubin = true;
  for (const runtime::CompileResult& result : runtime::compile_all(requests)) {
    if (const auto* error = std::get_if<hotfuse::Error>(&result)) throw *error;
    has_cubin = has_cubin && !std::get<codegen::Code>(result).cubin.empty();
  }
  return has_cubin;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: gpu_compile WORKLOAD TARGET\n";
    return 2;
  }
  try {
    const ir::Graph graph = graph_of(argv[1]);
    runtime::stop_compilers();  // Making the inputs may have started one.
    const auto start = std::chrono::steady_clock::now();
    const bool has_cubin = compile(graph, codegen::find_target(argv[2]));
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    std::cout << taken.count() << (has_cubin ? " with CUBIN\n" : "\n");
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "gpu_compile: " << error.what() << '\n';
    return 1;
  }
}
