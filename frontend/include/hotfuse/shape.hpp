// Shapes, axes and indices: small values that never allocate.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <vector>

#include "hotfuse/export.hpp"

namespace hotfuse {
namespace detail {

template <class T>
concept Integer = std::integral<T> && !std::same_as<T, bool>;

}  // namespace detail

/// One integer for each axis: extents, strides or axis numbers.
class HOTFUSE_API Shape {
 public:
  static constexpr std::size_t kMaxRank = 32;
  using value_type = std::int64_t;
  using const_iterator = const std::int64_t*;

  Shape() = default;
  Shape(std::span<const std::int64_t> values);
  Shape(std::initializer_list<std::int64_t> values) : Shape(std::span(values)) {}
  Shape(const std::vector<std::int64_t>& values) : Shape(std::span(values)) {}
  template <detail::Integer T>
  Shape(T value) : values_{static_cast<std::int64_t>(value)}, size_(1) {}

  void push_back(std::int64_t value);

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] bool empty() const { return size_ == 0; }
  std::int64_t& operator[](std::size_t axis) { return values_[axis]; }
  std::int64_t operator[](std::size_t axis) const { return values_[axis]; }
  [[nodiscard]] const std::int64_t* data() const { return values_.data(); }
  [[nodiscard]] const std::int64_t* begin() const { return data(); }
  [[nodiscard]] const std::int64_t* end() const { return data() + size_; }
  bool operator==(const Shape&) const = default;

 private:
  std::array<std::int64_t, kMaxRank> values_{};
  std::size_t size_ = 0;
};

/// An `axis` argument: one axis, several, or `{}` for all. A negative axis counts from the end.
class Axes {
 public:
  Axes() = default;
  Axes(const Shape& axes) : listed_(axes) {}
  Axes(std::initializer_list<std::int64_t> axes) : listed_(Shape(axes)) {}
  Axes(const std::vector<std::int64_t>& axes) : listed_(Shape(axes)) {}
  template <detail::Integer T>
  Axes(T axis) : listed_(Shape(axis)) {}

  /// Nothing means all.
  [[nodiscard]] const std::optional<Shape>& listed() const { return listed_; }

 private:
  std::optional<Shape> listed_;
};

/// Python's `start:stop:step`. `{}` leaves a bound out, so `Slice({}, {}, -1)` reverses an axis.
struct Slice {
  Slice() = default;
  Slice(std::optional<std::int64_t> first, std::optional<std::int64_t> limit,
        std::int64_t stride = 1)
      : start(first), stop(limit), step(stride) {}

  std::optional<std::int64_t> start;
  std::optional<std::int64_t> stop;
  std::int64_t step = 1;
};

/// One item between the brackets: an integer, a Slice, `newaxis` or `ellipsis`.
struct Index {
  enum class Kind : std::uint8_t { Position, Range, NewAxis, Ellipsis };

  Index(Slice slice) : kind(Kind::Range), range(slice) {}
  Index(Kind marker) : kind(marker) {}
  template <detail::Integer T>
  Index(T at) : kind(Kind::Position), position(static_cast<std::int64_t>(at)) {}

  Kind kind;
  std::int64_t position = 0;
  Slice range;
};

inline constexpr Index::Kind newaxis = Index::Kind::NewAxis;
inline constexpr Index::Kind ellipsis = Index::Kind::Ellipsis;

/// All that is between the brackets: one Index or a list. It borrows the list, so it is only for
/// parameters.
class Indices {
 public:
  template <std::convertible_to<Index> T>
  Indices(const T& index) : only_(index) {}
  Indices(std::initializer_list<Index> list) : list_(list) {}
  Indices(const std::vector<Index>& list) : list_(list) {}

  [[nodiscard]] std::span<const Index> items() const {
    return only_ ? std::span(&*only_, 1) : list_;
  }

 private:
  std::optional<Index> only_;
  std::span<const Index> list_;
};

}  // namespace hotfuse
