#include "ir/fusion/draft.hpp"

#include <algorithm>
#include <map>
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
  std::vector<Strand> taken;
  strands.reserve((2 * rows.size()) + piece.extents.size() + 1);
  for (const Row& row : rows) {
    const std::int64_t step = row.steps[member];
    strands.push_back(step == 0 ? Strand{{0, 0}, 1}
                                : taken.emplace_back(Strand{locate(piece, step), row.extent}));
  }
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
    linear.strides.reserve(strands.size());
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

/// A tile of a product needs all of one of its last two kept axes: the shorter, or else the last.
void keep_one_row_of_products(const Pieces& pieces, Tiling& tiling) {
  for (std::size_t member = 0; member < tiling.members.size(); ++member) {
    const Piece& piece = pieces.pieces[tiling.members[member]];
    if (!piece.multiplies_matrices() || tiling.replicates(member)) continue;
    const auto loop_of = [&](const Row& row) { return locate(piece, row.steps[member]).loop; };
    const std::size_t n = piece.extents.size() - 2;
    const auto has = [&](std::size_t loop) {
      return std::ranges::find(tiling.rows, loop, loop_of) != tiling.rows.end();
    };
    if (!has(n) || !has(n - 1)) continue;
    const std::size_t whole = size_class(piece.extents[n]) > size_class(piece.extents[n - 1]) &&
                                      is_large(piece.extents[n] * piece.extents[n + 1])
                                  ? n - 1
                                  : n;
    std::erase_if(tiling.rows, [&](const Row& row) { return loop_of(row) == whole; });
  }
}

/// A piece, and its place among the stages.
struct Member : Piece {
  bool is_replicated = false;
  std::size_t stage = 0;
  bool is_read_later = false;
  ValueId value{};  ///< In its stage's program, once that has been built as far.
  /// For each read, the member that hands it over in a register, if one does.
  std::vector<std::optional<std::size_t>> sources;
};

/// The members that have touched a buffer so far.
struct History {
  std::vector<std::size_t> writers;
  std::vector<std::size_t> readers;  ///< Since the last writer.
};

class Drafter {
 public:
  Drafter(const Pieces& pieces, const std::vector<bool>& escapes)
      : pieces_(pieces), escapes_(escapes) {}

  Draft run(Tiling tiling) && {
    keep_one_row_of_products(pieces_, tiling);
    align(tiling);
    choose_parallel_axes(std::max<std::size_t>(tiling.rows.size(), 1));
    for (std::size_t member = 0; member < members_.size(); ++member) {
      close_loops(members_[member].depth);
      assign_stage(member);
      if (members_[member].steers()) steer(members_[member]);
    }
    close_loops(0);
    for (std::size_t stage = 0; stage < draft_.stages.size(); ++stage) fill(stage);
    draft_.is_stepped =
        draft_.stages.size() > 1 && std::ranges::any_of(draft_.stages, [](const DraftStage& stage) {
          return stage.steers() || stage.contracts();
        });
    return std::move(draft_);
  }

 private:
  void align(const Tiling& tiling) {
    std::vector<std::size_t> order(tiling.members.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](std::size_t member) { return tiling.members[member]; });
    const std::size_t largest = std::ranges::max(order, {}, [&](std::size_t member) {
      return tiling.replicates(member) ? 0 : pieces_.pieces[tiling.members[member]].size();
    });
    std::vector<Row> rows = tiling.rows;
    std::ranges::sort(rows, {}, [&](const Row& row) { return -row.steps[largest]; });
    members_.reserve(order.size());
    for (const std::size_t member : order) {
      Piece& piece = members_.emplace_back(
          Member{along_rows(pieces_.pieces[tiling.members[member]], rows, member),
                 tiling.replicates(member)});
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
    const Ints parallel =
        Ints(std::ranges::find(members_, false, &Member::is_replicated)->extents).first(rows);
    draft_.parallel.assign(parallel.begin(), parallel.end());
  }

  /// Stages never share a step that steers, nor move across one.
  void add_steering(DraftStage stage) {
    draft_.stages.push_back(std::move(stage));
    in_stage_.emplace_back();
    first_open_ = draft_.stages.size();
  }

  void steer(Member& member) {
    member.is_read_later = true;
    const bool enters = member.role == Piece::Role::Trips;
    add_steering({.reads = {{.dtype = pieces_[member.target].dtype, .buffer = member.target}},
                  .kind = enters ? Stage::Kind::Enter : Stage::Kind::Test,
                  .is_reversed = member.is_reversed,
                  .depth = member.depth});
    if (enters) open_loops_.push_back(member.is_reversed);
  }

  void close_loops(std::size_t depth) {
    for (; open_loops_.size() > depth; open_loops_.pop_back()) {
      add_steering({.kind = Stage::Kind::Next,
                    .is_reversed = open_loops_.back(),
                    .depth = static_cast<std::uint32_t>(open_loops_.size())});
    }
  }

  /// Whether `reader` takes, at each point, the element that `writer` stores there.
  static bool is_in_step(const Piece& writer, const Piece& reader, const Read& read) {
    return writer.kind == Sink::Kind::Store && writer.extents == reader.extents &&
           writer.write == read.at && read.guards.empty();
  }

