#include "frontend/ops/indexing.hpp"

#include <algorithm>
#include <limits>

#include "support/error.hpp"

namespace hotfuse::frontend {

void Selection::add_range(std::int64_t start, std::int64_t step, std::int64_t count) {
  // A start or step that reaches no element could be of any size, and overflow an offset.
  std::ranges::copy(std::array{count > 0 ? start : 0, count > 1 ? step : 1, count},
                    ranges_.begin() + (3 * sliced_.size()));
  sliced_.push_back(count);
}

void Selection::add_slice(const Slice& slice, std::int64_t extent) {
  const std::int64_t step = std::max(slice.step, -std::numeric_limits<std::int64_t>::max());
  const std::int64_t low = step > 0 ? 0 : -1;
  const std::int64_t high = low + extent;
  const auto bound = [&](std::optional<std::int64_t> given, std::int64_t otherwise) {
    return given ? std::clamp(*given < 0 ? *given + extent : *given, low, high) : otherwise;
  };
  const std::int64_t start = bound(slice.start, step > 0 ? low : high);
  const std::int64_t stop = bound(slice.stop, step > 0 ? high : low);
  const std::int64_t distance = step > 0 ? stop - start : start - stop;
  const std::int64_t count = distance > 0 ? ((distance - 1) / std::abs(step)) + 1 : 0;
  add_range(start, step, count);
  shape_.push_back(count);
}

Selection::Selection(std::string_view operation, const Array& x, std::span<const Index> indices) {
  using Kind = Index::Kind;
  const ir::Ints extents = usable(operation, x).shape();
  const auto how_many = [&](Kind kind) {
    return static_cast<std::size_t>(std::ranges::count(indices, kind, &Index::kind));
  };
  const std::size_t named = how_many(Kind::Position) + how_many(Kind::Range);
  if (named > extents.size()) {
    fail(ErrorKind::Index, "{}: {} indices are too many for {}", operation, named, describe(x));
  }
  if (how_many(Kind::Ellipsis) > 1) {
    fail(ErrorKind::Index, "{}: there is more than one ellipsis", operation);
  }
  for (const Index& index : indices) {
    const std::size_t axis = sliced_.size();
    if (index.kind == Kind::NewAxis) {
      shape_.push_back(1);
    } else if (index.kind == Kind::Ellipsis) {
      for (const std::int64_t extent : extents.subspan(axis, extents.size() - named)) {
        add_slice({}, extent);
      }
    } else if (index.kind == Kind::Range) {
      if (index.range.step == 0) fail(ErrorKind::Value, "{}: a slice's step is 0", operation);
      add_slice(index.range, extents[axis]);
    } else if (index.position >= -extents[axis] && index.position < extents[axis]) {
      add_range(index.position < 0 ? index.position + extents[axis] : index.position, 1, 1);
    } else {
      fail(ErrorKind::Index, "{}: {} is out of range for axis {} of {}", operation, index.position,
           axis, describe(x));
    }
  }
  for (const std::int64_t extent : extents.subspan(sliced_.size())) add_slice({}, extent);
}

}  // namespace hotfuse::frontend
