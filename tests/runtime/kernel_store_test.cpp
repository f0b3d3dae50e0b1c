// Memory, then the disk cache, then the compiler.

#include <gmock/gmock.h>

#include <set>
#include <thread>

#include "../support/change_options.hpp"
#include "cache/disk_cache.hpp"
#include "compiler_fixture.hpp"
#include "hotfuse/stats.hpp"
#include "runtime/code/chosen_target.hpp"

namespace hotfuse::runtime {
namespace {

using testing::HasSubstr;
using testing::SizeIs;

std::vector<std::shared_ptr<const LoadedKernel>> load(const std::vector<ir::Kernel>& kernels) {
  return load_kernels(kernels, cpu_target(), arithmetic_for(cpu_target()));
}

std::shared_ptr<const LoadedKernel> load(std::int64_t number) {
  return load(std::vector{filler(number)}).at(0);
}

/// The permissions of the mapping that holds `code`, such as "r-xp". Empty if none does.
std::string permissions(LoadedKernel::Entry code) {
  const auto address = reinterpret_cast<std::uintptr_t>(code);
  std::ifstream maps("/proc/self/maps");
  for (std::string range, flags, rest; maps >> range >> flags && std::getline(maps, rest);) {
    const std::uintptr_t begin = std::stoull(range, nullptr, 16);
    const std::uintptr_t end = std::stoull(range.substr(range.find('-') + 1), nullptr, 16);
    if (begin <= address && address < end) return flags;
  }
  return "";
}

class KernelStore : public CompilerFixture {
 protected:
  /// Compiles, cache hits and cache misses since the test began.
  using Counts = std::array<std::uint64_t, 3>;
  [[nodiscard]] Counts counts() const {
    const Stats now = stats();
    return {now.compiles - before_.compiles, now.cache_hits - before_.cache_hits,
            now.cache_misses - before_.cache_misses};
  }

 private:
  Stats before_ = stats();
};

TEST_F(KernelStore, AKernelInMemoryIsSharedAndCountsAsNothing) {
  const auto kernels = load({filler(1), filler(2), filler(1)});
  EXPECT_EQ(run_filler(*kernels[0]), 1);
  EXPECT_EQ(run_filler(*kernels[1]), 2);
  EXPECT_EQ(kernels[2], kernels[0]);
  EXPECT_EQ(load(2), kernels[1]);
  EXPECT_EQ(counts(), (Counts{2, 0, 2}));
}

TEST_F(KernelStore, AHitStartsNoCompiler) {
  load(1);
  release_unused_kernels();
  stop_compilers();
  EXPECT_EQ(run_filler(*load(1)), 1);
  EXPECT_EQ(counts(), (Counts{1, 1, 1}));
  EXPECT_THAT(workers(), SizeIs(1));
}

TEST_F(KernelStore, AnEntryThatHoldsNoCodeIsAMiss) {
  const codegen::Target& target = cpu_target();
  const Digest key = kernel_key(codegen::make_request(filler(1), target, target.arithmetic));
  ASSERT_TRUE(cache::DiskCache(options()).put(key, "junk", "junk"));
  EXPECT_EQ(run_filler(*load(1)), 1);
  release_unused_kernels();
  EXPECT_EQ(run_filler(*load(1)), 1);
  EXPECT_EQ(counts(), (Counts{1, 1, 1}));
}

TEST_F(KernelStore, AFailedCompileStoresNothingAndIsNotRemembered) {
  use_script("kill -KILL $$");
  const std::string message = compile_error([] { load(1); });
  EXPECT_THAT(message, HasSubstr(ir::kernel_name(filler(1))));
  EXPECT_EQ(compile_error([] { load(1); }), message);
  EXPECT_EQ(cache::DiskCache(options()).stats().entries, 0);
  use_real_compiler();
  EXPECT_EQ(run_filler(*load(1)), 1);
  EXPECT_EQ(counts(), (Counts{1, 0, 3}));
}

TEST_F(KernelStore, EightThreadsCompileEachKernelOnce) {
  constexpr int kKernels = 6;
  use_gated_compiler();
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < 8; ++thread) {
    threads.emplace_back([thread] {
      // Each asks in another order, so that they wait for one another both ways.
      std::vector<ir::Kernel> kernels;
      for (int i = 0; i < kKernels; ++i) kernels.push_back(filler((i + thread) % kKernels));
      const auto loaded = load(kernels);
      for (int i = 0; i < kKernels; ++i) EXPECT_EQ(run_filler(*loaded[i]), (i + thread) % kKernels);
    });
  }
  open_gate();
  threads.clear();
  EXPECT_EQ(counts(), (Counts{kKernels, 0, kKernels}));
}

TEST_F(KernelStore, ThreadsThatWaitForAFailedCompileGetItsError) {
  use_script("sleep 0.05; exit 3");
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < 8; ++thread) {
    threads.emplace_back(
        [] { EXPECT_THAT(compile_error([] { load(1); }), HasSubstr("exited with status 3")); });
  }
}

