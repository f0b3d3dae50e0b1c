// A finished trace whose nodes can be copied into later ones.
#pragma once

#include "frontend/tracer.hpp"

namespace hotfuse::frontend {

class Recording {
 public:
  /// Takes the graph and the captured arrays out of `trace`.
  explicit Recording(Trace& trace)
      : graph_(std::move(trace.graph)), sources_(std::move(trace.sources)) {}

  /// Adds to the current trace what `results` need, and returns their copies. `declared` stands for
  /// the declared inputs, and may be empty if none is needed.
  [[nodiscard]] ir::NodeVector replay(ir::Nodes declared, ir::Nodes results) const;

 private:
  ir::Graph graph_;
  std::vector<Array> sources_;
};

}  // namespace hotfuse::frontend
