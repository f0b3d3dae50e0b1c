// How every loop is made. Its body is first built among the nodes of the graph that will hold the
// loop, on Parameters, where it can use any node and custom rules can add to it. Closing the draft
// copies the body out, and what it used from outside becomes the loop's constants.
#pragma once

#include "ir/loop.hpp"

namespace hotfuse::ir {

/// Which of the work that is the same in every round is done before the loop.
enum class Hoisting : std::uint8_t {
  Nothing,
  AllButLoops,  ///< For a loop that may not run: an inner one might never end.
  All,
};

class LoopDraft {
 public:
  struct Carry {
    NodeId first;
    NodeId current;
    NodeId next;
  };

  struct Stack {
    NodeId whole;
    NodeId row;
  };

  /// The body is what is added from now on, within a Graph::Scope. The counts in `form` are
  /// ignored.
  LoopDraft(Graph& graph, const Loop::Form& form, NodeId trips);

  /// Each returns a new Parameter: the carry as a round finds it, or the round's row.
  NodeId add_carry(NodeId first);
  NodeId add_stack(NodeId whole);

  /// Whether every round is known to run.
  [[nodiscard]] bool is_certain() const;
  [[nodiscard]] std::size_t first_node() const { return index(round); }

  /// Adds the loop, and returns the last value of each carry and then the stack of each of `rows`.
  /// What needs no loop is left out of it: carries that never change, and rows that are the same in
  /// every round or are stacked already. Views, of constants too, stay inside.
  [[nodiscard]] NodeVector close(Hoisting hoisting) const;

  /// Hoists only what would run in any case, so that no derivative sees work that was not asked
  /// for.
  [[nodiscard]] NodeVector close() const;

  Graph* graph;
  Loop::Form form;
  NodeId trips;
  NodeId round;
  std::vector<Carry> carries;
  std::vector<Stack>
      stacks;  ///< A `row` may be any node of the body, which the stack then replaces.
  NodeVector rows;
};

}  // namespace hotfuse::ir
