// An extent is followed from axis to axis, not looked for by value, so a batch of 128 is told from
// a width of 128.
#include "ir/resize.hpp"

#include <algorithm>
#include <cstdlib>

#include "ir/loop.hpp"
#include "ir/verify.hpp"
#include "support/error.hpp"

namespace hotfuse::ir {
namespace {

constexpr std::size_t kMostLongExtents = 3;
constexpr std::int64_t kLongestFeature = 256;

using AxisId = std::size_t;

bool has_constant_trips(const Graph& graph, const Node& node) {
  return node.op == Op::Loop && known_trips(graph, node.operands[0]).has_value();
}

/// What stands for each node of a graph. Arrays with nothing else in common share a broadcast of 0
/// if their shapes happen to be equal, so a broadcast has a copy for each of its uses. The copies
/// are made in the order of the nodes, which the order of a kernel's instructions follows.
template <class Copy>
class Copies {
 public:
  explicit Copies(const Graph& graph) : graph_(graph), uses_(graph.size()), copies_(graph.size()) {
    for (std::size_t i = 0; i < graph.size(); ++i) {
      const Node node = graph[static_cast<NodeId>(i)];
      for (const NodeId id : node.operands.subspan(has_constant_trips(graph, node) ? 1 : 0)) {
        ++uses_[index(id)];
      }
    }
    for (const NodeId id : graph.outputs()) ++uses_[index(id)];
  }

  /// Calls `make` with each node and the copies of its operands, and returns those of the outputs.
  /// A constant count of trips has no copy, since it may have to change.
  template <class Make>
  std::vector<Copy> make_all(const Make& make) {
    for (std::size_t i = 0; i < graph_.size(); ++i) {
      const Node node = graph_[static_cast<NodeId>(i)];
      if (node.op == Op::Constant && uses_[i] == 0) continue;
      const std::vector<Copy> operands = use(node.operands, has_constant_trips(graph_, node));
      for (std::size_t count = node.op == Op::Broadcast ? uses_[i] : 1; count > 0; --count) {
        copies_[i].push_back(make(node, operands));
      }
    }
    return use(graph_.outputs(), false);
  }

 private:
  std::vector<Copy> use(Nodes nodes, bool skips_first) {
    std::vector<Copy> found(skips_first ? 1 : 0);
    for (const NodeId id : nodes.subspan(found.size())) {
      std::vector<Copy>& left = copies_[index(id)];
      found.push_back(left.back());
      if (left.size() > 1) left.pop_back();
    }
    return found;
  }

  const Graph& graph_;
  std::vector<std::size_t> uses_;
  std::vector<std::vector<Copy>> copies_;
};

/// The first axis of each input and each output of a graph.
struct Ends {
  std::vector<AxisId> inputs;
  std::vector<AxisId> outputs;
};

/// Which axes of a graph change together.
class Links {
 public:
  Links(const Graph& graph, std::size_t destinations) {
    ends = add_graph(graph);
    for (std::size_t i = 0; i < destinations; ++i) {
      link(ends.inputs[i], ends.outputs[i], graph[graph.inputs()[i]].shape.size());
    }
  }

  /// Marks `start` and every axis that follows it, and returns those not marked before.
  std::vector<AxisId> spread(AxisId start, Flags& marked) const {
    std::vector<AxisId> reached;
    const auto reach = [&](AxisId axis) {
      if (!marked[axis]) reached.push_back(axis);
      marked[axis] = true;
    };
    reach(start);
    for (std::size_t next = 0; next < reached.size(); ++next) {
      for (const Run& run : links_[reached[next]]) reach(choose(run, extents[start]));
    }
    return reached;
  }

  IntVector extents;
  Ends ends;
  std::vector<AxisId> gathered;  ///< The rows that each Gather takes, as for a shuffled batch.

 private:
  /// Neighbouring axes of one node, of which one follows.
  struct Run {
    AxisId first;
    AxisId end;
  };

