// Moves the values that only pass from stage to stage into tile-local scratch.
#pragma once

#include <map>
#include <set>

#include "ir/fusion/draft.hpp"

namespace hotfuse::ir {

struct ScratchPlan {
  std::map<BufferId, std::int64_t> offsets;  ///< In bytes.
  std::set<BufferId> replicas;               ///< Those of which each tile holds all.
  std::int64_t bytes = 0;
};

/// Whether a tile of a CPU's stepped program has room for its part of a buffer.
bool fits_scratch(const Buffer& buffer, const Draft& draft, std::int64_t tile_size);

/// Rewrites the accesses of the buffers that it moves. One that would not fit stays
/// in memory, which is as correct, since one tile both writes and reads each element.
ScratchPlan plan_scratch(const Pieces& pieces, const std::vector<bool>& escapes, Draft& draft,
                         std::int64_t tile_size, const Machine& machine);

/// Makes the first stage that reads a tile's rows of a tensor store them for the later ones, in new
/// buffers, as far as they fit in scratch.
void keep_reread_rows(Pieces& pieces, Draft& draft, std::int64_t tile_size, const Machine& machine);

}  // namespace hotfuse::ir
