// A launch of a few nodes has a box for each, and a larger one has a box for each source line. A
// node that two launches compute is in both.
#include "frontend/command/drawing.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "support/characters.hpp"

namespace hotfuse::command {
namespace {

using ir::NodeId;
using ir::Op;
using Lines = std::vector<std::string>;

constexpr std::size_t kMostBoxes = 32;
/// With more, Graphviz needs minutes to keep them in order and to bend the edges around them.
constexpr std::size_t kMostStackedLaunches = 24;
constexpr std::size_t kLineWidth = 60;
constexpr std::size_t kReasonWidth = 30;

/// Graphviz reads backslashes and HTML's entities even between quotes.
std::string quoted(const Lines& lines, std::string_view ending = "\\n") {
  std::string text = "\"";
  for (const std::string& line : lines) {
    for (const char c : printable(line)) {
      if (c == '"' || c == '\\') text += '\\';
      text += c == '&' ? "&amp;" : std::string(1, c);
    }
    text += ending;
  }
  return text + '"';
}

std::string shortened(std::string_view line) {
  line.remove_prefix(std::min(line.find_first_not_of(" \t"), line.size()));
  std::size_t end = 0;
  for (std::size_t count = 0; count < kLineWidth && end < line.size(); ++count) {
    end += std::max<std::size_t>(first_character(line.substr(end)).bytes, 1);
  }
  return std::string(line.substr(0, end)) + (end < line.size() ? "..." : "");
}

void append_wrapped(Lines& lines, std::string_view words) {
  while (words.size() > kReasonWidth) {
    const std::size_t space = words.rfind(' ', kReasonWidth);
    if (space == std::string_view::npos) break;
    lines.emplace_back(words.substr(0, space));
    words.remove_prefix(space + 1);
  }
  if (!words.empty()) lines.emplace_back(words);
}

bool holds(const ir::NodeVector& ascending, NodeId id) {
  return std::ranges::binary_search(ascending, id);
}

/// "params" for "params.0.weight", so that a tree of arrays is one box.
std::string root_of(const std::string& name) {
  const std::size_t first = name.starts_with("next.") ? name.find('.') + 1 : 0;
  return name.substr(0, name.find('.', first));
}

class Artist {
 public:
  explicit Artist(const Drawing& drawing) : drawing_(drawing), origins_(drawing.plan.origins) {}

  std::string run() && {
    say("digraph plan {{\n  label={}; labelloc=t; newrank=true; compound=true; ranksep=0.25\n"
        "  fontname=Helvetica; fontsize=13\n"
        "  node [shape=box, style=\"filled,rounded\", fillcolor=white, color=\"#64748b\", "
        "fontname=Helvetica, fontsize=10, margin=\"0.1,0.05\", height=0]\n"
        "  edge [color=\"#94a3b8\", arrowsize=0.7, fontname=Helvetica, fontsize=10]\n",
        quoted({drawing_.title}));
    boxes_.resize(origins_.size());
    draw_launches(0, origins_.size());
    const ir::Graph& graph = drawing_.graph;
    for (std::size_t i = 0; i < graph.outputs().size(); ++i) {
      NodeId id = graph.outputs()[i];
      while (!writers_.contains({top(), id}) && graph[id].op == Op::Reshape) {
        id = graph[id].operands[0];
      }
      if (const auto from = writer_box(top(), id)) {
        edges_[{*from, end_box("out", drawing_.output_names, graph.outputs(), i)}];
      }
    }
    for (const auto& [ends, edge] : edges_) draw_edge(ends.first, ends.second, edge);
    if (origins_.size() <= kMostStackedLaunches) {
      say("{}}}\n", fmt::join(order_, ""));
    } else {
      say("  nslimit=1; nslimit1=1; mclimit=0.1; splines=line\n}}\n");
    }
    return std::move(text_);
  }

 private:
  /// It is cut if it has values.
  struct Edge {
    std::set<std::string> values;
    std::set<std::string_view> reasons;
  };

  template <class... Args>
  void say(fmt::format_string<Args...> format, Args&&... arguments) {
    fmt::format_to(std::back_inserter(text_), format, std::forward<Args>(arguments)...);
  }

  /// The function's own graph, as the origins hold it.
  [[nodiscard]] const ir::Graph* top() const {
    return origins_.empty() ? &drawing_.graph : origins_[0].graph.get();
  }

  [[nodiscard]] std::string name_of(const ir::Graph& graph, NodeId id) const {
    if (&graph == top()) return drawing_.printer.name(id);
    const ir::Node node = graph[id];
    return node.op == Op::Constant ? format_bits(node.dtype, static_cast<Bits>(node.attributes[0]))
                                   : fmt::format("r{}", ir::index(id));
  }

