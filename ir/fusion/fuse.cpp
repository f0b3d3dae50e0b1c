// One greedy pass over the pieces, in order. Each new piece takes in the clusters that it reads
// from, or reads beside, where they can share a tiling.
//
// Levels keep the result free of cycles without any search: every edge between clusters goes to a
// higher level, so clusters can merge at a level if none of them has a reader at or below it.
#include "ir/fusion/fuse.hpp"

#include <algorithm>
#include <limits>
#include <tuple>

namespace hotfuse::ir {
namespace {

using ClusterId = std::uint32_t;

struct Growing {
  /// The parts of a Concat are all members of one, so that a reader has one thing to wait for.
  /// They share no rows, and are parted again at the end.
  Tiling tiling;
  int level = 0;
  int first_reader = std::numeric_limits<int>::max();  ///< At most the level of any reader.
  int cost = 0;
  int stages = 1;  ///< An estimate.
};

/// A cluster that the new piece could join.
struct Candidate {
  ClusterId cluster = 0;
  bool is_producer = false;
  Reason refusal;
};

/// Why a piece shares a tile program with no other.
Reason isolation(const Piece& piece) {
  if (piece.role == Piece::Role::Part) return reason::kAssembled;
  return piece.kind == Sink::Kind::Contract ? reason::kProduct : Reason{};
}

/// Whether every tile of a piece is one run of its points, apart from a few outer loops.
bool has_compact_tiles(const Piece& piece, const Tiling& tiling, std::size_t member) {
  std::int64_t least = piece.size();
  for (const Row& row : tiling.rows) least = std::min(least, row.steps[member]);
  return is_small(piece.size() / (least * tiling.row_count()));
}

class Fuser {
 public:
  explicit Fuser(const Pieces& pieces)
      : pieces_(pieces),
        home_(pieces.pieces.size()),
        refusals_(pieces.pieces.size()),
        last_reader_(pieces.buffers.size()) {}

  Partition run() && {
    for (std::uint32_t piece = 0; piece < pieces_.pieces.size(); ++piece) add(piece);
    return finish();
  }

 private:
  /// Calls `visit(buffer, writer)` for each buffer that `piece` must wait for.
  template <class Visit>
  void each_dependence(std::uint32_t piece, Visit visit) const {
    const auto wait_for = [&](BufferId buffer) {
      const std::vector<std::uint32_t>& writers = pieces_[buffer].writers;
      // The one writer that waits for its own buffer is an Update's patch, which follows its base.
      if (!writers.empty()) visit(buffer, writers.back() == piece ? writers[0] : writers.back());
    };
    for (const Read& read : pieces_.pieces[piece].reads) {
      if (read.is_load()) wait_for(read.buffer);
    }
    for (const BufferId buffer : pieces_.pieces[piece].after) wait_for(buffer);
  }

  /// Whether a read takes as many elements as the piece has points, so that sharing it saves a
  /// pass.
  [[nodiscard]] bool is_stream(const Piece& piece, const Read& read) const {
    return read.is_load() && piece.size() > 1 && pieces_[read.buffer].size == piece.size();
  }

  [[nodiscard]] std::vector<Candidate> find_candidates(std::uint32_t piece) const {
    std::vector<Candidate> found;
    each_dependence(
        piece, [&](BufferId, std::uint32_t writer) { found.push_back({home_[writer], true, {}}); });
    for (const Read& read : pieces_.pieces[piece].reads) {
      if (!is_stream(pieces_.pieces[piece], read)) continue;
      if (const auto reader = last_reader_[index(read.buffer)]) {
        found.push_back({home_[*reader], false, {}});
      }
    }
    std::ranges::sort(found, {}, [&](const Candidate& candidate) {
      return std::tuple(candidate.cluster, !candidate.is_producer);
    });
    found.erase(std::ranges::unique(found, {}, &Candidate::cluster).begin(), found.end());
    std::ranges::sort(found, {}, [&](const Candidate& candidate) {
      return std::tuple(!candidate.is_producer, -clusters_[candidate.cluster].level,
                        candidate.cluster);
    });
    return found;
  }

  /// The accesses that tie `piece` to a cluster, with a dependence first if there is one.
  [[nodiscard]] std::vector<Link> links_to(const Piece& piece, const Tiling& tiling) const {
    std::vector<Link> links;
    for (std::size_t member = 0; member < tiling.members.size(); ++member) {
      const Piece& other = pieces_.pieces[tiling.members[member]];
      for (const Read& read : piece.reads) {
        if (!read.is_load()) continue;
        if (read.buffer == other.target) links.push_back({member, &other.write, &read.at, true});
        if (!is_stream(piece, read)) continue;
        for (const Read& theirs : other.reads) {
          if (theirs.buffer == read.buffer && is_stream(other, theirs)) {
            links.push_back({member, &theirs.at, &read.at, false});
          }
        }
      }
    }
    const auto guide = std::ranges::find_if(links, &Link::is_dependence);
    if (guide != links.end()) std::iter_swap(links.begin(), guide);
    return links;
  }

