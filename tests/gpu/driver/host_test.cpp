// Hotfuse beside a host that uses the same GPU: the host's streams, memory, device and captures.
#include <gmock/gmock.h>

#include <thread>

#include "frontend/expect.hpp"
#include "gpu/driver/vendors.hpp"
#include "host/binding.hpp"

namespace hotfuse {
namespace {

using ::testing::HasSubstr;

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
        change_options([](Options& next) { next.gpu_memory = 1 << 20; });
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

}  // namespace
}  // namespace hotfuse
