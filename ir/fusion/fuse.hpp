// Which pieces share a launch. merge.hpp judges one pair of groups, and this picks the pairs.
#pragma once

#include "ir/fusion/tiling.hpp"

namespace hotfuse::ir {

/// Pieces that become one tile program, or one library call.
struct Cluster {
  Tiling tiling;
  int level = 0;  ///< Its turn. Every cluster that it waits for has a lower level.
  std::vector<Cut> cuts;
};

struct Partition {
  std::vector<Cluster> clusters;  ///< By level.
  std::vector<bool> escapes;      ///< For each buffer: whether it is needed outside its cluster.
};

/// Groups pieces into clusters. Every piece is in exactly one, and every buffer that goes from one
/// cluster to another carries the reason. A reduction that crosses tiles becomes two pieces.
Partition fuse(Pieces& pieces, const Machine& machine);

}  // namespace hotfuse::ir
