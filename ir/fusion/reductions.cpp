#include "ir/fusion/reductions.hpp"

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <numeric>

namespace hotfuse::ir {
namespace {

std::int64_t count_axes(const Piece& piece, bool reduced) {
  std::int64_t count = 1;
  for (std::size_t axis = 0; axis < piece.extents.size(); ++axis) {
    if (piece.reduced[axis] == reduced) count *= piece.extents[axis];
  }
  return count;
}

template <class Vector>
void permute(Vector& items, const std::vector<std::size_t>& order) {
  const Vector old = items;
  for (std::size_t i = 0; i < order.size(); ++i) items[i] = old[order[i]];
}

DType partial_dtype(const Piece& piece) {
  const DType accumulator = piece.body[piece.body.results[0]].dtype;
  const bool is_long_sum = piece.combiner == Op::Add && is_large(count_axes(piece, true));
  return is_long_sum && is_float(accumulator) ? DType::Float64 : accumulator;
}

}  // namespace

void follow_memory_order(Piece& piece) {
  const auto whole = std::ranges::find_if(piece.reads, [](const Read& read) {
    return read.is_load() && std::ranges::count(read.at.strides, 0) == 0;
  });
  if (whole == piece.reads.end()) return;
  std::vector<std::size_t> order(piece.extents.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t axis) {
    return std::pair(-std::abs(whole->at.strides[axis]), axis);
  });
  permute(piece.extents, order);
  permute(piece.reduced, order);
  permute(piece.parallel, order);
  piece.each_linear([&](Linear& linear) { permute(linear.strides, order); });
}

std::optional<std::vector<bool>> axes_to_split(const Piece& piece) {
  const std::int64_t kept = count_axes(piece, false);
  const std::int64_t reduced = count_axes(piece, true);
  if (piece.kind == Sink::Kind::Contract) {
    return is_large(reduced) && !is_large(kept) ? std::optional(piece.reduced) : std::nullopt;
  }

  // Down columns, tiles of whole rows read memory in order, where tiles of columns would not.
  std::size_t leading = 0;
  while (leading < piece.reduced.size() && piece.reduced[leading]) ++leading;
  if (kept > 1 && !is_small(element_count(Ints(piece.extents).first(leading)))) {
    std::vector axes(leading, true);
    axes.resize(piece.reduced.size());
    return axes;
  }
  return is_small(kept) && is_large(reduced) ? std::optional(piece.reduced) : std::nullopt;
}

Piece split_reduction(Pieces& pieces, Piece& piece, std::vector<bool> axes) {
  const std::int64_t kept = count_axes(piece, false);
  const DType dtype = partial_dtype(piece);
  const auto partials = static_cast<BufferId>(pieces.buffers.size());
  pieces.buffers.push_back({piece.node, dtype, kept, reason::kPartials});
  Piece finish{.node = piece.node,
               .computed = {piece.node},
               .role = Piece::Role::Finish,
               .extents = {kAssumedGroups},
               .reduced = {true},
               .parallel = {false},
               .reads = {{.dtype = dtype, .buffer = partials, .at = {0, {kept}}}},
               .kind = Sink::Kind::Reduce,
               .combiner = piece.combiner,
               .target = piece.target,
               .write = {0, {0}},
               .cost = budget::kLoadCost};
  if (kept > 1) {
    finish.extents.push_back(kept);
    finish.reduced.push_back(false);
    finish.parallel.push_back(true);
    finish.reads[0].at.strides.push_back(1);
    finish.write.strides.push_back(1);
  }
  ScalarBuilder body;
  finish.body = body.finish(std::array{body.input(dtype, 0)});
  piece.role = Piece::Role::Partials;
  piece.target = partials;
  piece.parallel = std::move(axes);
  return finish;
}

ProductShape product_shape(const Graph& graph, const Node& matmul) {
  const std::size_t m_axis = matmul.shape.size() - 2;
  return {matmul.shape.first(m_axis), matmul.shape[m_axis], matmul.shape.back(),
          graph[matmul.operands[0]].shape.back()};
}

bool suits_library(DType dtype, const ProductShape& shape) {
  // The longest extent is left out, so that a new batch size does not change the choice.
  constexpr std::int64_t kLeastFace = std::int64_t{160} * 160;
  std::array extents{shape.m, shape.n, shape.k};
  std::ranges::sort(extents);
  return (dtype == DType::Float32 || dtype == DType::Float64) && !is_small(extents[0]) &&
         extents[0] * extents[1] >= kLeastFace &&
         extents[2] <= std::numeric_limits<std::int32_t>::max();
}

std::optional<GemmLaunch::Operand> library_operand(const Read& read, const ProductShape& shape,
                                                   std::size_t which) {
  if (!read.is_load() || !read.guards.empty()) return std::nullopt;
  const Ints strides = Ints(read.at.strides).last(3);
  const std::int64_t down = which == 0 ? strides[0] : strides[2];
  const std::int64_t across = which == 0 ? strides[2] : strides[1];
  GemmLaunch::Operand operand{
      .address = {.offset = read.at.base * static_cast<std::int64_t>(itemsize(read.dtype))},
      .transposed = across != 1,
      .leading = across == 1 ? down : across};
  const std::int64_t rows = which == 0 ? shape.m : shape.k;
  const std::int64_t columns = which == 0 ? shape.k : shape.n;
  if ((operand.transposed && down != 1) ||
      operand.leading < (operand.transposed ? rows : columns) ||
      operand.leading > std::numeric_limits<std::int32_t>::max()) {
    return std::nullopt;
  }
  auto stride = read.at.strides.begin();
  for (const std::int64_t extent : shape.batch) {
    operand.batch_strides.push_back(extent == 1 ? 0 : *stride++);
  }
  return operand;
}

}  // namespace hotfuse::ir
