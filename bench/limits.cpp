// Prints what this machine's CPUs can do together: bytes a second through memory, by an in-place
// triad, and float32 operations a second, by multiply-adds in registers. Each is the best of
// several tries. It does not use Hotfuse.
#include <sched.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <functional>
#include <iostream>
#include <thread>
#include <vector>

namespace {

#ifdef __AVX512F__
constexpr int kLanes = 16;
#elif defined(__AVX__)
constexpr int kLanes = 8;
#else
constexpr int kLanes = 4;
#endif
using Vector = float __attribute__((vector_size(kLanes * sizeof(float))));

constexpr int kTries = 12;

double best_seconds(int threads, const std::function<void(int)>& work) {
  double best = 1e9;
  for (int attempt = 0; attempt < kTries; ++attempt) {
    const auto start = std::chrono::steady_clock::now();
    {
      std::vector<std::jthread> team;
      team.reserve(threads);
      for (int i = 0; i < threads; ++i) team.emplace_back(work, i);
    }
    best = std::min(
        best, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  return best;
}

double bandwidth(int threads) {
  const std::size_t share = (std::size_t{256} << 20) / sizeof(Vector) / threads;
  std::vector<Vector> a(share * threads);
  const std::vector<Vector> b(a.size(), Vector{} + 1);
  const std::vector<Vector> c(a.size(), Vector{} + 2);
  const double seconds = best_seconds(threads, [&](int thread) {
    for (std::size_t i = thread * share; i < (thread + 1) * share; ++i) a[i] += b[i] * c[i];
  });
  return static_cast<double>(4 * a.size() * sizeof(Vector)) / seconds;
}

double arithmetic(int threads) {
  constexpr int kRounds = 10'000'000;
  constexpr int kChains = 12;
  const double seconds = best_seconds(threads, [](int thread) {
    std::array<Vector, kChains> sums{};
    for (int i = 0; i < kChains; ++i) sums[i] += static_cast<float>(i + thread);
    for (int round = 0; round < kRounds; ++round) {
#pragma GCC unroll 12
      for (Vector& sum : sums) sum = sum * 0.5F + 1.0F;
    }
    Vector all{};
    for (const Vector& sum : sums) all += sum;
    [[maybe_unused]] const volatile Vector kept = all;
  });
  return 2.0 * kLanes * kChains * kRounds * threads / seconds;
}

}  // namespace

int main() {
  cpu_set_t cpus;
  const int threads = sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : 1;
  std::cout << bandwidth(threads) << ' ' << arithmetic(threads) << '\n';
}
