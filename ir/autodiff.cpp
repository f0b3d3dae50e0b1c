// Both modes make one pass over the nodes between the variables and the results. Nested calls come
// only from custom rules, so their depth is that of the user's own functions.
#include "ir/autodiff.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "ir/derivatives.hpp"
#include "support/error.hpp"

namespace hotfuse::ir {
namespace {

Nodes arguments_of(const Node& custom) {
  return custom.operands.first(static_cast<std::size_t>(custom.attributes[1]));
}

Nodes results_of(const Node& custom) {
  return custom.operands.subspan(arguments_of(custom).size());
}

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

/// Gives new nodes the location of the node that they are the derivative of.
class LocationScope {
 public:
  explicit LocationScope(Graph& graph) : graph_(graph), outer_(graph.location()) {}
  LocationScope(const LocationScope&) = delete;
  LocationScope& operator=(const LocationScope&) = delete;
  ~LocationScope() { graph_.set_location(outer_); }

  void follow(NodeId id) { graph_.set_location(graph_.location(id)); }

 private:
  Graph& graph_;
  Location outer_;
};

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
    for (std::size_t at = 0; at < entries_.size(); ++at) {
      const Node node = graph_[static_cast<NodeId>(first_ + at)];
      if (entries_[at].variable || (!is_float(node.dtype) && node.op != Op::Custom)) continue;
      entries_[at].varies =
          std::ranges::any_of(node.operands, [&](NodeId id) { return varies(id); }) &&
          is_differentiable(node.op);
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
    NodeVector pending(results_of(custom).begin(), results_of(custom).end());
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

NodeVector custom_tangents(Graph& graph, const Node& custom, Nodes tangents) {
  const CustomRule& rule = graph.rule(custom);
  if (!rule.jvp) {
    fail(ErrorKind::Type, "{}: forward mode needs a custom_jvp rule, and this is a custom_vjp rule",
         rule.name);
  }
  NodeVector pushed = rule.jvp(arguments_of(custom), tangents);
  require_types(graph, rule.name, "tangent", pushed, results_of(custom));
  return pushed;
}

NodeVector custom_cotangents(Graph& graph, const Node& custom, Nodes cotangents, Paths& paths) {
  const CustomRule& rule = graph.rule(custom);
  const Nodes arguments = arguments_of(custom);
  if (rule.vjp) {
    NodeVector pulled = rule.vjp(arguments, cotangents);
    require_types(graph, rule.name, "cotangent", pulled, arguments);
    return pulled;
  }
  // The forward rule is linear in its tangents, so its own reverse derivative is its transpose.
  NodeVector tangents;
  NodeVector variables;
  for (const NodeId argument : arguments) {
    const NodeId zeros = Expr(graph, argument).filled(0).id();
    variables.push_back(graph.add_watch(zeros));
    tangents.push_back(paths.varies(argument) ? variables.back() : zeros);
  }
  return vjp(graph, variables, custom_tangents(graph, custom, tangents), cotangents);
}

}  // namespace

NodeVector jvp(Graph& graph, Nodes variables, Nodes tangents, Nodes results) {
  require_types(graph, "jvp", "tangent", tangents, variables);
  Paths paths(graph, variables, results);
  paths.add(variables, tangents);
  LocationScope location(graph);
  std::unordered_map<NodeId, NodeVector> pushed;
  std::vector<std::optional<Expr>> incoming;
  for (const NodeId id : paths.nodes()) {
    const Node node = graph[id];
    location.follow(id);
    if (node.op == Op::Custom) {
      pushed[id] = custom_tangents(graph, node, paths.get_or_zeros(arguments_of(node)));
    } else if (node.op == Op::Result) {
      const auto which = static_cast<std::size_t>(node.attributes[0]);
      paths.add(id, Expr(graph, pushed.at(node.operands[0])[which]));
    } else {
      incoming.clear();
      for (const NodeId operand : node.operands) incoming.push_back(paths.get(operand));
      paths.add(id, push_tangent({graph, id}, incoming));
    }
  }
  return paths.get_or_zeros(results);
}

NodeVector vjp(Graph& graph, Nodes variables, Nodes results, Nodes cotangents) {
  require_types(graph, "vjp", "cotangent", cotangents, results);
  Paths paths(graph, variables, results);
  paths.add(results, cotangents);
  LocationScope location(graph);
  std::vector<bool> wanted;
  for (auto id = paths.nodes().rbegin(); id != paths.nodes().rend(); ++id) {
    const Node node = graph[*id];
    location.follow(*id);
    if (node.op == Op::Custom) {
      NodeVector marked;
      for (std::int64_t i = 0; i < std::ssize(results_of(node)); ++i) {
        marked.push_back(graph.add(Op::Result, std::array{*id}, std::array{i}));
      }
      paths.add(arguments_of(node),
                custom_cotangents(graph, node, paths.get_or_zeros(marked), paths));
      continue;
    }
    const std::optional<Expr> cotangent = paths.get(*id);
    if (!cotangent || node.op == Op::Result) continue;
    wanted.clear();
    for (const NodeId operand : node.operands) wanted.push_back(paths.varies(operand));
    const auto shares = pull_cotangent({graph, *id}, *cotangent, wanted);
    for (std::size_t i = 0; i < shares.size(); ++i) paths.add(node.operands[i], shares[i]);
  }
  return paths.get_or_zeros(variables);
}

}  // namespace hotfuse::ir
