// The mean softmax cross-entropy of a linear classifier, and gradient descent on it.
#include <cstdio>
#include <hotfuse/hotfuse.hpp>

using namespace hotfuse;

int main() try {
  constexpr int kRows = 50'000;
  constexpr int kFeatures = 50;
  constexpr int kClasses = 10;
  const Array x = random::normal(random::key(0), {kRows, kFeatures});
  const Array labels = nn::one_hot(argmax(nn::dense(kFeatures, kClasses, 1)(x), 1), kClasses);

  const auto loss_of = [&](const nn::Dense& layer) {
    return nn::softmax_cross_entropy(layer(x), labels);
  };
  const auto descend = jit([&](const nn::Dense& layer) {
    const auto [loss, grads] = value_and_grad(loss_of)(layer);
    return std::pair{tree_map([](Array p, Array g) { return p - (5 * g); }, layer, grads), loss};
  });

  nn::Dense layer{zeros({kFeatures, kClasses}), zeros(kClasses)};
  for (int step = 0; step <= 50; ++step) {
    const std::uint64_t before = stats().launches;
    Array loss;
    std::tie(layer, loss) = descend(layer);
    const auto launches = static_cast<int>(stats().launches - before);
    if (step % 10 == 0)
      std::printf("step %d: loss %.4f, %d launches\n", step, loss.item(), launches);
  }
} catch (const Error& error) {
  std::fprintf(stderr, "softmax_loss: %s\n", error.what());
  return 1;
}
