// Whether two groups of pieces are better off as one tile program, and along which rows.
#pragma once

#include "ir/fusion/tiling.hpp"

namespace hotfuse::ir {

struct Group {
  Tiling tiling;
  int cost = 0;
  int stages = 1;           ///< An estimate.
  std::int64_t points = 1;  ///< Of its largest piece.
  double work = 0;
  bool is_stepped = false;  ///< Whether it has a product or a loop.
  /// Whether its rows are those of a product of matrices or of a loop. They are then kept, since
  /// each tile has much to do: a reduction across them leaves partials.
  bool is_batched = false;
  bool has_partials = false;
};

Group make_group(const Pieces& pieces, Tiling tiling);

/// Why a piece shares a tile program with no other.
Reason isolation(const Piece& piece);

/// Whether a read takes as many elements as the piece has points, so that sharing it saves a pass.
bool is_stream(const Pieces& pieces, const Piece& piece, const Read& read);

/// The members of both, `later`'s first, and the rows that they can share.
Tiling shared_tiling(const Pieces& pieces, const Tiling& later, const Tiling& earlier);

/// Whether `both`, whose members from `first` on are those of `part`, has all of its first row.
bool keeps_first_row(const Tiling& both, std::size_t first, const Tiling& part);

/// Whether little is lost if the group has no rows.
bool fits_one_tile(const Group& group);

/// Takes `other` into `grown`, or says why not. Only the first `added` members of `grown` may read
/// from it. `saves_a_launch` is false if other work comes between the two anyway.
Reason absorb(const Pieces& pieces, Group& grown, std::size_t added, const Group& other,
              bool saves_a_launch);

}  // namespace hotfuse::ir
