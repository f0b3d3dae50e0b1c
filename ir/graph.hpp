// The graph IR: a flat list of immutable nodes, each after its operands, deduplicated as it is
// built. A pass is a loop over that list, so depth needs no stack.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <memory_resource>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "ir/op.hpp"
#include "ir/shape.hpp"
#include "support/hash.hpp"
#include "support/location.hpp"

namespace hotfuse::ir {

enum class NodeId : std::uint32_t {};
constexpr std::size_t index(NodeId id) { return static_cast<std::size_t>(id); }

using Nodes = std::span<const NodeId>;
using NodeVector = std::vector<NodeId>;
using Flags = std::vector<bool>;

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

/// The operands of a Custom node are its function's arguments, and then the values that it gave.
inline Nodes arguments_of(const Node& custom) {
  return custom.operands.first(static_cast<std::size_t>(custom.attributes[1]));
}
inline Nodes values_of(const Node& custom) {
  return custom.operands.subspan(arguments_of(custom).size());
}

/// Whether a node's location is where it is used. Constants and their broadcasts are shared by
/// every line that writes the same number.
constexpr bool has_own_line(Op op) {
  return op != Op::Input && op != Op::Constant && op != Op::Broadcast;
}

/// Marks a node that stands for `count` separate applications of itself. Each result, and each
/// operand that `is_laned`, has a further first axis, of lanes. The other operands serve all lanes.
struct Lanes {
  std::int64_t count = 0;
  Flags is_laned;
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
  /// The vmaps around the function, the outermost last. The callbacks know nothing of them.
  std::vector<Lanes> lanes;
};

class Graph {
 public:
  /// While one lives, a computation is never found among the nodes that came before it. So what is
  /// traced for a body that may not run is told from what runs in any case by its position alone.
  class Scope {
   public:
    explicit Scope(Graph& graph)
        : graph_(graph), outer_floor_(std::exchange(graph.floor_, graph.size())) {
      ++graph_.scope_depth_;
    }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() {
      graph_.floor_ = outer_floor_;
      --graph_.scope_depth_;
    }

   private:
    Graph& graph_;
    std::size_t outer_floor_;
  };

  NodeId add_input(DType dtype, Ints shape);
  NodeId add_constant(DType dtype, Bits bits);
  NodeId add_parameter(DType dtype, Ints shape);

  /// Types the node, and returns the equal one if there is one. Throws the user's error if the
  /// operands do not fit. `dtype` is for the ops that state theirs.
  NodeId add(Op op, Nodes operands, Ints attributes = {}, std::optional<DType> dtype = {});

  /// A node equal in value to `node` and distinct from every other, to differentiate by.
  NodeId add_watch(NodeId node);

  /// Nodes equal in value to `results`, whose derivative by `arguments` is given by `rule`.
  NodeVector add_custom(CustomRule rule, Nodes arguments, Nodes results);

  void add_output(NodeId node) { outputs_.push_back(node); }

  /// Makes `body` available to the nodes of this graph, which name it by the number returned.
  /// Equal bodies without custom rules get one number.
  std::int64_t add_subgraph(std::shared_ptr<const Graph> body);

  /// A copy, since a reference would not survive the next `add`.
  Node operator[](NodeId id) const { return nodes_[index(id)]; }
  [[nodiscard]] std::size_t size() const { return nodes_.size(); }
  [[nodiscard]] Nodes inputs() const { return inputs_; }
  [[nodiscard]] Nodes outputs() const { return outputs_; }
  [[nodiscard]] const CustomRule& rule(const Node& custom) const;
  [[nodiscard]] const Graph& subgraph(std::int64_t number) const;
  [[nodiscard]] std::shared_ptr<const Graph> shared_subgraph(std::int64_t number) const;
  /// Of all that the values of its outputs depend on.
  [[nodiscard]] Digest subgraph_digest(std::int64_t number) const;
  [[nodiscard]] std::size_t scope_depth() const { return scope_depth_; }

  /// New nodes get this location. Locations take no part in deduplication or in cache keys.
  void set_location(Location location) { location_ = location; }
  [[nodiscard]] Location location() const { return location_; }
  [[nodiscard]] Location location(NodeId id) const { return locations_[index(id)]; }
  /// While no location is set, this is asked for each new node's, and is given the label's site.
  void set_locator(Location (*locator)(Location site)) { locator_ = locator; }

  /// The function that a graph was traced from. Passes do not copy it.
  struct Label {
    std::string name;
    Location site;
  };
  Label label;

 private:
  struct Subgraph {
    std::shared_ptr<const Graph> graph;
    Digest digest;
  };

  [[nodiscard]] Digest digest() const;
  [[nodiscard]] bool has_rules() const;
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
  std::vector<Subgraph> subgraphs_;
  std::map<Digest, std::int64_t> subgraph_numbers_;
  std::size_t floor_ = 0;  ///< Where the innermost Scope began.
  std::size_t scope_depth_ = 0;
  Location location_;
  Location (*locator_)(Location site) = nullptr;
};

/// The `count` results of a Loop or a Custom node.
NodeVector results_of(Graph& graph, NodeId node, std::size_t count);

/// "float32(500, 2)", for messages.
std::string format_type(DType dtype, Ints shape);

}  // namespace hotfuse::ir
