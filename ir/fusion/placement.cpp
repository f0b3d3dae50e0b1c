// A forward pass finds what is cheap to compute again. A backward pass then hands each node the
// ways in which it is used: a node used in one way only is inlined there, however many users it
// has. Roots made here often end in one kernel again, when pieces are grouped.
#include "ir/fusion/placement.hpp"

#include <algorithm>

#include "ir/loop.hpp"

namespace hotfuse::ir {
namespace {

struct Facts {
  bool stored = false;   ///< It is in memory whatever is decided, or is a view of what is.
  bool repeats = false;  ///< Each user may compute it again.
  bool follows_reduction = false;
  bool is_costly = false;  ///< For a 0-d node: whether a math function is in its expression.
  int cost = 0;            ///< Of its expression as a tree, down to what is stored; capped.
  int results = 0;         ///< How many computed arrays that tree ends in; capped.
};

/// How a node is used. One way is by one root, through one chain of views.
struct Use {
  int ways = 0;  ///< Exact up to 1, and from there on an upper bound; capped.
  NodeId owner{};
  std::uint32_t path = 0;  ///< Names the nearest view on the chain, and so the chain.
  bool broadcast = false;
  Reason needs_memory;  ///< Why its user cannot compute it, though it can see through views.
  int views = 0;        ///< The longest run of views above it.

  void join(const Use& other) {
    if (ways == 0) {
      *this = other;
      return;
    }
    if (other.ways > 1 || owner != other.owner || path != other.path) {
      ways = std::min(ways + other.ways, budget::kFewUsers + 1);
    }
    broadcast |= other.broadcast;
    if (needs_memory.empty()) needs_memory = other.needs_memory;
    views = std::max(views, other.views);
  }
};

constexpr int kLongestRunOfViews = 16;

class Placer {
 public:
  Placer(const Graph& graph, bool fuses)
      : graph_(graph),
        fuses_(fuses),
        placements_(graph.size()),
        facts_(graph.size()),
        uses_(graph.size()),
        spent_(graph.size()) {}

  std::vector<Placement> run() && {
    for (const NodeId output : graph_.outputs()) {
      const NodeId id = stored_output(graph_, output);
      if (graph_[id].op != Op::Input && graph_[id].size() > 0) {
        placements_[index(id)].root = reason::kOutput;
      }
    }
    for (std::size_t i = 0; i < graph_.size(); ++i) learn(static_cast<NodeId>(i));
    for (std::size_t i = graph_.size(); i-- > 0;) decide(static_cast<NodeId>(i));
    return std::move(placements_);
  }

 private:
  void make_root(NodeId id, Reason why) {
    Placement& placement = placements_[index(id)];
    if (placement.root.empty()) placement.root = why;
    placement.inlined = false;
  }

  [[nodiscard]] bool is_assembled(const Node& node) const {
    if (node.op == Op::Concat) return node.operands.size() > budget::kInlineConcatParts;
    if (node.op != Op::Update) return node.op == Op::Scatter;
    for (std::size_t axis = 0; axis < node.shape.size(); ++axis) {
      if (range_of(node.attributes, axis).step != 1) return true;
    }
    // A small patch on a large array: in place, nothing but the patch is written.
    const NodeId base = node.operands[0];
    return is_large(node.size()) && graph_[node.operands[1]].size() * 4 <= node.size() &&
           facts_[index(base)].stored && !is_view(graph_[base].op);
  }

  void learn(NodeId id) {
    const Node node = graph_[id];
    const OpClass op_class = info(node.op).op_class;
    Facts& facts = facts_[index(id)];
    Placement& placement = placements_[index(id)];
    placement.assembled = is_assembled(node);
    has_heavy_nodes_ |= node.op == Op::Matmul || node.op == Op::Loop;
    if (node.op == Op::Input) {
      placement.inlined = false;
    } else if (op_class == OpClass::Reduction || op_class == OpClass::Contraction) {
      make_root(id, reason::kTiles);
    } else if (node.op == Op::Loop || node.op == Op::Result) {
      make_root(id, reason::kLoopOperand);
    } else if (placement.assembled) {
      make_root(id, reason::kAssembled);
    } else {
      facts = derive(node);
      const bool is_scalar = node.shape.empty();
      if (is_scalar && !facts.repeats) make_root(id, reason::kBudget);
      if (!is_scalar && !placement.root.empty() && !is_view(node.op)) placement.inlined = false;
    }
    if (!placement.inlined) {
      facts = {.stored = true,
               .follows_reduction = op_class == OpClass::Reduction,
               .results = node.op == Op::Input ? 0 : 1};
    }
  }

  [[nodiscard]] Facts derive(const Node& node) const {
    if (node.operands.empty()) return {.repeats = true};
    if (is_view(node.op)) {
      Facts facts = facts_[index(node.operands[0])];
      facts.repeats = true;
      return facts;
    }
    // 0-d arithmetic is done once a tile, so each op counts as one and adds nothing to an element.
    const bool is_scalar = node.shape.empty();
    Facts facts{.cost = is_scalar ? 1 : std::max(info(node.op).cost, 1)};
    facts.is_costly = is_scalar && !info(node.op).exact;
    int streams = 0;
    bool from_memory = is_elementwise(node.op);
    for (const NodeId id : node.operands) {
      const Node operand = graph_[id];
      const Facts& known = facts_[index(id)];
      const bool spread = operand.op == Op::Broadcast;
      if (spread && graph_[operand.operands[0]].shape.empty()) continue;
      facts.cost = std::min(facts.cost + known.cost, budget::kProgramCost);
      facts.results = std::min(facts.results + known.results, budget::kProgramCost);
      facts.is_costly |= is_scalar && known.is_costly;
      facts.follows_reduction |= known.follows_reduction && !spread;
      streams += spread ? 0 : 1;
      from_memory &= spread || known.stored;
    }
    facts.repeats = is_scalar ? facts.cost <= budget::kRecomputedScalarOps || has_few_ops(node)
                              : from_memory && streams <= 1 &&
                                    info(node.op).cost <= budget::kRecomputedSharedCost;
    return facts;
  }

