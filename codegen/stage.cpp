// One nest serves maps, reductions and contractions, on CPUs and GPUs:
//
//   for the kept axes; last, the one that is jammed or shared among teams
//     [along the lanes, if that axis is kept: whole steps, and then the tail]
//       for the reduced axes; the last may be shared among teams
//         [along the lanes, if that axis is reduced: whole steps, and then the tail]
//           the body; stores; accumulation
//       the reductions' results
//
// Where a CPU's lanes are reduced, the jammed axis is outermost instead: its copies read the most,
// and so that is what stays in the cache.
//
// On a GPU, threads meet only for the results, so only the loops outside them must have the same
// trip counts in all threads. Any other ends for each thread with its own last index, and needs no
// mask.
#include "codegen/stage.hpp"

#include <algorithm>
#include <bit>
#include <functional>

#include "codegen/accumulators.hpp"
#include "codegen/traffic.hpp"
#include "codegen/transpose.hpp"

namespace hotfuse::codegen {
namespace {

using ir::Op;
using ir::Sink;

using Body = std::function<void(const Scope&)>;

class StageLowering {
 public:
  StageLowering(const Builder& builder, const ir::Stage& stage, const Tile& tile)
      : b_(builder),
        stage_(stage),
        tile_(tile),
        code_(builder, stage, tile),
        traffic_(code_, tile) {
    if (stage.team_axis) {
      teams_ = ir::kBlockThreads / stage.lanes;
      team_ = b_.apply(Op::ShiftRight, {tile.thread, b_.number(std::countr_zero(stage.lanes))});
      if (!stage.axes[*stage.team_axis].reduced) shared_axis_ = stage.team_axis;
    }
    if (stage.jam > 1) shared_axis_ = stage.jam_axis;
    const std::size_t tiled = tile.start.size() - 1;
    for (std::size_t axis = 0; axis < stage.axes.size(); ++axis) {
      extents_.push_back(axis <= tiled ? (stage.is_replicated ? b_.number(1) : tile.size)
                                       : value_of(b_, tile, stage.axes[axis].extent));
      if (axis < tiled || axis == stage.lane_axis || axis == shared_axis_) continue;
      (stage.axes[axis].reduced ? reduced_ : kept_).push_back(axis);
    }
  }

  void run() {
    Scope scope(code_);
    if (may_overwrite_what_all_read()) b_->barrier();
    for (std::size_t axis = 0; axis + 1 < tile_.start.size(); ++axis) scope = scope.at(axis, {});
    if (writes_together()) {
      along_shared_axis(scope, [&](const Scope& shared) {
        loops(shared, kept_, [&](const Scope& kept) { reduce(kept); });
      });
      return;
    }
    loops(scope, kept_, [&](const Scope& kept) {
      along_shared_axis(kept, [&](const Scope& shared) {
        if (stage_.kind == ir::Stage::Kind::Transpose) {
          along_lanes(shared, b_.number(0), extents_[stage_.lane_axis],
                      [&](const Scope& square) { transpose(square); });
          return;
        }
        if (lanes_are_reduced()) {
          reduce(shared);
          return;
        }
        along_lanes(shared, b_.number(0), extents_[stage_.lane_axis],
                    [&](const Scope& lanes) { reduce(lanes); });
      });
    });
  }

 private:
  /// A loop's 0-d carry is updated in place by one thread, and every thread has just loaded it.
  [[nodiscard]] bool may_overwrite_what_all_read() const {
    if (!b_.machine().is_gpu() || tile_.rounds.empty() || extents_.size() > tile_.start.size()) {
      return false;
    }
    for (std::size_t port = 0; port < stage_.ports.size(); ++port) {
      if (code_.tracks[port].element && code_.tracks[port].axes.none()) return true;
    }
    return false;
  }

  [[nodiscard]] bool lanes_are_reduced() const { return stage_.axes[stage_.lane_axis].reduced; }

  [[nodiscard]] bool writes_together() const {
    return lanes_are_reduced() && stage_.jam > 1 && !b_.machine().is_gpu();
  }

