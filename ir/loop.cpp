#include "ir/loop.hpp"

#include <array>

namespace hotfuse::ir {
namespace {

constexpr std::size_t kLaneCountAt = 6;

}  // namespace

Loop::Loop(const Graph& graph, const Node& node)
    : body(graph.subgraph(node.attributes[0])),
      form{node.attributes[1], static_cast<std::size_t>(node.attributes[2]),
           static_cast<std::size_t>(node.attributes[3]), node.attributes[4] != 0,
           node.attributes[5] != 0},
      shared_body_(graph.shared_subgraph(node.attributes[0])),
      operands_(node.operands) {
  if (node.attributes.size() == kLaneCountAt) return;
  const Ints flags = node.attributes.subspan(kLaneCountAt + 1);
  lanes = Lanes{node.attributes[kLaneCountAt], Flags(flags.begin(), flags.end())};
}

Typing Loop::result_type(std::size_t which) const {
  const Node output = body[body.outputs()[which]];
  Typing type{output.dtype, {output.shape.begin(), output.shape.end()}};
  if (which >= form.carries) type.shape.insert(type.shape.begin(), form.length);
  if (lanes) type.shape.insert(type.shape.begin(), lanes->count);
  check_shape("loop", type.shape);
  return type;
}

std::optional<std::int64_t> known_trips(const Graph& graph, NodeId trips) {
  if (graph[trips].op != Op::Constant) return std::nullopt;
  return graph[trips].attributes[0];
}

NodeVector add_loop(Graph& graph, const Loop::Form& form, std::shared_ptr<const Graph> body,
                    Nodes operands, const std::optional<Lanes>& lanes) {
  const std::size_t count = body->outputs().size();
  IntVector attributes{graph.add_subgraph(std::move(body)),
                       form.length,
                       static_cast<std::int64_t>(form.carries),
                       static_cast<std::int64_t>(form.stacks),
                       form.is_reversed ? 1 : 0,
                       form.is_conditional ? 1 : 0};
  if (lanes) {
    attributes.push_back(lanes->count);
    attributes.insert(attributes.end(), lanes->is_laned.begin(), lanes->is_laned.end());
  }
  return results_of(graph, graph.add(Op::Loop, operands, attributes), count);
}

NodeVector add_loop(Graph& graph, const Loop& like, Nodes operands,
                    const std::optional<Lanes>& lanes) {
  return add_loop(graph, like.form, like.shared_body_, operands, lanes);
}

}  // namespace hotfuse::ir
