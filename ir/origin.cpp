#include "ir/origin.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bitset>

namespace hotfuse::ir {
namespace {

constexpr std::size_t kNamedOps = 4;
constexpr std::size_t kMostFormattedBytes = std::size_t{64} << 10;

template <class T>
void keep_distinct(std::vector<T>& items) {
  std::ranges::sort(items);
  items.erase(std::ranges::unique(items).begin(), items.end());
}

/// How much an op says about a kernel. With 0 it is never named.
int weight(Op op) {
  constexpr int kAboveElementwise = 1000;
  switch (info(op).op_class) {
    case OpClass::Control:
      return op == Op::Loop ? kAboveElementwise + 3 : 0;
    case OpClass::Contraction:
      return kAboveElementwise + 2;
    case OpClass::Indexing:
      return kAboveElementwise + 1;
    case OpClass::Reduction:
      return kAboveElementwise;
    case OpClass::Elementwise:
      return 1 + info(op).cost;
    case OpClass::Assembly:
      return 1;
    default:
      return 0;
  }
}

struct Summary {
  void add(const Graph& graph, NodeId id) {
    const Node node = graph[id];
    const bool is_aside = info(node.op).op_class == OpClass::Elementwise && node.shape.empty();
    if (weight(node.op) > 0) (is_aside ? scalar_ops : ops).set(static_cast<std::size_t>(node.op));
    const Location location = graph.location(id);
    // A view is inlined into its readers, which may be far from its line.
    if (location && weight(node.op) > 0 && (sources.empty() || sources.back() != location)) {
      sources.push_back(location);
    }
    if (node.op != Op::Loop) return;
    const Graph& body = graph.subgraph(node.attributes[0]);
    for (std::size_t i = 0; i < body.size(); ++i) add(body, static_cast<NodeId>(i));
  }

  [[nodiscard]] std::string name() const {
    std::vector<Op> named;
    const bool has_others = (ops & ~decltype(ops)().set(static_cast<std::size_t>(Op::Loop))).any();
    const std::bitset<kOpCount> shown = has_others ? ops : ops | scalar_ops;
    for (std::size_t op = 0; op < shown.size(); ++op) {
      if (shown[op]) named.push_back(static_cast<Op>(op));
    }
    std::ranges::sort(named, {}, [](Op op) { return std::pair(-weight(op), op); });
    std::string text;
    for (const Op op : std::span(named).first(std::min(named.size(), kNamedOps))) {
      text.append(text.empty() ? "" : ", ").append(info(op).name);
    }
    return text.empty() ? "copy" : text;
  }

  std::bitset<kOpCount> ops;
  /// Named only for want of others, or Adam's bias correction would name a network's kernel.
  std::bitset<kOpCount> scalar_ops;
  std::vector<Location> sources;
};

class Formatter {
 public:
  void add(const Graph& graph, NodeId id, const std::string& prefix, const std::string& indent) {
    const Node node = graph[id];
    if (node.op == Op::Constant || text.size() > kMostFormattedBytes) return;
    std::vector<std::string> operands;
    for (const NodeId operand : node.operands) operands.push_back(name(graph, operand, prefix));
    const std::string own = name(graph, id, prefix);
    if (node.op != Op::Loop) {
      const bool shows_attributes = !node.attributes.empty() && !same(node.attributes, node.shape);
      if (shows_attributes)
        operands.push_back(fmt::format("[{}]", fmt::join(node.attributes, ", ")));
      fmt::format_to(std::back_inserter(text), "{}{}: {} = {}({})\n", indent, own,
                     format_type(node.dtype, node.shape), info(node.op).name,
                     fmt::join(operands, ", "));
      return;
    }
    fmt::format_to(std::back_inserter(text), "{}{} = loop({})\n", indent, own,
                   fmt::join(operands, ", "));
    const Graph& body = graph.subgraph(node.attributes[0]);
    for (std::size_t i = 0; i < body.size(); ++i) {
      add(body, static_cast<NodeId>(i), own + "_", indent + "    ");
    }
    operands.clear();
    for (const NodeId output : body.outputs()) operands.push_back(name(body, output, own + "_"));
    fmt::format_to(std::back_inserter(text), "{}    next {}\n", indent, fmt::join(operands, ", "));
  }

  void list(std::string_view verb, const Graph& graph, Nodes ids) {
    for (const NodeId id : ids) {
      if (text.size() > kMostFormattedBytes) return;
      fmt::format_to(std::back_inserter(text), "{} {}: {}\n", verb, name(graph, id, "t"),
                     format_type(graph[id].dtype, graph[id].shape));
    }
  }

  std::string text;

 private:
  static std::string name(const Graph& graph, NodeId id, const std::string& prefix) {
    const Node node = graph[id];
    if (node.op != Op::Constant) return prefix + std::to_string(index(id));
    return format_bits(node.dtype, static_cast<Bits>(node.attributes[0]));
  }
};

}  // namespace

void describe_origins(Plan& plan, const std::shared_ptr<const Graph>& graph) {
  for (Origin& origin : plan.origins) {
    if (origin.graph) continue;
    origin.graph = graph;
    for (NodeVector* nodes : {&origin.nodes, &origin.reads, &origin.results}) keep_distinct(*nodes);
    std::ranges::sort(origin.cuts, {},
                      [](const Cut& cut) { return std::pair(cut.node, cut.reason); });
    origin.cuts.erase(std::ranges::unique(origin.cuts, {}, &Cut::node).begin(), origin.cuts.end());
    Summary summary;
    for (const NodeId id : origin.nodes) summary.add(*graph, id);
    if (summary.sources.empty()) {
      for (const NodeId id : origin.results) {
        if (graph->location(id)) summary.sources.push_back(graph->location(id));
      }
    }
    keep_distinct(summary.sources);
    origin.name = summary.name();
    origin.sources.assign(summary.sources.begin(), summary.sources.end());
  }
}

void attribute_origins(Plan& plan, const Graph::Label& label) {
  for (Origin& origin : plan.origins) {
    if (!label.name.empty()) origin.name = fmt::format("{}: {}", label.name, origin.name);
    if (origin.sources.empty() && label.site) origin.sources.push_back(label.site);
  }
}

void forget_graphs(Plan& plan) {
  for (Origin& origin : plan.origins) {
    origin.graph.reset();
    origin.nodes = NodeVector();
    origin.reads = NodeVector();
  }
}

std::string format_origin(const Origin& origin) {
  if (!origin.graph) return {};
  Formatter formatter;
  formatter.list("read", *origin.graph, origin.reads);
  for (const NodeId id : origin.nodes) formatter.add(*origin.graph, id, "t", "");
  formatter.list("write", *origin.graph, origin.results);
  if (formatter.text.size() > kMostFormattedBytes) formatter.text += "...\n";
  return std::move(formatter.text);
}

}  // namespace hotfuse::ir
