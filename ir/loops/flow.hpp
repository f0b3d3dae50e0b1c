// What depends on what, through loops. Each answer is a fixed point over the carries.
#pragma once

#include "ir/loop.hpp"

namespace hotfuse::ir {

enum class Flow : std::uint8_t {
  Values,
  Derivatives,  ///< Only through floats, and ops that have a derivative.
  WholeLoops,   ///< As Values, but any result of a loop needs all of it.
};

/// Whether `flow` goes from the operands of `node` to it.
bool passes(const Node& node, Flow flow);

bool is_loop_result(const Graph& graph, const Node& node);

/// The node that a marker stands for, if `node` is one.
std::optional<NodeId> marked_value(const Graph& graph, const Node& node);

/// The results that depend on the flagged operands. A carry does if it may in any round.
Flags results_reached(const Loop& loop, Flags operands, Flow flow);

/// What some results of a loop depend on.
struct Needs {
  Flags results;  ///< Those, and the carries that they need.
  Flags operands;
};

Needs loop_needs(const Loop& loop, Flags results, Flow flow);

/// The nodes that the flagged outputs depend on. Values need no Custom node.
Flags nodes_needed(const Graph& graph, const Flags& outputs, Flow flow);

/// The flags of the Results of the loop `id`, among those of all nodes.
Flags result_flags(const Graph& graph, NodeId id, const Flags& nodes);

}  // namespace hotfuse::ir
