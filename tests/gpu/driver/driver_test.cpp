// What the runtime asks of a driver, seen from the stand-ins.
#include <gmock/gmock.h>

#include <set>

#include "frontend/expect.hpp"
#include "gpu/driver/vendors.hpp"

namespace hotfuse {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::IsSubsetOf;
using ::testing::StartsWith;
using Arrays = std::vector<Array>;

std::string error_of(const std::function<void()>& body) {
  return harness::error_of(ErrorKind::Device, body);
}

void expect_the_cpu_works() {
  const int one = 1;
  EXPECT_TRUE(near(to_device(borrow(&one, {1}), "cpu") + 1, {2}));
}

INSTANTIATE_TEST_SUITE_P(, Drivers, ::testing::Values(&kCuda, &kHip),
                         [](const auto& vendor) { return vendor.param->kind; });

TEST_P(Drivers, SeeOnlyLaunchesAfterTheFirstSteps) {
  with(vendor_, [&](standin::Control& driver) {
    using Layers = std::vector<nn::Dense>;
    const auto error = [](const Layers& net, const Array& x) {
      return nn::mean_squared_error(net[1](nn::relu(net[0](x))), x[{Slice(), Slice(0, 1)}]);
    };
    const auto step = jit(
        [&](const optim::State<Layers>& state, const Array& x, const Array& rate) {
          const auto [loss, grads] = value_and_grad(error)(state.params, x);
          return std::pair{optim::adam(rate).update(state, grads), loss};
        },
        {.donate_argnums = {0}});
    const Array data = nn::dense(1000, 2, 1).weight * 30;
    auto state = optim::adam(0).init(nn::dense_layers({2, 10, 1}, 2));
    Array loss;
    const auto train = [&](int first, int end) {
      for (int i = first; i < end; ++i) {
        loss = Array();
        std::tie(state, loss) =
            step(std::exchange(state, {}), data[Slice(50 * i, 50 * (i + 1))], 0.1 / (i + 1));
      }
    };
    train(0, 1);
    const double first_loss = loss.item();
    driver.clear();
    const Counts counts;
    train(1, 20);
    const std::vector<std::string> log = driver.log();
    EXPECT_THAT(std::set(log.begin(), log.end()), IsSubsetOf(vendor_.steady_calls));
    EXPECT_EQ(driver.stats().kernels, 0) << "the host waited";
    loss.block_until_ready();
    EXPECT_EQ(driver.stats().kernels, counts.launches());
    EXPECT_LT(loss.item(), first_loss / 2);
  });
}

TEST_P(Drivers, SeeNoCopyInAnUpdateOfMoreTensorsThanSlots) {
  with(vendor_, [&](standin::Control& driver) {
    const Arrays grads(100, ones({7}));
    const auto step =
        jit([](const optim::State<Arrays>& state, const Arrays& g,
               const Array& rate) { return optim::sgd(rate, {.momentum = 0.0}).update(state, g); },
            {.donate_argnums = {0}});
    auto state = optim::sgd(0, {.momentum = 0.0})
                     .init(tree_map([](const Array& g) { return zeros_like(g); }, grads));
    state = step(std::move(state), grads, 1.0);
    driver.clear();
    for (const double rate : {2.0, 4.0}) state = step(std::move(state), grads, rate);
    EXPECT_THAT(driver.log(), ::testing::Each(::testing::AnyOfArray(vendor_.steady_calls)));
    for (const Array& param : state.params) EXPECT_TRUE(near(param, Doubles(7, -7)));
  });
}

TEST_P(Drivers, MoveEachByteOnceAndCoalesced) {
  with(vendor_, [](standin::Control& driver) {
    constexpr std::int64_t kRows = 24;
    constexpr std::int64_t kColumns = 1024;
    constexpr std::uint64_t kBytes = kRows * kColumns * sizeof(float);
    const auto matrix = [] { return counting({kRows, kColumns}); };
    const Array row = ones({kColumns});
    // The stand-ins count the records too, and a vector along the rows once for each row.
    const auto expect_traffic = [&](const char* name, std::uint64_t reads, std::uint64_t writes,
                                    const auto& function, const auto&... arguments) {
      SCOPED_TRACE(name);
      const auto call = jit(function);
      tree_leaves(call(arguments...))[0].block_until_ready();
      driver.clear();
      tree_leaves(call(arguments...))[0].block_until_ready();
      const standin::Stats moved = driver.stats();
      EXPECT_EQ(moved.kernels, 1);
      EXPECT_EQ(moved.uncoalesced, 0);
      EXPECT_GE(moved.bytes_read, reads * kBytes);
      EXPECT_LT(moved.bytes_read, (reads + 1) * kBytes);
      EXPECT_EQ(moved.bytes_written / kBytes, writes);
    };
    const auto adam = optim::adam(0.1);
    expect_traffic(
        "adam", 4, 3, [&](const auto& state, const Array& g) { return adam.update(state, g); },
        adam.init(matrix()), matrix());
    expect_traffic(
        "chain", 2 + 2, 1,
        [](const Array& x, const Array& scale, const Array& bias, const Array& residual) {
          return nn::gelu((x * scale) + bias) + residual;
        },
        matrix(), row, ones({kColumns}), matrix());
    expect_traffic("softmax", 1, 1, [](const Array& x) { return nn::softmax(x); }, matrix());
    expect_traffic("layer norm", 1, 1, [](const Array& x) { return nn::layer_norm(x); }, matrix());
  });
}

TEST_P(Drivers, KeepMemoryLevelAndGetItBackFromATrim) {
  with(vendor_, [](standin::Control& driver) {
    const auto work = [] {
      for (const int size : {10, 3000, 7000}) {
        const auto f = jit([](const Array& x) { return x - mean(x); });
        EXPECT_TRUE(near(f(ones({size})), Doubles(static_cast<std::size_t>(size), 0)));
      }
    };
    work();
    const std::uint64_t level = driver.allocated_bytes(0);
    const std::uint64_t pinned = driver.pinned_bytes();
    for (int i = 0; i < 5; ++i) work();
    EXPECT_EQ(driver.allocated_bytes(0), level);
    EXPECT_EQ(driver.pinned_bytes(), pinned);
    EXPECT_EQ(driver.stats().pageable_copies, 0);
    trim_memory();
    EXPECT_EQ(driver.allocated_bytes(0), 0);
  });
}

TEST_P(Drivers, AreAskedAgainOnceIdleMemoryIsFreed) {
  with(
      vendor_,
      [&](standin::Control& driver) {
        zeros({3 << 20}, uint8);
        const Array kept = ones({2 << 20}, uint8);
        EXPECT_EQ(driver.calls(vendor_.allocate), 3);
        EXPECT_EQ(harness::error_of(ErrorKind::Memory, [] { zeros({3 << 20}, uint8); }),
                  vendor_.kind +
                      ":0: out of memory: asked for 3.0 MiB (3145728 bytes), with 2.0 MiB in other "
                      "arrays and 2.0 MiB of the device's 4.0 MiB free; drop arrays, donate them, "
                      "or use a smaller batch");
        EXPECT_TRUE(near(kept[Slice(-2, {})] + 1, {2, 2}));
      },
      [](standin::Settings& settings) { settings.memory = 4 << 20; });
}

TEST_P(Drivers, AreNeverAskedForMoreThanTheCap) {
  with(vendor_, [](standin::Control& driver) {
    change_options([](Options& next) { next.gpu_memory = 1 << 20; });
    for (const int kib : {400, 500, 600, 300}) {
      zeros({kib << 10}, uint8);
      EXPECT_LE(driver.allocated_bytes(0), 1 << 20);
    }
    const Array x = ones({600 << 10}, uint8);
    const auto both = jit([](const Array& a) { return std::pair{a + 1, a + 2}; }, {{0}});
    EXPECT_THAT(harness::error_of(ErrorKind::Memory, [&] { both(x); }),
                HasSubstr("under a HOTFUSE_GPU_MEMORY of 1.0 MiB"));
    EXPECT_EQ(x[0].item(), 1) << "a refused call leaves its arguments";
  });
}

TEST_P(Drivers, KeepSeveralDevicesApart) {
  with(
      vendor_,
      [&](standin::Control& driver) {
        const Device second(vendor_.kind + ":1");
        const auto add = jit([](const Array& a, const Array& b) { return a + b; });
        const Array x = floats({1, 2});
        const Array y = to_device(x, second);
        EXPECT_EQ(add(y, y).device(), second);
        EXPECT_TRUE(near(add(y, y), {2, 4}));
        EXPECT_TRUE(near(add(x, x), {2, 4}));
        EXPECT_GT(driver.allocated_bytes(1), 0);
        const std::string mixed = ": float32(2,) is on " + vendor_.kind +
                                  ":1, but another operand is on " + vendor_.kind +
                                  ":0; move one with to_device";
        EXPECT_ERROR(x * y, Value, "multiply" + mixed);
        EXPECT_ERROR(add(x, y), Value, "jit" + mixed);
        EXPECT_ERROR(jit([&](const Array& a) { return a + y; })(x), Value, "jit" + mixed);
        EXPECT_EQ(error_of([&] { to_device(x, vendor_.kind + ":2"); }),
                  vendor_.kind + ":2: there is no such device; the last is " + to_string(second));
      },
      [](standin::Settings& settings) { settings.devices = 2; });
}

TEST_P(Drivers, AreLeftAloneAfterAStickyError) {
  with(vendor_, [&](standin::Control& driver) {
    const Array x = floats({1, 2});
    driver.inject({.call = vendor_.launch, .code = 700, .times = 1});
    const std::string first = error_of([&] { static_cast<void>(x + 1); });
    EXPECT_THAT(first, AllOf(StartsWith(vendor_.kind + ":0: the device is lost"),
                             HasSubstr(vendor_.launch), HasSubstr("restart the process")));
    driver.clear();
    EXPECT_EQ(error_of([&] { static_cast<void>(x.to_vector<float>()); }), first);
    EXPECT_EQ(error_of([] { zeros({100}); }), first);
    trim_memory();
    EXPECT_THAT(driver.log(), ::testing::IsEmpty());
    expect_the_cpu_works();
  });
}

TEST_P(Drivers, MayRefuseALaunchAndTakeTheNext) {
  with(vendor_, [&](standin::Control& driver) {
    const Array x = floats({1, 2});
    driver.inject({.call = vendor_.launch, .code = 701, .times = 1});
    EXPECT_THAT(error_of([&] { static_cast<void>(x + 1); }),
                StartsWith(vendor_.kind + ":0: " + vendor_.launch + " failed with error 701"));
    EXPECT_TRUE(near(x + 1, {2, 3}));
  });
}

TEST_P(Drivers, CannotLeaveADonatedArrayHalfUpdated) {
  with(vendor_, [&](standin::Control& driver) {
    const auto step = jit([](const Array& x) { return x - max(x); }, {.donate_argnums = {0}});
    const Array x = counting({20'000});
    driver.inject({.call = vendor_.launch, .code = 701, .skip = 1, .times = 1});
    EXPECT_THAT(error_of([&] { step(x); }), HasSubstr("arrays donated to this call are lost"));
    EXPECT_THAT(harness::error_of(ErrorKind::State, [&] { static_cast<void>(x + 1); }),
                HasSubstr("was donated"));
  });
}

TEST_P(Drivers, AreNotCalledFromAForkedChild) {
  with(vendor_, [&](standin::Control& driver) {
    Array x = floats({1, 2}) + 1;
    const auto child = [&] {
      driver.clear();
      EXPECT_THAT(error_of([&] { static_cast<void>(x + 1); }), HasSubstr("was forked"));
      EXPECT_THAT(error_of([&] { static_cast<void>(to_string(x)); }), HasSubstr("was forked"));
      x = Array();
      trim_memory();
      expect_the_cpu_works();
      EXPECT_THAT(driver.log(), ::testing::IsEmpty());
    };
    EXPECT_EQ(harness::in_child(child), harness::kQuietSuccess);
    EXPECT_TRUE(near(x, {2, 3}));
  });
}

TEST_P(Drivers, MultiplyLargeMatricesInTheirLibrary) {
  with(vendor_, [&](standin::Control& driver) {
    ASSERT_NE(dlopen((STANDIN_DIR "/" + vendor_.blas).c_str(), RTLD_NOW), nullptr);
    EXPECT_TRUE(near(matmul(ones({3, 200, 150}), ones({150, 200}))[2][199], Doubles(200, 150)));
    EXPECT_EQ(driver.stats().gemms, 1);
  });
}

// An injected success makes the call do nothing, which removes that wait from the runtime.
TEST_P(Drivers, ShowARemovedWaitAsWrongValues) {
  with(vendor_, [&](standin::Control& driver) {
    const Array x = floats({1, 2});
    EXPECT_TRUE(near(x + 1, {2, 3}));
    driver.inject({.call = vendor_.wait_for_event, .code = 0});
    EXPECT_FALSE(near(x + 2, {3, 4}));

    const Array large = counting<int>({2'000'000});
    driver.heal();
    EXPECT_NE(large[1].item(), 1) << "a staging buffer was filled again too soon";
  });
}

// As the destructor of a static object that is older than the driver.
TEST_P(Drivers, AreNotCalledOnceTheyHaveShutDown) {
  with(vendor_, [](standin::Control& driver) {
    static Array x;
    static standin::Control& watched = driver;
    std::atexit([] {
      watched.clear();
      EXPECT_THAT(error_of([] { static_cast<void>(x.to_vector<float>()); }),
                  HasSubstr("the process is exiting"));
      x = Array();
      trim_memory();
      EXPECT_THAT(watched.log(), ::testing::IsEmpty());
      std::fflush(nullptr);
      _exit(HasFailure() ? 1 : 0);
    });
    x = floats({1, 2});
    std::exit(2);
  });
}

TEST(Cuda, ReplaysManyLaunchesAsAGraphAndUpdatesOnlyWhatMoved) {
  with(kCuda, [](standin::Control& driver) {
    const auto f = jit(
        [](Array x, const Array& n) {
          for (int round = 0; round < 4; ++round) x = x - max(x);
          return x + n;
        },
        {.donate_argnums = {0}});
    Array x = f(counting<int>({20'000}), 1);
    x.block_until_ready();
    driver.clear();
    x = f(std::move(x), 1);
    EXPECT_EQ(driver.calls("cuGraphExecKernelNodeSetParams"), 0);
    x = f(std::move(x), 7);
    EXPECT_EQ(driver.calls("cuGraphExecKernelNodeSetParams"), 1);
    EXPECT_EQ(driver.calls("cuGraphLaunch"), 2);
    EXPECT_EQ(driver.calls("cuLaunchKernel"), 0);
    EXPECT_TRUE(near(x[Slice(-2, {})], {6, 7}));
  });
}

TEST(Cuda, LoadsAKernelAgainAfterRunningOutOfMemory) {
  with(kCuda, [](standin::Control& driver) {
    driver.inject({.call = "cuModuleLoadData", .code = 2, .times = 1});
    EXPECT_TRUE(near(floats({1, 2}) + 1, {2, 3}));
  });
}

TEST(Cuda, TakesThePtxIfTheDriverCannotLink) {
  with(kCuda, [](standin::Control& driver) {
    change_options([](Options& next) { next.cache_size = 0; });
    driver.inject({.call = "cuLinkCreate", .code = 801});
    EXPECT_TRUE(near(floats({1, 2}) + 1, {2, 3}));
  });
}

}  // namespace
}  // namespace hotfuse
