// A stage's loop nest on one tile: its extents, and where each access stands.
#pragma once

#include <span>
#include <vector>

#include "ir/kernel.hpp"

namespace hotfuse::runtime::interpreter {

struct Tile {
  const std::int64_t* arguments;  ///< The stage's own.
  std::byte* scratch;
  std::int64_t group;
  bool is_first;                        ///< Whether it is the first tile of its group.
  std::span<const std::int64_t> start;  ///< Its index on each parallel axis.
  std::int64_t size;                    ///< Along the tiled axis.
  const std::int64_t* rounds;           ///< Of the loops around the stage.

  [[nodiscard]] std::int64_t operator[](ir::Word word) const {
    return word.is_argument ? arguments[word.value] : word.value;
  }
};

/// A stage's tracks are its ports, then its guards, then its sinks. Each is an address, which moves
/// in bytes, or an index. Axes are counted from the tiled one, since a tile has one index of each
/// before it.
class Tracks {
 public:
  Tracks(const ir::Stage& stage, std::size_t parallel_axes);

  [[nodiscard]] std::size_t size() const { return tracks_.size(); }
  [[nodiscard]] std::size_t axes() const { return stage_.axes.size() - tiled_; }
  [[nodiscard]] std::size_t guard(std::size_t number) const { return stage_.ports.size() + number; }
  [[nodiscard]] std::size_t sink(std::size_t number) const {
    return guard(stage_.guards.size()) + number;
  }
  /// Whether it stands still within a tile.
  [[nodiscard]] bool is_fixed(std::size_t track) const;
  /// The memory that a Nest needs.
  [[nodiscard]] std::size_t words() const { return ((axes() + 2) * size()) + (2 * axes()); }

 private:
  friend class Nest;

  struct Track {
    ir::Word base;
    std::int64_t unit;  ///< The bytes of an element, or 1 for an index.
    bool is_in_scratch;
  };
  /// A stride that is not always 0.
  struct Term {
    ir::Word stride;
    std::uint32_t track;
    std::uint32_t place;  ///< An axis, or the depth of a loop.
  };

  void add(const ir::Affine& affine, std::int64_t unit, ir::Space space);

  const ir::Stage& stage_;
  std::size_t tiled_;
  std::vector<Track> tracks_;
  std::vector<Term> by_axis_;
  std::vector<Term> by_tile_;  ///< Its places are parallel axes.
  std::vector<Term> by_round_;
  std::vector<Term> by_group_;
};

class Nest {
 public:
  /// At the tile's first point. `memory` has `tracks.words()`.
  Nest(const Tracks& tracks, const Tile& tile, std::int64_t* memory);

  /// One more axis, of extent 1, along which nothing moves.
  [[nodiscard]] std::size_t no_axis() const { return axes_; }
  [[nodiscard]] std::int64_t extent(std::size_t axis) const {
    return axis == axes_ ? 1 : extents_[axis];
  }
  /// For each track.
  [[nodiscard]] const std::int64_t* strides(std::size_t axis) const {
    return strides_ + (axis * tracks_);
  }
  [[nodiscard]] const std::int64_t& index(std::size_t track) const { return cursors_[track]; }
  [[nodiscard]] std::byte* address(std::size_t track, std::int64_t offset = 0) const {
    return reinterpret_cast<std::byte*>(cursors_[track] + offset);
  }

  void move(std::size_t axis, std::int64_t steps) const {
    const std::int64_t* along = strides(axis);
    for (std::size_t track = 0; track < tracks_; ++track) cursors_[track] += steps * along[track];
  }

  /// Calls `visit()` at each point of `axes`, the last moving fastest, but stays at the start of
  /// `skipped` and `also_skipped`. Like `in_blocks`, it ends where it began.
  template <class Visit>
  void at_each_point(std::span<const std::uint32_t> axes, std::size_t skipped,
                     std::size_t also_skipped, const Visit& visit) const {
    for (const std::uint32_t axis : axes) {
      if (extents_[axis] == 0) return;
      indices_[axis] = 0;
    }
    for (std::size_t open = 1; open > 0;) {
      visit();
      for (open = axes.size(); open > 0; --open) {
        const std::uint32_t axis = axes[open - 1];
        if (axis == skipped || axis == also_skipped || extents_[axis] == 1) continue;
        const bool is_over = ++indices_[axis] == extents_[axis];
        move(axis, is_over ? 1 - extents_[axis] : 1);
        if (!is_over) break;
        indices_[axis] = 0;
      }
    }
  }

  /// Calls `visit(first, count)` at the start of each block of `axis`.
  template <class Visit>
  void in_blocks(std::size_t axis, std::int64_t length, const Visit& visit) const {
    const std::int64_t end = extent(axis);
    std::int64_t first = 0;
    for (; end - first > length; first += length) {
      visit(first, length);
      move(axis, length);
    }
    if (end > 0) visit(first, end - first);
    if (first > 0) move(axis, -first);
  }

 private:
  std::size_t tracks_;
  std::size_t axes_;
  std::int64_t* cursors_;
  std::int64_t* strides_;
  std::int64_t* extents_;
  std::int64_t* indices_;
};

}  // namespace hotfuse::runtime::interpreter