  /// Whether each row has a tail, or a tail has whole vectors. A product has too many accesses to
  /// spend time on each.
  [[nodiscard]] bool has_hot_tails() const {
    constexpr std::uint32_t kLongStep = 4;
    return !stage_.contracts() &&
           (stage_.lane_axis >= tile_.start.size() || stage_.unroll >= kLongStep);
  }

  /// Whether a lane's index is below `count`.
  [[nodiscard]] Value lanes_below(Value count) const {
    const Value most = b_.min(count, b_.number(stage_.lanes));
    return b_.apply(Op::Less, {b_->lane_index(), b_.convert(Op::Cast, most, DType::Int32)});
  }

  void transpose(const Scope& square) const {
    std::vector<Value> vectors;
    for (const Copy copy : square.copies()) vectors.push_back(square.result(0, copy));
    transpose_square(b_, vectors);
    const Value stride = code_.tracks[code_.sink_track(0)].strides[stage_.lane_axis];
    const Value first = square.destination(0, {}).first;
    const auto store = [&](std::int64_t i, Value place, std::optional<Value> mask) {
      const Value vector = vectors[static_cast<std::size_t>(i)];
      b_->store(b_->advance(first, b_.multiply(place, stride), b_->dtype(vector)), vector,
                {Lanes::Kind::Contiguous, {}, mask});
    };
    // Masked stores are slow. Where short rows touch, what spills from one is overwritten by the
    // next, as long as the tile has another square.
    const bool may_spill = jam_lanes_ && stage_.jam_axis != 0;
    if (may_spill) {
      const Value width = extents_[stage_.jam_axis];
      const Value touch =
          b_.apply(Op::And, {b_.apply(Op::Equal, {stride, width}),
                             b_.apply(Op::LessEqual, {width, b_.number(stage_.jam)})});
      const Value has_more =
          b_.apply(Op::LessEqual, {b_.number(2 * std::int64_t{stage_.lanes}), lanes_left_});
      b_->begin_if(b_.apply(Op::And, {touch, has_more}), false);
      for (std::int64_t i = 0; i < std::ssize(vectors); ++i) store(i, b_.number(i), {});
      b_->begin_else();
    }
    // Vectors past the end of the lane axis go where its last one does, and are written first.
    const Value last = b_.subtract(lanes_left_, b_.number(1));
    for (std::int64_t i = std::ssize(vectors); i-- > 0;)
      store(i, b_.min(b_.number(i), last), jam_lanes_);
    if (may_spill) b_->end_if();
  }

  void loops(Scope scope, std::span<const std::size_t> axes, const Body& body) const {
    for (const std::size_t axis : axes) {
      const bool takes_turns = axis == stage_.team_axis;
      scope = scope.at(axis, b_->begin_loop(takes_turns ? team_ : b_.number(0), extents_[axis],
                                            b_.number(takes_turns ? teams_ : 1)));
    }
    body(scope);
    for (std::size_t i = 0; i < axes.size(); ++i) b_->end_loop();
  }

