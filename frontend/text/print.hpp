// A simplified graph as a .fuse program, one line a node. Promotion and broadcasting are already
// spelled out in a graph, so the API function of each op's name builds exactly that op again. The
// ops that have no such function are in the record `graph`.
#pragma once

#include <span>
#include <string>
#include <unordered_set>
#include <vector>

#include "hotfuse/array.hpp"
#include "ir/graph.hpp"

namespace hotfuse::text {

struct PrintOptions {
  /// Made into valid, distinct names. Those left out are x0, x1, ... and y0, y1, ...
  std::span<const std::string> input_names;
  std::span<const std::string> output_names;
  /// The values of the last inputs, which are then written out and not declared.
  std::span<const Array> captured;
  /// Whether a comment gives each node's type and source line.
  bool annotate = false;
};

class GraphPrinter {
 public:
  /// The graph has no markers.
  GraphPrinter(const ir::Graph& graph, const PrintOptions& options);

  [[nodiscard]] std::string program() const;
  /// How the program refers to a node.
  [[nodiscard]] std::string name(ir::NodeId id) const;

 private:
  /// For the body of the loop `id`.
  GraphPrinter(const GraphPrinter& outer, ir::NodeId id);

  std::string claim(std::string name);
  [[nodiscard]] std::string definition(ir::NodeId id) const;
  [[nodiscard]] std::string names(ir::Nodes ids) const;
  [[nodiscard]] std::string loop_call(ir::NodeId id) const;
  [[nodiscard]] std::string loop_body(ir::NodeId id) const;
  [[nodiscard]] std::string statements() const;

  const ir::Graph& graph_;
  PrintOptions options_;
  std::string prefix_ = "t";  ///< Of the names of nodes.
  std::string indent_;
  std::unordered_set<std::string> taken_;
  std::vector<std::string> input_names_;
  std::vector<std::string> output_names_;
};

}  // namespace hotfuse::text
