#include "ir/batching.hpp"

#include <algorithm>

#include "ir/copy.hpp"
#include "ir/loops/flow.hpp"

namespace hotfuse::ir {
namespace {

IntVector prefixed(std::initializer_list<std::int64_t> front, Ints rest) {
  IntVector all = front;
  all.insert(all.end(), rest.begin(), rest.end());
  return all;
}

/// The attributes that `node` has once its operands have an axis of `lanes` in front.
IntVector batched_attributes(const Node& node, std::int64_t lanes) {
  IntVector attributes(node.attributes.begin(), node.attributes.end());
  if (node.op == Op::Reshape || node.op == Op::Broadcast) return prefixed({lanes}, attributes);
  if (node.op == Op::Slice || node.op == Op::Update) return prefixed({0, 1, lanes}, attributes);
  if (node.op == Op::Scatter) return attributes;
  for (std::int64_t& axis : attributes) ++axis;
  return node.op == Op::Transpose ? prefixed({0}, attributes) : attributes;
}

/// `x` with `axis` split into the two extents given.
Expr split(Expr x, std::size_t axis, std::int64_t outer, std::int64_t inner) {
  IntVector shape(x.shape().begin(), x.shape().end());
  shape[axis] = inner;
  shape.insert(shape.begin() + static_cast<std::ptrdiff_t>(axis), outer);
  return x.apply(Op::Reshape, shape);
}

/// `function` of `x`, whose lanes are made more rows along the function's `axis`.
template <class Function>
Expr with_lanes_as_rows(Expr x, std::size_t axis, const Function& function) {
  const Expr rows = function(merged(x.moved(0, axis), axis));
  return split(rows, axis, x.shape()[0], x.shape()[axis + 1]).moved(axis, 0);
}

/// Whether the rounds of `loop`, or of one inside it, depend on values that it computes.
bool has_condition(const Loop& loop) {
  for (std::size_t i = 0; i < loop.body.size(); ++i) {
    const Node node = loop.body[static_cast<NodeId>(i)];
    if (node.op == Op::Loop && has_condition(Loop(loop.body, node))) return true;
  }
  return loop.form.is_conditional;
}

}  // namespace

void Batcher::bind(NodeId node, NodeId batched) {
  first_ = std::min(first_, index(node));
  values_[node] = {batched, true};
}

NodeId Batcher::enter(NodeId batched) {
  const NodeId node = graph_.add_parameter(graph_[batched].dtype, graph_[batched].shape.subspan(1));
  bind(node, batched);
  return node;
}

NodeVector Batcher::enter(Nodes nodes, const Flags& is_batched) {
  NodeVector own;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    own.push_back(is_batched[i] ? enter(nodes[i]) : nodes[i]);
  }
  return own;
}

Batcher::Value Batcher::value(NodeId node) {
  if (index(node) < first_) return {node, false};
  if (!values_.contains(node)) visit(std::array{node});
  return values_.at(node);
}

bool Batcher::is_batched(NodeId node) { return value(node).is_batched; }

Expr Batcher::leave(NodeId node) { return {graph_, value(node).node}; }

Expr Batcher::stacked(NodeId node) {
  return is_batched(node) ? leave(node) : repeated(leave(node), lanes_);
}

NodeVector Batcher::stacked(Nodes nodes) {
  visit(nodes);
  NodeVector all;
  for (const NodeId node : nodes) all.push_back(stacked(node).id());
  return all;
}

void Batcher::visit(Nodes roots) {
  const auto is_known = [&](NodeId id) { return index(id) < first_ || values_.contains(id); };
  NodeVector order =
      post_order(roots, [&](NodeId id) { return is_known(id) ? Nodes() : graph_[id].operands; });
  std::ranges::sort(order);
  LocationScope location(graph_);
  for (const NodeId id : order) {
    if (is_known(id)) continue;
    location.follow(graph_, id);
    values_.emplace(id, Value{id, false});
    apply_rule(id);
  }
}

void Batcher::apply_rule(NodeId id) {
  const Node node = graph_[id];
  const bool differs =
      std::ranges::any_of(node.operands, [&](NodeId operand) { return is_batched(operand); });
  if (!differs) {
    // It may still follow from a result of a batched loop that is the same in all lanes.
    NodeVector operands;
    for (const NodeId operand : node.operands) operands.push_back(value(operand).node);
    if (!std::ranges::equal(operands, node.operands)) {
      values_[id].node = copy_node(graph_, id, operands, graph_);
    }
  } else if (node.op == Op::Loop) {
    loop(id);
  } else if (node.op == Op::Custom) {
    custom(id);
  } else if (node.op == Op::Matmul) {
    bind(id, product(node).id());
  } else {
    bind(id, node.op == Op::Gather ? gather(node).id() : plain(node));
  }
}

