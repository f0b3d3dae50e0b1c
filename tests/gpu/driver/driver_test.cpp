// What the runtime asks of a driver, seen from the stand-ins. Each test runs in a child process, so
// that it meets a driver that is new and can be broken.
#include <gmock/gmock.h>

#include <set>
#include <thread>

#include "frontend/expect.hpp"
#include "host/binding.hpp"
#include "standins/common/control.hpp"
#include "support/harness.hpp"

namespace hotfuse {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::IsSubsetOf;
using ::testing::StartsWith;
using Arrays = std::vector<Array>;

struct Vendor {
  std::string kind;
  std::string library;
  std::string blas;
  std::string allocate;
  std::string launch;
  std::string wait_for_event;
  /// A step's own calls: launches, and setting the thread's device and capture mode.
  std::vector<std::string> steady_calls;
};

const Vendor kCuda{"cuda",
                   "libcuda.so.1",
                   "libcublas.so.13",
                   "cuMemAlloc",
                   "cuLaunchKernel",
                   "cuEventSynchronize",
                   {"cuCtxPushCurrent", "cuCtxPopCurrent", "cuThreadExchangeStreamCaptureMode",
                    "cuLaunchKernel", "cuGraphLaunch", "cuGraphExecKernelNodeSetParams"}};
const Vendor kHip{"hip",
                  "libamdhip64.so.7",
                  "librocblas.so.5",
                  "hipMalloc",
                  "hipModuleLaunchKernel",
                  "hipEventSynchronize",
                  {"hipGetDevice", "hipThreadExchangeStreamCaptureMode", "hipModuleLaunchKernel"}};

void change(const std::function<void(Options&)>& edit) {
  Options next = options();
  edit(next);
  set_options(next);
}

/// Runs `body` with the vendor's first device as the default. No call may break the contract.
void with(const Vendor& vendor, const std::function<void(standin::Control&)>& body,
          const std::function<void(standin::Settings&)>& configure = {}) {
  EXPECT_EQ(harness::in_child([&] {
              standin::Control& driver = standin::control(vendor.library);
              standin::Settings settings = driver.settings();
              if (configure) configure(settings);
              driver.configure(settings);
              change([&](Options& next) { next.device = vendor.kind; });
              body(driver);
              EXPECT_EQ(driver.stats().violations, 0);
            }),
            harness::kQuietSuccess);
}

std::string error_of(const std::function<void()>& body) {
  return harness::error_of(ErrorKind::Device, body);
}

void expect_the_cpu_works() {
  const int one = 1;
  EXPECT_TRUE(near(to_device(borrow(&one, {1}), "cpu") + 1, {2}));
}

class Drivers : public ::testing::TestWithParam<const Vendor*> {
 protected:
  const Vendor& vendor_ = *GetParam();
};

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
    change([](Options& next) { next.gpu_memory = 1 << 20; });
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

/// A host program's own use of the GPU, straight through the driver.
class Host {
 public:
  explicit Host(const Vendor& vendor, int index = 0)
      : is_cuda_(vendor.kind == "cuda"), library_(dlopen(vendor.library.c_str(), RTLD_NOW)) {
    call("cuInit", "hipInit", 0U);
    if (is_cuda_) {
      call("cuDevicePrimaryCtxRetain", "", &context_, index);
      call("cuCtxSetCurrent", "", context_);
    } else {
      call("", "hipSetDevice", index);
    }
    stream.device = vendor.kind + ":" + std::to_string(index);
    call("cuStreamCreate", "hipStreamCreateWithFlags", &stream.handle, 1U);
    call("cuMemAlloc_v2", "hipMalloc", &memory, kBytes);
    call("cuMemHostAlloc", "hipHostMalloc", &pinned_, kBytes, 0U);
  }

