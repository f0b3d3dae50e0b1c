// A graph is simplified by building it again through the rules. So is a loop: its body is built
// again as a draft, where the rules see the loop's constants for what they are.
#include "ir/simplify.hpp"

#include <algorithm>
#include <array>

#include "ir/copy.hpp"
#include "ir/loops/draft.hpp"
#include "ir/loops/flow.hpp"
#include "ir/loops/lanes.hpp"
#include "ir/loops/merging.hpp"
#include "ir/rules.hpp"
#include "support/error.hpp"

namespace hotfuse::ir {
namespace {

/// What one pass finds in a loop, such as a carry that never changes, can serve the next.
constexpr int kMostLoopPasses = 4;

/// Adds simplified copies of graphs to one graph. Whatever is not needed has no meaningful id.
class Rewriter {
 public:
  Rewriter(Graph& to, Flow flow) : to_(to), flow_(flow) {}

  NodeVector copy(const Graph& from, Nodes inputs, const Flags& wanted) {
    const Flags needed = nodes_needed(from, wanted, flow_);
    LocationScope location(to_);
    NodeVector copies(from.size());
    for (std::size_t i = 0; i < from.size(); ++i) {
      const auto id = static_cast<NodeId>(i);
      Node node = from[id];
      if (!needed[i] || is_loop_result(from, node)) continue;
      location.follow(from, id);
      const NodeVector operands = look_up(copies, node.operands);
      if (const auto value = marked_value(from, node)) {
        copies[i] = copies[index(*value)];
      } else if (node.op == Op::Input) {
        copies[i] = inputs[static_cast<std::size_t>(node.attributes[0])];
      } else if (node.op == Op::Constant) {
        copies[i] = copy_node(from, id, {}, to_);
      } else if (node.op == Op::Loop) {
        std::ranges::copy(loop(from, Loop(from, node), operands, result_flags(from, id, needed)),
                          copies.begin() + static_cast<std::ptrdiff_t>(i + 1));
      } else if (node.op == Op::Parameter) {
        fail(ErrorKind::State,
             "a {} escaped from the loop body or vmap that it was traced in; return it from there, "
             "or, if a custom rule captured it, make it an argument of the rule's function",
             format_type(node.dtype, node.shape));
      } else {
        node.operands = operands;
        copies[i] = add_simplified(to_, node);
      }
    }
    return look_up(copies, from.outputs());
  }

 private:
  NodeId view(Op op, NodeId x, Ints shape) {
    return add_simplified(to_, {op, to_[x].dtype, shape, std::array{x}, shape});
  }

  NodeId zeros(const Typing& type) {
    return view(Op::Broadcast, to_.add_constant(type.dtype, 0), type.shape);
  }

  NodeId only_row(NodeId whole) { return view(Op::Reshape, whole, to_[whole].shape.subspan(1)); }

  /// A round's row of `whole`. It needs no stack if it is the same in every round.
  NodeId row_of(LoopDraft& draft, NodeId whole) {
    const Node node = to_[whole];
    const Ints shape = node.shape.subspan(1);
    if (node.shape[0] == 1 || node.size() == 0) return only_row(whole);
    if (node.op == Op::Iota) return draft.round;
    if (node.op != Op::Broadcast) return draft.add_stack(whole);
    const NodeId source = node.operands[0];
    const Ints own = to_[source].shape;
    if (own.size() < node.shape.size()) return view(Op::Broadcast, source, shape);
    return view(Op::Broadcast, own[0] == 1 ? only_row(source) : draft.add_stack(source), shape);
  }

  /// Fills in the `results` of a loop that is sure to run one round, and so is just its body.
  void inline_round(const Loop& loop, Nodes operands, const Needs& needs, NodeVector& results) {
    const std::size_t carries = loop.form.carries;
    NodeVector inputs(operands.begin(), operands.end());
    inputs[0] = to_.add_constant(DType::Int64, 0);
    for (std::size_t i = 1 + carries; i <= carries + loop.form.stacks; ++i) {
      if (needs.operands[i]) inputs[i] = only_row(operands[i]);
    }
    for (std::size_t i = 0; i < carries; ++i) {
      if (!needs.results[i]) inputs[1 + i] = results[i];
    }
    const NodeVector outputs = copy(loop.body, inputs, needs.results);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (needs.results[i]) results[i] = view(Op::Reshape, outputs[i], to_[results[i]].shape);
    }
  }

