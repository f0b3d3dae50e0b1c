// NVIDIA GPUs, on the driver API. The primary context is shared with any framework in the process,
// so it is pushed and popped, and never created, released or reset.
#include <algorithm>
#include <optional>
#include <vector>

#include "codegen/gpu_target.hpp"
#include "runtime/code/kernel_store.hpp"
#include "runtime/gpu/cuda_api.hpp"
#include "runtime/gpu/driver.hpp"
#include "runtime/gpu/library.hpp"
#include "support/error.hpp"

namespace hotfuse::runtime::gpu {
namespace {

using cuda::DevicePointer;
using cuda::KernelNode;

struct Api {
  explicit Api(const Library& library) { HOTFUSE_CUDA_CALLS(HOTFUSE_BIND_CALL) }

  [[nodiscard]] std::string text_of(int code) const {
    const char* text = nullptr;
    return cuGetErrorString(code, &text) == 0 && text != nullptr ? text : "unknown error";
  }

  HOTFUSE_CUDA_CALLS(HOTFUSE_DECLARE_CALL)
};

struct BlasApi {
  explicit BlasApi(const Library& library){HOTFUSE_CUBLAS_CALLS(HOTFUSE_BIND_CALL)}

  HOTFUSE_CUBLAS_CALLS(HOTFUSE_DECLARE_CALL)
};

#define HOTFUSE_CALL(symbol, ...) check(api_.symbol(__VA_ARGS__), #symbol)
#define HOTFUSE_BLAS_CALL(symbol, ...) \
  check_blas(blas_->symbol(__VA_ARGS__), #symbol, cuda::kBlasErrorOutOfMemory)

DevicePointer pointer(const std::byte* address) {
  return reinterpret_cast<std::uintptr_t>(address);
}

std::array<void*, 3> parameters_of(Launch& launch) {
  auto& [table, records, slots] = launch.arguments;
  return {static_cast<void*>(&table), &records, &slots};
}

/// A cuBLAS needs a driver of its own major version, and each version has dropped some chips.
std::span<const char* const> blas_libraries(int driver, int chip) {
  const std::span all(cuda::kBlasLibraries);
  if (driver >= 13'000 && chip >= 75) return all;
  return all.subspan(driver >= 12'000 && chip >= 50 ? 1 : 2);
}

class CudaDriver final : public Driver {
 public:
  CudaDriver(const Api& api, Device device) : Driver(device), api_(api) {
    int handle = 0;
    HOTFUSE_CALL(cuDeviceGet, &handle, device.index());
    std::array<char, 256> name{};
    HOTFUSE_CALL(cuDeviceGetName, name.data(), static_cast<int>(name.size()) - 1, handle);
    model_ = name.data();
    int major = 0;
    int minor = 0;
    HOTFUSE_CALL(cuDeviceGetAttribute, &major, cuda::kAttributeMajor, handle);
    HOTFUSE_CALL(cuDeviceGetAttribute, &minor, cuda::kAttributeMinor, handle);
    target_ = &codegen::nvidia_target(major, minor);
    int version = 0;
    HOTFUSE_CALL(cuDriverGetVersion, &version);
    blas_libraries_ = blas_libraries(version, (10 * major) + minor);
    HOTFUSE_CALL(cuDevicePrimaryCtxRetain, &context_, handle);
    const Scope scope(*this);
    HOTFUSE_CALL(cuStreamCreate, &stream_, cuda::kStreamNonBlocking);
  }

  std::byte* allocate(std::size_t bytes) override {
    DevicePointer address = 0;
    const int code = api_.cuMemAlloc_v2(&address, bytes);
    if (code == cuda::kErrorOutOfMemory) return nullptr;
    check(code, "cuMemAlloc");
    return reinterpret_cast<std::byte*>(address);  // NOLINT(performance-no-int-to-ptr)
  }
  void free(std::byte* address) override { HOTFUSE_CALL(cuMemFree_v2, pointer(address)); }
  Memory memory() override {
    Memory memory;
    HOTFUSE_CALL(cuMemGetInfo_v2, &memory.free, &memory.total);
    return memory;
  }
  std::byte* allocate_pinned(std::size_t bytes) override {
    void* address = nullptr;
    HOTFUSE_CALL(cuMemHostAlloc, &address, bytes, 0);
    return static_cast<std::byte*>(address);
  }
  void copy(Direction direction, std::byte* to, const std::byte* from, std::size_t bytes) override {
    if (direction == Direction::ToDevice) {
      HOTFUSE_CALL(cuMemcpyHtoDAsync_v2, pointer(to), from, bytes, stream_);
    } else if (direction == Direction::ToHost) {
      HOTFUSE_CALL(cuMemcpyDtoHAsync_v2, to, pointer(from), bytes, stream_);
    } else {
      HOTFUSE_CALL(cuMemcpyDtoDAsync_v2, pointer(to), pointer(from), bytes, stream_);
    }
  }

  void synchronize() override { HOTFUSE_CALL(cuStreamSynchronize, stream_); }
  bool is_idle() override { return is_ready(api_.cuStreamQuery(stream_), "cuStreamQuery"); }
  bool is_capturing(Handle stream) override {
    int status = 0;
    const int code = api_.cuStreamIsCapturing(stream, &status);
    if (code != cuda::kSuccess) return code == cuda::kErrorCaptureImplicit;
    return status != cuda::kCaptureStatusNone;
  }
  Handle make_event(bool is_timed) override {
    Handle event = nullptr;
    HOTFUSE_CALL(cuEventCreate, &event, is_timed ? 0 : cuda::kEventDisableTiming);
    return event;
  }
  float milliseconds(Handle start, Handle stop) override {
    float elapsed = 0;
    HOTFUSE_CALL(cuEventElapsedTime, &elapsed, start, stop);
    return elapsed;
  }
  void record(Handle event, Handle stream) override { HOTFUSE_CALL(cuEventRecord, event, stream); }
  bool has_happened(Handle event) override {
    return is_ready(api_.cuEventQuery(event), "cuEventQuery");
  }
  void make_wait(Handle stream, Handle event) override {
    HOTFUSE_CALL(cuStreamWaitEvent, stream, event, 0);
  }
  void wait(Handle event) override { HOTFUSE_CALL(cuEventSynchronize, event); }

  Handle load_module(const GpuCode& code) override {
    if (Handle module = try_cubin(code.cubin)) return module;
    std::string cubin = assemble(code);
    if (Handle module = try_cubin(cubin)) {
      store_cubin(code, std::move(cubin));
      return module;
    }
    Handle module = nullptr;
    HOTFUSE_CALL(cuModuleLoadData, &module, code.bytes.c_str());
    return module;
  }
  Handle find_function(Handle module, const std::string& name) override {
    Handle function = nullptr;
    HOTFUSE_CALL(cuModuleGetFunction, &function, module, name.c_str());
    return function;
  }
  void unload_module(Handle module) override { HOTFUSE_CALL(cuModuleUnload, module); }
  void launch(Launch& launch) override {
    std::array parameters = parameters_of(launch);
    HOTFUSE_CALL(cuLaunchKernel, launch.function, launch.blocks, 1, 1, ir::kBlockThreads, 1, 1,
                 launch.shared_bytes, stream_, parameters.data(), nullptr);
  }
  std::unique_ptr<Graph> make_graph(std::span<Launch> launches) override {
    auto graph = std::make_unique<Chain>(*this);
    graph->build(launches);
    return graph;
  }

  std::string load_blas() override {
    const Library library(blas_libraries_, {"CUDA_HOME", "/usr/local/cuda", "lib64"},
                          "cuBLAS was not found in a version for this driver and GPU; install it, "
                          "and put it on LD_LIBRARY_PATH or under CUDA_HOME");
    blas_.emplace(library);
    HOTFUSE_BLAS_CALL(cublasCreate_v2, &blas_handle_);
    HOTFUSE_BLAS_CALL(cublasSetStream_v2, blas_handle_, stream_);
    HOTFUSE_BLAS_CALL(cublasSetMathMode, blas_handle_, cuda::kBlasDefaultMath);
    return library.name();
  }
  void gemm(const Gemm& product) override {
    const int status = product.is_double
                           ? product.call<double>(blas_->cublasDgemmStridedBatched, blas_handle_,
                                                  cuda::kBlasPlain, cuda::kBlasTransposed)
                           : product.call<float>(blas_->cublasSgemmStridedBatched, blas_handle_,
                                                 cuda::kBlasPlain, cuda::kBlasTransposed);
    check_blas(status, "cublasGemmStridedBatched", cuda::kBlasErrorOutOfMemory);
  }

 private:
  /// Kernel nodes, each after the one before. It is built node by node, since a capture would take
  /// in what other threads queue on the stream.
  class Chain final : public Graph {
   public:
    explicit Chain(CudaDriver& driver) : driver_(driver), api_(driver.api_) {}
    Chain(const Chain&) = delete;
    Chain& operator=(const Chain&) = delete;
    ~Chain() override {
      driver_.clean_up([&] {
        if (executable_ != nullptr) api_.cuGraphExecDestroy(executable_);
        if (graph_ != nullptr) api_.cuGraphDestroy(graph_);
      });
    }

    void build(std::span<Launch> launches) {
      HOTFUSE_CALL(cuGraphCreate, &graph_, 0);
      nodes_.resize(launches.size());
      for (std::size_t i = 0; i < launches.size(); ++i) {
        std::array parameters = parameters_of(launches[i]);
        const KernelNode kernel = node_of(launches[i], parameters.data());
        HOTFUSE_CALL(cuGraphAddKernelNode, &nodes_[i], graph_, i == 0 ? nullptr : &nodes_[i - 1],
                     i == 0 ? 0 : 1, &kernel);
      }
      HOTFUSE_CALL(cuGraphInstantiateWithFlags, &executable_, graph_, 0);
    }
    void update(std::size_t node, Launch& launch) override {
      std::array parameters = parameters_of(launch);
      const KernelNode kernel = node_of(launch, parameters.data());
      HOTFUSE_CALL(cuGraphExecKernelNodeSetParams, executable_, nodes_[node], &kernel);
    }
    void launch() override { HOTFUSE_CALL(cuGraphLaunch, executable_, driver_.stream_); }

   private:
    static KernelNode node_of(const Launch& launch, void** parameters) {
      return {launch.function,     launch.blocks, 1,      1, ir::kBlockThreads, 1, 1,
              launch.shared_bytes, parameters,    nullptr};
    }
    void check(int code, const char* call) { driver_.check(code, call); }

    CudaDriver& driver_;
    const Api& api_;
    Handle graph_ = nullptr;  ///< Updates need its nodes alive.
    Handle executable_ = nullptr;
    std::vector<Handle> nodes_;
  };

  ThreadState enter() override {
    HOTFUSE_CALL(cuCtxPushCurrent_v2, context_);
    ThreadState previous{.capture_mode = cuda::kCaptureModeRelaxed};
    api_.cuThreadExchangeStreamCaptureMode(&previous.capture_mode);
    return previous;
  }
  void leave(ThreadState previous) noexcept override {
    api_.cuThreadExchangeStreamCaptureMode(&previous.capture_mode);
    Handle context = nullptr;
    api_.cuCtxPopCurrent_v2(&context);
  }
  [[nodiscard]] bool is_sticky(int code) const override {
    return std::ranges::count(cuda::kStickyErrors, code) != 0;
  }
  std::string explain(int code) override {
    const bool is_old = code == cuda::kErrorUnsupportedPtxVersion;
    return api_.text_of(code) +
           (is_old ? "; update the NVIDIA driver, or set HOTFUSE_GPU_COMPILER=llvm" : "");
  }

  /// Null if there is none, or the driver refuses it.
  Handle try_cubin(const std::string& cubin) {
    if (cubin.empty()) return nullptr;
    Handle module = nullptr;
    const int code = api_.cuModuleLoadData(&module, cubin.data());
    if (is_sticky(code) || code == cuda::kErrorOutOfMemory) check(code, "cuModuleLoadData");
    return code == cuda::kSuccess ? module : nullptr;
  }

  /// The driver's own CUBIN for the PTX. Empty if it makes none.
  [[nodiscard]] std::string assemble(const GpuCode& code) const {
    Handle link = nullptr;
    if (api_.cuLinkCreate_v2(0, nullptr, nullptr, &link) != cuda::kSuccess) return {};
    const std::unique_ptr<void, int (*)(Handle)> owner(link, api_.cuLinkDestroy);
    std::string text = code.bytes;
    void* cubin = nullptr;
    std::size_t bytes = 0;
    if (api_.cuLinkAddData_v2(link, cuda::kJitInputPtx, text.data(), text.size() + 1,
                              code.name.c_str(), 0, nullptr, nullptr) != cuda::kSuccess ||
        api_.cuLinkComplete(link, &cubin, &bytes) != cuda::kSuccess) {
      return {};
    }
    return {static_cast<const char*>(cubin), bytes};
  }

  const Api& api_;
  Handle context_ = nullptr;
  std::span<const char* const> blas_libraries_;
  std::optional<BlasApi> blas_;
  Handle blas_handle_ = nullptr;
};

std::string version_text(int version) {
  return fmt::format("CUDA {}.{}", version / 1000, version % 1000 / 10);
}

class Cuda final : public Vendor {
 public:
  explicit Cuda(const Library& library) : api_(library) {
    const int code = api_.cuInit(0);
    if (code == cuda::kErrorStubLibrary) {
      fail(ErrorKind::Device,
           "{} is the toolkit's stub, not a driver; take its stubs folder off LD_LIBRARY_PATH",
           library.name());
    }
    if (code == cuda::kErrorDriverMismatch) {
      fail(ErrorKind::Device,
           "{} and the NVIDIA kernel module are of different versions; reboot after a driver "
           "update",
           library.name());
    }
    if (code != cuda::kSuccess && code != cuda::kErrorNoDevice) {
      fail(ErrorKind::Device,
           "cuInit failed with error {}: {}; check that nvidia-smi works, and that this process "
           "was not forked from one that used CUDA",
           code, api_.text_of(code));
    }
    if (code != cuda::kSuccess || api_.cuDeviceGetCount(&devices) != 0 || devices == 0) {
      fail(ErrorKind::Device,
           "the NVIDIA driver finds no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES");
    }
    int number = 0;
    api_.cuDriverGetVersion(&number);
    version = version_text(number);
    if (number < cuda::kOldestDriver) {
      fail(ErrorKind::Device,
           "the NVIDIA driver is for {}, which is too old; update it to one for {} "
           "or later",
           version, version_text(cuda::kOldestDriver));
    }
  }

  std::unique_ptr<Driver> open(Device device) override {
    return std::make_unique<CudaDriver>(api_, device);
  }

 private:
  Api api_;
};

}  // namespace

std::unique_ptr<Vendor> load_cuda() {
  return std::make_unique<Cuda>(
      Library({&cuda::kDriverLibrary, 1}, {},
              "no NVIDIA driver was found; install one, or start the container with its GPUs"));
}

}  // namespace hotfuse::runtime::gpu