  /// Only queues the copy.
  void write(const std::array<float, 4>& values) {
    std::ranges::copy(values, pinned_);
    call("cuMemcpyHtoDAsync_v2", "hipMemcpyHtoDAsync", memory, pinned_, kBytes, stream.handle);
  }
  std::vector<float> read(const void* address) {
    call("cuMemcpyDtoHAsync_v2", "hipMemcpyDtoHAsync", pinned_, address, kBytes, stream.handle);
    call("cuStreamSynchronize", "hipStreamSynchronize", stream.handle);
    return {pinned_, pinned_ + 4};
  }
  bool has_its_context() {
    void* current = nullptr;
    int index = -1;
    if (is_cuda_) call("cuCtxGetCurrent", "", &current);
    call("cuCtxGetDevice", "hipGetDevice", &index);
    return current == context_ && index == stream.device.index();
  }
  /// Runs `body` while the stream is captured, in the global mode. The capture must stay valid, and
  /// the thread's mode as it was.
  void capture(const std::function<void()>& body) {
    call("cuStreamBeginCapture_v2", "hipStreamBeginCapture", stream.handle, 0);
    body();
    int mode = 0;
    call("cuThreadExchangeStreamCaptureMode", "hipThreadExchangeStreamCaptureMode", &mode);
    EXPECT_EQ(mode, 0);
    void* graph = nullptr;
    call("cuStreamEndCapture", "hipStreamEndCapture", stream.handle, &graph);
  }
  /// The new one is ordered with the default stream.
  void use_a_blocking_stream() {
    call("cuStreamCreate", "hipStreamCreateWithFlags", &stream.handle, 0U);
  }
  void expect_no_last_hip_error() { call("", "hipGetLastError"); }

  Stream stream;
  float* memory = nullptr;

 private:
  static constexpr std::size_t kBytes = 4 * sizeof(float);

  template <class... Args>
  void call(const char* cuda, const char* hip, Args... arguments) {
    const auto entry = reinterpret_cast<int (*)(Args...)>(dlsym(library_, is_cuda_ ? cuda : hip));
    EXPECT_EQ(entry(arguments...), 0) << cuda;
  }

