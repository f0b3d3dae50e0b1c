// Each workload, written as a user would write it, and then the table of them.
#include "workloads.hpp"

#include <array>
#include <cmath>
#include <numeric>
#include <random>

#include "hotfuse/hotfuse.hpp"

namespace bench {
namespace {

using hotfuse::Array;
using hotfuse::Shape;
namespace nn = hotfuse::nn;
namespace optim = hotfuse::optim;

/// Seeded inputs. Making them launches no kernel, so it warms nothing up.
class Random {
 public:
  template <class T = float>
  Array normal(const Shape& shape, double deviation = 1) {
    return draw<T>(shape, std::normal_distribution<T>(0, static_cast<T>(deviation)));
  }

  template <class T = float>
  Array uniform(const Shape& shape, double low, double high) {
    return draw<T>(shape,
                   std::uniform_real_distribution<T>(static_cast<T>(low), static_cast<T>(high)));
  }

 private:
  template <class T, class Distribution>
  Array draw(const Shape& shape, Distribution distribution) {
    std::vector<T> values(
        std::accumulate(shape.begin(), shape.end(), std::size_t{1}, std::multiplies<>()));
    for (T& value : values) value = distribution(generator_);
    return hotfuse::asarray(values, shape);
  }

  std::mt19937 generator_;
};

/// The form of a function from `Arity` arrays to a new one.
template <std::size_t Arity, class F>
Form pure(std::string name, F function) {
  const auto bind = [function](Arrays inputs) {
    std::array<Array, Arity> arguments;
    for (std::size_t i = 0; i < Arity; ++i) arguments[i] = std::move(inputs.at(i));
    const auto result = std::make_shared<Array>();
    const auto call = [result, arguments, jitted = hotfuse::jit(function)] {
      *result = Array();  // The peers too drop a result before they make the next.
      *result = std::apply(jitted, arguments);
      result->block_until_ready();
    };
    return Case{call, [result] { return Arrays{*result}; }};
  };
  return {std::move(name), bind};
}

// logit_grad

template <class T>
Arrays logit_inputs() {
  constexpr int kPoints = 150'000;
  Random random;
  return {random.normal<T>({kPoints}, 3), random.uniform<T>({kPoints}, 0, 1)};
}

Array logit_loss(const Array& w, const Array& t) { return (1 - t) * w + nn::softplus(-w); }

Array logit_first_by_hand(const Array& w, const Array& t) { return nn::sigmoid(w) - t; }

Array logit_second_by_hand(const Array& w, const Array& /*t*/) {
  const Array p = nn::sigmoid(w);
  return p * (1 - p);
}

auto logit_loss_with_rule() {
  return hotfuse::custom_jvp(&logit_loss,
                             [](const Array& w, const Array& t, const Array& dw, const Array& dt) {
                               return logit_first_by_hand(w, t) * dw - w * dt;
                             });
}

/// The derivative of an elementwise function by its first argument, at every point.
template <class F>
auto derivative(F function) {
  return [function](const Array& w, const Array& t) -> Array {
    return hotfuse::grad([&](const Array& at) { return sum(function(at, t)); })(w);
  };
}

std::vector<Form> logit_first() {
  return {pure<2>("autodiff", derivative(&logit_loss)), pure<2>("by-hand", &logit_first_by_hand),
          pure<2>("custom-rule", derivative(logit_loss_with_rule()))};
}

std::vector<Form> logit_second() {
  return {pure<2>("autodiff", derivative(derivative(&logit_loss))),
          pure<2>("by-hand", &logit_second_by_hand),
          pure<2>("custom-rule", derivative(derivative(logit_loss_with_rule())))};
}

// adamw_many

/// The parameters, their gradients, and their two moments. Moments that began at zero would make
/// every update the gradient's sign, which checks little.
Arrays adamw_inputs() {
  constexpr std::array<std::int64_t, 5> kRows = {500, 250, 1000, 625, 400};
  constexpr std::int64_t kElementsOfAPair = 250'000;
  Random random;
  Arrays inputs;
  for (const double low : {-1.0, -1.0, -1.0, 0.01}) {
    for (std::size_t pair = 0; pair < 100; ++pair) {
      const std::int64_t rows = kRows[pair % kRows.size()];
      inputs.push_back(random.uniform({rows, kElementsOfAPair / rows - 1}, low, 1));
      inputs.push_back(random.uniform({rows}, low, 1));
    }
  }
  return inputs;
}

Case adamw_many(const Arrays& inputs) {
  using State = optim::State<Arrays>;
  const auto quarter = [&, size = std::ssize(inputs) / 4](int i) {
    return Arrays(inputs.begin() + i * size, inputs.begin() + (i + 1) * size);
  };
  const auto state = std::make_shared<State>(
      State{quarter(0), {quarter(2), quarter(3)}, hotfuse::zeros({}, hotfuse::int64)});
  const auto step = hotfuse::jit(
      [](State old, const Arrays& grads) {
        return optim::adamw(1e-3).update(std::move(old), grads);
      },
      {.donate_argnums = {0}});
  const auto call = [state, step, grads = quarter(1)] {
    *state = step(std::move(*state), grads);
    state->params.back().block_until_ready();
  };
  return {call, [state] { return state->params; }};
}

// chain and rows

template <int Side>
Arrays chain_inputs() {
  Random random;
  return {random.normal({Side, Side}), random.normal({Side}), random.normal({Side}),
          random.normal({Side, Side})};
}

Array chain(const Array& x, const Array& scale, const Array& bias, const Array& residual) {
  return nn::gelu(x * scale + bias) + residual;
}

Arrays layer_norm_inputs() {
  Random random;
  return {random.uniform({8192, 1024}, -1, 3), random.normal({1024}), random.normal({1024})};
}

Array layer_norm(const Array& x, const Array& scale, const Array& bias) {
  return nn::layer_norm(x, scale, bias);
}

Arrays softmax_inputs() { return {Random().normal({8192, 1024})}; }

Array softmax(const Array& x) { return nn::softmax(x); }

// mlp_adam

/// The batches of samples, those of targets, and then each layer's weight and bias.
Arrays mlp_inputs() {
  constexpr int kBatches = 200;
  constexpr int kBatch = 500;
  const Array samples = Random().normal({kBatches, kBatch, 2});
  const std::vector<float> x = samples.to_vector<float>();
  std::vector<float> y;
  for (std::size_t i = 0; i < x.size(); i += 2) y.push_back(std::sin(x[i] * x[i + 1]));
  Arrays inputs = {samples, hotfuse::asarray(y, {kBatches, kBatch, 1})};
  for (const nn::Dense& layer : nn::dense_layers({2, 10, 10, 10, 10, 10, 10, 10, 1}, 1)) {
    inputs.insert(inputs.end(), {layer.weight, layer.bias});
  }
  return inputs;
}

using Layers = std::vector<nn::Dense>;

Array mlp_loss(const Layers& layers, Array x, const Array& y) {
  for (std::size_t i = 0; i + 1 < layers.size(); ++i) x = nn::relu(layers[i](x));
  return nn::mean_squared_error(layers.back()(x), y);
}

/// A call is an epoch, and its output is the loss of each step.
Case mlp_adam(const Arrays& inputs) {
  using State = optim::State<Layers>;
  Layers layers;
  for (std::size_t i = 2; i < inputs.size(); i += 2) layers.push_back({inputs[i], inputs[i + 1]});
  const optim::Optimizer adam = optim::adam(1e-3);
  const auto state = std::make_shared<State>(adam.init(std::move(layers)));
  const auto losses = std::make_shared<Arrays>(inputs[0].shape(0));
  const auto step = hotfuse::jit(
      [adam](State old, const Array& x, const Array& y) {
        auto [loss, grads] = hotfuse::value_and_grad(mlp_loss)(old.params, x, y);
        return std::pair{adam.update(std::move(old), grads), loss};
      },
      {.donate_argnums = {0}});
  const auto call = [state, losses, step, x = inputs[0], y = inputs[1]] {
    std::int64_t batch = 0;
    for (Array& loss : *losses) {
      std::tie(*state, loss) = step(std::move(*state), x[batch], y[batch]);
      ++batch;
    }
    losses->back().block_until_ready();
  };
  return {call, [losses] { return Arrays{hotfuse::stack(*losses)}; }};
}

}  // namespace

const std::vector<Workload>& workloads() {
  static const std::vector<Workload> table = {
      {"logit_grad/first/f32", logit_inputs<float>, logit_first()},
      {"logit_grad/first/f64", logit_inputs<double>, logit_first()},
      {"logit_grad/second/f32", logit_inputs<float>, logit_second()},
      {"logit_grad/second/f64", logit_inputs<double>, logit_second()},
      {"adamw_many", adamw_inputs, {{"jit", adamw_many}}},
      {"chain/4096", chain_inputs<4096>, {pure<4>("jit", &chain)}},
      {"chain/256", chain_inputs<256>, {pure<4>("jit", &chain)}},
      {"rows/layer_norm", layer_norm_inputs, {pure<3>("jit", &layer_norm)}},
      {"rows/softmax", softmax_inputs, {pure<1>("jit", &softmax)}},
      {"mlp_adam", mlp_inputs, {{"jit", mlp_adam}}},
  };
  return table;
}

}  // namespace bench
