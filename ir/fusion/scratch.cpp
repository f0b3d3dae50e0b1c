// A buffer keeps its layout in scratch, with each parallel axis shrunk to what a tile covers. So
// what was contiguous stays so. Where the lanes lie along the rows, that axis is moved innermost.
#include "ir/fusion/scratch.hpp"

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <numeric>

#include "ir/arena.hpp"

namespace hotfuse::ir {
namespace {

/// A parallel axis as it lies in a buffer.
struct Digit {
  std::size_t axis;
  std::int64_t stride;
  std::int64_t extent;
  std::int64_t kept;
};

std::vector<Digit> digits_of(const Write& write, Ints parallel, std::int64_t tile_size) {
  std::vector<Digit> digits;
  for (std::size_t axis = 0; axis < parallel.size(); ++axis) {
    if (parallel[axis] == 1 || write.at.strides[axis] == 0) continue;
    digits.push_back({axis, write.at.strides[axis], parallel[axis],
                      axis + 1 == parallel.size() ? std::min(tile_size, parallel[axis]) : 1});
  }
  std::ranges::sort(digits, {}, [](const Digit& digit) { return -digit.stride; });
  return digits;
}

template <class Visit>
void each_stride(Linear& at, Visit visit) {
  std::ranges::for_each(at.strides, visit);
  std::ranges::for_each(at.rounds, visit);
  visit(at.row_stride);
}

void shrink(Linear& at, std::span<const Bound> guards, IntVector extents,
            std::span<const Digit> digits, const Draft& draft) {
  if (digits.empty()) return;
  // A guarded read may begin before the row that it is about.
  const std::int64_t lead = within_guards(at, guards, digits.back().stride, extents).base - at.base;
  for (const Digit& digit : digits) {
    const std::int64_t period = digit.stride * digit.extent;
    const std::int64_t kept = draft.pitch > 0 ? 1 : digit.kept;
    const std::int64_t saved = period - (digit.stride * kept);
    at.base -= floor_div(at.base + lead, period) * saved;
    each_stride(at, [&](std::int64_t& stride) {
      if (stride % period == 0) stride -= stride / period * saved;
    });
    if (digit.axis + 1 != draft.parallel.size()) at.strides[digit.axis] = 0;
  }
  if (draft.pitch == 0) return;
  at.base *= draft.pitch;
  each_stride(at, [&](std::int64_t& stride) { stride *= draft.pitch; });
  at.strides[0] = 1;
}

std::int64_t scratch_limit(const Machine& machine) {
  return machine.is_gpu() ? std::int64_t{48} << 10 : std::int64_t{4} << 20;
}

/// For a whole tile, so that what fits does not depend on the number of rows.
std::int64_t tile_bytes(const Buffer& buffer, const Draft& draft, std::int64_t tile_size) {
  if (draft.pitch > 0) tile_size = draft.pitch;
  return buffer.bytes() / element_count(draft.parallel) *
         (draft.parallel.back() == 1 ? 1 : tile_size);
}

/// The reads in later stages that are the same as `read` in stage `first`.
std::vector<Read*> repeats_of(Draft& draft, std::size_t first, const Read& read) {
  std::vector<Read*> repeats;
  for (std::size_t later = first + 1; later < draft.stages.size(); ++later) {
    if (draft.stages[later].extents != draft.stages[first].extents) continue;
    for (Read& other : draft.stages[later].reads) {
      if (other == read) repeats.push_back(&other);
    }
  }
  return repeats;
}

bool is_written_here(const Draft& draft, BufferId buffer) {
  return std::ranges::any_of(draft.stages, [&](const DraftStage& stage) {
    return std::ranges::find(stage.writes, buffer, &Write::buffer) != stage.writes.end();
  });
}

/// Dense strides over a stage's axes, in the order in which `read` has them in memory.
IntVector dense_layout(const DraftStage& stage, const Read& read) {
  std::vector<std::size_t> order(stage.extents.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t axis) {
    return std::pair(std::abs(read.at.strides[axis]), axis);
  });
  IntVector strides(order.size());
  std::int64_t stride = 1;
  for (const std::size_t axis : order) {
    if (stage.extents[axis] > 1) strides[axis] = stride;
    stride *= stage.extents[axis];
  }
  return strides;
}

/// A buffer that the program writes, and the stages from its first use to its last.
struct Life {
  BufferId buffer{};
  std::vector<Digit> digits;
  std::size_t first = 0;
  std::size_t last = 0;
  int writes = 0;
  bool steers = false;
  bool is_stack = false;  ///< Whether each round of a loop writes a row of it.
  std::int64_t bytes = 0;
};

/// In the order of their first stages. What outlives a round is alive through the whole loop.
std::vector<Life> measure_lives(const Pieces& pieces, const std::vector<bool>& escapes,
                                const Draft& draft, std::int64_t tile_size) {
  std::vector<Life> lives;
  std::map<BufferId, std::size_t> numbers;
  struct OpenLoop {
    std::size_t first;
    std::vector<std::size_t> held;
  };
  std::vector<OpenLoop> loops;
  for (std::size_t number = 0; number < draft.stages.size(); ++number) {
    const DraftStage& stage = draft.stages[number];
    const auto touch = [&](BufferId buffer) -> Life* {
      const auto found = numbers.find(buffer);
      if (found == numbers.end()) return nullptr;
      Life& life = lives[found->second];
      life.last = number;
      if (const std::size_t depth = pieces[buffer].depth; depth < loops.size()) {
        life.first = std::min(life.first, loops[depth].first);
        loops[depth].held.push_back(found->second);
      }
      return &life;
    };
    for (const Read& read : stage.reads) {
      if (Life* life = read.is_load() ? touch(read.buffer) : nullptr)
        life->steers |= stage.steers();
    }
    for (const Write& write : stage.writes) {
      if (escapes[index(write.buffer)]) continue;
      if (numbers.try_emplace(write.buffer, lives.size()).second) {
        lives.push_back({write.buffer, digits_of(write, draft.parallel, tile_size), number});
        lives.back().is_stack = !write.at.rounds.empty();
      }
      ++touch(write.buffer)->writes;
    }
    if (stage.kind == Stage::Kind::Enter) loops.push_back({number, {}});
    if (stage.kind != Stage::Kind::Next) continue;
    for (const std::size_t held : loops.back().held) lives[held].last = number;
    loops.pop_back();
  }
  std::ranges::sort(lives, {}, [](const Life& life) { return std::pair(life.first, life.buffer); });
  return lives;
}

/// Gives offsets to the lives that are `wanted`, after those given so far, as far as there is room.
template <class Wanted>
void place_lives(std::span<const Life> lives, std::int64_t limit, Wanted wanted,
                 ScratchPlan& plan) {
  Arena arena;
  std::multimap<std::size_t, const Life*> held;
  for (const Life& life : lives) {
    if (!wanted(life)) continue;
    for (; !held.empty() && held.begin()->first < life.first; held.erase(held.begin())) {
      const Life& over = *held.begin()->second;
      arena.release(plan.offsets[over.buffer] - plan.bytes, over.bytes);
    }
    if (!arena.has_room(life.bytes, limit - plan.bytes)) continue;
    plan.offsets[life.buffer] = plan.bytes + arena.take(life.bytes);
    held.emplace(life.last, &life);
  }
  plan.bytes += arena.size();
}

}  // namespace