  [[nodiscard]] AxisId choose(Run run, std::int64_t size) const {
    const Ints some = Ints(extents).subspan(run.first, run.end - run.first);
    auto found = std::ranges::find(some, size);
    if (found == some.end()) {
      found = std::ranges::find_if(some, [&](std::int64_t each) { return each % size == 0; });
    }
    if (found == some.end()) found = std::ranges::max_element(some);
    return run.first + static_cast<std::size_t>(found - some.begin());
  }

  AxisId add_axes(Ints shape) {
    extents.insert(extents.end(), shape.begin(), shape.end());
    links_.resize(extents.size());
    return extents.size() - shape.size();
  }

  void link(AxisId a, AxisId b, std::size_t count = 1) {
    for (const AxisId end = a + count; a < end; ++a, ++b) {
      if (extents[a] < 2 || extents[b] < 2) continue;
      links_[a].push_back({b, b + 1});
      links_[b].push_back({a, a + 1});
    }
  }

  /// Links the runs of axes that hold the same elements before and after a reshape.
  void link_runs(Run from, Run to) {
    const auto lead = [&](Run each, Run other) {
      for (AxisId axis = each.first; axis < each.end; ++axis) links_[axis].push_back(other);
    };
    for (Run a{from.first, from.first}, b{to.first, to.first};; a.first = a.end, b.first = b.end) {
      while (a.end < from.end && extents[a.end] == 1) a.first = ++a.end;
      while (b.end < to.end && extents[b.end] == 1) b.first = ++b.end;
      if (a.end == from.end) return;
      std::int64_t before = extents[a.end++];
      std::int64_t after = extents[b.end++];
      while (before != after) {
        if (before < after) {
          before *= extents[a.end++];
        } else {
          after *= extents[b.end++];
        }
      }
      lead(a, b);
      lead(b, a);
    }
  }

  /// A part follows its whole if it spans a good share of it.
  void link_part(AxisId whole, AxisId part, std::int64_t step = 1) {
    if (extents[part] > 1 && 3 * extents[part] * std::abs(step) > extents[whole]) link(whole, part);
  }

  void link_node(const Graph& graph, const Node& node, AxisId own,
                 std::span<const AxisId> operands) {
    const auto rank_of = [&](std::size_t i) { return graph[node.operands[i]].shape.size(); };
    const std::size_t rank = node.shape.size();
    if (node.op == Op::Reshape) {
      if (node.size() > 0) link_runs({operands[0], operands[0] + rank_of(0)}, {own, own + rank});
    } else if (node.op == Op::Matmul) {
      link(own, operands[0], rank - 1);
      link(own, operands[1], rank - 2);
      link(own + rank - 1, operands[1] + rank - 1);
      link(operands[0] + rank - 1, operands[1] + rank - 2);
    } else if (node.op == Op::Gather || node.op == Op::Scatter) {
      const std::size_t chosen = rank_of(1) - 1;
      const AxisId rows = node.op == Op::Gather ? own : operands[2];
      link(rows, operands[1], chosen + 1);
      link(rows, operands[0], chosen);
      link(rows + chosen + 1, operands[0] + chosen + 1, rank - chosen - 1);
      if (node.op == Op::Scatter) link(own, operands[0], rank);
      if (node.op == Op::Gather && node.shape[chosen] > 1) gathered.push_back(own + chosen);
    } else if (node.op == Op::Slice || node.op == Op::Update) {
      if (node.op == Op::Update) link(own, operands[0], rank);
      for (std::size_t axis = 0; axis < rank; ++axis) {
        link_part(operands[0] + axis, (node.op == Op::Slice ? own : operands[1]) + axis,
                  range_of(node.attributes, axis).step);
      }
    } else if (node.op == Op::Transpose) {
      for (std::size_t axis = 0; axis < rank; ++axis) {
        link(own + axis, operands[0] + static_cast<std::size_t>(node.attributes[axis]));
      }
    } else {
      for (const AxisId each : operands) link(own + rank - rank_of(0), each, rank_of(0));
    }
  }

