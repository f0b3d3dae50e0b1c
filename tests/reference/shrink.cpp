#include "reference/shrink.hpp"

#include <algorithm>

#include "ir/copy.hpp"
#include "ir/expr.hpp"
#include "ir/loop.hpp"
#include "ir/typing.hpp"

namespace hotfuse::reference {
namespace {

using ir::Graph;
using ir::Node;
using ir::NodeId;
using ir::NodeVector;
using ir::Op;

constexpr int kMostTrials = 600;

/// What a node becomes in a copy of its graph: one of these, or else a new input.
struct Change {
  NodeId node{};
  std::optional<NodeId> operand;
  std::shared_ptr<const Graph> body;  ///< The same loop with this body.
  bool unwraps = false;               ///< For a loop's result, what the first round gives.
};

/// What `roots` need, each node after its operands.
NodeVector needed(const Graph& graph, ir::Nodes roots, const Change* change = nullptr) {
  NodeVector nodes = ir::post_order(roots, [&](NodeId id) {
    if (change == nullptr || id != change->node || change->body) return graph[id].operands;
    if (change->unwraps) return graph[graph[id].operands[0]].operands;
    return change->operand ? ir::Nodes(&*change->operand, 1) : ir::Nodes();
  });
  std::ranges::sort(nodes);
  return nodes;
}

/// Something of the type of `result` from the first round of its loop, on these `operands`.
NodeId first_round(Graph& to, const ir::Loop& loop, NodeVector operands, const Node& result) {
  operands[0] = to.add_constant(DType::Int64, 0);
  for (NodeId& id : std::span(operands).subspan(1 + loop.form.carries, loop.form.stacks)) {
    const ir::Expr stack(to, id);
    const ir::Expr row = stack.apply(Op::Slice, ir::slice_attributes(stack.shape(), 0, {0, 1, 1}));
    id = row.apply(Op::Reshape, stack.shape().subspan(1)).id();
  }
  const NodeVector outputs = ir::inline_graph(loop.body, operands, to);
  const ir::Expr output(to, outputs[static_cast<std::size_t>(result.attributes[0])]);
  return output.apply(Op::Broadcast, result.shape).id();
}

/// Copies what `roots` need, as outputs. `leaf` gives the inputs, and a node that is cut off.
void copy_into(Graph& to, const Graph& from, ir::Nodes roots, const Change* change,
               const std::function<NodeId(NodeId)>& leaf) {
  NodeVector copies(from.size());
  for (const NodeId id : needed(from, roots, change)) {
    const Node node = from[id];
    const NodeVector operands = ir::look_up(copies, node.operands);
    NodeId& copy = copies[index(id)];
    if (change == nullptr || id != change->node) {
      copy = node.op == Op::Input ? leaf(id) : ir::copy_node(from, id, operands, to);
    } else if (change->body) {
      const ir::Loop loop(from, node);
      copy = to[ir::add_loop(to, loop.form, change->body, operands, loop.lanes)[0]].operands[0];
    } else if (change->unwraps) {
      const ir::Loop loop(from, from[node.operands[0]]);
      copy = first_round(to, loop, ir::look_up(copies, loop.operands()), node);
    } else {
      copy = change->operand ? copies[index(*change->operand)] : leaf(id);
    }
  }
  for (const NodeId id : roots) to.add_output(copies[index(id)]);
}

bool is_computed(const Node& node) { return !node.operands.empty() && node.op != Op::Loop; }

/// Whether it is worth cutting off, or looking at. A constant's broadcast is as plain as an input.
bool is_a_step(const Graph& graph, const Node& node) {
  return is_computed(node) &&
         (node.op != Op::Broadcast || graph[node.operands[0]].op != Op::Constant);
}

std::shared_ptr<const Graph> changed_body(const Graph& body, const Change& change) {
  const auto copy = std::make_shared<Graph>();
  for (const NodeId id : body.inputs()) copy->add_input(body[id].dtype, body[id].shape);
  // A body can have no more inputs, so a node that is cut off becomes ones.
  copy_into(*copy, body, body.outputs(), &change, [&](NodeId id) {
    const Node node = body[id];
    if (node.op == Op::Input) return copy->inputs()[static_cast<std::size_t>(node.attributes[0])];
    const ir::Expr one(*copy, copy->add_constant(node.dtype, bits_from_int(node.dtype, 1)));
    return (node.shape.empty() ? one : one.apply(Op::Broadcast, node.shape)).id();
  });
  return copy;
}

/// Each makes the graph simpler. Those that are likely to remove the most come first.
std::vector<Change> changes_to(const Graph& graph) {
  std::vector<Change> cuts;
  std::vector<Change> others;
  NodeVector nodes = needed(graph, graph.outputs());
  std::ranges::reverse(nodes);
  for (const NodeId id : nodes) {
    const Node node = graph[id];
    if (node.op == Op::Loop) {
      const Graph& body = ir::Loop(graph, node).body;
      for (const Change& inner : changes_to(body)) {
        others.push_back({.node = id, .body = changed_body(body, inner)});
      }
    }
    if (!is_a_step(graph, node)) continue;
    cuts.push_back({.node = id});
    if (node.op == Op::Result) {
      const ir::Loop loop(graph, graph[node.operands[0]]);
      if (loop.form.length > 0 && !loop.lanes) cuts.push_back({.node = id, .unwraps = true});
    }
    for (const NodeId operand : node.op == Op::Result ? ir::Nodes() : node.operands) {
      if (graph[operand].dtype == node.dtype && ir::same(graph[operand].shape, node.shape)) {
        others.push_back({.node = id, .operand = operand});
      }
    }
  }
  cuts.insert(cuts.end(), others.begin(), others.end());
  return cuts;
}

class Shrinker {
 public:
  Shrinker(const Case& test, const std::function<bool(const Case&)>& fails)
      : fails_(fails), best_(rebuilt(test, all_outputs(test))) {}

