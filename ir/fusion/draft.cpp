#include "ir/fusion/draft.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

namespace hotfuse::ir {
namespace {

/// All or part of one of a piece's loops.
struct Strand {
  RowPlace place;
  std::int64_t extent;
};

/// The piece, with the rows as its first loops and what they leave of its own loops after them.
Piece along_rows(Piece piece, std::span<const Row> rows, std::size_t member) {
  std::vector<Strand> strands;
  for (const Row& row : rows) strands.push_back({locate(piece, row.steps[member]), row.extent});
  std::vector<Strand> taken = strands;
  std::ranges::sort(taken, {}, [](const Strand& strand) { return -strand.place.factor; });
  for (std::size_t loop = 0; loop < piece.extents.size(); ++loop) {
    std::int64_t top = piece.extents[loop];
    for (const Strand& row : taken) {
      if (row.place.loop != loop) continue;
      const std::int64_t end = row.place.factor * row.extent;
      if (top > end) strands.push_back({{loop, end}, top / end});
      top = row.place.factor;
    }
    if (top > 1) strands.push_back({{loop, 1}, top});
  }
  if (rows.empty()) strands.insert(strands.begin(), {{0, 0}, 1});

  const std::vector<bool> reduced = std::exchange(piece.reduced, {});
  piece.extents.clear();
  for (const Strand& strand : strands) {
    piece.extents.push_back(strand.extent);
    piece.reduced.push_back(strand.extent == 1 ? piece.role == Piece::Role::Partials
                                               : reduced[strand.place.loop]);
  }
  IntVector old;
  piece.each_linear([&](Linear& linear) {
    old = linear.strides;
    linear.strides.clear();
    for (const auto& [place, extent] : strands) {
      linear.strides.push_back(extent == 1 ? 0 : old[place.loop] * place.factor);
    }
  });
  return piece;
}

/// Whether a piece or a stage walks `axis` and the next one as a single axis.
bool can_join(auto& nest, std::size_t axis) {
  bool holds = nest.reduced[axis] == nest.reduced[axis + 1];
  nest.each_linear([&](const Linear& linear) {
    holds = holds && linear.strides[axis] == linear.strides[axis + 1] * nest.extents[axis + 1];
  });
  return holds;
}

void join(auto& nest, std::size_t axis) {
  const auto at = static_cast<std::ptrdiff_t>(axis);
  nest.extents[axis + 1] *= nest.extents[axis];
  nest.extents.erase(nest.extents.begin() + at);
  nest.reduced.erase(nest.reduced.begin() + at);
  nest.each_linear([&](Linear& linear) { linear.strides.erase(linear.strides.begin() + at); });
}

class Drafter {
 public:
  Drafter(const Pieces& pieces, const std::vector<bool>& escapes)
      : pieces_(pieces), escapes_(escapes) {}

  Draft run(const Tiling& tiling) && {
    align(tiling);
    choose_parallel_axes(std::max<std::size_t>(tiling.rows.size(), 1));
    for (std::size_t member = 0; member < members_.size(); ++member) assign_stage(member);
    for (std::size_t stage = 0; stage < draft_.stages.size(); ++stage) fill(stage);
    return std::move(draft_);
  }

 private:
  void align(const Tiling& tiling) {
    std::vector<std::size_t> order(tiling.members.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](std::size_t member) { return tiling.members[member]; });
    const std::size_t largest = std::ranges::max(order, {}, [&](std::size_t member) {
      return pieces_.pieces[tiling.members[member]].size();
    });
    std::vector<Row> rows = tiling.rows;
    std::ranges::sort(rows, {}, [&](const Row& row) { return -row.steps[largest]; });
    for (const std::size_t member : order) {
      Piece& piece =
          members_.emplace_back(along_rows(pieces_.pieces[tiling.members[member]], rows, member));
      if (piece.role != Piece::Role::Finish) continue;
      const auto groups = std::find(piece.reduced.begin(), piece.reduced.end(), true);
      piece.extents[static_cast<std::size_t>(groups - piece.reduced.begin())] =
          pieces_[piece.reads[0].buffer].size / pieces_[piece.target].size;
    }
  }

