#include "codegen/traffic.hpp"

#include <algorithm>

namespace hotfuse::codegen {
namespace {

using ir::Op;

constexpr std::int64_t kLineBytes = 64;

/// An output of this size, beside its operands, will not be in the cache when it is next read. A
/// streamed store spares it the read that comes before an ordinary one.
constexpr std::int64_t kStreamedBytes = std::int64_t{16} << 20;

/// A core gathers streamed stores in a few buffers, and is slow once they run out.
constexpr std::size_t kMostStreams = 2;

std::int64_t bytes_of(DType dtype) { return static_cast<std::int64_t>(itemsize(dtype)); }

}  // namespace

Traffic::Traffic(const StageCode& code, const Tile& tile)
    : b_(code.builder),
      code_(code),
      stage_(code.stage),
      tile_(tile),
      ahead_(stage_.ports.size()),
      is_worth_(stage_.sinks.size()),
      streams_(stage_.sinks.size()) {
  if (tile.stages.empty() || stage_.unroll == 0) return;
  for (std::size_t i = 0; i < stage_.ports.size() && &stage_ != &tile.stages.front(); ++i) {
    if (stage_.ports[i].kind != ir::Port::Kind::Load || !walks(stage_.ports[i].access)) continue;
    ahead_[i] = b_.multiply(tile.size, code.tracks[i].strides[tile.start.size() - 1]);
  }
  // A later stage might read what an earlier one writes.
  if (&stage_ != &tile.stages.back() || stage_.sinks.size() > kMostStreams) return;
  for (std::size_t i = 0; i < stage_.sinks.size(); ++i) {
    const ir::Sink& sink = stage_.sinks[i];
    if (sink.kind == ir::Sink::Kind::Store && walks(sink.access) &&
        bytes_of(sink.dtype) * stage_.lanes == b_.machine().vector_bytes) {
      is_worth_[i] = is_worth_streaming(i);
    }
  }
}

bool Traffic::walks(const ir::Access& access) const {
  const bool lanes_are_innermost = stage_.axes[stage_.lane_axis].reduced ||
                                   std::ranges::none_of(stage_.axes, &ir::Axis::reduced);
  return lanes_are_innermost && stage_.jam == 1 && access.space == ir::Space::Tensor &&
         !access.choice && access.address.strides[stage_.lane_axis].is(1) &&
         !access.address.strides[tile_.start.size() - 1].is(0);
}

Value Traffic::is_worth_streaming(std::size_t sink) const {
  const std::size_t track = code_.sink_track(sink);
  Value elements = b_.number(0);
  for (std::size_t axis = 0; axis < tile_.start.size(); ++axis) {
    const Value extent = b_.word(tile_.record, ir::kHeaderWords + static_cast<std::int64_t>(axis));
    elements =
        b_.apply(Op::Max, {elements, b_.multiply(extent, code_.tracks[track].strides[axis])});
  }
  Value is_worth = b_.apply(
      Op::LessEqual, {b_.number(kStreamedBytes / bytes_of(stage_.sinks[sink].dtype)), elements});
  // An update in place has read its lines already.
  const Value address = b_->to_address(code_.origins[track]);
  for (std::size_t i = 0; i < stage_.ports.size(); ++i) {
    if (stage_.ports[i].kind != ir::Port::Kind::Load || !walks(stage_.ports[i].access)) continue;
    const Value differs = b_.apply(Op::NotEqual, {address, b_->to_address(code_.origins[i])});
    is_worth = b_.apply(Op::And, {is_worth, differs});
  }
  return is_worth;
}

// Only whole lines are streamed: a line that gets both kinds of store is very slow.
void Traffic::begin_row(const Scope& row, Value length) {
  for (std::size_t i = 0; i < stage_.sinks.size(); ++i) {
    const std::optional<Value> is_worth = is_worth_[i];
    if (!is_worth) continue;
    const Value bytes = b_.multiply(length, b_.number(bytes_of(stage_.sinks[i].dtype)));
    const Value ends = b_.apply(Op::Or, {b_->to_address(row.destination(i, {}).first), bytes});
    const Value stray = b_.apply(Op::And, {ends, b_.number(kLineBytes - 1)});
    streams_[i] = b_.apply(Op::And, {*is_worth, b_.apply(Op::Equal, {stray, b_.number(0)})});
  }
}

void Traffic::fetch_ahead(const Scope& step) const {
  for (std::size_t i = 0; i < stage_.ports.size(); ++i) {
    const std::optional<Value> ahead = ahead_[i];
    if (!ahead) continue;
    const DType dtype = carrier(stage_.ports[i].dtype);
    for (const Copy copy : step.copies()) {
      if (bytes_of(dtype) * stage_.lanes * copy.vector % kLineBytes != 0) continue;
      b_->prefetch(b_->advance(step.cursor(i, copy), *ahead, dtype));
    }
  }
}

void Traffic::store(const Scope& point, std::size_t sink) const {
  const std::size_t result = code_.first_result(sink);
  const std::optional<Value> streams = point.mask() ? std::nullopt : streams_[sink];
  if (streams) {
    b_->begin_if(*streams, false);
    for (const Copy copy : point.copies()) {
      b_->store(point.destination(sink, copy).first, point.result(result, copy),
                {.kind = Lanes::Kind::Contiguous, .streams = true});
    }
    b_->begin_else();
  }
  point.store(sink, result);
  if (streams) b_->end_if();
}

}  // namespace hotfuse::codegen
