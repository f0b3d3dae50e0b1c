// The parallel axes that several pieces can share. An axis is shared if, along it, each piece reads
// only what the others wrote at the same index; then a tile needs nothing from any other tile.
#pragma once

#include "ir/fusion/piece.hpp"

namespace hotfuse::ir {

/// A parallel axis. In each piece it is all or part of one loop, and is named by its step: how far
/// it moves in the piece's own row-major count of points. So a loop of 12 can share an axis of 4
/// with loops of (3, 4), and neither piece has to change.
struct Row {
  std::int64_t extent = 1;
  IntVector steps;  ///< For each member. 0 for one that has no rows, which every tile repeats.
};

struct Tiling {
  std::vector<std::uint32_t> members;  ///< Pieces.
  std::vector<Row> rows;

  [[nodiscard]] std::int64_t row_count() const;
  [[nodiscard]] bool replicates(std::size_t member) const {
    return !rows.empty() && rows[0].steps[member] == 0;
  }
};

/// The loop of `piece` that holds the row with this step, and the row's stride within that loop.
struct RowPlace {
  std::size_t loop;
  std::int64_t factor;
};
RowPlace locate(const Piece& piece, std::int64_t step);

/// How far an access of `piece` moves from one index of a row to the next.
std::int64_t stride_along(const Piece& piece, const Linear& access, std::int64_t step);

/// Whether the index along a row of the buffer, which has this stride and extent there, is the
/// piece's own index along the row, whatever its other loops do where `guards` hold.
bool stays_in_row(const Piece& piece, const Linear& access, std::span<const Bound> guards,
                  std::int64_t step, std::int64_t stride, std::int64_t extent);

Tiling natural_tiling(const Pieces& pieces, std::uint32_t piece);

/// Two accesses to one buffer, by a member of each of two tilings.
struct Link {
  std::size_t their_member;  ///< Of the earlier tiling.
  const Linear* theirs;
  std::size_t our_member;
  const Linear* ours;
  bool is_dependence;  ///< Whether they write it, rather than just read it too.
};

/// The members of both, `later`'s first, and the rows that they can share, which may be none. The
/// first link between members with rows says which rows correspond.
Tiling intersect(const Pieces& pieces, const Tiling& later, const Tiling& earlier,
                 std::span<const Link> links);

/// The same members, with the rows of one of the two. Every tile repeats the other.
Tiling replicate(const Tiling& later, const Tiling& earlier, bool keeps_later);

}  // namespace hotfuse::ir
