// Optimizers over any tree of parameters, gradient clipping and rate schedules. They are written on
// the public API, and get no help from the compiler. Every setting may be a number or a 0-d Array.
#pragma once

#include <functional>

#include "hotfuse/tree.hpp"

namespace hotfuse::optim {

/// A learning rate: a number, a 0-d Array, or a function of the int64 count of earlier updates.
class Schedule {
 public:
  template <std::convertible_to<Array> T>
  Schedule(T rate) : rate_([fixed = Array(std::move(rate))](const Array&) { return fixed; }) {}
  template <std::invocable<const Array&> F>
    requires(!std::same_as<F, Schedule>)
  Schedule(F rate) : rate_(std::move(rate)) {}

  Array operator()(const Array& step) const { return rate_(step); }

 private:
  std::function<Array(const Array&)> rate_;
};

/// From `start` to `stop` in `steps` updates, and then `stop`.
HOTFUSE_API Schedule linear_schedule(const Array& start, const Array& stop, const Array& steps);
/// `start * decay^(step / steps)`. With `staircase`, the exponent is rounded down.
HOTFUSE_API Schedule exponential_decay(const Array& start, const Array& steps, const Array& decay,
                                       bool staircase = false);
/// Half a cosine from `start` to `stop` in `steps` updates, and then `stop`.
HOTFUSE_API Schedule cosine_decay(const Array& start, const Array& steps, const Array& stop = 0.0);
/// A line from 0 to the first rate of `after` in `steps` updates, and then `after` from its start.
HOTFUSE_API Schedule warmup(const Array& steps, Schedule after);

/// The parameters, and what an optimizer carries from one update to the next.
template <class Params>
struct State {
  Params params;
  std::vector<Params> moments;  ///< In float32 where the parameters are float16 or bfloat16.
  Array step;                   ///< The int64 count of updates so far.
};

class HOTFUSE_API Optimizer {
 public:
  /// From a parameter, its gradient and its moments, all in one dtype, to the next parameter. It
  /// replaces the moments.
  using Rule =
      std::function<Array(const Array& param, const Array& grad, std::span<Array> moments)>;
  /// Does the scalar work of one update, for tensors of one dtype.
  using Prepare = std::function<Rule(const Array& step, DType dtype)>;

  Optimizer(std::string name, std::size_t moment_count, Prepare prepare)
      : name_(std::move(name)), moment_count_(moment_count), prepare_(std::move(prepare)) {}

  template <class Params>
  [[nodiscard]] State<Params> init(Params params) const {
    State<Params> state{std::move(params), {}, {}};
    state.step = first_step(tree_leaves(state.params));
    for (std::size_t i = 0; i < moment_count_; ++i) {
      state.moments.push_back(
          tree_map([this](const Array& param) { return first_moment(param); }, state.params));
    }
    return state;
  }

  template <class Params>
  [[nodiscard]] State<Params> update(State<Params> state,
                                     const std::type_identity_t<Params>& grads) const {
    std::vector<detail::Flat> moments;
    for (const Params& moment : state.moments) moments.push_back(detail::flatten(moment));
    const detail::Arrays leaves = update_leaves(detail::flatten(state.params), std::move(moments),
                                                state.step, detail::flatten(grads));
    return detail::unflatten(std::move(state), leaves);
  }

 private:
  [[nodiscard]] static Array first_step(detail::Leaves params);
  [[nodiscard]] Array first_moment(const Array& param) const;
  /// The leaves of the next State.
  [[nodiscard]] detail::Arrays update_leaves(const detail::Flat& params,
                                             std::vector<detail::Flat> moments, const Array& step,
                                             detail::Flat grads) const;

  std::string name_;
  std::size_t moment_count_;
  Prepare prepare_;
};

struct SgdOptions {
  std::optional<Array> momentum = {};
  bool nesterov = false;
};

struct RmsPropOptions {
  Array decay = 0.9;
  Array eps = 1e-8;
};

struct AdaGradOptions {
  Array eps = 1e-10;
};

struct AdamOptions {
  Array b1 = 0.9;
  Array b2 = 0.999;
  Array eps = 1e-8;
};

struct AdamWOptions {
  Array b1 = 0.9;
  Array b2 = 0.999;
  Array eps = 1e-8;
  Array weight_decay = 0.01;
};

struct LionOptions {
  Array b1 = 0.9;
  Array b2 = 0.99;
  Array weight_decay = 0.0;
};

HOTFUSE_API Optimizer sgd(Schedule rate, SgdOptions options = {});
HOTFUSE_API Optimizer rmsprop(Schedule rate, RmsPropOptions options = {});
HOTFUSE_API Optimizer adagrad(Schedule rate, AdaGradOptions options = {});
HOTFUSE_API Optimizer adam(Schedule rate, AdamOptions options = {});
HOTFUSE_API Optimizer adamw(Schedule rate, AdamWOptions options = {});
HOTFUSE_API Optimizer lion(Schedule rate, LionOptions options = {});

/// The Euclidean norm of all the leaves together.
HOTFUSE_API Array global_norm(const std::vector<Array>& leaves);

template <class T>
Array global_norm(const T& tree) {
  return global_norm(tree_leaves(tree));
}

/// The leaves, scaled alike so that their global norm is at most `max_norm`.
HOTFUSE_API std::vector<Array> clip_by_global_norm(const std::vector<Array>& leaves,
                                                   const Array& max_norm);

template <class T>
T clip_by_global_norm(const T& tree, const Array& max_norm) {
  return detail::unflatten(tree, clip_by_global_norm(tree_leaves(tree), max_norm));
}

}  // namespace hotfuse::optim
