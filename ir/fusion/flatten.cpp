#include "ir/fusion/flatten.hpp"

#include <algorithm>

namespace hotfuse::ir {
namespace {

/// So many rows of any width are whole vectors.
constexpr std::int64_t kBlockRows = 16;
constexpr std::int64_t kTileElements = 4096;
/// So that the repeated operands stay in the cache, and are sure to fit in scratch.
constexpr std::size_t kMostReads = 32;

bool is_flat(const Linear& at, std::int64_t width) {
  return !at.chooses() && at.strides[0] == at.strides[1] * width;
}

bool repeats(const Read& read) {
  return read.is_load() && !read.at.chooses() && read.at.strides[0] == 0;
}

bool can_flatten(const Draft& draft) {
  const DraftStage& map = draft.stages[0];
  if (draft.stages.size() > 1 || draft.parallel.size() > 1 || map.extents.size() != 2 ||
      map.reads.size() > kMostReads || map.reduces() || !is_large(element_count(map.extents))) {
    return false;
  }
  const std::int64_t width = map.extents[1];
  return std::ranges::all_of(map.writes,
                             [&](const Write& write) { return is_flat(write.at, width); }) &&
         std::ranges::all_of(map.reads, [&](const Read& read) {
           return read.guards.empty() && (is_flat(read.at, width) || repeats(read));
         });
}

/// Adds a stage that writes `count` copies of the `length` elements of a 1-d `read`, and makes that
/// a read of them.
void repeat(Pieces& pieces, Draft& draft, Read& read, std::int64_t count, std::int64_t length) {
  const BufferId copies = pieces.add({pieces[read.buffer].node, read.dtype, count * length});
  draft.stages.push_back({.extents = {1, count, length},
                          .reduced = {false, false, false},
                          .reads = {{.dtype = read.dtype,
                                     .buffer = read.buffer,
                                     .at = {read.at.base, {0, 0, read.at.strides[0]}}}},
                          .body = copying_program(read.dtype),
                          .writes = {{.buffer = copies, .at = {0, {0, length, 1}}}},
                          .cost = budget::kLoadCost,
                          .is_replicated = true});
  read = {.dtype = read.dtype, .buffer = copies, .at = {0, {1}}};
}

}  // namespace

bool flatten_rows(Pieces& pieces, Draft& draft) {
  if (!can_flatten(draft)) return false;
  DraftStage map = std::move(draft.stages[0]);
  draft.stages.clear();
  const std::int64_t width = map.extents[1];
  const std::int64_t block = kBlockRows * width;
  const std::int64_t blocks = kTileElements / block;
  for (Write& write : map.writes) write.at.strides = {write.at.strides[1]};
  for (Read& read : map.reads) {
    const bool is_periodic = !is_flat(read.at, width);
    read.at.strides = {read.at.strides[1]};
    if (!is_periodic) continue;
    // Only the first of these copies parts of vectors.
    repeat(pieces, draft, read, kBlockRows, width);
    repeat(pieces, draft, read, blocks, block);
  }
  draft.period = blocks * block;
  draft.parallel = map.extents = {element_count(map.extents)};
  map.reduced = {false};
  draft.stages.push_back(std::move(map));
  return true;
}

}  // namespace hotfuse::ir
