// Both modes make one pass over the nodes between the variables and the results. Nested calls come
// only from custom rules and loops, so their depth is that of the user's own functions.
#include "ir/autodiff.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "ir/batching.hpp"
#include "ir/copy.hpp"
#include "ir/derivatives.hpp"
#include "ir/loops/derivatives.hpp"
#include "ir/loops/flow.hpp"
#include "ir/summation.hpp"
#include "support/error.hpp"
#include "support/timeline/timeline.hpp"

namespace hotfuse::ir {
namespace {

void require_types(const Graph& graph, std::string_view who, std::string_view what, Nodes given,
                   Nodes primals) {
  if (given.size() != primals.size()) {
    fail(ErrorKind::Type, "{}: {} {}s were given for {} arrays", who, given.size(), what,
         primals.size());
  }
  for (std::size_t i = 0; i < given.size(); ++i) {
    const Node a = graph[given[i]];
    const Node b = graph[primals[i]];
    if (is_float(b.dtype) && (a.dtype != b.dtype || !same(a.shape, b.shape))) {
      fail(ErrorKind::Type, "{}: {} {} is {}, but its array is {}", who, what, i,
           format_type(a.dtype, a.shape), format_type(b.dtype, b.shape));
    }
  }
}

/// The nodes on a differentiable path from a variable to a result, each with its derivative so far.
class Paths {
 public:
  Paths(Graph& graph, Nodes variables, Nodes results) : graph_(graph) {
    if (variables.empty() || results.empty()) return;
    first_ = index(std::ranges::min(variables));
    entries_.resize(std::max(first_, index(std::ranges::max(results)) + 1) - first_);
    for (const NodeId id : variables) {
      if (Entry* entry = find(id)) entry->variable = entry->varies = is_float(graph[id].dtype);
    }
    mark_varying();
    mark_needed(results);
  }

  /// In the graph's order, without the variables.
  [[nodiscard]] const NodeVector& nodes() const { return nodes_; }

  bool varies(NodeId id) {
    const Entry* entry = find(id);
    return entry != nullptr && entry->varies;
  }

  Flags vary(Nodes ids) {
    Flags flags;
    for (const NodeId id : ids) flags.push_back(varies(id));
    return flags;
  }

  std::optional<Expr> get(NodeId id) {
    const Entry* entry = find(id);
    if (entry == nullptr || !entry->derivative) return std::nullopt;
    return Expr(graph_, *entry->derivative);
  }

  void add(NodeId id, std::optional<Expr> share) {
    if (!share || !varies(id)) return;
    const std::optional<Expr> sum = get(id);
    find(id)->derivative = (sum ? *sum + *share : *share).id();
  }

  void add(Nodes ids, Nodes shares) {
    for (std::size_t i = 0; i < ids.size(); ++i) add(ids[i], Expr(graph_, shares[i]));
  }

  void add(Nodes ids, const Derivatives& shares) {
    for (std::size_t i = 0; i < ids.size(); ++i) add(ids[i], shares[i]);
  }

  Derivatives get(Nodes ids) {
    Derivatives derivatives;
    for (const NodeId id : ids) derivatives.push_back(get(id));
    return derivatives;
  }

  NodeVector get_or_zeros(Nodes ids) {
    NodeVector derivatives;
    for (const NodeId id : ids) {
      const std::optional<Expr> derivative = get(id);
      derivatives.push_back((derivative ? *derivative : Expr(graph_, id).filled(0)).id());
    }
    return derivatives;
  }

 private:
  struct Entry {
    bool variable = false;
    bool varies = false;
    bool needed = false;
    std::optional<NodeId> derivative;
  };

  Entry* find(NodeId id) {
    const std::size_t at = index(id) - first_;
    return index(id) >= first_ && at < entries_.size() ? &entries_[at] : nullptr;
  }

  void mark_varying() {
    std::unordered_map<NodeId, Flags> loop_results;
    for (std::size_t at = 0; at < entries_.size(); ++at) {
      const auto id = static_cast<NodeId>(first_ + at);
      const Node node = graph_[id];
      if (entries_[at].variable || !passes(node, Flow::Derivatives) ||
          std::ranges::none_of(node.operands, [&](NodeId operand) { return varies(operand); })) {
        continue;
      }
      if (node.op == Op::Loop) {
        loop_results[id] =
            results_reached(Loop(graph_, node), vary(node.operands), Flow::Derivatives);
      }
      entries_[at].varies =
          !is_loop_result(graph_, node) ||
          loop_results[node.operands[0]][static_cast<std::size_t>(node.attributes[0])];
    }
  }

  void mark_needed(Nodes results) {
    const auto need = [&](Nodes ids) {
      for (const NodeId id : ids) {
        if (varies(id)) find(id)->needed = true;
      }
    };
    need(results);
    for (std::size_t at = entries_.size(); at-- > 0;) {
      if (!entries_[at].needed || entries_[at].variable) continue;
      const auto id = static_cast<NodeId>(first_ + at);
      const Node node = graph_[id];
      if (node.op == Op::Custom) refuse_captured_variables(node);
      need(node.op == Op::Custom ? arguments_of(node) : node.operands);
      nodes_.push_back(id);
    }
    std::ranges::reverse(nodes_);
  }

  /// A rule speaks only of the arguments, so any other way to a variable would be lost in silence.
  void refuse_captured_variables(const Node& custom) {
    const Nodes arguments = arguments_of(custom);
    std::unordered_set<NodeId> seen(arguments.begin(), arguments.end());
    NodeVector pending(values_of(custom).begin(), values_of(custom).end());
    while (!pending.empty()) {
      const NodeId id = pending.back();
      pending.pop_back();
      if (!varies(id) || !seen.insert(id).second) continue;
      if (find(id)->variable) {
        fail(ErrorKind::Value,
             "{}: the function uses an array that is being differentiated and is not among its "
             "arguments; pass that array as an argument",
             graph_.rule(custom).name);
      }
      const Nodes operands = graph_[id].operands;
      pending.insert(pending.end(), operands.begin(), operands.end());
    }
  }

