// The running values of a stage's reductions, for one step of its kept loops.
#pragma once

#include "codegen/scope.hpp"

namespace hotfuse::codegen {

class Accumulators {
 public:
  /// Declares them, in the scope of the innermost kept loop.
  Accumulators(const StageCode& code, const Tile& tile, const Scope& scope);

  /// Takes in the values at one point of the nest.
  void add(const Scope& point, std::uint32_t chain) const;

  /// Moves the sums of a block into their totals.
  void end_block() const;

  /// As `write`, for a CPU's jammed copies whose lanes are reduced. Their results become the lanes
  /// of one vector, of which those in `wanted` are written, or all.
  void write_together(const Scope& scope, std::optional<Value> wanted) const;

  /// Combines lanes and teams, and writes the results. On a GPU the whole block must get here;
  /// `is_active` is false in a team or a lane that is past the end of its axis.
  void write(const Scope& scope, std::optional<Value> is_active) const;

 private:
  struct Reduction {
    std::size_t sink = 0;
    std::size_t result = 0;
    ir::Op combiner = ir::Op::Add;
    Value identity{};
    std::vector<Variable> running;  ///< For each copy along the jammed axis, and each vector.
    std::vector<Variable> totals;   ///< Of the finished blocks, if it has blocks.
  };

  [[nodiscard]] Value join_parts(const Reduction& reduction, std::size_t result) const;
  [[nodiscard]] Value own_value(const Reduction& reduction, std::size_t result) const;
  /// On a GPU: whether this thread is the one, of those that share a result, that writes it.
  [[nodiscard]] Value is_first_peer() const;
  [[nodiscard]] Value join_threads(ir::Op combiner, Value value) const;
  [[nodiscard]] Value join_waves(ir::Op combiner, Value value, std::uint32_t bits) const;
  void store(const Scope& scope, const Reduction& reduction, std::span<Value> values) const;

  const Builder& b_;
  const StageCode& code_;
  const ir::Stage& stage_;
  const Tile& tile_;
  bool lanes_are_reduced_;
  std::size_t results_;  ///< Of each reduction.
  std::size_t parts_;    ///< Running values for each result: a step's vectors, or else the chains.
  /// The bits of a lane's or thread's index in which those that share a result differ.
  std::uint32_t shared_bits_ = 0;
  std::vector<Reduction> reductions_;
};

}  // namespace hotfuse::codegen