  void draw_launches(std::size_t first, std::size_t end) {
    for (std::size_t launch = first; launch < end; ++launch) {
      const ir::Launch& kind = drawing_.plan.launches[launch];
      const auto* repeat = std::get_if<ir::Repeat>(&kind);
      const bool is_library = std::holds_alternative<ir::GemmLaunch>(kind);
      say("  subgraph cluster_{} {{\n    label=\"\"; style=\"filled,rounded\"; color=\"#93a8c4\"; "
          "fillcolor=\"{}\"\n",
          launch,
          repeat != nullptr ? "#f3f4f6"
          : is_library      ? "#e9f7ec"
                            : "#e8f0fb");
      // Edges go round a node, and through a cluster's label.
      say("    caption{} [label={}, shape=plain, style=\"\", fontname=\"Helvetica-Bold\"]\n",
          launch, quoted(drawing_.captions[launch], "\\l"));
      draw_boxes(launch);
      if (repeat != nullptr) draw_launches(launch + 1, launch + 1 + repeat->launches);
      say("  }}\n");
      connect(launch);
      // Launches go down the page in their order.
      if (launch > 0) {
        for (const auto& [id, box] : boxes_[launch - 1]) {
          order_.insert(fmt::format("  {} -> caption{} [style=invis, weight=0]\n", box, launch));
        }
      }
      if (repeat == nullptr || repeat->launches == 0) continue;
      say("  {0} -> caption{1} [style=dotted, label=\" each round\", lhead=cluster_{1}]\n",
          any_box(launch), launch + 1);
      launch += repeat->launches;
    }
  }

  /// A loop's results are drawn as the loop.
  static NodeId drawn_as(const ir::Graph& graph, NodeId id) {
    return graph[id].op == Op::Result ? graph[id].operands[0] : id;
  }

  void draw_boxes(std::size_t launch) {
    const ir::Origin& origin = origins_[launch];
    const ir::Graph& graph = *origin.graph;
    std::set<NodeId> shown;
    for (const NodeId id : origin.results) shown.insert(drawn_as(graph, id));
    for (const NodeId id : origin.nodes) {
      if (ir::has_own_line(graph[id].op)) shown.insert(drawn_as(graph, id));
    }
    const bool by_line = shown.size() > kMostBoxes;
    std::map<std::size_t, ir::NodeVector> groups;
    for (const NodeId id : shown) {
      groups[by_line ? graph.location(id).line : ir::index(id)].push_back(id);
    }
    for (const auto& [number, ids] : groups) {
      const std::string box = fmt::format("n{}_{}", launch, number);
      for (const NodeId id : ids) boxes_[launch].emplace(id, box);
      say("    {} [label={}]\n", box,
          quoted(by_line ? line_label(graph, ids) : node_label(origin, ids[0]), "\\l"));
      say("    caption{} -> {} [style=invis, weight={}]\n", launch, box,
          number == groups.begin()->first ? 1 : 0);
    }
  }

  [[nodiscard]] Lines node_label(const ir::Origin& origin, NodeId id) const {
    const ir::Graph& graph = *origin.graph;
    const ir::Node node = graph[id];
    if (node.op == Op::Loop && !holds(origin.nodes, id)) {
      return {"the start of " + name_of(graph, id)};
    }
    std::string type = node.op == Op::Loop
                           ? fmt::format("{} nodes", graph.subgraph(node.attributes[0]).size())
                           : ir::format_type(node.dtype, node.shape);
    if (const std::uint32_t line = graph.location(id).line) type += fmt::format(", line {}", line);
    const bool is_source = node.op == Op::Input || node.op == Op::Constant;
    return {is_source ? "copy of " + name_of(graph, id)
                      : fmt::format("{} = {}", name_of(graph, id), ir::info(node.op).name),
            type};
  }

  [[nodiscard]] Lines line_label(const ir::Graph& graph, ir::Nodes ids) const {
    std::map<Op, std::size_t> counts;
    for (const NodeId id : ids) ++counts[graph[id].op];
    const std::uint32_t line = graph.location(ids[0]).line;
    Lines lines{
        line == 0 ? "no line" : fmt::format("{}: {}", line, shortened(drawing_.source.line(line))),
        ""};
    for (auto each = counts.rbegin(); each != counts.rend(); ++each) {
      if (!lines.back().empty()) lines.back() += ", ";
      if (lines.back().size() > kLineWidth - 12) lines.emplace_back();
      if (each->second > 1) lines.back() += fmt::format("{} ", each->second);
      lines.back() += ir::info(each->first).name;
    }
    return lines;
  }

  [[nodiscard]] std::string any_box(std::size_t launch) const {
    const auto& boxes = boxes_[launch];
    return boxes.empty() ? fmt::format("caption{}", launch) : boxes.begin()->second;
  }

  [[nodiscard]] std::optional<std::string> box_in(std::size_t launch, NodeId id) const {
    const auto found = boxes_[launch].find(drawn_as(*origins_[launch].graph, id));
    return found == boxes_[launch].end() ? std::nullopt : std::optional(found->second);
  }

