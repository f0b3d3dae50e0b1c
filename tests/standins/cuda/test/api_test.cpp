// The rules of the driver API and of cuBLAS, as NVIDIA's headers state them.

#include <thread>

#include "fixture.hpp"

extern "C" {
int cublasCreate_v2(void** handle);
int cublasSetStream_v2(void* handle, CUstream stream);
int cublasSgemmStridedBatched(void* handle, int op_a, int op_b, int m, int n, int k,
                              const float* alpha, CUdeviceptr a, int lda, long long stride_a,
                              CUdeviceptr b, int ldb, long long stride_b, const float* beta,
                              CUdeviceptr c, int ldc, long long stride_c, int count);
}

namespace hotfuse {
namespace {

using testing::ElementsAre;

class Api : public Cuda {
 protected:
  static CUstream new_stream(unsigned flags = CU_STREAM_NON_BLOCKING) {
    CUstream stream = nullptr;
    EXPECT_EQ(cuStreamCreate(&stream, flags), 0);
    return stream;
  }
  static CUevent new_event() {
    CUevent event = nullptr;
    EXPECT_EQ(cuEventCreate(&event, 0), 0);
    return event;
  }

  /// Appends a decimal digit to the number in `cell`, which so shows the order of the launches.
  int append(int digit, CUstream stream) {
    return launch(appender, {1, 1, 0, stream}, cell, digit);
  }
  int number(CUstream stream = nullptr) { return download(cell, 1, stream)[0]; }

  CUDA_KERNEL_NODE_PARAMS node_of(int digit) {
    digit_ = digit;
    return {appender, 1, 1, 1, 1, 1, 1, 0, parameters_};
  }

  const std::string ptx =
      kernel_ptx("ld.global.u32 r0, [p]; mad.lo.s32 r0, r0, 10, n; st.global.u32 [p], r0;");
  CUfunction appender = load(ptx);
  CUdeviceptr cell = upload(std::vector{0});
  CUstream first = new_stream(), second = new_stream();
  CUevent event = new_event();
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;