  bool is_cuda_;
  void* library_;
  void* context_ = nullptr;
  float* pinned_ = nullptr;
};

TEST_P(Drivers, RunInTheOrderOfTheHostsStreamWithNoWait) {
  with(vendor_, [&](standin::Control& driver) {
    Host host(vendor_);
    const Array x = borrow({host.memory + 3, host.stream.device}, float32, {4}, {-1});
    const auto twice = jit([](const Array& a) { return a * 2; });
    twice(x).block_until_ready();
    host.write({1, 2, 3, 4});
    driver.clear();
    const Array y = on_stream(host.stream, [&] { return twice(x); });
    EXPECT_EQ(driver.stats().waits, 0);
    EXPECT_TRUE(host.has_its_context());
    EXPECT_EQ(host.read(y.data()), (std::vector<float>{8, 6, 4, 2}));

    host.write({5, 6, 7, 8});
    EXPECT_FALSE(near(twice(x), {16, 14, 12, 10})) << "the stand-in shows a missing order";
  });
}

TEST_P(Drivers, KeepTheHostsMemoryUntilItHasBeenRead) {
  with(vendor_, [&](standin::Control& driver) {
    Host host(vendor_);
    host.write({1, 2, 3, 4});
    wait_for_stream(host.stream);
    int releases = 0;
    const auto lend = [&] {
      const std::shared_ptr<const void> owner(nullptr, [&](const void*) {
        ++releases;
        EXPECT_EQ(driver.pending(), 0);
        trim_memory();
      });
      return borrow({.data = host.memory, .device = host.stream.device, .owner = owner}, float32,
                    {4});
    };
    const Array y = lend() + 1;
    EXPECT_EQ(releases, 0);
    EXPECT_TRUE(near(y, {2, 3, 4, 5}));
    EXPECT_EQ(releases, 1);
    lend();
    EXPECT_EQ(releases, 2) << "nothing is queued";
  });
}

TEST_P(Drivers, WriteTheHostsMemoryOnlyIfItIsWritableAndDonated) {
  with(vendor_, [&](standin::Control& /*driver*/) {
    Host host(vendor_);
    host.write({1, 2, 3, 4});
    const auto step = jit([](const Array& a) { return a + 1; }, {.donate_argnums = {0}});
    for (const bool writable : {false, true}) {
      const Array y = on_stream(host.stream, [&] {
        return step(borrow({host.memory, host.stream.device, writable}, float32, {4}));
      });
      EXPECT_TRUE(near(y, {2, 3, 4, 5}));
      EXPECT_EQ(host.read(host.memory)[0], writable ? 2 : 1);
    }
  });
}

TEST_P(Drivers, RunFromCOnTheHostsMemoryAndStream) {
  with(vendor_, [&](standin::Control& driver) {
    Host host(vendor_);
    const hotfuse_device gpu{vendor_.kind == "cuda" ? HOTFUSE_CUDA : HOTFUSE_HIP, 0};
    const binding::View even{host.memory, {2}, {2}, nullptr, gpu};
    const binding::View odd{host.memory + 3, {2}, {-2}, nullptr, gpu};
    float factor = 10;
    const binding::Value multiply = binding::op("jit", {binding::builtin("multiply")});
    const auto run = [&](const binding::View& from, const binding::View& to) {
      binding::run(multiply, {from, {&factor, {}}}, {to}, host.stream.handle);
    };
    host.write({0, 0, 0, 0});
    run(even, odd);
    host.read(host.memory);

    host.write({1, 2, 3, 4});
    driver.clear();
    run(even, odd);
    EXPECT_EQ(driver.stats().waits, 0);
    EXPECT_TRUE(host.has_its_context());
    EXPECT_EQ(host.read(host.memory), (std::vector<float>{1, 30, 3, 10}));
    run({host.memory, {3}, {}, nullptr, gpu}, {host.memory + 1, {3}, {}, nullptr, gpu});
    EXPECT_EQ(host.read(host.memory), (std::vector<float>{1, 10, 300, 30}));

    std::vector<float> mine{1, 2};
    EXPECT_THAT(binding::refusal(HOTFUSE_ERROR_VALUE, [&] { run(even, {mine.data(), {2}}); }),
                HasSubstr("output 0 is on cpu"));
    driver.clear();
    run({mine.data(), {2}}, {mine.data(), {2}});
    EXPECT_EQ(mine, (std::vector<float>{10, 20})) << "whatever the default device";
  });
}

TEST_P(Drivers, GetTheHostsOwnDeviceBackAfterEachCall) {
  with(
      vendor_,
      [&](standin::Control& /*driver*/) {
        Host host(vendor_, 1);
        Array x = floats({1, 2}) * 3;
        EXPECT_TRUE(host.has_its_context());
        EXPECT_TRUE(near(x, {3, 6}));
        change([](Options& next) { next.gpu_memory = 1 << 20; });
        EXPECT_ERROR(zeros(1 << 20), Memory, vendor_.kind + ":0");
        EXPECT_TRUE(host.has_its_context());
        x = Array();
        trim_memory();
        EXPECT_TRUE(host.has_its_context());
      },
      [](standin::Settings& settings) { settings.devices = 2; });
}

TEST_P(Drivers, LaunchAsAnotherThreadsFirstCall) {
  with(vendor_, [](standin::Control& /*driver*/) {
    const auto twice = jit([](const Array& a) { return a * 2; });
    Array x = twice(floats({1, 2}));
    std::thread([&] { x = twice(x); }).join();
    EXPECT_TRUE(near(x, {4, 8}));
  });
}

TEST_P(Drivers, LeaveTheHostsCaptureOfAGraphValid) {
  with(vendor_, [&](standin::Control& /*driver*/) {
    Host host(vendor_);
    const auto work = [] {
      EXPECT_TRUE(near(floats({1, 2}) + 1, {2, 3}));
      trim_memory();
    };
    host.capture(work);
    host.capture([&] { std::thread(work).join(); });
  });
}

TEST_P(Drivers, DoNotJoinAStreamThatIsBeingCaptured) {
  with(vendor_, [&](standin::Control& /*driver*/) {
    Host host(vendor_);
    const Stream by_default{host.stream.device};
    const auto expect_refusal = [](Stream stream) {
      for (const auto join : {wait_for_stream, make_stream_wait}) {
        EXPECT_THAT(harness::error_of(ErrorKind::State, [&] { join(stream); }),
                    HasSubstr("make this call outside the capture"));
      }
    };
    host.capture([&] {
      expect_refusal(host.stream);
      wait_for_stream(by_default);
    });
    host.use_a_blocking_stream();
    host.capture([&] { expect_refusal(by_default); });
    EXPECT_TRUE(near(on_stream(host.stream, [] { return floats({1, 2}) + 1; }), {2, 3}));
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

TEST(Hip, OrdersStreamsIfItWillNotSayWhetherTheyAreCaptured) {
  with(kHip, [](standin::Control& driver) {
    Host host(kHip);
    driver.inject({.call = "hipStreamIsCapturing", .code = 1});
    host.write({1, 2, 3, 4});
    wait_for_stream(host.stream);
    EXPECT_TRUE(near(borrow({host.memory, host.stream.device}, float32, {4}) + 1, {2, 3, 4, 5}));
    host.expect_no_last_hip_error();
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
    change([](Options& next) { next.cache_size = 0; });
    driver.inject({.call = "cuLinkCreate", .code = 801});
    EXPECT_TRUE(near(floats({1, 2}) + 1, {2, 3}));
  });
}

}  // namespace
}  // namespace hotfuse
