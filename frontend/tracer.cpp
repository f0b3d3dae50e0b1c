#include "frontend/tracer.hpp"

#include <algorithm>

#include "frontend/ops/promotion.hpp"
#include "hotfuse/jit.hpp"
#include "support/counters.hpp"
#include "support/error.hpp"
#include "support/timeline/timeline.hpp"

namespace hotfuse::frontend {
namespace {

constinit thread_local Trace* current_trace = nullptr;
constinit std::atomic<std::uint64_t> traces_begun{0};

Location locate_for_profile(Location site) {
  if (const Location stated = locate_in_host()) return stated;
  const std::int64_t begin = timeline::now();
  const Location caller = locate_caller(site);
  timeline::blame(timeline::Phase::Profiler, timeline::now() - begin);
  return caller;
}

}  // namespace

Trace::Trace(Numbers numbers)
    : id_(traces_begun.fetch_add(1, std::memory_order_relaxed)),
      numbers_(numbers),
      outer_(std::exchange(current_trace, this)) {
  // Unwinding a stack costs more than making a node, and so does any line where each call traces.
  if (timeline::is_on()) {
    graph.set_locator(locate_for_profile);
  } else if (numbers == Numbers::Constants) {
    graph.set_locator([](Location /*site*/) { return locate_in_host(); });
  }
}

Trace::~Trace() { current_trace = outer_; }

bool Trace::is_open() { return current_trace != nullptr; }

Trace& Trace::current() {
  ensure(is_open(), "nodes are added only while a trace is open");
  return *current_trace;
}

bool Trace::owns(const Record& record) {
  return record.kind == Record::Kind::Traced && is_open() && record.trace == current_trace->id_;
}

bool Trace::fixes_new_numbers() { return is_open() && current_trace->fixing_numbers; }

Array Trace::declare(const ArrayType& type) {
  const ir::NodeId input = graph.add_input(type.dtype, type.shape);
  sources.emplace_back();
  return wrap(input, type.weak);
}

ir::NodeId Trace::capture(std::string_view operation, const Array& x, const Array& value) {
  const Record& record = *Record::of(value);
  const std::pair<const Record*, DType> key(Record::of(x), record.dtype);
  if (const auto found = captures_.find(key); found != captures_.end()) return found->second.node;
  placement.add(operation, value);
  const ir::NodeId input = graph.add_input(record.dtype, record.shape());
  sources.push_back(value);
  captures_.emplace(key, Capture{x, input});
  return input;
}

ir::NodeId Trace::node(std::string_view operation, const Array& x, std::optional<DType> dtype) {
  const Record& record = usable(operation, x);
  const DType to = dtype.value_or(record.dtype);
  if (record.kind == Record::Kind::Scalar) {
    const Bits bits = scalar_bits(operation, record, to);
    if (numbers_ == Numbers::Constants || record.fixed) return graph.add_constant(to, bits);
    return capture(operation, x, make_scalar(to, bits, false));
  }
  const ir::NodeId id =
      record.kind == Record::Kind::Stored ? capture(operation, x, x) : record.node;
  if (to == record.dtype) return id;
  if (record.weak && is_integer(record.dtype) && is_integer(to) && graph[id].op == ir::Op::Input) {
    const auto input = static_cast<std::size_t>(graph[id].attributes[0]);
    const auto same = [&](const Narrowing& n) { return n.input == input && n.dtype == to; };
    if (std::ranges::none_of(narrowings, same)) narrowings.push_back({input, to, operation});
  }
  return graph.add(ir::Op::Cast, std::array{id}, {}, to);
}

ir::NodeVector Trace::nodes(std::string_view operation, std::span<const Array> arrays) {
  ir::NodeVector ids;
  ids.reserve(arrays.size());
  for (const Array& x : arrays) ids.push_back(node(operation, x));
  return ids;
}

ir::NodeId Trace::broadcast(ir::NodeId node, ir::Ints shape) {
  if (ir::same(graph[node].shape, shape)) return node;
  return graph.add(ir::Op::Broadcast, std::array{node}, shape);
}

Array Trace::wrap(ir::NodeId node, bool weak) const {
  const ir::Node value = graph[node];
  Array array = Record::make(Record::Kind::Traced, value.dtype, value.shape);
  Record& record = *Record::of(array);
  record.weak = weak;
  record.trace = id_;
  record.node = node;
  return array;
}

ArrayType type_of(const Array& x) {
  const Record& record = usable("trace", x);
  return {record.dtype, {record.shape().begin(), record.shape().end()}, record.weak};
}

ir::InputLayout layout_of(const Array& x) {
  const Record& record = readable("trace", x);
  if (record.dense) return {};
  return {.strides = {record.strides().begin(), record.strides().end()}};
}

Traced trace(std::span<const ArrayType> inputs, const detail::FlatFunction& function,
             ir::Graph::Label label) {
  const timeline::Span span(timeline::Phase::Trace);
  count(Counter::Traces);
  Trace trace(Trace::Numbers::Constants);
  trace.graph.label = std::move(label);
  std::vector<Array> tracers;
  tracers.reserve(inputs.size());
  for (const ArrayType& type : inputs) tracers.push_back(trace.declare(type));
  std::vector<ArrayType> outputs;
  for (const Array& result : function(tracers)) {
    trace.graph.add_output(trace.node("jit", result));
    outputs.push_back(type_of(result));
  }
  trace.sources.erase(trace.sources.begin(), trace.sources.begin() + std::ssize(inputs));
  return {std::move(trace.graph), std::move(trace.sources), std::move(outputs),
          std::move(trace.narrowings)};
}

void set_location(std::string_view file, std::uint32_t line) {
  if (!Trace::is_open()) return;
  Trace::current().graph.set_location(locate(file, line));
}

Array primitive(ir::Op op, std::span<const Array> operands, ir::Ints attributes,
                std::optional<DType> dtype) {
  return fused([&] {
    Trace& trace = Trace::current();
    return trace.wrap(
        trace.graph.add(op, trace.nodes(ir::info(op).name, operands), attributes, dtype));
  });
}

Array constant(DType dtype, Bits bits) {
  Array array = make_scalar(dtype, bits, false);
  Record::of(array)->fixed = true;
  return array;
}

}  // namespace hotfuse::frontend

void hotfuse::detail::set_source(Site site) { frontend::set_location(site.file, site.line); }

bool hotfuse::detail::is_tracing() { return frontend::Trace::is_open(); }