  /// The most points that any member has for one index of the parallel axes.
  [[nodiscard]] std::int64_t row_size(const Tiling& tiling) const {
    std::int64_t largest = 1;
    for (const std::uint32_t member : tiling.members) {
      largest = std::max(largest, pieces_.pieces[member].size());
    }
    return largest / tiling.row_count();
  }

  /// Whether the merged tiling leaves enough tiles, and tiles that are cheap to walk.
  [[nodiscard]] bool is_worthwhile(const Tiling& both, const Tiling& later, const Tiling& earlier,
                                   std::span<const Link> links) const {
    const Piece& piece = pieces_.pieces[later.members[0]];
    const std::int64_t row = row_size(both);
    const bool grew = row > std::max(row_size(later), row_size(earlier));
    if (both.rows.empty()) {
      // One tile does all. A scalar must not draw whole tensors into it: an update of many
      // tensors would become one long program, where it could be a table over a short one.
      const bool shares_a_tensor = std::ranges::any_of(links, [&](const Link& link) {
        return std::ranges::count(link.ours->strides, 0) < std::ssize(link.ours->strides);
      });
      return !is_large(row) && (piece.size() == 1 || shares_a_tensor);
    }
    if (!grew || !is_large(row * both.row_count())) return true;
    for (std::size_t member = 0; member < both.members.size(); ++member) {
      if (!has_compact_tiles(pieces_.pieces[both.members[member]], both, member)) return false;
    }
    return !is_small(both.row_count()) || !is_large(row);
  }

  /// Takes `other` into `grown`, whose first member is the new piece, or says why not.
  Reason absorb(Growing& grown, const Growing& other) const {
    const Piece& piece = pieces_.pieces[grown.tiling.members[0]];
    if (piece.role == Piece::Role::Finish) return reason::kPartials;
    for (const Piece* each : {&piece, &pieces_.pieces[other.tiling.members[0]]}) {
      if (const Reason why = isolation(*each); !why.empty()) return why;
    }
    const std::vector<Link> links = links_to(piece, other.tiling);
    const bool in_step = std::ranges::all_of(
        links, [&](const Link& link) { return !link.is_dependence || *link.ours == *link.theirs; });
    const int stages = grown.stages + other.stages - (in_step ? 1 : 0);
    if (grown.cost + other.cost > budget::kProgramCost || stages > budget::kProgramStages ||
        grown.tiling.members.size() + other.tiling.members.size() > budget::kProgramPieces) {
      return reason::kBudget;
    }
    Tiling both = intersect(pieces_, grown.tiling, other.tiling, links);
    if (!is_worthwhile(both, grown.tiling, other.tiling, links)) return reason::kTiles;
    grown.tiling = std::move(both);
    grown.cost += other.cost;
    grown.stages = stages;
    grown.first_reader = std::min(grown.first_reader, other.first_reader);
    return {};
  }

  /// A total of many tensors' sums stays apart, or those would no longer be equal programs.
  [[nodiscard]] bool is_total(const Piece& piece, std::span<const Candidate> candidates) const {
    return piece.size() == 1 && std::ranges::count_if(candidates, [&](const Candidate& candidate) {
                                  const Tiling& tiling = clusters_[candidate.cluster].tiling;
                                  return pieces_.pieces[tiling.members.back()].size() > 1;
                                }) > 2;
  }

  /// The cluster that `piece` would have at `level`; none if a producer there cannot be taken in.
  std::optional<Growing> attempt(std::uint32_t piece, int level,
                                 std::vector<Candidate>& candidates) const {
    const Piece& added = pieces_.pieces[piece];
    // 0-d arithmetic costs an element nothing, but it still has to be compiled.
    Growing grown{.tiling = natural_tiling(pieces_, piece),
                  .level = level,
                  .cost = std::max(added.cost, static_cast<int>(added.body.instructions.size()))};
    const bool stays_apart = is_total(added, candidates);
    for (Candidate& candidate : candidates) {
      const Growing& other = clusters_[candidate.cluster];
      if (other.level <= level && other.first_reader > level) {
        candidate.refusal = stays_apart ? reason::kTiles : absorb(grown, other);
      } else if (candidate.refusal.empty()) {
        const Reason why = isolation(pieces_.pieces[other.tiling.members[0]]);
        candidate.refusal = why.empty() ? reason::kOrder : why;
      }
      if (!candidate.refusal.empty() && candidate.is_producer && other.level == level) {
        return std::nullopt;
      }
    }
    return grown;
  }

