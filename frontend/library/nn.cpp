// Only the public API is used here, so a user could have written all of it.
#include "hotfuse/nn.hpp"

#include <cmath>
#include <limits>
#include <numbers>
#include <random>

#include "hotfuse/autodiff.hpp"
#include "hotfuse/elementwise.hpp"
#include "hotfuse/ops.hpp"
#include "runtime/fp_mode.hpp"

namespace hotfuse::nn {
namespace {

using Unary = Array (*)(const Array&);

constexpr double kInfinity = std::numeric_limits<double>::infinity();

bool is_half(DType dtype) { return dtype == float16 || dtype == bfloat16; }
bool is_float(DType dtype) { return is_half(dtype) || dtype == float32 || dtype == float64; }

/// `x` as a float of at least 32 bits.
Array widened(const Array& x) {
  if (is_half(x.dtype())) return astype(x, float32);
  return is_float(x.dtype()) ? x : x * 1.0;
}

/// `result`, back in the 16-bit dtype that `operands` have in common, if they have one.
Array narrowed(const Array& result, std::initializer_list<Array> operands) {
  DType common = bool_;
  for (const Array& x : operands) common = x.is_weak() ? common : result_type(common, x.dtype());
  return is_half(common) ? astype(result, common) : result;
}

/// `form(x)` as one graph, computed in at least float32.
template <class Form>
Array widely(const Array& x, const Form& form) {
  return fused([&] { return narrowed(form(widened(x)), {x}); });
}

Array with_rule(const Array& x, Unary form, Array (*rule)(const Array&, const Array&)) {
  return widely(x, custom_jvp(form, rule));
}

// sigmoid(x), sigmoid(-x) and softplus(x) share one exp, which cannot overflow, and one divide. So
// 1 - sigmoid(x) costs one more select, and keeps its accuracy where the subtraction would give 0.
Array decay(const Array& x) { return exp(-abs(x)); }

Array logistic(const Array& x, const Array& upper_half) {
  const Array upper = 1 / (1 + decay(x));
  return where(upper_half, upper, decay(x) * upper);
}

Array complement(const Array& x);

Array sigmoid_slope(const Array& x) { return sigmoid(x) * complement(x); }

/// 1 - sigmoid(x).
Array complement(const Array& x) {
  return with_rule(
      x, [](const Array& v) { return logistic(v, !(v >= 0)); },
      [](const Array& v, const Array& dv) { return -(sigmoid_slope(v) * dv); });
}

// 0.5 x (1 + tanh(u)) is x sigmoid(2u), and 2u is x (kGeluLinear + kGeluCubic x^2).
constexpr double kGeluLinear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
constexpr double kGeluCubic = kGeluLinear * 0.044715;

/// Past this, gelu's slope is exactly 0 or 1 even in float64, and powers of x could overflow.
constexpr double kGeluFlat = 40;

Array tanh_gelu(const Array& x) {
  return x / (1 + exp(x * (-kGeluLinear - (kGeluCubic * (x * x)))));
}

Array tanh_gelu_rule(const Array& unbounded, const Array& dx) {
  const Array x = clip(unbounded, -kGeluFlat, kGeluFlat);
  const Array z = x * (kGeluLinear + (kGeluCubic * (x * x)));
  return (sigmoid(z) + (x * sigmoid_slope(z) * (kGeluLinear + (3 * kGeluCubic * (x * x))))) * dx;
}

Array normal_cdf(const Array& x) { return 0.5 * erfc(x * (-0.5 * std::numbers::sqrt2)); }
Array exact_gelu(const Array& x) { return x * normal_cdf(x); }

Array exact_gelu_rule(const Array& unbounded, const Array& dx) {
  constexpr double kPeak = std::numbers::inv_sqrtpi / std::numbers::sqrt2;
  const Array x = clip(unbounded, -kGeluFlat, kGeluFlat);
  return (normal_cdf(x) + (x * kPeak * exp(-0.5 * (x * x)))) * dx;
}

/// The maximum, or 0 where there is none. Shifting by it cancels out, so it needs no derivative.
Array peak(const Array& x, const Axes& axis) {
  return stop_gradient(x.size() == 0 ? sum(x, axis, true) : max(x, axis, true));
}

void require_axes(const char* operation, const Array& x, const Axes& axes) {
  for (const std::int64_t axis : axes.listed().value_or(Shape())) {
    if (axis >= -x.ndim() && axis < x.ndim()) continue;
    throw Error(ErrorKind::Value, std::string(operation) + ": axis " + std::to_string(axis) +
                                      " is out of range for " + type_string(x));
  }
}

/// The loss whose value for each example is `form(outputs, targets)`.
Array loss(const char* operation, const Array& outputs, const Array& targets, Reduction reduction,
           Array (*form)(const Array&, const Array&)) {
  if (targets.ndim() != 0 && targets.shape() != outputs.shape()) {
    throw Error(ErrorKind::Value, std::string(operation) + ": " + type_string(outputs) + " and " +
                                      type_string(targets) + " do not match: the shapes differ");
  }
  return fused([&] {
    // Labels that are integers or bools take the dtype of the outputs, and so widen nothing.
    const Array x = widened(asarray(outputs));
    const bool floats = is_float(targets.dtype());
    Array losses = form(x, floats ? widened(targets) : astype(targets, x.dtype()));
    if (reduction != Reduction::None) {
      losses = reduction == Reduction::Mean ? mean(losses) : sum(losses);
    }
    return narrowed(losses, {outputs, floats ? targets : outputs});
  });
}

/// float32 and float64 are made on the host, so that they wait for no compiler.
Array from_doubles(const std::vector<double>& values, const Shape& shape, DType dtype) {
  if (dtype == float64) return asarray(values, shape);
  return astype(asarray(std::vector<float>(values.begin(), values.end()), shape), dtype);
}

// The standard fixes mt19937_64's sequence but not that of its distributions, so none is used.
Dense draw(std::mt19937_64& generator, std::int64_t inputs, std::int64_t outputs, Init init,
           DType dtype) {
  if (!is_float(dtype)) {
    throw Error(ErrorKind::Type, "dense: weights are floats, not " + std::string(name(dtype)));
  }
  if (inputs < 0 || outputs < 0) {
    throw Error(ErrorKind::Value, "dense: the widths " + std::to_string(inputs) + " and " +
                                      std::to_string(outputs) + " may not be negative");
  }
  Dense layer{zeros({inputs, outputs}, dtype), zeros(outputs, dtype)};
  const runtime::FpMode mode(false);
  const auto fan = static_cast<double>(init == Init::Glorot ? inputs + outputs : inputs);
  const double limit = std::sqrt((init == Init::LeCun ? 3 : 6) / fan);
  std::vector<double> weights(static_cast<std::size_t>(layer.weight.size()));
  for (double& weight : weights) {
    weight = limit * ((static_cast<double>(generator() >> 11U) * 0x1p-52) - 1);
  }
  layer.weight = from_doubles(weights, {inputs, outputs}, dtype);
  return layer;
}

}  // namespace

Array Dense::operator()(const Array& x) const {
  return fused([&] { return matmul(x, weight) + bias; });
}

Dense dense(std::int64_t inputs, std::int64_t outputs, std::uint64_t seed, Init init, DType dtype) {
  return dense_layers({inputs, outputs}, seed, init, dtype).front();
}

std::vector<Dense> dense_layers(const std::vector<std::int64_t>& widths, std::uint64_t seed,
                                Init init, DType dtype) {
  std::mt19937_64 generator(seed);
  std::vector<Dense> layers;
  for (std::size_t i = 1; i < widths.size(); ++i) {
    layers.push_back(draw(generator, widths[i - 1], widths[i], init, dtype));
  }
  return layers;
}

// The rule reads the result, which the next layer keeps anyway, and not the argument.
Array relu(const Array& x) {
  return custom_jvp([](const Array& v) { return maximum(v, 0); },
                    [](const Array& v, const Array& dv) { return where(relu(v) > 0, dv, 0); })(x);
}

Array leaky_relu(const Array& x, const Array& negative_slope) {
  return widely(x, [&](const Array& v) { return where(v >= 0, v, negative_slope * v); });
}

// The inner `where` keeps the unused side from overflowing into the derivative. The rule is there
// because expm1(x) + 1 is 0 long before exp(x) is.
Array elu(const Array& x, const Array& alpha) {
  return widely(x, [&](const Array& v) {
    const Array below = with_rule(where(v > 0, 0, v), expm1,
                                  [](const Array& u, const Array& du) { return exp(u) * du; });
    return where(v > 0, v, alpha * below);
  });
}

Array sigmoid(const Array& x) {
  return with_rule(
      x, [](const Array& v) { return logistic(v, v >= 0); },
      [](const Array& v, const Array& dv) { return sigmoid_slope(v) * dv; });
}

Array softplus(const Array& x) {
  return with_rule(
      x, [](const Array& v) { return maximum(v, 0) + log1p(decay(v)); },
      [](const Array& v, const Array& dv) { return sigmoid(v) * dv; });
}

Array log_sigmoid(const Array& x) {
  return widely(x, Unary{[](const Array& v) { return -softplus(-v); }});
}

// The rule has one factor, so that a loop keeps one value for it in each round.
Array swish(const Array& x) {
  return with_rule(
      x, [](const Array& v) { return v * sigmoid(v); },
      [](const Array& v, const Array& dv) { return (sigmoid(v) + (v * sigmoid_slope(v))) * dv; });
}

Array gelu(const Array& x, bool approximate) {
  return approximate ? with_rule(x, tanh_gelu, tanh_gelu_rule)
                     : with_rule(x, exact_gelu, exact_gelu_rule);
}

Array softmax(const Array& x, const Axes& axis) {
  require_axes("softmax", x, axis);
  return widely(x, [&](const Array& v) {
    const Array weights = exp(v - peak(v, axis));
    return weights * (1 / sum(weights, axis, true));
  });
}

Array log_softmax(const Array& x, const Axes& axis) {
  require_axes("log_softmax", x, axis);
  return widely(x, [&](const Array& v) {
    const Array shifted = v - peak(v, axis);
    return shifted - log(sum(exp(shifted), axis, true));
  });
}

Array logsumexp(const Array& x, const Axes& axis, bool keepdims) {
  require_axes("logsumexp", x, axis);
  return widely(x, [&](const Array& v) {
    const Array top = peak(v, axis);
    const Array shift = where(isfinite(top), top, 0);
    const Array kept = log(sum(exp(v - shift), axis, true)) + shift;
    return keepdims ? kept : squeeze(kept, axis);
  });
}

Array layer_norm(const Array& x, const std::optional<Array>& scale,
                 const std::optional<Array>& bias, const Array& eps) {
  require_axes("layer_norm", x, -1);
  return fused([&] {
    const Array centred = widened(x) - mean(widened(x), -1, true);
    Array normal = centred * (1 / sqrt(mean(square(centred), -1, true) + eps));
    if (scale) normal *= widened(*scale);
    if (bias) normal += widened(*bias);
    return narrowed(normal, {x, scale.value_or(x), bias.value_or(x)});
  });
}

Array one_hot(const Array& x, std::int64_t num_classes, DType dtype) {
  if (num_classes < 0) {
    throw Error(ErrorKind::Value,
                "one_hot: there cannot be " + std::to_string(num_classes) + " classes");
  }
  return fused([&] { return astype(expand_dims(x, -1) == arange(num_classes), dtype); });
}

Array mean_squared_error(const Array& predictions, const Array& targets, Reduction reduction) {
  return loss("mean_squared_error", predictions, targets, reduction,
              [](const Array& x, const Array& t) { return square(x - t); });
}

// softplus(x) - t x, which is also softplus(-x) + (1 - t) x. Each side of 0 takes the form in which
// nothing large cancels.
Array binary_cross_entropy(const Array& logits, const Array& labels, Reduction reduction) {
  return loss("binary_cross_entropy", logits, labels, reduction,
              [](const Array& x, const Array& t) {
                const Array weight = where(x >= 0, 1 - t, -t);
                const Array line = weight * where(isinf(x) && weight == 0, 0, x);
                return line + softplus(where(x >= 0, -x, x));
              });
}

Array softmax_cross_entropy(const Array& logits, const Array& labels, Reduction reduction) {
  require_axes("softmax_cross_entropy", logits, -1);
  // Even a 0-d one: under vmap, that is how the number of a class would arrive.
  if (labels.ndim() < logits.ndim()) {
    throw Error(ErrorKind::Value, "softmax_cross_entropy: the labels " + type_string(labels) +
                                      " are not probabilities for " + type_string(logits) +
                                      "; give the numbers of classes to one_hot first");
  }
  return loss("softmax_cross_entropy", logits, labels, reduction,
              [](const Array& x, const Array& t) {
                // A class that is masked out with -inf, and is not the label, costs nothing.
                const Array log_p = log_softmax(x);
                return -sum(t * where(x == -kInfinity && t == 0, 0, log_p), -1);
              });
}

}  // namespace hotfuse::nn