bool fits_scratch(const Buffer& buffer, const Draft& draft, std::int64_t tile_size) {
  constexpr std::int64_t kMostBytes = std::int64_t{16} << 20;
  return tile_bytes(buffer, draft, tile_size) <= kMostBytes;
}

ScratchPlan plan_scratch(const Pieces& pieces, const std::vector<bool>& escapes, Draft& draft,
                         std::int64_t tile_size, const Machine& machine) {
  ScratchPlan plan;
  if (machine.is_gpu() && std::ranges::any_of(draft.stages, &DraftStage::reduces)) {
    plan.bytes = kExchangeBytes;
  }
  std::vector<Life> lives = measure_lives(pieces, escapes, draft, tile_size);
  for (Life& life : lives) {
    const Buffer& buffer = pieces[life.buffer];
    life.bytes = life.digits.empty() ? buffer.bytes() : tile_bytes(buffer, draft, tile_size);
  }
  // Tiles would disturb each other if they shared these.
  const bool has_rows = element_count(draft.parallel) > 1;
  const auto is_private = [&](const Life& life) {
    return life.steers || (has_rows && life.digits.empty() &&
                           (pieces[life.buffer].is_reassigned || life.writes > 1));
  };
  const bool is_roomy = draft.is_stepped && !machine.is_gpu();
  const auto is_welcome = [&](const Life& life) {
    const Buffer& buffer = pieces[life.buffer];
    // Or the code would depend on whether so many rounds fit.
    if (life.is_stack && machine.is_gpu()) return false;
    if (life.digits.empty()) return !is_private(life) && !is_large(buffer.size);
    return is_roomy ? fits_scratch(buffer, draft, tile_size)
                    : !is_large(buffer.size / element_count(draft.parallel));
  };
  constexpr std::int64_t kNoLimit = std::numeric_limits<std::int64_t>::max();
  place_lives(lives, kNoLimit, is_private, plan);
  place_lives(lives, is_roomy ? kNoLimit : scratch_limit(machine), is_welcome, plan);
  // The last vector of a buffer may be read whole.
  if (is_roomy) plan.bytes += kAlignment;

  std::map<BufferId, std::span<const Digit>> moved;
  for (const Life& life : lives) {
    if (!plan.offsets.contains(life.buffer)) continue;
    moved[life.buffer] = life.digits;
    if (life.digits.empty() && draft.period == 0) plan.replicas.insert(life.buffer);
  }
  for (DraftStage& stage : draft.stages) {
    for (Write& write : stage.writes) {
      shrink(write.at, {}, stage.extents, moved[write.buffer], draft);
    }
    for (Read& read : stage.reads) {
      if (read.is_load()) shrink(read.at, read.guards, stage.extents, moved[read.buffer], draft);
    }
  }
  return plan;
}

