// Only the public API is used here, so a user could have written all of it. Each optimizer does its
// scalar work once, on 0-d values, and returns the rule for one tensor.
#include "hotfuse/optim.hpp"

#include <map>
#include <numbers>

#include "frontend/calls/placement.hpp"
#include "frontend/record.hpp"
#include "hotfuse/elementwise.hpp"
#include "hotfuse/jit.hpp"
#include "hotfuse/ops.hpp"

namespace hotfuse::optim {
namespace {

using Moments = std::span<Array>;

/// The dtype in which `x` is updated.
DType working_dtype(const std::string& operation, const Array& x) {
  const DType dtype = x.dtype();
  if (dtype != float16 && dtype != bfloat16 && dtype != float32 && dtype != float64) {
    throw Error(ErrorKind::Type, operation + ": expected floats, not " + type_string(x));
  }
  return dtype == float64 && !x.is_weak() ? float64 : float32;
}

Array wide(const Array& x) { return astype(x, float64); }

// The moments of a dead unit decay for ever, and arithmetic on subnormals is slow. The limits leave
// room for the products that a moment goes into.

double tiny(const Array& moment) { return moment.dtype() == float32 ? 0x1p-100 : 0x1p-996; }

/// A signed moment, with 0 for what is tiny.
Array flushed(const Array& moment) { return where(abs(moment) < tiny(moment), 0, moment); }

/// A moment whose sign matters however small it is, which stops shrinking instead.
Array held(const Array& moment) {
  return where(moment == 0, 0, copysign(maximum(abs(moment), tiny(moment)), moment));
}

/// A mean of squares, which stays above 0 so that it can divide.
Array floored(const Array& moment) {
  return maximum(moment, moment.dtype() == float32 ? 0x1p-120 : 0x1p-1016);
}

/// An exponential moving average.
class Average {
 public:
  Average(const Array& decay, DType dtype)
      : old_share_(astype(decay, dtype)), new_share_(astype(1 - wide(decay), dtype)) {}

  Array operator()(const Array& average, const Array& value) const {
    return (old_share_ * average) + (new_share_ * value);
  }

