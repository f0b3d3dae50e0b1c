// Roots are visited from the last to the first, so that a piece which finds that it needs some
// earlier node in memory after all can ask for it, and that node's turn is still to come.
#include "ir/fusion/piece.hpp"

#include <algorithm>

#include "ir/fusion/inliner.hpp"
#include "ir/fusion/placement.hpp"
#include "ir/fusion/reductions.hpp"
#include "ir/typing.hpp"
#include "support/error.hpp"

namespace hotfuse::ir {
namespace {

/// A loop nest over the axes of a shape. Each of those is cut into as many loops as reshapes need.
class Domain {
 public:
  explicit Domain(Ints shape) : shape_(shape.begin(), shape.end()) {
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == 1) continue;
      extents_.push_back(shape[axis]);
      owners_.push_back(axis);
    }
  }

  [[nodiscard]] const IntVector& extents() const { return extents_; }

  void split(Split split) {
    const auto at = static_cast<std::ptrdiff_t>(split.axis) + 1;
    extents_[split.axis] /= split.inner;
    extents_.insert(extents_.begin() + at, split.inner);
    owners_.insert(owners_.begin() + at, owners_[split.axis]);
  }

  /// The current point, along all the axes or along those listed.
  [[nodiscard]] Position position(std::span<const std::size_t> axes = {}) const {
    Position whole{shape_, std::vector(shape_.size(), Linear{0, IntVector(extents_.size())})};
    IntVector inside(shape_.size(), 1);
    for (std::size_t loop = extents_.size(); loop-- > 0;) {
      whole.indices[owners_[loop]].strides[loop] = inside[owners_[loop]];
      inside[owners_[loop]] *= extents_[loop];
    }
    if (axes.empty()) return whole;
    Position some;
    for (const std::size_t axis : axes) {
      some.shape.push_back(shape_[axis]);
      some.indices.push_back(whole.indices[axis]);
    }
    return some;
  }

  [[nodiscard]] Linear offset(Ints strides) const {
    return offset_of(position(), strides, extents_.size());
  }

 private:
  IntVector shape_;
  IntVector extents_;
  std::vector<std::size_t> owners_;
};

/// A node to compute at each point, and the domain's axes that index it; all of them if empty.
struct Operand {
  NodeId node;
  std::vector<std::size_t> axes;
};

/// Operand `which` of a product as a library reads it, if it can.
std::optional<GemmLaunch::Operand> as_library_operand(const Piece& piece, const ProductShape& shape,
                                                      std::size_t which) {
  const Instruction& value = piece.body[piece.body.results[which]];
  if (value.op != Op::Input) return std::nullopt;
  return library_operand(piece.reads[value.immediate], shape, which);
}

/// Whether a product's own stage does better with a copy of its right operand. The lanes lie along
/// n, and every row of the left operand reads all of the right one again.
bool wants_packing(const Piece& piece, const ProductShape& shape) {
  const Instruction& value = piece.body[piece.body.results[1]];
  const Instruction& loaded = value.op == Op::Cast ? piece.body[value.operands[0]] : value;
  if (shape.n == 1 || is_small(shape.m) || loaded.op != Op::Input) return false;
  const std::int64_t stride = Ints(piece.reads[loaded.immediate].at.strides).last(2)[0];
  return stride != 0 && stride != 1;
}

class Cutter {
 public:
  Cutter(const Graph& graph, std::span<const InputLayout> layouts, const Machine& machine)
      : graph_(graph),
        layouts_(layouts),
        machine_(machine),
        placements_(place(graph)),
        stored_(graph.size()) {}

  Pieces run() && {
    for (const NodeId input : graph_.inputs()) add_buffer(input, {});
    for (const NodeId output : graph_.outputs()) {
      const NodeId id = stored_output(graph_, output);
      const Node node = graph_[id];
      const auto input = node.op == Op::Input ? static_cast<std::size_t>(node.attributes[0]) : 0;
      const bool is_passed_on = node.op == Op::Input && !layouts_[input].by_value;
      result_.outputs.push_back(is_passed_on ? static_cast<BufferId>(input)
                                             : store(id, reason::kOutput));
    }
    for (std::size_t i = graph_.size(); i-- > 0;) {
      const auto id = static_cast<NodeId>(i);
      if (const auto target = stored_[i]; target && graph_[id].size() > 0) cut(id, *target);
    }
    std::ranges::reverse(result_.pieces);
    return std::move(result_);
  }

 private:
  BufferId add_buffer(NodeId id, Reason why) {
    result_.buffers.push_back({id, graph_[id].dtype, graph_[id].size(), why, {}});
    return static_cast<BufferId>(result_.buffers.size() - 1);
  }

  /// The dense buffer that holds a node. Asking for it is what gives the node its pieces.
  BufferId store(NodeId id, Reason why) {
    std::optional<BufferId>& buffer = stored_[index(id)];
    if (!buffer) buffer = add_buffer(id, why);
    return *buffer;
  }

