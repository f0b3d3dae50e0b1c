// A neural ODE learns to read MNIST's digits, with the gradient taken through the solver.
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <hotfuse/hotfuse.hpp>

namespace {

using namespace hotfuse;

constexpr const char* kUsage =
    "usage: ode_classifier FOLDER [EPOCHS]\n"
    "FOLDER holds MNIST's four files, unpacked: train-images-idx3-ubyte, train-labels-idx1-ubyte,\n"
    "t10k-images-idx3-ubyte and t10k-labels-idx1-ubyte. EPOCHS is 10 if left out.\n";

struct Digits {
  Array pixels;  ///< uint8 (n, 784)
  Array labels;  ///< uint8 (n,)
};

struct Model {
  nn::Dense down = nn::dense(784, 20, 1, nn::Init::Glorot);
  std::vector<nn::Dense> field = nn::dense_layers({20, 10, 10, 20}, 2, nn::Init::Glorot);
  nn::Dense last = nn::dense(20, 10, 3, nn::Init::Glorot);
};

Array logits(const Model& model, const Array& pixels) {
  const auto field = [&](const Array& /*t*/, Array h) {
    for (const nn::Dense& layer : model.field) h = tanh(layer(h));
    return h;
  };
  const Array start = tanh(model.down(pixels * (1.0 / 255)));
  return model.last(ode::rk4(field, start, arange(2), /*steps=*/8).ys[-1]);
}

Array cross_entropy(const Model& model, const Digits& digits) {
  return nn::softmax_cross_entropy(logits(model, digits.pixels), nn::one_hot(digits.labels, 10));
}

Digits read_digits(const std::string& prefix) {
  const auto refuse = [&](const char* file, const std::string& problem) {
    throw Error(ErrorKind::Value, prefix + file + ": " + problem);
  };
  const char* const images_file = "-images-idx3-ubyte";
  const char* const labels_file = "-labels-idx1-ubyte";
  for (const char* file : {images_file, labels_file}) {
    std::error_code ignored;
    if (!std::filesystem::exists(prefix + file, ignored) &&
        std::filesystem::exists(prefix + file + ".gz", ignored)) {
      refuse(file, "there is only the .gz file; unpack it with gunzip");
    }
  }
  const Array images = load_idx(prefix + images_file);
  const Array labels = load_idx(prefix + labels_file);
  if (images.dtype() != uint8 || images.size() == 0 || images.ndim() != 3 ||
      images[0].shape() != Shape{28, 28}) {
    refuse(images_file, "expected uint8 images of 28 by 28, but found " + type_string(images));
  }
  if (labels.dtype() != uint8 || labels.shape() != Shape(images.shape(0))) {
    refuse(labels_file, "expected a uint8 label for each of " + type_string(images) +
                            ", but found " + type_string(labels));
  }
  for (const std::uint8_t label : labels.to_vector<std::uint8_t>()) {
    if (label > 9) refuse(labels_file, "the label " + std::to_string(label) + " is not a digit");
  }
  return {reshape(images, {-1, 784}), labels};
}

void train(const std::string& folder, long epochs) {
  const DataLoader loader(read_digits(folder + "/train"), 128);
  const Digits held_out = read_digits(folder + "/t10k");
  const auto adam = optim::adam(3e-3);
  const auto step = jit(
      [&](optim::State<Model> state, const Batch<Digits>& batch) {
        auto [loss, grads] = value_and_grad(cross_entropy)(state.params, batch.load());
        return std::pair{adam.update(std::move(state), grads), loss};
      },
      {.donate_argnums = {0}});
  const auto accuracy = jit([](const Model& model, const Digits& digits) {
    return mean(argmax(logits(model, digits.pixels), 1) == digits.labels);
  });

  optim::State<Model> state = adam.init(Model());
  for (long epoch = 1; epoch <= epochs; ++epoch) {
    const std::uint64_t before = stats().launches;
    double total = 0;
    for (const Batch<Digits>& batch : loader.epoch(epoch)) {
      auto [next, loss] = step(std::move(state), batch);
      state = std::move(next);
      total += loss.item();
    }
    const auto steps = static_cast<double>(loader.size());
    const double launches = static_cast<double>(stats().launches - before) / steps;
    std::printf("epoch %ld/%ld: loss %.4f, held-out accuracy %.1f%%, %.3g launches a step\n", epoch,
                epochs, total / steps, 100 * accuracy(state.params, held_out).item(), launches);
    std::fflush(stdout);
  }
}

}  // namespace

int main(int argc, char** argv) try {
  char* rest = nullptr;
  const long epochs = argc == 3 ? std::strtol(argv[2], &rest, 10) : 10;
  if (argc < 2 || argc > 3 || argv[1][0] == '-' || epochs < 1 || (rest != nullptr && *rest != 0)) {
    std::fputs(kUsage, stderr);
    return 2;
  }
  train(argv[1], epochs);
} catch (const Error& error) {
  std::fprintf(stderr, "ode_classifier: %s\n", error.what());
  return 1;
}
