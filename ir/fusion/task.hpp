// A task is a cluster made concrete: a tile program and one record for it, or a library call. Only
// its buffers' places in memory are still open.
#pragma once

#include "ir/fusion/fuse.hpp"

namespace hotfuse::ir {

/// A word of the record that holds an address in a buffer.
struct Reference {
  std::size_t word = 0;
  BufferId buffer{};
  std::int64_t offset = 0;  ///< In bytes.
};

/// A buffer that the task may write over another, as each element is read before it is written.
struct Overwrite {
  BufferId written{};
  BufferId read{};

  bool operator==(const Overwrite&) const = default;
};

struct Task {
  int level = 0;
  /// If it has steps, it has a stage for each, and the record is still without their numbers.
  TileProgram program;
  IntVector record;
  std::vector<Reference> references;
  std::optional<GemmLaunch> gemm;            ///< In place of a program; of reads[0] and reads[1].
  std::shared_ptr<const NestedPlan> nested;  ///< In place of a program.

  std::vector<BufferId> reads;   ///< From other tasks or inputs, each once unless for a library.
  std::vector<BufferId> writes;  ///< To memory.
  std::vector<Overwrite> overwrites;
  bool is_copy = false;      ///< Whether it has nothing to do if its one overwrite is taken up.
  bool is_needless = false;  ///< Whether that has happened.

  std::int64_t groups = 0;
  std::int64_t work = 0;
  std::int64_t scratch_bytes = 0;
  Traffic traffic;
  NodeVector nodes;
  std::vector<Cut> cuts;
};

/// One for each cluster, in their order. Gives the buffers of partials their sizes.
std::vector<Task> make_tasks(Pieces& pieces, Partition partition, const Machine& machine);

}  // namespace hotfuse::ir