  std::string end_box(std::string_view side, std::span<const std::string> names, ir::Nodes ids,
                      std::size_t which) {
    const std::string root = root_of(names[which]);
    const auto [entry, is_new] = ends_.try_emplace(fmt::format("{} {}", side, root),
                                                   fmt::format("{}{}", side, ends_.size()));
    if (!is_new) return entry->second;
    if (side == "in" && !origins_.empty()) {
      order_.insert(fmt::format("  {} -> caption0 [style=invis, weight=0]\n", entry->second));
    }
    const auto count = std::ranges::count_if(
        names, [&](const std::string& name) { return root_of(name) == root; });
    const ir::Node node = drawing_.graph[ids[which]];
    const Lines label = count == 1 ? Lines{names[which], ir::format_type(node.dtype, node.shape)}
                                   : Lines{root, fmt::format("{} arrays", count)};
    ends_text_ += fmt::format("  {{ rank={}; {} [label={}, style=filled, fillcolor=\"{}\"] }}\n",
                              side == "in" ? "source" : "sink", entry->second, quoted(label),
                              side == "in" ? "#fef7dc" : "#fde7d3");
    return entry->second;
  }

  /// Where a value in memory comes from. Nothing for what a round is given.
  std::optional<std::string> writer_box(const ir::Graph* graph, NodeId id) {
    if (const auto writer = writers_.find({graph, id}); writer != writers_.end()) {
      return box_in(writer->second, id);
    }
    const ir::Node node = (*graph)[id];
    if (node.op != Op::Input || graph != top()) return std::nullopt;
    return end_box("in", drawing_.input_names, graph->inputs(),
                   static_cast<std::size_t>(node.attributes[0]));
  }

  void connect_read(const ir::Origin& origin, NodeId read, const std::string& to) {
    const ir::Graph* graph = origin.graph.get();
    const std::optional<std::string> from = writer_box(graph, read);
    if (!from) return;
    Edge& edge = edges_[{*from, to}];
    if (!writers_.contains({graph, read})) return;
    edge.values.insert(name_of(*graph, read));
    const auto cut = std::ranges::lower_bound(origin.cuts, read, {}, &ir::Cut::node);
    if (cut != origin.cuts.end() && cut->node == read) edge.reasons.insert(cut->reason);
  }

  void connect(std::size_t launch) {
    const ir::Origin& origin = origins_[launch];
    const ir::Graph& graph = *origin.graph;
    std::set<NodeId> unused(origin.reads.begin(), origin.reads.end());
    for (const ir::Cut& cut : origin.cuts) {
      if (graph[cut.node].op == Op::Result) unused.insert(cut.node);
    }
    for (const auto& [id, box] : boxes_[launch]) {
      // It finishes or copies what an earlier launch began.
      const bool is_read = holds(origin.reads, id) && graph[id].op != Op::Loop;
      if (is_read || (!holds(origin.nodes, id) && graph[id].op != Op::Loop)) continue;
      for (NodeId operand : graph[id].operands) {
        while (!holds(origin.reads, operand) && !box_in(launch, operand) &&
               ir::is_view(graph[operand].op)) {
          operand = graph[operand].operands[0];
        }
        const std::optional<std::string> own = box_in(launch, operand);
        if (holds(origin.reads, operand) && !holds(origin.nodes, operand)) {
          unused.erase(operand);
          connect_read(origin, operand, box);
        } else if (own && *own != box) {
          edges_[{*own, box}];
        }
      }
    }
    for (const NodeId read : unused) {
      connect_read(origin, read, box_in(launch, read).value_or(any_box(launch)));
    }
    for (const NodeId result : origin.results) writers_[{&graph, result}] = launch;
  }

  void draw_edge(const std::string& from, const std::string& to, const Edge& edge) {
    constexpr std::size_t kMostValues = 3;
    text_ += std::exchange(ends_text_, {});
    if (edge.values.empty()) return say("  {} -> {}\n", from, to);
    Lines label{edge.values.size() > kMostValues
                    ? fmt::format("{} arrays:", edge.values.size())
                    : fmt::format("{}:", fmt::join(edge.values, ", "))};
    for (const std::string_view reason : edge.reasons) append_wrapped(label, reason);
    if (edge.reasons.empty()) append_wrapped(label, "an earlier launch writes it");
    for (std::string& line : label) line = fmt::format(" {}", line);
    say("  {} -> {} [label={}, color=\"#c2410c\", fontcolor=\"#9a3412\", penwidth=1.6]\n", from, to,
        quoted(label, "\\l"));
  }

  const Drawing& drawing_;
  const std::vector<ir::Origin>& origins_;
  std::vector<std::map<NodeId, std::string>> boxes_;  ///< For each launch.
  /// The latest launch that has written a value, of those drawn so far.
  std::map<std::pair<const ir::Graph*, NodeId>, std::size_t> writers_;
  std::map<std::string, std::string> ends_;  ///< The boxes of inputs and outputs.
  std::string ends_text_;                    ///< Which must stand outside every cluster.
  std::map<std::pair<std::string, std::string>, Edge> edges_;
  std::set<std::string> order_;
  std::string text_;
};

}  // namespace

std::string to_dot(const Drawing& drawing) { return Artist(drawing).run(); }

}  // namespace hotfuse::command
