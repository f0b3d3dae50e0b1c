// Whichever request to the system fails, a call gives the right value, or else says that memory ran
// out and then works on the same arguments.
#include "faults/shortage.hpp"

#include <fmt/core.h>
#include <sys/resource.h>

#include "faults/fixture.hpp"

namespace hotfuse {
namespace {

using ::testing::ContainsRegex;
using Call = std::function<void()>;
/// Makes a call during the shortage, and if that is refused, again after it.
using Attempt = std::function<void(const Call&)>;

/// Says whether `call` succeeded. It may fail only for lack of memory.
bool succeeds(const Call& call) {
  const auto names_the_cause = ContainsRegex("memory|temporarily unavailable");
  try {
    call();
    return true;
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): its type says all.
  } catch (const Error& error) {
    EXPECT_THAT(error.what(), names_the_cause);
  } catch (const binding::Failure& failure) {
    EXPECT_THAT(failure.what(), names_the_cause);
    EXPECT_NE(failure.status, HOTFUSE_ERROR_INTERNAL);
  }
  return false;
}

class Shortages : public FreshProcess {
 protected:
  /// Runs `scenario` once for each request of its attempt, in both kinds of shortage.
  void sweep(const char* compile, const std::function<void(const Attempt&)>& scenario) {
    const auto trial = [&](std::int64_t first, bool lasts) {
      return outcome_of(compile, [&] {
        set_log_callback([](std::string_view /*message*/) {});
        scenario([&](const Call& call) {
          const bool is_done = succeeds([&] {
            const harness::Shortage shortage(first, lasts);
            call();
          });
          shared_->requests = harness::Shortage::requests();
          shared_->refusals += is_done ? 0 : 1;
          if (!is_done) call();
        });
      });
    };
    ASSERT_EQ(trial(INT64_MAX, false), harness::kQuietSuccess);
    const std::int64_t requests = shared_->requests;
    const std::int64_t stride = harness::is_full_run() ? 1 : 1 + (requests / 20);
    // They are reported afterwards, since a child would inherit this test's failure.
    std::vector<std::string> faults;
    for (std::int64_t first = 0; first < requests && faults.size() < 10; first += stride) {
      for (const bool lasts : {false, true}) {
        const harness::Outcome outcome = trial(first, lasts);
        if (outcome == harness::kQuietSuccess) continue;
        faults.push_back(fmt::format("request {}{}: status {} {}", first, lasts ? " and on" : "",
                                     outcome.status, outcome.errors));
      }
    }
    EXPECT_THAT(faults, ::testing::IsEmpty());
    EXPECT_GT(shared_->refusals, 0);
    if (harness::is_full_run())
      std::printf("%ld requests, %ld refused calls\n", requests, shared_->refusals);
  }

  void empty_cache() const { std::filesystem::remove_all(cache_); }

  void TearDown() override { munmap(shared_, sizeof(Shared)); }

 private:
  struct Shared {
    std::int64_t requests;
    std::int64_t refusals;
  };

