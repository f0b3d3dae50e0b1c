// The loops of one piece, while the cutter is still finding out where it must split them.
#pragma once

#include "ir/fusion/indexing.hpp"

namespace hotfuse::ir {

/// A loop nest over the axes of a shape. Each of those is cut into as many loops as reshapes need.
class Domain {
 public:
  explicit Domain(Ints shape) : shape_(shape.begin(), shape.end()) {
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == 1) continue;
      extents_.push_back(shape[axis]);
      owners_.push_back(axis);
    }
  }

  [[nodiscard]] const IntVector& extents() const { return extents_; }

  void split(Split split) {
    const auto at = static_cast<std::ptrdiff_t>(split.axis) + 1;
    extents_[split.axis] /= split.inner;
    extents_.insert(extents_.begin() + at, split.inner);
    owners_.insert(owners_.begin() + at, owners_[split.axis]);
  }

  /// The current point, along all the axes or along those listed.
  [[nodiscard]] Position position(std::span<const std::size_t> axes = {}) const {
    Position whole{shape_, std::vector(shape_.size(), Linear{0, IntVector(extents_.size())})};
    IntVector inside(shape_.size(), 1);
    for (std::size_t loop = extents_.size(); loop-- > 0;) {
      whole.indices[owners_[loop]].strides[loop] = inside[owners_[loop]];
      inside[owners_[loop]] *= extents_[loop];
    }
    if (axes.empty()) return whole;
    Position some;
    for (const std::size_t axis : axes) {
      some.shape.push_back(shape_[axis]);
      some.indices.push_back(whole.indices[axis]);
    }
    return some;
  }

  [[nodiscard]] Linear offset(Ints strides) const {
    return offset_of(position(), strides, extents_.size());
  }

 private:
  IntVector shape_;
  IntVector extents_;
  std::vector<std::size_t> owners_;
};

}  // namespace hotfuse::ir
