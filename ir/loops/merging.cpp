#include "ir/loops/merging.hpp"

#include <algorithm>
#include <unordered_map>

#include "ir/copy.hpp"
#include "ir/loop.hpp"

namespace hotfuse::ir {
namespace {

/// Loops that run as one. Its body's outputs are the carries, and then the rows of each member.
struct Group {
  Loop::Form form;
  std::shared_ptr<const Graph> body;
  NodeVector operands;
  NodeVector members;

  [[nodiscard]] Nodes carries() const { return Nodes(operands).subspan(1, form.carries); }
  [[nodiscard]] Nodes stacks() const {
    return Nodes(operands).subspan(1 + form.carries, form.stacks);
  }
  [[nodiscard]] Nodes constants() const {
    return Nodes(operands).subspan(1 + form.carries + form.stacks);
  }
};

/// Whether `a` and `b` start alike, and have something to share.
bool look_alike(const Group& a, const Group& b) {
  const std::size_t shared = std::min(a.form.carries, b.form.carries);
  return a.operands[0] == b.operands[0] && a.form.length == b.form.length &&
         a.form.is_reversed == b.form.is_reversed &&
         a.form.is_conditional == b.form.is_conditional &&
         std::ranges::equal(a.carries().first(shared), b.carries().first(shared)) &&
         (shared > 0 || (a.form.carries == b.form.carries &&
                         std::ranges::find_first_of(a.stacks(), b.stacks()) != a.stacks().end()));
}

/// Both as one, if the carries that they start alike stay alike.
std::optional<Group> unite(const Group& a, const Group& b) {
  const Group& longer = a.form.carries >= b.form.carries ? a : b;
  auto body = std::make_shared<Graph>();
  Group both{longer.form, body, {}, a.members};
  both.members.insert(both.members.end(), b.members.begin(), b.members.end());
  const auto add_input = [&](const Group& from, std::size_t i) {
    const Node input = (*from.body)[from.body->inputs()[i]];
    both.operands.push_back(from.operands[i]);
    return body->add_input(input.dtype, input.shape);
  };
  for (std::size_t i = 0; i <= longer.form.carries; ++i) add_input(longer, i);

  const std::array groups{&a, &b};
  std::array<NodeVector, 2> inputs;
  for (std::size_t side = 0; side < 2; ++side) {
    const Nodes leading = body->inputs().first(1 + groups.at(side)->form.carries);
    inputs.at(side).assign(leading.begin(), leading.end());
  }
  for (const auto part : {&Group::stacks, &Group::constants}) {
    std::unordered_map<NodeId, NodeId> known;
    for (std::size_t side = 0; side < 2; ++side) {
      const Group& group = *groups.at(side);
      for (const NodeId id : (group.*part)()) {
        if (!known.contains(id)) known.emplace(id, add_input(group, inputs.at(side).size()));
        inputs.at(side).push_back(known.at(id));
      }
    }
    if (part == &Group::stacks) both.form.stacks = known.size();
  }

  const std::array outputs{inline_graph(*a.body, inputs[0], *body),
                           inline_graph(*b.body, inputs[1], *body)};
  const std::size_t shared = std::min(a.form.carries, b.form.carries);
  if (!std::ranges::equal(Nodes(outputs[0]).first(shared), Nodes(outputs[1]).first(shared))) {
    return std::nullopt;
  }
  for (const NodeId id : Nodes(outputs.at(&longer == &a ? 0 : 1)).first(both.form.carries)) {
    body->add_output(id);
  }
  for (std::size_t side = 0; side < 2; ++side) {
    for (const NodeId id : Nodes(outputs.at(side)).subspan(groups.at(side)->form.carries)) {
      body->add_output(id);
    }
  }
  return both;
}

class Merging {
 public:
  explicit Merging(const Graph& graph) : graph_(graph) {
    for (std::size_t i = 0; i < graph.size(); ++i) {
      if (graph[static_cast<NodeId>(i)].op == Op::Loop) place(static_cast<NodeId>(i));
    }
  }

  Graph run() {
    Graph result;
    copy(result);
    return result;
  }

 private:
  void copy(Graph& result) const {
    LocationScope location(result);
    NodeVector copies(graph_.size());
    NodeVector all(graph_.inputs().begin(), graph_.inputs().end());
    for (std::size_t i = 0; i < graph_.size(); ++i) all.push_back(static_cast<NodeId>(i));
    for (const NodeId id : post_order(all, [&](NodeId id) { return needs(id); })) {
      const Node node = graph_[id];
      location.follow(graph_, id);
      if (node.op == Op::Input) {
        copies[index(id)] = result.add_input(node.dtype, node.shape);
      } else if (node.op == Op::Loop) {
        const Group& group = groups_[group_of_.at(id)];
        if (id == group.members[0]) add(group, copies, result);
      } else if (node.op != Op::Result) {
        copies[index(id)] = copy_node(graph_, id, look_up(copies, node.operands), result);
      }
    }
    for (const NodeId id : graph_.outputs()) result.add_output(copies[index(id)]);
  }

  /// The first member of a group needs the operands of all, and the others need the first.
  [[nodiscard]] Nodes needs(NodeId id) const {
    const auto found = group_of_.find(id);
    if (found == group_of_.end()) return graph_[id].operands;
    const Group& group = groups_[found->second];
    return id == group.members[0] ? Nodes(group.operands) : Nodes(group.members).first(1);
  }

  [[nodiscard]] bool depends_on(NodeId id, const Group& group) const {
    const NodeVector reached = post_order(std::array{id}, [&](NodeId at) { return needs(at); });
    return std::ranges::find(reached, group.members[0]) != reached.end();
  }

  void place(NodeId id) {
    const Node node = graph_[id];
    Group own{Loop(graph_, node).form,
              graph_.shared_subgraph(node.attributes[0]),
              {node.operands.begin(), node.operands.end()},
              {id}};
    for (std::size_t i = 0; i < groups_.size(); ++i) {
      if (!look_alike(groups_[i], own)) continue;
      std::optional<Group> both = unite(groups_[i], own);
      if (!both || depends_on(id, groups_[i])) continue;
      groups_[i] = *std::move(both);
      group_of_.emplace(id, i);
      return;
    }
    group_of_.emplace(id, groups_.size());
    groups_.push_back(std::move(own));
  }

  void add(const Group& group, NodeVector& copies, Graph& result) const {
    const NodeVector results =
        add_loop(result, group.form, std::make_shared<const Graph>(merge_loops(*group.body)),
                 look_up(copies, group.operands));
    std::size_t next_stack = group.form.carries;
    for (const NodeId member : group.members) {
      const Loop loop(graph_, graph_[member]);
      for (std::size_t i = 0; i < loop.result_count(); ++i) {
        copies[index(member) + 1 + i] = results[i < loop.form.carries ? i : next_stack++];
      }
    }
  }

  const Graph& graph_;
  std::vector<Group> groups_;
  std::unordered_map<NodeId, std::size_t> group_of_;
};

}  // namespace

Graph merge_loops(const Graph& graph) { return Merging(graph).run(); }

}  // namespace hotfuse::ir
