// Reductions, views, assembly and matrix products, with the names of the Python array API standard.
#pragma once

#include "hotfuse/array.hpp"

namespace hotfuse {

/// Bool and signed integers give int64, and unsigned ones uint64, unless `dtype` says otherwise.
HOTFUSE_API Array sum(const Array& x, const Axes& axis = {}, bool keepdims = false,
                      std::optional<DType> dtype = {});
HOTFUSE_API Array prod(const Array& x, const Axes& axis = {}, bool keepdims = false,
                       std::optional<DType> dtype = {});
HOTFUSE_API Array mean(const Array& x, const Axes& axis = {}, bool keepdims = false);

/// The running sums along `axis`, or else in row-major order, in the dtype that `sum` gives.
HOTFUSE_API Array cumsum(const Array& x, std::optional<std::int64_t> axis = {},
                         std::optional<DType> dtype = {});

/// The divisor is the count less `correction`.
HOTFUSE_API Array var(const Array& x, const Axes& axis = {}, bool keepdims = false,
                      double correction = 0);
HOTFUSE_API Array std(const Array& x, const Axes& axis = {}, bool keepdims = false,
                      double correction = 0);

/// NaN wins. An empty axis is an error.
HOTFUSE_API Array max(const Array& x, const Axes& axis = {}, bool keepdims = false);
HOTFUSE_API Array min(const Array& x, const Axes& axis = {}, bool keepdims = false);

/// The int64 index of the first extreme or NaN: along `axis`, or else in row-major order.
HOTFUSE_API Array argmax(const Array& x, std::optional<std::int64_t> axis = {},
                         bool keepdims = false);
HOTFUSE_API Array argmin(const Array& x, std::optional<std::int64_t> axis = {},
                         bool keepdims = false);

HOTFUSE_API Array any(const Array& x, const Axes& axis = {}, bool keepdims = false);
HOTFUSE_API Array all(const Array& x, const Axes& axis = {}, bool keepdims = false);
HOTFUSE_API Array count_nonzero(const Array& x, const Axes& axis = {}, bool keepdims = false);

/// Each element less the one before it, `n` times over. For bool, whether they differ.
HOTFUSE_API Array diff(const Array& x, std::int64_t axis = -1, std::int64_t n = 1);

// Views share their operand's memory and launch nothing.

/// One extent may be -1. It copies only if no strides can describe the result.
HOTFUSE_API Array reshape(const Array& x, const Shape& shape);
HOTFUSE_API Array permute_dims(const Array& x, const Shape& axes);
/// `permute_dims`, which reverses the axes if none are given.
HOTFUSE_API Array transpose(const Array& x, const Axes& axes = {});
/// With no axis, it drops every axis of extent 1.
HOTFUSE_API Array squeeze(const Array& x, const Axes& axis = {});
HOTFUSE_API Array expand_dims(const Array& x, std::int64_t axis = 0);
HOTFUSE_API Array flip(const Array& x, const Axes& axis = {});
HOTFUSE_API Array broadcast_to(const Array& x, const Shape& shape);
HOTFUSE_API std::vector<Array> broadcast_arrays(const std::vector<Array>& arrays);
/// Each axis of `source` goes to its place in `destination`, and the others keep their order.
HOTFUSE_API Array moveaxis(const Array& x, const Shape& source, const Shape& destination);
/// The slices along `axis`, without it.
HOTFUSE_API std::vector<Array> unstack(const Array& x, std::int64_t axis = 0);

/// Whether the first two axes of a grid are swapped, so that x runs along a row.
enum class Indexing : std::uint8_t { Cartesian, Matrix };

/// Each vector, spread along its own axis of a grid.
HOTFUSE_API std::vector<Array> meshgrid(const std::vector<Array>& vectors,
                                        Indexing indexing = Indexing::Cartesian);

/// What `x` would be after Python's `x[indices] = value`. `value` is cast to the dtype of `x`.
HOTFUSE_API Array slice_update(const Array& x, const Indices& indices, const Array& value);

// Indices that are arrays, of any integer dtype. A negative index counts from the end. One that is
// still out of range reads zeros and writes nothing.

/// The slices at `indices`, whose axes take the place of `axis`. With no axis, `x` is flattened.
HOTFUSE_API Array take(const Array& x, const Array& indices, std::optional<std::int64_t> axis = {});
/// `indices` has the rank of `x`, and along the other axes the two are broadcast.
HOTFUSE_API Array take_along_axis(const Array& x, const Array& indices, std::int64_t axis = -1);
/// `x` with `values` added, in order, to the slices at `indices`. `values` is cast to the dtype of
/// `x`, and broadcast to the shape of `take(x, indices, axis)`.
HOTFUSE_API Array scatter_add(const Array& x, const Array& indices, const Array& values,
                              std::int64_t axis = 0);
/// As `scatter_add`, but the slices are replaced. Of several values for one index, the last stays.
HOTFUSE_API Array scatter_set(const Array& x, const Array& indices, const Array& values,
                              std::int64_t axis = 0);

HOTFUSE_API Array concat(const std::vector<Array>& arrays, std::int64_t axis = 0);
HOTFUSE_API Array stack(const std::vector<Array>& arrays, std::int64_t axis = 0);

/// Elements added at the ends of an axis.
struct Padding {
  std::int64_t before = 0;
  std::int64_t after = 0;
};

/// `widths` has an entry for each axis, or one for all.
HOTFUSE_API Array pad(const Array& x, const std::vector<Padding>& widths, const Array& value = 0);

/// With no axis, the elements move in row-major order.
HOTFUSE_API Array roll(const Array& x, const Shape& shift, const Axes& axis = {});

/// Copies of the whole of `x`: so many along each of the last axes.
HOTFUSE_API Array tile(const Array& x, const Shape& repetitions);
/// Each slice `repeats` times over. With no axis, `x` is flattened.
HOTFUSE_API Array repeat(const Array& x, std::int64_t repeats,
                         std::optional<std::int64_t> axis = {});

/// With zeros above, or below, diagonal `k` of the last two axes.
HOTFUSE_API Array tril(const Array& x, std::int64_t k = 0);
HOTFUSE_API Array triu(const Array& x, std::int64_t k = 0);

/// NumPy's: a 1-d operand is a row or a column, and the axes before the last two are broadcast.
HOTFUSE_API Array matmul(const Array& x1, const Array& x2);
/// The sum of products over these pairs of axes. The result has the other axes of `x1`, and then
/// those of `x2`.
HOTFUSE_API Array tensordot(const Array& x1, const Array& x2, const Shape& axes1,
                            const Shape& axes2);
/// The sum of products along `axis` of each, with the other axes broadcast.
HOTFUSE_API Array vecdot(const Array& x1, const Array& x2, std::int64_t axis = -1);

}  // namespace hotfuse