  Case run() && {
    do {
      has_shrunk_ = false;
      drop_outputs();
      drop_layouts();
      end_earlier();
      drop_nodes();
    } while (has_shrunk_);
    return std::move(best_);
  }

 private:
  struct Output {
    NodeId node;
    std::optional<NodeId> destination;
  };
  using Outputs = std::vector<Output>;

  static Outputs all_outputs(const Case& test) {
    Outputs outputs;
    for (const NodeId id : test.graph.outputs()) {
      const std::size_t i = outputs.size();
      outputs.push_back({id});
      if (i < test.layouts.size() && test.layouts[i].destination != ir::Destination::None) {
        outputs.back().destination = test.graph.inputs()[i];
      }
    }
    return outputs;
  }

  /// With only the inputs that it needs.
  static Case rebuilt(const Case& test, const Outputs& outputs, const Change* change = nullptr) {
    Case made;
    std::map<NodeId, NodeId> inputs;
    const auto add_input = [&](NodeId id) {
      const Node node = test.graph[id];
      if (node.op == Op::Input) {
        const auto number = static_cast<std::size_t>(node.attributes[0]);
        made.inputs.push_back(test.inputs[number]);
        made.layouts.push_back(test.layouts[number]);
      } else {
        const Case part = rebuilt(test, {{id}});
        made.inputs.push_back(part.outputs[0].values);
        made.layouts.emplace_back();
      }
      return inputs[id] = made.graph.add_input(node.dtype, node.shape);
    };
    NodeVector roots;
    for (const Output& output : outputs) {
      roots.push_back(output.node);
      if (output.destination) add_input(*output.destination);
    }
    copy_into(made.graph, test.graph, roots, change, [&](NodeId id) {
      if (inputs.contains(id)) return inputs[id];
      const NodeId input = add_input(id);
      ir::InputLayout& layout = made.layouts.back();
      if (layout.destination != ir::Destination::None) layout = {.strides = layout.strides};
      return input;
    });
    made.outputs = expect(made.graph, made.inputs);
    return made;
  }

  bool attempt(const std::function<Case()>& make) {
    if (++trials_ > kMostTrials) return false;
    Case candidate = make();
    if (!fails_(candidate)) return false;
    best_ = std::move(candidate);
    return has_shrunk_ = true;
  }

  void drop_outputs() {
    for (std::size_t i = best_.outputs.size(); i-- > 0 && best_.outputs.size() > 1;) {
      Outputs outputs = all_outputs(best_);
      outputs.erase(outputs.begin() + static_cast<std::ptrdiff_t>(i));
      attempt([&] { return rebuilt(best_, outputs); });
    }
  }

  void drop_layouts() {
    if (Outputs outputs = all_outputs(best_); outputs[0].destination) {
      for (Output& output : outputs) output.destination.reset();
      attempt([&] { return rebuilt(best_, outputs); });
    }
    for (std::size_t i = 0; i < best_.layouts.size(); ++i) {
      const ir::InputLayout layout = best_.layouts[i];
      if (layout == ir::InputLayout() || layout.destination != ir::Destination::None) continue;
      attempt([&] {
        Case plain = rebuilt(best_, all_outputs(best_));
        plain.layouts[i] = {};
        return plain;
      });
    }
  }

  /// Makes an earlier node the only output: the first of a few, evenly spread, that fails.
  void end_earlier() {
    constexpr std::size_t kProbes = 12;
    NodeVector nodes = needed(best_.graph, best_.graph.outputs());
    std::erase_if(nodes, [&](NodeId id) { return !is_a_step(best_.graph, best_.graph[id]); });
    for (std::size_t i = 0; i + 1 < nodes.size(); i += 1 + (nodes.size() / kProbes)) {
      if (attempt([&] { return rebuilt(best_, {{nodes[i]}}); })) return;
    }
  }

  void drop_nodes() {
    std::vector<Change> changes = changes_to(best_.graph);
    for (std::size_t i = 0; i < changes.size();) {
      if (attempt([&] { return rebuilt(best_, all_outputs(best_), &changes[i]); })) {
        changes = changes_to(best_.graph);
      } else {
        ++i;
      }
    }
  }

  const std::function<bool(const Case&)>& fails_;
  Case best_;
  int trials_ = 0;
  bool has_shrunk_ = false;
};

}  // namespace

Case shrink(const Case& test, const std::function<bool(const Case&)>& fails) {
  return Shrinker(test, fails).run();
}

}  // namespace hotfuse::reference
