// One nest serves maps, reductions and contractions:
//
//   for the kept axes, the jammed one last
//     [along the lanes, if that axis is kept: whole steps, and then the tail]
//       for the reduced axes
//         [along the lanes, if that axis is reduced: whole steps, and then the tail]
//           the body; stores; accumulation
//       the reductions' results
#include "codegen/stage.hpp"

#include <functional>

namespace hotfuse::codegen {
namespace {

using ir::Op;
using ir::Sink;

using Body = std::function<void(const Scope&)>;

/// The running values of one reduction.
struct Accumulator {
  std::size_t sink = 0;
  std::size_t result = 0;
  Value identity{};
  std::vector<Variable> running;  ///< For each copy along the jammed axis, and each vector.
  std::vector<Variable> totals;   ///< Of the finished blocks, if it is blocked.
};

class StageLowering {
 public:
  StageLowering(const Builder& builder, const ir::Stage& stage, const Tile& tile)
      : b_(builder), stage_(stage), tile_(tile), code_(builder, stage, tile) {
    const std::size_t tiled = tile.start.size() - 1;
    for (std::size_t axis = 0; axis < stage.axes.size(); ++axis) {
      const ir::Word extent = stage.axes[axis].extent;
      if (axis <= tiled) {
        extents_.push_back(tile.size);
      } else {
        extents_.push_back(extent.is_argument ? b_.word(tile.arguments, extent.value)
                                              : b_.number(extent.value));
      }
      if (axis < tiled || axis == stage.lane_axis || (stage.jam > 1 && axis == stage.jam_axis)) {
        continue;
      }
      (stage.axes[axis].reduced ? reduced_ : kept_).push_back(axis);
    }
  }

  void run() {
    Scope scope(code_);
    for (std::size_t axis = 0; axis + 1 < tile_.start.size(); ++axis) scope = scope.at(axis, {});
    loops(scope, kept_, [&](const Scope& kept) {
      jammed(kept, [&](const Scope& jam) {
        if (lanes_are_reduced()) {
          reduce(jam);
        } else {
          along_lanes(jam, b_.number(0), extents_[stage_.lane_axis],
                      [&](const Scope& lanes) { reduce(lanes); });
        }
      });
    });
  }

 private:
  [[nodiscard]] bool lanes_are_reduced() const { return stage_.axes[stage_.lane_axis].reduced; }

  void loops(Scope scope, std::span<const std::size_t> axes, const Body& body) const {
    for (const std::size_t axis : axes) {
      scope = scope.at(axis, b_->begin_loop(b_.number(0), extents_[axis], b_.number(1)));
    }
    body(scope);
    for (std::size_t i = 0; i < axes.size(); ++i) b_->end_loop();
  }

  /// Past the end of the axis, copies repeat its last index, and write the same values again.
  void jammed(const Scope& scope, const Body& body) const {
    if (stage_.jam == 1) {
      body(scope);
      return;
    }
    const Value extent = extents_[stage_.jam_axis];
    const Value last = b_.subtract(extent, b_.number(1));
    std::vector<Value> indices{b_->begin_loop(b_.number(0), extent, b_.number(stage_.jam))};
    while (indices.size() < stage_.jam) {
      indices.push_back(b_.min(b_.add(indices[0], b_.number(std::ssize(indices))), last));
    }
    body(scope.at_jam(indices));
    b_->end_loop();
  }

  /// `from` is a multiple of a whole step.
  void along_lanes(const Scope& scope, Value from, Value to, const Body& body) const {
    if (stage_.unroll > 0) {
      const std::int64_t step = std::int64_t{stage_.unroll} * stage_.lanes;
      const Value whole = b_.apply(Op::And, {to, b_.number(-step)});
      body(scope.at_lanes(b_->begin_loop(from, whole, b_.number(step)), stage_.unroll, {}));
      b_->end_loop();
      from = whole;
    }
    const Value width = b_.number(stage_.lanes);
    const Value at = b_->begin_loop(from, to, width);
    const Value left = b_.convert(Op::Cast, b_.min(b_.subtract(to, at), width), DType::Int32);
    body(scope.at_lanes(at, 1, b_.apply(Op::Less, {b_->lane_index(), left})));
    b_->end_loop();
  }