  /// Returns the axis of the rounds, and then the first axis of each of the body's outputs.
  std::vector<AxisId> link_loop(const Graph& graph, const Loop& loop,
                                std::span<const AxisId> operands) {
    std::vector found{add_axes(std::array{loop.form.length})};
    const Ends body = add_graph(loop.body);
    found.insert(found.end(), body.outputs.begin(), body.outputs.end());
    for (std::size_t i = 1; i < operands.size(); ++i) {
      const std::size_t rank = loop.body[loop.body.inputs()[i]].shape.size();
      AxisId operand = operands[i];
      if (i <= loop.form.carries) link(operand, found[i], rank);
      if (graph[loop.operands()[i]].shape.size() > rank) link(operand++, found[0]);
      link(operand, body.inputs[i], rank);
    }
    if (!graph[loop.trips()].shape.empty()) link(operands[0], found[1]);
    return found;
  }

  Ends add_graph(const Graph& graph) {
    Ends found;
    std::vector<AxisId> loop;  // The latest, which is the one that a Result reads.
    found.outputs = Copies<AxisId>(graph).make_all([&](const Node& node, const auto& operands) {
      const AxisId own = add_axes(node.shape);
      if (node.op == Op::Input) {
        found.inputs.push_back(own);
      } else if (node.op == Op::Loop) {
        loop = link_loop(graph, Loop(graph, node), operands);
      } else if (node.op == Op::Result) {
        const auto which = static_cast<std::size_t>(node.attributes[0]);
        const std::size_t stacked =
            which < Loop(graph, graph[node.operands[0]]).form.carries ? 0 : 1;
        link(own, loop[0], stacked);
        link(own + stacked, loop[1 + which], node.shape.size() - stacked);
      } else {
        link_node(graph, node, own, operands);
      }
      return own;
    });
    return found;
  }

  std::vector<std::vector<Run>> links_;
};

/// Builds a graph again, and numbers its axes as `Links` does.
class Resizer {
 public:
  Resizer(const Flags& follows, std::int64_t from, std::int64_t to)
      : follows_(follows), from_(from), to_(to) {}

  Graph copy(const Graph& graph) {
    Graph result;
    const auto make = [&](const Node& node, const NodeVector& operands) {
      return node.op == Op::Loop ? add_loop(result, graph, node, operands)
                                 : add(result, graph, node, operands);
    };
    for (const NodeId output : Copies<NodeId>(graph).make_all(make)) result.add_output(output);
    return result;
  }

 private:
  /// What is near a multiple of the extent, as N - 1 is, stays as near. The rest is in proportion.
  [[nodiscard]] std::int64_t scaled(std::int64_t value) const {
    constexpr std::int64_t kNear = 8;
    if (value < 0 || value > kMaxElements) return value;  // Such as a loop with no bound.
    const std::int64_t multiple = (value + (from_ / 2)) / from_;
    const std::int64_t rest = value - (multiple * from_);
    std::int64_t product = 0;
    if (__builtin_mul_overflow(value, to_, &product)) fail(ErrorKind::Limit, "resize: too large");
    if (std::abs(rest) <= std::min(kNear, from_ / 4)) return (multiple * to_) + rest;
    return (product / from_) + (product % from_ > 0 ? 1 : 0);
  }

  /// The new extents of the next axes.
  IntVector next(Ints shape) {
    IntVector extents;
    for (const std::int64_t extent : shape) {
      extents.push_back(follows_[axis_++] ? scaled(extent) : extent);
      if (extent > 0 && extents.back() < 1)
        fail(ErrorKind::Value, "resize: an axis would be empty");
    }
    return extents;
  }

  NodeId add(Graph& to, const Graph& graph, const Node& node, Nodes operands) {
    const IntVector shape = next(node.shape);
    if (node.op == Op::Input) return to.add_input(node.dtype, shape);
    if (node.op == Op::Constant) {
      return to.add_constant(node.dtype, static_cast<Bits>(node.attributes[0]));
    }
    if (node.op == Op::Iota || node.op == Op::Reshape || node.op == Op::Broadcast) {
      return to.add(node.op, operands, shape);
    }
    IntVector attributes(node.attributes.begin(), node.attributes.end());
    if (node.op == Op::Slice || node.op == Op::Update) {
      const Ints counts = node.op == Op::Slice ? shape : to[operands[1]].shape;
      for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        const bool moves = to[operands[0]].shape[axis] != graph[node.operands[0]].shape[axis];
        if (moves) attributes[3 * axis] = scaled(attributes[3 * axis]);
        attributes[(3 * axis) + 2] = counts[axis];
      }
    }
    return to.add(node.op, operands, attributes, node.dtype);
  }

