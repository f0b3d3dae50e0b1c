// A value is computed in one chunk wherever its operands are the same along the block. The elements
// past the end of a block are loaded as zeros, which no operation is slow on.
#include <algorithm>
#include <cstring>

#include "runtime/interpreter/routine.hpp"

namespace hotfuse::runtime::interpreter {
namespace {

template <class T>
const T* elements(const Operand& value) {
  return reinterpret_cast<const T*>(value.data);
}

bool holds_anywhere(const Operand& mask, std::int64_t count) {
  if (mask.step == 0) count = 1;
  // In whole chunks as far as they go, which any compiler vectorises.
  const auto* each = elements<std::uint32_t>(mask);
  std::array<std::uint32_t, kChunk> any{};
  for (; count >= kChunk; count -= kChunk, each += kChunk) {
    for (std::size_t i = 0; i < any.size(); ++i) any[i] |= each[i];
  }
  const auto is_set = [](std::uint32_t bits) { return bits != 0; };
  return std::ranges::any_of(any, is_set) || std::any_of(each, each + count, is_set);
}

void clear(std::byte* out, const Step& step, std::int64_t first, std::int64_t end) {
  if (first < end) std::memset(out + (first * step.bytes), 0, (end - first) * step.bytes);
}

/// Of a quotient whose divisor is positive.
std::int64_t ceiling(std::int64_t a, std::int64_t b) { return a > 0 ? ((a - 1) / b) + 1 : a / b; }

}  // namespace

Evaluation::Evaluation(const Routine& routine, const Nest& nest, const Tile& tile,
                       std::byte* memory)
    : routine_(routine),
      nest_(nest),
      tile_(tile),
      memory_(memory),
      values_(reinterpret_cast<Operand*>(memory)) {
  std::ranges::copy(routine.first_values_, values_);
  if (routine.fixed_steps_ > 0)
    run(std::span(routine.steps_).first(routine.fixed_steps_), nest.no_axis(), 1);
}

void Evaluation::run(std::span<const Step> steps, std::size_t axis, std::int64_t count) const {
  const std::int64_t chunks = chunks_of(count);
  Operand* const values = values_;
  for (std::size_t i = 0; i < steps.size(); ++i) {
    const Step& step = steps[i];
    if (step.kind == Step::Kind::Map) [[likely]] {
      if (const std::size_t done = step.chain != 0 && chunks > 1 ? try_chain(step, chunks) : 0) {
        i += done - 1;
        continue;
      }
      const Operand& a = values[step.operands[0]];
      const Operand& b = values[step.operands[1]];
      const Operand& c = values[step.operands[2]];
      const bool varies = (a.step | b.step | c.step) != 0;
      values[step.result] = {memory_ + step.place, varies ? step.bytes * kChunk : 0};
      step.map(memory_ + step.place, a, b, c, varies ? chunks : 1);
    } else if (step.kind == Step::Kind::Load) {
      values[step.result] = load(step, axis, count, guarded(step, axis, count), 0);
    } else if (step.kind == Step::Kind::Rare) {
      if (holds_anywhere(values[step.operands[0]], count)) continue;
      values[step.operands[1]] = values[step.operands[2]];
      i += step.number;
    } else if (step.kind == Step::Kind::Scalar) {
      const std::int64_t word = nest_.index(step.number);
      const std::int64_t bits = step.is_bool ? std::int64_t{word != 0} : word;
      step.load(memory_ + step.place, step.bytes, reinterpret_cast<const std::byte*>(&bits), 0,
                kChunk);
      values[step.result] = {memory_ + step.place, 0};
    } else if (step.kind == Step::Kind::Gather) {
      values[step.result] = gather(step, axis, count);
    } else {
      values[step.result] =
          step.kind == Step::Kind::Index ? index(step, axis, count) : inside(step, axis, count);
    }
  }
}

std::size_t Evaluation::try_chain(const Step& first, std::int64_t chunks) const {
  const Chain& chain = routine_.chains_[first.chain - 1];
  const std::int64_t step = first.bytes * kChunk;
  const auto varies = [&](std::uint32_t value) { return values_[value].step != 0; };
  // A slice's size is a power of two.
  if (((chunks * step) & (routine_.loops_.slice_bytes - 1)) != 0 ||
      std::ranges::none_of(chain.inputs, varies))
    return 0;
  for (const std::uint32_t number : chain.kept) {
    const Step& kept = (&first)[number];
    values_[kept.result] = {memory_ + kept.place, step};
  }
  routine_.loops_.chain(chain.links.data(), values_, memory_, chunks * step);
  return chain.steps;
}

Evaluation::Range Evaluation::guarded(const Step& step, std::size_t axis,
                                      std::int64_t count) const {
  Range range{0, count};
  for (const std::uint32_t guard : routine_.stage_->ports[step.number].guards) {
    const std::size_t track = routine_.tracks_->guard(guard);
    const std::int64_t extent = tile_[routine_.stage_->guards[guard].extent];
    std::int64_t at = nest_.index(track);
    std::int64_t stride = nest_.strides(axis)[track];
    if (stride == 0) {
      if (at < 0 || at >= extent) return {0, 0};
      continue;
    }
    if (stride < 0) {
      at = extent - 1 - at;
      stride = -stride;
    }
    range = {std::max(range.first, ceiling(-at, stride)),
             std::min(range.end, ceiling(extent - at, stride))};
  }
  return range.first < range.end ? range : Range{0, 0};
}

Operand Evaluation::load(const Step& step, std::size_t axis, std::int64_t count, Range range,
                         std::int64_t offset) const {
  std::byte* out = memory_ + step.place;
  if (range.end == 0) {
    clear(out, step, 0, kChunk);
    return {out, 0};
  }
  const std::int64_t stride = nest_.strides(axis)[step.number];
  const std::byte* first = nest_.address(step.number, offset + (range.first * stride));
  const bool is_whole = range.end - range.first == count;
  if (is_whole && (stride == 0 || count == 1)) {
    step.load(out, step.bytes, first, 0, kChunk);
    return {out, 0};
  }
  if (is_whole && stride == step.bytes && count % kChunk == 0 && step.may_borrow) {
    return {first, step.bytes * kChunk};
  }
  clear(out, step, 0, range.first);
  clear(out, step, range.end, chunks_of(count) * kChunk);
  step.load(out + (range.first * step.bytes), step.bytes, first, stride, range.end - range.first);
  return {out, step.bytes * kChunk};
}

Operand Evaluation::gather(const Step& step, std::size_t axis, std::int64_t count) const {
  const ir::Port& port = routine_.stage_->ports[step.number];
  const ir::Choice choice = port.access.choice.value_or(ir::Choice{});
  const auto row_count = static_cast<std::uint64_t>(tile_[choice.count]);
  const std::int64_t row_stride = tile_[choice.stride] * (step.is_bool ? 1 : step.bytes);
  const Operand& chosen = values_[step.operands[0]];
  const auto* rows = elements<std::int64_t>(chosen);
  const auto exists = [&](std::int64_t row) { return static_cast<std::uint64_t>(row) < row_count; };
  const Range range = guarded(step, axis, count);
  if (chosen.step == 0) {
    return exists(*rows) ? load(step, axis, count, range, *rows * row_stride)
                         : load(step, axis, count, {0, 0}, 0);
  }
  std::byte* out = memory_ + step.place;
  const std::int64_t stride = nest_.strides(axis)[step.number];
  clear(out, step, 0, chunks_of(count) * kChunk);
  for (std::int64_t i = range.first; i < range.end; ++i) {
    if (!exists(rows[i])) continue;
    const std::byte* from = nest_.address(step.number, (i * stride) + (rows[i] * row_stride));
    if (step.bytes == 4 && !step.is_bool) {
      std::memcpy(out + (i * 4), from, 4);
    } else {
      step.load(out + (i * step.bytes), 0, from, 0, 1);
    }
  }
  return {out, step.bytes * kChunk};
}

Operand Evaluation::index(const Step& step, std::size_t axis, std::int64_t count) const {
  const std::int64_t stride = count == 1 ? 0 : nest_.strides(axis)[step.number];
  const std::int64_t first = nest_.index(step.number);
  auto* out = reinterpret_cast<std::int64_t*>(memory_ + step.place);
  const std::int64_t end = stride == 0 ? kChunk : chunks_of(count) * kChunk;
  for (std::int64_t i = 0; i < end; ++i) out[i] = first + (i * stride);
  return {memory_ + step.place, stride == 0 ? 0 : step.bytes * kChunk};
}

Operand Evaluation::inside(const Step& step, std::size_t axis, std::int64_t count) const {
  Range range = guarded(step, axis, count);
  const bool is_even = range.end == 0 || range.end - range.first == count;
  if (is_even && range.end > 0) range.end = kChunk;
  std::byte* out = memory_ + step.place;
  clear(out, step, 0, is_even ? kChunk : chunks_of(count) * kChunk);
  std::memset(out + (range.first * step.bytes), 0xff, (range.end - range.first) * step.bytes);
  return {out, is_even ? 0 : step.bytes * kChunk};
}

}  // namespace hotfuse::runtime::interpreter
