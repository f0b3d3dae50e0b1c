// A row is tried on the largest piece, and spreads from there: to the buffers that a piece touches,
// where it is a stride, and from those to the other pieces that touch them.
#include "ir/fusion/loop_rows.hpp"

#include <algorithm>
#include <map>

namespace hotfuse::ir {
namespace {

struct Touch {
  std::size_t member;
  BufferId buffer;
  const Linear* at;
  std::span<const Bound> guards;
  bool is_write;
};

class RowSearch {
 public:
  RowSearch(const Pieces& all, std::span<const Piece> members)
      : all_(all), members_(members), by_member_(members.size()) {
    for (std::size_t i = 0; i < members.size(); ++i) {
      // What steers a loop is each tile's own, whatever it is made from.
      if (!members[i].steers()) note({i, members[i].target, &members[i].write, {}, true});
    }
    for (std::size_t i = 0; i < members.size(); ++i) {
      for (const Read& read : members[i].reads) {
        if (read.is_load() && by_buffer_.contains(read.buffer)) {
          note({i, read.buffer, &read.at, read.guards, false});
        }
      }
    }
  }

  [[nodiscard]] std::optional<Row> from(std::size_t seed, std::size_t loop) const {
    State state{{members_[seed].extents[loop], IntVector(members_.size())}, {}};
    if (!spread(state, seed, dense_strides(members_[seed].extents)[loop])) return std::nullopt;
    // A part of the body that shares no buffer with the rest may have the same rows. What steers
    // comes last, since it must not unless all that it steers does.
    for (const bool steers : {false, true}) {
      for (std::size_t i = 0; i < members_.size(); ++i) {
        const Piece& piece = members_[i];
        if (piece.steers() != steers || state.row.steps[i] != 0 || piece.extents.empty() ||
            piece.extents[0] != state.row.extent || !piece.parallel[0]) {
          continue;
        }
        State wider = state;
        if (spread(wider, i, piece.size() / piece.extents[0]) &&
            (!steers || tiles_may_stop_apart(wider.row))) {
          state = std::move(wider);
        }
      }
    }
    if (!replicates_little(state.row) || !tiles_may_stop_apart(state.row)) return std::nullopt;
    return state.row;
  }

 private:
  struct State {
    Row row;
    std::map<BufferId, std::int64_t> strides;
  };

  void note(const Touch& touch) {
    by_member_[touch.member].push_back(touch);
    by_buffer_[touch.buffer].push_back(touch);
  }

  /// The step that takes an access along a buffer's row, or 0.
  [[nodiscard]] std::int64_t step_for(const Touch& touch, std::int64_t stride,
                                      std::int64_t extent) const {
    const Piece& piece = members_[touch.member];
    const IntVector steps = dense_strides(piece.extents);
    for (std::size_t loop = 0; loop < steps.size(); ++loop) {
      const std::int64_t own = touch.at->strides[loop];
      if (piece.parallel[loop] && own > 0 && stride % own == 0 &&
          piece.extents[loop] % (stride / own * extent) == 0) {
        return steps[loop] * (stride / own);
      }
    }
    return 0;
  }

  bool spread(State& state, std::size_t seed, std::int64_t step) const {
    Row& row = state.row;
    row.steps[seed] = step;
    std::vector pending{seed};
    while (!pending.empty()) {
      const std::size_t member = pending.back();
      pending.pop_back();
      const Piece& piece = members_[member];
      for (const Touch& touch : by_member_[member]) {
        const std::int64_t stride = stride_along(piece, *touch.at, row.steps[member]);
        const auto [known, is_new] = state.strides.try_emplace(touch.buffer, stride);
        if (known->second != stride || stride < (touch.is_write ? 1 : 0)) return false;
        if (stride == 0) continue;
        if (!stays_in_row(piece, *touch.at, touch.guards, row.steps[member], stride, row.extent)) {
          return false;
        }
        if (!is_new) continue;
        for (const Touch& other : by_buffer_.at(touch.buffer)) {
          if (row.steps[other.member] != 0) continue;
          row.steps[other.member] = step_for(other, stride, row.extent);
          if (row.steps[other.member] == 0) return false;
          pending.push_back(other.member);
        }
      }
    }
    return true;
  }

  [[nodiscard]] bool replicates_little(const Row& row) const {
    std::int64_t bytes = 0;
    for (const auto& [id, touches] : by_buffer_) {
      const Piece& writer = members_[touches[0].member];
      if (row.steps[touches[0].member] != 0) continue;
      // Tiles may all write one tensor only if they write each element once, with one value.
      const auto writes = std::ranges::count_if(touches, &Touch::is_write);
      if (all_[id].is_reassigned || writes > 1) bytes += round_up(all_[id].bytes(), kAlignment);
      if (is_large(writer.size())) return false;
    }
    return bytes <= budget::kReplicatedBytes;
  }

  /// Tiles may count their own rounds only if the row is the lanes of all that the loop keeps.
  [[nodiscard]] bool tiles_may_stop_apart(const Row& row) const {
    for (std::size_t i = 0; i < members_.size(); ++i) {
      if (!members_[i].steers() || row.steps[i] == 0) continue;
      const std::uint32_t inside =
          members_[i].depth + (members_[i].role == Piece::Role::Trips ? 1 : 0);
      for (std::size_t k = i + 1; k < members_.size() && members_[k].depth >= inside; ++k) {
        const bool is_by_lanes =
            row.extent == members_[i].size() && row.steps[k] * row.extent == members_[k].size();
        if (!is_by_lanes && all_[members_[k].target].depth < inside) return false;
      }
    }
    return true;
  }

  const Pieces& all_;
  std::span<const Piece> members_;
  std::vector<std::vector<Touch>> by_member_;
  std::map<BufferId, std::vector<Touch>> by_buffer_;  ///< Those that the loop writes; writes first.
};

}  // namespace

std::optional<Row> find_loop_row(const Pieces& all, std::span<const Piece> members) {
  const auto largest = std::ranges::max_element(members, {}, &Piece::size);
  const bool has_batch = std::ranges::any_of(members, [](const Piece& piece) {
    return piece.multiplies_matrices() || (piece.steers() && piece.size() > 1);
  });
  const RowSearch search(all, members);
  std::optional<Row> best;
  for (std::size_t loop = 0; loop < largest->extents.size(); ++loop) {
    const std::int64_t extent = largest->extents[loop];
    const bool is_worth_it =
        !is_small(extent) || (has_batch && !is_large(largest->size() / extent));
    if (!largest->parallel[loop] || !is_worth_it ||
        (best && size_class(extent) <= size_class(best->extent))) {
      continue;
    }
    if (auto row = search.from(static_cast<std::size_t>(largest - members.begin()), loop)) {
      best = std::move(row);
    }
  }
  return best;
}

bool fits_one_program(const Pieces& all, std::span<const Piece> members) {
  int cost = 0;
  for (const Piece& piece : members) {
    cost += piece.cost;
    if (piece.gemm || cost > budget::kSteppedCost) return false;
  }
  const bool suits_one_tile = std::ranges::all_of(members, [](const Piece& piece) {
    return piece.size() <=
           (piece.multiplies_matrices() ? budget::kSerialProductPoints : budget::kSerialPoints);
  });
  return suits_one_tile || find_loop_row(all, members);
}

}  // namespace hotfuse::ir
