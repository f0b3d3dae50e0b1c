#include "ir/fusion/merge.hpp"

#include <algorithm>

namespace hotfuse::ir {
namespace {

/// Whether every tile of a piece is one run of its points, apart from a few outer loops.
bool has_compact_tiles(const Piece& piece, const Tiling& tiling, std::size_t member) {
  std::int64_t least = piece.size();
  for (const Row& row : tiling.rows) least = std::min(least, row.steps[member]);
  return is_small(piece.size() / (least * tiling.row_count()));
}

/// The accesses that tie the first `added` members of `later` to `earlier`, dependences first.
std::vector<Link> find_links(const Pieces& pieces, const Tiling& later, std::size_t added,
                             const Tiling& earlier) {
  std::vector<Link> links;
  for (std::size_t ours = 0; ours < added; ++ours) {
    const Piece& piece = pieces.pieces[later.members[ours]];
    for (const Read& read : piece.reads) {
      if (!read.is_load()) continue;
      for (const std::uint32_t writer : pieces[read.buffer].writers) {
        const auto found = std::ranges::find(earlier.members, writer);
        if (found == earlier.members.end()) continue;
        links.push_back({static_cast<std::size_t>(found - earlier.members.begin()),
                         &pieces.pieces[writer].write, ours, &read.at, true});
      }
    }
  }
  const Piece& piece = pieces.pieces[later.members[0]];
  for (const Read& read : piece.reads) {
    if (piece.unit != 0 || !is_stream(pieces, piece, read)) continue;
    for (std::size_t member = 0; member < earlier.members.size(); ++member) {
      const Piece& other = pieces.pieces[earlier.members[member]];
      for (const Read& theirs : other.reads) {
        if (theirs.buffer == read.buffer && is_stream(pieces, other, theirs)) {
          links.push_back({member, &theirs.at, 0, &read.at, false});
        }
      }
    }
  }
  return links;
}

class Merger {
 public:
  Merger(const Pieces& pieces, const Group& later, std::size_t added, const Group& earlier)
      : pieces_(pieces),
        later_(later),
        earlier_(earlier),
        piece_(pieces.pieces[later.tiling.members[0]]),
        links_(find_links(pieces, later.tiling, added, earlier.tiling)),
        is_stepped_(later.is_stepped || earlier.is_stepped) {}

  [[nodiscard]] int stages() const {
    const bool in_step = std::ranges::all_of(
        links_, [](const Link& link) { return !link.is_dependence || *link.ours == *link.theirs; });
    return later_.stages + earlier_.stages - (in_step ? 1 : 0);
  }

  [[nodiscard]] bool is_within_budget() const {
    const int cost = later_.cost + earlier_.cost;
    const std::size_t members = later_.tiling.members.size() + earlier_.tiling.members.size();
    return is_stepped_ ? cost <= budget::kSteppedCost && members <= budget::kSteppedPieces
                       : cost <= budget::kProgramCost && members <= budget::kProgramPieces &&
                             stages() <= budget::kProgramStages;
  }

  [[nodiscard]] std::optional<Tiling> tiling(bool may_replicate) const {
    Tiling both = intersect(pieces_, later_.tiling, earlier_.tiling, links_);
    if (const std::optional<bool> keeps_later = side_to_keep(both)) {
      if (!may_replicate) return std::nullopt;
      return replicate(later_.tiling, earlier_.tiling, *keeps_later);
    }
    if (both.rows.empty() ? suits_one_tile() : has_good_tiles(both)) return both;
    return std::nullopt;
  }

 private:
  /// Where a batch would lose its rows to something small, every tile repeats that instead.
  [[nodiscard]] std::optional<bool> side_to_keep(const Tiling& both) const {
    const auto is_cheap = [](const Group& group) {
      return !group.is_stepped && !group.has_partials && group.work <= budget::kReplicatedWork;
    };
    if (links_.empty() || !links_[0].is_dependence) return std::nullopt;
    if (later_.is_batched && is_cheap(earlier_) && !keeps_first_row(both, 0, later_.tiling)) {
      return true;
    }
    const bool reads_no_row = std::ranges::all_of(links_, [&](const Link& link) {
      return !link.is_dependence || earlier_.tiling.replicates(link.their_member);
    });
    if (earlier_.is_batched && is_cheap(later_) && both.rows.empty() && reads_no_row) return false;
    return std::nullopt;
  }