  /// Past the end of the axis, jammed copies repeat its last index and write the same values again;
  /// if they fit, the last step begins early instead.
  /// A team that is wholly past it, and must still meet the others, is not active.
  void along_shared_axis(const Scope& scope, const Body& body) {
    if (!shared_axis_) {
      body(scope);
      return;
    }
    const std::size_t axis = *shared_axis_;
    const bool has_teams = axis == stage_.team_axis;
    const Value last = b_.subtract(extents_[axis], b_.number(1));
    const Value jam = b_.number(stage_.jam);
    const Value own = has_teams ? b_.multiply(team_, jam) : b_.number(0);
    const bool teams_meet = has_teams && lanes_are_reduced();
    Value first = b_->begin_loop(teams_meet ? b_.number(0) : own, extents_[axis],
                                 b_.number(stage_.jam * (has_teams ? teams_ : 1)));
    if (teams_meet) {
      first = b_.add(first, own);
      is_active_ = b_.apply(Op::Less, {first, extents_[axis]});
    }
    std::vector<Value> indices{teams_meet ? b_.min(first, last) : first};
    if (stage_.jam_fits) indices[0] = b_.min(first, b_.subtract(extents_[axis], jam));
    // With nothing after them in their vector, results may be written as a whole one.
    const bool needs_mask = !stage_.sinks[0].access.is_padded;
    const bool is_cut_square = stage_.kind == ir::Stage::Kind::Transpose && !stage_.jam_fits;
    if ((writes_together() || is_cut_square) && needs_mask) {
      jam_lanes_ =
          stage_.jam_fits
              ? b_.apply(Op::Xor, {lanes_below(jam), lanes_below(b_.subtract(first, indices[0]))})
              : lanes_below(b_.min(jam, b_.subtract(extents_[axis], first)));
    }
    while (indices.size() < stage_.jam && !stage_.jam_fits) {
      indices.push_back(b_.min(b_.add(first, b_.number(std::ssize(indices))), last));
    }
    body(stage_.jam > 1 ? scope.at_jam(indices) : scope.at(axis, indices[0]));
    b_->end_loop();
  }

  /// Returns where the tail begins.
  [[nodiscard]] Value whole_steps(const Scope& scope, Value from, Value to,
                                  const Body& body) const {
    const std::int64_t step = std::int64_t{stage_.unroll} * stage_.lanes;
    const Value whole = stage_.overruns ? to : b_.apply(Op::And, {to, b_.number(-step)});
    const auto loop = [&](Value begin, Value end, bool is_aligned) {
      const Scope inner = scope.at_step(b_->begin_loop(begin, end, b_.number(step)), is_aligned);
      traffic_.fetch_ahead(inner);
      body(inner);
      b_->end_loop();
    };
    if (!b_.machine().is_gpu()) {
      loop(from, whole, false);
      return whole;
    }
    const Value aligned_end = b_.apply(Op::Select, {scope.runs_are_aligned(), whole, from});
    loop(from, aligned_end, true);
    // What is not aligned is best left to the tail, unless that would change the order of a sum.
    const bool order_matters =
        lanes_are_reduced() && std::ranges::any_of(stage_.sinks, [](const Sink& sink) {
          return sink.kind != Sink::Kind::Store && is_float(sink.dtype) &&
                 (sink.combiner == Op::Add || sink.combiner == Op::Mul);
        });
    if (!order_matters) return aligned_end;
    loop(aligned_end, whole, false);
    return whole;
  }

  /// `along_lanes` on a GPU. An axis with no whole step is no longer than the lanes.
  void along_threads(const Scope& scope, Value from, Value to, const Body& body) {
    if (stage_.unroll > 1) from = whole_steps(scope, from, to, body);
    const Value end =
        b_.subtract(to, b_.convert(Op::Cast, b_->first_lane(b_->lane_index()), DType::Int64));
    const Value step = b_.number(stage_.lanes);
    const bool has_loop = stage_.unroll > 0;
    if (!lanes_are_reduced() && stage_.team_axis && stage_.axes[*stage_.team_axis].reduced) {
      // The teams meet in `body`. A thread that is past the end waits at the last index.
      const Value at = has_loop ? b_->begin_loop(from, to, step) : from;
      is_active_ = b_.apply(Op::Less, {at, end});
      body(scope.at(stage_.lane_axis, b_.min(at, b_.subtract(end, b_.number(1)))));
      is_active_.reset();
      if (has_loop) b_->end_loop();
    } else if (has_loop) {
      body(scope.at(stage_.lane_axis, b_->begin_loop(from, end, step)));
      b_->end_loop();
    } else {
      b_->begin_if(b_.apply(Op::Less, {from, end}), false);
      body(scope.at(stage_.lane_axis, from));
      b_->end_if();
    }
  }

