#include "frontend/bundle/stored.hpp"

#include <algorithm>

#include "frontend/bundle/graph_format.hpp"
#include "hotfuse/options.hpp"
#include "support/characters.hpp"
#include "support/error.hpp"

namespace hotfuse::bundle {
namespace {

using Part = cache::BundleFile::Part;

constexpr std::int64_t kVersion = 1;

void require(bool holds) {
  if (!holds) fail(ErrorKind::Value, "the inputs or outputs do not fit the graph");
}

cache::Packer pack_start(const Settings& settings, const ir::Graph& graph) {
  cache::Packer out;
  out.number(kVersion);
  out.flag(settings.fusion).flag(settings.fast_math).flag(settings.flush_subnormals);
  pack_graph(out, graph);
  return out;
}

template <class Stored>
Stored unpack_start(cache::Unpacker& in) {
  unpack_version(in, kVersion);
  return {.settings = {in.flag(), in.flag(), in.flag()}, .graph = unpack_graph(in)};
}

/// So that no offset that a plan works out from them can overflow.
bool are_sound(ir::Ints strides, ir::Ints shape) {
  return strides.empty() ||
         std::ranges::equal(strides, shape, [](std::int64_t stride, std::int64_t extent) {
           const std::int64_t most = 64 * ir::kMaxElements / std::max<std::int64_t>(extent, 1);
           return stride >= -most && stride <= most;
         });
}

bool is_destination(const ir::InputLayout& layout) {
  return layout.destination != ir::Destination::None;
}

ir::InputLayout unpack_layout(cache::Unpacker& in, const ir::Node& input) {
  ir::InputLayout layout;
  layout.strides = in.numbers();
  layout.donated = in.flag();
  layout.destination =
      static_cast<ir::Destination>(in.index(static_cast<std::size_t>(ir::Destination::Last) + 1));
  require(are_sound(layout.strides, input.shape));
  require(is_destination(layout) ? layout.donated : !layout.donated || layout.strides.empty());
  return layout;
}

void check_destinations(const Call& call) {
  const std::size_t count = call.destinations();
  require(count == 0 || count == call.graph.outputs().size());
  for (std::size_t i = 0; i < count; ++i) {
    const ir::Node input = call.graph[call.graph.inputs()[i]];
    const ir::Node output = call.graph[call.graph.outputs()[i]];
    require(is_destination(call.layouts[i]) && input.dtype == output.dtype &&
            ir::same(input.shape, output.shape));
  }
}

std::vector<Function::Port> unpack_ports(cache::Unpacker& in, const ir::Graph& graph,
                                         ir::Nodes nodes) {
  std::vector<Function::Port> ports(in.index(nodes.size() + 1));
  for (std::size_t i = 0; i < ports.size(); ++i) {
    ports[i] = {std::string(in.text()), in.flag()};
    require((i == 0 || ports[i - 1].name < ports[i].name) &&
            (!ports[i].is_number || graph[nodes[i]].shape.empty()));
  }
  return ports;
}

auto read(const cache::BundleFile& file, const Part& part, auto unpack) {
  const std::string bytes = file.read(part);
  try {
    return unpack(bytes);
  } catch (const Error& error) {
    file.refuse(fmt::format("{} cannot be used: {}", printable(part.name), error.what()));
  }
}

}  // namespace

Settings Settings::current() {
  const Options chosen = options();
  return {chosen.fusion, chosen.fast_math, chosen.flush_subnormals};
}

std::size_t Call::destinations() const {
  return static_cast<std::size_t>(std::ranges::count_if(layouts, is_destination));
}

std::string pack(const Call& call) {
  cache::Packer out = pack_start(call.settings, call.graph);
  for (std::size_t i = 0; i < call.layouts.size(); ++i) {
    const ir::InputLayout& layout = call.layouts[i];
    out.numbers(layout.strides).flag(layout.donated).number(static_cast<int>(layout.destination));
    out.number(static_cast<int>(call.places[i]));
  }
  return std::move(out.flag(call.stays_on_cpu).bytes);
}

Call unpack_call(std::string_view bytes) {
  cache::Unpacker in(bytes);
  auto call = unpack_start<Call>(in);
  for (const ir::NodeId input : call.graph.inputs()) {
    call.layouts.push_back(unpack_layout(in, call.graph[input]));
    call.places.push_back(
        static_cast<Place>(in.index(static_cast<std::size_t>(Place::Either) + 1)));
  }
  call.stays_on_cpu = in.flag();
  check_destinations(call);
  return call;
}

std::string pack(const Function& function) {
  cache::Packer out = pack_start(function.settings, function.graph);
  for (const auto* ports : {&function.inputs, &function.outputs}) {
    out.count(ports->size());
    for (const Function::Port& port : *ports) out.text(port.name).flag(port.is_number);
  }
  for (const std::string& elements : function.constants) out.text(elements);
  out.count(function.narrowings.size());
  for (const frontend::Narrowing& each : function.narrowings) {
    out.count(each.input).text(name(each.dtype));
  }
  return std::move(out.bytes);
}

Function unpack_function(std::string_view bytes) {
  cache::Unpacker in(bytes);
  auto function = unpack_start<Function>(in);
  const ir::Graph& graph = function.graph;
  function.inputs = unpack_ports(in, graph, graph.inputs());
  function.outputs = unpack_ports(in, graph, graph.outputs());
  require(function.outputs.size() == graph.outputs().size());
  for (const ir::NodeId input : graph.inputs().subspan(function.inputs.size())) {
    require(function.constants.emplace_back(in.text()).size() ==
            static_cast<std::size_t>(graph[input].size()) * itemsize(graph[input].dtype));
  }
  function.narrowings.resize(in.count());
  for (frontend::Narrowing& each : function.narrowings) {
    each = {in.index(function.inputs.size()), unpack_dtype(in), "call"};
    require(function.inputs[each.input].is_number);
  }
  return function;
}

Call read_call(const cache::BundleFile& file, const Part& part) {
  return read(file, part, unpack_call);
}

Function read_function(const cache::BundleFile& file, const Part& part) {
  return read(file, part, unpack_function);
}

std::string call_part(std::string_view packed) {
  return fmt::format("{}{}", kCallParts, digest(packed).hex());
}

}  // namespace hotfuse::bundle