  /// Everything inside the kept loops.
  void reduce(const Scope& scope) {
    begin_accumulators(scope);
    const Body point = [&](const Scope& inner) { emit_point(inner); };
    if (lanes_are_reduced()) {
      const std::int64_t step = std::int64_t{std::max(stage_.unroll, 1U)} * stage_.lanes;
      loops(scope, reduced_, [&](const Scope& outer) {
        in_blocks(extents_[stage_.lane_axis], step,
                  [&](Value from, Value to) { along_lanes(outer, from, to, point); });
      });
    } else if (reduced_.empty()) {
      point(scope);
    } else {
      loops(scope, std::span(reduced_).first(reduced_.size() - 1), [&](const Scope& outer) {
        in_blocks(extents_[reduced_.back()], 1, [&](Value from, Value to) {
          point(outer.at(reduced_.back(), b_->begin_loop(from, to, b_.number(1))));
          b_->end_loop();
        });
      });
    }
    for (const Accumulator& accumulator : accumulators_) write_results(scope, accumulator);
  }

  void begin_accumulators(const Scope& scope) {
    accumulators_.clear();
    // Along reduced lanes, the vectors of a step are parts of one result.
    results_ = scope.copies().size();
    parts_ = lanes_are_reduced() ? std::max(stage_.unroll, 1U) : 1;
    vectors_ = results_ * parts_ / stage_.jam;
    std::size_t result = 0;
    for (std::size_t number = 0; number < stage_.sinks.size(); ++number) {
      const Sink& sink = stage_.sinks[number];
      const DType dtype = code_.body[code_.body.results[result]].dtype;
      if (sink.kind != Sink::Kind::Store) {
        Accumulator& added = accumulators_.emplace_back(Accumulator{
            number, result, b_->spread(b_->constant(dtype, ir::identity(sink.combiner, dtype)))});
        for (std::size_t i = 0; i < results_ * parts_; ++i) {
          added.running.push_back(b_->declare(added.identity));
        }
        const bool is_blocked = stage_.blocked && sink.combiner == Op::Add && is_float(dtype);
        for (std::size_t i = 0; is_blocked && i < results_; ++i) {
          added.totals.push_back(b_->declare(b_->spread(b_->constant(DType::Float64, 0))));
        }
      }
      result += sink.kind == Sink::Kind::Contract ? 2 : 1;
    }
  }

  void in_blocks(Value extent, std::int64_t step, const std::function<void(Value, Value)>& body) {
    if (!stage_.blocked) {
      body(b_.number(0), extent);
      return;
    }
    const Value length = b_.number(step * ir::kSumBlockSteps);
    const Value from = b_->begin_loop(b_.number(0), extent, length);
    body(from, b_.min(b_.add(from, length), extent));
    for (const Accumulator& accumulator : accumulators_) {
      for (std::size_t i = 0; i < accumulator.totals.size(); ++i) {
        const Value block = b_.convert(Op::Cast, join_parts(accumulator, i), DType::Float64);
        b_->set(accumulator.totals[i], b_.add(b_->get(accumulator.totals[i]), block));
        for (std::size_t part = 0; part < parts_; ++part) {
          b_->set(accumulator.running[(i * parts_) + part], accumulator.identity);
        }
      }
    }
    b_->end_loop();
  }

  void emit_point(const Scope& scope) const {
    std::size_t result = 0;
    auto accumulator = accumulators_.begin();
    for (std::size_t number = 0; number < stage_.sinks.size(); ++number) {
      const Sink& sink = stage_.sinks[number];
      for (const Copy copy : scope.copies()) {
        if (sink.kind == Sink::Kind::Store) {
          const auto [pointer, lanes] = scope.destination(number, copy);
          b_->store(pointer, scope.result(result, copy), lanes);
        } else {
          accumulate(scope, *accumulator, copy);
        }
      }
      if (sink.kind != Sink::Kind::Store) ++accumulator;
      result += sink.kind == Sink::Kind::Contract ? 2 : 1;
    }
  }

