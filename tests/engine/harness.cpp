#include "engine/harness.hpp"

#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <sstream>

#include "../runtime/interpreted.hpp"
#include "../support/change_options.hpp"
#include "codegen/target.hpp"
#include "runtime/executable.hpp"
#include "runtime/gpu/devices.hpp"
#include "runtime/gpu/gpu.hpp"

namespace hotfuse::testing {
namespace {

using reference::Values;

constexpr std::byte kUnwritten{0xa5};

struct Fault : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Memory that ends at an unreadable page, and comes after one.
runtime::Storage fenced(std::size_t bytes, bool writable) {
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  const std::size_t inside = (bytes + page - 1) / page * page;
  void* mapping = mmap(nullptr, inside + (2 * page), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  std::byte* first = static_cast<std::byte*>(mapping) + page;
  mprotect(first, inside, PROT_READ | PROT_WRITE);
  if (writable) std::fill_n(first, inside, kUnwritten);
  const std::shared_ptr<void> owner(mapping, [=](void* all) { munmap(all, inside + (2 * page)); });
  return runtime::Storage::borrow(first + inside - bytes, owner, writable);
}

/// A copy of `bytes` on the GPU. Unless it is donated, it is a block of exactly that size, so that
/// a stand-in driver refuses any access past it.
runtime::Storage on_gpu(Device device, std::span<const std::byte> bytes, bool donated) {
  runtime::gpu::Gpu& gpu = runtime::gpu::open(device);
  runtime::gpu::Driver& driver = gpu.driver();
  const runtime::gpu::Driver::Scope scope(driver);
  runtime::Storage storage;
  if (donated || bytes.empty()) {
    storage = gpu.allocate(bytes.size());
  } else {
    const std::shared_ptr<std::byte> block(driver.allocate(bytes.size()), [&](std::byte* address) {
      driver.clean_up([&] {
        driver.synchronize();
        driver.free(address);
      });
    });
    storage = runtime::Storage::borrow(block.get(), block);
  }
  gpu.write(storage.data(), bytes.data(), bytes.size());
  return storage;
}

ir::IntVector strides_of(const ir::Node& node, const ir::InputLayout& layout) {
  return layout.strides.empty() ? ir::dense_strides(node.shape) : layout.strides;
}

runtime::Tensor lay_out(const ir::Node& node, const ir::InputLayout& layout, const Values& values,
                        Device device) {
  if (layout.by_value) return {.data = reinterpret_cast<std::byte*>(values[0])};
  const ir::IntVector strides = strides_of(node, layout);
  const auto item = static_cast<std::int64_t>(itemsize(node.dtype));
  std::int64_t low = 0;
  std::int64_t high = -1;
  reference::each_offset(node.shape, strides, 0, [&](std::int64_t at) {
    low = std::min(low, at);
    high = std::max(high, at);
  });
  const auto bytes = static_cast<std::size_t>((high - low + 1) * item);
  const bool receives = layout.destination != ir::Destination::None;
  runtime::Tensor tensor{layout.donated && !receives ? runtime::Storage::allocate(bytes)
                                                     : fenced(bytes, receives)};
  tensor.data = tensor.storage.data() - (low * item);
  auto next = values.begin();
  reference::each_offset(node.shape, strides, 0, [&](std::int64_t at) {
    std::memcpy(tensor.data + (at * item), &*next++, itemsize(node.dtype));
  });
  if (device.is_gpu()) {
    tensor.storage = on_gpu(device, {tensor.storage.data(), bytes}, layout.donated);
    tensor.data = tensor.storage.data() - (low * item);
  }
  return tensor;
}

Values read_back(const ir::Node& node, const ir::InputLayout& layout, runtime::Tensor tensor,
                 Device device) {
  if (device.is_gpu()) {
    tensor =
        runtime::gpu::open(device).download(tensor.data, node.dtype, node.shape, layout.strides);
  }
  Values values;
  const auto item = static_cast<std::int64_t>(itemsize(node.dtype));
  reference::each_offset(node.shape, strides_of(node, layout), 0, [&](std::int64_t at) {
    std::memcpy(&values.emplace_back(), tensor.data + (at * item), itemsize(node.dtype));
  });
  return values;
}

/// Whether only the elements of a destination on the host were written. It wipes them.
bool has_clean_gaps(const ir::Node& node, const ir::InputLayout& layout, runtime::Tensor tensor) {
  const auto item = static_cast<std::int64_t>(itemsize(node.dtype));
  std::byte* end = tensor.storage.data();
  reference::each_offset(node.shape, strides_of(node, layout), 0, [&](std::int64_t at) {
    end = std::max(end, std::fill_n(tensor.data + (at * item), item, kUnwritten));
  });
  return std::all_of(tensor.storage.data(), end, [](std::byte b) { return b == kUnwritten; });
}

std::vector<Values> execute_on(Device device, const ir::Graph& graph,
                               std::span<const Values> inputs,
                               std::span<const ir::InputLayout> layouts) {
  // A GPU takes some inputs from the host: by value if they are 0-d, and else as copies.
  std::vector<bool> on_host;
  const auto home = [&](std::size_t input) { return on_host[input] ? Device() : device; };
  const auto receives = [&](std::size_t input) {
    return input < layouts.size() && layouts[input].destination != ir::Destination::None;
  };
  std::vector<runtime::Tensor> arguments;
  arguments.reserve(inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    on_host.push_back(!layouts[i].by_value && !receives(i) && (graph.size() + i) % 4 == 0);
    arguments.push_back(lay_out(graph[graph.inputs()[i]], layouts[i], inputs[i], home(i)));
  }
  const runtime::Executable executable(graph, layouts, device, on_host);
  std::vector<runtime::Tensor> results(graph.outputs().size());
  executable.run(arguments, results);

  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!layouts[i].donated && !layouts[i].by_value &&
        read_back(graph[graph.inputs()[i]], layouts[i], arguments[i], home(i)) != inputs[i]) {
      throw Fault(fmt::format("stray write: input {} was changed", i));
    }
  }
  std::vector<Values> outputs;
  for (std::size_t i = 0; i < results.size(); ++i) {
    const std::optional<std::size_t> passed = receives(i) ? i : executable.passed_input(i);
    if (receives(i)) results[i] = arguments[i];
    outputs.push_back(read_back(graph[graph.outputs()[i]],
                                passed ? layouts[*passed] : ir::InputLayout{}, results[i], device));
    if (receives(i) && !device.is_gpu() &&
        !has_clean_gaps(graph[graph.outputs()[i]], layouts[i], results[i])) {
      throw Fault(fmt::format("stray write: output {} was written between its elements", i));
    }
  }
  return outputs;
}

void compare(std::string_view kind, const ir::Graph& graph, std::span<const Values> outputs,
             std::span<const reference::Expected> expected) {
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const DType dtype = graph[graph.outputs()[i]].dtype;
    const std::string found = reference::difference(dtype, outputs[i], expected[i]);
    if (!found.empty()) throw Fault(fmt::format("{}: output {}, {}", kind, i, found));
  }
}

