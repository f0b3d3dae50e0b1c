// Fits sin(x0 * x1) with a small ReLU network and Adam, and says where the time went.
#include <charconv>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <hotfuse/hotfuse.hpp>
#include <random>
#include <vector>

namespace {

using hotfuse::Array;
using Layers = std::vector<hotfuse::nn::Dense>;
using State = hotfuse::optim::State<Layers>;
using Clock = std::chrono::steady_clock;

constexpr const char* kUsage = "usage: mlp_adam [BATCH [SAMPLES [EPOCHS]]]\n";
constexpr double kGoal = 0.01;  // With the default sizes.

struct Sizes {
  int batch = 500;
  int samples = 100'000;
  int epochs = 10;
};

Array mse(const Layers& layers, Array x, const Array& y) {
  for (std::size_t i = 0; i + 1 < layers.size(); ++i) x = hotfuse::nn::relu(layers[i](x));
  return hotfuse::nn::mean_squared_error(layers.back()(x), y);
}

std::pair<Array, Array> make_data(int samples) {
  std::mt19937 generator;
  std::normal_distribution<float> normal;
  std::vector<float> x;
  std::vector<float> y;
  for (int i = 0; i < samples; ++i) {
    x.insert(x.end(), {normal(generator), normal(generator)});
    y.push_back(std::sin(x[x.size() - 2] * x.back()));
  }
  return {hotfuse::asarray(x, {samples, 2}), hotfuse::asarray(y, {samples, 1})};
}

double milliseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

/// Returns the mean loss of the last epoch.
double train(const Sizes& sizes) {
  const auto [inputs, targets] = make_data(sizes.samples);
  const auto adam = hotfuse::optim::adam(1e-3);
  State state = adam.init(hotfuse::nn::dense_layers({2, 10, 10, 10, 10, 10, 10, 10, 1}, 1));

  const auto step = hotfuse::jit(
      [&](State state, const Array& x, const Array& y) {
        auto [loss, grads] = hotfuse::value_and_grad(mse)(state.params, x, y);
        return std::pair{adam.update(std::move(state), grads), loss};
      },
      {.donate_argnums = {0}});

  const int steps = 1 + ((sizes.samples - 1) / sizes.batch);
  double mean_loss = 0;
  for (int epoch = 1; epoch <= sizes.epochs; ++epoch) {
    const hotfuse::ProfileRange range("epoch");
    const hotfuse::Stats before = hotfuse::stats();
    const auto start = Clock::now();
    mean_loss = 0;
    for (std::int64_t i = 0; i < sizes.samples; i += sizes.batch) {
      const hotfuse::Slice batch(i, i + sizes.batch);
      auto [next, loss] = step(std::move(state), inputs[batch], targets[batch]);
      state = std::move(next);
      mean_loss += loss.item() / steps;
      if (epoch == 1 && i == 0) {
        std::printf("time to the first step: %.1f ms\n", milliseconds_since(start));
        std::printf("epoch     loss  ms/step  launches/step  compiles  allocations\n");
      }
    }
    const double per_step = milliseconds_since(start) / steps;
    const hotfuse::Stats after = hotfuse::stats();
    std::printf("%5d  %7.4f  %7.4f  %13ju  %8ju  %11ju\n", epoch, mean_loss, per_step,
                std::uintmax_t{after.launches - before.launches} / steps,
                std::uintmax_t{after.compiles - before.compiles},
                std::uintmax_t{after.allocations - before.allocations});
  }
  return mean_loss;
}

}  // namespace

int main(int argc, char** argv) {
  Sizes sizes;
  int* const numbers[] = {&sizes.batch, &sizes.samples, &sizes.epochs};
  for (int i = 1; i < argc; ++i) {
    const char* const end = argv[i] + std::strlen(argv[i]);
    int number = 0;
    if (i > 3 || std::from_chars(argv[i], end, number).ptr != end || number < 1) {
      std::fputs(kUsage, stderr);
      return 2;
    }
    *numbers[i - 1] = number;
  }
  try {
    const double loss = train(sizes);
    if (loss < kGoal || argc > 1) return 0;
    std::fprintf(stderr, "mlp_adam: the loss is %g, not under %g\n", loss, kGoal);
  } catch (const hotfuse::Error& error) {
    std::fprintf(stderr, "mlp_adam: %s\n", error.what());
  }
  return 1;
}