  Graph& graph_;
  std::size_t first_ = 0;
  std::vector<Entry> entries_;
  NodeVector nodes_;
};

/// `rule` inside the vmaps in `lanes`.
NodeVector custom_tangents(Graph& graph, const CustomRule& rule, std::span<const Lanes> lanes,
                           Nodes arguments, Nodes tangents) {
  if (!rule.jvp) {
    fail(ErrorKind::Type, "{}: forward mode needs a custom_jvp rule, and this is a custom_vjp rule",
         rule.name);
  }
  if (lanes.empty()) return rule.jvp(arguments, tangents);
  Batcher batcher(graph, lanes.back().count);
  const NodeVector own_arguments = batcher.enter(arguments, lanes.back().is_laned);
  const NodeVector own_tangents = batcher.enter(tangents, lanes.back().is_laned);
  return batcher.stacked(
      custom_tangents(graph, rule, lanes.first(lanes.size() - 1), own_arguments, own_tangents));
}

NodeVector custom_cotangents(Graph& graph, const CustomRule& rule, std::span<const Lanes> lanes,
                             Nodes arguments, Nodes cotangents, const Flags& wanted) {
  if (!lanes.empty()) {
    const Flags& is_laned = lanes.back().is_laned;
    Batcher batcher(graph, lanes.back().count);
    const NodeVector own_arguments = batcher.enter(arguments, is_laned);
    const NodeVector own_cotangents = batcher.enter(cotangents, Flags(cotangents.size(), true));
    NodeVector pulled = custom_cotangents(graph, rule, lanes.first(lanes.size() - 1), own_arguments,
                                          own_cotangents, wanted);
    for (std::size_t i = 0; i < pulled.size(); ++i) {
      pulled[i] = wanted[i] ? leave_as_cotangent(batcher, pulled[i], is_laned[i]) : arguments[i];
    }
    return pulled;
  }
  if (rule.vjp) {
    NodeVector pulled = rule.vjp(arguments, cotangents);
    require_types(graph, rule.name, "cotangent", pulled, arguments);
    return pulled;
  }
  // The forward rule is linear in its tangents, so its own reverse derivative is its transpose.
  NodeVector tangents;
  NodeVector variables;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const NodeId zeros = Expr(graph, arguments[i]).filled(0).id();
    variables.push_back(graph.add_watch(zeros));
    tangents.push_back(wanted[i] ? variables.back() : zeros);
  }
  const NodeVector pushed = rule.jvp(arguments, tangents);
  require_types(graph, rule.name, "tangent", pushed, cotangents);
  return vjp(graph, variables, pushed, cotangents);
}

}  // namespace

NodeVector jvp(Graph& graph, Nodes variables, Nodes tangents, Nodes results) {
  const timeline::Span span(timeline::Phase::Derivatives);
  require_types(graph, "jvp", "tangent", tangents, variables);
  Paths paths(graph, variables, results);
  paths.add(variables, tangents);
  LocationScope location(graph);
  for (const NodeId id : paths.nodes()) {
    const Node node = graph[id];
    location.follow(graph, id);
    if (node.op == Op::Custom) {
      const CustomRule& rule = graph.rule(node);
      const NodeVector pushed = custom_tangents(graph, rule, rule.lanes, arguments_of(node),
                                                paths.get_or_zeros(arguments_of(node)));
      require_types(graph, rule.name, "tangent", pushed, values_of(node));
      paths.add(results_of(graph, id, pushed.size()), pushed);
    } else if (node.op == Op::Loop) {
      const Loop loop(graph, node);
      paths.add(results_of(graph, id, loop.result_count()),
                push_through_loop(graph, loop, paths.get(node.operands)));
    } else if (node.op != Op::Result) {
      paths.add(id, push_tangent({graph, id}, paths.get(node.operands)));
    }
  }
  return paths.get_or_zeros(results);
}

NodeVector vjp(Graph& graph, Nodes variables, Nodes results, Nodes cotangents) {
  const timeline::Span span(timeline::Phase::Derivatives);
  require_types(graph, "vjp", "cotangent", cotangents, results);
  Paths paths(graph, variables, results);
  paths.add(results, cotangents);
  LocationScope location(graph);
  for (auto id = paths.nodes().rbegin(); id != paths.nodes().rend(); ++id) {
    const Node node = graph[*id];
    location.follow(graph, *id);
    if (node.op == Op::Custom) {
      const CustomRule& rule = graph.rule(node);
      const Nodes arguments = arguments_of(node);
      const NodeVector given = paths.get_or_zeros(results_of(graph, *id, values_of(node).size()));
      paths.add(arguments, custom_cotangents(graph, rule, rule.lanes, arguments, given,
                                             paths.vary(arguments)));
    } else if (node.op == Op::Loop) {
      const Loop loop(graph, node);
      const Derivatives given = paths.get(results_of(graph, *id, loop.result_count()));
      paths.add(node.operands, pull_through_loop(graph, loop, given, paths.vary(node.operands)));
    } else if (const auto cotangent = paths.get(*id); cotangent && node.op != Op::Result) {
      paths.add(node.operands, pull_cotangent({graph, *id}, *cotangent, paths.vary(node.operands)));
    }
  }
  return paths.get_or_zeros(variables);
}

}  // namespace hotfuse::ir
