// NumPy's basic indexing, resolved against a shape without allocating.
#pragma once

#include "frontend/record.hpp"

namespace hotfuse::frontend {

class Selection {
 public:
  /// Throws, in the name of `operation`, unless `indices` fit `x`.
  Selection(std::string_view operation, const Array& x, std::span<const Index> indices);

  /// The attributes of a Slice or Update node.
  [[nodiscard]] ir::Ints ranges() const { return std::span(ranges_).first(3 * sliced_.size()); }
  /// The shape of the slice, which has every axis of the array.
  [[nodiscard]] const Shape& sliced() const { return sliced_; }
  /// The same, without the axes that integers picked and with the new ones.
  [[nodiscard]] const Shape& shape() const { return shape_; }

 private:
  void add_range(std::int64_t start, std::int64_t step, std::int64_t count);
  void add_slice(const Slice& slice, std::int64_t extent);

  std::array<std::int64_t, 3 * ir::kMaxRank> ranges_;
  Shape sliced_;
  Shape shape_;
};

}  // namespace hotfuse::frontend
