#include "ir/loops/flow.hpp"

#include <algorithm>

#include "ir/derivatives.hpp"

namespace hotfuse::ir {
namespace {

Flags flags_of(Nodes ids, const Flags& nodes) {
  Flags flags;
  for (const NodeId id : ids) flags.push_back(nodes[index(id)]);
  return flags;
}

Flags outputs_reached(const Graph& graph, const Flags& inputs, Flow flow) {
  Flags reached(graph.size());
  for (std::size_t i = 0; i < graph.size(); ++i) {
    const Node node = graph[static_cast<NodeId>(i)];
    if (node.op == Op::Input) {
      reached[i] = inputs[static_cast<std::size_t>(node.attributes[0])];
    } else if (!is_loop_result(graph, node) && passes(node, flow)) {
      reached[i] =
          std::ranges::any_of(node.operands, [&](NodeId id) { return reached[index(id)]; });
    }
    if (node.op != Op::Loop || !reached[i]) continue;
    const Flags results =
        results_reached(Loop(graph, node), flags_of(node.operands, reached), flow);
    std::copy(results.begin(), results.end(), reached.begin() + static_cast<std::ptrdiff_t>(i + 1));
  }
  return flags_of(graph.outputs(), reached);
}

}  // namespace

bool passes(const Node& node, Flow flow) {
  if (flow != Flow::Derivatives || node.op == Op::Custom || node.op == Op::Loop) return true;
  return is_float(node.dtype) && is_differentiable(node.op);
}

bool is_loop_result(const Graph& graph, const Node& node) {
  return node.op == Op::Result && graph[node.operands[0]].op == Op::Loop;
}

std::optional<NodeId> marked_value(const Graph& graph, const Node& node) {
  if (node.op == Op::StopGradient || node.op == Op::Watch) return node.operands[0];
  if (node.op != Op::Result || is_loop_result(graph, node)) return std::nullopt;
  return values_of(graph[node.operands[0]])[static_cast<std::size_t>(node.attributes[0])];
}

Flags results_reached(const Loop& loop, Flags operands, Flow flow) {
  while (!operands[0] && !(loop.form.is_conditional && operands[1])) {
    Flags results = outputs_reached(loop.body, operands, flow);
    bool has_grown = false;
    for (std::size_t i = 0; i < loop.form.carries; ++i) {
      has_grown |= results[i] && !operands[1 + i];
      operands[1 + i] = results[i] = results[i] || operands[1 + i];
    }
    if (!has_grown) return results;
  }
  Flags all(loop.result_count(), true);
  return all;
}

Needs loop_needs(const Loop& loop, Flags results, Flow flow) {
  if (flow == Flow::WholeLoops) {
    return {Flags(results.size(), true), Flags(loop.operands().size(), true)};
  }
  if (loop.form.is_conditional && flow == Flow::Values) results[0] = true;
  while (true) {
    Flags operands = flags_of(loop.body.inputs(), nodes_needed(loop.body, results, flow));
    bool has_grown = false;
    for (std::size_t i = 0; i < loop.form.carries; ++i) {
      has_grown |= operands[1 + i] && !results[i];
      operands[1 + i] = results[i] = results[i] || operands[1 + i];
    }
    operands[0] = true;
    if (!has_grown) return {std::move(results), std::move(operands)};
  }
}

Flags nodes_needed(const Graph& graph, const Flags& outputs, Flow flow) {
  Flags needed(graph.size());
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i]) needed[index(graph.outputs()[i])] = true;
  }
  for (std::size_t i = graph.size(); i-- > 0;) {
    const auto id = static_cast<NodeId>(i);
    const Node node = graph[id];
    needed[i] = needed[i] && passes(node, flow);
    if (!needed[i]) continue;
    if (node.op == Op::Loop) {
      const Needs needs = loop_needs(Loop(graph, node), result_flags(graph, id, needed), flow);
      for (std::size_t k = 0; k < node.operands.size(); ++k) {
        if (needs.operands[k]) needed[index(node.operands[k])] = true;
      }
    } else if (const auto value = marked_value(graph, node); value && flow != Flow::Derivatives) {
      needed[index(*value)] = true;
    } else {
      for (const NodeId operand : node.operands) needed[index(operand)] = true;
    }
  }
  return needed;
}

Flags result_flags(const Graph& graph, NodeId id, const Flags& nodes) {
  const auto first = nodes.begin() + static_cast<std::ptrdiff_t>(index(id) + 1);
  return {first, first + std::ssize(graph.subgraph(graph[id].attributes[0]).outputs())};
}

}  // namespace hotfuse::ir
