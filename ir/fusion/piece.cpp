#include "ir/fusion/piece.hpp"

#include <algorithm>
#include <cstdlib>

#include "ir/fusion/cutter.hpp"

namespace hotfuse::ir {
namespace {

/// Drops the pieces that nothing reads. An attempt that was given up may have asked for them.
void drop_unread(const Pieces& all, std::vector<Piece>& pieces) {
  std::vector<bool> needed(all.buffers.size());
  for (const BufferId output : all.outputs) needed[index(output)] = true;
  std::vector<Piece> kept;
  for (std::size_t i = pieces.size(); i-- > 0;) {
    Piece& piece = pieces[i];
    // What outlives its round may be read by an earlier piece, in the next one.
    const bool outlives = all[piece.target].depth < piece.depth;
    if (!needed[index(piece.target)] && !outlives && !piece.steers() && !piece.nested) continue;
    for (const BufferId target : piece.targets()) needed[index(target)] = true;
    for (const Read& read : piece.reads) {
      if (read.is_load()) needed[index(read.buffer)] = true;
    }
    kept.push_back(std::move(piece));
  }
  std::ranges::reverse(kept);
  pieces = std::move(kept);
}

}  // namespace

bool Piece::multiplies_matrices() const {
  return kind == Sink::Kind::Contract && std::count(reduced.begin(), reduced.end(), false) > 1;
}

std::vector<BufferId> Piece::targets() const {
  std::vector written{target};
  for (std::size_t i = 0; nested && i < nested->carried; ++i) {
    written.push_back(nested->blocks[i].buffer);
  }
  return written;
}

void Piece::reorder(std::span<const std::size_t> order) {
  const auto permute = [order](auto& items) {
    const auto old = items;
    for (std::size_t i = 0; i < order.size(); ++i) items[i] = old[order[i]];
  };
  permute(extents);
  permute(reduced);
  permute(parallel);
  each_linear([&](Linear& linear) { permute(linear.strides); });
}

std::set<std::int64_t> input_widths(const Graph& graph) {
  std::set<std::int64_t> widths;
  for (const NodeId id : graph.inputs()) {
    const Ints shape = graph[id].shape;
    if (shape.size() > 1 && shape.back() > 1 && shape.back() <= kLongestFitted) {
      widths.insert(shape.back());
    }
  }
  return widths;
}

Pieces cut_into_pieces(const Graph& graph, std::span<const InputLayout> inputs,
                       const Machine& machine, std::size_t carried) {
  Pieces all{.widths = input_widths(graph)};
  std::vector<Leaf> leaves;
  for (const NodeId id : graph.inputs()) {
    const InputLayout& layout = inputs[leaves.size()];
    leaves.push_back({layout.by_value ? Port::Kind::Passed : Port::Kind::Load,
                      static_cast<BufferId>(leaves.size()), layout.strides});
    all.buffers.push_back({id, graph[id].dtype, graph[id].size()});
  }
  Cutting cutting = Cutter(all, graph, std::move(leaves), machine).run(carried);
  all.outputs = std::move(cutting.outputs);
  drop_unread(all, cutting.pieces);
  all.pieces.reserve(cutting.pieces.size());
  for (Piece& piece : cutting.pieces) append(all, std::move(piece));
  return all;
}

void append(Pieces& all, Piece piece) {
  for (const BufferId target : piece.targets()) {
    all[target].writers.push_back(static_cast<std::uint32_t>(all.pieces.size()));
  }
  all.pieces.push_back(std::move(piece));
}

Piece copying_piece(const Pieces& all, BufferId from, BufferId to, Ints shape) {
  const Domain domain(shape);
  const std::size_t loops = domain.extents().size();
  const Linear at = domain.offset(dense_strides(shape));
  return {
      .node = all[to].node,
      .extents = domain.extents(),
      .reduced = std::vector(loops, false),
      .parallel = std::vector(loops, true),
      .reads = {{.dtype = all[from].dtype, .buffer = from, .at = at, .is_uniform = shape.empty()}},
      .body = copying_program(all[from].dtype),
      .target = to,
      .write = at,
      .cost = 1};
}

Linear within_guards(const Linear& at, std::span<const Bound> guards, std::int64_t stride,
                     IntVector& extents) {
  Linear narrowed = at;
  for (std::size_t axis = 0; axis < extents.size(); ++axis) {
    std::int64_t first = 0;
    for (const auto& [index, extent] : guards) {
      if (index.strides[axis] != 1 || std::abs(at.strides[axis]) >= stride ||
          std::ranges::count(index.strides, 0) + 1 != std::ssize(extents)) {
        continue;
      }
      first = std::max(first, -index.base);
      extents[axis] = std::min(extents[axis], extent - index.base);
    }
    narrowed.base += first * at.strides[axis];
    extents[axis] = std::max<std::int64_t>(extents[axis] - first, 1);
  }
  return narrowed;
}

}  // namespace hotfuse::ir
