// AMD GPUs, on the HIP runtime of ROCm 5.2 to 7. Launches are plain: HIP's graphs were in beta
// until 7.0, and had faults in their arguments after it.
#include <algorithm>
#include <optional>
#include <vector>

#include "codegen/gpu_target.hpp"
#include "runtime/code/kernel_store.hpp"
#include "runtime/gpu/driver.hpp"
#include "runtime/gpu/hip_api.hpp"
#include "runtime/gpu/library.hpp"
#include "runtime/gpu/tensile.hpp"
#include "support/error.hpp"

namespace hotfuse::runtime::gpu {
namespace {

constexpr Toolkit kRocm{"ROCM_PATH", "/opt/rocm", "lib"};

struct Api {
  explicit Api(const Library& library) {
    HOTFUSE_HIP_CALLS(HOTFUSE_BIND_CALL)
    library.bind(error_string, hip::kErrorStringSymbol);
    for (const hip::PropertiesLayout& each : hip::kPropertiesLayouts) {
      layout = each;
      if (library.find(each.symbol) != nullptr) break;
    }
    library.bind(properties, layout.symbol);
  }

  /// Also clears the thread's last error, which the host's own HIP calls would otherwise find.
  [[nodiscard]] std::string text_of(int code) const {
    hipGetLastError();
    const char* text = error_string(code);
    return text != nullptr ? text : "unknown error";
  }

  HOTFUSE_HIP_CALLS(HOTFUSE_DECLARE_CALL)
  const char* (*error_string)(int code) = nullptr;
  int (*properties)(void* properties, int device) = nullptr;
  hip::PropertiesLayout layout{};
};

struct BlasApi {
  explicit BlasApi(const Library& library){HOTFUSE_ROCBLAS_CALLS(HOTFUSE_BIND_CALL)}

