#include "codegen/accumulators.hpp"

#include "codegen/transpose.hpp"

namespace hotfuse::codegen {

using ir::Op;
using ir::Sink;

Accumulators::Accumulators(const StageCode& code, const Tile& tile, const Scope& scope)
    : b_(code.builder),
      code_(code),
      stage_(code.stage),
      tile_(tile),
      lanes_are_reduced_(stage_.axes[stage_.lane_axis].reduced),
      results_(scope.copies().size()),
      parts_(lanes_are_reduced_ ? std::max(stage_.unroll, 1U) : stage_.chains) {
  if (lanes_are_reduced_) shared_bits_ = stage_.lanes - 1;
  if (stage_.team_axis && stage_.axes[*stage_.team_axis].reduced) {
    shared_bits_ |= ir::kBlockThreads - stage_.lanes;
  }
  for (std::size_t number = 0; number < stage_.sinks.size(); ++number) {
    const Sink& sink = stage_.sinks[number];
    if (!sink.accumulates()) continue;
    const std::size_t result = code.first_result(number);
    const DType dtype = code.body[code.body.results[result]].dtype;
    Reduction added{number, result, sink.combiner,
                    b_->spread(b_->constant(dtype, ir::identity(sink.combiner, dtype)))};
    for (std::size_t i = 0; i < results_ * parts_; ++i) {
      added.running.push_back(b_->declare(added.identity));
    }
    if (stage_.blocks != ir::Blocks::None && sink.combiner == Op::Add && is_float(dtype)) {
      const DType total = stage_.blocks == ir::Blocks::Wide ? DType::Float64 : dtype;
      const Value zero = b_->spread(b_->constant(total, 0));
      for (std::size_t i = 0; i < results_; ++i) added.totals.push_back(b_->declare(zero));
    }
    reductions_.push_back(std::move(added));
  }
}

void Accumulators::add(const Scope& point, std::uint32_t chain) const {
  const std::size_t vectors = results_ / stage_.jam;
  for (const Reduction& reduction : reductions_) {
    for (const Copy copy : point.copies()) {
      const Variable variable =
          reduction.running[lanes_are_reduced_
                                ? (copy.jam * parts_) + copy.vector
                                : (((copy.jam * vectors) + copy.vector) * parts_) + chain];
      const Value old = b_->get(variable);
      Value value = point.result(reduction.result, copy);
      if (stage_.sinks[reduction.sink].kind == Sink::Kind::Contract) {
        const Value factor = point.result(reduction.result + 1, copy);
        value = is_float(b_->dtype(old)) ? b_.compute(Op::Fma, {value, factor, old})
                                         : b_.add(b_.multiply(value, factor), old);
      } else {
        value = b_.compute(reduction.combiner, {value, old});
      }
      if (const std::optional<Value> mask = point.mask(); mask && lanes_are_reduced_) {
        value = b_.apply(Op::Select, {*mask, value, old});
      }
      b_->set(variable, value);
    }
  }
}

void Accumulators::end_block() const {
  for (const Reduction& reduction : reductions_) {
    for (std::size_t i = 0; i < reduction.totals.size(); ++i) {
      const Value total = b_->get(reduction.totals[i]);
      const Value block = b_.convert(Op::Cast, join_parts(reduction, i), b_->dtype(total));
      b_->set(reduction.totals[i], b_.add(total, block));
      for (std::size_t part = 0; part < parts_; ++part) {
        b_->set(reduction.running[(i * parts_) + part], reduction.identity);
      }
    }
  }
}

Value Accumulators::join_parts(const Reduction& reduction, std::size_t result) const {
  Value value = b_->get(reduction.running[result * parts_]);
  for (std::size_t part = 1; part < parts_; ++part) {
    const Value next = b_->get(reduction.running[(result * parts_) + part]);
    value = b_.compute(reduction.combiner, {next, value});
  }
  return value;
}

Value Accumulators::is_first_peer() const {
  const Value peer = b_.apply(Op::And, {tile_.thread, b_.number(shared_bits_)});
  return b_.apply(Op::Equal, {peer, b_.number(0)});
}

/// Through shared memory. The first of the peers combines their values, in their order.
Value Accumulators::join_waves(Op combiner, Value value, std::uint32_t bits) const {
  const DType dtype = b_->dtype(value);
  const Value cell = b_->advance(tile_.scratch, tile_.thread, dtype);
  value = b_->first_lane(value);
  b_->store(cell, value, {});
  b_->barrier();
  const Variable joined = b_->declare(value);
  b_->begin_if(is_first_peer(), false);
  for (std::uint32_t peer = 1; peer <= bits; ++peer) {
    if ((peer & ~bits) != 0) continue;
    value = b_.compute(combiner,
                       {b_->load(b_->advance(cell, b_.number(peer), dtype), dtype, {}), value});
  }
  b_->set(joined, value);
  b_->end_if();
  b_->barrier();
  return b_->get(joined);
}

Value Accumulators::join_threads(Op combiner, Value value) const {
  const std::uint32_t width =
      b_.machine().is_gpu() ? static_cast<std::uint32_t>(b_.machine().wave) : stage_.lanes;
  for (std::uint32_t distance = width / 2; distance > 0; distance /= 2) {
    if ((shared_bits_ & distance) == 0) continue;
    value = b_.compute(combiner, {b_->exchange(value, distance), value});
  }
  if (shared_bits_ >= width) value = join_waves(combiner, value, shared_bits_ & ~(width - 1));
  return lanes_are_reduced_ ? b_->first_lane(value) : value;
}

Value Accumulators::own_value(const Reduction& reduction, std::size_t result) const {
  return reduction.totals.empty() ? join_parts(reduction, result)
                                  : b_->get(reduction.totals[result]);
}

/// The lanes are combined by halves, as ever, but each step serves two results at once.
void Accumulators::write_together(const Scope& scope, std::optional<Value> wanted) const {
  for (const Reduction& reduction : reductions_) {
    std::vector<Value> values;
    for (std::size_t i = 0; i < results_; ++i) values.push_back(own_value(reduction, i));
    for (std::uint32_t distance = stage_.lanes / 2; distance > 0; distance /= 2) {
      for (std::size_t i = 0; i < std::min<std::size_t>(distance, values.size()); ++i) {
        const auto [low, high] =
            i + distance < values.size()
                ? swap_blocks(b_, values[i], values[i + distance], stage_.lanes, distance)
                : std::pair(values[i], b_->exchange(values[i], distance));
        values[i] = b_.compute(reduction.combiner, {high, low});
      }
      values.resize(std::min<std::size_t>(distance, values.size()));
    }
    const StageCode::Track& track = code_.tracks[code_.sink_track(reduction.sink)];
    const Lanes lanes{track.affine->strides[stage_.jam_axis].is(1) ? Lanes::Kind::Contiguous
                                                                   : Lanes::Kind::Strided,
                      track.strides[stage_.jam_axis], wanted};
    const Value pointer = scope.destination(reduction.sink, {}).first;
    const Sink& sink = stage_.sinks[reduction.sink];
    // There are many of these, so it pays not to load a partial that is not there yet.
    const Variable result = b_->declare(b_.compute(Op::Cast, {values[0]}, sink.dtype));
    if (sink.group_stride) {
      b_->begin_if(b_.apply(Op::Not, {tile_.is_first}), false);
      b_->set(result,
              b_.compute(sink.combiner, {b_->get(result), b_->load(pointer, sink.dtype, lanes)}));
      b_->end_if();
    }
    b_->store(pointer, b_->get(result), lanes);
  }
}

void Accumulators::store(const Scope& scope, const Reduction& reduction,
                         std::span<Value> values) const {
  const Sink& sink = stage_.sinks[reduction.sink];
  const std::vector<Copy> copies = scope.copies();
  // Every partial is read before any is written, since jammed copies may be of one element.
  for (std::size_t i = 0; i < copies.size(); ++i) {
    values[i] = b_.compute(Op::Cast, {values[i]}, sink.dtype);
    if (!sink.group_stride) continue;
    auto [pointer, lanes] = scope.destination(reduction.sink, copies[i]);
    // A GPU would fetch a partial that is not there yet from its main memory.
    if (b_.machine().is_gpu()) lanes.mask = b_.apply(Op::Not, {tile_.is_first});
    const Value sum = b_.compute(sink.combiner, {values[i], b_->load(pointer, sink.dtype, lanes)});
    values[i] = b_.apply(Op::Select, {tile_.is_first, values[i], sum});
  }
  for (std::size_t i = 0; i < copies.size(); ++i) {
    const auto [pointer, lanes] = scope.destination(reduction.sink, copies[i]);
    b_->store(pointer, values[i], lanes);
  }
}

void Accumulators::write(const Scope& scope, std::optional<Value> is_active) const {
  if (reductions_.empty()) return;
  std::vector<Value> values;
  for (const Reduction& reduction : reductions_) {
    for (std::size_t i = 0; i < results_; ++i) {
      values.push_back(join_threads(reduction.combiner, own_value(reduction, i)));
    }
  }
  const bool has_peers = b_.machine().is_gpu() && shared_bits_ != 0;
  if (has_peers) {
    const Value is_first = is_first_peer();
    b_->begin_if(is_active ? b_.apply(Op::And, {is_first, *is_active}) : is_first, false);
  }
  for (std::size_t i = 0; i < reductions_.size(); ++i) {
    store(scope, reductions_[i], std::span(values).subspan(i * results_, results_));
  }
  if (has_peers) b_->end_if();
}

}  // namespace hotfuse::codegen