  /// `from` is a multiple of a whole step.
  void along_lanes(const Scope& scope, Value from, Value to, const Body& body) {
    if (b_.machine().is_gpu()) {
      along_threads(scope, from, to, body);
      return;
    }
    traffic_.begin_row(scope, to);
    if (stage_.unroll > 0) from = whole_steps(scope, from, to, body);
    if (stage_.overruns) return;
    const Value at = b_->begin_loop(from, to, b_.number(stage_.lanes));
    lanes_left_ = b_.subtract(to, at);
    body(scope.at_tail(at, lanes_below(lanes_left_),
                       has_hot_tails() ? std::optional(lanes_left_) : std::nullopt));
    b_->end_loop();
  }

  void in_blocks(const Accumulators& accumulators, std::size_t axis, std::int64_t step,
                 const std::function<void(Value, Value)>& body) const {
    if (stage_.blocks == ir::Blocks::None) {
      body(b_.number(0), extents_[axis]);
      return;
    }
    const Value length = b_.number(step * ir::kSumBlockSteps);
    const Value from = b_->begin_loop(b_.number(0), extents_[axis], length);
    body(from, b_.min(b_.add(from, length), extents_[axis]));
    accumulators.end_block();
    b_->end_loop();
  }

  /// Everything inside the kept loops.
  void reduce(const Scope& scope) {
    const Accumulators accumulators(code_, tile_, scope);
    std::uint32_t chain = 0;
    const Body point = [&](const Scope& inner) {
      for (std::size_t sink = 0; sink < stage_.sinks.size(); ++sink) {
        const Sink::Kind kind = stage_.sinks[sink].kind;
        if (kind == Sink::Kind::Store) traffic_.store(inner, sink);
        if (kind == Sink::Kind::Scatter) inner.scatter(sink, code_.first_result(sink));
      }
      accumulators.add(inner, chain);
    };
    if (is_active_) b_->begin_if(*is_active_, false);
    if (lanes_are_reduced()) {
      const std::int64_t step = std::int64_t{std::max(stage_.unroll, 1U)} * stage_.lanes;
      loops(scope, reduced_, [&](const Scope& outer) {
        in_blocks(accumulators, stage_.lane_axis, step,
                  [&](Value from, Value to) { along_lanes(outer, from, to, point); });
      });
    } else if (reduced_.empty()) {
      point(scope);
    } else {
      const std::size_t axis = reduced_.back();
      loops(scope, std::span(reduced_).first(reduced_.size() - 1), [&](const Scope& outer) {
        const std::int64_t step = axis == stage_.team_axis ? teams_ : stage_.chains;
        in_blocks(accumulators, axis, step, [&](Value from, Value to) {
          if (axis == stage_.team_axis) from = b_.add(from, team_);
          const Value first = b_->begin_loop(from, to, b_.number(step));
          for (chain = 0; chain < stage_.chains; ++chain) {
            point(outer.at(axis, chain == 0 ? first : b_.add(first, b_.number(chain))));
          }
          b_->end_loop();
        });
      });
    }
    if (is_active_) b_->end_if();
    if (writes_together()) {
      accumulators.write_together(scope, jam_lanes_);
    } else {
      accumulators.write(scope, is_active_);
    }
  }

  const Builder& b_;
  const ir::Stage& stage_;
  const Tile& tile_;
  StageCode code_;
  Traffic traffic_;
  std::vector<Value> extents_;
  std::vector<std::size_t> kept_;  ///< The axes that have ordinary loops.
  std::vector<std::size_t> reduced_;
  std::optional<std::size_t> shared_axis_;  ///< The kept axis that is jammed or shared among teams.

  std::int64_t teams_ = 1;
  Value team_{};
  std::optional<Value> is_active_;
  /// For a vector that lies along the jammed axis: the lanes whose copies are new in this step.
  std::optional<Value> jam_lanes_;
  Value lanes_left_{};  ///< In a tail, from its vector to the end of the lane axis.
};

}  // namespace

void lower_stage(const Builder& builder, const ir::Stage& stage, const Tile& tile) {
  builder->set_lanes(stage.lanes);
  StageLowering(builder, stage, tile).run();
}

}  // namespace hotfuse::codegen
