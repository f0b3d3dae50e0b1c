// The graph IR: a flat list of immutable nodes, each after its operands, deduplicated as it is
// built. A pass is a loop over that list, so depth needs no stack.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <memory_resource>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ir/op.hpp"
#include "ir/shape.hpp"

namespace hotfuse::ir {

enum class NodeId : std::uint32_t {};
constexpr std::size_t index(NodeId id) { return static_cast<std::size_t>(id); }

using Nodes = std::span<const NodeId>;
using NodeVector = std::vector<NodeId>;

constexpr std::size_t kMaxNodes = 10'000'000;

/// The spans stay valid as the graph grows. A node with several results has no type of its own:
/// Result nodes read it.
struct Node {
  Op op;
  DType dtype;
  Ints shape;
  Nodes operands;
  Ints attributes;

  [[nodiscard]] std::int64_t size() const { return element_count(shape); }
};

/// The user's line that made a node. Line 0 means unknown.
struct Location {
  std::uint32_t file = 0;  ///< Into `Graph::files()`.
  std::uint32_t line = 0;
};

/// A derivative that the user supplies, in one mode or the other. A callback appends to the graph
/// that holds the rule. It is called only when a derivative is taken, so it may use the function
/// that it belongs to. What it is given and what it returns have the types of the primal values.
struct CustomRule {
  std::string name;
  /// From the arguments and their tangents to the tangents of the results.
  std::function<NodeVector(Nodes arguments, Nodes tangents)> jvp;
  /// From the arguments and the results' cotangents to the arguments' cotangents.
  std::function<NodeVector(Nodes arguments, Nodes cotangents)> vjp;
};

class Graph {
 public:
  NodeId add_input(DType dtype, Ints shape);
  NodeId add_constant(DType dtype, Bits bits);

  /// Types the node, and returns the equal one if there is one. Throws the user's error if the
  /// operands do not fit. `dtype` is for the ops that state theirs.
  NodeId add(Op op, Nodes operands, Ints attributes = {}, std::optional<DType> dtype = {});

  /// A node equal in value to `node` and distinct from every other, to differentiate by.
  NodeId add_watch(NodeId node);

  /// Nodes equal in value to `results`, whose derivative by `arguments` is given by `rule`.
  NodeVector add_custom(CustomRule rule, Nodes arguments, Nodes results);

  void add_output(NodeId node) { outputs_.push_back(node); }

  /// Makes `body` available to the nodes of this graph, which name it by the number returned.
  std::int64_t add_subgraph(std::shared_ptr<const Graph> body);

  /// A copy, since a reference would not survive the next `add`.
  Node operator[](NodeId id) const { return nodes_[index(id)]; }
  [[nodiscard]] std::size_t size() const { return nodes_.size(); }
  [[nodiscard]] Nodes inputs() const { return inputs_; }
  [[nodiscard]] Nodes outputs() const { return outputs_; }
  [[nodiscard]] const CustomRule& rule(const Node& custom) const;
  [[nodiscard]] const Graph& subgraph(std::int64_t number) const;

  /// New nodes get this location. Locations take no part in deduplication or in cache keys.
  void set_location(Location location) { location_ = location; }
  [[nodiscard]] Location location() const { return location_; }
  [[nodiscard]] Location location(NodeId id) const { return locations_[index(id)]; }
  std::uint32_t add_file(std::string_view path);
  [[nodiscard]] const std::vector<std::string>& files() const { return files_; }

 private:
  NodeId intern(const Node& node);
  void grow_table();
  template <class T>
  std::span<const T> keep(std::span<const T> items);

  std::unique_ptr<std::pmr::monotonic_buffer_resource> pool_ =
      std::make_unique<std::pmr::monotonic_buffer_resource>();
  std::vector<Node> nodes_;
  std::vector<Location> locations_;
  /// Open addressing. An entry is a node's hash in the high half and its index plus one below.
  std::vector<std::uint64_t> table_;
  NodeVector inputs_;
  NodeVector outputs_;
  std::vector<std::unique_ptr<CustomRule>> rules_;
  std::vector<std::shared_ptr<const Graph>> subgraphs_;
  std::vector<std::string> files_;
  Location location_;
};

/// "float32(500, 2)", for messages.
std::string format_type(DType dtype, Ints shape);

}  // namespace hotfuse::ir
