// Every rule here keeps every bit, NaN payloads apart: x + 0 stays, because of -0, and so does
// x * 0. A rule may call another only to build a simpler node, so nesting is a few calls deep.
#include "ir/rules.hpp"

#include <algorithm>
#include <array>

#include "ir/math/evaluate.hpp"
#include "ir/typing.hpp"

namespace hotfuse::ir {
namespace {

class Rules {
 public:
  explicit Rules(Graph& graph) : graph_(graph) {}

  NodeId apply(const Node& node) {
    if (node.size() == 0) return fill(node.dtype, 0, node.shape);
    switch (info(node.op).op_class) {
      case OpClass::Elementwise:
        return elementwise(node.op, node.operands, node.dtype);
      case OpClass::View:
        return view(node);
      case OpClass::Assembly:
        return node.op == Op::Concat ? concat(node) : update(node);
      case OpClass::Reduction:
        return reduction(node);
      case OpClass::Contraction:
        return matmul(node);
      case OpClass::Indexing:
        return indexing(node);
      default:
        return graph_.add(node.op, node.operands, node.attributes);
    }
  }

 private:
  NodeId unary(Op op, NodeId x, Ints attributes) {
    return graph_.add(op, std::array{x}, attributes);
  }

  NodeId fill(DType dtype, Bits bits, Ints shape) {
    return broadcast(graph_.add_constant(dtype, bits), shape);
  }

  /// `id` before it was broadcast.
  [[nodiscard]] NodeId source(NodeId id) const {
    return graph_[id].op == Op::Broadcast ? graph_[id].operands[0] : id;
  }

  [[nodiscard]] std::optional<Bits> constant(NodeId id) const {
    const Node node = graph_[source(id)];
    if (node.op != Op::Constant) return std::nullopt;
    return static_cast<Bits>(node.attributes[0]);
  }

  [[nodiscard]] bool is(NodeId id, double value) const {
    const std::optional<Bits> bits = constant(id);
    return bits && *bits == bits_from_double(graph_[id].dtype, value);
  }

  [[nodiscard]] std::optional<NodeId> negated(NodeId id) const {
    if (graph_[id].op != Op::Neg) return std::nullopt;
    return graph_[id].operands[0];
  }

  NodeId negate(NodeId id) {
    const std::optional<NodeId> inner = negated(id);
    return inner ? *inner : unary(Op::Neg, id, {});
  }

  NodeId broadcast(NodeId x, Ints shape) {
    x = source(x);
    const Node operand = graph_[x];
    if (same(operand.shape, shape)) return x;
    const bool only_adds_axes = !operand.shape.empty() && operand.size() == element_count(shape);
    return only_adds_axes ? reshape(x, shape) : unary(Op::Broadcast, x, shape);
  }

  NodeId reshape(NodeId x, Ints shape) {
    if (graph_[x].op == Op::Reshape) x = graph_[x].operands[0];
    if (same(graph_[x].shape, shape)) return x;
    return unary(graph_[x].shape.empty() ? Op::Broadcast : Op::Reshape, x, shape);
  }

  NodeId view(const Node& node) {
    const NodeId x = node.operands[0];
    if (node.op == Op::Broadcast || graph_[source(x)].shape.empty())
      return broadcast(x, node.shape);
    if (node.op == Op::Reshape) return reshape(x, node.shape);
    return node.op == Op::Transpose ? transpose(node) : slice(node);
  }

  NodeId transpose(const Node& node) {
    NodeId x = node.operands[0];
    IntVector axes(node.attributes.begin(), node.attributes.end());
    if (const Node inner = graph_[x]; inner.op == Op::Transpose) {
      for (std::int64_t& axis : axes) axis = inner.attributes[static_cast<std::size_t>(axis)];
      x = inner.operands[0];
    }
    IntVector moving = axes;
    std::erase_if(moving, [&](std::int64_t axis) {
      return graph_[x].shape[static_cast<std::size_t>(axis)] == 1;
    });
    return std::ranges::is_sorted(moving) ? reshape(x, node.shape) : unary(Op::Transpose, x, axes);
  }

