#include "ir/copy.hpp"

#include <memory_resource>
#include <unordered_set>

#include "ir/loop.hpp"

namespace hotfuse::ir {

NodeVector post_order(Nodes roots, const std::function<Nodes(NodeId)>& next) {
  NodeVector order;
  std::pmr::monotonic_buffer_resource memory;
  std::pmr::unordered_set<NodeId> seen(&memory);
  std::vector<std::pair<NodeId, Nodes>> path;  // Each node, with what it still leads to.
  for (const NodeId root : roots) {
    if (seen.insert(root).second) path.emplace_back(root, next(root));
    while (!path.empty()) {
      auto& [id, rest] = path.back();
      if (rest.empty()) {
        order.push_back(id);
        path.pop_back();
        continue;
      }
      const NodeId child = std::exchange(rest, rest.subspan(1)).front();
      if (seen.insert(child).second) path.emplace_back(child, next(child));
    }
  }
  return order;
}

NodeId copy_node(const Graph& from, NodeId id, Nodes operands, Graph& to) {
  const Node node = from[id];
  LocationScope location(to);
  location.follow(from, id);
  switch (node.op) {
    case Op::Constant:
      return to.add_constant(node.dtype, static_cast<Bits>(node.attributes[0]));
    case Op::Parameter:
      return to.add_parameter(node.dtype, node.shape);
    case Op::Watch:
      return to.add_watch(operands[0]);
    case Op::Custom: {
      const std::size_t count = arguments_of(node).size();
      return to[to.add_custom(from.rule(node), operands.first(count), operands.subspan(count))[0]]
          .operands[0];
    }
    case Op::Loop: {
      const Loop loop(from, node);
      return to[add_loop(to, loop, operands, loop.lanes)[0]].operands[0];
    }
    default:
      return to.add(node.op, operands, node.attributes, node.dtype);
  }
}

NodeVector inline_graph(const Graph& from, Nodes inputs, Graph& to) {
  NodeVector copies(from.size());
  for (std::size_t i = 0; i < from.size(); ++i) {
    const auto id = static_cast<NodeId>(i);
    const Node node = from[id];
    copies[i] = node.op == Op::Input ? inputs[static_cast<std::size_t>(node.attributes[0])]
                                     : copy_node(from, id, look_up(copies, node.operands), to);
  }
  return look_up(copies, from.outputs());
}

}  // namespace hotfuse::ir
