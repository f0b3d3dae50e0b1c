#include "runtime/interpreter/reduction.hpp"

#include <algorithm>
#include <cstring>
#include <limits>
#include <utility>

#include "support/error.hpp"

namespace hotfuse::runtime::interpreter {
namespace {

using ir::Op;

/// The accumulators of a panel are kept to this many, unless that leaves it fewer results than are
/// worth a loop.
constexpr std::int64_t kAccumulators = 2048;
constexpr std::int64_t kLeastResults = 64;

std::int64_t bytes_of(DType dtype) {
  return static_cast<std::int64_t>(itemsize(in_register(dtype)));
}

}  // namespace

Dealing::Dealing(const ir::Stage& stage) : parts(stage.chains) {
  if (stage.axes[stage.lane_axis].reduced) {
    lanes = stage.lanes;
    parts = std::max(stage.unroll, 1U);
    has_tail = parts > 1 && !stage.overruns;
  }
  block = stage.blocks == ir::Blocks::None ? std::numeric_limits<std::int64_t>::max()
                                           : slots() * ir::kSumBlockSteps;
}

Reduction::Reduction(const ir::Stage& stage, std::size_t sink, const Tracks& tracks, DType dtype,
                     bool is_fused, const ir::Arithmetic& arithmetic, std::int64_t most,
                     std::size_t place)
    : dealing_(stage),
      track_(tracks.sink(sink)),
      is_partial_(stage.sinks[sink].group_stride.has_value()),
      capacity_(std::min(most, std::max(kAccumulators / dealing_.slots(), kLeastResults))),
      item_(bytes_of(dtype)),
      is_fused_(is_fused) {
  const ir::Sink& how = stage.sinks[sink];
  has_totals_ = stage.blocks != ir::Blocks::None && how.combiner == Op::Add && is_float(dtype);
  const DType total = has_totals_ && stage.blocks == ir::Blocks::Wide ? DType::Float64 : dtype;
  total_item_ = bytes_of(total);
  sink_item_ = bytes_of(how.dtype);
  identity_ = register_bits(dtype, ir::identity(how.combiner, dtype));

  const Loops& all = loops();
  fill_ = all.load(in_register(dtype));
  join_ = all.fold(how.combiner, in_register(dtype));
  add_ = is_fused ? all.fold(Op::Fma, dtype) : join_;
  join_totals_ = all.fold(how.combiner, in_register(total));
  join_partials_ = all.fold(how.combiner, in_register(how.dtype));
  ensure(join_ != nullptr && !(is_partial_ && is_half(how.dtype)),
         "the interpreter has each reduction");
  if (total != dtype) widen_ = all.map(Op::Cast, dtype, total);
  load_ = all.load(how.dtype);
  store_ = all.store(how.dtype);
  if (total != how.dtype) {
    ir::ScalarBuilder cast;
    const ir::ValueId result = cast.apply(Op::Cast, {cast.input(total, 0)}, how.dtype);
    convert_ = std::make_unique<Routine>(ir::expand(cast.finish({&result, 1}), arithmetic), nullptr,
                                         nullptr);
    capacity_ = std::min(capacity_, convert_->block());
  }

  const auto take = [&](std::int64_t count, std::int64_t item) {
    const auto bytes = static_cast<std::size_t>(chunks_of(count) * kChunk * item);
    return std::exchange(place, place + in_lines(bytes));
  };
  running_ = take(dealing_.slots() * capacity_, item_);
  totals_ = take(has_totals_ ? dealing_.lanes * capacity_ : 0, total_item_);
  spare_ = take(std::max(2 * most, dealing_.lanes * capacity_), 8);
  conversion_ = place;
  end_ = place + (convert_ ? convert_->bytes() : 0);
}

void Reduction::clear_running(std::byte* memory, std::int64_t results) const {
  fill_(memory + running_, item_, reinterpret_cast<const std::byte*>(&identity_), 0,
        dealing_.slots() * results);
}

void Reduction::clear_totals(std::byte* memory, std::int64_t results) const {
  if (has_totals_) std::memset(memory + totals_, 0, dealing_.lanes * results * total_item_);
}

void Reduction::add(std::byte* memory, const Operand* factors, std::int64_t first,
                    std::int64_t count, std::int64_t at, std::int64_t width) const {
  const auto dense = [&](std::int64_t which) -> const std::byte* {
    if (factors[which].step != 0) return factors[which].data + (first * item_);
    if (count <= kChunk) return factors[which].data;
    std::byte* spread = memory + spare_ + (which * count * item_);
    fill_(spread, item_, factors[which].data, 0, count);
    return spread;
  };
  add_(memory + running_ + (at * item_), dense(0), is_fused_ ? dense(1) : nullptr, count, width);
}

void Reduction::join_parts(std::byte* memory, std::int64_t results) const {
  if (dealing_.parts == 1) return;
  const std::int64_t width = dealing_.lanes * results;
  std::byte* first = memory + running_;
  join_(first, first + (width * item_), nullptr, (dealing_.parts - 1) * width, width);
}

const std::byte* Reduction::block_sums(std::byte* memory, std::int64_t results,
                                       std::int64_t lanes) const {
  join_parts(memory, results);
  if (widen_ == nullptr) return memory + running_;
  const Operand narrow{memory + running_, item_ * kChunk};
  widen_(memory + spare_, narrow, narrow, narrow, chunks_of(lanes * results));
  return memory + spare_;
}

bool Reduction::end_block(std::byte* memory, std::int64_t results) const {
  if (!has_totals_) return false;
  const std::int64_t count = dealing_.lanes * results;
  join_totals_(memory + totals_, block_sums(memory, results, dealing_.lanes), nullptr, count,
               count);
  return true;
}

void Reduction::end_rows(std::byte* memory, std::int64_t rows, std::int64_t terms) const {
  // The total of a lane that takes no term stays 0.
  const std::int64_t lanes = std::min(dealing_.lanes, terms);
  const std::byte* sums = block_sums(memory, rows, lanes);
  for (std::int64_t lane = 0; lane < lanes; ++lane) {
    join_totals_(memory + totals_ + (lane * total_item_), sums + (lane * rows * total_item_),
                 nullptr, rows, 1);
  }
}

std::byte* Reduction::finish(std::byte* memory, std::int64_t results) const {
  if (!has_totals_) join_parts(memory, results);
  std::byte* first = memory + (has_totals_ ? totals_ : running_);
  for (std::int64_t half = dealing_.lanes / 2; half > 0; half /= 2) {
    join_totals_(first, first + (half * results * total_item_), nullptr, half * results,
                 half * results);
  }
  return first;
}

void Reduction::write(std::byte* memory, const std::byte* results, const Panel& panel,
                      const Nest& nest, const Tile& tile) const {
  if (convert_) {
    const Evaluation conversion(*convert_, nest, tile, memory + conversion_);
    conversion.give({results, total_item_ * kChunk});
    conversion.run(nest.no_axis(), panel.size());
    results = conversion.result(0).data;
  }
  const std::int64_t stride = nest.strides(panel.axis)[track_];
  const std::int64_t row_stride = nest.strides(panel.row_axis)[track_];
  for (std::int64_t row = 0; row < panel.rows; ++row) {
    std::byte* to = nest.address(track_, row * row_stride);
    const std::byte* from = results + (row * panel.count * sink_item_);
    if (is_partial_ && !tile.is_first) {
      load_(memory + spare_, sink_item_, to, stride, panel.count);
      join_partials_(memory + spare_, from, nullptr, panel.count, panel.count);
      from = memory + spare_;
    }
    store_(to, stride, from, sink_item_, panel.count);
  }
}

}  // namespace hotfuse::runtime::interpreter
