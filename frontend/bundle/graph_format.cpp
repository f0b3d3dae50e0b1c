#include "frontend/bundle/graph_format.hpp"

#include <algorithm>

#include "ir/loop.hpp"
#include "ir/verify.hpp"
#include "support/characters.hpp"
#include "support/error.hpp"

namespace hotfuse::bundle {
namespace {

using ir::Op;

/// Passes recurse into the bodies of loops.
constexpr std::size_t kMaxLoopDepth = 64;
constexpr std::size_t kLoopAttributes = 6;

void require(bool holds, std::string_view cause) {
  if (!holds) fail(ErrorKind::Value, "{}", cause);
}

class GraphPacker {
 public:
  /// Appends the graph after the bodies that it uses, and returns its number.
  std::int64_t add(const ir::Graph& graph) {
    cache::Packer out;
    out.count(graph.size());
    for (std::size_t i = 0; i < graph.size(); ++i) {
      const ir::Node node = graph[static_cast<ir::NodeId>(i)];
      out.count(kinds_.emplace(std::pair(node.op, node.dtype), kinds_.size()).first->second);
      out.count(node.operands.size());
      for (const ir::NodeId operand : node.operands) out.count(i - 1 - ir::index(operand));
      const ir::Ints given = node.op == Op::Input ? node.shape : node.attributes;
      ir::IntVector attributes(given.begin(), given.end());
      if (node.op == Op::Loop) attributes[0] = add(graph.subgraph(attributes[0]));
      out.numbers(attributes);
    }
    out.count(graph.outputs().size());
    for (const ir::NodeId output : graph.outputs()) out.count(ir::index(output));
    const auto [known, is_new] = numbers_.emplace(std::move(out.bytes), std::ssize(numbers_));
    if (is_new) graphs_ += known->first;
    return known->second;
  }

  void finish(cache::Packer& out) const {
    std::vector<std::pair<Op, DType>> kinds(kinds_.size());
    for (const auto& [kind, number] : kinds_) kinds[number] = kind;
    out.count(kinds.size());
    for (const auto& [op, dtype] : kinds) out.text(ir::info(op).name).text(name(dtype));
    out.count(numbers_.size()).bytes += graphs_;
  }

 private:
  std::map<std::pair<Op, DType>, std::size_t> kinds_;
  std::map<std::string, std::int64_t> numbers_;
  std::string graphs_;
};

Op unpack_op(cache::Unpacker& in) {
  const std::string_view wanted = in.text();
  for (int number = 0; number < ir::kOpCount; ++number) {
    const ir::OpInfo& row = ir::info(static_cast<Op>(number));
    const bool is_marker = row.op_class == ir::OpClass::Marker && row.op != Op::Result;
    if (row.name == wanted && !is_marker) return row.op;
  }
  fail(ErrorKind::Value, "the operation '{}' is not known to this release", printable(wanted));
}

class GraphUnpacker {
 public:
  explicit GraphUnpacker(cache::Unpacker& in) : in_(in), kinds_(in.count()) {
    for (auto& [op, dtype] : kinds_) {
      op = unpack_op(in);
      dtype = unpack_dtype(in);
    }
  }

  ir::Graph run() {
    const std::size_t count = in_.count();
    require(count > 0, "there is no graph");
    while (bodies_.size() + 1 < count) {
      auto graph = std::make_shared<const ir::Graph>(read_graph());
      bodies_.push_back({std::move(graph), weight_});
    }
    ir::Graph graph = read_graph();
    ir::verify(graph);
    return graph;
  }

 private:
  /// What a pass meets that goes into every loop.
  struct Weight {
    std::size_t depth = 0;
    std::size_t nodes = 0;
  };
  struct Body {
    std::shared_ptr<const ir::Graph> graph;
    Weight weight;
  };

