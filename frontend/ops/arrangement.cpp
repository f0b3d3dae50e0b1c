// The functions that rearrange elements by way of other views and selections.
#include <algorithm>

#include "frontend/ops/promotion.hpp"
#include "frontend/tracer.hpp"
#include "hotfuse/elementwise.hpp"
#include "hotfuse/ops.hpp"
#include "support/error.hpp"

namespace hotfuse {
namespace {

using frontend::describe;

/// The items that pick `index` along `axis`.
std::vector<Index> along(std::size_t axis, Index index) {
  std::vector<Index> items(axis, Slice());
  items.push_back(index);
  return items;
}

/// `x` with `count` copies of each slice along `axis`: side by side, or else a whole `x` apart.
Array copies(std::string_view operation, const Array& x, std::size_t axis, std::int64_t count,
             bool side_by_side) {
  if (count < 0) fail(ErrorKind::Value, "{}: there cannot be {} copies", operation, count);
  if (count == 1) return x;
  const std::size_t added = side_by_side ? axis + 1 : axis;
  const Array open = expand_dims(x, static_cast<std::int64_t>(added));
  Shape spread = open.shape();
  spread[added] = count;
  ir::check_shape(operation, spread);
  Shape shape = x.shape();
  shape[axis] *= count;
  return reshape(broadcast_to(open, spread), shape);
}

/// Keeps the elements whose column less their row, compared with `k`, passes `test`.
Array triangle(std::string_view operation, const Array& x, const Array& k,
               Array (*test)(const Array&, const Array&)) {
  if (frontend::usable(operation, x).rank < 2) {
    fail(ErrorKind::Value, "{}: {} has fewer than two axes", operation, describe(x));
  }
  return fused([&] {
    const Array diagonal = arange(x.shape(-1)) - expand_dims(arange(x.shape(-2)), 1);
    return where(test(diagonal, k), x, false);
  });
}

}  // namespace

std::vector<Array> broadcast_arrays(const std::vector<Array>& arrays) {
  if (arrays.empty()) return {};
  const Shape shape = frontend::broadcast_shapes("broadcast_arrays", arrays);
  return tree_map([&](const Array& x) { return broadcast_to(x, shape); }, arrays);
}

Array moveaxis(const Array& x, const Shape& source, const Shape& destination) {
  const Shape from = frontend::normalize_axes("moveaxis", x, source);
  const Shape to = frontend::normalize_axes("moveaxis", x, destination);
  if (from.size() != to.size()) {
    fail(ErrorKind::Value, "moveaxis: the axes {} do not match the places {}",
         ir::format_shape(source), ir::format_shape(destination));
  }
  Shape order;
  std::int64_t unmoved = 0;
  for (std::int64_t place = 0; place < x.ndim(); ++place) {
    if (const auto* named = std::ranges::find(to, place); named != to.end()) {
      order.push_back(from[static_cast<std::size_t>(named - to.begin())]);
      continue;
    }
    while (std::ranges::count(from, unmoved) != 0) ++unmoved;
    order.push_back(unmoved++);
  }
  return permute_dims(x, order);
}

std::vector<Array> unstack(const Array& x, std::int64_t axis) {
  const std::size_t chosen =
      frontend::normalize_axis("unstack", x, axis, frontend::usable("unstack", x).rank);
  if (std::cmp_greater(x.shape(axis), ir::kMaxNodes)) {
    fail(ErrorKind::Limit, "unstack: the slices of {} are past the limit of {} arrays", describe(x),
         ir::kMaxNodes);
  }
  std::vector<Array> slices;
  for (std::int64_t i = 0; i < x.shape(axis); ++i) slices.push_back(x[along(chosen, i)]);
  return slices;
}

std::vector<Array> meshgrid(const std::vector<Array>& vectors, Indexing indexing) {
  const bool swaps = indexing == Indexing::Cartesian && vectors.size() > 1;
  std::vector<Array> lines;
  for (const Array& x : vectors) {
    if (frontend::usable("meshgrid", x).rank != 1) {
      fail(ErrorKind::Value, "meshgrid: {} is not a vector", describe(x));
    }
    Shape shape = std::vector<std::int64_t>(vectors.size(), 1);
    shape[swaps && lines.size() < 2 ? 1 - lines.size() : lines.size()] = x.size();
    lines.push_back(reshape(x, shape));
  }
  return broadcast_arrays(lines);
}

Array tile(const Array& x, const Shape& repetitions) {
  frontend::usable("tile", x);
  return fused([&] {
    Array tiled = asarray(x);
    while (tiled.ndim() < std::ssize(repetitions)) tiled = expand_dims(tiled);
    std::size_t axis = static_cast<std::size_t>(tiled.ndim()) - repetitions.size();
    for (const std::int64_t count : repetitions)
      tiled = copies("tile", tiled, axis++, count, false);
    return tiled;
  });
}

Array repeat(const Array& x, std::int64_t repeats, std::optional<std::int64_t> axis) {
  const std::size_t rank = frontend::usable("repeat", x).rank;
  const std::size_t chosen = axis ? frontend::normalize_axis("repeat", x, *axis, rank) : 0;
  return fused(
      [&] { return copies("repeat", axis ? x : reshape(x, x.size()), chosen, repeats, true); });
}

Array tril(const Array& x, std::int64_t k) { return triangle("tril", x, k, less_equal); }
Array triu(const Array& x, std::int64_t k) { return triangle("triu", x, k, greater_equal); }

Array diff(const Array& x, std::int64_t axis, std::int64_t n) {
  const std::size_t chosen =
      frontend::normalize_axis("diff", x, axis, frontend::usable("diff", x).rank);
  if (n < 0) fail(ErrorKind::Value, "diff: the order {} is negative", n);
  return fused([&] {
    Array steps = x;
    for (std::int64_t i = 0; i < std::min(n, x.shape(axis)); ++i) {
      const Array later = steps[along(chosen, Slice(1, {}))];
      const Array earlier = steps[along(chosen, Slice({}, -1))];
      steps = x.dtype() == bool_ ? later != earlier : later - earlier;
    }
    return steps;
  });
}

}  // namespace hotfuse