/// The same op, on operands that all have the lanes.
NodeId Batcher::plain(const Node& node) {
  NodeVector operands;
  for (const NodeId operand : node.operands) operands.push_back(stacked(operand).id());
  if (node.op == Op::Watch) return graph_.add_watch(operands[0]);
  if (node.op == Op::Broadcast) {
    const Ints own = graph_[node.operands[0]].shape;
    IntVector shape = prefixed({lanes_}, own);
    shape.insert(shape.begin() + 1, node.shape.size() - own.size(), 1);
    operands[0] = graph_.add(Op::Reshape, operands, shape);
  }
  return graph_.add(node.op, operands, batched_attributes(node, lanes_), node.dtype);
}

/// With one operand for all lanes, it is one product with more rows.
Expr Batcher::product(const Node& node) {
  const Expr a = leave(node.operands[0]);
  const Expr b = leave(node.operands[1]);
  const auto times = [&](Expr rows, Expr shared) {
    return with_lanes_as_rows(rows, node.shape.size() - 2,
                              [&](Expr tall) { return tall.apply(Op::Matmul, shared); });
  };
  if (!is_batched(node.operands[1])) return times(a, b);
  if (is_batched(node.operands[0])) return a.apply(Op::Matmul, b);
  return matrix_transpose(times(matrix_transpose(b), matrix_transpose(a)));
}

Expr Batcher::gather(const Node& node) {
  const Expr array = leave(node.operands[0]);
  const Expr indices = stacked(node.operands[1]);
  if (is_batched(node.operands[0])) return array.apply(Op::Gather, indices);
  return with_lanes_as_rows(indices, indices.shape().size() - 2,
                            [&](Expr all) { return array.apply(Op::Gather, all); });
}

void Batcher::custom(NodeId id) {
  const Node node = graph_[id];

  CustomRule rule = graph_.rule(node);
  Lanes& lanes = rule.lanes.emplace_back(Lanes{lanes_, {}});
  NodeVector arguments;
  for (const NodeId argument : arguments_of(node)) {
    lanes.is_laned.push_back(is_batched(argument));
    arguments.push_back(leave(argument).id());
  }
  const NodeVector marked = graph_.add_custom(std::move(rule), arguments, stacked(values_of(node)));
  const NodeVector results = results_of(graph_, id, marked.size());
  for (std::size_t i = 0; i < marked.size(); ++i) bind(results[i], marked[i]);
}

/// The loop is only marked. Lanes that it has already become the minor part of one axis.
void Batcher::loop(NodeId id) {
  const Loop loop(graph_, graph_[id]);
  Flags is_ours;
  for (const NodeId operand : loop.operands()) is_ours.push_back(is_batched(operand));
  const bool is_masked = is_active_ && (is_ours[0] || has_condition(loop));
  is_ours[0] = is_ours[0] || is_masked;

  const std::int64_t inner = loop.lanes ? loop.lanes->count : 1;
  check_shape("vmap", std::array{lanes_, inner});
  Lanes lanes{lanes_ * inner, {}};
  NodeVector operands;
  for (std::size_t i = 0; i < is_ours.size(); ++i) {
    const bool is_theirs = loop.lanes && loop.lanes->is_laned[i];
    lanes.is_laned.push_back(is_ours[i] || is_theirs);
    Expr operand = leave(loop.operands()[i]);
    if (lanes.is_laned[i]) {
      operand = stacked(loop.operands()[i]);
      if (i == 0 && is_masked) operand = select_lanes(*is_active_, operand, operand.filled(0));
      if (loop.lanes)
        operand = merged(is_theirs ? operand : repeated(operand, inner).moved(0, 1), 0);
    }
    operands.push_back(operand.id());
  }

  const Flags differs = results_reached(loop, is_ours, Flow::Values);
  const NodeVector own = results_of(graph_, id, loop.result_count());
  const NodeVector results = add_loop(graph_, loop, operands, lanes);
  for (std::size_t i = 0; i < own.size(); ++i) {
    Expr result(graph_, results[i]);
    if (loop.lanes) result = split(result, 0, lanes_, inner);
    if (differs[i] || lanes_ == 0) {
      bind(own[i], result.id());
    } else {
      const Expr first = result.apply(Op::Slice, slice_attributes(result.shape(), 0, {0, 1, 1}));
      values_[own[i]] = {first.apply(Op::Reshape, graph_[own[i]].shape).id(), false};
    }
  }
}

Expr repeated(Expr x, std::int64_t count) {
  return x.apply(Op::Broadcast, prefixed({count}, x.shape()));
}

Expr merged(Expr x, std::size_t axis) {
  IntVector shape(x.shape().begin(), x.shape().end());
  shape[axis + 1] *= shape[axis];
  shape.erase(shape.begin() + static_cast<std::ptrdiff_t>(axis));
  return x.apply(Op::Reshape, shape);
}

Expr select_lanes(Expr condition, Expr a, Expr b) {
  IntVector shape(a.shape().size(), 1);
  shape[0] = a.shape()[0];
  return select(condition.apply(Op::Reshape, shape).apply(Op::Broadcast, a.shape()), a, b);
}

}  // namespace hotfuse::ir