  NodeId slice(const Node& node) {
    const Node inner = graph_[node.operands[0]];
    if (inner.op == Op::Broadcast) return slice_of_broadcast(node, inner.operands[0]);
    const NodeId x = inner.op == Op::Slice ? inner.operands[0] : node.operands[0];
    IntVector ranges;
    for (std::size_t axis = 0; axis < node.shape.size(); ++axis) {
      const Range range = range_of(node.attributes, axis);
      const Range base = inner.op == Op::Slice ? range_of(inner.attributes, axis) : Range{0, 1, 0};
      ranges.insert(ranges.end(), {base.start + (range.start * base.step),
                                   range.count == 1 ? 1 : range.step * base.step, range.count});
    }
    return covers(ranges, graph_[x].shape) ? x : unary(Op::Slice, x, ranges);
  }

  NodeId slice_of_broadcast(const Node& node, NodeId x) {
    const Ints extents = graph_[x].shape;
    const std::size_t added = node.shape.size() - extents.size();
    IntVector ranges;
    IntVector shape;
    for (std::size_t axis = 0; axis < extents.size(); ++axis) {
      const Range range =
          extents[axis] == 1 ? Range{0, 1, 1} : range_of(node.attributes, added + axis);
      ranges.insert(ranges.end(), {range.start, range.step, range.count});
      shape.push_back(range.count);
    }
    return broadcast(slice({Op::Slice, node.dtype, shape, std::array{x}, ranges}), node.shape);
  }

  /// Whether the ranges take all of `shape`, in order.
  static bool covers(Ints ranges, Ints shape) {
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      const Range range = range_of(ranges, axis);
      if (range.count != shape[axis] || range.start != 0) return false;
    }
    return true;
  }

  NodeId concat(const Node& node) {
    NodeVector parts(node.operands.begin(), node.operands.end());
    std::erase_if(parts, [&](NodeId id) { return graph_[id].size() == 0; });
    return parts.size() == 1 ? parts[0] : graph_.add(Op::Concat, parts, node.attributes);
  }

  NodeId update(const Node& node) {
    if (graph_[node.operands[1]].size() == 0) return node.operands[0];
    if (covers(node.attributes, node.shape)) return node.operands[1];
    IntVector ranges(node.attributes.begin(), node.attributes.end());
    for (std::size_t axis = 0; axis < node.shape.size(); ++axis) {
      if (range_of(ranges, axis).count == 1) ranges[(3 * axis) + 1] = 1;
    }
    return graph_.add(Op::Update, node.operands, ranges);
  }

  NodeId indexing(const Node& node) {
    const NodeId array = node.operands[0];
    if (graph_[array].size() == 0) return fill(node.dtype, 0, node.shape);
    if (graph_[node.operands[1]].size() == 0) return array;
    return graph_.add(node.op, node.operands, node.attributes);
  }

  /// A sum of one term: it starts from 0, so -0 becomes 0.
  NodeId sum_of_one(NodeId x) {
    const Node node = graph_[x];
    return elementwise(Op::Add, std::array{x, fill(node.dtype, 0, node.shape)}, node.dtype);
  }

  NodeId reduction(const Node& node) {
    const NodeId x = node.operands[0];
    const Node operand = graph_[x];
    if (operand.size() == 0) {
      return fill(node.dtype, identity(combiner(node.op), node.dtype), node.shape);
    }
    IntVector axes(node.attributes.begin(), node.attributes.end());
    std::erase_if(axes, [&](std::int64_t axis) {
      return operand.shape[static_cast<std::size_t>(axis)] == 1;
    });
    if (!axes.empty()) return unary(node.op, x, axes);
    return node.op == Op::ReduceSum ? sum_of_one(x) : x;
  }

  NodeId matmul(const Node& node) {
    const std::int64_t terms = graph_[node.operands[0]].shape.back();
    if (terms == 0) return fill(node.dtype, 0, node.shape);
    if (terms > 1) return graph_.add(Op::Matmul, node.operands);
    const std::array factors{broadcast(node.operands[0], node.shape),
                             broadcast(node.operands[1], node.shape)};
    return sum_of_one(elementwise(Op::Mul, factors, node.dtype));
  }