  Shared* shared_ = static_cast<Shared*>(
      mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
};

TEST_F(Shortages, WhileAStepIsTracedDifferentiatedPlannedAndInterpreted) {
  sweep("off", [](const Attempt& attempt) {
    const auto fourth_powers = [](const Array& w) {
      return sum(scan([](const Array& c) { return std::pair(c * c, Nothing()); }, w, 2).first);
    };
    const auto step =
        jit([&](const Array& w) { return w - grad(fourth_powers)(w); }, {.donate_argnums = {0}});
    const Array w = floats({1, 2, 3});
    Array next;
    attempt([&] { next = step(w); });
    EXPECT_TRUE(near(next, {1 - 4, 2 - 32, 3 - 108}, 0));
  });
}

TEST_F(Shortages, WhileACallOutsideJitMapsItsArraysAndStartsThreads) {
  sweep("off", [](const Attempt& attempt) {
    set("threads", "3");
    const Array x = asarray(std::vector<float>(1 << 18, 3));
    Array y;
    attempt([&] { y = x * x; });
    EXPECT_TRUE(y.to_vector<float>() == std::vector<float>(1 << 18, 9));
  });
}

void subtract_one(const Attempt& attempt) {
  const auto less = jit([](const Array& x) { return x - 1; }, {.donate_argnums = {0}});
  const Array x = floats({5, 7});
  Array y;
  attempt([&] { y = less(x); });
  wait_for_compiles();
  EXPECT_TRUE(near(less(y), {3, 5}, 0));
}

TEST_F(Shortages, WhileAKernelIsCompiledAndStored) {
  sweep("wait", [&](const Attempt& attempt) {
    empty_cache();
    subtract_one(attempt);
    EXPECT_EQ(stats().interpreted_launches, 0);
  });
}

TEST_F(Shortages, WhileAKernelIsCompiledInTheBackground) {
  sweep("background", [&](const Attempt& attempt) {
    empty_cache();
    const auto less = jit([](const Array& x) { return x - 1; });
    const Array x = floats({5, 7});
    attempt([&] {
      less(x);
      wait_for_compiles();
    });
    EXPECT_TRUE(near(less(x), {4, 6}, 0));
  });
}

TEST_F(Shortages, WhileAKernelIsLoadedFromTheCache) {
  run("wait", [] { subtract_one([](const Call& call) { call(); }); });
  sweep("wait", subtract_one);
}

TEST_F(Shortages, WhileABundleIsLoadedAndRun) {
  const std::string path = folder_ / "app.hfb";
  const auto less = [](const NamedArrays& in) { return NamedArrays{{"y", in.at("x") - 1}}; };
  run("wait", [&] {
    Precompiler precompiler;
    precompiler.add_function("less", less, {{"x", floats({0, 0})}});
    precompiler.write(path, {"host"});
  });
  sweep("forbid", [&](const Attempt& attempt) {
    empty_cache();
    const NamedArrays given{{"x", floats({5, 7})}};
    Array y;
    attempt([&] { y = Bundle::load(path).function("less")(given).at("y"); });
    EXPECT_TRUE(near(y, {4, 6}, 0));
  });
}

TEST_F(Shortages, WhileAFileIsReplacedAndRead) {
  const std::string path = folder_ / "x.npy";
  sweep("off", [&](const Attempt& attempt) {
    save_npy(path, floats({1}));
    const std::int64_t descriptors = files_in("/proc/self/fd");
    const Array x = floats({2, 3});
    Array read;
    attempt([&] {
      save_npy(path, x);
      read = load_npy(path);
    });
    EXPECT_TRUE(near(read, {2, 3}, 0));
    EXPECT_EQ(files_in(folder_.path()), 1);
    EXPECT_EQ(files_in("/proc/self/fd"), descriptors);
  });
}

TEST_F(Shortages, WhileACallIsTracedToAFile) {
  sweep("off", [&](const Attempt& attempt) {
    const Array x = floats({5, 7});
    const std::string path = folder_ / "trace.json";
    std::filesystem::remove(path);
    Array y;
    attempt([&] {
      set("trace", path);
      y = x - 1;
      set("trace", "");
    });
    EXPECT_TRUE(near(y, {4, 6}, 0));
  });
}

TEST_F(Shortages, WhileAProgramIsParsedAndRunThroughC) {
  sweep("off", [](const Attempt& attempt) {
    const std::string source =
        "fuse 1\ninput x: float32[2]\noutput y = x - grad(lambda v: sum(v * v * v))(x)\n";
    binding::Floats x{1, 2};
    const std::vector<binding::View> in{{x.data(), {2}, {}, "x"}};
    const std::vector<binding::View> out{{x.data(), {2}}};
    attempt([&] { binding::run(binding::op("jit", {binding::parse(source)}), in, out); });
    EXPECT_EQ(x, (binding::Floats{1 - 3, 2 - 12}));
  });
}

TEST_F(Shortages, WhileACallbackIsDifferentiatedThroughC) {
  sweep("off", [](const Attempt& attempt) {
    const binding::Value x = binding::array({1, 2});
    const binding::Value norm = binding::function(
        [](const binding::Values& in) { return binding::op("sum", {binding::op("square", in)}); });
    binding::Floats slope;
    attempt([&] {
      slope =
          binding::elements(binding::call(binding::op("jit", {binding::op("grad", {norm})}), {x}));
    });
    EXPECT_EQ(slope, (binding::Floats{2, 4}));
  });
}

// A sanitizer stops a program that cannot map what it needs for itself.
#if !HOTFUSE_SANITIZED
/// While it lives, the system refuses each new thread, whose stack would fit nowhere.
class NoThreads {
 public:
  NoThreads() {
    pthread_getattr_default_np(&before_);
    pthread_attr_t huge;
    pthread_attr_init(&huge);
    pthread_attr_setstacksize(&huge, std::size_t{1} << 60);
    pthread_setattr_default_np(&huge);
  }
  NoThreads(const NoThreads&) = delete;
  NoThreads& operator=(const NoThreads&) = delete;
  ~NoThreads() {
    pthread_setattr_default_np(&before_);
    pthread_attr_destroy(&before_);
  }

