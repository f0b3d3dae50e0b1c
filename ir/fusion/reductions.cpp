#include "ir/fusion/reductions.hpp"

#include <algorithm>

namespace hotfuse::ir {
namespace {

std::int64_t count_axes(const Piece& piece, bool reduced) {
  std::int64_t count = 1;
  for (std::size_t axis = 0; axis < piece.extents.size(); ++axis) {
    if (piece.reduced[axis] == reduced) count *= piece.extents[axis];
  }
  return count;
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
  if (whole != piece.reads.end()) piece.reorder(memory_order(whole->at));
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
  const BufferId partials = pieces.add({piece.node, dtype, kept, reason::kPartials});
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
  finish.body = copying_program(dtype);
  piece.role = Piece::Role::Partials;
  piece.target = partials;
  piece.parallel = std::move(axes);
  return finish;
}

}  // namespace hotfuse::ir
