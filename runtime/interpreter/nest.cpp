#include "runtime/interpreter/nest.hpp"

#include <algorithm>

namespace hotfuse::runtime::interpreter {

Tracks::Tracks(const ir::Stage& stage, std::size_t parallel_axes)
    : stage_(stage), tiled_(parallel_axes - 1) {
  const auto bytes = [](DType dtype) { return static_cast<std::int64_t>(itemsize(dtype)); };
  for (const ir::Port& port : stage.ports) {
    const bool is_load = port.kind == ir::Port::Kind::Load;
    add(port.kind == ir::Port::Kind::Passed ? ir::Affine{port.access.address.base}
                                            : port.access.address,
        is_load ? bytes(port.dtype) : 1, is_load ? port.access.space : ir::Space::Tensor);
  }
  for (const ir::Guard& guard : stage.guards) add(guard.index, 1, ir::Space::Tensor);
  for (const ir::Sink& sink : stage.sinks) {
    if (sink.group_stride) {
      by_group_.push_back({*sink.group_stride, static_cast<std::uint32_t>(size()), 0});
    }
    add(sink.access.address, bytes(sink.dtype), sink.access.space);
  }
}

void Tracks::add(const ir::Affine& affine, std::int64_t unit, ir::Space space) {
  const auto track = static_cast<std::uint32_t>(size());
  tracks_.push_back({affine.base, unit, space != ir::Space::Tensor});
  const bool follows_tile = space != ir::Space::Scratch && !stage_.is_replicated;
  for (std::uint32_t axis = 0; axis < affine.strides.size(); ++axis) {
    const ir::Word stride = affine.strides[axis];
    if (stride.is(0)) continue;
    if (axis <= tiled_ && follows_tile) by_tile_.push_back({stride, track, axis});
    if (axis >= tiled_)
      by_axis_.push_back({stride, track, static_cast<std::uint32_t>(axis - tiled_)});
  }
  for (std::uint32_t depth = 0; depth < affine.rounds.size(); ++depth) {
    if (!affine.rounds[depth].is(0)) by_round_.push_back({affine.rounds[depth], track, depth});
  }
}

bool Tracks::is_fixed(std::size_t track) const {
  return std::ranges::find(by_axis_, track, &Term::track) == by_axis_.end();
}

Nest::Nest(const Tracks& tracks, const Tile& tile, std::int64_t* memory)
    : tracks_(tracks.size()),
      axes_(tracks.axes()),
      cursors_(memory),
      strides_(cursors_ + tracks_),
      extents_(strides_ + ((axes_ + 1) * tracks_)),
      indices_(extents_ + axes_) {
  extents_[0] = tracks.stage_.is_replicated ? 1 : tile.size;
  for (std::size_t axis = 1; axis < axes_; ++axis) {
    extents_[axis] = tile[tracks.stage_.axes[tracks.tiled_ + axis].extent];
  }
  const auto scratch = reinterpret_cast<std::intptr_t>(tile.scratch);
  for (std::size_t i = 0; i < tracks_; ++i) {
    cursors_[i] = tile[tracks.tracks_[i].base] + (tracks.tracks_[i].is_in_scratch ? scratch : 0);
  }
  const auto stride = [&](const Tracks::Term& term) {
    return tile[term.stride] * tracks.tracks_[term.track].unit;
  };
  std::fill(strides_, extents_, 0);
  for (const auto& term : tracks.by_axis_)
    strides_[(term.place * tracks_) + term.track] = stride(term);
  for (const auto& term : tracks.by_tile_)
    cursors_[term.track] += tile.start[term.place] * stride(term);
  for (const auto& term : tracks.by_round_)
    cursors_[term.track] += tile.rounds[term.place] * stride(term);
  for (const auto& term : tracks.by_group_) cursors_[term.track] += tile.group * stride(term);
}

}  // namespace hotfuse::runtime::interpreter
