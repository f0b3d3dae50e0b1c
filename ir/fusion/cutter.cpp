#include "ir/fusion/cutter.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "ir/fusion/library_products.hpp"
#include "ir/fusion/reductions.hpp"
#include "ir/typing.hpp"
#include "support/error.hpp"

namespace hotfuse::ir {
namespace {

/// Operand `which` of a product as a library reads it, if it can.
std::optional<GemmLaunch::Operand> as_library_operand(const Piece& piece, const ProductShape& shape,
                                                      std::size_t which) {
  const Instruction& value = piece.body[piece.body.results[which]];
  if (value.op != Op::Input) return std::nullopt;
  return library_operand(piece.reads[value.immediate], shape, which);
}

std::size_t input_number(const Node& input) {
  return static_cast<std::size_t>(input.attributes[0]);
}

}  // namespace

Cutter::Cutter(Pieces& all, const Graph& graph, std::vector<Leaf> inputs, const Machine& machine,
               std::uint32_t depth)
    : all_(all),
      graph_(graph),
      inputs_(std::move(inputs)),
      machine_(machine),
      depth_(depth),
      placements_(place(graph, machine.fuses)),
      stored_(graph.size()),
      is_repacked_(inputs_.size()) {}

Cutting Cutter::run(std::size_t copied) && {
  std::vector<BufferId> outputs;
  for (const NodeId output : graph_.outputs()) {
    const NodeId id = stored_output(graph_, output);
    const Leaf* input = graph_[id].op == Op::Input ? &inputs_[input_number(graph_[id])] : nullptr;
    const bool is_passed_on =
        input != nullptr && input->kind == Port::Kind::Load && outputs.size() >= copied;
    outputs.push_back(is_passed_on ? input->buffer : store(id, reason::kOutput));
  }
  for (std::size_t i = graph_.size(); i-- > 0;) {
    const auto id = static_cast<NodeId>(i);
    if (const auto target = stored_[i]; target && graph_[id].size() > 0) cut(id, *target);
    if (graph_[id].op == Op::Loop && results_.contains(id)) cut_loop(id);
  }
  std::ranges::reverse(pieces_);
  return {std::move(pieces_), std::move(outputs)};
}

BufferId Cutter::add_buffer(NodeId id, Reason why) {
  return all_.add({id, graph_[id].dtype, graph_[id].size(), why, {}, depth_, depth_ > 0});
}

BufferId Cutter::store(NodeId id, Reason why) {
  std::optional<BufferId>& buffer = stored_[index(id)];
  if (!buffer) buffer = add_buffer(id, why);
  return *buffer;
}

void Cutter::stop_inlining(NodeId id, Reason why) {
  placements_[index(id)].inlined = false;
  if (graph_[id].op == Op::Input) is_repacked_[input_number(graph_[id])] = true;
  store(id, why);
}

std::optional<Leaf> Cutter::find_leaf(NodeId id, bool computed_here) {
  const Node node = graph_[id];
  if (node.op == Op::Input && (computed_here || !is_repacked_[input_number(node)])) {
    return inputs_[input_number(node)];
  }
  const Placement& placement = placements_[index(id)];
  if (computed_here || placement.inlined) return std::nullopt;
  return Leaf{.buffer = store(id, placement.root)};
}

Leaf Cutter::require_leaf(NodeId id, Reason why) {
  if (std::optional<Leaf> leaf = find_leaf(id, false)) return std::move(*leaf);
  const Node node = graph_[id];
  if (is_view(node.op)) {
    const Domain domain(node.shape);
    const auto outcome = inline_nodes(graph_, std::array{Start{id, domain.position()}},
                                      domain.extents(), leaves({}));
    const auto* view = std::get_if<Inlined>(&outcome);
    if (view != nullptr && view->reads.size() == 1 && view->body[view->values[0]].op == Op::Input &&
        view->reads[0].is_load() && view->reads[0].guards.empty()) {
      const Linear& at = view->reads[0].at;
      Leaf leaf{.buffer = view->reads[0].buffer, .base = at.base, .rounds = at.rounds};
      auto stride = at.strides.begin();
      for (const std::int64_t extent : node.shape)
        leaf.strides.push_back(extent == 1 ? 0 : *stride++);
      return leaf;
    }
  }
  return {.buffer = store(id, why)};
}

Leaves Cutter::leaves(std::optional<NodeId> root) {
  return {[this, root](NodeId id) { return find_leaf(id, id == root); },
          [this](NodeId id) { return require_leaf(id, reason::kIndexed); }};
}

Piece Cutter::build(NodeId root, BufferId target, Domain& domain, std::span<const Operand> operands,
                    bool accumulates) {
  const Leaves ends = leaves(root);
  while (true) {
    std::vector<Start> starts;
    for (const Operand& operand : operands) {
      starts.push_back({operand.node, domain.position(operand.axes)});
    }
    auto outcome = inline_nodes(graph_, starts, domain.extents(), ends);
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
    if (graph_[root].op != Op::Loop && graph_[root].op != Op::Input) inlined.nodes.push_back(root);
    return {.node = root,
            .computed = std::move(inlined.nodes),
            .extents = domain.extents(),
            .reduced = std::vector(loops, false),
            .parallel = std::vector(loops, true),
            .reads = std::move(inlined.reads),
            .body = inlined.body.finish(inlined.values),
            .target = target,
            .cost = inlined.cost + 1,
            .depth = depth_};
  }
}

Piece Cutter::write(NodeId root, BufferId target, NodeId value, Ints ranges) {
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

void Cutter::cut(NodeId id, BufferId target) {
  const Node node = graph_[id];
  if (node.op == Op::Result) {
    results_[node.operands[0]][static_cast<std::size_t>(node.attributes[0])] = target;
  } else if (node.op == Op::Scatter) {
    cut_update(id, target, build_scatter(id, target));
  } else if (placements_[index(id)].assembled) {
    node.op == Op::Concat
        ? cut_concat(id, target)
        : cut_update(id, target, write(id, target, node.operands[1], node.attributes));
  } else if (node.op == Op::Matmul) {
    cut_product(id, target);
  } else if (info(node.op).op_class == OpClass::Reduction) {
    cut_reduction(id, target);
  } else {
    // A reshape is written along its operand's axes, which always works.
    pieces_.push_back(write(id, target, node.op == Op::Reshape ? node.operands[0] : id));
  }
}

void Cutter::cut_concat(NodeId id, BufferId target) {
  const Node node = graph_[id];
  const auto axis = static_cast<std::size_t>(node.attributes[0]);
  std::int64_t end = node.shape[axis];
  for (std::size_t i = node.operands.size(); i-- > 0;) {
    const std::int64_t count = graph_[node.operands[i]].shape[axis];
    end -= count;
    const IntVector ranges = slice_attributes(node.shape, axis, {end, 1, count});
    pieces_.push_back(write(id, target, node.operands[i], ranges));
  }
}

void Cutter::cut_update(NodeId id, BufferId target, Piece patch) {
  Piece base = write(id, target, graph_[id].operands[0]);
  // A base that waits for all that the patch needs is the likelier to be overwritten in place.
  if (std::ranges::any_of(base.reads, &Read::is_load)) {
    for (const Read& read : patch.reads) {
      if (read.is_load()) base.after.push_back(read.buffer);
    }
  }
  patch.after.push_back(target);
  pieces_.push_back(std::move(patch));
  pieces_.push_back(std::move(base));
}

Piece Cutter::build_scatter(NodeId id, BufferId target) {
  const Node node = graph_[id];
  std::vector<std::size_t> index_axes(graph_[node.operands[1]].shape.size());
  std::iota(index_axes.begin(), index_axes.end(), 0);
  Domain domain(graph_[node.operands[2]].shape);
  Piece piece = build(
      id, target, domain,
      std::array{Operand{node.operands[2], {}}, Operand{node.operands[1], index_axes}}, false);
  piece.role = Piece::Role::Part;
  piece.kind = Sink::Kind::Scatter;
  IntVector strides = dense_strides(node.shape);
  const std::int64_t row_stride = std::exchange(strides[index_axes.back()], 0);
  reduce_into(piece, domain.offset(strides));
  piece.write.row_stride = row_stride;
  piece.write.row_count = node.shape[index_axes.back()];
  piece.combiner = node.attributes[0] == kScatterSet ? Op::Select : Op::Add;
  return piece;
}

void Cutter::cut_reduction(NodeId id, BufferId target) {
  const Node node = graph_[id];
  Domain domain(graph_[node.operands[0]].shape);
  Piece piece = build(id, target, domain, std::array{Operand{node.operands[0], {}}}, true);
  piece.kind = Sink::Kind::Reduce;
  piece.combiner = combiner(node.op);
  IntVector strides = dense_strides(node.shape);
  for (const std::int64_t axis : node.attributes) strides[static_cast<std::size_t>(axis)] = 0;
  reduce_into(piece, domain.offset(strides));
  follow_memory_order(piece);
  pieces_.push_back(std::move(piece));
}

void Cutter::reduce_into(Piece& piece, Linear write) const {
  piece.write = std::move(write);
  for (std::size_t loop = 0; loop < piece.extents.size(); ++loop) {
    piece.reduced[loop] = piece.write.strides[loop] == 0;
    piece.parallel[loop] = !piece.reduced[loop];
  }
}

/// Over the loops (batch..., m, n, k). An operand that would split one of those is stored.
Piece Cutter::build_product(NodeId id, BufferId target) {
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

void Cutter::cut_product(NodeId id, BufferId target) {
  const Node node = graph_[id];
  const ProductShape shape = product_shape(graph_, node);
  Piece piece = build_product(id, target);
  if (machine_.has_blas && suits_library(node.dtype, shape)) {
    for (std::size_t which = 0; which < 2; ++which) {
      if (as_library_operand(piece, shape, which)) continue;
      stop_inlining(node.operands[which], reason::kProductOperand);
      piece = build_product(id, target);
    }
    const auto a = as_library_operand(piece, shape, 0);
    const auto b = as_library_operand(piece, shape, 1);
    if (!a || !b) fail_internal("a library can read a dense operand");
    piece.gemm = {
        node.dtype, {shape.batch.begin(), shape.batch.end()}, shape.m, shape.n, shape.k, *a, *b,
        {}};
  }
  pieces_.push_back(std::move(piece));
}

}  // namespace hotfuse::ir