  void stop_inlining(NodeId id, Reason why) {
    placements_[index(id)].inlined = false;
    store(id, why);
  }

  std::optional<Leaf> find_leaf(NodeId id, bool computed_here) {
    const Node node = graph_[id];
    if (node.op == Op::Input) {
      const auto input = static_cast<std::size_t>(node.attributes[0]);
      const InputLayout& layout = layouts_[input];
      if (computed_here || layout.by_value || !stored_[index(id)]) {
        return Leaf{static_cast<BufferId>(input), layout.strides, layout.by_value};
      }
    }
    const Placement& placement = placements_[index(id)];
    if (computed_here || placement.inlined) return std::nullopt;
    return Leaf{store(id, placement.root), {}};
  }

  /// A piece of `root` that computes `operands` over `domain`, which it may split.
  Piece build(NodeId root, BufferId target, Domain& domain, std::span<const Operand> operands,
              bool accumulates) {
    const FindLeaf leaves = [&](NodeId id) { return find_leaf(id, id == root); };
    while (true) {
      std::vector<Start> starts;
      for (const Operand& operand : operands) {
        starts.push_back({operand.node, domain.position(operand.axes)});
      }
      auto outcome = inline_nodes(graph_, starts, domain.extents(), leaves);
      if (const Split* split = std::get_if<Split>(&outcome)) {
        domain.split(*split);
        continue;
      }
      if (const Unstridable* refusal = std::get_if<Unstridable>(&outcome)) {
        stop_inlining(refusal->reshape, reason::kReshape);
        continue;
      }
      auto& inlined = std::get<Inlined>(outcome);
      if (accumulates && is_half(graph_[root].dtype)) {
        for (ValueId& value : inlined.values) {
          value = inlined.body.apply(Op::Cast, {value}, DType::Float32);
        }
      }
      const std::size_t loops = domain.extents().size();
      return {.node = root,
              .extents = domain.extents(),
              .reduced = std::vector(loops, false),
              .parallel = std::vector(loops, true),
              .reads = std::move(inlined.reads),
              .body = inlined.body.finish(inlined.values),
              .target = target,
              .cost = inlined.cost + 1};
    }
  }

  /// A piece that writes `value` to the given ranges of `root`'s buffer, or to all of it.
  Piece write(NodeId root, BufferId target, NodeId value, Ints ranges = {}) {
    Domain domain(graph_[value].shape);
    Piece piece = build(root, target, domain, std::array{Operand{value, {}}}, false);
    IntVector strides = dense_strides(graph_[ranges.empty() ? value : root].shape);
    std::int64_t base = 0;
    for (std::size_t axis = 0; axis < ranges.size() / 3; ++axis) {
      base += range_of(ranges, axis).start * strides[axis];
      strides[axis] *= range_of(ranges, axis).step;
    }
    piece.write = domain.offset(strides);
    piece.write.base = base;
    if (placements_[index(root)].assembled) piece.role = Piece::Role::Part;
    return piece;
  }

  /// Adds a node's pieces, the last first.
  void cut(NodeId id, BufferId target) {
    const Node node = graph_[id];
    if (placements_[index(id)].assembled) {
      node.op == Op::Concat ? cut_concat(id, target) : cut_update(id, target);
    } else if (node.op == Op::Matmul) {
      cut_product(id, target);
    } else if (info(node.op).op_class == OpClass::Reduction) {
      cut_reduction(id, target);
    } else {
      // A reshape is written along its operand's axes, which always works.
      result_.pieces.push_back(write(id, target, node.op == Op::Reshape ? node.operands[0] : id));
    }
  }

  void cut_concat(NodeId id, BufferId target) {
    const Node node = graph_[id];
    const auto axis = static_cast<std::size_t>(node.attributes[0]);
    std::int64_t end = node.shape[axis];
    for (std::size_t i = node.operands.size(); i-- > 0;) {
      const std::int64_t count = graph_[node.operands[i]].shape[axis];
      end -= count;
      const IntVector ranges = slice_attributes(node.shape, axis, {end, 1, count});
      result_.pieces.push_back(write(id, target, node.operands[i], ranges));
    }
  }

  void cut_update(NodeId id, BufferId target) {
    const Node node = graph_[id];
    Piece patch = write(id, target, node.operands[1], node.attributes);
    Piece base = write(id, target, node.operands[0]);
    for (const Read& read : patch.reads) {
      if (read.is_load()) base.after.push_back(read.buffer);
    }
    patch.after.push_back(target);
    result_.pieces.push_back(std::move(patch));
    result_.pieces.push_back(std::move(base));
  }

