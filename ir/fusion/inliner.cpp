// A depth-first walk over (node, context) pairs, on a stack of its own. A context says which
// element of the node is wanted and under which guards. The order of the walk follows the operands
// and never the node ids, so equal expressions over different tensors give equal programs.
#include "ir/fusion/inliner.hpp"

#include <algorithm>
#include <deque>
#include <memory_resource>
#include <unordered_map>
#include <utility>

#include "ir/typing.hpp"
#include "support/error.hpp"

namespace hotfuse::ir {
namespace {

struct Context {
  Position position;
  std::vector<Bound> guards;
  std::optional<NodeId> reshape;  ///< The last one on the way here.
  bool is_uniform = false;        ///< Whether a 0-d node is on the way here.
};

/// The context of every 0-d node: its one element is always there to be read.
constexpr std::uint32_t kUniform = 0;

struct Visit {
  NodeId node{};
  std::uint32_t context = kUniform;

  [[nodiscard]] std::uint64_t key() const { return (std::uint64_t{context} << 32) | index(node); }
};

/// An operand of a node. Those of a Concat or an Update apply where their bounds hold.
struct Branch {
  Visit visit;
  std::vector<Bound> bounds;
};

using Branches = std::pmr::vector<Branch>;

struct Frame {
  Visit visit;
  bool is_open = false;
  Branches branches;
};

class Inliner {
 public:
  Inliner(const Graph& graph, Ints extents, const Leaves& leaves)
      : graph_(graph), extents_(extents), leaves_(leaves) {
    contexts_.push_back({.is_uniform = true});
  }

  std::variant<Inlined, Split, Unstridable> run(std::span<const Start> starts) && {
    for (const Start& start : starts) {
      const Visit first = visit(start.node, {.position = start.position});
      push(first);
      while (!stack_.empty() && !split_ && !unstridable_) step();
      if (split_) return *split_;
      if (unstridable_) return Unstridable{*unstridable_};
      result_.values.push_back(values_.at(first.key()));
    }
    return std::move(result_);
  }

 private:
  Visit visit(NodeId node, Context context) {
    if (graph_[node].shape.empty()) return {node, kUniform};
    contexts_.push_back(std::move(context));
    return {node, static_cast<std::uint32_t>(contexts_.size() - 1)};
  }

  void push(Visit at) { stack_.push_back({.visit = at, .branches = Branches(&memory_)}); }

  Branches only(Visit operand) { return {1, Branch{operand}, &memory_}; }

  void step() {
    Frame& frame = stack_.back();
    const Visit at = frame.visit;
    if (frame.is_open) {
      result_.nodes.push_back(at.node);
      values_.emplace(at.key(), combine(at, frame.branches));
    } else if (!values_.contains(at.key())) {
      if (const std::optional<ValueId> value = source(at)) {
        values_.emplace(at.key(), *value);
      } else {
        frame.is_open = true;
        frame.branches = branches(at);
        for (std::size_t i = frame.branches.size(); i-- > 0;) push(frame.branches[i].visit);
        return;
      }
    }
    stack_.pop_back();
  }

  /// The context's position along `shape`. If there is none, the walk stops after this step.
  std::optional<Position> along(const Context& context, Ints shape) {
    auto position = regroup(context.position, shape, extents_);
    if (Position* found = std::get_if<Position>(&position)) return std::move(*found);
    if (const Split* split = std::get_if<Split>(&position)) {
      split_ = *split;
    } else {
      ensure(context.reshape.has_value(), "only a reshape makes an index that is not affine");
      unstridable_ = context.reshape;
    }
    return std::nullopt;
  }

  ValueId read(Read wanted) {
    wanted.at.strides.resize(extents_.size());
    auto found = std::ranges::find(result_.reads, wanted);
    if (found == result_.reads.end()) {
      result_.cost += wanted.is_uniform ? 0 : budget::kLoadCost;
      found = result_.reads.insert(found, std::move(wanted));
    }
    return result_.body.input(found->dtype,
                              static_cast<std::size_t>(found - result_.reads.begin()));
  }

  [[nodiscard]] Linear flat_offset(const Position& position) const {
    return offset_of(position, dense_strides(position.shape), extents_.size());
  }

  /// The value of a node that needs no operand.
  std::optional<ValueId> source(Visit at) {
    const Node node = graph_[at.node];
    const Context& context = contexts_[at.context];
    Read wanted{.dtype = node.dtype, .is_uniform = context.is_uniform};
    if (const std::optional<Leaf> leaf = leaves_.find(at.node)) {
      wanted.kind = leaf->kind;
      wanted.buffer = leaf->buffer;
      if (wanted.is_load()) wanted.guards = context.guards;
      if (leaf->strides.empty()) {
        wanted.at = flat_offset(context.position);
      } else if (const std::optional<Position> position = along(context, node.shape)) {
        wanted.at = offset_of(*position, leaf->strides, extents_.size());
      }
      wanted.at.base += leaf->base;
      wanted.at.rounds = leaf->rounds;
    } else if (node.op == Op::Constant) {
      wanted.kind = Port::Kind::Scalar;
      wanted.at.base = node.attributes[0];
    } else if (node.op == Op::Iota) {
      wanted.kind = Port::Kind::Index;
      wanted.at = flat_offset(context.position);
    } else {
      return std::nullopt;
    }
    return read(std::move(wanted));
  }