  HOTFUSE_ROCBLAS_CALLS(HOTFUSE_DECLARE_CALL)
};

#define HOTFUSE_CALL(symbol, ...) check(api_.symbol(__VA_ARGS__), #symbol)
#define HOTFUSE_BLAS_CALL(symbol, ...) \
  check_blas(blas_->symbol(__VA_ARGS__), #symbol, hip::kBlasErrorOutOfMemory)

/// The rocBLAS of another ROCm would bring a second HIP runtime, which knows none of our streams.
std::span<const char* const> blas_libraries(int rocm) {
  const std::span all(hip::kBlasLibraries);
  if (rocm >= 7) return all.first(1);
  return rocm == 6 ? all.subspan(1, 1) : all.subspan(2);
}

/// hipStreamLegacy, which is 1, is another name for the null stream. Before 6.3.2 it could crash.
Handle known(Handle stream) {
  return reinterpret_cast<std::uintptr_t>(stream) == 1 ? nullptr : stream;
}

class HipDriver final : public Driver {
 public:
  HipDriver(const Api& api, int rocm, Device device) : Driver(device), api_(api), rocm_(rocm) {
    // In words, for alignment. The last stays 0, and ends any string.
    std::vector<std::uint64_t> properties((api.layout.bytes / sizeof(std::uint64_t)) + 2);
    check(api.properties(properties.data(), device.index()), api.layout.symbol);
    const char* bytes = reinterpret_cast<const char*>(properties.data());
    model_ = bytes;
    target_ = &codegen::amd_target(bytes + api.layout.architecture_offset);
    const Scope scope(*this);
    HOTFUSE_CALL(hipStreamCreateWithFlags, &stream_, hip::kStreamNonBlocking);
  }

  // Not hipMallocAsync, which is hundreds of times slower for small blocks on some releases.
  std::byte* allocate(std::size_t bytes) override {
    void* address = nullptr;
    const int code = api_.hipMalloc(&address, bytes);
    if (code == hip::kErrorOutOfMemory) {
      api_.hipGetLastError();
      return nullptr;
    }
    check(code, "hipMalloc");
    return static_cast<std::byte*>(address);
  }
  void free(std::byte* address) override { HOTFUSE_CALL(hipFree, address); }
  Memory memory() override {
    Memory memory;
    HOTFUSE_CALL(hipMemGetInfo, &memory.free, &memory.total);
    return memory;
  }
  std::byte* allocate_pinned(std::size_t bytes) override {
    void* address = nullptr;
    HOTFUSE_CALL(hipHostMalloc, &address, bytes, 0);
    return static_cast<std::byte*>(address);
  }
  void copy(Direction direction, std::byte* to, const std::byte* from, std::size_t bytes) override {
    auto* source = const_cast<std::byte*>(from);
    if (direction == Direction::ToDevice) {
      HOTFUSE_CALL(hipMemcpyHtoDAsync, to, source, bytes, stream_);
    } else if (direction == Direction::ToHost) {
      HOTFUSE_CALL(hipMemcpyDtoHAsync, to, source, bytes, stream_);
    } else {
      HOTFUSE_CALL(hipMemcpyDtoDAsync, to, source, bytes, stream_);
    }
  }

  void synchronize() override { HOTFUSE_CALL(hipStreamSynchronize, stream_); }
  bool is_idle() override { return is_ready(api_.hipStreamQuery(stream_), "hipStreamQuery"); }
  bool is_capturing(Handle stream) override {
    int status = 0;
    const int code = api_.hipStreamIsCapturing(known(stream), &status);
    if (code == hip::kSuccess) return status != hip::kCaptureStatusNone;
    // Early releases refuse to be asked about the null stream.
    api_.hipGetLastError();
    return code == hip::kErrorCaptureImplicit;
  }
  Handle make_event(bool is_timed) override {
    Handle event = nullptr;
    HOTFUSE_CALL(hipEventCreateWithFlags, &event, is_timed ? 0 : hip::kEventDisableTiming);
    return event;
  }
  float milliseconds(Handle start, Handle stop) override {
    float elapsed = 0;
    HOTFUSE_CALL(hipEventElapsedTime, &elapsed, start, stop);
    return elapsed;
  }
  void record(Handle event, Handle stream) override {
    HOTFUSE_CALL(hipEventRecord, event, known(stream));
  }
  bool has_happened(Handle event) override {
    return is_ready(api_.hipEventQuery(event), "hipEventQuery");
  }
  void make_wait(Handle stream, Handle event) override {
    HOTFUSE_CALL(hipStreamWaitEvent, known(stream), event, 0);
  }
  void wait(Handle event) override { HOTFUSE_CALL(hipEventSynchronize, event); }

  Handle load_module(const GpuCode& code) override {
    Handle module = nullptr;
    HOTFUSE_CALL(hipModuleLoadData, &module, code.bytes.data());
    return module;
  }
  Handle find_function(Handle module, const std::string& name) override {
    Handle function = nullptr;
    HOTFUSE_CALL(hipModuleGetFunction, &function, module, name.c_str());
    return function;
  }
  void unload_module(Handle module) override { HOTFUSE_CALL(hipModuleUnload, module); }
  // Through `extra`, since early ROCm 5 does not implement the list of parameters.
  void launch(Launch& launch) override {
    std::size_t bytes = sizeof launch.arguments;
    // NOLINTBEGIN(performance-no-int-to-ptr)
    std::array<void*, 5> extra{reinterpret_cast<void*>(hip::kLaunchBuffer), &launch.arguments,
                               reinterpret_cast<void*>(hip::kLaunchBufferSize), &bytes,
                               reinterpret_cast<void*>(hip::kLaunchEnd)};
    // NOLINTEND(performance-no-int-to-ptr)
    HOTFUSE_CALL(hipModuleLaunchKernel, launch.function, launch.blocks, 1, 1, ir::kBlockThreads, 1,
                 1, launch.shared_bytes, stream_, nullptr, extra.data());
  }
  std::unique_ptr<Graph> make_graph(std::span<Launch> /*launches*/) override { return nullptr; }

  std::string load_blas() override {
    const Library library(blas_libraries(rocm_), kRocm,
                          fmt::format("the rocBLAS of ROCm {} was not found; install it, and put "
                                      "it on LD_LIBRARY_PATH or under ROCM_PATH",
                                      rocm_));
    require_tensile_kernels(library.path(), target_->processor);
    blas_.emplace(library);
    HOTFUSE_BLAS_CALL(rocblas_create_handle, &blas_handle_);
    HOTFUSE_BLAS_CALL(rocblas_set_stream, blas_handle_, stream_);
    HOTFUSE_BLAS_CALL(rocblas_set_atomics_mode, blas_handle_, hip::kBlasNoAtomics);
    return library.name();
  }
  void gemm(const Gemm& product) override {
    const int status =
        product.is_double ? product.call<double>(blas_->rocblas_dgemm_strided_batched, blas_handle_,
                                                 hip::kBlasPlain, hip::kBlasTransposed)
                          : product.call<float>(blas_->rocblas_sgemm_strided_batched, blas_handle_,
                                                hip::kBlasPlain, hip::kBlasTransposed);
    check_blas(status, "rocblas_gemm_strided_batched", hip::kBlasErrorOutOfMemory);
  }

 private:
  ThreadState enter() override {
    ThreadState previous{.capture_mode = hip::kCaptureModeRelaxed};
    HOTFUSE_CALL(hipGetDevice, &previous.device);
    if (previous.device != device().index()) HOTFUSE_CALL(hipSetDevice, device().index());
    api_.hipThreadExchangeStreamCaptureMode(&previous.capture_mode);
    return previous;
  }
  void leave(ThreadState previous) noexcept override {
    api_.hipThreadExchangeStreamCaptureMode(&previous.capture_mode);
    if (previous.device != device().index()) api_.hipSetDevice(previous.device);
  }
  [[nodiscard]] bool is_sticky(int code) const override {
    return std::ranges::count(hip::kStickyErrors, code) != 0;
  }
  std::string explain(int code) override {
    return api_.text_of(code) +
           (rocm_ == 5 ? "; before ROCm 5.7, kernels may need HOTFUSE_GPU_COMPILER=vendor" : "");
  }

  const Api& api_;
  int rocm_;
  std::optional<BlasApi> blas_;
  Handle blas_handle_ = nullptr;
};

class Hip final : public Vendor {
 public:
  explicit Hip(const Library& library) : api_(library) {
    const int code = api_.hipInit(0);
    // ROCm 5 says "invalid device" where there is none.
    if (code != hip::kSuccess && code != hip::kErrorNoDevice && code != hip::kErrorInvalidDevice) {
      fail(ErrorKind::Device, "hipInit failed with error {}: {}; check that rocminfo works", code,
           api_.text_of(code));
    }
    if (code != hip::kSuccess || api_.hipGetDeviceCount(&devices) != 0 || devices == 0) {
      fail(ErrorKind::Device,
           "ROCm finds no GPU; check rocminfo, HIP_VISIBLE_DEVICES, and that you may open "
           "/dev/kfd");
    }
    int number = 0;
    api_.hipRuntimeGetVersion(&number);
    rocm_ = number / 10'000'000;
    version = fmt::format("HIP {}.{}", rocm_, number / 100'000 % 100);
    if (number < hip::kOldestRuntime) {
      fail(ErrorKind::Device, "{} is too old; update to ROCm 5.2 or later", version);
    }
  }

  std::unique_ptr<Driver> open(Device device) override {
    return std::make_unique<HipDriver>(api_, rocm_, device);
  }

 private:
  Api api_;
  int rocm_ = 0;
};

}  // namespace

std::unique_ptr<Vendor> load_hip() {
  return std::make_unique<Hip>(
      Library(hip::kDriverLibraries, kRocm,
              "no HIP runtime was found; install ROCm 5.2 to 7, and put it on LD_LIBRARY_PATH or "
              "under ROCM_PATH"));
}

}  // namespace hotfuse::runtime::gpu