  /// After what it reads is written, and after what it overwrites is read. Within a stage, all
  /// that a point reads is read before anything is written.
  std::size_t earliest_stage(const Member& piece) {
    std::size_t stage = first_open_;
    for (const Read& read : piece.reads) {
      if (!read.is_load() || histories_[read.buffer].writers.empty()) continue;
      const Member& source = members_[histories_[read.buffer].writers.back()];
      stage = std::max(stage, source.stage + (is_in_step(source, piece, read) ? 0 : 1));
    }
    const History& history = histories_[piece.target];
    if (!history.writers.empty())
      stage = std::max(stage, members_[history.writers.back()].stage + 1);
    for (const std::size_t number : history.readers) {
      const Member& reader = members_[number];
      const bool may_share = std::ranges::all_of(reader.reads, [&](const Read& read) {
        return !read.is_load() || read.buffer != piece.target || is_in_step(piece, reader, read);
      });
      stage = std::max(stage, reader.stage + (may_share ? 0 : 1));
    }
    return stage;
  }

  void assign_stage(std::size_t number) {
    Member& piece = members_[number];
    const bool reduces = piece.kind != Sink::Kind::Store;
    const bool is_finish = piece.role == Piece::Role::Finish;
    const auto stands_alone = [](const Piece& each) {
      return each.kind == Sink::Kind::Contract || each.kind == Sink::Kind::Scatter;
    };
    const auto fits = [&](std::size_t stage) {
      const DraftStage& other = draft_.stages[stage];
      return other.extents == piece.extents && other.is_finish == is_finish &&
             other.is_replicated == piece.is_replicated && !stands_alone(piece) &&
             !stands_alone(members_[in_stage_[stage][0]]) &&
             other.cost + piece.cost <= budget::kProgramCost &&
             (!reduces || !other.reduces() || other.reduced == piece.reduced);
    };
    std::size_t stage = earliest_stage(piece);
    while (stage < draft_.stages.size() && !fits(stage)) ++stage;
    if (stage == draft_.stages.size()) {
      draft_.stages.push_back({.extents = piece.extents,
                               .reduced = piece.reduced,
                               .is_finish = is_finish,
                               .is_reversed = !open_loops_.empty() && open_loops_.back(),
                               .is_replicated = piece.is_replicated,
                               .depth = piece.depth,
                               .rounds = piece.rounds});
      in_stage_.emplace_back();
    }
    if (reduces) draft_.stages[stage].reduced = piece.reduced;
    draft_.stages[stage].cost += piece.cost;
    in_stage_[stage].push_back(number);
    piece.stage = stage;

    piece.sources.reserve(piece.reads.size());
    for (const Read& read : piece.reads) {
      piece.sources.emplace_back();
      if (!read.is_load()) continue;
      History& history = histories_[read.buffer];
      history.readers.push_back(number);
      if (history.writers.empty()) continue;
      Member& source = members_[history.writers.back()];
      if (source.stage == stage) piece.sources.back() = history.writers.back();
      source.is_read_later |= source.stage != stage;
    }
    histories_[piece.target].writers.push_back(number);
    histories_[piece.target].readers.clear();
  }

  /// Builds a stage's one scalar program from those of its members.
  void fill(std::size_t number) {
    DraftStage& stage = draft_.stages[number];
    ScalarBuilder body;
    std::vector<ValueId> results;
    std::vector<ValueId> inputs;
    const auto port = [&](const Read& read) {
      auto found = std::ranges::find(stage.reads, read);
      if (found == stage.reads.end()) found = stage.reads.insert(found, read);
      return body.input(read.dtype, static_cast<std::size_t>(found - stage.reads.begin()));
    };
    for (const std::size_t member : in_stage_[number]) {
      Member& piece = members_[member];
      inputs.clear();
      for (std::size_t i = 0; i < piece.reads.size(); ++i) {
        inputs.push_back(piece.sources[i] ? members_[*piece.sources[i]].value
                                          : port(piece.reads[i]));
      }
      const std::vector<ValueId> values = body.append(piece.body, inputs);
      piece.value = values[0];
      const bool is_kept = escapes_[index(piece.target)] || piece.is_read_later ||
                           histories_[piece.target].writers.size() > 1 ||
                           pieces_[piece.target].depth < piece.depth;
      if (!is_kept) continue;
      results.insert(results.end(), values.begin(), values.end());
      stage.writes.push_back({piece.kind, piece.combiner, piece.target, piece.write,
                              piece.role == Piece::Role::Partials});
    }
    stage.body = body.finish(results);
  }

  const Pieces& pieces_;
  const std::vector<bool>& escapes_;
  std::vector<Member> members_;  ///< In the graph's order.
  std::vector<std::vector<std::size_t>> in_stage_;
  std::map<BufferId, History> histories_;
  std::vector<bool> open_loops_;  ///< Whether each counts down.
  std::size_t first_open_ = 0;    ///< The first stage that a piece may still join.
  Draft draft_;
};

}  // namespace

bool DraftStage::reduces() const {
  return std::find(reduced.begin(), reduced.end(), true) != reduced.end();
}

std::int64_t DraftStage::work() const {
  // In floating point, since the product of three bounded numbers need not fit.
  constexpr double kMost = 1e15;
  const double points = static_cast<double>(element_count(extents)) * static_cast<double>(rounds);
  return static_cast<std::int64_t>(std::min(points * (contracts() ? 1 : cost), kMost));
}

Draft draft_stages(const Pieces& pieces, const Tiling& tiling, const std::vector<bool>& escapes) {
  return Drafter(pieces, escapes).run(tiling);
}

void coalesce_inner_axes(DraftStage& stage, std::size_t parallel_axes) {
  if (stage.steers()) return;
  for (std::size_t axis = stage.extents.size() - 1; axis-- > parallel_axes;) {
    if (can_join(stage, axis)) join(stage, axis);
  }
}

}  // namespace hotfuse::ir
