#include "frontend/calls/overlap.hpp"

#include <numeric>

namespace hotfuse::frontend {
namespace {

std::int64_t item_bytes(const Record& record) {
  return static_cast<std::int64_t>(itemsize(record.dtype));
}

/// Calls `visit(step, extent)` for each axis that has a second element. Steps are in bytes.
template <class Visit>
void each_axis(const Record& record, const Visit& visit) {
  for (std::size_t axis = 0; axis < record.rank; ++axis) {
    const std::int64_t extent = record.shape()[axis];
    if (extent > 1) visit(record.strides()[axis] * item_bytes(record), extent);
  }
}

/// The bytes that the axes with steps under `limit` span.
std::int64_t span_below(const Record& record, std::int64_t limit) {
  std::int64_t span = item_bytes(record);
  each_axis(record, [&](std::int64_t step, std::int64_t extent) {
    if (std::abs(step) < limit) span += std::abs(step) * (extent - 1);
  });
  return span;
}

}  // namespace

bool is_same_view(const Record& a, const Record& b) {
  if (a.tensor.data != b.tensor.data || a.dtype != b.dtype || !ir::same(a.shape(), b.shape())) {
    return false;
  }
  for (std::size_t axis = 0; axis < a.rank; ++axis) {
    if (a.shape()[axis] > 1 && a.strides()[axis] != b.strides()[axis]) return false;
  }
  return true;
}

bool may_overlap_itself(const Record& record) {
  if (record.dense) return false;
  bool may = false;
  each_axis(record, [&](std::int64_t step, std::int64_t extent) {
    const std::int64_t size = std::abs(step);
    may |= span_below(record, size + 1) - (size * (extent - 1)) > size;
  });
  return may;
}

std::pair<std::intptr_t, std::intptr_t> bytes_reached(const Record& record) {
  std::intptr_t low = 0;
  std::intptr_t high = item_bytes(record);
  each_axis(record, [&](std::int64_t step, std::int64_t extent) {
    (step < 0 ? low : high) += step * (extent - 1);
  });
  return {low, high};
}

void OverlapFinder::add(const Record& record, std::size_t id, bool is_written) {
  if (record.kind != Record::Kind::Stored || ir::element_count(record.shape()) == 0) return;
  const auto data = reinterpret_cast<std::intptr_t>(record.tensor.data);
  const auto [low, high] = bytes_reached(record);
  views_.push_back({&record, id, is_written, data + low, data + high});
}

// If a period divides all the long steps of both, each stays in one window of every period.
bool OverlapFinder::interleave(const View& a, const View& b) {
  bool apart = false;
  const auto try_from = [&](std::int64_t shortest, std::int64_t /*extent*/) {
    const std::int64_t limit = std::abs(shortest);
    if (limit == 0) return;
    std::int64_t period = limit;
    for (const Record* record : {a.record, b.record}) {
      each_axis(*record, [&](std::int64_t step, std::int64_t /*extent*/) {
        if (std::abs(step) >= limit) period = std::gcd(period, step);
      });
    }
    const std::int64_t offset = (b.low - a.low) % period;
    apart |=
        span_below(*a.record, limit) <= offset && offset + span_below(*b.record, limit) <= period;
  };
  each_axis(*a.record, try_from);
  each_axis(*b.record, try_from);
  return apart;
}

}  // namespace hotfuse::frontend
