// A graph as it would be at another batch size, so that its kernels can be compiled ahead of time.
//
// Only shapes change. A constant such as 1/N keeps its value, so the result is fit to plan, since
// constants are arguments of a kernel, but never to run.
#pragma once

#include "ir/plan.hpp"

namespace hotfuse::ir {

/// An extent in a graph, with all the axes that follow it.
class LongExtent {
 public:
  /// `follows` has a flag for each axis, in the order in which `long_extents` meets them.
  LongExtent(const Graph& graph, std::int64_t size, Flags follows)
      : graph_(graph), size_(size), follows_(std::move(follows)) {}

  [[nodiscard]] std::int64_t size() const { return size_; }

  /// A Value or Limit error if the graph makes no sense at that size.
  [[nodiscard]] Graph resize(std::int64_t size) const;

  /// Turns the layouts of the graph's inputs into those of `resized`'s.
  void restride(const Graph& resized, std::span<InputLayout> layouts) const;

 private:
  const Graph& graph_;
  std::int64_t size_;
  Flags follows_;
};

/// Of the extents of inputs, outputs and gathered rows, the three longest that look like rows
/// rather than features: they are never the last of several axes of an input or an output. Failing
/// that, the longest of all, if it is over 256. The first `destinations` inputs receive the
/// outputs, and keep their shapes.
std::vector<LongExtent> long_extents(const Graph& simplified, std::size_t destinations);

}  // namespace hotfuse::ir