  /// Applies `op` at the smallest shape that holds its operands, and broadcasts the result.
  NodeId elementwise(Op op, Nodes operands, DType dtype) {
    if (!std::ranges::all_of(operands, [&](NodeId id) { return source(id) != id; })) {
      return pointwise(op, operands, dtype);
    }
    IntVector joint;
    for (const NodeId operand : operands) {
      const Ints shape = graph_[source(operand)].shape;
      if (shape.size() > joint.size()) joint.insert(joint.begin(), shape.size() - joint.size(), 1);
      const auto tail = std::span(joint).last(shape.size());
      for (std::size_t i = 0; i < shape.size(); ++i) tail[i] = std::max(tail[i], shape[i]);
    }
    NodeVector smaller;
    for (const NodeId operand : operands) smaller.push_back(broadcast(operand, joint));
    return broadcast(pointwise(op, smaller, dtype), graph_[operands[0]].shape);
  }

  NodeId pointwise(Op op, Nodes operands, DType dtype) {
    if (const auto folded = fold_constants(op, operands, dtype)) return *folded;
    if (const auto simpler = identities(op, operands, dtype)) return *simpler;
    return graph_.add(op, operands, {}, dtype);
  }

  std::optional<NodeId> fold_constants(Op op, Nodes operands, DType dtype) {
    std::array<Bits, 3> values{};
    for (std::size_t i = 0; i < operands.size(); ++i) {
      const std::optional<Bits> bits = constant(operands[i]);
      if (!bits || !info(op).exact) return std::nullopt;
      values.at(i) = *bits;
    }
    const Node last = graph_[operands.back()];
    const Bits bits = fold(op, last.dtype, std::span(values).first(operands.size()), dtype);
    return fill(dtype, bits, last.shape);
  }

  std::optional<NodeId> identities(Op op, Nodes operands, DType dtype) {
    const NodeId a = operands.front();
    const NodeId b = operands.back();
    switch (op) {
      case Op::Cast:
      case Op::Bitcast:
        return graph_[a].dtype == dtype ? std::optional(a) : std::nullopt;
      case Op::Neg:
        return negated(a);
      case Op::Abs:
        if (const auto inner = negated(a); inner && is_float(dtype)) return unary(op, *inner, {});
        return graph_[a].op == Op::Abs ? std::optional(a) : std::nullopt;
      case Op::Add:
      case Op::Sub:
        return sum(op, a, b);
      case Op::Mul:
      case Op::Div:
        return product(op, a, b);
      case Op::Select:
        if (const auto holds = constant(a)) return *holds != 0 ? operands[1] : b;
        return operands[1] == b ? std::optional(b) : std::nullopt;
      default:
        return std::nullopt;
    }
  }

  std::optional<NodeId> sum(Op op, NodeId a, NodeId b) {
    if (is(b, op == Op::Add ? -0.0 : 0.0)) return a;
    if (op == Op::Add && is(a, -0.0)) return b;
    if (const auto inner = negated(b)) {
      return graph_.add(op == Op::Add ? Op::Sub : Op::Add, std::array{a, *inner});
    }
    if (const auto inner = negated(a); inner && op == Op::Add) {
      return graph_.add(Op::Sub, std::array{b, *inner});
    }
    return std::nullopt;
  }

  /// Signs move out of products, where sums and other signs absorb them.
  std::optional<NodeId> product(Op op, NodeId a, NodeId b) {
    const bool has_minus_one = !is_unsigned(graph_[a].dtype);
    if (is(b, 1)) return a;
    if (op == Op::Mul && is(a, 1)) return b;
    if (has_minus_one && is(b, -1)) return negate(a);
    if (has_minus_one && op == Op::Mul && is(a, -1)) return negate(b);
    const std::optional<NodeId> plain_a = negated(a);
    const std::optional<NodeId> plain_b = negated(b);
    if (!plain_a && !plain_b) return std::nullopt;
    const NodeId plain = graph_.add(op, std::array{plain_a.value_or(a), plain_b.value_or(b)});
    return plain_a && plain_b ? plain : negate(plain);
  }

  Graph& graph_;
};

}  // namespace

NodeId add_simplified(Graph& graph, const Node& node) { return Rules(graph).apply(node); }

}  // namespace hotfuse::ir