 private:
  int digit_ = 0;
  void* parameters_[2] = {&cell, &digit_};
};

TEST_F(Api, EachThreadNeedsItsOwnCurrentContext) {
  std::thread([&] {
    CUdeviceptr block = 0;
    EXPECT_EQ(cuMemAlloc(&block, 4), CUDA_ERROR_INVALID_CONTEXT);
    EXPECT_EQ(append(1, first), CUDA_ERROR_INVALID_CONTEXT);
    EXPECT_EQ(cuCtxPushCurrent(context), 0);
    EXPECT_EQ(append(2, first), 0);
    EXPECT_EQ(cuCtxPopCurrent(nullptr), 0);
    EXPECT_EQ(cuCtxPopCurrent(nullptr), CUDA_ERROR_INVALID_CONTEXT);
  }).join();
  EXPECT_EQ(number(first), 2);
}

TEST_F(Api, DevicesAreApartAndTheLastReleaseResetsOne) {
  CUcontext other = nullptr;
  ASSERT_EQ(cuDevicePrimaryCtxRetain(&other, 1), 0);
  ASSERT_EQ(cuCtxPushCurrent(other), 0);
  EXPECT_EQ(append(1, nullptr), CUDA_ERROR_INVALID_HANDLE);
  appender = load(ptx);
  EXPECT_EQ(append(1, first), CUDA_ERROR_INVALID_HANDLE);
  allocate(100);
  EXPECT_EQ(control.allocated_bytes(1), 100);
  EXPECT_EQ(append(1, nullptr), 0);
  EXPECT_EQ(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_EQ(cuDevicePrimaryCtxRelease(1), 0);
  EXPECT_EQ(control.allocated_bytes(1), 0);
  EXPECT_EQ(cuCtxSynchronize(), CUDA_ERROR_INVALID_CONTEXT);
  EXPECT_EQ(cuCtxPopCurrent(nullptr), 0);
  EXPECT_EQ(cuCtxSynchronize(), 0);
}

TEST_F(Api, SymbolsFollowTheVersionThatIsAskedFor) {
  const auto find = [&](const char* name, int version) {
    void* address = nullptr;
    status = cuGetProcAddress(name, &address, version, 0, nullptr);
    return address;
  };
  EXPECT_EQ(find("cuMemAlloc", 11040), reinterpret_cast<void*>(&cuMemAlloc));
  EXPECT_EQ(find("cuGraphAddKernelNode", 12000), reinterpret_cast<void*>(&cuGraphAddKernelNode));
  EXPECT_EQ(find("cuGraphAddKernelNode", 11040), dlsym(RTLD_DEFAULT, "cuGraphAddKernelNode"));
  EXPECT_EQ(find("cuNothing", 12000), nullptr);
  EXPECT_EQ(status, 0);
  find("cuInit", 13010);
  EXPECT_EQ(status, CUDA_ERROR_INVALID_VALUE);
}

TEST_F(Api, FreshMemoryIsPoisonedAndCopiesAreChecked) {
  const CUdeviceptr block = allocate(16);
  EXPECT_THAT(download(block, 4), Each(-1));
  download(block + 4, 4);
  EXPECT_EQ(status, CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemFree(block + 4), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemFree(block), 0);
  download(block, 1);
  EXPECT_EQ(status, CUDA_ERROR_INVALID_VALUE);
  CUdeviceptr huge = 0;
  EXPECT_EQ(cuMemAlloc(&huge, control.settings().memory), CUDA_ERROR_OUT_OF_MEMORY);
}

TEST_F(Api, WorkWaitsForTheHostAndReadsPinnedMemoryLate) {
  void* pinned = nullptr;
  ASSERT_EQ(cuMemHostAlloc(&pinned, 4, 0), 0);
  *static_cast<int*>(pinned) = 1;
  EXPECT_EQ(cuMemcpyHtoDAsync(cell, pinned, 4, first), 0);
  EXPECT_EQ(cuStreamQuery(first), CUDA_ERROR_NOT_READY);
  *static_cast<int*>(pinned) = 2;
  EXPECT_EQ(number(first), 2);
}

TEST_F(Api, CatchesARemovedStreamWait) {
  const auto run = [&](bool waits) {
    cell = upload(std::vector{0});
    append(1, first);
    cuEventRecord(event, first);
    if (waits) cuStreamWaitEvent(second, event, 0);
    append(2, second);
    cuEventSynchronize(event);
    return number(second);
  };
  EXPECT_EQ(run(true), 12);
  EXPECT_EQ(run(false), 21);
}

TEST_F(Api, TheLegacyStreamOrdersOnlyBlockingStreams) {
  append(1, first);
  append(2, new_stream(CU_STREAM_DEFAULT));
  append(3, nullptr);
  EXPECT_EQ(number(), 23);
}

TEST_F(Api, LaunchesKeepToTheLimits) {
  for (const Geometry shape : {Geometry{0}, Geometry{1U << 31}, Geometry{1, 0}, Geometry{1, 1025},
                               Geometry{1, 1, 49153}}) {
    EXPECT_EQ(launch(appender, shape, cell, 1), CUDA_ERROR_INVALID_VALUE);
  }
  const auto opt_in = [&](int bytes) {
    return cuFuncSetAttribute(appender, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, bytes);
  };
  EXPECT_EQ(opt_in(228 << 10), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(opt_in(227 << 10), 0);
  EXPECT_EQ(launch(appender, {1, 1, 227 << 10}, cell, 1), 0);
  EXPECT_EQ(launch(appender, {1, 1}, cell, 2), 0);
  EXPECT_EQ(number(), 12);

  const std::string head = ".version 7.8 .target sm_90 .address_size 64 .entry k";
  EXPECT_EQ(launch(load(head + "() .maxntid 32 { ret; }"), {1, 33}, 0), CUDA_ERROR_INVALID_VALUE);
  EXPECT_NE(load(head + "(.param .b8 all[4096]) { ret; }"), nullptr);
  EXPECT_EQ(load(head + "(.param .b8 all[4097]) { ret; }"), nullptr);
}

TEST_F(Api, PtxMustSuitTheChipAndTheDriver) {
  const auto result = [&](const char* chip, int driver, const char* version, const char* target) {
    become(chip, driver);
    load(kernel_ptx("", version, target));
    return status;
  };
  EXPECT_EQ(result("sm_120", 13000, "6.0", "sm_61"), 0);
  EXPECT_EQ(result("sm_86", 13000, "7.8", "sm_90"), CUDA_ERROR_INVALID_PTX);
  EXPECT_EQ(result("sm_100", 13000, "8.0", "sm_90a"), CUDA_ERROR_INVALID_PTX);
  EXPECT_EQ(result("sm_90", 13000, "7.7", "sm_90"), CUDA_ERROR_INVALID_PTX);
  EXPECT_EQ(result("sm_90", 12090, "8.8", "sm_90"), 0);
  EXPECT_EQ(result("sm_90", 12090, "9.0", "sm_90"), CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
  EXPECT_EQ(result("sm_37", 11040, "7.5", "sm_37"), CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
}

TEST_F(Api, TakesOnlyItsOwnCubinForTheSameChip) {
  control.clear();
  CUlinkState link = nullptr;
  ASSERT_EQ(cuLinkCreate(0, nullptr, nullptr, &link), 0);
  std::string text = ptx;
  const auto add = [&](size_t size) {
    return cuLinkAddData(link, CU_JIT_INPUT_PTX, text.data(), size, "k", 0, nullptr, nullptr);
  };
  EXPECT_EQ(add(text.size()), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(add(text.size() + 1), 0);
  void* bytes = nullptr;
  size_t size = 0;
  ASSERT_EQ(cuLinkComplete(link, &bytes, &size), 0);
  const std::string cubin(static_cast<char*>(bytes), size);
  EXPECT_EQ(cuLinkDestroy(link), 0);
  appender = load(cubin);
  append(7, first);
  EXPECT_EQ(number(first), 7);
  EXPECT_EQ(control.stats().compilations, 1);

  load("\177ELF\2\1\1");
  EXPECT_EQ(status, CUDA_ERROR_NO_BINARY_FOR_GPU);
  become("sm_100");
  load(cubin);
  EXPECT_EQ(status, CUDA_ERROR_NO_BINARY_FOR_GPU);
}

TEST_F(Api, InjectedErrorsComeWhenAskedAndStickyOnesStay) {
  control.inject({"cuLaunchKernel", CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, 1, 1});
  EXPECT_EQ(append(1, first), 0);
  EXPECT_EQ(append(2, first), CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES);
  EXPECT_EQ(append(3, first), 0);
  EXPECT_EQ(number(first), 13);
  control.inject({"cuStreamSynchronize", CUDA_ERROR_LAUNCH_FAILED, 0, 1});
  EXPECT_EQ(cuStreamSynchronize(first), CUDA_ERROR_LAUNCH_FAILED);
  EXPECT_EQ(append(4, first), CUDA_ERROR_LAUNCH_FAILED);
}

TEST_F(Api, AGraphKeepsOnlyItsEdgesAndUpdatesAffectLaterLaunches) {
  ASSERT_EQ(cuGraphCreate(&graph, 0), 0);
  CUgraphNode nodes[3] = {};
  for (int i = 0; i < 3; ++i) {
    const CUDA_KERNEL_NODE_PARAMS node = node_of(i + 1);
    ASSERT_EQ(cuGraphAddKernelNode(&nodes[i], graph, nodes, i == 0 ? 0 : 1, &node), 0);
  }
  ASSERT_EQ(cuGraphInstantiate(&executable, graph, 0), 0);
  EXPECT_EQ(cuGraphLaunch(executable, first), 0);
  const CUDA_KERNEL_NODE_PARAMS node = node_of(9);
  EXPECT_EQ(cuGraphExecKernelNodeSetParams(executable, nodes[0], &node), 0);
  EXPECT_EQ(cuGraphLaunch(executable, second), 0);
  EXPECT_EQ(number(second), 132932);

  EXPECT_EQ(cuGraphDestroy(graph), 0);
  EXPECT_EQ(cuGraphExecKernelNodeSetParams(executable, nodes[0], &node), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuModuleUnload(module), 0);
  EXPECT_EQ(cuGraphLaunch(executable, first), 0);
  EXPECT_EQ(cuStreamSynchronize(first), CUDA_ERROR_LAUNCH_FAILED);
}

TEST_F(Api, ACaptureForksAndMustJoin) {
  for (const bool joins : {false, true}) {
    ASSERT_EQ(cuStreamBeginCapture(first, CU_STREAM_CAPTURE_MODE_GLOBAL), 0);
    append(1, first);
    cuEventRecord(event, first);
    cuStreamWaitEvent(second, event, 0);
    append(2, second);
    cuEventRecord(event, second);
    if (joins) cuStreamWaitEvent(first, event, 0);
    append(3, first);
    EXPECT_EQ(cuStreamEndCapture(first, &graph),
              joins ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
  }
  EXPECT_EQ(control.pending(), 0);
  ASSERT_EQ(cuGraphInstantiate(&executable, graph, 0), 0);
  EXPECT_EQ(cuGraphLaunch(executable, second), 0);
  EXPECT_EQ(number(second), 123);
}

TEST_F(Api, IllegalCallsInvalidateACapture) {
  EXPECT_EQ(cuStreamBeginCapture(nullptr, CU_STREAM_CAPTURE_MODE_GLOBAL),
            CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  CUstream stream = new_stream(CU_STREAM_DEFAULT);
  const auto during = [&](CUstreamCaptureMode mode, const std::function<int()>& call) {
    EXPECT_EQ(cuStreamBeginCapture(stream, mode), 0);
    const int code = call();
    EXPECT_EQ(cuStreamEndCapture(stream, &graph),
              code == 0 ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    return code;
  };
  const auto allocate_here = [] {
    CUdeviceptr block = 0;
    return cuMemAlloc(&block, 4);
  };
  const auto allocate_elsewhere = [&] {
    std::thread([&] {
      cuCtxSetCurrent(context);
      status = allocate_here();
    }).join();
    return status;
  };
  constexpr int kIllegal = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  constexpr auto kRelaxed = CU_STREAM_CAPTURE_MODE_RELAXED;
  EXPECT_EQ(during(CU_STREAM_CAPTURE_MODE_GLOBAL, allocate_elsewhere), kIllegal);
  EXPECT_EQ(during(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, allocate_elsewhere), 0);
  EXPECT_EQ(during(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, allocate_here), kIllegal);
  EXPECT_EQ(during(kRelaxed, allocate_here), 0);
  EXPECT_EQ(during(kRelaxed, [&] { return cuStreamSynchronize(stream); }), kIllegal);
  EXPECT_EQ(during(kRelaxed, [] { return cuCtxSynchronize(); }), kIllegal);
  EXPECT_EQ(during(kRelaxed, [&] { return append(1, nullptr); }),
            CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  cuEventRecord(event, first);
  EXPECT_EQ(during(kRelaxed, [&] { return cuStreamWaitEvent(stream, event, 0); }),
            CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
  EXPECT_EQ(during(kRelaxed,
                   [&] {
                     cuEventRecord(event, stream);
                     return cuEventQuery(event);
                   }),
            CUDA_ERROR_CAPTURED_EVENT);
}

TEST_F(Api, CublasChecksItsArgumentsAndComputesOnItsStream) {
  void* handle = nullptr;
  ASSERT_EQ(cublasCreate_v2(&handle), 0);
  ASSERT_EQ(cublasSetStream_v2(handle, first), 0);
  // Two batches of transpose(a) * b, where a is 3 by 2 and shared, and b is 3 by 1.
  const CUdeviceptr a = upload(std::vector<float>{1, 2, 3, 4, 5, 6});
  const CUdeviceptr b = upload(std::vector<float>{1, 10, 100, 0, 0, 1}), c = allocate(16);
  const float two = 2, zero = 0;
  const auto multiply = [&](int lda, int batches) {
    return cublasSgemmStridedBatched(handle, 1, 0, 2, 1, 3, &two, a, lda, 0, b, 3, 3, &zero, c, 2,
                                     2, batches);
  };
  EXPECT_EQ(multiply(2, 2), 7);
  EXPECT_EQ(multiply(3, 2), 0);
  EXPECT_THAT(download(c, 4, second), Each(-1));
  EXPECT_THAT(download<float>(c, 4, first), ElementsAre(642, 1308, 6, 12));
  EXPECT_EQ(multiply(3, 3), 0);
  EXPECT_EQ(cuStreamSynchronize(first), CUDA_ERROR_ILLEGAL_ADDRESS);
}

}  // namespace
}  // namespace hotfuse
