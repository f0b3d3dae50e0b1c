// This is where numbers leave the code. Only two are built into a kernel: a stride of 0, and a
// stride of 1 along the lanes. Every other one goes into the record.
#include "ir/fusion/task.hpp"

#include <algorithm>

#include "ir/fusion/schedule.hpp"
#include "ir/fusion/scratch.hpp"

namespace hotfuse::ir {
namespace {

template <class T>
std::size_t find_or_add(std::vector<T>& items, const T& item) {
  const auto number = static_cast<std::size_t>(std::ranges::find(items, item) - items.begin());
  if (number == items.size()) items.push_back(item);
  return number;
}

/// Turns one stage's numbers into words of the record.
class StageEncoder {
 public:
  StageEncoder(const Pieces& pieces, const ScratchPlan& scratch, const Machine& machine, Task& task,
               Stage& stage)
      : pieces_(pieces), scratch_(scratch), machine_(machine), task_(task), stage_(stage) {}

  void encode(DraftStage draft) {
    const std::size_t parallel_axes = task_.program.parallel_axes;
    is_single_ = draft.extents[stage_.lane_axis] == 1;
    for (std::size_t axis = 0; axis < draft.extents.size(); ++axis) {
      stage_.axes.push_back(
          {axis < parallel_axes ? Word{} : argument(draft.extents[axis]), draft.reduced[axis]});
    }
    for (const Read& read : draft.reads) stage_.ports.push_back(port(read));
    for (const Write& write : draft.writes) {
      const Buffer& buffer = pieces_[write.buffer];
      Sink sink{write.kind, write.combiner, buffer.dtype, access(write.buffer, write.at, true), {}};
      if (write.is_partial) sink.group_stride = argument(buffer.size / task_.groups);
      stage_.sinks.push_back(std::move(sink));
    }
    stage_.body = std::move(draft.body);
  }

 private:
  Word argument(std::int64_t value) {
    task_.record.push_back(value);
    return {true, stage_.argument_count++};
  }

  /// `varies` is false for what would be the same in all lanes however many there were.
  Affine affine(Word base, Ints strides, bool varies) {
    Affine result{base, {}};
    for (std::size_t axis = 0; axis < strides.size(); ++axis) {
      const bool is_lane = axis == stage_.lane_axis;
      // Along a single lane any stride serves. With 1, a tensor of one element shares the kernel
      // of longer ones.
      const std::int64_t stride = is_lane && is_single_ && varies ? 1 : strides[axis];
      result.strides.push_back(stride == 0 || (stride == 1 && is_lane) ? Word{false, stride}
                                                                       : argument(stride));
    }
    return result;
  }

  Access access(BufferId buffer, const Linear& at, bool varies) {
    const std::int64_t offset = at.base * pieces_[buffer].item_bytes();
    if (const auto slot = scratch_.offsets.find(buffer); slot != scratch_.offsets.end()) {
      return {Space::Scratch, affine(argument(slot->second + offset), at.strides, varies)};
    }
    task_.references.push_back({task_.record.size(), buffer, offset});
    const Word base = argument(0);
    if (machine_.is_gpu()) argument(0);  // The address's slot.
    return {Space::Tensor, affine(base, at.strides, varies)};
  }

  Port port(const Read& read) {
    Port result{.kind = read.kind, .dtype = read.dtype};
    if (read.is_load() || read.kind == Port::Kind::Passed) {
      result.access = access(read.buffer, read.at, !read.is_uniform);
    } else if (read.kind != Port::Kind::Inside) {
      result.access.address = affine(argument(read.at.base), read.at.strides, false);
    }
    for (const Bound& bound : read.guards) {
      const std::size_t number = find_or_add(bounds_, bound);
      if (number == stage_.guards.size()) {
        Affine at = affine(argument(bound.index.base), bound.index.strides, false);
        stage_.guards.push_back({std::move(at), argument(bound.extent)});
      }
      result.guards.push_back(static_cast<std::uint32_t>(number));
    }
    return result;
  }