  NodeVector loop(const Graph& from, const Loop& loop, Nodes operands, const Flags& wanted) {
    const std::size_t carries = loop.form.carries;
    Needs needs = loop_needs(loop, wanted, flow_);
    NodeVector results(loop.result_count());
    for (std::size_t i = 0; i < results.size(); ++i) {
      const Typing type = loop.result_type(i);
      results[i] = zeros(type);
      needs.results[i] = needs.results[i] && element_count(type.shape) > 0;
    }
    if (std::ranges::count(needs.results, true) == 0) return results;
    if (loop.lanes) return copy(lower_lanes(from, loop), operands, wanted);
    if (loop.form.length == 0 || known_trips(to_, operands[0]).value_or(1) <= 0) {
      for (std::size_t i = 0; i < carries; ++i) {
        if (needs.results[i]) results[i] = operands[1 + i];
      }
      return results;
    }

    const Graph::Scope scope(to_);
    LoopDraft draft(to_, loop.form, operands[0]);
    const bool has_one_round = loop.form.length == 1;
    if (has_one_round && draft.is_certain()) {
      inline_round(loop, operands, needs, results);
      return results;
    }
    NodeVector inputs(operands.begin(), operands.end());
    inputs[0] = has_one_round ? to_.add_constant(DType::Int64, 0) : draft.round;
    for (std::size_t i = 1; i <= carries + loop.form.stacks; ++i) {
      if (i <= carries) {
        inputs[i] = needs.results[i - 1] ? draft.add_carry(operands[i]) : results[i - 1];
      } else if (needs.operands[i]) {
        inputs[i] = row_of(draft, operands[i]);
      }
    }
    const NodeVector outputs = copy(loop.body, inputs, needs.results);

    for (std::size_t i = 0, next = 0; i < outputs.size(); ++i) {
      if (!needs.results[i]) continue;
      if (i < carries) {
        draft.carries[next++].next = outputs[i];
      } else {
        draft.rows.push_back(outputs[i]);
      }
    }
    const Hoisting most = draft.is_certain() ? Hoisting::All : Hoisting::AllButLoops;
    const NodeVector closed = draft.close(has_one_round ? Hoisting::Nothing : most);
    for (std::size_t i = 0, next = 0; i < results.size(); ++i) {
      if (needs.results[i]) results[i] = closed[next++];
    }
    return results;
  }

  Graph& to_;
  Flow flow_;
};

/// An empty graph with the inputs of `graph`.
Graph with_inputs_of(const Graph& graph) {
  Graph result;
  for (const NodeId id : graph.inputs()) {
    result.set_location(graph.location(id));
    result.add_input(graph[id].dtype, graph[id].shape);
  }
  result.set_location({});
  return result;
}

Graph without_dead_nodes(const Graph& graph) {
  const Flags needed = nodes_needed(graph, Flags(graph.outputs().size(), true), Flow::WholeLoops);
  Graph result = with_inputs_of(graph);
  NodeVector copies(graph.size());
  for (std::size_t i = 0; i < graph.size(); ++i) {
    const auto id = static_cast<NodeId>(i);
    const Node node = graph[id];
    if (node.op == Op::Input) {
      copies[i] = result.inputs()[static_cast<std::size_t>(node.attributes[0])];
    } else if (needed[i]) {
      copies[i] = copy_node(graph, id, look_up(copies, node.operands), result);
    }
  }
  for (const NodeId id : graph.outputs()) result.add_output(copies[index(id)]);
  return result;
}

Graph rewrite(const Graph& graph, Flow flow) {
  Graph result = with_inputs_of(graph);
  const NodeVector inputs(result.inputs().begin(), result.inputs().end());
  const Flags all(graph.outputs().size(), true);
  for (const NodeId id : Rewriter(result, flow).copy(graph, inputs, all)) result.add_output(id);
  return without_dead_nodes(result);
}

std::size_t nodes_in_loops(const Graph& graph) {
  std::size_t count = 0;
  for (std::size_t i = 0; i < graph.size(); ++i) {
    const Node node = graph[static_cast<NodeId>(i)];
    if (node.op != Op::Loop) continue;
    const Graph& body = graph.subgraph(node.attributes[0]);
    count += body.size() + body.outputs().size() + nodes_in_loops(body);
  }
  return count;
}

bool has_loop(const Graph& graph) {
  for (std::size_t i = 0; i < graph.size(); ++i) {
    if (graph[static_cast<NodeId>(i)].op == Op::Loop) return true;
  }
  return false;
}

}  // namespace

Graph simplify(const Graph& graph) {
  // Loops are merged while they are whole, since each may need carries that the other does not.
  Graph result = rewrite(graph, Flow::WholeLoops);
  if (!has_loop(graph)) return result;
  result = merge_loops(result);
  for (int pass = 0; pass < kMostLoopPasses; ++pass) {
    const std::size_t before = nodes_in_loops(result);
    result = rewrite(result, Flow::Values);
    if (nodes_in_loops(result) == before) break;
  }
  return result;
}

}  // namespace hotfuse::ir
