// Each workload, written as a user would write it, and then the table of them.
#include "workloads.hpp"

#include <algorithm>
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

  /// Rows of zeros, each with a one somewhere.
  Array one_hot(int rows, int classes) {
    std::vector<float> values(static_cast<std::size_t>(rows) * classes);
    std::uniform_int_distribution<int> label(0, classes - 1);
    for (auto row = values.begin(); row != values.end(); row += classes) row[label(generator_)] = 1;
    return hotfuse::asarray(values, {rows, classes});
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

void await(const Array& result) { result.block_until_ready(); }

/// A device finishes its work in order.
template <std::size_t Count>
void await(const std::array<Array, Count>& results) {
  await(results.back());
}

/// The form of a function from `Arity` arrays to new ones.
template <std::size_t Arity, class F>
Form pure(std::string name, F function) {
  const auto bind = [function](Arrays inputs) {
    std::array<Array, Arity> arguments;
    for (std::size_t i = 0; i < Arity; ++i) arguments[i] = std::move(inputs.at(i));
    const auto result = std::make_shared<decltype(std::apply(function, arguments))>();
    const auto call = [result, arguments, jitted = hotfuse::jit(function)] {
      *result = {};  // The peers too drop a result before they make the next.
      *result = std::apply(jitted, arguments);
      await(*result);
    };
    return Case{call, [result] { return hotfuse::tree_leaves(*result); },
                [=] { return hotfuse::tree_leaves(std::apply(function, arguments)); }};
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

Arrays short_chain_inputs() {
  Random random;
  return {random.normal({16}), random.normal({16}), random.normal({16}), random.normal({16})};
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

// softmax_loss

Arrays softmax_loss_inputs() {
  Random random;
  return {random.normal({50'000, 50}), random.one_hot(50'000, 10), random.normal({50, 10}, 0.2),
          random.normal({10})};
}

Array softmax_loss(const Array& x, const Array& labels, const Array& weight, const Array& bias) {
  return nn::softmax_cross_entropy(matmul(x, weight) + bias, labels);
}

std::array<Array, 3> softmax_gradients(const Array& x, const Array& labels, const Array& weight,
                                       const Array& bias) {
  const auto [loss, grads] = hotfuse::value_and_grad([&](const nn::Dense& layer) {
    return softmax_loss(x, labels, layer.weight, layer.bias);
  })(nn::Dense{weight, bias});
  return {loss, grads.weight, grads.bias};
}

// Training with Adam. The inputs are the batches of samples, those of targets, and then each
// layer's weight and bias. A call takes a step for each batch, and its output is their losses.

using Layers = std::vector<nn::Dense>;
using Loss = Array (*)(const Layers& layers, const Array& samples, const Array& targets);
using State = optim::State<Layers>;

Arrays with_layers(Arrays inputs, const std::vector<std::int64_t>& widths, nn::Init init) {
  for (const nn::Dense& layer : nn::dense_layers(widths, 1, init)) {
    inputs.insert(inputs.end(), {layer.weight, layer.bias});
  }
  return inputs;
}

std::shared_ptr<State> first_state(const Arrays& inputs) {
  Layers layers;
  for (std::size_t i = 2; i < inputs.size(); i += 2) layers.push_back({inputs[i], inputs[i + 1]});
  return std::make_shared<State>(optim::adam(1e-3).init(std::move(layers)));
}

auto adam_step(Loss loss_of) {
  return [loss_of](State old, const Array& x, const Array& y) {
    auto [loss, grads] = hotfuse::value_and_grad(loss_of)(old.params, x, y);
    return std::pair{optim::adam(1e-3).update(std::move(old), grads), loss};
  };
}

Form step_by_step(Loss loss_of) {
  const auto bind = [loss_of](const Arrays& inputs) {
    const auto state = first_state(inputs);
    const auto losses = std::make_shared<Arrays>(inputs[0].shape(0));
    const auto step = hotfuse::jit(adam_step(loss_of), {.donate_argnums = {0}});
    const auto call = [state, losses, step, x = inputs[0], y = inputs[1]] {
      std::int64_t batch = 0;
      for (Array& loss : *losses) {
        std::tie(*state, loss) = step(std::move(*state), x[batch], y[batch]);
        ++batch;
      }
      await(losses->back());
    };
    return Case{call, [losses] { return Arrays{hotfuse::stack(*losses)}; },
                [state, loss_of, x = inputs[0][0], y = inputs[1][0]] {
                  return hotfuse::tree_leaves(adam_step(loss_of)(*state, x, y));
                }};
  };
  return {"jit", bind};
}

Form as_scan(Loss loss_of) {
  const auto bind = [loss_of](const Arrays& inputs) {
    const auto state = first_state(inputs);
    const auto losses = std::make_shared<Array>();
    const auto epoch = hotfuse::jit(
        [step = adam_step(loss_of)](const State& first, const Array& x, const Array& y) {
          const auto body = [&](State old, const std::pair<Array, Array>& batch) {
            return step(std::move(old), batch.first, batch.second);
          };
          return hotfuse::scan(body, first, std::pair{x, y});
        },
        {.donate_argnums = {0}});
    const auto call = [state, losses, epoch, x = inputs[0], y = inputs[1]] {
      std::tie(*state, *losses) = epoch(std::move(*state), x, y);
      await(*losses);
    };
    return Case{call, [losses] { return Arrays{*losses}; }};
  };
  return {"scan", bind};
}

Arrays mlp_inputs(std::int64_t width, std::size_t depth, std::int64_t batches,
                  std::int64_t batch = 500) {
  const Array samples = Random().normal({batches, batch, 2});
  const std::vector<float> x = samples.to_vector<float>();
  std::vector<float> y;
  for (std::size_t i = 0; i < x.size(); i += 2) y.push_back(std::sin(x[i] * x[i + 1]));
  std::vector<std::int64_t> widths(depth + 1, width);
  widths.front() = 2;
  widths.back() = 1;
  return with_layers({samples, hotfuse::asarray(y, {batches, batch, 1})}, widths, nn::Init::LeCun);
}

/// The last layer has no activation.
Array network(const Layers& layers, Array (*activation)(const Array&), Array x) {
  for (std::size_t i = 0; i + 1 < layers.size(); ++i) x = activation(layers[i](x));
  return layers.back()(x);
}

Array mlp_loss(const Layers& layers, const Array& x, const Array& y) {
  return nn::mean_squared_error(network(layers, nn::relu, x), y);
}

Arrays classifier_inputs() {
  Random random;
  const Arrays batch = {random.uniform({1, 128, 784}, 0, 1),
                        reshape(random.one_hot(128, 10), {1, 128, 10})};
  return with_layers(batch, {784, 20, 10, 10, 20, 10}, nn::Init::Glorot);
}

Array classifier_loss(const Layers& layers, const Array& pixels, const Array& labels) {
  const auto field = [&](const Array& /*t*/, Array h) {
    for (std::size_t i = 1; i + 1 < layers.size(); ++i) h = tanh(layers[i](h));
    return h;
  };
  const Array start = tanh(layers.front()(pixels));
  const Array end = hotfuse::ode::rk4(field, start, hotfuse::arange(2), /*steps=*/8).ys[-1];
  return nn::softmax_cross_entropy(layers.back()(end), labels);
}

/// The first state, and the states that are wanted at equal steps from time 0 to time 1.
Arrays trajectory_inputs(const std::vector<std::int64_t>& widths) {
  Random random;
  return with_layers({random.normal({1, 4}), random.normal({1, 3001, 4}, 0.1)}, widths,
                     nn::Init::LeCun);
}

Array trajectory_loss(const Layers& layers, const Array& start, const Array& wanted) {
  const auto field = [&](const Array& /*t*/, const Array& y) {
    return network(layers, nn::swish, y);
  };
  const Array times = hotfuse::linspace(0, 1, wanted.shape(0));
  return sum(square(hotfuse::ode::rk4(field, start, times).ys - wanted));
}

Workload mlp(std::string name, std::int64_t width, std::size_t depth, std::int64_t batches,
             std::int64_t batch = 500) {
  return {std::move(name),
          [=] { return mlp_inputs(width, depth, batches, batch); },
          {step_by_step(mlp_loss)}};
}

Workload trajectory(std::string name, const std::vector<std::int64_t>& widths) {
  return {
      std::move(name), [=] { return trajectory_inputs(widths); }, {step_by_step(trajectory_loss)}};
}

/// sweeps.py has the same sizes and steps.
std::vector<Workload> with_sweeps(std::vector<Workload> table) {
  const auto name = [](const std::string& kind, std::int64_t size) {
    return "sweep/mlp_" + kind + "/" + std::to_string(size);
  };
  for (int width = 4; width <= 1024; width *= 2) {
    table.push_back(mlp(name("width", width), width, 8, std::clamp(1280 / width, 2, 40)));
  }
  for (int depth = 2; depth <= 64; depth *= 2)
    table.push_back(mlp(name("depth", depth), 10, depth, 20));
  for (int batch = 1; batch <= 65'536; batch *= 4) {
    table.push_back(mlp(name("batch", batch), 10, 8, batch < 4096 ? 20 : 2, batch));
  }
  return table;
}

}  // namespace

const std::vector<Workload>& workloads() {
  static const std::vector<Workload> table = with_sweeps({
      {"logit_grad/first/f32", logit_inputs<float>, logit_first()},
      {"logit_grad/first/f64", logit_inputs<double>, logit_first()},
      {"logit_grad/second/f32", logit_inputs<float>, logit_second()},
      {"logit_grad/second/f64", logit_inputs<double>, logit_second()},
      {"adamw_many", adamw_inputs, {{"jit", adamw_many}}},
      {"chain/4096", chain_inputs<4096>, {pure<4>("jit", &chain)}},
      {"chain/256", chain_inputs<256>, {pure<4>("jit", &chain)}},
      {"chain/16", short_chain_inputs, {pure<4>("jit", &chain)}},
      {"rows/layer_norm", layer_norm_inputs, {pure<3>("jit", &layer_norm)}},
      {"rows/softmax", softmax_inputs, {pure<1>("jit", &softmax)}},
      {"softmax_loss/value", softmax_loss_inputs, {pure<4>("jit", &softmax_loss)}},
      {"softmax_loss/gradients", softmax_loss_inputs, {pure<4>("jit", &softmax_gradients)}},
      {"mlp_adam",
       [] { return mlp_inputs(10, 8, 200); },
       {step_by_step(mlp_loss), as_scan(mlp_loss)}},
      {"ode_classifier", classifier_inputs, {step_by_step(classifier_loss)}},
      trajectory("small_ode", {4, 32, 16, 8, 4}),
      trajectory("wide_ode", {4, 256, 128, 64, 4}),
      mlp("mlp_depth/8", 10, 8, 1),
      mlp("mlp_depth/16", 10, 16, 1),
  });
  return table;
}

}  // namespace bench