  Branches branches(Visit at) {
    const Node node = graph_[at.node];
    if (is_elementwise(node.op)) {
      Branches result(&memory_);
      result.reserve(node.operands.size());
      for (const NodeId operand : node.operands) result.push_back({{operand, at.context}});
      return result;
    }
    const NodeId operand = node.operands[0];
    if (graph_[operand].shape.empty()) return only({operand, kUniform});
    Context context = contexts_[at.context];
    if (node.op == Op::Reshape) {
      context.reshape = at.node;
    } else if (std::optional<Position> position = along(context, node.shape)) {
      context.position = std::move(*position);
      if (node.op == Op::Gather) {
        const Ints shape = graph_[node.operands[1]].shape;
        context.position.shape.assign(shape.begin(), shape.end());
        context.position.indices.resize(shape.size());
        return only(visit(node.operands[1], std::move(context)));
      }
      if (node.op == Op::Concat) return concat_branches(node, context);
      if (node.op == Op::Update) return update_branches(node, context);
      context.position =
          through_view(node, graph_[operand].shape, context.position, extents_.size());
    }
    return only(visit(operand, std::move(context)));
  }

  /// `part`, which begins at `starts` in the array that `context` is about; none if no point of the
  /// loop nest falls inside it.
  std::optional<Branch> branch_into(NodeId part, Context context, Ints starts) {
    const Ints shape = graph_[part].shape;
    std::vector<Bound> needed;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (context.position.shape[axis] == shape[axis]) continue;
      Linear& at = context.position.indices[axis];
      at.base -= starts[axis];
      context.position.shape[axis] = shape[axis];
      const Interval range = bounds(at, extents_);
      if (range.high < 0 || range.low >= shape[axis]) return std::nullopt;
      if (range.low < 0 || range.high >= shape[axis]) needed.push_back({at, shape[axis]});
    }
    context.guards.insert(context.guards.end(), needed.begin(), needed.end());
    return Branch{visit(part, std::move(context)), std::move(needed)};
  }

  Branches concat_branches(const Node& node, const Context& context) {
    const auto axis = static_cast<std::size_t>(node.attributes[0]);
    Branches result(&memory_);
    IntVector starts(node.shape.size());
    for (const NodeId part : node.operands) {
      if (auto branch = branch_into(part, context, starts)) result.push_back(std::move(*branch));
      starts[axis] += graph_[part].shape[axis];
    }
    return result;
  }

  Branches update_branches(const Node& node, const Context& context) {
    IntVector starts;
    for (std::size_t axis = 0; axis < node.shape.size(); ++axis) {
      starts.push_back(range_of(node.attributes, axis).start);
    }
    Branches result(&memory_);
    if (auto patch = branch_into(node.operands[1], context, starts)) {
      result.push_back(std::move(*patch));
    }
    if (result.empty() || !result[0].bounds.empty()) {
      result.push_back({visit(node.operands[0], context)});
    }
    return result;
  }

  ValueId gather(const Node& node, const Context& context, ValueId row) {
    const Ints shape = graph_[node.operands[0]].shape;
    const std::size_t axis = graph_[node.operands[1]].shape.size() - 1;
    Leaf leaf = leaves_.require(node.operands[0]);
    if (leaf.strides.empty()) leaf.strides = dense_strides(shape);
    const std::int64_t row_stride = std::exchange(leaf.strides[axis], 0);
    Linear at = offset_of(along(context, node.shape).value(), leaf.strides, extents_.size());
    at = {at.base + leaf.base, at.strides, leaf.rounds, row_stride, shape[axis]};
    result_.cost += info(Op::Gather).cost;
    return result_.body.gather(read({.dtype = node.dtype,
                                     .buffer = leaf.buffer,
                                     .at = std::move(at),
                                     .guards = context.guards,
                                     .is_uniform = context.is_uniform}),
                               row);
  }

  ValueId combine(Visit at, const Branches& operands) {
    const Node node = graph_[at.node];
    const auto value = [&](std::size_t i) { return values_.at(operands[i].visit.key()); };
    if (is_elementwise(node.op)) {
      std::array<ValueId, 3> values{};
      for (std::size_t i = 0; i < operands.size(); ++i) values.at(i) = value(i);
      result_.cost += contexts_[at.context].is_uniform ? 0 : info(node.op).cost;
      return result_.body.apply(node.op, std::span(values).first(operands.size()), node.dtype);
    }
    if (node.op == Op::Gather) return gather(node, contexts_[at.context], value(0));
    // With no branch, the guards of an outer Concat or Update already exclude every point.
    if (operands.empty()) return result_.body.constant(node.dtype, 0);
    ValueId chosen = value(operands.size() - 1);
    for (std::size_t i = operands.size() - 1; i-- > 0;) {
      const ValueId inside =
          read({.kind = Port::Kind::Inside, .dtype = DType::Bool, .guards = operands[i].bounds});
      chosen = result_.body.apply(Op::Select, {inside, value(i), chosen});
    }
    return chosen;
  }

  const Graph& graph_;
  Ints extents_;
  const Leaves& leaves_;
  std::pmr::monotonic_buffer_resource memory_{4096};
  std::pmr::deque<Context> contexts_{&memory_};
  std::pmr::deque<Frame> stack_{&memory_};
  std::pmr::unordered_map<std::uint64_t, ValueId> values_{&memory_};
  std::optional<Split> split_;
  std::optional<NodeId> unstridable_;
  Inlined result_;
};

}  // namespace

std::variant<Inlined, Split, Unstridable> inline_nodes(const Graph& graph,
                                                       std::span<const Start> starts, Ints extents,
                                                       const Leaves& leaves) {
  return Inliner(graph, extents, leaves).run(starts);
}

}  // namespace hotfuse::ir
