// Past a limit of docs/limits.md comes a clear refusal, in little memory and time. Just inside it,
// the call works. test_limits.py has those of files, the command and Python.
#include <sys/resource.h>

#include "faults/fixture.hpp"

namespace hotfuse {
namespace {

using Longs = std::vector<std::int64_t>;
using ::testing::HasSubstr;

class Limits : public FreshProcess {
 protected:
  void capped(const std::function<void()>& body, rlim_t mebibytes = 256,
              rlim_t seconds = 20) const {
    run("off", [&] {
      set("threads", "1");
#if !HOTFUSE_SANITIZED  // A sanitizer needs much more of both.
      const rlim_t used = std::stoull(read_file("/proc/self/statm", 999).value()) * getpagesize();
      const rlimit space{used + (mebibytes << 20), RLIM_INFINITY};
      const rlimit time{seconds, seconds};
      ASSERT_EQ(setrlimit(RLIMIT_AS, &space) + setrlimit(RLIMIT_CPU, &time), 0);
#endif
      body();
    });
  }
};

/// Ones that take no memory.
Array spread(const Shape& shape) {
  static const float one = 1;
  return borrow(&one, shape, Longs(shape.size(), 0));
}

constexpr std::int64_t power(int exponent) { return std::int64_t{1} << exponent; }

TEST_F(Limits, AnArrayHasThirtyTwoAxes) {
  capped([] {
    Longs shape(32, 1);
    shape.front() = 2;
    shape.back() = 3;
    const Array x = counting(shape);
    const auto total = [](const Array& y) { return sum(y * y); };
    EXPECT_TRUE(is(grad(total)(x), float32, shape, {0, 2, 4, 6, 8, 10}));
    const std::string past = "33 axes are more than the limit of 32";
    EXPECT_THAT(harness::error_of(ErrorKind::Limit, [&] { expand_dims(x); }), HasSubstr(past));
    EXPECT_THAT(harness::error_of(ErrorKind::Limit, [&] { stack({x, x}); }), HasSubstr(past));
  });
}

TEST_F(Limits, NoWayToCountElementsOverflows) {
  capped([] {
    const Array most = spread({power(48)});
    EXPECT_EQ((most[-1] + 1).item(), 2);
    const Array one = floats({1});
    const auto keep = [](const Array& c) { return std::pair(c, c); };
    const std::vector<std::function<void()>> calls{
        [] { zeros({power(48) + 1}); },
        [] { zeros({power(32), power(32)}); },
        [] { zeros({power(62), power(62), 0}); },
        [&] { reshape(one, {power(62), 4, -1}); },
        [&] { concat(std::vector(65537, most)); },
        [&] { stack({most, most}); },
        [&] { tile(one, {power(40), power(40)}); },
        [&] { repeat(one, power(62)); },
        [&] { pad(one, {{power(47), power(47)}}); },
        [&] { expand_dims(most, 1) + most; },
        [&] { matmul(expand_dims(most, 1), expand_dims(most, 0)); },
        [&] { scan(keep, one, power(62)); },
        [] { eye(power(32)); },
    };
    for (const auto& call : calls) {
      EXPECT_THAT(harness::error_of(ErrorKind::Limit, call), HasSubstr("limit of 2^48 elements"));
    }
  });
}

TEST_F(Limits, AnArrayThatMemoryCannotHoldIsRefusedBeforeAnyWork) {
  capped([] {
    const Array square = spread({power(24), power(24)});
    const auto looped = [](const Array& x) {
      return scan([](const Array& c) { return std::pair(sin(c), Nothing()); }, x, power(47)).first;
    };
    const std::vector<std::function<void()>> calls{
        [] { zeros({power(48)}, float64); }, [&] { square + 1; },
        [&] { matmul(square, square); },     [&] { cumsum(square, 1); },
        [&] { grad(looped)(ones({})); },
    };
    for (const auto& call : calls) {
      EXPECT_THAT(harness::error_of(ErrorKind::Memory, call),
                  HasSubstr("out of memory: asked for"));
    }
    EXPECT_TRUE(near(floats({1, 2}) + 1, {2, 3}, 0));
  });
}

TEST_F(Limits, OneOperationGivesTenMillionArrays) {
  capped([] { EXPECT_ERROR(unstack(spread({10'000'001})), Limit, "unstack: the slices of"); });
}

/// Adds 1 to `x` inside this many loops of one round.
Array nested(int depth, const Array& x) {
  if (depth == 0) return x + 1;
  return scan([&](const Array& c) { return std::pair(nested(depth - 1, c), Nothing()); }, x, 1)
      .first;
}

TEST_F(Limits, LoopsNestEightDeep) {
  capped([] {
    EXPECT_TRUE(near(nested(8, floats({1})), {2}, 0));
    EXPECT_ERROR(nested(1'000'000, floats({1})), Limit, "scan: loops and conds are nested past");
  });
}

TEST_F(Limits, TransformsNestAsDeepAsValuesThroughC) {
  capped([] {
    binding::Value function = binding::builtin("negative");
    for (int depth = 1; depth < 64; ++depth) function = binding::op("jit", {function});
    EXPECT_EQ(binding::elements(binding::call(function, {binding::array({3})}))[0], -3);
    EXPECT_THAT(binding::refusal(HOTFUSE_ERROR_LIMIT, [&] { binding::op("grad", {function}); }),
                HasSubstr("limit of 64 levels"));
  });
}

TEST_F(Limits, AllOfTheMostThreadsCanWork) {
  run("off", [] {
    EXPECT_THAT(binding::refusal(HOTFUSE_ERROR_VALUE, [] { set("threads", "1025"); }),
                HasSubstr("1024"));
    set("threads", "1024");
    EXPECT_EQ(sum(exp(spread({power(20)}) - 1)).item(), power(20));
  });
}

TEST_F(Limits, AGraphHasTenMillionNodes) {
  const auto chain = [](std::int64_t nodes) {
    return jit([nodes](Array x) {
      for (std::int64_t i = 1; i < nodes; ++i) x = -x;
      return x;
    })(floats({3}));
  };
  capped(
      [&] {
        // tests/ir checks the count itself, in a fraction of the time.
        if (harness::is_full_run()) {
          EXPECT_ERROR(chain(10'000'001), Limit, "neg");
          EXPECT_TRUE(near(chain(10'000'000), {-3}, 0));
        }
        EXPECT_TRUE(near(chain(100'000), {-3}, 0));
      },
      8192, 100);
}

}  // namespace
}  // namespace hotfuse
