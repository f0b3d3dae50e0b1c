// One greedy pass over the pieces, in order. Each new piece, or loop of them, takes in the clusters
// that it reads from, or reads beside, where they can share a tiling.
//
// Levels keep the result free of cycles without any search: every edge between clusters goes to a
// higher level, so clusters can merge at a level if none of them has a reader at or below it.
#include "ir/fusion/fuse.hpp"

#include <algorithm>
#include <limits>
#include <numeric>
#include <tuple>
#include <utility>

#include "ir/fusion/loop_rows.hpp"
#include "ir/fusion/merge.hpp"
#include "ir/fusion/reductions.hpp"

namespace hotfuse::ir {
namespace {

using ClusterId = std::uint32_t;

struct Growing : Group {
  int level = 0;
  int first_reader = std::numeric_limits<int>::max();  ///< At most the level of any reader.
};

/// A cluster that the new pieces could join.
struct Candidate {
  ClusterId cluster = 0;
  bool is_producer = false;
  Reason refusal;
};

/// A buffer that a piece needs, and its last writer before that.
struct Wait {
  BufferId buffer;
  std::uint32_t writer;
};

/// For each buffer, whether it goes into a matrix product, at once or through other pieces.
std::vector<bool> find_product_inputs(const Pieces& all) {
  std::vector<bool> feeds(all.buffers.size());
  for (std::size_t i = all.pieces.size(); i-- > 0;) {
    const Piece& piece = all.pieces[i];
    if (piece.kind != Sink::Kind::Contract && !feeds[index(piece.target)]) continue;
    for (const Read& read : piece.reads) {
      if (read.is_load()) feeds[index(read.buffer)] = true;
    }
  }
  return feeds;
}

class Fuser {
 public:
  Fuser(Pieces& pieces, bool fuses)
      : pieces_(pieces), fuses_(fuses), feeds_product_(find_product_inputs(pieces)) {}

  Partition run() && {
    std::vector<Piece> pending = std::exchange(pieces_.pieces, {});
    for (Buffer& buffer : pieces_.buffers) buffer.writers.clear();
    for (std::size_t next = 0; next < pending.size();) {
      const auto first = static_cast<std::uint32_t>(pieces_.pieces.size());
      const std::uint32_t unit = pending[next].unit;
      std::optional<Piece> finish = unit == 0 ? split_if_better(pending[next]) : std::nullopt;
      do {
        admit(std::move(pending[next++]), first);
      } while (unit != 0 && next < pending.size() && pending[next].unit == unit);
      add(first);
      if (!finish) continue;
      admit(std::move(*finish), first + 1);
      add(first + 1);
    }
    return finish();
  }

 private:
  /// What `piece` must wait for, among the pieces before `first`.
  [[nodiscard]] std::vector<Wait> waits_of(const Piece& piece, std::size_t first) const {
    std::vector<Wait> waits;
    const auto wait_for = [&](BufferId buffer) {
      const std::vector<std::uint32_t>& writers = pieces_[buffer].writers;
      if (!writers.empty() && writers.back() < first) waits.push_back({buffer, writers.back()});
    };
    for (const Read& read : piece.reads) {
      if (read.is_load()) wait_for(read.buffer);
    }
    std::ranges::for_each(piece.after, wait_for);
    return waits;
  }

  void admit(Piece piece, std::uint32_t first) {
    waits_.push_back(waits_of(piece, first));
    append(pieces_, std::move(piece));
    home_.emplace_back();
    refusals_.emplace_back();
    last_reader_.resize(pieces_.buffers.size());
  }

  /// Whether a reduction is best summed group by group, in the tiles of a batch that it reduces.
  /// Nothing if no batch is there to join.
  std::optional<bool> crosses_batch(Piece& piece) {
    const Growing* producer = nullptr;
    for (const Wait& wait : waits_of(piece, pieces_.pieces.size())) {
      const Growing& other = clusters_[home_[wait.writer]];
      if (producer == nullptr || std::pair(other.level, other.is_batched) >
                                     std::pair(producer->level, producer->is_batched)) {
        producer = &other;
      }
    }
    if (!fuses_ || producer == nullptr || !producer->is_batched) return std::nullopt;
    const auto number = static_cast<std::uint32_t>(pieces_.pieces.size());
    const auto shared_along = [&](const std::vector<bool>& axes) {
      pieces_.pieces.push_back(piece);
      pieces_.pieces.back().parallel = axes;
      Tiling both = shared_tiling(pieces_, natural_tiling(pieces_, number), producer->tiling);
      pieces_.pieces.pop_back();
      return both;
    };
    const Tiling along = shared_along(piece.parallel);
    if (keeps_first_row(along, 1, producer->tiling)) return false;
    const Tiling across = shared_along(piece.reduced);
    const bool goes_on = feeds_product_[index(piece.target)];
    if (!along.rows.empty() && (goes_on || along.row_count() >= across.row_count())) return false;
    if (across.rows.empty() || pieces_[piece.target].size > budget::kPartialElements ||
        (goes_on && fits_one_tile(*producer))) {
      return std::nullopt;
    }
    return true;
  }

  /// Makes `piece` write partials if that is better, and then returns the piece that finishes them.
  std::optional<Piece> split_if_better(Piece& piece) {
    if (piece.gemm || (piece.kind != Sink::Kind::Reduce && piece.kind != Sink::Kind::Contract)) {
      return std::nullopt;
    }
    std::optional<std::vector<bool>> axes = axes_to_split(piece);
    if (const std::optional<bool> crosses = crosses_batch(piece)) {
      axes = *crosses ? std::optional(piece.reduced) : std::nullopt;
    }
    if (!axes) return std::nullopt;
    return split_reduction(pieces_, piece, std::move(*axes));
  }

