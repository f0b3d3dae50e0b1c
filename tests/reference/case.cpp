#include "reference/case.hpp"

#include <fmt/format.h>

#include "ir/copy.hpp"

namespace hotfuse::reference {

using ir::Node;
using ir::NodeId;
using ir::NodeVector;
using ir::Op;

Case copy_of(const Case& test) {
  Case copy{.inputs = test.inputs, .layouts = test.layouts, .outputs = test.outputs};
  NodeVector inputs;
  for (const NodeId id : test.graph.inputs()) {
    inputs.push_back(copy.graph.add_input(test.graph[id].dtype, test.graph[id].shape));
  }
  for (const NodeId id : ir::inline_graph(test.graph, inputs, copy.graph))
    copy.graph.add_output(id);
  return copy;
}

std::string describe(const ir::InputLayout& layout) {
  constexpr std::array kDestinations{"", " destination", " destination, written last"};
  return fmt::format(
      "{}{}{}{}",
      layout.strides.empty() ? "" : fmt::format(" strides {}", ir::format_shape(layout.strides)),
      layout.donated ? " donated" : "", layout.by_value ? " by value" : "",
      kDestinations[static_cast<std::size_t>(layout.destination)]);
}

std::string describe(const Case& test) {
  const ir::Graph& graph = test.graph;
  std::vector<bool> live(graph.size());
  for (const NodeId id : graph.outputs()) live[index(id)] = true;
  std::string text;
  for (std::size_t i = graph.size(); i-- > 0;) {
    if (!live[i]) continue;
    const Node node = graph[static_cast<NodeId>(i)];
    std::string line =
        fmt::format("n{}: {} = {}", i, ir::format_type(node.dtype, node.shape), info(node.op).name);
    for (const NodeId id : node.operands) {
      live[index(id)] = true;
      line += fmt::format(" n{}", index(id));
    }
    line += fmt::format(" [{}]", fmt::join(node.attributes, " "));
    if (node.op == Op::Input) {
      line += describe(test.layouts[static_cast<std::size_t>(node.attributes[0])]);
    }
    text.insert(0, line + "\n");
  }
  for (const NodeId id : graph.outputs()) text += fmt::format("output n{}\n", index(id));
  return text;
}

}  // namespace hotfuse::reference
