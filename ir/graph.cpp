#include "ir/graph.hpp"

#include <algorithm>
#include <array>

#include "ir/typing.hpp"
#include "support/error.hpp"
#include "support/hash.hpp"

namespace hotfuse::ir {
namespace {

constexpr std::uint64_t kIndexMask = 0xffffffff;

/// The shape follows from the rest, so it takes no part.
std::uint64_t hash_of(const Node& node) {
  const std::uint64_t kind =
      (static_cast<std::uint64_t>(node.op) * kDTypeCount) + static_cast<std::uint64_t>(node.dtype);
  return hash_bytes(std::as_bytes(node.operands), hash_bytes(std::as_bytes(node.attributes), kind));
}

bool equal(const Node& a, const Node& b) {
  return a.op == b.op && a.dtype == b.dtype && std::ranges::equal(a.operands, b.operands) &&
         same(a.attributes, b.attributes);
}

bool computes(Op op) {
  const OpClass op_class = info(op).op_class;
  return op_class != OpClass::Source && op_class != OpClass::View && op != Op::Result;
}

}  // namespace

template <class T>
std::span<const T> Graph::keep(std::span<const T> items) {
  if (items.empty()) return {};
  T* copy = static_cast<T*>(pool_->allocate(items.size_bytes(), alignof(T)));
  std::uninitialized_copy(items.begin(), items.end(), copy);
  return {copy, items.size()};
}

void Graph::grow_table() {
  std::vector<std::uint64_t> grown(std::max<std::size_t>(64, table_.size() * 4));
  const std::size_t mask = grown.size() - 1;
  for (const std::uint64_t entry : table_) {
    if (entry == 0) continue;
    std::size_t slot = (entry >> 32) & mask;
    while (grown[slot] != 0) slot = (slot + 1) & mask;
    grown[slot] = entry;
  }
  table_ = std::move(grown);
}

NodeId Graph::intern(const Node& node) {
  if (2 * nodes_.size() >= table_.size()) grow_table();
  const std::uint64_t tag = hash_of(node) & ~kIndexMask;
  const std::size_t mask = table_.size() - 1;
  std::size_t slot = (tag >> 32) & mask;
  for (; table_[slot] != 0; slot = (slot + 1) & mask) {
    const std::uint64_t candidate = (table_[slot] & kIndexMask) - 1;
    if ((table_[slot] & ~kIndexMask) == tag && equal(nodes_[candidate], node)) {
      if (candidate >= floor_ || !computes(node.op)) return static_cast<NodeId>(candidate);
      break;  // The new node takes its place in the table.
    }
  }
  if (nodes_.size() >= kMaxNodes) {
    fail(ErrorKind::Limit, "{}: the graph is past the limit of {} nodes; split the function",
         info(node.op).name, kMaxNodes);
  }
  Ints shape = node.operands.empty() ? Ints{} : (*this)[node.operands[0]].shape;
  if (!same(shape, node.shape)) shape = keep(node.shape);
  const bool asks = locator_ != nullptr && !location_ && has_own_line(node.op);
  const Location location = asks ? locator_(label.site) : location_;
  nodes_.push_back({node.op, node.dtype, shape, keep(node.operands), keep(node.attributes)});
  locations_.push_back(location);
  table_[slot] = tag | nodes_.size();
  return static_cast<NodeId>(nodes_.size() - 1);
}

NodeId Graph::add_input(DType dtype, Ints shape) {
  check_shape("input", shape);
  const std::array<std::int64_t, 1> position{std::ssize(inputs_)};
  return inputs_.emplace_back(intern({Op::Input, dtype, shape, {}, position}));
}

NodeId Graph::add_constant(DType dtype, Bits bits) {
  const std::array value{static_cast<std::int64_t>(bits)};
  return intern({Op::Constant, dtype, {}, {}, value});
}

NodeId Graph::add_parameter(DType dtype, Ints shape) {
  IntVector attributes{std::ssize(nodes_)};
  attributes.insert(attributes.end(), shape.begin(), shape.end());
  return add(Op::Parameter, {}, attributes, dtype);
}

NodeId Graph::add(Op op, Nodes operands, Ints attributes, std::optional<DType> dtype) {
  const Typing type = infer_type(*this, op, operands, attributes, dtype);
  return intern({op, type.dtype, type.shape, operands, attributes});
}

NodeId Graph::add_watch(NodeId node) {
  return add(Op::Watch, std::array{node}, std::array<std::int64_t, 1>{std::ssize(nodes_)});
}

NodeVector Graph::add_custom(CustomRule rule, Nodes arguments, Nodes results) {
  if (results.empty()) return {};
  NodeVector operands(arguments.begin(), arguments.end());
  operands.insert(operands.end(), results.begin(), results.end());
  const NodeId custom = add(Op::Custom, operands,
                            std::array<std::int64_t, 2>{std::ssize(rules_), std::ssize(arguments)});
  rules_.push_back(std::make_unique<CustomRule>(std::move(rule)));
  return results_of(*this, custom, results.size());
}

Digest Graph::digest() const {
  IntVector words;
  const auto append = [&](const auto& items) {
    words.push_back(std::ssize(items));
    for (const auto item : items) words.push_back(static_cast<std::int64_t>(item));
  };
  append(outputs_);
  for (const Node& node : nodes_) {
    words.push_back((static_cast<int>(node.op) * kDTypeCount) + static_cast<int>(node.dtype));
    append(node.shape);
    append(node.operands);
    append(node.attributes);
    if (node.op != Op::Loop) continue;
    const Digest body = subgraph_digest(node.attributes[0]);
    append(std::array{body.high, body.low});
  }
  return hotfuse::digest({reinterpret_cast<const char*>(words.data()), words.size() * 8});
}

bool Graph::has_rules() const {
  return !rules_.empty() ||
         std::ranges::any_of(subgraphs_, [](const Subgraph& s) { return s.graph->has_rules(); });
}

std::int64_t Graph::add_subgraph(std::shared_ptr<const Graph> body) {
  const Digest key = body->digest();
  if (!body->has_rules()) {
    const auto [known, is_new] = subgraph_numbers_.emplace(key, std::ssize(subgraphs_));
    if (!is_new) return known->second;
  }
  subgraphs_.push_back({std::move(body), key});
  return std::ssize(subgraphs_) - 1;
}

const CustomRule& Graph::rule(const Node& custom) const {
  return *rules_.at(static_cast<std::size_t>(custom.attributes[0]));
}

const Graph& Graph::subgraph(std::int64_t number) const {
  return *subgraphs_.at(static_cast<std::size_t>(number)).graph;
}

std::shared_ptr<const Graph> Graph::shared_subgraph(std::int64_t number) const {
  return subgraphs_.at(static_cast<std::size_t>(number)).graph;
}

Digest Graph::subgraph_digest(std::int64_t number) const {
  return subgraphs_.at(static_cast<std::size_t>(number)).digest;
}

NodeVector results_of(Graph& graph, NodeId node, std::size_t count) {
  NodeVector results;
  for (std::int64_t i = 0; std::cmp_less(i, count); ++i) {
    results.push_back(graph.add(Op::Result, std::array{node}, std::array{i}));
  }
  return results;
}

std::string format_type(DType dtype, Ints shape) {
  return std::string(name(dtype)) + format_shape(shape);
}

}  // namespace hotfuse::ir
