// Loading a bundle, and calling its functions.
#include "hotfuse/bundle.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "frontend/bundle/stored.hpp"
#include "frontend/ops/promotion.hpp"
#include "frontend/tracer.hpp"
#include "hotfuse/jit.hpp"
#include "hotfuse/ops.hpp"
#include "ir/copy.hpp"
#include "runtime/code/bundled_code.hpp"
#include "runtime/code/bundles.hpp"
#include "support/characters.hpp"
#include "support/error.hpp"

namespace hotfuse {
namespace {

using detail::Arrays;
using Ports = std::vector<BundledFunction::Port>;

Ports ports_of(const ir::Graph& graph, ir::Nodes nodes,
               std::span<const bundle::Function::Port> stored) {
  Ports ports;
  for (std::size_t i = 0; i < stored.size(); ++i) {
    ports.push_back({stored[i].name, graph[nodes[i]].dtype, graph[nodes[i]].shape});
  }
  return ports;
}

/// Moves the function's constants into arrays.
Arrays take_constants(bundle::Function& function) {
  Arrays arrays;
  for (std::string& stored : function.constants) {
    const std::string elements = std::move(stored);
    const ir::Node node =
        function.graph[function.graph.inputs()[function.inputs.size() + arrays.size()]];
    const frontend::Blank blank = frontend::allocate("call", node.dtype, node.shape);
    std::ranges::copy(std::as_bytes(std::span(elements)), blank.elements.begin());
    arrays.push_back(blank.array);
  }
  return arrays;
}

Arrays trace_stored(const bundle::Function& function, const Arrays& arguments,
                    const Arrays& constants) {
  frontend::Trace& trace = frontend::Trace::current();
  ir::NodeVector inputs = trace.nodes("call", arguments);
  for (const Array& constant : constants) inputs.push_back(trace.node("call", constant));
  trace.narrowings = function.narrowings;
  Arrays results;
  for (const ir::NodeId output : ir::inline_graph(function.graph, inputs, trace.graph)) {
    results.push_back(trace.wrap(output, function.outputs[results.size()].is_number));
  }
  return results;
}

}  // namespace

struct Bundle::Data : runtime::CodeBundle {
  using CodeBundle::CodeBundle;
};

struct BundledFunction::Data {
  Data(std::shared_ptr<const runtime::CodeBundle> from, std::string called, bundle::Function stored)
      : source(std::move(from)),
        name(std::move(called)),
        function(std::move(stored)),
        inputs(ports_of(function.graph, function.graph.inputs(), function.inputs)),
        outputs(ports_of(function.graph, function.graph.outputs(), function.outputs)),
        call(jit(
            [this, constants = take_constants(function)](const Arrays& arguments) {
              return trace_stored(function, arguments, constants);
            },
            {.name = name}, {})) {}

  /// `given`, held as it was when the function's kernels were planned.
  [[nodiscard]] Array argument(std::size_t position, const Array& given) const {
    const Port& port = inputs[position];
    const bool is_number = function.inputs[position].is_number;
    const frontend::Record& record = frontend::readable(name, given);
    if (record.weak && port.shape.empty() &&
        (is_float(port.dtype) || record.dtype == port.dtype ||
         (is_integer(port.dtype) && is_integer(record.dtype)))) {
      if (!is_number) return full({}, given, port.dtype);
      return frontend::make_scalar(port.dtype, frontend::scalar_bits(name, record, port.dtype),
                                   true);
    }
    if (is_number || record.dtype != port.dtype || !ir::same(record.shape(), port.shape)) {
      fail(record.dtype == port.dtype && !is_number ? ErrorKind::Value : ErrorKind::Type,
           "{}: '{}' must be {}, but was given {}", name, port.name,
           !is_number             ? ir::format_type(port.dtype, port.shape)
           : is_float(port.dtype) ? "a number"
                                  : fmt::format("a number that is {}", hotfuse::name(port.dtype)),
           frontend::describe(given));
    }
    return record.kind == frontend::Record::Kind::Scalar ? full({}, given, port.dtype) : given;
  }

  std::shared_ptr<const runtime::CodeBundle> source;
  std::string name;
  bundle::Function function;
  Ports inputs;
  Ports outputs;
  std::function<Arrays(const Arrays&)> call;
};

const Ports& BundledFunction::inputs() const { return data_->inputs; }
const Ports& BundledFunction::outputs() const { return data_->outputs; }

NamedArrays BundledFunction::operator()(const NamedArrays& inputs) const {
  // Its graph has lost its derivative rules and its stop_gradients.
  if (detail::is_tracing()) {
    fail(ErrorKind::State, "{}: a bundle's function cannot be traced; call it outside jit and grad",
         data_->name);
  }
  for (const auto& [name, array] : inputs) {
    if (std::ranges::binary_search(data_->inputs, name, {}, &Port::name)) continue;
    fail(ErrorKind::Value, "{}: there is no input named '{}'", data_->name, printable(name));
  }
  Arrays arguments;
  for (const Port& port : data_->inputs) {
    const auto given = inputs.find(port.name);
    if (given == inputs.end()) {
      fail(ErrorKind::Value, "{}: the input '{}' was not given", data_->name, port.name);
    }
    arguments.push_back(data_->argument(arguments.size(), given->second));
  }
  NamedArrays results;
  for (Array& result : data_->call(arguments)) {
    results.emplace_hint(results.end(), data_->outputs[results.size()].name, std::move(result));
  }
  return results;
}

Bundle Bundle::load(const std::string& path) {
  auto data = std::make_shared<const Data>(path);
  runtime::use_bundle(data);
  return Bundle(std::move(data));
}

Bundle Bundle::from_bytes(std::span<const std::byte> bytes, const std::string& name) {
  auto data = std::make_shared<const Data>(
      std::string_view(reinterpret_cast<const char*>(bytes.data()), bytes.size()), name);
  runtime::use_bundle(data);
  return Bundle(std::move(data));
}

std::vector<std::string> Bundle::targets() const { return data_->targets(); }

std::vector<std::string> Bundle::functions() const {
  return data_->names_under(bundle::kFunctionParts);
}

BundledFunction Bundle::function(const std::string& name) const {
  const auto* part = data_->find(std::string(bundle::kFunctionParts) + name);
  if (part == nullptr) {
    const std::vector<std::string> names = functions();
    data_->refuse(printable(fmt::format("no function is named '{}'; it has {}{}", name,
                                        names.empty() ? "none" : "", fmt::join(names, ", "))));
  }
  return BundledFunction(std::make_shared<const BundledFunction::Data>(
      data_, name, bundle::read_function(*data_, *part)));
}

}  // namespace hotfuse
