// What a process holds levels off, however long it works. A full run also prints its speed.
#include <malloc.h>
#include <sys/resource.h>

#include <ctime>

#include "faults/fixture.hpp"
#include "runtime/code/kernel_store.hpp"

namespace hotfuse {
namespace {

using Soak = FreshProcess;

struct Holdings {
  std::int64_t heap = static_cast<std::int64_t>(mallinfo2().uordblks + mallinfo2().hblkhd);
  std::int64_t files = files_in("/proc/self/fd");
  std::int64_t resident = 0;
  std::int64_t mappings = 0;
  std::int64_t code_bytes = 0;

  Holdings() {
    std::ifstream("/proc/self/statm") >> resident >> resident;
    resident *= getpagesize();
    std::ifstream maps("/proc/self/maps");
    for (std::string line; std::getline(maps, line); ++mappings) {
      if (line.find(" r-xp ") == std::string::npos) continue;
      code_bytes +=
          static_cast<std::int64_t>(std::stoull(line.substr(line.find('-') + 1), nullptr, 16) -
                                    std::stoull(line, nullptr, 16));
    }
  }
};

/// Calls `work` with each number from 0, first until the bounded tables are full and then `count`
/// times more. After that the process holds no more than before, give or take a fixed amount.
void expect_level(int warm_up, int count, const std::function<void(int)>& work) {
  alarm(3600);
  int next = 0;
  while (next < warm_up) work(next++);
  wait_for_compiles();
  const Holdings before;
  constexpr int kParts = 8;
  for (int part = 0; part < kParts; ++part) {
    const std::clock_t start = std::clock();
    for (int i = 0; i < count / kParts; ++i) work(next++);
    if (!harness::is_full_run()) continue;
    const double each = 1e6 * kParts * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
    const Holdings now;
    std::printf("%8d: %8.2f us of CPU each, heap %ld KiB, resident %ld KiB, %ld maps, %ld files\n",
                next, each / count, now.heap >> 10, now.resident >> 10, now.mappings, now.files);
  }
  wait_for_compiles();
  const Holdings after;
  EXPECT_LT(after.heap - before.heap, std::min(64 * count, 256 << 10)) << "bytes";
  EXPECT_LE(after.files, before.files);
  EXPECT_LT(after.code_bytes - before.code_bytes, 16 * 4096);
  EXPECT_LT(after.mappings - before.mappings, 16);
#if !HOTFUSE_SANITIZED  // A sanitizer holds on to freed memory.
  EXPECT_LT(after.resident - before.resident, 2 << 20);
#endif
}

TEST_F(Soak, StepsOfTrainingHoldNothingAndCauseNoWork) {
  run("wait", [] {
    using Layers = std::vector<nn::Dense>;
    const auto loss = [](const Layers& net, const Array& x) {
      return nn::mean_squared_error(net[1](tanh(net[0](x))), x * x);
    };
    const auto adam = optim::adam(3e-3);
    const auto step =
        jit([&](optim::State<Layers> state,
                const Array& x) { return adam.update(state, grad(loss)(state.params, x)); },
            {.donate_argnums = {0}});
    const Array x = reshape(linspace(-1, 1, 32), {32, 1});
    auto state = adam.init(nn::dense_layers({1, 8, 1}, 1));
    const binding::Value add = binding::op("jit", {binding::builtin("add")});
    float one = 1;
    float through_c = 0;
    Array outside_jit = floats({0});
    const auto work = [&](int /*number*/) {
      state = step(std::move(state), x);
      binding::run(add, {{&through_c, {}}, {&one, {}}}, {{&through_c, {}}});
      outside_jit = outside_jit + 1;
    };
    for (int i = 0; i < 100; ++i) work(i);

    const int steps = harness::is_full_run() ? 1'000'000 : 8'000;
    const Stats before = stats();
    expect_level(0, steps, work);
    const Stats after = stats();
    EXPECT_EQ(after.traces, before.traces);
    EXPECT_EQ(after.compiles, before.compiles);
    EXPECT_EQ(after.allocations, before.allocations);
    EXPECT_EQ(through_c, steps + 100);
    EXPECT_EQ(outside_jit[0].item(), steps + 100);
    EXPECT_LT(loss(state.params, x).item(), 1e-3);
  });
}

/// Each number's bits choose a kernel of its own.
template <class T, class Add, class Multiply>
T chain(int number, T x, const Add& add, const Multiply& multiply) {
  for (int bit = 0; bit < 15; ++bit) x = ((number >> bit) & 1) != 0 ? add(x) : multiply(x);
  return x;
}

/// Makes, calls and drops a function with a name of its own, from C++ and from C by turns.
void use_function(int number) {
  const std::string name = "function number " + std::to_string(number);
  const float expected =
      chain(number, 1.0F, [](float x) { return x + 2; }, [](float x) { return x * 2; });
  if (number % 2 == 0) {
    const auto body = [&](const Array& first, const Array& two) {
      return chain(
          number, first, [&](const Array& x) { return x + two; },
          [&](const Array& x) { return x * two; });
    };
    ASSERT_TRUE(near(jit(body, {.name = name})(floats({1}), 2.0), {expected}, 0));
    return;
  }
  using binding::Value;
  const Value body = binding::function([&](const binding::Values& in) {
    return chain(
        number, in[0], [&](const Value& x) { return binding::op("add", {x, in[1]}); },
        [&](const Value& x) { return binding::op("multiply", {x, in[1]}); });
  });
  const Value function = binding::op("jit", {body, binding::string(name)}, {nullptr, "name"});
  const Value y = binding::call(function, {binding::array({1}), binding::real(2)});
  ASSERT_EQ(binding::elements(y)[0], expected);
}

constexpr int kKept = runtime::kMaxUnusedKernels;

TEST_F(Soak, FunctionsThatAreCompiledAndDroppedGiveAllBack) {
  run("wait", [] {
    set("threads", "1");
    set("cache_size", "1M");
    const int count = harness::is_full_run() ? 20'000 : kKept;
    expect_level(kKept + 50, count, use_function);
    EXPECT_EQ(stats().compiles, kKept + 50 + count);
    EXPECT_EQ(stats().interpreted_launches, 0);
  });
}

TEST_F(Soak, FunctionsThatAreInterpretedAndDroppedGiveAllBack) {
  run("off", [] {
    // Tables of weak references fill and are swept by turns, so this is whole turns.
    const int count = (harness::is_full_run() ? 40 : 2) * kKept;
    expect_level(2 * kKept, count, use_function);
    EXPECT_EQ(stats().cache_misses, (2 * kKept) + count);
  });
}

TEST_F(Soak, ShapesOutsideJitAndOfOneFunctionKeepABoundedNumberOfPlans) {
  run("off", [] {
    set_log_callback([](std::string_view /*message*/) {});  // Of the endless retracing.
    const auto last = jit([](const Array& x) { return x[-1] + 1; });
    const float one = 1;
    expect_level(4500, harness::is_full_run() ? 20'000 : 1600, [&](int number) {
      const Array x = borrow(&one, {number + 2}, {0});
      ASSERT_EQ(last(x).item(), 2);
      ASSERT_EQ(fused([&] { return x[-1] + 2; }).item(), 3);
    });
  });
}

TEST_F(Soak, TheNamesOfSourceFilesStopAtABound) {
  run("off", [] {
    jit([](const Array& x) {
      expect_level(20'000, 20'000, [](int number) {
        binding::check(hotfuse_set_location(("cell " + std::to_string(number)).c_str(), 1));
      });
      return x;
    })(floats({1}));
  });
}

}  // namespace
}  // namespace hotfuse