  void cut_reduction(NodeId id, BufferId target) {
    const Node node = graph_[id];
    Domain domain(graph_[node.operands[0]].shape);
    Piece piece = build(id, target, domain, std::array{Operand{node.operands[0], {}}}, true);
    piece.kind = Sink::Kind::Reduce;
    IntVector strides = dense_strides(node.shape);
    for (const std::int64_t axis : node.attributes) strides[static_cast<std::size_t>(axis)] = 0;
    reduce_into(piece, domain.offset(strides));
    follow_memory_order(piece);
    add_reduction(std::move(piece));
  }

  void reduce_into(Piece& piece, Linear write) const {
    piece.combiner = combiner(graph_[piece.node].op);
    piece.write = std::move(write);
    for (std::size_t loop = 0; loop < piece.extents.size(); ++loop) {
      piece.reduced[loop] = piece.write.strides[loop] == 0;
    }
  }

  void add_reduction(Piece piece) {
    if (choose_parallel_axes(piece)) {
      const BufferId partials = add_buffer(piece.node, reason::kPartials);
      result_[partials].dtype = partial_dtype(piece);
      result_.pieces.push_back(finishing_piece(piece, partials, result_[partials].dtype));
      piece.role = Piece::Role::Partials;
      piece.target = partials;
    }
    result_.pieces.push_back(std::move(piece));
  }

  /// A product's piece, over the loops (batch..., m, n, k). An operand that would split one of
  /// those is stored.
  Piece build_product(NodeId id, BufferId target) {
    const Node node = graph_[id];
    const std::size_t m_axis = node.shape.size() - 2;
    IntVector extents(node.shape.begin(), node.shape.end());
    extents.push_back(graph_[node.operands[0]].shape.back());
    std::array<Operand, 2> operands{{{node.operands[0], {}}, {node.operands[1], {}}}};
    for (std::size_t axis = 0; axis < m_axis; ++axis) {
      for (Operand& operand : operands) operand.axes.push_back(axis);
    }
    operands[0].axes.insert(operands[0].axes.end(), {m_axis, m_axis + 2});
    operands[1].axes.insert(operands[1].axes.end(), {m_axis + 2, m_axis + 1});

    Domain whole(extents);
    Domain domain = whole;
    Piece piece = build(id, target, domain, operands, true);
    if (domain.extents() != whole.extents()) {
      for (const Operand& operand : operands) {
        domain = whole;
        build(id, target, domain, std::span(&operand, 1), true);
        if (domain.extents() != whole.extents()) stop_inlining(operand.node, reason::kReshape);
      }
      piece = build(id, target, whole, operands, true);
    }
    piece.kind = Sink::Kind::Contract;
    IntVector strides = dense_strides(node.shape);
    strides.push_back(0);
    reduce_into(piece, whole.offset(strides));
    return piece;
  }

  void cut_product(NodeId id, BufferId target) {
    const Node node = graph_[id];
    const ProductShape shape = product_shape(graph_, node);
    const bool for_library = machine_.has_blas && suits_library(node.dtype, shape);
    Piece piece = build_product(id, target);
    for (std::size_t which = 0; which < 2; ++which) {
      if (for_library ? !as_library_operand(piece, shape, which)
                      : which == 1 && wants_packing(piece, shape)) {
        stop_inlining(node.operands[which], reason::kProductOperand);
        piece = build_product(id, target);
      }
    }
    if (!for_library) {
      add_reduction(std::move(piece));
      return;
    }
    const auto a = as_library_operand(piece, shape, 0);
    const auto b = as_library_operand(piece, shape, 1);
    if (!a || !b) fail_internal("a library can read a dense operand");
    piece.gemm = {
        node.dtype, {shape.batch.begin(), shape.batch.end()}, shape.m, shape.n, shape.k, *a, *b,
        {}};
    result_.pieces.push_back(std::move(piece));
  }

  const Graph& graph_;
  std::span<const InputLayout> layouts_;
  const Machine& machine_;
  std::vector<Placement> placements_;
  std::vector<std::optional<BufferId>> stored_;
  Pieces result_;
};

/// Drops the pieces that nothing reads. An attempt that was given up may have asked for them.
void drop_unread(Pieces& all) {
  std::vector<bool> needed(all.buffers.size());
  for (const BufferId output : all.outputs) needed[index(output)] = true;
  for (std::size_t i = all.pieces.size(); i-- > 0;) {
    if (!needed[index(all.pieces[i].target)]) continue;
    for (const Read& read : all.pieces[i].reads) {
      if (read.is_load()) needed[index(read.buffer)] = true;
    }
  }
  std::erase_if(all.pieces, [&](const Piece& piece) { return !needed[index(piece.target)]; });
}

}  // namespace

Pieces cut_into_pieces(const Graph& graph, std::span<const InputLayout> inputs,
                       const Machine& machine) {
  Pieces all = Cutter(graph, inputs, machine).run();
  drop_unread(all);
  for (std::uint32_t i = 0; i < all.pieces.size(); ++i) {
    all[all.pieces[i].target].writers.push_back(i);
  }
  return all;
}

}  // namespace hotfuse::ir