 private:
  pthread_attr_t before_{};
};

std::int64_t threads_named(const std::string& name) {
  std::int64_t count = 0;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    count += read_file(task.path() / "comm", 99) == name + '\n' ? 1 : 0;
  }
  return count;
}

TEST_F(Shortages, WithNoThreadsTheCallerDoesAllAndTheyComeOnceTheyCan) {
  run("background", [] {
    set("threads", "3");
    const auto total = jit([](const Array& x) { return sum(exp(x)); });
    const Array x = asarray(std::vector<float>(1 << 18, 0));
    {
      const NoThreads refused;
      EXPECT_EQ(total(x).item(), 1 << 18);
      wait_for_compiles();
      EXPECT_EQ(files_in("/proc/self/task"), 1);
    }
    wait_for_compiles();
    EXPECT_GT(stats().compiles, 0);
    for (int i = 0; i < 2000 && threads_named("hotfuse-worker") == 0; ++i) {
      EXPECT_EQ(total(x).item(), 1 << 18);
    }
    EXPECT_GT(threads_named("hotfuse-worker"), 0);
  });
}

TEST_F(Shortages, WithNoThreadsACallThatWaitsForTheCompilerSaysSo) {
  run("wait", [] {
    subtract_one([](const Call& call) {
      {
        const NoThreads refused;
        EXPECT_THAT(harness::error_of(ErrorKind::Compile, call),
                    ContainsRegex("cannot be started"));
        EXPECT_EQ(waitpid(-1, nullptr, WNOHANG), -1) << "a worker is left";
      }
      call();
    });
  });
}

// OpenBLAS maps its buffers by itself, and if it cannot, tries for ever or exits.
TEST_F(Shortages, ALargeProductIsRightUnderAnyCapOnTheAddressSpace) {
  for (rlim_t spare = 8; spare < 1000; spare += harness::is_full_run() ? 8 : 1 + (spare / 2)) {
    const harness::Outcome outcome = outcome_of("off", [&] {
      set("threads", "4");
      const Array x = asarray(std::vector<float>(256 * 256, 1), {256, 256});
      const rlim_t used = std::stoull(read_file("/proc/self/statm", 999).value()) * getpagesize();
      const rlimit space{used + (spare << 20), RLIM_INFINITY};
      const rlimit seconds{10, 10};
      ASSERT_EQ(setrlimit(RLIMIT_AS, &space) + setrlimit(RLIMIT_CPU, &seconds), 0);
      succeeds([&] {
        for (int i = 0; i < 3; ++i) EXPECT_EQ(matmul(x, x)[7][9].item(), 256);
      });
    });
    ASSERT_EQ(outcome, harness::kQuietSuccess) << spare << " MiB to spare";
  }
}
#endif

}  // namespace
}  // namespace hotfuse
