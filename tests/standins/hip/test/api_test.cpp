// The rules of the stand-in's entry points. Error numbers are those of AMD's headers.

#include "fixture.hpp"
#include "runtime/gpu/hip_api.hpp"

namespace hotfuse {
namespace {

using testing::Each;
using testing::ElementsAre;

const std::string& adder() {
  static const std::string object = assemble(kernel_ir(R"(
      %x = load i32, ptr addrspace(1) %own
      %y = add i32 %x, %n
      store i32 %y, ptr addrspace(1) %own)"));
  return object;
}

void* new_stream() {
  void* stream = nullptr;
  EXPECT_EQ(hip("hipStreamCreateWithFlags", &stream, 1U), 0);
  return stream;
}

TEST_F(Hip, EachReleaseHasItsOwnSymbolsVersionAndLayout) {
  struct Release {
    int major;
    std::string folder, blas;
  };
  for (const Release& release : {Release{5, "rocm5/", "0"}, Release{6, "rocm6/", "4"}}) {
    const std::string library = fmt::format("{}libamdhip64.so.{}", release.folder, release.major);
    const std::string blas = release.folder + "librocblas.so." + release.blas;
#define EXPECT_SYMBOL(name, parameters) \
  EXPECT_NE(symbol(#name, #name[0] == 'r' ? blas : library), nullptr) << #name;
    HOTFUSE_HIP_CALLS(EXPECT_SYMBOL)
    HOTFUSE_ROCBLAS_CALLS(EXPECT_SYMBOL)
    EXPECT_EQ(symbol("hipGetDevicePropertiesR0600", library) != nullptr, release.major >= 6);
    int version = 0;
    reinterpret_cast<int (*)(int*)>(symbol("hipRuntimeGetVersion", library))(&version);
    EXPECT_EQ(version / 10'000'000, release.major);
  }
  for (const auto& layout : runtime::hip::kPropertiesLayouts) {
    std::string bytes(layout.bytes + 1, '?');
    ASSERT_EQ(hip(layout.symbol, bytes.data(), 0), 0);
    EXPECT_STREQ(&bytes[layout.architecture_offset], "gfx906:sramecc+:xnack-");
    EXPECT_EQ(bytes.find('?'), layout.bytes);
  }
}

TEST_F(Hip, ExportsNothingOfLlvmAndNeedsNoSharedLlvm) {
  const harness::TemporaryFolder folder;
  const std::string command =
      fmt::format("{}/llvm-readelf --dynamic --dyn-syms '{}/libstandin_hip.so' > '{}'", LLVM_TOOLS,
                  STANDIN_DIR, folder / "symbols");
  ASSERT_EQ(std::system(command.c_str()), 0);
  const std::string symbols = read_file(folder / "symbols", 1 << 26).value();
  EXPECT_THAT(symbols, HasSubstr("hipMalloc"));
  EXPECT_THAT(symbols, testing::Not(testing::AnyOf(HasSubstr("4llvm"), HasSubstr("LLVM"))));
}

TEST_F(Hip, RefusesCodeForAnotherChipOrFeature) {
  for (const char* chip : {"gfx908", "gfx1030"}) {
    become(chip);
    EXPECT_EQ(load(adder()), nullptr);
    EXPECT_EQ(status, 209);
  }
  const std::string picky = assemble(kernel_ir(""), "gfx906 -mattr=+xnack");
  become("gfx906");
  EXPECT_EQ(load(picky), nullptr);
  become("gfx906:xnack+");
  EXPECT_NE(load(picky), nullptr);
}

TEST_F(Hip, LoadsVersionSixOnlyFromRocm63) {
  const std::string object = assemble(kernel_ir("", 600));
  become("gfx906", 60'241'134);
  EXPECT_EQ(load(object), nullptr);
  EXPECT_THAT(control.last_violation(), HasSubstr("version 6"));
  become("gfx906", 60'342'134);
  EXPECT_NE(load(object), nullptr);
}

TEST_F(Hip, RefusesWhatIsNoCodeObjectAndNamesThatItLacks) {
  EXPECT_EQ(load(".version 7.0"), nullptr);
  EXPECT_EQ(status, 200);
  EXPECT_EQ(load(adder(), "other"), nullptr);
  EXPECT_EQ(status, 500);
}

TEST_F(Hip, KeepsTheLaunchLimits) {
  void* function = load(adder());
  const Arguments arguments{allocate(1024)};
  EXPECT_EQ(launch(function, {.blocks = 1 << 24}, arguments), 9);
  EXPECT_EQ(launch(function, {.blocks = 0}, arguments), 1);
  EXPECT_EQ(launch(function, {.threads = 512}, arguments), 719);
  EXPECT_EQ(launch(function, {.threads = 2048}, arguments), 1);
  EXPECT_EQ(launch(function, {.shared_bytes = 65537}, arguments), 1);
  EXPECT_EQ(control.pending(), 0);
  EXPECT_EQ(launch(function, {.shared_bytes = 65536}, arguments), 0);
  EXPECT_EQ(hip("hipSetDevice", 1), 0);
  EXPECT_EQ(launch(function, {}, arguments), 101);
}

TEST_F(Hip, TakesArgumentsOneWayAndCopiesThemAtOnce) {
  void* function = load(adder());
  Arguments arguments{upload(std::vector(256, 1)), 10};
  size_t size = 12;
  std::array<void*, 2> parameters = {&arguments.p, &arguments.n};
  std::array<uintptr_t, 5> extra = {1, reinterpret_cast<uintptr_t>(&arguments), 2,
                                    reinterpret_cast<uintptr_t>(&size), 3};
  EXPECT_EQ(launch(function, {}, nullptr, extra.data()), 0);
  arguments.n = 100;
  EXPECT_EQ(launch(function, {}, parameters.data(), nullptr), 0);
  EXPECT_EQ(launch(function, {}, parameters.data(), extra.data()), 1);
  EXPECT_EQ(launch(function, {}, nullptr, nullptr), 1);
  size = 11;
  EXPECT_EQ(launch(function, {}, nullptr, extra.data()), 1);
  size = 12;
  extra.back() = 0;  // As CUDA ends it.
  EXPECT_EQ(launch(function, {}, nullptr, extra.data()), 1);
  become("gfx906", 50'221'153);
  EXPECT_EQ(launch(function, {}, parameters.data(), nullptr), 1);
  EXPECT_THAT(download(arguments.p, 256), Each(111));
}

TEST_F(Hip, CatchesARemovedStreamWait) {
  void* function = load(adder());
  const auto run = [&](bool waits) {
    void *copies = new_stream(), *kernels = new_stream(), *event = nullptr;
    char* block = upload(std::vector(256, 1), copies);
    EXPECT_EQ(hip("hipEventCreateWithFlags", &event, 2U), 0);
    EXPECT_EQ(hip("hipEventRecord", event, copies), 0);
    EXPECT_EQ(waits ? hip("hipStreamWaitEvent", kernels, event, 0U) : 0, 0);
    EXPECT_EQ(launch(function, {.stream = kernels}, Arguments{block, 5}), 0);
    return download(block, 256, kernels);
  };
  EXPECT_THAT(run(true), Each(6));
  EXPECT_THAT(run(false), Each(4)) << "fresh memory reads as -1";
}

TEST_F(Hip, PinnedMemoryChangesOnlyWhenTheHostWaits) {
  void* stream = new_stream();
  int* pinned = nullptr;
  ASSERT_EQ(hip("hipHostMalloc", &pinned, sizeof(int), 0U), 0);
  EXPECT_EQ(hip("hipMemcpyDtoHAsync", pinned, upload(std::vector{7}, stream), sizeof(int), stream),
            0);
  EXPECT_EQ(hip("hipStreamQuery", stream), 600);
  EXPECT_EQ(*pinned, -1);
  EXPECT_EQ(hip("hipStreamSynchronize", stream), 0);
  EXPECT_EQ(*pinned, 7);
  EXPECT_EQ(hip("hipFree", pinned), 1);
  EXPECT_EQ(hip("hipHostFree", pinned), 0);
  EXPECT_EQ(hip("hipStreamDestroy", stream), 0);
  EXPECT_EQ(hip("hipStreamSynchronize", stream), 400);
}

TEST_F(Hip, AKernelFaultsIfItsModuleIsUnloadedBeforeItRuns) {
  EXPECT_EQ(launch(load(adder()), {}, Arguments{allocate(1024)}), 0);
  EXPECT_EQ(hip("hipModuleUnload", module), 0);
  EXPECT_EQ(hip("hipDeviceSynchronize"), 719);
}

TEST_F(Hip, InjectsErrorsAndKeepsStickyOnes) {
  void* block = nullptr;
  hip("hipGetLastError");
  control.inject({.call = "hipMalloc", .code = 2, .times = 1});
  EXPECT_EQ(hip("hipMalloc", &block, size_t{8}), 2);
  EXPECT_NE(allocate(8), nullptr);
  EXPECT_EQ(hip("hipGetLastError"), 2);
  EXPECT_EQ(hip("hipGetLastError"), 0);
  control.inject({.call = "hipStreamSynchronize", .code = 700, .times = 1});
  EXPECT_EQ(hip("hipStreamSynchronize", nullptr), 700);
  EXPECT_EQ(hip("hipMalloc", &block, size_t{8}), 700);
}

TEST_F(Hip, RocblasMultipliesOnItsStreamAndChecksItsArguments) {
  void *handle = nullptr, *stream = new_stream();
  ASSERT_EQ(hip("rocblas_create_handle", &handle), 0);
  ASSERT_EQ(hip("rocblas_set_stream", handle, stream), 0);
  // By columns: a is [1 3; 2 4] in both batches, and b is (5, 6) and then (1, 0).
  const char* a = upload(std::vector<float>{1, 2, 3, 4}, stream);
  const char* b = upload(std::vector<float>{5, 6, 1, 0}, stream);
  const char* c = allocate(4 * sizeof(float));
  const float alpha = 2, beta = 0;
  const auto multiply = [&](int operation, int lda, const char* result) {
    return hip("rocblas_sgemm_strided_batched", handle, operation, 111, 2, 1, 2, &alpha, a, lda,
               int64_t{0}, b, 2, int64_t{2}, &beta, result, 2, int64_t{2}, 2);
  };
  EXPECT_EQ(multiply(111, 2, c), 0);
  EXPECT_EQ(control.stats().gemms, 0);
  EXPECT_THAT(download<float>(c, 4, stream), ElementsAre(46, 68, 2, 4));
  EXPECT_EQ(multiply(112, 2, c), 0);
  EXPECT_THAT(download<float>(c, 4, stream), ElementsAre(34, 78, 2, 6));
  EXPECT_EQ(multiply(0, 2, c), 11) << "cuBLAS's number for no transposition";
  EXPECT_EQ(multiply(111, 1, c), 4);
  EXPECT_EQ(multiply(111, 2, nullptr), 3);
  EXPECT_EQ(hip("hipSetDevice", 1), 0);
  EXPECT_EQ(multiply(111, 2, c), 1);
  EXPECT_EQ(hip("hipSetDevice", 0), 0);
  EXPECT_EQ(multiply(111, 2, c + sizeof(float)), 0);
  EXPECT_EQ(hip("hipStreamSynchronize", stream), 700);
}

}  // namespace
}  // namespace hotfuse
