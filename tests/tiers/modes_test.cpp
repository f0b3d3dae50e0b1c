// What each compile mode does on a miss, and the queue behind the background one.
#include <thread>

#include "cache/disk_cache.hpp"
#include "fixture.hpp"
#include "runtime/code/chosen_target.hpp"
#include "runtime/code/compile_queue.hpp"
#include "runtime/cpu/cpu_kernel.hpp"

namespace hotfuse {
namespace {

using harness::in_child;
using harness::kQuietSuccess;
using runtime::eventually;
using runtime::filler;
using testing::AllOf;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

using Modes = Tiers;
using Queue = Tiers;
using Stopping = Tiers;

auto squares() {
  return jit([](const Array& x) { return (x * x) + 1; });
}

bool is_right(const auto& function) { return near(function(floats({1, 2, 3})), {2, 5, 10}); }

std::shared_ptr<runtime::CpuKernel> cpu_kernel(std::int64_t number) {
  const codegen::Target& target = runtime::cpu_target();
  return runtime::cpu_kernels(std::array{filler(number)}, target, target.arithmetic).at(0);
}

std::size_t lines(const std::string& text) { return std::ranges::count(text, '\n'); }

TEST_F(Modes, TheFirstCallDoesNotWaitForTheCompiler) {
  start_cold(CompileMode::Background);
  use_gated_compiler();
  const auto function = squares();
  EXPECT_TRUE(is_right(function));
  EXPECT_EQ(compiles(), 0);
  open_gate();
  wait_for_compiles();
  EXPECT_TRUE(is_right(function));
  EXPECT_EQ(compiles(), 1);
  EXPECT_EQ(launches(), 2);
  EXPECT_EQ(interpreted(), 1);
}

TEST_F(Modes, OffStartsNoCompiler) {
  start_cold(CompileMode::Off);
  const auto function = squares();
  for (int i = 0; i < 100; ++i) EXPECT_TRUE(is_right(function));
  wait_for_compiles();
  EXPECT_EQ(interpreted(), 100);
  EXPECT_THAT(workers(), IsEmpty());
}

TEST_F(Modes, EachUsesTheCache) {
  start_cold(CompileMode::Wait);
  EXPECT_TRUE(is_right(squares()));
  for (const CompileMode mode : {CompileMode::Background, CompileMode::Off, CompileMode::Forbid}) {
    change_options([&](Options& next) { next.compile = mode; });
    runtime::release_unused_kernels();
    EXPECT_TRUE(is_right(squares()));
  }
  EXPECT_EQ(compiles(), 1);
  EXPECT_EQ(interpreted(), 0);
}

TEST_F(Modes, ForbidNamesTheKernelAndTheTarget) {
  start_cold(CompileMode::Forbid);
  EXPECT_THAT(runtime::compile_error([] { cpu_kernel(1); }),
              AllOf(HasSubstr(ir::kernel_name(filler(1))),
                    HasSubstr(std::string(runtime::cpu_target().name)), HasSubstr("forbid")));
  EXPECT_THAT(workers(), IsEmpty());
}

TEST_F(Modes, AGpuWaitsOrFails) {
  const codegen::Target& target = codegen::find_target("gfx906");
  const auto find = [&] {
    return runtime::find_code(std::array{filler(1), filler(2)}, target, target.arithmetic);
  };
  start_cold(CompileMode::Off);
  EXPECT_THAT(runtime::compile_error(find),
              AllOf(HasSubstr("gfx906"), HasSubstr("only the CPU can interpret")));
  start_cold(CompileMode::Background);
  EXPECT_THAT(find(), SizeIs(2));
  EXPECT_EQ(compiles(), 2);
}

TEST_F(Modes, WithoutACompilerAMissIsInterpretedWithOneWarning) {
  for (const CompileMode mode : {CompileMode::Background, CompileMode::Wait}) {
    const harness::Outcome outcome = in_child([&] {
      setenv("HOTFUSE_COMPILER", (folder_ / "absent").c_str(), 1);
      start_cold(mode);
      EXPECT_TRUE(is_right(squares()));
      EXPECT_TRUE(near(sum(floats({1, 2})), {3}));
      EXPECT_EQ(interpreted(), 2);
    });
    EXPECT_EQ(outcome.status, 0);
    EXPECT_EQ(lines(outcome.errors), 1);
    EXPECT_THAT(outcome.errors, AllOf(HasSubstr("interpreted"), HasSubstr("absent is missing")));
  }
}

TEST_F(Queue, AFailedCompileLeavesTheKernelInterpreted) {
  const harness::Outcome outcome = in_child([&] {
    start_cold(CompileMode::Background);
    use_script("exit 3");
    const auto function = squares();
    for (int i = 0; i < 20; ++i) {
      EXPECT_TRUE(is_right(function));
      wait_for_compiles();
    }
    EXPECT_EQ(interpreted(), 20);
    EXPECT_THAT(workers(), SizeIs(1));
  });
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(lines(outcome.errors), 1);
  EXPECT_THAT(outcome.errors, HasSubstr("exited with status 3"));
}

TEST_F(Queue, EagerCallsAreCompiledOnlyOnceTheyRecur) {
  start_cold(CompileMode::Background);
  const Array x = floats({1, 2, 3});
  for (const Array& once : {exp(x), sin(x), x * x, sum(x), max(x), x < 2})
    EXPECT_GT(once.size(), 0);
  wait_for_compiles();
  EXPECT_THAT(workers(), IsEmpty());
  for (int length = 1000; length < 1020; ++length)
    EXPECT_EQ(abs(counting({length})).size(), length);
  wait_for_compiles();
  EXPECT_EQ(compiles(), 1);
}

TEST_F(Queue, TheHottestGoesFirst) {
  start_cold(CompileMode::Background, 1);
  // Each worker keeps its request, and ends.
  use_script(
      R"(until [ -e "$TEST_FOLDER/gate" ]; do sleep 0.01; done; dd bs=64k count=1 >> "$TEST_FOLDER/requests")");
  const auto order = [&] {
    std::vector<std::shared_ptr<runtime::CpuKernel>> kernels;
    for (const std::int64_t heat : {1, 20, 10, 30}) {
      kernels.push_back(cpu_kernel(heat));
      kernels.back()->expect(heat * 1'000'000);
      ASSERT_TRUE(eventually([&] { return workers().size() == 1; }));
    }
    kernels[2]->note_launch(50'000'000);
    open_gate();
    wait_for_compiles();
    const std::string requests = read_file(folder_ / "requests", 1 << 20).value();
    std::vector<std::size_t> places;
    for (const std::size_t i : {0, 2, 3, 1})
      places.push_back(requests.find(kernels[i]->wanted().request.kernel));
    EXPECT_TRUE(std::ranges::is_sorted(places));
    EXPECT_NE(places.back(), std::string::npos);
  };
  EXPECT_EQ(in_child(order).status, 0);
}

TEST_F(Queue, TakesHalfTheCpusUntilSomeoneWaits) {
  start_cold(CompileMode::Background, 4);
  use_gated_compiler();
  for (int i = 0; i < 6; ++i) cpu_kernel(i)->expect(1);
  EXPECT_TRUE(eventually([&] { return workers().size() >= 2; }));
  usleep(100'000);
  EXPECT_THAT(workers(), SizeIs(2));
  std::jthread waiting(wait_for_compiles);
  EXPECT_TRUE(eventually([&] { return workers().size() == 4; }));
  open_gate();
  waiting.join();
  EXPECT_EQ(compiles(), 6);
}

TEST_F(Queue, DropsAbandonedKernelsWhenItIsFull) {
  start_cold(CompileMode::Background, 1);
  use_gated_compiler();
  const auto kept = cpu_kernel(-1);
  kept->expect(1);
  for (std::size_t i = 0; i < runtime::kMaxQueuedKernels + 10; ++i)
    cpu_kernel(static_cast<std::int64_t>(i))->expect(2);
  open_gate();
  wait_for_compiles();
  EXPECT_NE(kept->entry(), nullptr);
  EXPECT_LT(compiles(), 20);
}

TEST_F(Queue, EightThreadsCompileAKernelOnce) {
  start_cold(CompileMode::Background);
  const auto function = squares();
  std::vector<std::jthread> threads;
  for (int i = 0; i < 8; ++i) {
    threads.emplace_back([&] {
      for (int call = 0; call < 200; ++call) EXPECT_TRUE(is_right(function));
    });
  }
  threads.clear();
  wait_for_compiles();
  EXPECT_EQ(compiles(), 1);
}

TEST_F(Queue, AShortProgramWarmsTheCache) {
  start_cold(CompileMode::Background);
  EXPECT_EQ(in_child([] { std::exit(is_right(squares()) ? 0 : 1); }), kQuietSuccess);
  EXPECT_EQ(cache::DiskCache(options()).stats().entries, 1);
}

TEST_F(Queue, ExitDoesNotWaitForEver) {
  start_cold(CompileMode::Background);
  use_gated_compiler();
  EXPECT_EQ(in_child([] { std::exit(is_right(squares()) ? 0 : 1); }), kQuietSuccess);
  EXPECT_EQ(cache::DiskCache(options()).stats().entries, 0);
  EXPECT_THAT(workers(), SizeIs(1));
}

TEST_F(Queue, AChildForkedDuringACompileCompilesForItself) {
  start_cold(CompileMode::Background);
  use_gated_compiler();
  const auto function = squares();
  EXPECT_TRUE(is_right(function));
  EXPECT_TRUE(eventually([&] { return workers().size() == 1; }));
  const auto child = [&] {
    use_real_compiler();
    EXPECT_TRUE(is_right(function));
    wait_for_compiles();
    EXPECT_TRUE(is_right(function));
    EXPECT_EQ(interpreted(), 2);
  };
  EXPECT_EQ(in_child(child), kQuietSuccess);
}

TEST_F(Stopping, AnEndlessLoopStopsOnEveryThreadAndInEachTier) {
  // Only the last element never ends, so with several threads the caller may be left waiting.
  std::vector<float> values(50'000, -1);
  values.back() = 1;
  const auto settle = [](const Array& x) {
    return while_loop([](const Array& y) { return y > 0; }, [](const Array& y) { return sqrt(y); },
                      x);
  };
  for (const CompileMode mode : {CompileMode::Wait, CompileMode::Off}) {
    for (const int threads : {1, 3}) {
      start_cold(mode, threads);
      const auto function = jit(vmap(settle));
      on_poll([] { return false; });
      EXPECT_EQ(function(asarray(std::vector<float>(values.size(), -1))).size(),
                std::ssize(values));
      on_poll([] { return true; });
      EXPECT_TRUE(
          throws([&] { function(asarray(values)); }, ErrorKind::Stopped, "the call was stopped"));
    }
  }
}

TEST_F(Stopping, ALongLaunchWithNoLoopIsAskedAsItGoes) {
  const Array x = noise({1 << 16}, 0);
  for (const int threads : {1, 3}) {
    start_cold(CompileMode::Wait, threads);
    const auto pairs = jit([](const Array& a) { return sum(sin(expand_dims(a, 1) * a), 1); });
    // A launch that ran to its end would be asked just once, on one thread.
    int polls = 0;
    on_poll([&] { return compiles() > 0 && ++polls == 3; });
    EXPECT_TRUE(throws([&] { pairs(x); }, ErrorKind::Stopped, "the call was stopped"));
  }
}

TEST_F(Stopping, AWaitForTheCompilerStopsAndCanBeRepeated) {
  use_gated_compiler();
  for (const CompileMode mode : {CompileMode::Wait, CompileMode::Background}) {
    start_cold(mode);
    on_poll([] { return true; });
    const auto wait = [] {
      is_right(squares());
      wait_for_compiles();
    };
    EXPECT_TRUE(throws(wait, ErrorKind::Stopped, "the call was stopped"));
  }
  on_poll([] { return false; });
  open_gate();
  wait_for_compiles();
  EXPECT_EQ(compiles(), 1);
}

TEST_F(Stopping, ASignalHandlerMayNeedTheKernelThatItsThreadIsCompiling) {
  use_gated_compiler();
  start_cold(CompileMode::Wait);
  int polls = 0;
  on_poll([&] {
    if (++polls > 1) return polls > 200;  // Ends a wait that nothing else would.
    open_gate();
    EXPECT_TRUE(is_right(squares()));
    return false;
  });
  EXPECT_TRUE(is_right(squares()));
  EXPECT_EQ(compiles(), 2);
}

}  // namespace
}  // namespace hotfuse