  const Pieces& pieces_;
  const ScratchPlan& scratch_;
  const Machine& machine_;
  Task& task_;
  Stage& stage_;
  std::vector<Bound> bounds_;
  bool is_single_ = false;
};

/// Whether every read of `buffer` takes the element that `write` later puts there, in stage `last`.
bool can_overwrite(const Draft& draft, std::size_t last, const Write& write, BufferId buffer) {
  for (std::size_t number = 0; number < draft.stages.size(); ++number) {
    const DraftStage& stage = draft.stages[number];
    for (const Read& read : stage.reads) {
      if (!read.is_load() || read.buffer != buffer) continue;
      if (number > last || read.at != write.at || stage.extents != draft.stages[last].extents) {
        return false;
      }
    }
  }
  return true;
}

void list_buffers(const Pieces& pieces, const Draft& draft, const ScratchPlan& scratch,
                  Task& task) {
  for (const DraftStage& stage : draft.stages) {
    for (const Read& read : stage.reads) {
      if (read.is_load() && !scratch.offsets.contains(read.buffer) &&
          std::ranges::find(task.writes, read.buffer) == task.writes.end()) {
        find_or_add(task.reads, read.buffer);
      }
    }
    for (const Write& write : stage.writes) {
      if (!scratch.offsets.contains(write.buffer)) task.writes.push_back(write.buffer);
    }
  }
  for (std::size_t number = 0; number < draft.stages.size(); ++number) {
    const DraftStage& stage = draft.stages[number];
    for (const Write& write : stage.writes) {
      const Buffer& written = pieces[write.buffer];
      if (write.kind != Sink::Kind::Store || scratch.offsets.contains(write.buffer) ||
          element_count(stage.extents) != written.size) {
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

Task library_task(const Piece& piece) {
  return {.gemm = piece.gemm,
          .reads = {piece.reads[0].buffer, piece.reads[1].buffer},
          .writes = {piece.target}};
}

Task kernel_task(Pieces& pieces, const Tiling& tiling, std::vector<bool>& escapes,
                 const Machine& machine) {
  Draft draft = draft_stages(pieces, tiling, escapes);
  const Tiles tiles = choose_tiles(pieces, draft, machine);
  // A CPU's cache does this by itself.
  if (machine.is_gpu()) keep_reread_rows(pieces, draft, tiles.size, machine);
  escapes.resize(pieces.buffers.size());
  const ScratchPlan scratch = plan_scratch(pieces, escapes, draft, tiles.size, machine);

  Task task{.groups = tiles.groups(), .scratch_bytes = scratch.bytes};
  list_buffers(pieces, draft, scratch, task);
  task.program.parallel_axes = static_cast<std::uint32_t>(draft.parallel.size());
  task.record.resize(kHeaderWords);
  task.record[kTileCountWord] = tiles.count;
  task.record[kGroupTilesWord] = tiles.per_group;
  task.record[kTileSizeWord] = tiles.size;
  task.record.insert(task.record.end(), draft.parallel.begin(), draft.parallel.end());
  for (DraftStage& each : draft.stages) {
    task.work += element_count(each.extents) * (each.contracts() ? 1 : each.cost);
    for (const Write& write : each.writes) {
      if (write.is_partial) pieces[write.buffer].size *= task.groups;
    }
    coalesce_inner_axes(each, draft.parallel.size());
    Stage& stage = task.program.stages.emplace_back();
    choose_lanes(pieces, each, draft.parallel.size(), machine, stage);
    StageEncoder(pieces, scratch, machine, task, stage).encode(std::move(each));
  }
  return task;
}

}  // namespace

std::vector<Task> make_tasks(Pieces& pieces, Partition partition, const Machine& machine) {
  std::vector<Task> tasks;
  tasks.reserve(partition.clusters.size());
  for (Cluster& cluster : partition.clusters) {
    const Piece& first = pieces.pieces[cluster.tiling.members[0]];
    Task& task = tasks.emplace_back(
        first.gemm ? library_task(first)
                   : kernel_task(pieces, cluster.tiling, partition.escapes, machine));
    task.level = cluster.level;
    task.cuts = std::move(cluster.cuts);
  }
  return tasks;
}

}  // namespace hotfuse::ir