  [[nodiscard]] std::vector<Candidate> find_candidates(const Tiling& added) const {
    std::vector<Candidate> found;
    for (const std::uint32_t member : added.members) {
      for (const Wait& wait : waits_[member]) found.push_back({home_[wait.writer], true, {}});
      const Piece& piece = pieces_.pieces[member];
      for (const Read& read : piece.reads) {
        if (piece.unit != 0 || !is_stream(pieces_, piece, read)) continue;
        if (const auto reader = last_reader_[index(read.buffer)]) {
          found.push_back({home_[*reader], false, {}});
        }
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

  /// A total of many tensors' sums stays apart, or those would no longer be equal programs.
  [[nodiscard]] bool is_total(const Piece& piece, std::span<const Candidate> candidates) const {
    return piece.size() == 1 && std::ranges::count_if(candidates, [&](const Candidate& candidate) {
                                  const Tiling& tiling = clusters_[candidate.cluster].tiling;
                                  return pieces_.pieces[tiling.members.back()].size() > 1;
                                }) > 2;
  }

  /// The cluster that the new pieces would have at `level`; none if a producer there cannot be
  /// taken in.
  std::optional<Growing> attempt(const Group& added, int level,
                                 std::vector<Candidate>& candidates) const {
    Growing grown{added, level};
    const Piece& piece = pieces_.pieces[added.tiling.members[0]];
    const bool stays_apart = piece.unit == 0 && is_total(piece, candidates);
    for (Candidate& candidate : candidates) {
      const Growing& other = clusters_[candidate.cluster];
      if (!fuses_) {
        candidate.refusal = reason::kOff;
      } else if (other.level <= level && other.first_reader > level) {
        candidate.refusal = stays_apart ? reason::kTiles
                                        : absorb(pieces_, grown, added.tiling.members.size(), other,
                                                 other.level == level);
        if (candidate.refusal.empty()) {
          grown.first_reader = std::min(grown.first_reader, other.first_reader);
        }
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

  /// The pieces from `first` on: one, or all those of a loop.
  [[nodiscard]] Tiling new_tiling(std::uint32_t first) const {
    if (pieces_.pieces[first].unit == 0) return natural_tiling(pieces_, first);
    Tiling tiling{std::vector<std::uint32_t>(pieces_.pieces.size() - first), {}};
    std::iota(tiling.members.begin(), tiling.members.end(), first);
    if (auto row = find_loop_row(pieces_, std::span(pieces_.pieces).subspan(first))) {
      tiling.rows.push_back(std::move(*row));
    }
    return tiling;
  }

  void add(std::uint32_t first) {
    const Group added = make_group(pieces_, new_tiling(first));
    std::vector<Candidate> candidates = find_candidates(added.tiling);
    int level = 0;
    for (const Candidate& candidate : candidates) {
      if (candidate.is_producer) level = std::max(level, clusters_[candidate.cluster].level);
    }
    std::optional<Growing> grown;
    while (!grown) grown = attempt(added, level++, candidates);

    for (const Candidate& candidate : candidates) {
      Growing& other = clusters_[candidate.cluster];
      if (candidate.refusal.empty()) {
        other = {};
      } else if (candidate.is_producer) {
        other.first_reader = std::min(other.first_reader, grown->level);
      }
    }
    std::ranges::sort(candidates, {}, &Candidate::cluster);
    for (const std::uint32_t member : added.tiling.members) note_refusals(member, candidates);
    settle(first, std::move(*grown));
  }

  /// The parts of a Concat are all members of one cluster, so that a reader has one thing to wait
  /// for. They share no rows, and are parted again at the end.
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
      if (is_stream(pieces_, added, read)) last_reader_[index(read.buffer)] = piece;
    }
  }

  /// `candidates` are in the order of their clusters.
  void note_refusals(std::uint32_t piece, std::span<const Candidate> candidates) {
    for (const auto [buffer, writer] : waits_[piece]) {
      const Reason why =
          std::ranges::lower_bound(candidates, home_[writer], {}, &Candidate::cluster)->refusal;
      if (why.empty()) continue;
      // Where only the tiles object, the reason for not inlining it says more.
      const Reason stored = pieces_[buffer].reason;
      const bool says_more =
          why == reason::kTiles && (stored == reason::kReshape || stored == reason::kIndexed);
      refusals_[piece].push_back({pieces_[buffer].node, says_more ? stored : why});
    }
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
        for (const auto [buffer, writer] : waits_[member]) {
          if (home_[writer] == id) continue;
          partition.escapes[index(buffer)] = true;
          latest[home_[writer]] = std::min(latest[home_[writer]], latest[id] - 1);
        }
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

  Pieces& pieces_;
  bool fuses_;
  std::vector<bool> feeds_product_;
  std::vector<std::vector<Wait>> waits_;  ///< For each piece; none within a loop's own.
  std::vector<Growing> clusters_;         ///< One that was taken in is left without members.
  std::vector<ClusterId> home_;           ///< For each piece.
  std::vector<std::vector<Cut>> refusals_;
  std::vector<std::optional<std::uint32_t>> last_reader_;  ///< For each buffer.
};

}  // namespace

Partition fuse(Pieces& pieces, const Machine& machine) {
  return Fuser(pieces, machine.fuses).run();
}

}  // namespace hotfuse::ir
