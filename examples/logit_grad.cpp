// The derivatives of the logistic loss at many points: by autodiff, by hand and by a custom rule.
#include <cstdio>
#include <hotfuse/hotfuse.hpp>

namespace {

using namespace hotfuse;

Array loss(const Array& w, const Array& t) { return ((1 - t) * w) + nn::softplus(-w); }
Array by_hand(const Array& w, const Array& t) { return nn::sigmoid(w) - t; }

/// Each point's loss depends on its own w alone, so the gradient of the sum holds every derivative.
auto slope(auto f) {
  return grad([f](const Array& w, const Array& t) { return sum(f(w, t)); });
}

void compare(DType dtype) {
  constexpr int kPoints = 150'000;
  const Array w = random::normal(random::key(0), kPoints, dtype);
  const Array t = astype(random::bernoulli(random::key(1), 0.5, kPoints), dtype);
  const auto ruled =
      custom_jvp(loss, [](const Array& x, const Array& y, const Array& dx, const Array& dy) {
        return (by_hand(x, y) * dx) - (x * dy);
      });
  const auto show = [&](const char* what, auto derivative, const Array& expected) {
    const std::uint64_t before = stats().launches;
    const Array found = jit(derivative)(w, t);
    const auto launches = static_cast<int>(stats().launches - before);
    std::printf("%s %s: %d launch, at most %.2g from the form by hand\n", name(dtype).data(), what,
                launches, max(abs(found - expected)).item());
  };
  show("first", slope(loss), by_hand(w, t));
  show("first by rule", slope(ruled), by_hand(w, t));
  show("second", slope(slope(loss)), nn::sigmoid(w) * nn::sigmoid(-w));
}

}  // namespace

int main() try {
  compare(float32);
  compare(float64);
} catch (const Error& error) {
  std::fprintf(stderr, "logit_grad: %s\n", error.what());
  return 1;
}
