#include "ir/loops/draft.hpp"

#include <algorithm>
#include <memory_resource>
#include <unordered_map>

#include "ir/batching.hpp"
#include "ir/copy.hpp"

namespace hotfuse::ir {
namespace {

/// Some of the nodes that a draft spans: from the first that a round is given, to the graph's last.
class DraftNodes {
 public:
  explicit DraftNodes(const LoopDraft& draft) : first_(draft.first_node()) {
    for (const LoopDraft::Stack& stack : draft.stacks) first_ = std::min(first_, index(stack.row));
    flags_.resize(draft.graph->size() - first_);
  }

  void insert(NodeId id) { flags_.at(index(id) - first_) = true; }
  [[nodiscard]] bool contains(NodeId id) const {
    return index(id) >= first_ && index(id) - first_ < flags_.size() && flags_[index(id) - first_];
  }

 private:
  std::size_t first_;
  Flags flags_;
};

/// The closing of one draft.
class Closing {
 public:
  Closing(const LoopDraft& draft, Hoisting hoisting) : draft_(draft), graph_(*draft.graph) {
    given_.insert(draft.round);
    for (const auto& [whole, row] : draft.stacks) {
      given_.insert(row);
      wholes_.emplace(row, whole);
    }
    for (const LoopDraft::Carry& carry : draft.carries) {
      given_.insert(carry.current);
      const bool is_condition = draft.form.is_conditional && &carry == draft.carries.data();
      if (!is_condition && (carry.next == carry.current || carry.next == carry.first)) {
        unchanged_.emplace(carry.current, carry.first);
      } else {
        carries_.push_back(carry);
        outputs_.push_back(carry.next);
      }
    }
    find_varying(hoisting);
    for (const NodeId row : draft.rows) {
      if (varying_.contains(row) && !wholes_.contains(row) &&
          row_places_.emplace(row, outputs_.size()).second) {
        outputs_.push_back(row);
      }
    }
  }

  NodeVector run() {
    const NodeVector results = outputs_.empty() ? NodeVector() : add();
    NodeVector all;
    std::size_t next = 0;
    for (const LoopDraft::Carry& carry : draft_.carries) {
      all.push_back(unchanged_.contains(carry.current) ? carry.first : results[next++]);
    }
    for (const NodeId row : draft_.rows) {
      if (wholes_.contains(row)) {
        all.push_back(wholes_.at(row));
      } else if (varying_.contains(row)) {
        all.push_back(results[row_places_.at(row)]);
      } else {
        all.push_back(repeated({graph_, row}, draft_.form.length).id());
      }
    }
    return all;
  }

 private:
  /// Finds the nodes that cannot be computed before the loop.
  void find_varying(Hoisting hoisting) {
    NodeVector roots = outputs_;
    roots.insert(roots.end(), draft_.rows.begin(), draft_.rows.end());
    const auto is_new = [&](NodeId id) { return index(id) >= draft_.first_node(); };
    varying_ = given_;
    for (const NodeId id : post_order(roots, [&](NodeId id) {
           return is_new(id) && !given_.contains(id) ? graph_[id].operands : Nodes();
         })) {
      const Node node = graph_[id];
      if (!is_new(id) || node.operands.empty()) continue;
      // A Watch stays, so that a custom rule is never parted from what it stands for.
      const bool stays = node.op == Op::Watch ||
                         (node.op == Op::Loop && hoisting != Hoisting::All) ||
                         (hoisting == Hoisting::Nothing && !is_view(node.op));
      if (stays || std::ranges::any_of(
                       node.operands, [&](NodeId operand) { return varying_.contains(operand); })) {
        varying_.insert(id);
      }
    }
  }

  [[nodiscard]] bool is_copied(NodeId id) const {
    const Node node = graph_[id];
    return !given_.contains(id) && (varying_.contains(id) || is_view(node.op) ||
                                    node.op == Op::Constant || node.op == Op::Iota);
  }

  /// What the outputs use. The order depends on that of the varying nodes alone, so that equal
  /// bodies come out the same wherever they were drafted.
  [[nodiscard]] NodeVector used_nodes() const {
    const auto next = [&](NodeId id) { return is_copied(id) ? graph_[id].operands : Nodes(); };
    NodeVector roots = post_order(outputs_, next);
    std::erase_if(roots, [&](NodeId id) { return !varying_.contains(id); });
    std::ranges::sort(roots);
    roots.insert(roots.end(), outputs_.begin(), outputs_.end());
    return post_order(roots, next);
  }

  NodeVector add() {
    const NodeVector used = used_nodes();
    auto body = std::make_shared<Graph>();
    std::pmr::monotonic_buffer_resource memory;
    std::pmr::unordered_map<NodeId, NodeId> copies(&memory);
    NodeVector operands;
    const auto add_input = [&](NodeId id, NodeId operand) {
      copies.emplace(id, body->add_input(graph_[id].dtype, graph_[id].shape));
      operands.push_back(operand);
    };
    Loop::Form form = draft_.form;
    add_input(draft_.round, draft_.trips);
    for (const LoopDraft::Carry& carry : carries_) add_input(carry.current, carry.first);
    form.carries = carries_.size();
    for (const NodeId id : used) {
      if (wholes_.contains(id)) add_input(id, wholes_.at(id));
    }
    form.stacks = operands.size() - 1 - form.carries;
    for (const NodeId id : used) {
      if (is_copied(id) || copies.contains(id)) continue;
      add_input(id, unchanged_.contains(id) ? unchanged_.at(id) : id);
    }
    for (const NodeId id : used) {
      if (!is_copied(id)) continue;
      copies.emplace(id, copy_node(graph_, id, look_up(copies, graph_[id].operands), *body));
    }
    for (const NodeId id : outputs_) body->add_output(copies.at(id));
    return add_loop(graph_, form, std::move(body), operands);
  }

  const LoopDraft& draft_;
  Graph& graph_;
  DraftNodes given_{draft_};  ///< What a round is given.
  DraftNodes varying_{draft_};
  std::unordered_map<NodeId, NodeId> wholes_;
  std::unordered_map<NodeId, NodeId> unchanged_;
  std::unordered_map<NodeId, std::size_t> row_places_;
  std::vector<LoopDraft::Carry> carries_;  ///< Those that change.
  NodeVector outputs_;
};

}  // namespace

LoopDraft::LoopDraft(Graph& graph, const Loop::Form& form, NodeId trips)
    : graph(&graph), form(form), trips(trips), round(graph.add_parameter(DType::Int64, {})) {}

NodeId LoopDraft::add_carry(NodeId first) {
  const NodeId current = graph->add_parameter((*graph)[first].dtype, (*graph)[first].shape);
  carries.push_back({first, current, current});
  return current;
}

NodeId LoopDraft::add_stack(NodeId whole) {
  const Node node = (*graph)[whole];
  stacks.push_back({whole, graph->add_parameter(node.dtype, node.shape.subspan(1))});
  return stacks.back().row;
}

bool LoopDraft::is_certain() const {
  return !form.is_conditional && known_trips(*graph, trips).value_or(-1) >= form.length;
}

NodeVector LoopDraft::close(Hoisting hoisting) const { return Closing(*this, hoisting).run(); }

NodeVector LoopDraft::close() const {
  return close(is_certain() && form.length > 0 ? Hoisting::All : Hoisting::Nothing);
}

}  // namespace hotfuse::ir