 private:
  Array old_share_;
  Array new_share_;
};

/// 1 - decay^(step + 1), in float64.
Array bias(const Array& decay, const Array& step) {
  return -expm1(wide(step + 1) * log(wide(decay)));
}

Optimizer make_adam(std::string name, Schedule rate, AdamOptions options,
                    std::optional<Array> weight_decay) {
  return {std::move(name), 2, [=](const Array& step, DType dtype) -> Optimizer::Rule {
            // rate (m / c1) / (sqrt(v / c2) + eps), with both corrections moved onto the scalars.
            const Array alpha = wide(rate(step));
            const Array root = sqrt(bias(options.b2, step));
            const Array size = astype(alpha * root / bias(options.b1, step), dtype);
            const Array eps = astype(options.eps * root, dtype);
            std::optional<Array> shrink;
            if (weight_decay) shrink = astype(alpha * *weight_decay, dtype);
            return [=, first = Average(options.b1, dtype), second = Average(options.b2, dtype)](
                       const Array& param, const Array& grad, Moments moments) {
              moments[0] = flushed(first(moments[0], grad));
              moments[1] = floored(second(moments[1], grad * grad));
              const Array change = size * (moments[0] / (sqrt(moments[1]) + eps));
              return param - (shrink ? change + (*shrink * param) : change);
            };
          }};
}

/// The share of `steps` that `step` has covered, up to 1.
Array progress(const Array& step, const Array& steps) {
  return where(step >= steps, 1, wide(step) / wide(steps));
}

}  // namespace

/// On the parameters' device.
Array Optimizer::first_step(detail::Leaves params) {
  Array step = zeros({}, int64);
  if (params.empty()) return step;
  return frontend::placed(step, frontend::usable("init", params[0]).device);
}

Array Optimizer::first_moment(const Array& param) const {
  return zeros_like(param, working_dtype(name_, param));
}

detail::Arrays Optimizer::update_leaves(const detail::Flat& params,
                                        std::vector<detail::Flat> moments, const Array& step,
                                        detail::Flat grads) const {
  if (moments.size() != moment_count_) {
    throw Error(ErrorKind::Type, name_ + ": the state has " + std::to_string(moments.size()) +
                                     " moments and not " + std::to_string(moment_count_) +
                                     "; make it with this optimizer's init");
  }
  // The gradients, and then each moment.
  std::vector<detail::Arrays> operands{detail::matching_leaves(name_, std::move(grads), params)};
  for (detail::Flat& moment : moments) {
    operands.push_back(detail::matching_leaves(name_, std::move(moment), params));
  }
  const std::size_t count = params.leaves.size();
  return fused([&] {
    detail::Arrays next((1 + moment_count_) * count);
    std::map<DType, Rule> rules;
    for (std::size_t i = 0; i < count; ++i) {
      const Array param = asarray(params.leaves[i]);
      const DType dtype = working_dtype(name_, param);
      if (!rules.contains(dtype)) rules[dtype] = prepare_(step, dtype);
      detail::Arrays own;
      for (const detail::Arrays& operand : operands) {
        if (operand[i].shape() != param.shape()) {
          throw Error(ErrorKind::Value,
                      name_ + ": parameter " + std::to_string(i) + " is " + type_string(param) +
                          (own.empty() ? ", but its gradient is " : ", but its moment is ") +
                          type_string(operand[i]));
        }
        own.push_back(astype(operand[i], dtype));
      }
      next[i] = astype(rules[dtype](astype(param, dtype), own[0], Moments(own).subspan(1)),
                       param.dtype());
      for (std::size_t k = 1; k < own.size(); ++k) next[(k * count) + i] = own[k];
    }
    next.push_back(step + 1);
    return next;
  });
}

Optimizer sgd(Schedule rate, SgdOptions options) {
  if (options.nesterov && !options.momentum) {
    throw Error(ErrorKind::Value, "sgd: nesterov needs a momentum");
  }
  return {"sgd", options.momentum ? 1U : 0U,
          [=](const Array& step, DType dtype) -> Optimizer::Rule {
            return [size = astype(rate(step), dtype), nesterov = options.nesterov,
                    momentum = astype(options.momentum.value_or(0), dtype)](
                       const Array& param, const Array& grad, Moments moments) {
              if (moments.empty()) return param - (size * grad);
              moments[0] = flushed((momentum * moments[0]) + grad);
              return param - (size * (nesterov ? grad + (momentum * moments[0]) : moments[0]));
            };
          }};
}

Optimizer rmsprop(Schedule rate, RmsPropOptions options) {
  return {"rmsprop", 1, [=](const Array& step, DType dtype) -> Optimizer::Rule {
            return [size = astype(rate(step), dtype), eps = astype(options.eps, dtype),
                    average = Average(options.decay, dtype)](const Array& param, const Array& grad,
                                                             Moments moments) {
              moments[0] = floored(average(moments[0], grad * grad));
              return param - (size * (grad / (sqrt(moments[0]) + eps)));
            };
          }};
}

Optimizer adagrad(Schedule rate, AdaGradOptions options) {
  return {"adagrad", 1, [=](const Array& step, DType dtype) -> Optimizer::Rule {
            return [size = astype(rate(step), dtype), eps = astype(options.eps, dtype)](
                       const Array& param, const Array& grad, Moments moments) {
              moments[0] = floored(moments[0] + (grad * grad));
              return param - (size * (grad / (sqrt(moments[0]) + eps)));
            };
          }};
}

Optimizer adam(Schedule rate, AdamOptions options) {
  return make_adam("adam", std::move(rate), std::move(options), std::nullopt);
}

Optimizer adamw(Schedule rate, AdamWOptions options) {
  return make_adam("adamw", std::move(rate), {options.b1, options.b2, options.eps},
                   options.weight_decay);
}

Optimizer lion(Schedule rate, LionOptions options) {
  return {"lion", 1, [=](const Array& step, DType dtype) -> Optimizer::Rule {
            return [size = astype(rate(step), dtype), decay = astype(options.weight_decay, dtype),
                    fast = Average(options.b1, dtype), slow = Average(options.b2, dtype)](
                       const Array& param, const Array& grad, Moments moments) {
              const Array direction = sign(fast(moments[0], grad));
              moments[0] = held(slow(moments[0], grad));
              return param - (size * (direction + (decay * param)));
            };
          }};
}

Array global_norm(const std::vector<Array>& leaves) {
  if (leaves.empty()) return zeros({});
  return fused([&] {
    // A stack leaves the sums independent, where a chain of additions would order them.
    std::vector<Array> sums;
    for (const Array& leaf : leaves) {
      sums.push_back(sum(square(astype(leaf, working_dtype("global_norm", leaf)))));
    }
    return sqrt(sum(stack(sums)));
  });
}

std::vector<Array> clip_by_global_norm(const std::vector<Array>& leaves, const Array& max_norm) {
  return fused([&] {
    const Array norm = global_norm(leaves);
    const Array scale = where(norm <= max_norm, 1, max_norm / norm);
    std::vector<Array> clipped;
    for (const Array& leaf : leaves) {
      const DType dtype = working_dtype("clip_by_global_norm", leaf);
      clipped.push_back(astype(astype(leaf, dtype) * astype(scale, dtype), asarray(leaf).dtype()));
    }
    return clipped;
  });
}

Schedule linear_schedule(const Array& start, const Array& stop, const Array& steps) {
  return [=](const Array& step) {
    return fused([&] {
      const Array share = progress(step, steps);
      return (start * (1 - share)) + (stop * share);
    });
  };
}

Schedule exponential_decay(const Array& start, const Array& steps, const Array& decay,
                           bool staircase) {
  return [=](const Array& step) {
    return fused([&] {
      const Array periods = wide(step) / wide(steps);
      return start * pow(decay, staircase ? floor(periods) : periods);
    });
  };
}

Schedule cosine_decay(const Array& start, const Array& steps, const Array& stop) {
  return [=](const Array& step) {
    return fused([&] {
      const Array share = 0.5 * (1 + cos(std::numbers::pi * progress(step, steps)));
      return (start * share) + (stop * (1 - share));
    });
  };
}

Schedule warmup(const Array& steps, Schedule after) {
  return [steps, after = std::move(after)](const Array& step) {
    return fused([&] { return progress(step, steps) * after(maximum(step - steps, 0)); });
  };
}

}  // namespace hotfuse::optim
