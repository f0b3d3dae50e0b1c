#include "frontend/transforms/recording.hpp"

#include "ir/copy.hpp"

namespace hotfuse::frontend {
namespace {

std::vector<bool> needed_by(const ir::Graph& graph, ir::Nodes results) {
  std::vector<bool> needed(graph.size());
  for (const ir::NodeId result : results) needed[index(result)] = true;
  for (std::size_t i = graph.size(); i-- > 0;) {
    if (!needed[i]) continue;
    for (const ir::NodeId operand : graph[static_cast<ir::NodeId>(i)].operands) {
      needed[index(operand)] = true;
    }
  }
  return needed;
}

}  // namespace

ir::NodeVector Recording::replay(ir::Nodes declared, ir::Nodes results) const {
  Trace& trace = Trace::current();
  const std::vector<bool> needed = needed_by(graph_, results);
  ir::NodeVector copies(graph_.size());

  std::size_t next_declared = 0;
  for (std::size_t i = 0; i < sources_.size(); ++i) {
    const std::size_t input = index(graph_.inputs()[i]);
    const bool is_declared = Record::of(sources_[i]) == nullptr;
    if (needed[input]) {
      copies[input] = is_declared ? declared[next_declared] : trace.node("vjp", sources_[i]);
    }
    if (is_declared) ++next_declared;
  }
  for (std::size_t i = 0; i < graph_.size(); ++i) {
    const ir::Node node = graph_[static_cast<ir::NodeId>(i)];
    if (!needed[i] || node.op == ir::Op::Input) continue;
    copies[i] = ir::copy_node(graph_, static_cast<ir::NodeId>(i),
                              ir::look_up(copies, node.operands), trace.graph);
  }
  return ir::look_up(copies, results);
}

}  // namespace hotfuse::frontend