  /// Short rows at the end become inner axes, so that a tile is worth the cost of finding it.
  void choose_parallel_axes(std::size_t rows) {
    for (std::size_t axis = rows - 1; axis-- > 0;) {
      if (!std::ranges::all_of(members_, [&](Piece& piece) { return can_join(piece, axis); })) {
        continue;
      }
      for (Piece& piece : members_) join(piece, axis);
      --rows;
    }
    const auto is_long = [&](const Piece& piece) {
      return is_large(element_count(Ints(piece.extents).subspan(rows - 1)));
    };
    while (rows > 1 && std::ranges::none_of(members_, is_long)) --rows;
    const Ints parallel = Ints(members_[0].extents).first(rows);
    draft_.parallel.assign(parallel.begin(), parallel.end());
  }

  [[nodiscard]] std::optional<std::size_t> writer_of(const Read& read) const {
    if (!read.is_load()) return std::nullopt;
    const auto found = std::ranges::find(members_, read.buffer, &Piece::target);
    if (found == members_.end()) return std::nullopt;
    return found - members_.begin();
  }

  void assign_stage(std::size_t member) {
    const Piece& piece = members_[member];
    std::size_t stage = 0;
    for (const Read& read : piece.reads) {
      const std::optional<std::size_t> writer = writer_of(read);
      if (!writer) continue;
      const Piece& source = members_[*writer];
      const bool in_step = source.kind == Sink::Kind::Store && source.extents == piece.extents &&
                           source.write == read.at && read.guards.empty();
      stage = std::max(stage, stage_of_[*writer] + (in_step ? 0 : 1));
    }
    const bool reduces = piece.kind != Sink::Kind::Store;
    const bool is_finish = piece.role == Piece::Role::Finish;
    const auto fits = [&](const DraftStage& other) {
      return other.extents == piece.extents && other.is_finish == is_finish &&
             (!reduces || !other.reduces() || other.reduced == piece.reduced);
    };
    while (stage < draft_.stages.size() && !fits(draft_.stages[stage])) ++stage;
    if (stage == draft_.stages.size()) {
      draft_.stages.push_back(
          {.extents = piece.extents, .reduced = piece.reduced, .is_finish = is_finish});
    }
    if (reduces) draft_.stages[stage].reduced = piece.reduced;
    stage_of_.push_back(stage);
  }

  [[nodiscard]] bool is_read_after(BufferId buffer, std::size_t stage) const {
    for (std::size_t member = 0; member < members_.size(); ++member) {
      if (stage_of_[member] <= stage) continue;
      for (const Read& read : members_[member].reads) {
        if (read.is_load() && read.buffer == buffer) return true;
      }
    }
    return false;
  }

  /// Builds a stage's one scalar program from those of its members.
  void fill(std::size_t number) {
    DraftStage& stage = draft_.stages[number];
    ScalarBuilder body;
    std::vector<ValueId> results;
    std::vector<ValueId> computed(members_.size());
    const auto port = [&](const Read& read) {
      const std::optional<std::size_t> writer = writer_of(read);
      if (writer && stage_of_[*writer] == number) return computed[*writer];
      auto found = std::ranges::find(stage.reads, read);
      if (found == stage.reads.end()) found = stage.reads.insert(found, read);
      return body.input(read.dtype, static_cast<std::size_t>(found - stage.reads.begin()));
    };
    for (std::size_t member = 0; member < members_.size(); ++member) {
      if (stage_of_[member] != number) continue;
      const Piece& piece = members_[member];
      std::vector<ValueId> inputs;
      for (const Read& read : piece.reads) inputs.push_back(port(read));
      const std::vector<ValueId> values = body.append(piece.body, inputs);
      computed[member] = values[0];
      stage.cost += piece.cost;
      if (!escapes_[index(piece.target)] && !is_read_after(piece.target, number)) continue;
      results.insert(results.end(), values.begin(), values.end());
      stage.writes.push_back({piece.kind, piece.combiner, piece.target, piece.write,
                              piece.role == Piece::Role::Partials});
    }
    stage.body = body.finish(results);
  }

  const Pieces& pieces_;
  const std::vector<bool>& escapes_;
  std::vector<Piece> members_;  ///< In the graph's order.
  std::vector<std::size_t> stage_of_;
  Draft draft_;
};

}  // namespace

bool DraftStage::reduces() const {
  return std::find(reduced.begin(), reduced.end(), true) != reduced.end();
}

Draft draft_stages(const Pieces& pieces, const Tiling& tiling, const std::vector<bool>& escapes) {
  return Drafter(pieces, escapes).run(tiling);
}

void coalesce_inner_axes(DraftStage& stage, std::size_t parallel_axes) {
  for (std::size_t axis = stage.extents.size() - 1; axis-- > parallel_axes;) {
    if (can_join(stage, axis)) join(stage, axis);
  }
}

}  // namespace hotfuse::ir