TEST_F(KernelStore, AChildForkedDuringACompileCompilesForItself) {
  const auto inherited = load(1);
  use_gated_compiler();
  const std::jthread compiling([] { EXPECT_EQ(run_filler(*load(2)), 2); });
  EXPECT_TRUE(eventually([&] { return workers().size() == 2; }));
  const auto child = [&] {
    open_gate();
    EXPECT_EQ(load(1), inherited);
    EXPECT_EQ(run_filler(*load(2)), 2);
  };
  EXPECT_EQ(harness::in_child(child), harness::kQuietSuccess);
  open_gate();
}

TEST_F(KernelStore, KeepsTheKernelsInUseAndABoundedNumberOfOthers) {
  change_options([](Options& changed) { changed.cache_size = 0; });
  const auto in_use = load(-1);
  const std::weak_ptr oldest = load(-2);
  const std::weak_ptr asked_again = load(-3);
  std::vector<ir::Kernel> others;
  for (std::size_t i = 1; i < kMaxUnusedKernels; ++i) others.push_back(filler(std::ssize(others)));
  load(others);
  load(-3);
  load(-4);
  EXPECT_TRUE(oldest.expired());
  EXPECT_FALSE(asked_again.expired());
  EXPECT_EQ(load(-1), in_use);
}

TEST_F(KernelStore, CodeIsNeverWritableAndIsUnmappedWithItsKernel) {
  const LoadedKernel::Entry code = load(1)->entry();
  EXPECT_EQ(permissions(code), "r-xp");
  release_unused_kernels();
  EXPECT_NE(permissions(code), "r-xp");
}

TEST_F(KernelStore, TheKeyHoldsAllThatDecidesTheCode) {
  std::set<Digest> keys;
  const auto is_new = [&](const ir::Kernel& kernel, const codegen::Target& target,
                          const ir::Arithmetic& arithmetic) {
    return keys.insert(kernel_key(codegen::make_request(kernel, target, arithmetic))).second;
  };
  for (const codegen::Target& target : codegen::targets())
    EXPECT_TRUE(is_new(filler(1), target, {}));
  EXPECT_FALSE(is_new(filler(1), cpu_target(), {}));
  EXPECT_TRUE(is_new(filler(2), cpu_target(), {}));
  for (const ir::Arithmetic arithmetic : {ir::Arithmetic{.has_fma = false},
                                          {.has_rounding = false},
                                          {.has_float16 = false},
                                          {.fast_math = true},
                                          {.flush_subnormals = true}}) {
    EXPECT_TRUE(is_new(filler(1), cpu_target(), arithmetic));
  }
}

TEST_F(KernelStore, OptionsThatChangeTheCodeAreAMissAndOthersAreNot) {
  load(1);
  change_options([](Options& changed) { changed.threads = 1; });
  release_unused_kernels();
  load(1);
  EXPECT_EQ(counts(), (Counts{1, 1, 1}));
  change_options([](Options& changed) { changed.fast_math = true; });
  load(1);
  change_options([](Options& changed) { changed.flush_subnormals = true; });
  load(1);
  EXPECT_EQ(counts(), (Counts{3, 1, 3}));
}

TEST_F(KernelStore, ATargetThatCannotRunHereIsRefused) {
  change_options([](Options& changed) { changed.cpu_target = "sm_90"; });
  const auto refusal = testing::ThrowsMessage<Error>(HasSubstr("sm_90 cannot run on this CPU"));
  EXPECT_THAT([] { cpu_target(); }, refusal);
  EXPECT_THAT([] { load_kernels(std::array{filler(1)}, codegen::find_target("sm_90"), {}); },
              refusal);
}

}  // namespace
}  // namespace hotfuse::runtime