  NodeId add_loop(Graph& to, const Graph& graph, const Node& node, NodeVector operands) {
    const Loop loop(graph, node);
    Loop::Form form = loop.form;
    form.length = next(std::array{form.length})[0];
    if (has_constant_trips(graph, node)) {
      const std::int64_t count = graph[loop.trips()].attributes[0];
      operands[0] = to.add_constant(
          DType::Int64, static_cast<Bits>(form.length == loop.form.length ? count : scaled(count)));
    }
    auto body = std::make_shared<const Graph>(copy(loop.body));
    return to[ir::add_loop(to, form, std::move(body), operands)[0]].operands[0];
  }

  const Flags& follows_;
  std::int64_t from_;
  std::int64_t to_;
  AxisId axis_ = 0;
};

}  // namespace

Graph LongExtent::resize(std::int64_t size) const {
  Graph graph = Resizer(follows_, size_, size).copy(graph_);
  if (!is_simplified(graph)) fail(ErrorKind::Value, "resize: a loop does not fit its operands");
  return graph;
}

void LongExtent::restride(const Graph& resized, std::span<InputLayout> layouts) const {
  for (std::size_t i = 0; i < layouts.size(); ++i) {
    const Ints before = graph_[graph_.inputs()[i]].shape;
    const Ints after = resized[resized.inputs()[i]].shape;
    IntVector& strides = layouts[i].strides;
    for (std::size_t axis = 0; axis < strides.size(); ++axis) {
      const std::int64_t step = std::abs(strides[axis]);
      if (before[axis] == after[axis] || step == 0) continue;
      // An axis that steps over all of this one keeps the gap that it leaves.
      for (std::int64_t& outer : strides) {
        if (std::abs(outer) < step * before[axis]) continue;
        outer += (outer < 0 ? -step : step) * (after[axis] - before[axis]);
      }
    }
  }
}

std::vector<LongExtent> long_extents(const Graph& simplified, std::size_t destinations) {
  const Links links(simplified, destinations);
  std::vector<AxisId> outer = links.gathered;
  Flags is_last(links.extents.size());
  const auto survey = [&](Nodes nodes, std::span<const AxisId> firsts) {
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      const Ints shape = simplified[nodes[i]].shape;
      for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        if (shape[axis] > 1) outer.push_back(firsts[i] + axis);
      }
      if (shape.size() > 1) is_last[firsts[i] + shape.size() - 1] = true;
    }
  };
  survey(simplified.inputs(), links.ends.inputs);
  survey(simplified.outputs(), links.ends.outputs);
  std::ranges::sort(outer, {}, [&](AxisId axis) { return std::pair(-links.extents[axis], axis); });

  // Axes of one extent that nothing links, such as those of data and of labels, change together.
  std::map<std::int64_t, Flags, std::greater<>> rows;
  Flags seen(is_last.size());
  for (const AxisId axis : outer) {
    const std::int64_t size = links.extents[axis];
    if (rows.size() == kMostLongExtents && !rows.contains(size)) break;
    const std::vector<AxisId> reached = links.spread(axis, seen);
    if (reached.empty() ||
        std::ranges::any_of(reached, [&](AxisId each) { return is_last[each]; })) {
      continue;
    }
    Flags& follows = rows.try_emplace(size, seen.size()).first->second;
    for (const AxisId each : reached) follows[each] = true;
  }
  if (rows.empty() && !outer.empty() && links.extents[outer[0]] > kLongestFeature) {
    links.spread(outer[0], rows.try_emplace(links.extents[outer[0]], seen.size()).first->second);
  }
  std::vector<LongExtent> found;
  for (auto& [size, follows] : rows) found.emplace_back(simplified, size, std::move(follows));
  return found;
}

}  // namespace hotfuse::ir
