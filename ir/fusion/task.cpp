#include "ir/fusion/task.hpp"

#include <algorithm>
#include <set>

#include "ir/fusion/encode.hpp"
#include "ir/fusion/layout.hpp"
#include "ir/fusion/schedule.hpp"

namespace hotfuse::ir {
namespace {

/// Whether every read of `buffer` takes the element that `write` later puts there, in stage `last`.
bool can_overwrite(const Draft& draft, std::size_t last, const Write& write, BufferId buffer) {
  for (std::size_t number = 0; number < draft.stages.size(); ++number) {
    const DraftStage& stage = draft.stages[number];
    for (const Read& read : stage.reads) {
      if (!read.is_load() || read.buffer != buffer) continue;
      if (number > last || stage.depth > 0 || read.at != write.at ||
          stage.extents != draft.stages[last].extents) {
        return false;
      }
    }
  }
  return true;
}

void list_buffers(const Pieces& pieces, const Draft& draft, const ScratchPlan& scratch,
                  Task& task) {
  std::set<BufferId> seen;
  const auto is_new = [&](BufferId buffer) {
    return !scratch.offsets.contains(buffer) && seen.insert(buffer).second;
  };
  for (const DraftStage& stage : draft.stages) {
    for (const Read& read : stage.reads) {
      if (read.is_load() && is_new(read.buffer)) task.reads.push_back(read.buffer);
    }
    for (const Write& write : stage.writes) {
      if (is_new(write.buffer)) task.writes.push_back(write.buffer);
    }
  }
  for (std::size_t number = 0; number < draft.stages.size(); ++number) {
    const DraftStage& stage = draft.stages[number];
    for (const Write& write : stage.writes) {
      const Buffer& written = pieces[write.buffer];
      if (write.kind != Sink::Kind::Store || scratch.offsets.contains(write.buffer) ||
          element_count(stage.extents) != written.size || stage.is_replicated || stage.depth > 0) {
        continue;
      }
      for (const BufferId read : task.reads) {
        if (pieces[read].size == written.size && pieces[read].bytes() == written.bytes() &&
            can_overwrite(draft, number, write, read)) {
          task.overwrites.push_back({write.buffer, read});
        }
      }
    }
  }
  const DraftStage& first = draft.stages[0];
  task.is_copy = task.writes.size() == 1 && task.overwrites.size() == 1 &&
                 draft.stages.size() == 1 && first.body.instructions.size() == 1 &&
                 first.reads[0].guards.empty();
}

/// Adds up the elements that accesses reach in each buffer, to at most all of them.
class Reach {
 public:
  void add(BufferId buffer, const Linear& at, Ints extents, std::int64_t repeats = 1) {
    auto elements = static_cast<double>(repeats);
    for (std::size_t axis = 0; axis < extents.size(); ++axis) {
      if (at.strides[axis] != 0 || at.chooses()) elements *= static_cast<double>(extents[axis]);
    }
    elements_[buffer] += elements;
  }

  [[nodiscard]] std::int64_t bytes(const Pieces& pieces) const {
    std::int64_t total = 0;
    for (const auto& [buffer, elements] : elements_) {
      const double reached = std::min(elements, static_cast<double>(pieces[buffer].size));
      total += static_cast<std::int64_t>(reached) * pieces[buffer].item_bytes();
    }
    return total;
  }

 private:
  std::map<BufferId, double> elements_;
};

Traffic traffic_of(const Pieces& pieces, const Draft& draft, const ScratchPlan& scratch,
                   std::int64_t groups) {
  Reach reads;
  Reach writes;
  for (const DraftStage& stage : draft.stages) {
    const auto rounds = [&](const Linear& at) {
      return at.rounds.empty() && !at.chooses() ? 1 : stage.rounds;
    };
    for (const Read& read : stage.reads) {
      if (!read.is_load() || scratch.offsets.contains(read.buffer)) continue;
      reads.add(read.buffer, read.at, stage.extents, rounds(read.at));
    }
    for (const Write& write : stage.writes) {
      if (scratch.offsets.contains(write.buffer)) continue;
      writes.add(write.buffer, write.at, stage.extents,
                 write.is_partial ? groups : rounds(write.at));
    }
  }
  return {reads.bytes(pieces), writes.bytes(pieces)};
}

Task library_task(const Pieces& pieces, const Piece& piece) {
  Reach reads;
  for (const Read& read : piece.reads) reads.add(read.buffer, read.at, piece.extents);
  return {.gemm = piece.gemm,
          .reads = {piece.reads[0].buffer, piece.reads[1].buffer},
          .writes = {piece.target},
          .traffic = {reads.bytes(pieces), pieces[piece.target].bytes()}};
}

Task nested_task(const Piece& piece) {
  Task task{.nested = piece.nested, .writes = piece.targets()};
  for (const Read& read : piece.reads) {
    if (read.is_load() && std::ranges::count(task.reads, read.buffer) == 0) {
      task.reads.push_back(read.buffer);
    }
  }
  return task;
}

Task kernel_task(Pieces& pieces, const Tiling& tiling, std::vector<bool>& escapes,
                 const Machine& machine) {
  Draft draft = draft_stages(pieces, tiling, escapes);
  if (!machine.is_gpu()) choose_layout(pieces, escapes, draft, machine);
  const Tiles tiles = choose_tiles(pieces, draft, machine);
  // A CPU's cache does this by itself.
  if (machine.is_gpu() && !draft.is_stepped) keep_reread_rows(pieces, draft, tiles.size, machine);
  escapes.resize(pieces.buffers.size());
  const ScratchPlan scratch = plan_scratch(pieces, escapes, draft, tiles.size, machine);

  Task task{.groups = tiles.groups(), .scratch_bytes = scratch.bytes};
  list_buffers(pieces, draft, scratch, task);
  task.record.resize(kHeaderWords);
  task.record[kTileCountWord] = tiles.count;
  task.record[kGroupTilesWord] = tiles.per_group;
  task.record[kTileSizeWord] = tiles.size;
  task.record.insert(task.record.end(), draft.parallel.begin(), draft.parallel.end());
  for (const DraftStage& stage : draft.stages) {
    task.work += stage.work();
    for (const Write& write : stage.writes) {
      if (write.is_partial) pieces[write.buffer].size *= task.groups;
    }
  }
  task.traffic = traffic_of(pieces, draft, scratch, task.groups);
  encode(pieces, std::move(draft), scratch, machine, task);
  return task;
}

}  // namespace

std::vector<Task> make_tasks(Pieces& pieces, Partition partition, const Machine& machine) {
  std::vector<Task> tasks;
  tasks.reserve(partition.clusters.size());
  for (Cluster& cluster : partition.clusters) {
    const Piece& first = pieces.pieces[cluster.tiling.members[0]];
    Task& task = tasks.emplace_back(
        first.gemm     ? library_task(pieces, first)
        : first.nested ? nested_task(first)
                       : kernel_task(pieces, cluster.tiling, partition.escapes, machine));
    for (const std::uint32_t member : cluster.tiling.members) {
      const NodeVector& computed = pieces.pieces[member].computed;
      task.nodes.insert(task.nodes.end(), computed.begin(), computed.end());
    }
    task.level = cluster.level;
    task.cuts = std::move(cluster.cuts);
  }
  return tasks;
}

}  // namespace hotfuse::ir