/// The tiers must have the same bits, in all but the elements that `expected` leaves open.
std::vector<Values> execute_in_both_tiers(const ir::Graph& graph, std::span<const Values> inputs,
                                          std::span<const ir::InputLayout> layouts,
                                          std::span<const reference::Expected> expected) {
  const Device device = runtime::gpu::default_device();
  std::vector<Values> outputs = execute_on(device, graph, inputs, layouts);
  if (!expected.empty()) compare("wrong value", graph, outputs, expected);
  if (device.is_gpu() || options().compile == CompileMode::Off) return outputs;
  std::vector<reference::Expected> same;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    same.push_back({outputs[i]});
    if (expected.empty()) continue;
    for (const double slack : expected[i].slacks) {
      same.back().slacks.push_back(std::isnan(slack) ? slack : 0);
    }
  }
  const runtime::Interpreted interpreted;
  compare("the interpreter differs from compiled code", graph,
          execute_on(device, graph, inputs, layouts), same);
  return outputs;
}

}  // namespace

std::vector<Values> execute(const ir::Graph& graph, std::span<const Values> inputs,
                            std::span<const ir::InputLayout> layouts) {
  return execute_in_both_tiers(graph, inputs, layouts, {});
}

std::vector<Values> execute(const ir::Graph& graph, std::span<const Values> inputs) {
  return execute(graph, inputs, std::vector<ir::InputLayout>(inputs.size()));
}

std::string fault_in(const reference::Case& test) {
  try {
    execute_in_both_tiers(test.graph, test.inputs, test.layouts, test.outputs);
  } catch (const std::exception& error) {
    return error.what();
  }
  return {};
}

double largest(DType dtype, const Values& values) {
  double result = 0;
  for (const Bits bits : values) result = std::max(result, std::abs(bits_to_double(dtype, bits)));
  return result;
}

std::vector<std::string> cpu_targets() {
  if (options().device != "cpu") return {"host"};
  std::vector<std::string> names;
  if (const char* chosen = std::getenv("HOTFUSE_TEST_TARGETS")) {
    std::istringstream list(chosen);
    for (std::string name; std::getline(list, name, ',');) names.push_back(name);
  }
  if (!names.empty()) return names;
  for (const codegen::Target& target : codegen::targets()) {
    if (codegen::runs_here(target)) names.emplace_back(target.name);
  }
  return names;
}

void choose_cpu_target(const std::string& name) {
  change_options([&](Options& next) { next.cpu_target = name; });
}

std::string target_label(const ::testing::TestParamInfo<std::string>& target) {
  std::string label = target.param;
  std::ranges::replace(label, '-', '_');
  return label;
}

}  // namespace hotfuse::testing
