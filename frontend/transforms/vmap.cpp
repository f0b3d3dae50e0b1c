// vmap and jacfwd, on flat lists of leaves.
#include "hotfuse/vmap.hpp"

#include "frontend/tracer.hpp"
#include "hotfuse/ops.hpp"
#include "ir/batching.hpp"
#include "support/error.hpp"

namespace hotfuse {

std::vector<MappedAxis> InAxes::spread(std::span<const std::size_t> leaf_counts) const {
  if (!is_for_all_ && axes_.size() != leaf_counts.size()) {
    fail(ErrorKind::Value, "vmap: in_axes has {} entries, but the call has {} arguments",
         axes_.size(), leaf_counts.size());
  }
  std::vector<MappedAxis> axes;
  for (std::size_t i = 0; i < leaf_counts.size(); ++i) {
    axes.insert(axes.end(), leaf_counts[i], axes_[is_for_all_ ? 0 : i]);
  }
  return axes;
}

namespace detail {
namespace {

using frontend::describe;
using frontend::Trace;

std::int64_t lane_count(Leaves arguments, std::span<const MappedAxis> axes) {
  std::optional<std::int64_t> count;
  std::size_t first = 0;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const MappedAxis& axis = axes[i];
    if (!axis) continue;
    const Array& x = arguments[i];
    frontend::normalize_axis("vmap", x, *axis, frontend::usable("vmap", x).rank);
    if (!count) {
      count = x.shape(*axis);
      first = i;
    } else if (*count != x.shape(*axis)) {
      fail(ErrorKind::Value, "vmap: the mapped axes of {} and {} do not match: {} != {}",
           describe(arguments[first]), describe(x), *count, x.shape(*axis));
    }
  }
  if (!count) fail(ErrorKind::Value, "vmap: no array is mapped; name an axis in in_axes");
  return *count;
}

}  // namespace

Arrays flat_vmap(const FlatFunction& function, Leaves arguments,
                 std::span<const MappedAxis> in_axes,
                 const std::function<MappedAxis(std::size_t)>& out_axes) {
  Fusion fusion(false);
  Trace& trace = Trace::current();
  ir::Batcher batcher(trace.graph, lane_count(arguments, in_axes));
  Arrays own(arguments.begin(), arguments.end());
  for (std::size_t i = 0; i < own.size(); ++i) {
    const MappedAxis& axis = in_axes[i];
    if (!axis) continue;
    const ir::Expr all(trace.graph, trace.node("vmap", own[i]));
    const std::size_t from = frontend::normalize_axis("vmap", own[i], *axis, all.shape().size());
    own[i] = trace.wrap(batcher.enter(all.moved(from, 0).id()));
  }
  Arrays results = function(own);
  for (Array& result : results) result = asarray(result);
  const ir::NodeVector nodes = trace.nodes("vmap", results);
  const ir::NodeVector stacked = batcher.stacked(nodes);
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (const MappedAxis axis = out_axes(i)) {
      const ir::Expr all(trace.graph, stacked[i]);
      const std::size_t to =
          frontend::normalize_axis("vmap", trace.wrap(all.id()), *axis, all.shape().size());
      results[i] = trace.wrap(all.moved(0, to).id());
    } else if (batcher.is_batched(nodes[i])) {
      fail(ErrorKind::Value,
           "vmap: array {} of the result depends on a mapped argument; give it an axis in out_axes",
           i);
    } else {
      results[i] = trace.wrap(batcher.leave(nodes[i]).id());
    }
  }
  fusion.finish(results);
  return results;
}

Arrays flat_jacfwd(const FlatFunction& function, Leaves primals) {
  Fusion fusion(false);
  std::int64_t total = 0;
  for (const Array& primal : primals) {
    if (!is_float(frontend::usable("jacfwd", primal).dtype)) {
      fail(ErrorKind::Type, "jacfwd: only floats have derivatives, but the argument holds {} ({})",
           describe(primal), name(primal.dtype()));
    }
    total += primal.size();
  }
  if (primals.empty()) fail(ErrorKind::Value, "jacfwd: the argument holds no array");

  // Lane i has a 1 for element i of all the primals together.
  Arrays directions;
  std::int64_t start = 0;
  for (const Array& x : primals) {
    Shape shape = total;
    for (const std::int64_t extent : x.shape()) shape.push_back(extent);
    directions.push_back(
        fused([&] { return reshape(eye(total, x.size(), -start, x.dtype()), shape); }));
    start += x.size();
  }
  const Arrays columns = flat_vmap(
      [&](Leaves tangents) { return flat_jvp(function, primals, tangents).derivatives; },
      directions, std::vector<MappedAxis>(primals.size(), 0), [](std::size_t) { return -1; });

  Arrays blocks;
  for (const Array& all : columns) {
    start = 0;
    for (const Array& x : primals) {
      const Shape whole = all.shape();
      Shape shape = ir::Ints(whole).first(whole.size() - 1);
      for (const std::int64_t extent : x.shape()) shape.push_back(extent);
      blocks.push_back(reshape(all[{ellipsis, Slice(start, start + x.size())}], shape));
      start += x.size();
    }
  }
  fusion.finish(blocks);
  return blocks;
}

}  // namespace detail
}  // namespace hotfuse
