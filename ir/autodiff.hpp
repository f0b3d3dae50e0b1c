// Derivatives, appended to the graph that holds the function. They are ordinary nodes, so they can
// be differentiated again.
//
// `variables` are Watch or Input nodes. Only floats carry derivatives.
#pragma once

#include "ir/graph.hpp"

namespace hotfuse::ir {

/// Forward mode: the tangent of each of `results`, or zeros where it does not depend on
/// `variables`.
NodeVector jvp(Graph& graph, Nodes variables, Nodes tangents, Nodes results);

/// Reverse mode: the cotangent of each of `variables`, or zeros where no result depends on it.
NodeVector vjp(Graph& graph, Nodes variables, Nodes results, Nodes cotangents);

}  // namespace hotfuse::ir
