// The one form of control flow. `scan`, `while_loop` and `cond` are all a Loop node:
//
//   operands:      trips, carries..., stacks..., constants...
//   body inputs:   round, carries..., a row of each stack..., constants...
//   body outputs:  carries..., rows...
//   results:       carries..., a stack of each output row...
//
// `trips` is an int64, and is taken to be within [0, length]. The body runs for round = 0, 1, ...
// trips - 1, or for those rounds from the last to the first. A stack has `length` rows along its
// first axis, and a round reads and writes the row with its number. The result's rows for rounds
// that did not run hold anything, so whoever makes the loop must not let them be seen.
//
// A body captures nothing: all that it uses is among its inputs. The Results of a loop come
// directly after it.
//
// Until it is simplified, a loop under a vmap keeps the body that it has for one lane, and is
// marked with `Lanes`. So a derivative never sees a lane in a round that it takes no part in.
//
// In a simplified graph, `trips` and the condition may each have one axis, of lanes. The loop then
// runs for the most trips of any lane, and until the condition holds in none. Every carry and every
// output row has the lanes as its first axis, no lane depends on another, and a round changes no
// carry of a lane that takes no part in it. So any set of lanes may be run as a loop of its own.
#pragma once

#include <limits>

#include "ir/typing.hpp"

namespace hotfuse::ir {

/// The length of a loop with no bound, which has no stacks.
constexpr std::int64_t kUnbounded = std::numeric_limits<std::int64_t>::max();

/// A Loop node, with names for its parts. Its attributes are its body, its form and its lanes.
class Loop {
 public:
  struct Form {
    std::int64_t length = 0;
    std::size_t carries = 0;
    std::size_t stacks = 0;  ///< Of the operands.
    bool is_reversed = false;
    /// Whether the first carry is a bool that ends the loop, before any round where it is false.
    bool is_conditional = false;

    bool operator==(const Form&) const = default;
  };

  Loop(const Graph& graph, const Node& node);

  [[nodiscard]] Nodes operands() const { return operands_; }
  [[nodiscard]] NodeId trips() const { return operands_[0]; }
  [[nodiscard]] Nodes carries() const { return operands_.subspan(1, form.carries); }
  [[nodiscard]] Nodes stacks() const { return operands_.subspan(1 + form.carries, form.stacks); }
  [[nodiscard]] Nodes constants() const {
    return operands_.subspan(1 + form.carries + form.stacks);
  }
  [[nodiscard]] std::size_t result_count() const { return body.outputs().size(); }
  [[nodiscard]] Typing result_type(std::size_t which) const;

  const Graph& body;
  Form form;
  std::optional<Lanes> lanes;

 private:
  friend NodeVector add_loop(Graph&, const Loop&, Nodes, const std::optional<Lanes>&);

  std::shared_ptr<const Graph> shared_body_;
  Nodes operands_;
};

/// The value of `trips`, if it is a constant.
std::optional<std::int64_t> known_trips(const Graph& graph, NodeId trips);

/// Adds a loop, and returns its results.
NodeVector add_loop(Graph& graph, const Loop::Form& form, std::shared_ptr<const Graph> body,
                    Nodes operands, const std::optional<Lanes>& lanes = {});

/// Adds a loop with the form and the body of `like`.
NodeVector add_loop(Graph& graph, const Loop& like, Nodes operands,
                    const std::optional<Lanes>& lanes);

}  // namespace hotfuse::ir