  void accumulate(const Scope& scope, const Accumulator& accumulator, Copy copy) const {
    const Sink& sink = stage_.sinks[accumulator.sink];
    const Variable variable = accumulator.running[(copy.jam * vectors_) + copy.vector];
    const Value old = b_->get(variable);
    Value value = scope.result(accumulator.result, copy);
    if (sink.kind == Sink::Kind::Contract) {
      const Value factor = scope.result(accumulator.result + 1, copy);
      value = is_float(b_->dtype(old)) ? b_.compute(Op::Fma, {value, factor, old})
                                       : b_.add(b_.multiply(value, factor), old);
    } else {
      value = b_.compute(sink.combiner, {value, old});
    }
    if (const std::optional<Value> mask = scope.mask(); mask && lanes_are_reduced()) {
      value = b_.apply(Op::Select, {*mask, value, old});
    }
    b_->set(variable, value);
  }

  [[nodiscard]] Value join_parts(const Accumulator& accumulator, std::size_t result) const {
    const Op combiner = stage_.sinks[accumulator.sink].combiner;
    Value value = b_->get(accumulator.running[result * parts_]);
    for (std::size_t part = 1; part < parts_; ++part) {
      value = b_.compute(combiner, {b_->get(accumulator.running[(result * parts_) + part]), value});
    }
    return value;
  }

  [[nodiscard]] Value across_lanes(Op combiner, Value value) const {
    for (unsigned distance = stage_.lanes / 2; distance > 0; distance /= 2) {
      value = b_.compute(combiner, {b_->exchange(value, distance), value});
    }
    return b_->first_lane(value);
  }

  void write_results(const Scope& scope, const Accumulator& accumulator) const {
    const Sink& sink = stage_.sinks[accumulator.sink];
    const std::vector<Copy> copies = scope.copies();
    // Every partial is read before any is written, since jammed copies may be of one element.
    std::vector<Value> values;
    for (std::size_t i = 0; i < copies.size(); ++i) {
      Value value =
          accumulator.totals.empty() ? join_parts(accumulator, i) : b_->get(accumulator.totals[i]);
      if (lanes_are_reduced()) value = across_lanes(sink.combiner, value);
      value = b_.compute(Op::Cast, {value}, sink.dtype);
      if (sink.group_stride) {
        auto [pointer, lanes] = scope.destination(accumulator.sink, copies[i]);
        const Value sum = b_.compute(sink.combiner, {value, b_->load(pointer, sink.dtype, lanes)});
        value = b_.apply(Op::Select, {tile_.is_first, value, sum});
      }
      values.push_back(value);
    }
    for (std::size_t i = 0; i < copies.size(); ++i) {
      const auto [pointer, lanes] = scope.destination(accumulator.sink, copies[i]);
      b_->store(pointer, values[i], lanes);
    }
  }

  const Builder& b_;
  const ir::Stage& stage_;
  const Tile& tile_;
  StageCode code_;
  std::vector<Value> extents_;
  std::vector<std::size_t> kept_;  ///< The axes that have ordinary loops.
  std::vector<std::size_t> reduced_;

  std::vector<Accumulator> accumulators_;
  std::size_t results_ = 1;  ///< Of each reduction, in one step of the kept loops.
  std::size_t parts_ = 1;    ///< Running values for each result.
  std::size_t vectors_ = 1;  ///< Running values for each copy along the jammed axis.
};

}  // namespace

void lower_stage(const Builder& builder, const ir::Stage& stage, const Tile& tile) {
  builder->set_lanes(stage.lanes);
  StageLowering(builder, stage, tile).run();
}

}  // namespace hotfuse::codegen
