// Counts the calls of malloc and its kin, on every thread. A sanitizer owns those functions, so
// under one the count comes from its hook.
#include <gtest/gtest.h>
#include <hotfuse/hotfuse.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <hotfuse/hotfuse.hpp>

#include "../../runtime/sanitizers.hpp"

namespace {

#if HOTFUSE_SANITIZED
// A sanitizer allocates as each pool thread starts, whenever that is, so only the caller counts.
constinit thread_local long malloc_calls = 0;
#else
std::atomic<long> malloc_calls{0};
#endif

}  // namespace

extern "C" {
#if HOTFUSE_SANITIZED
HOTFUSE_API void __sanitizer_malloc_hook(const volatile void* /*block*/, std::size_t /*bytes*/) {
  ++malloc_calls;
}
#else
void* __libc_malloc(std::size_t bytes);
void* __libc_calloc(std::size_t count, std::size_t bytes);
void* __libc_realloc(void* block, std::size_t bytes);
void* __libc_memalign(std::size_t alignment, std::size_t bytes);

HOTFUSE_API void* malloc(std::size_t bytes) noexcept {
  ++malloc_calls;
  return __libc_malloc(bytes);
}
HOTFUSE_API void* calloc(std::size_t count, std::size_t bytes) noexcept {
  ++malloc_calls;
  return __libc_calloc(count, bytes);
}
HOTFUSE_API void* realloc(void* block, std::size_t bytes) noexcept {
  ++malloc_calls;
  return __libc_realloc(block, bytes);
}
HOTFUSE_API void* aligned_alloc(std::size_t alignment, std::size_t bytes) noexcept {
  ++malloc_calls;
  return __libc_memalign(alignment, bytes);
}
HOTFUSE_API int posix_memalign(void** block, std::size_t alignment, std::size_t bytes) noexcept {
  *block = aligned_alloc(alignment, bytes);
  return *block != nullptr ? 0 : ENOMEM;
}
#endif
}

namespace hotfuse {
namespace {

using Layers = std::vector<nn::Dense>;
using State = optim::State<Layers>;

/// The calls that `work` makes once it has run a few times. It must ask for no array memory either.
template <class Work>
long steady_mallocs(const Work& work) {
  for (int i = 0; i < 3; ++i) work(i);
  const std::uint64_t allocations = stats().allocations;
  const long before = malloc_calls;
  for (int i = 0; i < 20; ++i) work(i);
  const long calls = malloc_calls - before;
  EXPECT_EQ(stats().allocations, allocations);
  return calls;
}

Array mse(const Layers& layers, Array x, const Array& y) {
  for (std::size_t i = 0; i + 1 < layers.size(); ++i) x = nn::relu(layers[i](x));
  return nn::mean_squared_error(layers.back()(x), y);
}

long mallocs_of_training(JitOptions options) {
  const Array inputs = ones({10'000, 2});
  const Array targets = ones({10'000, 1});
  const auto adam = optim::adam(1e-3);
  State state = adam.init(nn::dense_layers({2, 10, 10, 10, 10, 10, 10, 10, 1}, 1));
  auto step = hotfuse::jit(
      [&](State state, Array x, Array y) {
        auto [loss, grads] = hotfuse::value_and_grad(mse)(state.params, x, y);
        return std::pair{adam.update(std::move(state), grads), loss};
      },
      std::move(options));
  Array loss;
  const long calls = steady_mallocs([&](int i) {
    const Slice batch(500 * i, 500 * (i + 1));
    std::tie(state, loss) = step(std::move(state), inputs[batch], targets[batch]);
  });
  EXPECT_EQ(state.step.item<int>(), 23);
  return calls;
}

TEST(Malloc, TheCountSeesInsideTheLibrary) {
  const Array x = ones({3});
  EXPECT_GT(steady_mallocs([&](int) { static_cast<void>(x + x); }), 0);
}

TEST(Malloc, ASteadyTrainingStepCallsItNever) { EXPECT_EQ(mallocs_of_training({}), 0); }

TEST(Malloc, ASteadyDonatedStepCallsItNever) {
  EXPECT_EQ(mallocs_of_training({.donate_argnums = {0}}), 0);
}

TEST(Malloc, ALoadersBatchesCallItNever) {
  const DataLoader loader(std::pair(ones({1030, 2}), ones(1030)), 100);
  const auto step = jit([](const Array& total, const Batch<std::pair<Array, Array>>& batch) {
    const auto [x, y] = batch.load();
    return total + sum(x) + sum(y);
  });
  Array total = zeros({});
  EXPECT_EQ(steady_mallocs([&](int epoch) {
              for (const auto& batch : loader.epoch(epoch)) total = step(total, batch);
            }),
            0);
  EXPECT_EQ(total.item(), 23 * 3 * 1030);
}

TEST(Malloc, ChangingNumbersAndThreadedKernelsCallItNever) {
  const auto scale = jit([](const Array& x, const Array& by) { return sum(x * by); });
  const Array x = ones({1 << 21});
  EXPECT_EQ(steady_mallocs([&](int i) { EXPECT_EQ(scale(x, 0.5 * i).item(), i << 20); }), 0);
}

TEST(Malloc, ARunOnTheCallersMemoryCallsItNever) {
  hotfuse_value* add = nullptr;
  hotfuse_value* jitted = nullptr;
  hotfuse_builtin("add", &add);
  hotfuse_apply("jit", &add, nullptr, 1, &jitted);
  std::array<float, 4> x{0, 1, 0, 2};
  const std::int64_t two = 2;
  const std::array<hotfuse_buffer, 2> columns{
      {{sizeof(hotfuse_buffer), &x[0], HOTFUSE_FLOAT32, 1, &two, &two},
       {sizeof(hotfuse_buffer), &x[1], HOTFUSE_FLOAT32, 1, &two, &two}}};
  EXPECT_EQ(steady_mallocs([&](int) { hotfuse_run(jitted, &columns[0], 2, &columns[0], 1, {}); }),
            0);
  EXPECT_EQ(x, (std::array<float, 4>{23, 1, 46, 2}));
  hotfuse_release(jitted);
  hotfuse_release(add);
}

TEST(Malloc, ViewsCallItNever) {
  const Array x = ones({2, 3, 4, 5, 6});
  EXPECT_EQ(steady_mallocs([&](int i) {
              static_cast<void>(flip(reshape(x, {6, -1}).T())[{i, newaxis, Slice({}, {}, 2)}]);
              static_cast<void>(broadcast_to(x[1], {7, 3, 4, 5, 6}));
            }),
            0);
}

}  // namespace
}  // namespace hotfuse
