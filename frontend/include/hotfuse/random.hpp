// Counter-based random numbers. Each element is a function of a key and of its own row-major index,
// so it has the same bits on every device, fused or not, and in a backward pass. Use a key once,
// and derive the others from it. Nothing here is fit for cryptography.
#pragma once

#include "hotfuse/array.hpp"

namespace hotfuse::random {

/// A key is a 0-d uint64 array. `seed` is any integer.
HOTFUSE_API Array key(const Array& seed);

/// `num` new keys.
HOTFUSE_API std::vector<Array> split(const Array& key, std::int64_t num = 2);

/// A new key for an integer, such as the number of a step. An array of integers gives an array of
/// keys, for `vmap`.
HOTFUSE_API Array fold_in(const Array& key, const Array& data);

/// Uniform bits, as uint32 or uint64.
HOTFUSE_API Array bits(const Array& key, const Shape& shape = {}, DType dtype = uint32);

/// In [minval, maxval), which are broadcast to `shape`. An empty range gives `minval`.
HOTFUSE_API Array uniform(const Array& key, const Shape& shape = {}, DType dtype = float32,
                          const Array& minval = 0, const Array& maxval = 1);

/// With mean 0 and variance 1.
HOTFUSE_API Array normal(const Array& key, const Shape& shape = {}, DType dtype = float32);

/// True with the probability `p`, which is broadcast to `shape` if that is given.
HOTFUSE_API Array bernoulli(const Array& key, const Array& p = 0.5,
                            const std::optional<Shape>& shape = {});

/// From `low` to `high - 1`.
HOTFUSE_API Array integers(const Array& key, const Shape& shape, std::int64_t low,
                           std::int64_t high, DType dtype = int64);

/// 0 to `n - 1` in a random order, as int64.
HOTFUSE_API Array permutation(const Array& key, std::int64_t n);

/// The elements of `permutation(key, n)` at `positions`, at a cost that does not depend on `n`. A
/// position outside [0, n) gives `n`, which names no row.
HOTFUSE_API Array permutation(const Array& key, std::int64_t n, const Array& positions);

}  // namespace hotfuse::random