void keep_reread_rows(Pieces& pieces, Draft& draft, std::int64_t tile_size,
                      const Machine& machine) {
  // The other half is left for the values that have nowhere else to be.
  std::int64_t room = scratch_limit(machine) / 2;
  const std::size_t first_new = pieces.buffers.size();
  for (std::size_t number = 0; number < draft.stages.size(); ++number) {
    DraftStage& stage = draft.stages[number];
    const std::int64_t points = element_count(stage.extents);
    for (std::size_t i = 0; i < stage.body.instructions.size(); ++i) {
      if (stage.body.instructions[i].op != Op::Input) continue;
      const Read& read = stage.reads[stage.body.instructions[i].immediate];
      if (!read.is_load() || index(read.buffer) >= first_new || pieces[read.buffer].size < points ||
          draft.row_size(stage) == 1 || read.at.chooses() || is_written_here(draft, read.buffer)) {
        continue;
      }
      const Buffer copy{pieces[read.buffer].node, read.dtype, points, {}, {}};
      const std::vector<Read*> repeats = repeats_of(draft, number, read);
      if (repeats.empty() || tile_bytes(copy, draft, tile_size) > room) continue;
      room -= tile_bytes(copy, draft, tile_size);
      const Write write{.buffer = pieces.add(copy), .at = {0, dense_layout(stage, read)}};
      stage.writes.push_back(write);
      stage.body.results.push_back(static_cast<ValueId>(i));
      for (Read* repeat : repeats)
        *repeat = {.dtype = copy.dtype, .buffer = write.buffer, .at = write.at};
    }
  }
}

}  // namespace hotfuse::ir