  ir::Graph read_graph() {
    ir::Graph graph;
    const std::size_t count = in_.count();
    weight_ = {.nodes = count};
    for (std::size_t i = 0; i < count; ++i) {
      const auto [op, dtype] = kinds_[in_.index(kinds_.size())];
      ir::NodeVector operands(in_.count());
      for (ir::NodeId& operand : operands) {
        operand = static_cast<ir::NodeId>(i - 1 - in_.index(i));
        require((graph[operand].op == Op::Loop) == (op == Op::Result),
                "only a result reads a loop");
      }
      const ir::Graph::Scope keeps_equal_nodes_apart(graph);
      const ir::NodeId id = add(graph, op, dtype, operands, in_.numbers());
      require(ir::index(id) == i && graph[id].dtype == dtype, "a node is repeated or mistyped");
    }
    for (std::size_t outputs = in_.count(); outputs > 0; --outputs) {
      graph.add_output(static_cast<ir::NodeId>(in_.index(count)));
      require(graph[graph.outputs().back()].op != Op::Loop, "an output is a loop");
    }
    return graph;
  }

  /// Checks what the typing of a node takes on trust.
  ir::NodeId add(ir::Graph& graph, Op op, DType dtype, ir::Nodes operands,
                 ir::IntVector attributes) {
    const ir::OpInfo& row = ir::info(op);
    require(row.arity == ir::kVariadic ? !operands.empty() : std::ssize(operands) == row.arity,
            "a node has the wrong number of operands");
    const auto require_one_below = [&](std::size_t limit) {
      require(attributes.size() == 1 && static_cast<std::size_t>(attributes[0]) < limit,
              "a node's attribute is out of range");
    };
    if (op == Op::Input) return graph.add_input(dtype, attributes);
    if (op == Op::Constant) {
      const std::size_t width = dtype == DType::Bool ? 1 : 8 * itemsize(dtype);
      require(attributes.size() == 1 && static_cast<Bits>(attributes[0]) >> (width - 1) <= 1,
              "a constant does not fit its dtype");
      return graph.add_constant(dtype, static_cast<Bits>(attributes[0]));
    }
    if (op == Op::Scatter) require_one_below(ir::kScatterSet + 1);
    if (op == Op::Result) require_one_below(ir::Loop(graph, graph[operands[0]]).result_count());
    if (op == Op::Loop) attributes[0] = graph.add_subgraph(body_of(operands, attributes));
    require(attributes.empty() || !(ir::is_elementwise(op) || op == Op::Matmul || op == Op::Gather),
            "a node has attributes that its operation lacks");
    return graph.add(op, operands, attributes, dtype);
  }

  std::shared_ptr<const ir::Graph> body_of(ir::Nodes operands, ir::Ints attributes) {
    require(attributes.size() == kLoopAttributes && std::ranges::min(attributes) >= 0 &&
                attributes[0] < std::ssize(bodies_) && attributes[2] < std::ssize(operands) &&
                attributes[3] < std::ssize(operands) - attributes[2],
            "a loop's attributes do not fit it");
    const Body& body = bodies_[static_cast<std::size_t>(attributes[0])];
    const ir::Nodes inputs = body.graph->inputs();
    require(!inputs.empty() && (*body.graph)[inputs[0]].shape.empty(), "a loop has no round");
    weight_.depth = std::max(weight_.depth, body.weight.depth + 1);
    weight_.nodes += body.weight.nodes;
    require(weight_.depth <= kMaxLoopDepth && weight_.nodes <= ir::kMaxNodes,
            "its loops are too deep or too large");
    return body.graph;
  }

  cache::Unpacker& in_;
  std::vector<std::pair<Op, DType>> kinds_;
  std::vector<Body> bodies_;
  Weight weight_;  ///< Of the graph being read.
};

}  // namespace

void pack_graph(cache::Packer& out, const ir::Graph& simplified) {
  GraphPacker packer;
  packer.add(simplified);
  packer.finish(out);
}

ir::Graph unpack_graph(cache::Unpacker& in) {
  try {
    return GraphUnpacker(in).run();
  } catch (const Error& error) {
    // The verifier's words would blame the library.
    if (error.kind() == ErrorKind::Internal) fail(ErrorKind::Value, "the graph is not well formed");
    throw;
  }
}

DType unpack_dtype(cache::Unpacker& in) {
  const std::string_view wanted = in.text();
  if (const std::optional<DType> dtype = parse_dtype(wanted)) return *dtype;
  fail(ErrorKind::Value, "the dtype '{}' is not known to this release", printable(wanted));
}

void unpack_version(cache::Unpacker& in, std::int64_t newest) {
  const std::int64_t version = in.number();
  if (version >= 1 && version <= newest) return;
  fail(ErrorKind::Value, "it has the format version {}, and this release reads up to {}", version,
       newest);
}

}  // namespace hotfuse::bundle
