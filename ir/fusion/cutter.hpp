// Cuts one graph into pieces: the function's own, or the body of one of its loops.
//
// Roots are visited from the last to the first, so that a piece which finds that it needs some
// earlier node in memory after all can ask for it, and that node's turn is still to come.
#pragma once

#include <map>

#include "ir/fusion/domain.hpp"
#include "ir/fusion/inliner.hpp"
#include "ir/fusion/placement.hpp"

namespace hotfuse::ir {

class Loop;

struct Cutting {
  std::vector<Piece> pieces;  ///< In order.
  std::vector<BufferId> outputs;
};

class Cutter {
 public:
  /// Adds buffers to `all`, and no pieces. The graph is inside `depth` loops.
  Cutter(Pieces& all, const Graph& graph, std::vector<Leaf> inputs, const Machine& machine,
         std::uint32_t depth = 0);

  /// An output that is an input is left where it is, unless it is among the first `copied`.
  Cutting run(std::size_t copied) &&;

 private:
  /// A node to compute at each point, and the domain's axes that index it; all of them if empty.
  struct Operand {
    NodeId node;
    std::vector<std::size_t> axes;
  };

  BufferId add_buffer(NodeId id, Reason why);
  /// The dense buffer that holds a node. Asking for it is what gives the node its pieces.
  BufferId store(NodeId id, Reason why);
  void stop_inlining(NodeId id, Reason why);
  std::optional<Leaf> find_leaf(NodeId id, bool computed_here);
  /// A node as strides over memory, which is its own if it is no view of other memory.
  Leaf require_leaf(NodeId id, Reason why);
  Leaves leaves(std::optional<NodeId> root);

  /// A piece of `root` that computes `operands` over `domain`, which it may split.
  Piece build(NodeId root, BufferId target, Domain& domain, std::span<const Operand> operands,
              bool accumulates);
  /// A piece that writes `value` to the given ranges of `root`'s buffer, or to all of it.
  Piece write(NodeId root, BufferId target, NodeId value, Ints ranges = {});
  void reduce_into(Piece& piece, Linear write) const;
  Piece build_product(NodeId id, BufferId target);

  // Each adds a node's pieces, the last first.
  void cut(NodeId id, BufferId target);
  void cut_concat(NodeId id, BufferId target);
  void cut_update(NodeId id, BufferId target, Piece patch);
  Piece build_scatter(NodeId id, BufferId target);
  void cut_reduction(NodeId id, BufferId target);
  void cut_product(NodeId id, BufferId target);

  // In cut_loop.cpp.
  void cut_loop(NodeId id);
  std::vector<Piece> loop_in_kernel(NodeId id, const Loop& loop);
  std::vector<Piece> loop_of_launches(NodeId id, const Loop& loop);
  BufferId start_carry(NodeId id, NodeId value, std::optional<BufferId> buffer,
                       std::vector<Piece>& pieces);
  std::vector<BufferId> cut_inside(const Graph& graph, std::vector<Leaf> inputs,
                                   std::uint32_t depth, std::vector<Piece>& pieces);

  Pieces& all_;
  const Graph& graph_;
  std::vector<Leaf> inputs_;
  const Machine& machine_;
  std::uint32_t depth_;
  std::vector<Placement> placements_;
  std::vector<std::optional<BufferId>> stored_;
  std::vector<bool> is_repacked_;  ///< For each input: whether it is read from its dense copy.
  std::map<NodeId, std::map<std::size_t, BufferId>> results_;  ///< Those wanted of each Loop.
  std::vector<Piece> pieces_;
};

}  // namespace hotfuse::ir
