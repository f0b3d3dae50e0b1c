// What an Array points to. A record never changes once an Array is handed out, except that a
// donation takes its memory away.
#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <string>
#include <string_view>

#include "hotfuse/array.hpp"
#include "ir/graph.hpp"
#include "runtime/executable.hpp"

namespace hotfuse::detail {

struct Record {
  enum class Kind : std::uint8_t {
    Stored,   ///< A strided view of `tensor`.
    Scalar,   ///< 0-d, and held in `bits`. Every weak array that is not traced is one.
    Traced,   ///< `node` in the graph of `trace`.
    Donated,  ///< It was stored, and only its type is left.
  };

  /// An array whose other members the caller sets. Only a stored one has strides.
  static Array make(Kind kind, DType dtype, ir::Ints shape);
  /// Null for an Array that holds nothing.
  static Record* of(const Array& x) { return x.record_; }

  [[nodiscard]] ir::Ints shape() const { return {axes(), rank}; }
  [[nodiscard]] ir::Ints strides() const { return {axes() + rank, rank}; }
  /// Empty strides mean row-major.
  void set_strides(ir::Ints strides);
  [[nodiscard]] bool has_elements() const { return kind == Kind::Stored || kind == Kind::Scalar; }
  [[nodiscard]] bool is_on_gpu() const { return device && device->is_gpu(); }

  std::atomic<std::uint32_t> references;
  Kind kind;
  DType dtype;
  std::uint8_t rank;
  bool weak;
  bool dense;  ///< Row-major, whatever the strides of the axes of extent 1.
  bool fixed;  ///< Whether a scalar is a constant even in a graph that runs at once.
  std::optional<Device> device;  ///< Nothing for host memory that follows the call that uses it.
  ir::NodeId node;
  std::uint32_t donor;  ///< During a call, which of its inputs took the memory.
  std::uint64_t trace;
  Bits bits;
  runtime::Tensor tensor;  ///< For a scalar it has no storage, and points at `bits`.
  Record* next_free;

 private:
  static constexpr std::size_t kInlineRank = 4;
  using WideAxes = std::array<std::int64_t, 2 * ir::kMaxRank>;

  [[nodiscard]] const std::int64_t* axes() const {
    return rank <= kInlineRank ? axes_.data() : wide_axes_->data();
  }
  std::int64_t* axes() { return rank <= kInlineRank ? axes_.data() : wide_axes_->data(); }

  std::array<std::int64_t, 2 * kInlineRank> axes_;
  std::unique_ptr<WideAxes> wide_axes_;  ///< Stays with the record when it is reused.
};

}  // namespace hotfuse::detail

namespace hotfuse::frontend {

using detail::Record;

/// Throws the error that says why `x` cannot be used or read here.
[[noreturn]] void refuse(std::string_view operation, const Array& x);

/// The record of an array that has elements, or is traced by this thread. Throws for any other.
const Record& usable(std::string_view operation, const Array& x);

/// The record of an array that has elements. Throws for any other.
inline const Record& readable(std::string_view operation, const Array& x) {
  const Record* record = Record::of(x);
  if (record == nullptr || !record->has_elements()) refuse(operation, x);
  return *record;
}

Array make_scalar(DType dtype, Bits bits, bool weak);
Array make_stored(DType dtype, ir::Ints shape, ir::Ints strides, runtime::Tensor tensor,
                  std::optional<Device> device = {});

/// "float32(500, 2)", or for a number its value, for messages.
std::string describe(const Array& x);

/// From 0 to `rank` - 1. Throws, in terms of `x`, unless `axis` is from -`rank` to `rank` - 1.
std::size_t normalize_axis(std::string_view operation, const Array& x, std::int64_t axis,
                           std::size_t rank);

/// The axes of `x` that `axes` names, each once and in the order given.
Shape normalize_axes(std::string_view operation, const Array& x, const Axes& axes);

}  // namespace hotfuse::frontend
