#include "support/process.hpp"

#include <atomic>
#include <mutex>
#include <thread>
#include <vector>

#include "harness.hpp"
#include "hotfuse/log.hpp"
#include "support/counters.hpp"
#include "support/log.hpp"

namespace hotfuse {
namespace {

using namespace harness;

void on_threads(int threads, const std::function<void(int)>& body) {
  std::vector<std::jthread> running;
  running.reserve(threads);
  for (int index = 0; index < threads; ++index) running.emplace_back(body, index);
}

TEST(ForkSafeMutex, AdmitsOneThreadAtATime) {
  ForkSafeMutex mutex;
  volatile int total = 0;
  on_threads(4, [&](int) {
    for (int round = 0; round < 50'000; ++round) {
      const std::lock_guard lock(mutex);
      total = total + 1;
    }
  });
  EXPECT_EQ(total, 200'000);
}

TEST(ForkSafeMutex, AChildFindsItFreeAndItsDataWholeHoweverMutexesNest) {
  struct Guarded {
    ForkSafeMutex older;
    ForkSafeMutex newer;
    std::atomic<int> begun = 0;
    std::atomic<int> ended = 0;
  };
  for (const bool older_first : {true, false}) {
    Guarded data;
    const std::jthread writer([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        {
          const std::lock_guard outer(older_first ? data.older : data.newer);
          ++data.begun;
          usleep(100);
          const ForkSafeMutex made_under_a_lock;
          const std::lock_guard inner(older_first ? data.newer : data.older);
          ++data.ended;
        }
        usleep(20);
      }
    });
    for (int round = 0; round < 20; ++round) {
      ASSERT_EQ(in_child([&] {
                  EXPECT_TRUE(data.older.try_lock() && data.newer.try_lock());
                  EXPECT_EQ(data.begun, data.ended);
                }),
                kQuietSuccess);
    }
  }
}

TEST(ProcessWide, RacingThreadsGetOneObject) {
  struct SlowToMake {
    SlowToMake() { usleep(1000); }
    std::atomic<int> visits = 0;
  };
  on_threads(8, [](int) { ++process_wide<SlowToMake>().visits; });
  EXPECT_EQ(process_wide<SlowToMake>().visits, 8);
}

TEST(ProcessWide, AChildInheritsItButMakesItsOwnPerProcessObject) {
  struct Number {
    int value = 0;
  };
  process_wide<Number>().value = 1;
  per_process<Number>().value = 2;
  EXPECT_EQ(in_child([] {
              EXPECT_EQ(process_wide<Number>().value, 1);
              EXPECT_EQ(per_process<Number>().value, 0);
            }),
            kQuietSuccess);
  EXPECT_EQ(per_process<Number>().value, 2);
}

TEST(Counters, EachFeedsItsOwnField) {
  count(Counter::Traces);
  count(Counter::Compiles, 2);
  count(Counter::CacheHits, 3);
  count(Counter::CacheMisses, 4);
  on_threads(5, [](int) { count(Counter::Launches); });
  count(Counter::InterpretedLaunches, 6);
  count(Counter::Allocations, 7);
  EXPECT_EQ(stats(), (Stats{.traces = 1,
                            .compiles = 2,
                            .cache_hits = 3,
                            .cache_misses = 4,
                            .launches = 5,
                            .interpreted_launches = 6,
                            .allocations = 7}));
}

TEST(Warnings, ATopicWarnsOnce) {
  const Outcome outcome = in_child([] {
    warn_once("a", "first {}");
    warn_once("a", "second");
    warn_once("b", "third");
  });
  EXPECT_EQ(outcome, (Outcome{.errors = "hotfuse: warning: first {}\nhotfuse: warning: third\n"}));
}

TEST(Warnings, GoToTheCallbackWhileThereIsOne) {
  const Outcome outcome = in_child([] {
    std::vector<std::string> heard;
    set_log_callback([&](std::string_view message) {
      heard.emplace_back(message);
      warn_once("b", "from inside");
      throw std::runtime_error("ignored");
    });
    warn_once("a", "first");
    set_log_callback({});
    warn_once("c", "last");
    EXPECT_EQ(heard, (std::vector<std::string>{"first", "from inside"}));
  });
  EXPECT_EQ(outcome, (Outcome{.errors = "hotfuse: warning: last\n"}));
}

TEST(Warnings, AClosedPipeDoesNotEndTheProcess) {
  EXPECT_EQ(in_child([] {
              std::signal(SIGPIPE, SIG_DFL);
              std::array<int, 2> ends{};
              ASSERT_EQ(pipe(ends.data()), 0);
              close(ends[0]);
              dup2(ends[1], STDERR_FILENO);
              warn_once("a", "nobody listens");
            }),
            kQuietSuccess);
}

TEST(Files, AreReadWholeUpToTheLimit) {
  const TemporaryFolder folder;
  for (const std::size_t size : {0, 1, 4096, 4097, 100'000}) {
    std::string content(size, 'x');
    for (std::size_t index = 0; index < size; ++index)
      content[index] = static_cast<char>(index % 251);
    write_text(folder / "file", content);
    EXPECT_EQ(read_file(folder / "file", size), content);
  }
  EXPECT_EQ(read_file(folder / "file", 99'999), std::nullopt);
  EXPECT_EQ(errno, EFBIG);
  EXPECT_EQ(read_file(folder / "missing", 1), std::nullopt);
  EXPECT_EQ(errno, ENOENT);
  EXPECT_EQ(read_file(folder.path(), 1), std::nullopt);
  EXPECT_EQ(errno, EISDIR);
}

}  // namespace
}  // namespace hotfuse