  void add(std::uint32_t piece) {
    std::vector<Candidate> candidates = find_candidates(piece);
    int level = 0;
    for (const Candidate& candidate : candidates) {
      if (candidate.is_producer) level = std::max(level, clusters_[candidate.cluster].level);
    }
    std::optional<Growing> grown;
    while (!grown) grown = attempt(piece, level++, candidates);

    for (const Candidate& candidate : candidates) {
      Growing& other = clusters_[candidate.cluster];
      if (candidate.refusal.empty()) {
        other = {};
      } else if (candidate.is_producer) {
        other.first_reader = std::min(other.first_reader, grown->level);
      }
    }
    note_refusals(piece, std::move(candidates));
    settle(piece, std::move(*grown));
  }

  void settle(std::uint32_t piece, Growing grown) {
    const Piece& added = pieces_.pieces[piece];
    const std::uint32_t first = pieces_[added.target].writers[0];
    if (first != piece && added.after.empty()) {
      home_[piece] = home_[first];
      Growing& parts = clusters_[home_[first]];
      parts.tiling.members.push_back(piece);
      parts.level = std::max(parts.level, grown.level);
      return;
    }
    for (const std::uint32_t member : grown.tiling.members) {
      home_[member] = static_cast<ClusterId>(clusters_.size());
    }
    clusters_.push_back(std::move(grown));
    if (!isolation(added).empty()) return;
    for (const Read& read : added.reads) {
      if (is_stream(added, read)) last_reader_[index(read.buffer)] = piece;
    }
  }

  void note_refusals(std::uint32_t piece, std::vector<Candidate> candidates) {
    std::ranges::sort(candidates, {}, &Candidate::cluster);
    each_dependence(piece, [&](BufferId buffer, std::uint32_t writer) {
      const Reason why =
          std::ranges::lower_bound(candidates, home_[writer], {}, &Candidate::cluster)->refusal;
      if (why.empty()) return;
      // Where only the tiles object, the reason for not inlining it says more.
      const Reason stored = pieces_[buffer].reason;
      const bool says_more = why == reason::kTiles && stored == reason::kReshape;
      refusals_[piece].push_back({pieces_[buffer].node, says_more ? stored : why});
    });
  }

  /// Moves each cluster to the last level that it can have. Updates of many tensors, which nothing
  /// reads, then meet at the end, after all that reads the values which they overwrite.
  Partition finish() {
    std::vector<ClusterId> order;
    for (ClusterId id = 0; id < clusters_.size(); ++id) {
      if (!clusters_[id].tiling.members.empty()) order.push_back(id);
    }
    const auto by_level = [&](ClusterId id) { return std::pair(clusters_[id].level, id); };
    std::ranges::sort(order, {}, by_level);

    Partition partition{.escapes = std::vector(pieces_.buffers.size(), false)};
    for (const BufferId output : pieces_.outputs) partition.escapes[index(output)] = true;
    std::vector<int> latest(clusters_.size(), 0);
    for (std::size_t i = order.size(); i-- > 0;) {
      const ClusterId id = order[i];
      clusters_[id].level = latest[id];
      for (const std::uint32_t member : clusters_[id].tiling.members) {
        each_dependence(member, [&](BufferId buffer, std::uint32_t writer) {
          if (home_[writer] == id) return;
          partition.escapes[index(buffer)] = true;
          latest[home_[writer]] = std::min(latest[home_[writer]], latest[id] - 1);
        });
      }
    }
    std::ranges::sort(order, {}, by_level);
    for (const ClusterId id : order) {
      const int level = clusters_[id].level - clusters_[order.front()].level;
      Tiling& tiling = clusters_[id].tiling;
      if (pieces_.pieces[tiling.members[0]].role != Piece::Role::Part) {
        partition.clusters.push_back(make_cluster(std::move(tiling), level));
        continue;
      }
      for (const std::uint32_t part : tiling.members) {
        partition.clusters.push_back(make_cluster(natural_tiling(pieces_, part), level));
      }
    }
    return partition;
  }

  [[nodiscard]] Cluster make_cluster(Tiling tiling, int level) const {
    Cluster cluster{std::move(tiling), level, {}};
    for (const std::uint32_t member : cluster.tiling.members) {
      cluster.cuts.insert(cluster.cuts.end(), refusals_[member].begin(), refusals_[member].end());
    }
    return cluster;
  }

  const Pieces& pieces_;
  std::vector<Growing> clusters_;  ///< One that was taken in is left without members.
  std::vector<ClusterId> home_;    ///< For each piece.
  std::vector<std::vector<Cut>> refusals_;
  std::vector<std::optional<std::uint32_t>> last_reader_;  ///< For each buffer.
};

}  // namespace

Partition fuse(const Pieces& pieces) { return Fuser(pieces).run(); }

}  // namespace hotfuse::ir