  /// Whether 0-d arithmetic is within its budget when a shared value counts once, as in a hash.
  [[nodiscard]] bool has_few_ops(const Node& node) const {
    NodeVector ops;
    for (std::size_t next = 0; next <= ops.size(); ++next) {
      if (std::ssize(ops) >= budget::kRecomputedScalarOps) return false;
      for (const NodeId id : next == 0 ? node.operands : graph_[ops[next - 1]].operands) {
        if (facts_[index(id)].cost == 0 || std::ranges::count(ops, id) > 0) continue;
        if (!graph_[id].shape.empty()) return false;
        ops.push_back(id);
      }
    }
    return true;
  }

  /// Why a node that is used as `use` says cannot be inlined there.
  [[nodiscard]] Reason objection(NodeId id, const Use& use) const {
    const Node node = graph_[id];
    const Facts& facts = facts_[index(id)];
    if (is_view(node.op)) return use.views >= kLongestRunOfViews ? reason::kBudget : Reason{};
    // Beside products and loops there is an earlier launch or stage in which to do it once.
    if (facts.is_costly && has_heavy_nodes_ && use.ways > 1) return reason::kShared;
    if (node.shape.empty() && facts.results > budget::kRereadResults &&
        use.ways > budget::kFewUsers) {
      return reason::kShared;
    }
    if (node.shape.empty() || node.operands.empty()) return {};
    if (!fuses_) return reason::kOff;
    if (!use.needs_memory.empty()) return use.needs_memory;
    if (use.broadcast &&
        (facts.follows_reduction || facts.cost > budget::kRecomputedBroadcastCost)) {
      return reason::kBroadcast;
    }
    if (use.ways > 1) return facts.repeats ? Reason{} : reason::kShared;
    return spent_[index(use.owner)] >= budget::kPieceCost ? reason::kBudget : Reason{};
  }

  [[nodiscard]] Reason needs_memory(const Node& user, std::size_t operand) const {
    if (user.op == Op::Matmul) return reason::kProductOperand;
    if (user.op == Op::Gather && operand == 0) return reason::kIndexed;
    if (user.op != Op::Loop) return {};
    const bool is_carry = operand > 0 && operand <= Loop(graph_, user).form.carries;
    return is_carry ? Reason{} : reason::kLoopOperand;
  }

  void decide(NodeId id) {
    const Node node = graph_[id];
    const Placement& placement = placements_[index(id)];
    Use use = uses_[index(id)];
    if (use.ways > 0 && placement.inlined) {
      if (const Reason why = objection(id, use); !why.empty()) make_root(id, why);
    }
    if (!placement.inlined) use = {};
    if (!placement.root.empty()) use.join({.ways = 1, .owner = id});
    if (use.ways == 0) return;

    use.views = is_view(node.op) ? use.views + 1 : 0;
    use.broadcast = node.op == Op::Broadcast || (use.broadcast && is_view(node.op));
    int& spent = spent_[index(use.owner)];
    if (!node.shape.empty()) spent += std::max(info(node.op).cost, 1);
    for (std::size_t i = 0; i < node.operands.size(); ++i) {
      const NodeId operand = node.operands[i];
      if (!is_view(node.op)) use.needs_memory = needs_memory(node, i);
      if (info(node.op).op_class == OpClass::Indexing) {
        use.broadcast = i == 1 && graph_[operand].shape.size() < node.shape.size();
      }
      if (!is_elementwise(node.op)) use.path = ++paths_;
      if (!node.shape.empty() && facts_[index(operand)].stored && !is_view(node.op)) {
        spent += budget::kLoadCost;
      }
      uses_[index(operand)].join(use);
    }
    if (placement.assembled || node.op == Op::Loop) assemble(node);
  }

  /// Each part of an assembled array, and each carry of a Loop, is a loop of its own, with a budget
  /// of its own.
  void assemble(const Node& node) {
    for (const NodeId part : node.operands) uses_[index(part)].owner = part;
    // A patch may read its base. If it is finished first, the base can still be overwritten.
    const NodeId patch = node.operands.back();
    if (node.op == Op::Update && facts_[index(node.operands[0])].stored &&
        facts_[index(patch)].cost > 0 && !is_view(graph_[patch].op)) {
      make_root(patch, reason::kAssembled);
    }
  }

  const Graph& graph_;
  bool fuses_;
  bool has_heavy_nodes_ = false;
  std::vector<Placement> placements_;
  std::vector<Facts> facts_;
  std::vector<Use> uses_;
  std::vector<int> spent_;  ///< For each root, the cost of what it has taken in.
  std::uint32_t paths_ = 0;
};

}  // namespace

std::vector<Placement> place(const Graph& graph, bool fuses) { return Placer(graph, fuses).run(); }

NodeId stored_output(const Graph& graph, NodeId output) {
  const Node node = graph[output];
  return node.op == Op::Reshape && graph[node.operands[0]].op != Op::Input ? node.operands[0]
                                                                           : output;
}

}  // namespace hotfuse::ir
