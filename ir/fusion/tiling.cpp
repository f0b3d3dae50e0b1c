#include "ir/fusion/tiling.hpp"

#include <algorithm>

#include "support/error.hpp"

namespace hotfuse::ir {
namespace {

/// The part that two rows have in common in a buffer where they have these strides.
std::optional<Row> overlap(const Row& ours, std::int64_t our_stride, const Row& theirs,
                           std::int64_t their_stride) {
  if (our_stride <= 0 || their_stride <= 0) return std::nullopt;
  const std::int64_t our_end = our_stride * ours.extent;
  const std::int64_t their_end = their_stride * theirs.extent;
  const std::int64_t low = std::max(our_stride, their_stride);
  const std::int64_t high = std::min(our_end, their_end);
  if (high <= low || high % low != 0 || low % our_stride != 0 || low % their_stride != 0 ||
      our_end % high != 0 || their_end % high != 0) {
    return std::nullopt;
  }
  Row row{high / low, {}};
  row.steps.reserve(ours.steps.size() + theirs.steps.size());
  for (const std::int64_t step : ours.steps) row.steps.push_back(step * (low / our_stride));
  for (const std::int64_t step : theirs.steps) row.steps.push_back(step * (low / their_stride));
  return row;
}

/// Whether two rows take some of the same points of a member.
bool collide(const Row& a, const Row& b) {
  for (std::size_t member = 0; member < a.steps.size(); ++member) {
    const bool apart = a.steps[member] == 0 ||
                       a.steps[member] % (b.steps[member] * b.extent) == 0 ||
                       b.steps[member] % (a.steps[member] * a.extent) == 0;
    if (!apart) return true;
  }
  return false;
}

}  // namespace

std::int64_t Tiling::row_count() const {
  std::int64_t count = 1;
  for (const Row& row : rows) count *= row.extent;
  return count;
}

RowPlace locate(const Piece& piece, std::int64_t step) {
  for (std::size_t loop = piece.extents.size(); loop-- > 0;) {
    if (step < piece.extents[loop]) return {loop, step};
    step /= piece.extents[loop];
  }
  fail_internal("a row lies within a loop of each piece");
}

std::int64_t stride_along(const Piece& piece, const Linear& access, std::int64_t step) {
  if (step == 0) return 0;
  const RowPlace place = locate(piece, step);
  return access.strides[place.loop] * place.factor;
}

bool stays_in_row(const Piece& piece, const Linear& access, std::span<const Bound> guards,
                  std::int64_t step, std::int64_t stride, std::int64_t extent) {
  const std::int64_t period = stride * extent;
  const RowPlace place = locate(piece, step);
  IntVector extents = piece.extents;
  Linear rest =
      within_guards(access, guards, std::min(stride, access.strides[place.loop]), extents);
  rest.base -= floor_div(rest.base, period) * period;
  extents[place.loop] = place.factor;
  for (std::int64_t& other : rest.strides) {
    if (other % period == 0) other = 0;
  }
  if (rest.row_stride % period == 0) rest.row_stride = 0;
  const Interval range = bounds(rest, extents);
  return range.low >= 0 && range.high < stride &&
         std::ranges::all_of(rest.rounds, [&](std::int64_t other) { return other % period == 0; });
}

Tiling natural_tiling(const Pieces& pieces, std::uint32_t piece) {
  const Piece& only = pieces.pieces[piece];
  const IntVector steps = dense_strides(only.extents);
  Tiling tiling{{piece}, {}};
  for (std::size_t loop = 0; loop < steps.size(); ++loop) {
    if (only.parallel[loop]) tiling.rows.push_back({only.extents[loop], {steps[loop]}});
  }
  return tiling;
}

Tiling intersect(const Pieces& pieces, const Tiling& later, const Tiling& earlier,
                 std::span<const Link> links) {
  Tiling both{later.members, {}};
  both.members.insert(both.members.end(), earlier.members.begin(), earlier.members.end());
  const auto reader = [&](const Link& link) -> const Piece& {
    return pieces.pieces[later.members[link.our_member]];
  };
  const auto their_stride = [&](const Link& link, std::int64_t step) {
    return stride_along(pieces.pieces[earlier.members[link.their_member]], *link.theirs, step);
  };
  const auto is_respected = [&](const Link& link, const Row& row) {
    if (!link.is_dependence || earlier.replicates(link.their_member)) return true;
    const std::int64_t step = row.steps[link.our_member];
    const std::int64_t stride =
        their_stride(link, row.steps[later.members.size() + link.their_member]);
    return stride > 0 && stride == stride_along(reader(link), *link.ours, step) &&
           stays_in_row(reader(link), *link.ours, {}, step, stride, row.extent);
  };
  const auto guide = std::ranges::find_if(links, [&](const Link& link) {
    return !later.replicates(link.our_member) && !earlier.replicates(link.their_member);
  });
  const auto pair_up = [&](const Row& ours, const Row& theirs) {
    // With no rows in the memory between them, any two of one extent will do.
    if (guide == links.end()) {
      return ours.extent == theirs.extent ? overlap(ours, 1, theirs, 1) : std::nullopt;
    }
    return overlap(ours, stride_along(reader(*guide), *guide->ours, ours.steps[guide->our_member]),
                   theirs, their_stride(*guide, theirs.steps[guide->their_member]));
  };
  for (const Row& ours : later.rows) {
    for (const Row& theirs : earlier.rows) {
      std::optional<Row> row = pair_up(ours, theirs);
      if (row &&
          std::ranges::all_of(links, [&](const Link& link) { return is_respected(link, *row); }) &&
          std::ranges::none_of(both.rows, [&](const Row& other) { return collide(*row, other); })) {
        both.rows.push_back(std::move(*row));
      }
    }
  }
  return both;
}

Tiling replicate(const Tiling& later, const Tiling& earlier, bool keeps_later) {
  Tiling both{later.members, keeps_later ? later.rows : earlier.rows};
  both.members.insert(both.members.end(), earlier.members.begin(), earlier.members.end());
  for (Row& row : both.rows) {
    row.steps.insert(keeps_later ? row.steps.end() : row.steps.begin(),
                     both.members.size() - row.steps.size(), 0);
  }
  return both;
}

}  // namespace hotfuse::ir
