// Arrays and calls on a GPU, real or stand-in: the default device, or else the first one found.
#include <thread>

#include "../support/change_options.hpp"
#include "frontend/expect.hpp"

namespace hotfuse {
namespace {

class OnAGpu : public ::testing::Test {
 protected:
  void SetUp() override {
    gpu_ = default_device().is_gpu() ? default_device() : devices().back();
    ASSERT_TRUE(gpu_.is_gpu()) << "this needs a GPU, or the stand-ins on LD_LIBRARY_PATH";
    choose(to_string(gpu_));
  }
  void TearDown() override { set_options(saved_); }

  static void choose(const std::string& device) {
    change_options([&](Options& next) { next.device = device; });
  }

  Device gpu_;

 private:
  Options saved_ = options();
};

TEST_F(OnAGpu, NewArraysGoToTheDefaultDeviceAndNumbersStay) {
  EXPECT_EQ(zeros({3}).device(), gpu_);
  EXPECT_EQ(asarray({1, 2}).device(), gpu_);
  EXPECT_EQ(arange(4).device(), gpu_);
  EXPECT_EQ(ones({4, 4}).T()[1].device(), gpu_);
  const Array number = Array(2) + 0.5;
  EXPECT_EQ(number.device(), Device());
  EXPECT_EQ(number.item(), 2.5);
}

TEST_F(OnAGpu, CallsRunWhereTheirArraysWerePut) {
  const auto twice = jit([](const Array& x) { return x * 2; });
  const Array held = to_device(floats({1, 2}), "cpu");
  EXPECT_EQ(twice(held[Slice(1, 2)] + 1).device(), Device());
  EXPECT_EQ(zeros_like(held).device(), Device());
  EXPECT_EQ(twice(floats({1, 2})).device(), gpu_);

  choose("cpu");
  const Array host = floats({10, 20});
  const Array there = to_device(held, gpu_);
  EXPECT_EQ(twice(host).device(), Device());
  EXPECT_EQ((there + host).device(), gpu_);
  EXPECT_TRUE(near(there + host, {11, 22}));
  const auto state = optim::adam(0.1).init(there);
  EXPECT_EQ(state.moments[0].device(), gpu_);
  EXPECT_EQ(state.step.device(), gpu_);
}

TEST_F(OnAGpu, ViewsKeepTheirElementsBothWays) {
  const std::vector<int> values{0, 1, 2, 3, 4, 5};
  const Array host = flip(borrow(values.data(), {2, 3}).T(), 0);
  const Doubles expected{2, 5, 1, 4, 0, 3};
  EXPECT_TRUE(is(to_device(host, gpu_), int32, {3, 2}, expected));
  const Array view = flip(counting<int>({2, 3}).T(), 0);
  EXPECT_TRUE(is(to_device(view, "cpu"), int32, {3, 2}, expected));
  EXPECT_EQ(to_string(view), to_string(host));
  EXPECT_TRUE(is(jit([](const Array& x) { return x; })(host), int32, {3, 2}, expected));
  EXPECT_EQ(to_device(zeros({0, 3}), "cpu").shape(), (Shape{0, 3}));
}

TEST_F(OnAGpu, CopiesLargerThanTheStagingBuffersArriveWhole) {
  std::vector<int> values(2'500'001);
  std::iota(values.begin(), values.end(), 0);
  const Array first = asarray(values);
  const Array second = asarray(std::vector<int>(values.rbegin(), values.rend()));
  EXPECT_TRUE(first.to_vector<int>() == values);
  EXPECT_TRUE(flip(second).to_vector<int>() == values);
}

TEST_F(OnAGpu, BorrowedMemoryIsReadAtEachCallAndNeverWritten) {
  std::vector<float> values{1, 2};
  const Array host = borrow(values.data(), {2});
  const auto add = jit([&](const Array& x) { return x + host; });
  const Array before = add(host);
  values = {5, 7};
  EXPECT_TRUE(near(add(host), {10, 14}));
  EXPECT_TRUE(near(before, {2, 4}));
  EXPECT_EQ(values, (std::vector<float>{5, 7}));
}

TEST_F(OnAGpu, NumbersArePassedByValueAndCopiesAreCounted) {
  const auto scale = jit([](const Array& x, const Array& rate) { return x * rate; });
  const Array x = floats({1, 2});
  scale(x, 0.5);
  const Counts counts;
  const Array y = scale(scale(x, 3.0), -0.25);
  EXPECT_EQ(counts.launches(), 2);
  EXPECT_EQ(counts.kernels(), 0);
  EXPECT_TRUE(near(y, {-0.75, -1.5}));
  EXPECT_EQ(counts.launches(), 3);

  const auto [sum, next] =
      jit([](const Array& v, const Array& n) { return std::pair{v + n, n + 1}; })(x, 4);
  EXPECT_TRUE(near(sum, {5, 6}));
  EXPECT_TRUE(next.is_weak());
  EXPECT_EQ(next.item(), 5);
}

TEST_F(OnAGpu, ADonatedArrayIsOverwrittenOnlyIfNothingSharesIt) {
  const auto step = jit([](const Array& x) { return x + 1; }, {.donate_argnums = {0}});
  Array x = floats({1, 2});
  const void* address = x.data();
  x = step(std::move(x));
  EXPECT_EQ(x.data(), address);
  const Array view = x[Slice()];
  EXPECT_TRUE(near(step(std::move(x)), {3, 4}));
  EXPECT_TRUE(near(view, {2, 3}));
}

TEST_F(OnAGpu, MoreTensorsThanSlotsMayAllMove) {
  const auto add = jit([](const std::vector<Array>& xs, const Array& n) {
    return tree_map([&](const Array& x) { return x + n; }, xs);
  });
  std::vector<Array> xs;
  for (int i = 0; i < 150; ++i) xs.push_back(full({5}, i, float32));
  for (int round = 1; round <= 4; ++round) xs = add(xs, round);
  for (std::size_t i = 0; i < xs.size(); ++i) {
    ASSERT_TRUE(near(xs[i], Doubles(5, static_cast<double>(i + 10))));
  }
}

/// Each round needs the sum of the round before, and so launches of its own.
Array spread(Array x, const Array& step) {
  for (int round = 0; round < 5; ++round) x = flip(x) + step + (sum(x) * 0);
  return x;
}

TEST_F(OnAGpu, APlanOfManyLaunchesFollowsItsArguments) {
  const auto f = jit(spread);
  std::vector<Array> results;
  for (int i = 0; i < 4; ++i) results.push_back(f(full({20'000}, i, int32), i + 1));
  for (int i = 0; i < 4; ++i) {
    EXPECT_TRUE(near(results[static_cast<std::size_t>(i)], Doubles(20'000, (6 * i) + 5)));
  }
}

TEST_F(OnAGpu, ALoopOfManyLaunchesEndsWhenItsConditionDoes) {
  const auto f = jit([](const Array& start, const Array& goal) {
    const Array x = while_loop([&](const Array& y) { return max(y) < goal; },
                               [](const Array& y) { return spread(y, 1); }, start);
    return x - min(x) + max(x);
  });
  for (const int goal : {0, 11, 3}) {
    EXPECT_TRUE(near(f(zeros({20'000}, int64), goal), Doubles(20'000, 5 * std::ceil(goal / 5.0))));
  }
}

TEST_F(OnAGpu, ThreadsShareAFunctionThatAnotherLoaded) {
  const auto f = jit(spread);
  f(zeros({20'000}, int32), 0);
  std::vector<std::jthread> threads;
  for (int t = 0; t < 4; ++t) {
    threads.emplace_back([&f, t] {
      for (int i = 0; i < 3; ++i) {
        EXPECT_TRUE(near(f(full({20'000}, t, int32), i), Doubles(20'000, t + (5 * i))));
      }
    });
  }
}

TEST_F(OnAGpu, LargeProductsAreRightInEveryLayout) {
  constexpr std::int64_t kRows = 161;
  constexpr std::int64_t kDepth = 170;
  constexpr std::int64_t kColumns = 163;
  const auto filled = [](const Shape& shape, DType dtype) {
    return astype(counting<int>(shape) % 13 - 6, dtype);
  };
  const auto check = [&](const Array& a, const Array& b) {
    const Array found = matmul(a, b);
    const Array wanted = matmul(to_device(a, "cpu"), to_device(b, "cpu"));
    EXPECT_EQ(found.device(), gpu_);
    EXPECT_EQ(wanted.device(), Device());
    EXPECT_TRUE(is(found, a.dtype(), wanted.shape(), wanted.to_vector<double>()));
  };
  check(filled({kRows, kDepth}, float32), filled({kDepth, kColumns}, float32));
  check(filled({kDepth, kRows}, float64).T(), filled({kDepth, kColumns}, float64));
  check(filled({kRows, 2 * kDepth}, float32)[{Slice(), Slice(1, kDepth + 1)}],
        filled({kColumns, kDepth}, float32).T());
  check(filled({2, 3, kRows, kDepth}, float32), filled({3, kDepth, kColumns}, float32));
  check(flip(filled({2, kRows, kDepth}, float32), 0), filled({2, kDepth, kColumns}, float32));
}

TEST_F(OnAGpu, RowsAreRightHoweverManyThreadsShareOne) {
  constexpr int kRows = 9;
  const auto shift = jit([](const Array& x) { return x - sum(x, 1, true) + max(x, 1, true); });
  for (const int width : {16, 17, 512, 513, 1024, 1030, 2048, 2052}) {
    std::vector<float> values;
    Doubles wanted;
    for (int row = 0; row < kRows; ++row) {
      for (int i = 0; i < width; ++i)
        values.push_back(static_cast<float>((i + 7 * row) % width + row));
      const int total = (width * (width - 1) / 2) + (width * row);
      for (const float x : std::span(values).last(width))
        wanted.push_back(x - total + (width - 1 + row));
    }
    const Array x = to_device(borrow(values.data(), {kRows, width}), gpu_);
    EXPECT_TRUE(is(shift(x), float32, {kRows, width}, wanted)) << width;
  }
}

TEST_F(OnAGpu, ASteadyLoopAllocatesNothing) {
  const auto f = jit(spread);
  Array x = zeros({20'000}, int32);
  for (int i = 0; i < 2; ++i) x = f(x, 1);
  const Stats before = stats();
  for (int i = 0; i < 10; ++i) x = f(x, 1);
  EXPECT_EQ(stats().allocations, before.allocations);
  EXPECT_TRUE(near(x, Doubles(20'000, 60)));
}

}  // namespace
}  // namespace hotfuse
