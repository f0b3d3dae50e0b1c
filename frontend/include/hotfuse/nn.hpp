// Layers, activations and losses. They are written on the public API, and get no help from the
// compiler. float16 and bfloat16 are computed in float32 and rounded once.
#pragma once

#include "hotfuse/array.hpp"

namespace hotfuse::nn {

/// `matmul(x, weight) + bias`.
struct HOTFUSE_API Dense {
  Array weight;  ///< (inputs, outputs)
  Array bias;    ///< (outputs,)

  Array operator()(const Array& x) const;
};

/// The variance of uniform initial weights.
enum class Init : std::uint8_t {
  He,      ///< 2 / inputs, for relu and its kin.
  Glorot,  ///< 2 / (inputs + outputs), for tanh and sigmoid.
  LeCun,   ///< 1 / inputs.
};

/// A layer with random weights and a zero bias. A seed gives the same weights on every platform.
HOTFUSE_API Dense dense(std::int64_t inputs, std::int64_t outputs, std::uint64_t seed,
                        Init init = Init::He, DType dtype = float32);

/// A layer from each width to the next.
HOTFUSE_API std::vector<Dense> dense_layers(const std::vector<std::int64_t>& widths,
                                            std::uint64_t seed, Init init = Init::He,
                                            DType dtype = float32);

/// A row of `table` for each integer: `take(table, ids, 0)`.
struct HOTFUSE_API Embedding {
  Array table;  ///< (count, features)

  Array operator()(const Array& ids) const;
};

/// A table of standard normal numbers.
HOTFUSE_API Embedding embedding(std::int64_t count, std::int64_t features, std::uint64_t seed,
                                DType dtype = float32);

/// Zeroes each element with the probability `rate`, and divides the rest by `1 - rate`. `key` is a
/// random key, new for each step and layer.
HOTFUSE_API Array dropout(const Array& key, const Array& x, const Array& rate);

/// Its derivative at 0 is 0.
HOTFUSE_API Array relu(const Array& x);
HOTFUSE_API Array leaky_relu(const Array& x, const Array& negative_slope = 0.01);
HOTFUSE_API Array elu(const Array& x, const Array& alpha = 1.0);
HOTFUSE_API Array sigmoid(const Array& x);
HOTFUSE_API Array log_sigmoid(const Array& x);
HOTFUSE_API Array softplus(const Array& x);
HOTFUSE_API Array swish(const Array& x);
/// The tanh form, or the exact one.
HOTFUSE_API Array gelu(const Array& x, bool approximate = true);

HOTFUSE_API Array softmax(const Array& x, const Axes& axis = -1);
HOTFUSE_API Array log_softmax(const Array& x, const Axes& axis = -1);
HOTFUSE_API Array logsumexp(const Array& x, const Axes& axis = {}, bool keepdims = false);

/// Zero mean and unit variance along the last axis, then times `scale`, plus `bias`.
HOTFUSE_API Array layer_norm(const Array& x, const std::optional<Array>& scale = {},
                             const std::optional<Array>& bias = {}, const Array& eps = 1e-5);

/// A new last axis, with 1 at each label. A label out of range gives zeros.
HOTFUSE_API Array one_hot(const Array& x, std::int64_t num_classes, DType dtype = float32);

/// What becomes of the losses of the examples.
enum class Reduction : std::uint8_t { Mean, Sum, None };

// The second operand of a loss has the shape of the first, or is 0-d. It is never broadcast
// further, since (n, 1) against (n,) is nearly always a mistake.

HOTFUSE_API Array mean_squared_error(const Array& predictions, const Array& targets,
                                     Reduction reduction = Reduction::Mean);
HOTFUSE_API Array binary_cross_entropy(const Array& logits, const Array& labels,
                                       Reduction reduction = Reduction::Mean);
/// `labels` are probabilities along the last axis, such as `one_hot` gives, and are never 0-d.
HOTFUSE_API Array softmax_cross_entropy(const Array& logits, const Array& labels,
                                        Reduction reduction = Reduction::Mean);

}  // namespace hotfuse::nn
