#include "ir/loop.hpp"

#include <array>

namespace hotfuse::ir {

Loop::Loop(const Graph& graph, const Node& node)
    : body(graph.subgraph(node.attributes[0])),
      form{node.attributes[1], static_cast<std::size_t>(node.attributes[2]),
           static_cast<std::size_t>(node.attributes[3]), node.attributes[4] != 0,
           node.attributes[5] != 0},
      operands_(node.operands) {}

Typing Loop::result_type(std::size_t which) const {
  const Node output = body[body.outputs()[which]];
  Typing type{output.dtype, {output.shape.begin(), output.shape.end()}};
  if (which >= form.carries) type.shape.insert(type.shape.begin(), form.length);
  check_shape("loop", type.shape);
  return type;
}

NodeVector add_loop(Graph& graph, const Loop::Form& form, std::shared_ptr<const Graph> body,
                    Nodes operands) {
  const std::int64_t count = std::ssize(body->outputs());
  const std::array<std::int64_t, 6> attributes{graph.add_subgraph(std::move(body)),
                                               form.length,
                                               static_cast<std::int64_t>(form.carries),
                                               static_cast<std::int64_t>(form.stacks),
                                               form.is_reversed ? 1 : 0,
                                               form.is_conditional ? 1 : 0};
  const NodeId loop = graph.add(Op::Loop, operands, attributes);
  NodeVector results;
  for (std::int64_t i = 0; i < count; ++i) {
    results.push_back(graph.add(Op::Result, std::array{loop}, std::array{i}));
  }
  return results;
}

}  // namespace hotfuse::ir
