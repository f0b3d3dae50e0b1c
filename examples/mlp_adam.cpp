// Fits sin(x0 * x1) with a small ReLU network and Adam, and says where the time went.
#include <chrono>
#include <cmath>
#include <cstdio>
#include <hotfuse/hotfuse.hpp>
#include <random>
#include <vector>

namespace {

using hotfuse::Array;
using Layers = std::vector<hotfuse::nn::Dense>;
using State = hotfuse::optim::State<Layers>;
using Clock = std::chrono::steady_clock;

constexpr int kSamples = 100'000;
constexpr int kBatch = 500;
constexpr int kEpochs = 10;
constexpr double kGoal = 0.01;

Array mse(const Layers& layers, Array x, const Array& y) {
  for (std::size_t i = 0; i + 1 < layers.size(); ++i) x = hotfuse::nn::relu(layers[i](x));
  return hotfuse::nn::mean_squared_error(layers.back()(x), y);
}

std::pair<Array, Array> make_data() {
  std::mt19937 generator;
  std::normal_distribution<float> normal;
  std::vector<float> x;
  std::vector<float> y;
  for (int i = 0; i < kSamples; ++i) {
    x.insert(x.end(), {normal(generator), normal(generator)});
    y.push_back(std::sin(x[x.size() - 2] * x.back()));
  }
  return {hotfuse::asarray(x, {kSamples, 2}), hotfuse::asarray(y, {kSamples, 1})};
}

double milliseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

/// Returns the mean loss of the last epoch.
double train() {
  const auto [inputs, targets] = make_data();
  const auto adam = hotfuse::optim::adam(1e-3);
  State state = adam.init(hotfuse::nn::dense_layers({2, 10, 10, 10, 10, 10, 10, 10, 1}, 1));

  const auto step = hotfuse::jit(
      [&](State state, const Array& x, const Array& y) {
        auto [loss, grads] = hotfuse::value_and_grad(mse)(state.params, x, y);
        return std::pair{adam.update(std::move(state), grads), loss};
      },
      {.donate_argnums = {0}});

  constexpr int kSteps = kSamples / kBatch;
  double mean_loss = 0;
  for (int epoch = 1; epoch <= kEpochs; ++epoch) {
    const hotfuse::Stats before = hotfuse::stats();
    const auto start = Clock::now();
    mean_loss = 0;
    for (int i = 0; i < kSamples; i += kBatch) {
      const hotfuse::Slice batch(i, i + kBatch);
      auto [next, loss] = step(std::move(state), inputs[batch], targets[batch]);
      state = std::move(next);
      mean_loss += loss.item() / kSteps;
      if (epoch == 1 && i == 0) {
        std::printf("time to the first step: %.1f ms\n", milliseconds_since(start));
        std::printf("epoch     loss  ms/step  launches/step  compiles  allocations\n");
      }
    }
    const double per_step = milliseconds_since(start) / kSteps;
    const hotfuse::Stats after = hotfuse::stats();
    std::printf("%5d  %7.4f  %7.4f  %13ju  %8ju  %11ju\n", epoch, mean_loss, per_step,
                std::uintmax_t{after.launches - before.launches} / kSteps,
                std::uintmax_t{after.compiles - before.compiles},
                std::uintmax_t{after.allocations - before.allocations});
  }
  return mean_loss;
}

}  // namespace

int main() {
  try {
    const double loss = train();
    if (loss < kGoal) return 0;
    std::fprintf(stderr, "mlp_adam: the loss is %g, not under %g\n", loss, kGoal);
  } catch (const hotfuse::Error& error) {
    std::fprintf(stderr, "mlp_adam: %s\n", error.what());
  }
  return 1;
}
