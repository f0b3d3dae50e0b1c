// What a program that hosts Hotfuse may count on. Each test's host is a child process.
#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/resource.h>

#include <cfenv>
#include <clocale>
#include <latch>
#include <map>
#include <thread>

#include "frontend/expect.hpp"
#include "host/binding.hpp"
#include "hotfuse/log.hpp"
#include "runtime/code/kernel_store.hpp"
#include "runtime/fp_mode.hpp"
#include "runtime/sanitizers.hpp"
#include "support/harness.hpp"

namespace hotfuse {
namespace {

namespace fs = std::filesystem;

void set(const char* option, const std::string& value) {
  binding::check(hotfuse_set_option(option, value.c_str()));
}

class Host : public ::testing::Test {
 protected:
  /// Runs `body` in a process that has no kernel in memory, and this cache.
  void host(const std::function<void()>& body, const std::string& cache = "cache") const {
    EXPECT_EQ(harness::in_child([&] {
                set("cache_dir", folder_ / cache);
                set("threads", "4");
                runtime::release_unused_kernels();
                body();
              }),
              harness::kQuietSuccess);
  }

  const harness::TemporaryFolder folder_;
};

/// Traces, compiles, and runs on several threads and in the BLAS library.
void work(int salt = 1) {
  const auto total = jit([&](const Array& x) { return sum(x * salt + 1); });
  EXPECT_EQ(total(ones(1 << 21)).item(), (salt + 1) << 21);
  EXPECT_EQ(matmul(ones({200, 200}), ones({200, 200}))[7][9].item(), 200);
}

/// All that belongs to the host, as text.
std::string surroundings() {
  std::ostringstream text;
  sigset_t blocked;
  pthread_sigmask(SIG_SETMASK, nullptr, &blocked);
  for (int number = 1; number < NSIG; ++number) {
    struct sigaction action{};
    sigaction(number, nullptr, &action);
    text << reinterpret_cast<void*>(action.sa_handler) << ' ' << action.sa_flags << ' '
         << sigismember(&blocked, number) << '\n';
  }
  for (char** variable = environ; *variable != nullptr; ++variable) text << *variable << '\n';
  text << std::setlocale(LC_ALL, nullptr) << uselocale(nullptr) << std::locale().name()
       << fs::current_path() << reinterpret_cast<void*>(std::get_terminate()) << fegetround()
       << fegetexcept();
  return text.str();
}

TEST_F(Host, KeepsItsSignalsLocaleEnvironmentAndStandardOutput) {
  for (const char* mode : {"wait", "background"}) {
    host(
        [&] {
          set("compile", mode);
          const FileDescriptor output(dup(STDOUT_FILENO));
          const FileDescriptor captured(memfd_create("output", 0));
          const std::string before = surroundings();
          dup2(captured.get(), STDOUT_FILENO);
          work();
          EXPECT_ERROR(Program::parse("fuse 1\noutput y = ("), Value, "<text>:");
          devices();
          wait_for_compiles();
          std::fflush(nullptr);
          dup2(output.get(), STDOUT_FILENO);
          EXPECT_EQ(lseek(captured.get(), 0, SEEK_END), 0);
          EXPECT_EQ(surroundings(), before);
        },
        mode);
  }
}

TEST_F(Host, MayRoundFlushAndTrapAsItLikes) {
  host([] {
    // Each is rounded down, is subnormal, or raises an exception.
    const Doubles expected{0.7F, 0x1p-140, kInf, kInf, kNan, 0x1p-141, 0.7F, 0.3, 1e-320};
    const Array weight = nn::dense(20, 20, 1).weight;
    runtime::FpControl::standard(true).apply();
    fesetround(FE_UPWARD);
    feenableexcept(FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW);
    const runtime::FpControl chosen = runtime::FpControl::current();

    const auto folded = jit([] {
      const Array zero = asarray(0.0);
      return std::vector{1 / zero, 0 / zero, asarray(0x1p-140) / 2};
    })();
    const auto parsed =
        Program::parse("fuse 1\noutput a = float64(0.3)\noutput b = float64(1e-320)")({});
    const Doubles found{asarray(0.7).item(),     asarray(0x1p-140).item(), asarray(1e300).item(),
                        folded[0].item(),        folded[1].item(),         folded[2].item(),
                        (ones({}) * 0.7).item(), parsed.at("a").item(),    parsed.at("b").item()};
    EXPECT_TRUE(all(nn::dense(20, 20, 1).weight == weight).item<bool>());
    EXPECT_EQ(to_string(folded[2]), "3.59e-43 float32()");
    EXPECT_EQ(nn::dense(0, 2, 1).weight.size(), 0);
    EXPECT_ERROR(arange(kInf, kInf, 1), Value, "arange");
    work();
    EXPECT_TRUE(runtime::FpControl::current() == chosen);

    fesetenv(FE_DFL_ENV);
    runtime::FpControl::standard(false).apply();
    EXPECT_TRUE(near(asarray(found), expected, 0));
  });
}

std::map<std::string, std::string> entries_in(const std::string& cache) {
  std::map<std::string, std::string> entries;
  for (const auto& file : fs::recursive_directory_iterator(cache)) {
    if (file.path().extension() != ".hfk") continue;
    entries[file.path().filename()] = read_file(file.path(), 1 << 24).value();
  }
  return entries;
}

// Turkish has a decimal comma, groups digits with points, and does not pair I with i.
TEST_F(Host, GetsTheSameKeysCodeAndTextInAnyLocale) {
  const std::string define = "localedef -i tr_TR -f ISO-8859-9 '" + (folder_ / "tr") + "'";
  ASSERT_EQ(std::system(define.c_str()), 0) << "this needs the package locales";
  const auto compute = [] {
    set("compile", "WAIT");
    set("cache_size", "1.5GiB");
    const auto program = Program::parse("fuse 1\ninput x: float32[2000]\noutput y = x * 1234.5\n");
    const auto scaled = [&](const Array& x) { return program({{"x", x}}).at("y"); };
    std::ostringstream text;
    text << jit(scaled)(ones(2000))[0] << ' ' << type_string(ones(2000));
    EXPECT_EQ(text.str(), "1234.5 float32() float32(2000,)");
    EXPECT_THAT(to_fuse(scaled, ones(2000)), ::testing::HasSubstr("1234.5"));
    jit([](const Array& x) { return sin(x * 1000.25); })(ones(2000));
  };
  host(compute, "plain");
  host(
      [&] {
        setenv("LOCPATH", folder_.path().c_str(), 1);
        setenv("LC_ALL", "tr", 1);
        std::locale::global(std::locale(""));
        ASSERT_STREQ(std::localeconv()->decimal_point, ",");
        compute();
      },
      "turkish");
  EXPECT_EQ(entries_in(folder_ / "plain").size(), 2);
  EXPECT_TRUE(entries_in(folder_ / "turkish") == entries_in(folder_ / "plain"));
}

TEST_F(Host, CompilesEachKernelOnceWhenEightThreadsFirstCallOneFunction) {
  for (const char* mode : {"wait", "background"}) {
    host(
        [&] {
          set("compile", mode);
          const binding::Value norm = binding::jit([](const binding::Values& x) {
            return binding::op("sqrt", {binding::op("sum", {binding::op("square", x)})});
          });
          const std::uint64_t before = stats().compiles;
          std::latch start(8);
          std::vector<std::jthread> threads;
          for (int i = 1; i <= 8; ++i) {
            threads.emplace_back([&, i] {
              binding::Floats x(1 << 18, static_cast<float>(i));
              float result = 0;
              start.arrive_and_wait();
              for (int call = 0; call < 3; ++call) {
                binding::run(norm, {{x.data(), {1 << 18}}}, {{&result, {}}});
                EXPECT_EQ(result, i << 9);
              }
            });
          }
          threads.clear();
          wait_for_compiles();
          EXPECT_GT(stats().compiles, before);
          EXPECT_EQ(stats().compiles - before, entries_in(folder_ / mode).size());
        },
        mode);
  }
}

// A fork takes every lock that the library has, and the rest would wait for work in progress.
void call_back_in() {
  EXPECT_EQ(harness::in_child([] {}), harness::kQuietSuccess);
  set_options(options());
  trim_memory();
  EXPECT_EQ((ones(3) - 3)[0].item(), -2);
  EXPECT_EQ(jit([](const Array& x) { return x - 3; })(ones(3))[0].item(), -2);
  wait_for_compiles();
}

TEST_F(Host, MayCallBackInFromItsLogCallback) {
  harness::write_text(folder_ / "file", "");
  for (const char* mode : {"wait", "background"}) {
    for (const bool is_eager : {true, false}) {
      host(
          [&] {
            set("compile", mode);
            std::latch warned(1);
            set_log_callback([&](std::string_view /*message*/) {
              call_back_in();
              warned.count_down();
            });
            const auto less = [](const Array& x) { return x - 3; };
            // Often enough to be compiled.
            for (int i = 0; i < 10; ++i) {
              EXPECT_EQ((is_eager ? less(ones(3)) : jit(less)(ones(3)))[0].item(), -2);
            }
            warned.wait();
          },
          "file/cache");
    }
  }
}

TEST_F(Host, MayCallBackInAsItsMemoryAndFunctionsAreReleased) {
  host([] {
    int releases = 0;
    const auto owner = [&] {
      return std::shared_ptr<const void>(nullptr, [&](const void*) {
        call_back_in();
        ++releases;
      });
    };
    const float one = 1;
    const auto loan = [&] { return borrow(&one, {1}, {}, owner()); };
    EXPECT_EQ((loan() + 1).item(), 2);
    EXPECT_EQ(jit([](const Array& x) { return x + 1; }, {.donate_argnums = {0}})(loan()).item(), 2);
    EXPECT_EQ(releases, 2);

    // The plan holds the loan, until later plans push it out.
    Array captured = loan();
    const auto add = jit([&](const Array& x) { return x + captured; });
    add(ones(1));
    captured = ones(1);
    int warnings = 0;  // Of the endless retracing.
    set_log_callback([&](std::string_view /*message*/) { ++warnings; });
    for (int length = 2; length < 300; ++length) add(ones(length));
    EXPECT_EQ(releases, 3);
    EXPECT_EQ(warnings, 1);

    set_log_callback([kept = owner()](std::string_view /*message*/) {});
    set_log_callback({});
    binding::jit([kept = owner()](const binding::Values& x) { return x[0]; });
    EXPECT_EQ(releases, 5);
  });
}

/// Threads that trace, plan and launch until the process ends.
void keep_busy() {
  static std::atomic<int> rounds = 0;
  for (int i = 0; i < 2; ++i) {
    std::thread([] {
      for (;; ++rounds) {
        work();
        binding::text(binding::call(binding::parse("fuse 1\noutput y = exp(ones(3))\n"), {}));
      }
    }).detach();
  }
  while (rounds < 2) std::this_thread::yield();
}

TEST_F(Host, MayForkWhileItsThreadsTraceAndLaunch) {
  host([] {
    keep_busy();
    for (int i = 0; i < 8; ++i) {
      EXPECT_EQ(harness::in_child([&] { work(i % 3); }), harness::kQuietSuccess);
    }
  });
}

TEST_F(Host, MayExitWhileItsThreadsWorkAndComputeInItsExitHandlers) {
  for (int i = 0; i < 3; ++i) {
    host([] {
      std::atexit([] {
        work(2);
        EXPECT_THAT(binding::refusal(HOTFUSE_ERROR_VALUE, [] { binding::builtin("no such"); }),
                    ::testing::HasSubstr("no such"));
        if (HasFailure()) _exit(1);
      });
      keep_busy();
      std::exit(0);
    });
  }
}

TEST_F(Host, GetsAnErrorAndNoAbortWhenItIsOutOfDescriptorsOrMemory) {
  host([] {
    set("compile", "wait");
    set_log_callback([](std::string_view /*message*/) {});
    const auto limited = [](auto resource, rlim_t most, const std::function<void()>& body) {
      rlimit before{};
      getrlimit(resource, &before);
      const rlimit lower{most, before.rlim_max};
      setrlimit(resource, &lower);
      body();
      setrlimit(resource, &before);
    };
    limited(RLIMIT_NOFILE, 3, [] { EXPECT_ERROR(work(), Compile, ""); });
    work();
#if !HOTFUSE_SANITIZED
    limited(RLIMIT_AS, rlim_t{8} << 30, [] {
      EXPECT_THAT(
          binding::refusal(HOTFUSE_ERROR_MEMORY,
                           [] { binding::op("ones", {binding::integer(std::int64_t{1} << 32)}); }),
          ::testing::HasSubstr("asked for 16.0 GiB"));
      work();
    });
#endif
  });
}

}  // namespace
}  // namespace hotfuse
