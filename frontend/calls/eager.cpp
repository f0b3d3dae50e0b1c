// Calls outside jit. The outermost Fusion opens a trace and runs it at once, with a plan that is
// looked up by the structure of the graph.
#include <algorithm>

#include "frontend/bundle/recorder.hpp"
#include "frontend/calls/program.hpp"
#include "frontend/tracer.hpp"
#include "support/options.hpp"
#include "support/timeline/timeline.hpp"

namespace hotfuse::detail {
namespace {

using frontend::Program;
using frontend::Trace;

// A plan weighs its graph's nodes, but no less than its share of the whole.
constexpr std::size_t kMaxCachedNodes = std::size_t{1} << 20;
constexpr std::size_t kMaxCachedPlans = 1024;

struct EagerPlans : frontend::RecentCache<Program> {
  EagerPlans() : RecentCache(kMaxCachedNodes) {}
};

Digest key_of(const Trace& trace, std::span<Array* const> results) {
  const ir::Graph& graph = trace.graph;
  std::vector<std::int64_t> key;
  key.reserve((6 * graph.size()) + 16);
  key.insert(key.end(), {static_cast<std::int64_t>(hotfuse::options_generation()),
                         static_cast<std::int64_t>(graph.size())});
  for (std::size_t i = 0; i < graph.size(); ++i) {
    const ir::Node node = graph[static_cast<ir::NodeId>(i)];
    key.push_back(static_cast<int>(node.op) | (static_cast<int>(node.dtype) << 8) |
                  (std::ssize(node.attributes) << 16) | (std::ssize(node.operands) << 32));
    for (const ir::NodeId operand : node.operands)
      key.push_back(static_cast<std::int64_t>(operand));
    key.insert(key.end(), node.attributes.begin(), node.attributes.end());
    if (node.op != ir::Op::Loop) continue;
    const Digest body = graph.subgraph_digest(node.attributes[0]);
    key.insert(key.end(),
               {static_cast<std::int64_t>(body.high), static_cast<std::int64_t>(body.low)});
  }
  for (const Array& source : trace.sources) frontend::append_key(key, *Record::of(source));
  for (const Array* result : results) {
    const Record& record = *Record::of(*result);
    key.push_back((2 * static_cast<std::int64_t>(record.node)) + int{record.weak});
  }
  return frontend::digest_of(key);
}

std::shared_ptr<const Program> program_for(Trace& trace, std::span<Array* const> results) {
  auto& plans = process_wide<EagerPlans>();
  const Digest key = key_of(trace, results);
  if (auto known = plans.find(key)) return known;

  std::vector<ir::InputLayout> inputs;
  for (const Array& source : trace.sources) inputs.push_back(frontend::layout_of(source));
  std::vector<frontend::ArrayType> outputs;
  for (const Array* result : results) {
    trace.graph.add_output(Record::of(*result)->node);
    outputs.push_back(frontend::type_of(*result));
  }
  trace.graph.label.site = locate_in_host();
  if (bundle::is_recording()) bundle::record_call(trace.graph, inputs, trace.sources, outputs);
  auto program = std::make_shared<const Program>(trace.graph, inputs, std::move(outputs),
                                                 trace.placement, runtime::Use::Once);
  plans.insert(key, program, std::max(trace.graph.size(), kMaxCachedNodes / kMaxCachedPlans));
  return program;
}

}  // namespace

Fusion::Fusion(bool fix_numbers) : outermost_(!Trace::is_open()) {
  Trace& trace = outermost_ ? *new Trace(Trace::Numbers::Inputs) : Trace::current();
  was_fixing_ = trace.fixing_numbers;
  trace.fixing_numbers = was_fixing_ || fix_numbers;
}

Fusion::~Fusion() {
  Trace& trace = Trace::current();
  trace.fixing_numbers = was_fixing_;
  if (outermost_) delete &trace;
}

void Fusion::evaluate(std::span<Array* const> leaves) {
  std::vector<Array*> pending;
  for (Array* leaf : leaves) {
    if (!frontend::usable("fused", *leaf).has_elements()) pending.push_back(leaf);
  }
  if (pending.empty()) return;

  const timeline::Span span(timeline::Phase::Call);
  Trace& trace = Trace::current();
  const std::shared_ptr<const Program> program = program_for(trace, pending);
  std::vector<runtime::Tensor> inputs;
  inputs.reserve(trace.sources.size());
  for (const Array& source : trace.sources) inputs.push_back(Record::of(source)->tensor);
  std::vector<runtime::Tensor> tensors(pending.size());
  Arrays results(pending.size());
  program->run(inputs, tensors, results);
  for (std::size_t i = 0; i < pending.size(); ++i) *pending[i] = std::move(results[i]);
}

}  // namespace hotfuse::detail
