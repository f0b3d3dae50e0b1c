// Entry points for the driver itself, its devices, their primary contexts and their memory.

#include <array>
#include <cstdlib>

#include "standins/cuda/driver.hpp"

namespace standin::cuda {
namespace {

// A plain array, which outlives the thread's destructors: programs call drivers from those.
thread_local std::array<Context*, 64> context_stack;
thread_local size_t context_depth = 0;

Context& find_context(Handle handle) {
  for (auto& [device, context] : driver().contexts) {
    if (&context == handle && context.retained > 0) return context;
  }
  refuse(kInvalidContext, "the context is released or never existed");
}

void push(Handle context) {
  if (context_depth == context_stack.size()) refuse(kInvalidValue, "pushes outnumber pops");
  context_stack[context_depth] = &find_context(context);
  ++context_depth;
}

void reset(Context& context) {
  const int device = context.device;
  Driver& state = driver();
  state.machine.streams.run_device(device);
  state.machine.memory.release_all(device);
  state.queues.remove_if([&](const Queue& queue) { return queue.stream->device == device; });
  const auto is_here = [&](const auto& object) { return object.device == device; };
  state.events.remove_if(is_here);
  state.functions.remove_if(is_here);
  state.modules.remove_if(is_here);
}

int attribute(int number) {
  constexpr int kAttributeCount = 148;
  const auto most_shared = static_cast<int>(most_shared_bytes());
  // clang-format off
  switch (number) {
    case 1: case 2: case 3: return 1024;  // threads in a block, and along x and y
    case 4:                 return 64;    // along z
    case 5:                 return INT32_MAX;  // blocks along x
    case 6: case 7:         return 65535;
    case 8:                 return 48 << 10;  // shared memory without opting in
    case 10:                return ptx::kLanes;
    case 16:                return 4;  // multiprocessors
    case 38:                return 1 << 20;  // L2
    case 39:                return 2048;  // threads on a multiprocessor
    case 41:                return 1;  // unified addressing
    case 75:                return chip() / 10;
    case 76:                return chip() % 10;
    case 81: case 97:       return most_shared;
    default:                break;
  }
  // clang-format on
  if (number < 1 || number >= kAttributeCount) refuse(kInvalidValue, "no attribute {}", number);
  refuse(kNotSupported, "the stand-in lacks attribute {}", number);
}

int describe_error(int code, const char** text, bool wants_name) {
  struct Error {
    int code;
    const char *name, *text;
  };
  static constexpr Error kErrors[] = {
      {0, "CUDA_SUCCESS", "no error"},
      {1, "CUDA_ERROR_INVALID_VALUE", "invalid argument"},
      {2, "CUDA_ERROR_OUT_OF_MEMORY", "out of memory"},
      {3, "CUDA_ERROR_NOT_INITIALIZED", "initialization error"},
      {4, "CUDA_ERROR_DEINITIALIZED", "driver shutting down"},
      {100, "CUDA_ERROR_NO_DEVICE", "no CUDA-capable device is detected"},
      {101, "CUDA_ERROR_INVALID_DEVICE", "invalid device ordinal"},
      {200, "CUDA_ERROR_INVALID_IMAGE", "device kernel image is invalid"},
      {201, "CUDA_ERROR_INVALID_CONTEXT", "invalid device context"},
      {209, "CUDA_ERROR_NO_BINARY_FOR_GPU", "no kernel image is available for the device"},
      {214, "CUDA_ERROR_ECC_UNCORRECTABLE", "uncorrectable ECC error encountered"},
      {218, "CUDA_ERROR_INVALID_PTX", "a PTX JIT compilation failed"},
      {222, "CUDA_ERROR_UNSUPPORTED_PTX_VERSION", "the PTX is from an unsupported toolchain"},
      {400, "CUDA_ERROR_INVALID_HANDLE", "invalid resource handle"},
      {401, "CUDA_ERROR_ILLEGAL_STATE", "the operation cannot be performed in the present state"},
      {500, "CUDA_ERROR_NOT_FOUND", "named symbol not found"},
      {600, "CUDA_ERROR_NOT_READY", "device not ready"},
      {700, "CUDA_ERROR_ILLEGAL_ADDRESS", "an illegal memory access was encountered"},
      {701, "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES", "too many resources requested for launch"},
      {702, "CUDA_ERROR_LAUNCH_TIMEOUT", "the launch timed out and was terminated"},
      {715, "CUDA_ERROR_ILLEGAL_INSTRUCTION", "an illegal instruction was encountered"},
      {716, "CUDA_ERROR_MISALIGNED_ADDRESS", "misaligned address"},
      {719, "CUDA_ERROR_LAUNCH_FAILED", "unspecified launch failure"},
      {801, "CUDA_ERROR_NOT_SUPPORTED", "operation not supported"},
      {900, "CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED", "operation not permitted during capture"},
      {901, "CUDA_ERROR_STREAM_CAPTURE_INVALIDATED", "the capture failed earlier"},
      {999, "CUDA_ERROR_UNKNOWN", "unknown error"}};
  if (text == nullptr) return kInvalidValue;
  *text = nullptr;
  for (const Error& error : kErrors) {
    if (error.code == code) *text = wants_name ? error.name : error.text;
  }
  return *text != nullptr ? 0 : kInvalidValue;
}

/// The symbol whose prototype was current in that version of CUDA. Null if there is none here.
void* find_symbol(const std::string& name, int version) {
  // When each _v2 came, for those after 11.3, which brought cuGetProcAddress.
  static const std::map<std::string_view, int> revisions = {
      {"cuGetProcAddress", 12000},
      {"cuGraphAddKernelNode", 12000},
      {"cuGraphExecKernelNodeSetParams", 12000},
      {"cuEventElapsedTime", 12080},
      {"cuCtxSynchronize", 13000},
      {"cuCtxGetDevice", 13000}};
  if (!name.starts_with("cu") || name.find('_') != std::string::npos) return nullptr;
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  if (const auto found = revisions.find(name); found != revisions.end()) {
    return dlsym(library, (version >= found->second ? name + "_v2" : name).c_str());
  }
  void* second = dlsym(library, (name + "_v2").c_str());
  return second != nullptr ? second : dlsym(library, name.c_str());
}

int get_address(const char* name, void** address, int version, uint64_t flags, int* status) {
  return run_entry("cuGetProcAddress", [&] {
    if (name == nullptr || flags > 2) refuse(kInvalidValue, "a null name or unknown flags");
    if (flags == 2) refuse(kNotSupported, "the stand-in has no per-thread entry points");
    if (version > machine().config.driver_version) refuse(kInvalidValue, "the version is too new");
    out(address) = find_symbol(name, version);
    if (status != nullptr) *status = *address != nullptr ? 0 : 1;
  });
}

void release(uint64_t address, bool pinned) {
  current();
  check_unsafe_call();
  // Freeing waits for the device, so it counts as a wait.
  const Block* block = machine().memory.find(address);
  if (block != nullptr) machine().synchronize(block->device);
  machine().memory.release(address, pinned);
}

uint64_t number(const void* host) { return reinterpret_cast<uint64_t>(host); }

void copy(Direction direction, uint64_t to, uint64_t from, size_t bytes, Handle stream) {
  current();
  submit(stream, machine().copy(direction, to, from, bytes));
}

void fill(Address to, uint32_t value, unsigned width, size_t count, Handle stream) {
  current();
  submit(stream, machine().fill(to, value, width, count));
}

void await_legacy_stream() { machine().synchronize(current().legacy->stream->end()); }

}  // namespace

Driver& driver() {
  static auto* const state = new Driver;
  return *state;
}

int run_entry(std::string_view symbol, const std::function<void()>& body) {
  return machine().call(symbol.substr(0, symbol.find('_')), body);
}

int entry(std::string_view symbol, const std::function<void()>& body) {
  return run_entry(symbol, [&] {
    machine().check_initialized();
    body();
  });
}

Context& current() {
  if (context_depth == 0) refuse(kInvalidContext, "the thread has no current context");
  Context& context = find_context(context_stack[context_depth - 1]);
  machine().check_alive(context.device);
  return context;
}

int chip() {
  const std::string& arch = machine().config.arch;
  return arch.starts_with("sm_") ? std::atoi(arch.c_str() + 3) : 90;
}

uint32_t most_shared_bytes() {
  const int sm = chip();
  if (sm < 80) return (sm < 70 ? 48 : sm == 75 ? 64 : 96) << 10;
  return (sm == 80 || sm == 87 ? 163 : sm >= 90 && sm < 120 ? 227 : 99) << 10;
}

extern "C" STANDIN_SHARED Control* standin_control() { return &machine(); }

STANDIN_ENTRY cuInit(unsigned flags) {
  return run_entry(__func__, [&] {
    if (flags != 0) refuse(kInvalidValue, "the flags must be 0");
    machine().initialize();
  });
}

STANDIN_ENTRY cuDriverGetVersion(int* version) {
  return run_entry(__func__, [&] { out(version) = machine().config.driver_version; });
}

STANDIN_ENTRY cuGetErrorName(int code, const char** text) {
  return describe_error(code, text, true);
}

STANDIN_ENTRY cuGetErrorString(int code, const char** text) {
  return describe_error(code, text, false);
}

STANDIN_ENTRY cuGetProcAddress(const char* name, void** address, int version, uint64_t flags) {
  return get_address(name, address, version, flags, nullptr);
}

STANDIN_ENTRY cuGetProcAddress_v2(const char* name, void** address, int version, uint64_t flags,
                                  int* status) {
  return get_address(name, address, version, flags, status);
}

STANDIN_ENTRY cuDeviceGetCount(int* count) {
  return entry(__func__, [&] { out(count) = machine().config.devices; });
}

STANDIN_ENTRY cuDeviceGet(int* device, int ordinal) {
  return entry(__func__, [&] {
    machine().check_device(ordinal);
    out(device) = ordinal;
  });
}

STANDIN_ENTRY cuDeviceGetName(char* name, int size, int device) {
  return entry(__func__, [&] {
    machine().check_device(device);
    if (name == nullptr || size <= 0) refuse(kInvalidValue, "there is no room for the name");
    std::snprintf(name, size, "Stand-in sm_%d", chip());
  });
}

STANDIN_ENTRY cuDeviceGetAttribute(int* value, int number, int device) {
  return entry(__func__, [&] {
    machine().check_device(device);
    out(value) = attribute(number);
  });
}

STANDIN_ENTRY cuDeviceTotalMem_v2(size_t* bytes, int device) {
  return entry(__func__, [&] {
    machine().check_device(device);
    out(bytes) = machine().config.memory;
  });
}

STANDIN_ENTRY cuDevicePrimaryCtxRetain(Handle* handle, int device) {
  return entry(__func__, [&] {
    machine().check_device(device);
    Context& context = driver().contexts[device];
    out(handle) = &context;
    if (context.retained == 0) {
      context = {.device = device,
                 .legacy = std::make_shared<Queue>(device, Stream::Kind::kLegacy)};
    }
    ++context.retained;
  });
}

STANDIN_ENTRY cuDevicePrimaryCtxRelease_v2(int device) {
  return entry(__func__, [&] {
    machine().check_device(device);
    Context& context = find_context(&driver().contexts[device]);
    if (--context.retained == 0) reset(context);
  });
}

STANDIN_ENTRY cuCtxPushCurrent_v2(Handle context) {
  return entry(__func__, [&] { push(context); });
}

STANDIN_ENTRY cuCtxPopCurrent_v2(Handle* context) {
  return entry(__func__, [&] {
    if (context_depth == 0) refuse(kInvalidContext, "the thread has no current context");
    --context_depth;
    if (context != nullptr) *context = context_stack[context_depth];
  });
}

STANDIN_ENTRY cuCtxSetCurrent(Handle context) {
  return entry(__func__, [&] {
    if (context != nullptr) find_context(context);
    if (context_depth > 0) --context_depth;
    if (context != nullptr) push(context);
  });
}

STANDIN_ENTRY cuCtxGetCurrent(Handle* context) {
  return entry(__func__, [&] {
    out(context) = context_depth > 0 ? context_stack[context_depth - 1] : nullptr;
  });
}

STANDIN_ENTRY cuCtxGetDevice(int* device) {
  return entry(__func__, [&] { out(device) = current().device; });
}

STANDIN_ENTRY cuCtxSynchronize() { return entry(__func__, synchronize_context); }

STANDIN_ENTRY cuMemGetInfo_v2(size_t* free, size_t* total) {
  return entry(__func__, [&] {
    const uint64_t used = machine().memory.allocated(current().device);
    out(total) = machine().config.memory;
    out(free) = *total - std::min<uint64_t>(used, *total);
  });
}

STANDIN_ENTRY cuMemAlloc_v2(Address* address, size_t bytes) {
  return entry(__func__, [&] {
    const int device = current().device;
    check_unsafe_call();
    Address& result = out(address);
    result = machine().memory.allocate(device, bytes, machine().config.memory);
  });
}

STANDIN_ENTRY cuMemFree_v2(Address address) {
  return entry(__func__, [&] { release(address, false); });
}

STANDIN_ENTRY cuMemHostAlloc(void** address, size_t bytes, unsigned flags) {
  return entry(__func__, [&] {
    const int device = current().device;
    if (flags > 7) refuse(kInvalidValue, "unknown flags");
    check_unsafe_call();
    void*& result = out(address);
    result = machine().memory.allocate_pinned(device, bytes);
  });
}

STANDIN_ENTRY cuMemFreeHost(void* address) {
  return entry(__func__, [&] { release(number(address), true); });
}

STANDIN_ENTRY cuMemcpyHtoDAsync_v2(Address to, const void* from, size_t bytes, Handle stream) {
  return entry(__func__, [&] { copy(Direction::kToDevice, to, number(from), bytes, stream); });
}

STANDIN_ENTRY cuMemcpyDtoHAsync_v2(void* to, Address from, size_t bytes, Handle stream) {
  return entry(__func__, [&] { copy(Direction::kToHost, number(to), from, bytes, stream); });
}

STANDIN_ENTRY cuMemcpyDtoDAsync_v2(Address to, Address from, size_t bytes, Handle stream) {
  return entry(__func__, [&] { copy(Direction::kOnDevice, to, from, bytes, stream); });
}

/// From pageable memory it returns once the bytes are staged, before they reach the device.
STANDIN_ENTRY cuMemcpyHtoD_v2(Address to, const void* from, size_t bytes) {
  return entry(__func__, [&] {
    copy(Direction::kToDevice, to, number(from), bytes, nullptr);
    if (machine().memory.find(number(from)) != nullptr) await_legacy_stream();
  });
}

STANDIN_ENTRY cuMemcpyDtoH_v2(void* to, Address from, size_t bytes) {
  return entry(__func__, [&] {
    copy(Direction::kToHost, number(to), from, bytes, nullptr);
    await_legacy_stream();
  });
}

STANDIN_ENTRY cuMemsetD8Async(Address to, unsigned char value, size_t count, Handle stream) {
  return entry(__func__, [&] { fill(to, value, 1, count, stream); });
}

STANDIN_ENTRY cuMemsetD32Async(Address to, unsigned value, size_t count, Handle stream) {
  return entry(__func__, [&] { fill(to, value, 4, count, stream); });
}

}  // namespace standin::cuda