  [[nodiscard]] bool suits_one_tile() const {
    // Beside a long loop that has no rows, more is worth doing in its tile.
    const auto yields = [](const Group& group, const Group& other) {
      return fits_one_tile(group) ||
             (!group.is_batched && other.tiling.rows.empty() && 8 * group.work <= other.work);
    };
    // A scalar must not draw whole tensors into its tile: an update of many tensors would become
    // one long program, where it could be a table over a short one.
    const bool shares_a_tensor = std::ranges::any_of(links_, [](const Link& link) {
      return std::ranges::count(link.ours->strides, 0) < std::ssize(link.ours->strides);
    });
    return yields(later_, earlier_) && yields(earlier_, later_) &&
           (piece_.size() == 1 || piece_.unit != 0 || shares_a_tensor);
  }

  /// Whether there are enough tiles, and they are cheap to walk.
  [[nodiscard]] bool has_good_tiles(const Tiling& both) const {
    const std::int64_t points = std::max(later_.points, earlier_.points);
    const std::int64_t row = points / both.row_count();
    const bool grew = row > std::max(later_.points / later_.tiling.row_count(),
                                     earlier_.points / earlier_.tiling.row_count());
    if (!grew || !is_large(points)) return true;
    for (std::size_t member = 0; member < both.members.size() && !is_stepped_; ++member) {
      if (!has_compact_tiles(pieces_.pieces[both.members[member]], both, member)) return false;
    }
    return !is_small(both.row_count()) || !is_large(row);
  }

  const Pieces& pieces_;
  const Group& later_;
  const Group& earlier_;
  const Piece& piece_;
  std::vector<Link> links_;
  bool is_stepped_;
};

}  // namespace

Group make_group(const Pieces& pieces, Tiling tiling) {
  Group group{.tiling = std::move(tiling)};
  for (const std::uint32_t member : group.tiling.members) {
    const Piece& piece = pieces.pieces[member];
    // 0-d arithmetic costs an element nothing, but it still has to be compiled.
    group.cost += std::max(piece.cost, static_cast<int>(piece.body.instructions.size()));
    group.points = std::max(group.points, piece.size());
    group.work +=
        static_cast<double>(piece.size()) * static_cast<double>(piece.rounds) * piece.cost;
    group.is_stepped |= piece.unit != 0 || piece.kind == Sink::Kind::Contract;
    group.is_batched |=
        !group.tiling.rows.empty() && (piece.unit != 0 || piece.multiplies_matrices());
    group.has_partials |= piece.role == Piece::Role::Partials;
  }
  return group;
}

Reason isolation(const Piece& piece) {
  if (piece.role == Piece::Role::Part) return reason::kAssembled;
  if (piece.nested) return reason::kLongLoop;
  return piece.gemm ? reason::kLibrary : Reason{};
}

bool is_stream(const Pieces& pieces, const Piece& piece, const Read& read) {
  return read.is_load() && piece.size() > 1 && pieces[read.buffer].size == piece.size() &&
         !read.at.chooses();
}

Tiling shared_tiling(const Pieces& pieces, const Tiling& later, const Tiling& earlier) {
  return intersect(pieces, later, earlier,
                   find_links(pieces, later, later.members.size(), earlier));
}

bool keeps_first_row(const Tiling& both, std::size_t first, const Tiling& part) {
  const Row& wanted = part.rows.at(0);
  return std::ranges::any_of(both.rows, [&](const Row& row) {
    return row.extent == wanted.extent &&
           same(Ints(row.steps).subspan(first, wanted.steps.size()), wanted.steps);
  });
}

bool fits_one_tile(const Group& group) {
  if (group.tiling.rows.empty()) return true;
  return !is_large(group.points) && (!group.is_batched || is_small(group.tiling.rows[0].extent));
}

Reason absorb(const Pieces& pieces, Group& grown, std::size_t added, const Group& other,
              bool saves_a_launch) {
  const Piece& piece = pieces.pieces[grown.tiling.members[0]];
  if (piece.role == Piece::Role::Finish) return reason::kPartials;
  for (const Piece* each : {&piece, &pieces.pieces[other.tiling.members[0]]}) {
    if (const Reason why = isolation(*each); !why.empty()) return why;
  }
  const Merger merger(pieces, grown, added, other);
  if (!merger.is_within_budget()) return reason::kBudget;
  std::optional<Tiling> both = merger.tiling(saves_a_launch);
  if (!both) return reason::kTiles;
  const bool is_batched = !both->rows.empty() && (grown.is_batched || other.is_batched);
  grown = {.tiling = std::move(*both),
           .cost = grown.cost + other.cost,
           .stages = merger.stages(),
           .points = std::max(grown.points, other.points),
           .work = grown.work + other.work,
           .is_stepped = grown.is_stepped || other.is_stepped,
           .is_batched = is_batched,
           .has_partials = grown.has_partials || other.has_partials};
  return {};
}

}  // namespace hotfuse::ir
