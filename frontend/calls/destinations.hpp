// The memory that a call writes its results to, and how it overlaps the call's other arrays.
#pragma once

#include "frontend/calls/overlap.hpp"
#include "frontend/trace.hpp"

namespace hotfuse::frontend {

/// The first `count` leaves of a call. It keeps its memory from one call to the next.
class Destinations {
 public:
  using Leaves = std::span<const Array* const>;

  /// Appends to `key` all that the plan depends on. Throws if destinations overlap each other.
  void survey(Leaves leaves, std::vector<std::int64_t>& key);

  /// Throws if one overlaps an array that the function captured.
  void check_captured(Leaves leaves, std::span<const Array> captured);

  // These follow `survey`.
  void mark(std::span<ir::InputLayout> layouts) const;
  /// Makes each argument that is a destination stand for that one.
  void unify(std::span<Array> tracers) const;
  /// Throws unless each result has the type of its destination, which a number is given.
  void fit(Leaves leaves, std::span<Array> results) const;
  void check_device(Leaves leaves, Device device) const;

  std::size_t count = 0;

 private:
  static constexpr std::int64_t kApart = -1;
  static constexpr std::int64_t kOverlapped = -2;

  OverlapFinder overlaps_;
  /// For each leaf: kApart, kOverlapped for a destination, or the destination that it is.
  std::vector<std::int64_t> relations_;
};

}  // namespace hotfuse::frontend
