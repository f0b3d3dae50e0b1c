// HIP's entry points, after hip_runtime_api.h. Handles are plain pointers here, and errors ints.

#include <algorithm>
#include <cstring>

#include "standins/common/capture.hpp"
#include "standins/hip/codes.hpp"
#include "standins/hip/launch.hpp"
#include "standins/hip/release.hpp"

namespace standin::amd {
namespace {

constexpr unsigned kStreamNonBlocking = 1;
constexpr unsigned kEventBlockingSync = 1;
constexpr unsigned kEventDisableTiming = 2;
/// Portable, mapped, write-combined, NUMA, coherent and non-coherent.
constexpr unsigned kHostMallocFlags = 0xe0000007;
constexpr int kComputeUnits = 60;

/// It keeps no graph, only whether one would have been spoilt.
struct Capture {
  CaptureRule rule;
  bool is_invalid = false;
};

struct Objects {
  std::map<const Stream*, Capture> captures;
  Handles<void*, Event> events{"event"};
  Handles<void*, Module> modules{"module"};
  Handles<void*, Function> functions{"function"};
};

Runtime& runtime = Runtime::get();
Machine& machine = runtime.machine;
Objects& objects = *new Objects;
thread_local int last_error = 0;

int version() { return machine.config.driver_version; }
uint64_t number(const void* pointer) { return reinterpret_cast<uint64_t>(pointer); }

/// A call that needs no device.
template <class Body>
int plain_call(std::string_view name, Body body) {
  const int code = machine.call(name, body);
  if (code != 0 && code != kNotReady) last_error = code;
  return code;
}

/// Any call initialises HIP.
template <class Body>
int call(std::string_view name, Body body) {
  return plain_call(name, [&] {
    machine.initialize();
    body();
  });
}

/// The current device, which must be alive.
int device() {
  machine.check_alive(Runtime::current_device());
  return Runtime::current_device();
}

void check_flags(unsigned flags, unsigned known) {
  if ((flags & ~known) != 0) refuse(kInvalidValue, "unknown flags {:#x}", flags & ~known);
}

/// Refuses the call, and spoils the capture, if there is a capture that `forbids` it.
template <class Forbids>
void check_captures(int code, Forbids forbids) {
  for (auto& [stream, capture] : objects.captures) {
    if (!forbids(*stream, capture)) continue;
    capture.is_invalid = true;
    refuse(code, "it is illegal during a capture");
  }
}

void check_unsafe_call() {
  check_captures(kCaptureUnsupported,
                 [](const Stream&, const Capture& capture) { return capture.rule.bars_caller(); });
}

bool is_blocking_stream_captured() {
  return std::ranges::any_of(objects.captures, [](const auto& entry) {
    return entry.first->kind == Stream::Kind::kBlocking;
  });
}

/// The stand-in cannot add to a graph, so a stream that is being captured takes no work.
Stream& live_stream(void* handle) {
  Stream& stream = runtime.stream(handle);
  check_captures(kCaptureImplicit, [&](const Stream& captured, const Capture&) {
    return handle == nullptr && captured.kind == Stream::Kind::kBlocking;
  });
  check_captures(kCaptureUnsupported,
                 [&](const Stream& captured, const Capture&) { return &captured == &stream; });
  return stream;
}

void await(const Mark& mark) {
  check_unsafe_call();
  machine.synchronize(mark);
}

/// Waits for all the work of the block's device first.
void release(void* address, bool pinned) {
  check_unsafe_call();
  if (address == nullptr) return;
  if (const auto* block = machine.memory.find(number(address))) machine.synchronize(block->device);
  machine.memory.release(number(address), pinned);
}

void copy(Direction direction, const void* to, const void* from, size_t bytes, void* handle) {
  Stream& stream = live_stream(handle);
  machine.enqueue(stream, machine.copy(direction, number(to), number(from), bytes));
  // The header promises that a copy to pageable memory is synchronous.
  if (direction == Direction::kToHost && machine.memory.find(number(to)) == nullptr) {
    machine.synchronize(stream.end());
  }
}

void query(const Mark& mark) {
  check_unsafe_call();
  if (!machine.streams.poll(mark)) answer(kNotReady);
  if (mark.stream != nullptr) machine.check_alive(mark.stream->device);
}

/// Where hipDeviceProp_t has the fields that are filled in. `name` is at 0 in both layouts.
struct Layout {
  size_t bytes, memory, shared_memory, wave, most_threads, compute_units, target_id;
};

int properties(void* result, int ordinal, const Layout& at) {
  return call("hipGetDeviceProperties", [&] {
    char* bytes = &out(static_cast<char*>(result));
    machine.check_device(ordinal);
    const auto put = [&](size_t offset, auto value) {
      std::memcpy(bytes + offset, &value, sizeof value);
    };
    constexpr size_t kLongestText = 255;
    std::memset(bytes, 0, at.bytes);
    ("Stand-in " + machine.config.arch).copy(bytes, kLongestText);
    runtime.target_id().copy(bytes + at.target_id, kLongestText);
    put(at.memory, machine.config.memory);
    put(at.shared_memory, size_t{kMostSharedBytes});
    put(at.wave, runtime.wave());
    put(at.most_threads, kMostThreads);
    put(at.compute_units, kComputeUnits);
  });
}

}  // namespace

int properties_since_rocm6(void* result, int device) {
  return properties(result, device, {1472, 288, 296, 308, 320, 388, 1160});
}

#pragma GCC visibility push(default)
extern "C" {

Control* standin_control() { return &machine; }

// Errors

const char* hipGetErrorString(int code) {
  switch (code) {
      // clang-format off
    case 0:                     return "no error";
    case kInvalidValue:         return "invalid argument";
    case kOutOfMemory:          return "out of memory";
    case kNotInitialized:       return "initialization error";
    case kInvalidConfiguration: return "invalid configuration argument";
    case kNoDevice:             return "no ROCm-capable device is detected";
    case kInvalidDevice:        return "invalid device ordinal";
    case kInvalidImage:         return "device kernel image is invalid";
    case kNoBinaryForGpu:       return "no kernel image is available for execution on the device";
    case kInvalidHandle:        return "invalid resource handle";
    case kNotFound:             return "named symbol not found";
    case kNotReady:             return "device not ready";
    case kIllegalAddress:       return "an illegal memory access was encountered";
    case kLaunchFailed:         return "unspecified launch failure";
    default:                    return "unknown error";
      // clang-format on
  }
}

int hipGetLastError() {
  const int injected = machine.call(__func__, [] {});
  const int code = std::exchange(last_error, 0);
  return injected != 0 ? injected : code;
}

// Devices

int hipInit(unsigned flags) {
  return plain_call(__func__, [&] {
    if (machine.config.devices <= 0 && version() < kRocm6) answer(kInvalidDevice);
    machine.initialize();
    check_flags(flags, 0);
  });
}

int hipRuntimeGetVersion(int* result) {
  return plain_call(__func__, [&] { out(result) = version(); });
}

int hipGetDeviceCount(int* count) {
  return plain_call(__func__, [&] {
    out(count) = machine.config.devices;
    machine.initialize();
  });
}

int hipGetDevice(int* ordinal) {
  return call(__func__, [&] { out(ordinal) = Runtime::current_device(); });
}

int hipSetDevice(int ordinal) {
  return call(__func__, [&] {
    machine.check_device(ordinal);
    Runtime::current_device() = ordinal;
  });
}

/// The bare name keeps the layout of ROCm 5 in every release.
int hipGetDeviceProperties(void* result, int ordinal) {
  return properties(result, ordinal, {792, 256, 264, 276, 280, 336, 396});
}

int hipDeviceSynchronize() {
  return call(__func__, [&] {
    check_captures(kCaptureUnsupported, [](const Stream&, const Capture&) { return true; });
    machine.synchronize(device());
  });
}

// Memory

int hipMemGetInfo(size_t* free, size_t* total) {
  return call(__func__, [&] {
    out(total) = machine.config.memory;
    out(free) = *total - std::min(*total, machine.memory.allocated(device()));
  });
}

int hipMalloc(void** address, size_t bytes) {
  return call(__func__, [&] {
    out(address) = nullptr;
    check_unsafe_call();
    if (bytes == 0) return;
    *address =
        reinterpret_cast<void*>(machine.memory.allocate(device(), bytes, machine.config.memory));
  });
}

int hipHostMalloc(void** address, size_t bytes, unsigned flags) {
  return call(__func__, [&] {
    out(address) = nullptr;
    check_flags(flags, kHostMallocFlags);
    check_unsafe_call();
    if (bytes != 0) *address = machine.memory.allocate_pinned(device(), bytes);
  });
}

int hipFree(void* address) {
  return call(__func__, [&] { release(address, false); });
}

int hipHostFree(void* address) {
  return call(__func__, [&] { release(address, true); });
}

int hipMemcpyHtoDAsync(void* to, void* from, size_t bytes, void* stream) {
  return call(__func__, [&] { copy(Direction::kToDevice, to, from, bytes, stream); });
}

int hipMemcpyDtoHAsync(void* to, void* from, size_t bytes, void* stream) {
  return call(__func__, [&] { copy(Direction::kToHost, to, from, bytes, stream); });
}

int hipMemcpyDtoDAsync(void* to, void* from, size_t bytes, void* stream) {
  return call(__func__, [&] { copy(Direction::kOnDevice, to, from, bytes, stream); });
}

// Streams and events

int hipStreamCreateWithFlags(void** stream, unsigned flags) {
  return call(__func__, [&] {
    check_flags(flags, kStreamNonBlocking);
    const auto kind = flags == 0 ? Stream::Kind::kBlocking : Stream::Kind::kNonBlocking;
    out(stream) = runtime.streams.add(std::make_shared<Stream>(device(), kind));
  });
}

int hipStreamDestroy(void* stream) {
  return call(__func__, [&] { runtime.streams.remove(stream); });
}

int hipStreamSynchronize(void* handle) {
  return call(__func__, [&] {
    Stream& stream = live_stream(handle);
    // Queueing on the null stream makes it wait for the blocking streams.
    if (handle == nullptr) machine.streams.enqueue(stream, {});
    await(stream.end());
  });
}

int hipStreamQuery(void* stream) {
  return call(__func__, [&] { query(live_stream(stream).end()); });
}

int hipStreamWaitEvent(void* stream, void* event, unsigned flags) {
  return call(__func__, [&] {
    check_flags(flags, 0);
    machine.streams.wait(live_stream(stream), objects.events.at(event)->mark);
  });
}

int hipEventCreateWithFlags(void** event, unsigned flags) {
  return call(__func__, [&] {
    check_flags(flags, kEventBlockingSync | kEventDisableTiming);
    out(event) = objects.events.add(
        std::make_shared<Event>(Event{device(), (flags & kEventDisableTiming) == 0}));
  });
}

int hipEventDestroy(void* event) {
  return call(__func__, [&] { objects.events.remove(event); });
}

int hipEventRecord(void* event_handle, void* stream_handle) {
  return call(__func__, [&] {
    Event& event = *objects.events.at(event_handle);
    Stream& stream = live_stream(stream_handle);
    if (event.device != stream.device) {
      refuse(kInvalidHandle, "the event and the stream are of different devices");
    }
    machine.streams.record(stream, event);
  });
}

int hipEventSynchronize(void* event) {
  return call(__func__, [&] { await(objects.events.at(event)->mark); });
}

int hipEventQuery(void* event) {
  return call(__func__, [&] { query(objects.events.at(event)->mark); });
}

int hipEventElapsedTime(float* milliseconds, void* start, void* stop) {
  return call(__func__, [&] {
    const Event& first = *objects.events.at(start);
    const Event& second = *objects.events.at(stop);
    if (!first.timed || !second.timed || !first.time || !second.time) {
      refuse(kInvalidHandle, "an event has no timing or was never recorded");
    }
    query(first.mark);
    query(second.mark);
    out(milliseconds) = static_cast<float>(*second.time - *first.time);
  });
}

// Capture

int hipStreamBeginCapture(void* stream, int mode) {
  return call(__func__, [&] {
    if (stream == nullptr) refuse(kCaptureUnsupported, "the null stream cannot be captured");
    objects.captures.emplace(&live_stream(stream), Capture{CaptureRule(mode)});
  });
}

int hipStreamEndCapture(void* stream, void** graph) {
  return call(__func__, [&] {
    out(graph) = nullptr;
    const auto ended = objects.captures.extract(&runtime.stream(stream));
    if (ended.empty()) refuse(kInvalidValue, "the stream is not being captured");
    if (ended.mapped().is_invalid) answer(kCaptureInvalidated);
  });
}

int hipStreamIsCapturing(void* stream, int* status) {
  return call(__func__, [&] {
    if (stream == nullptr && is_blocking_stream_captured()) answer(kCaptureImplicit);
    const auto found = objects.captures.find(&runtime.stream(stream));
    out(status) = found == objects.captures.end() ? 0 : found->second.is_invalid ? 2 : 1;
  });
}

int hipThreadExchangeStreamCaptureMode(int* mode) {
  return call(__func__, [&] { CaptureRule::exchange(mode); });
}

// Modules

int hipModuleLoadData(void** module, const void* image) {
  return call(__func__, [&] {
    device();
    out(module) = objects.modules.add(load_module(image));
  });
}

int hipModuleGetFunction(void** function, void* handle, const char* name) {
  return call(__func__, [&] {
    if (name == nullptr) refuse(kInvalidValue, "the name is null");
    const std::shared_ptr<Module>& module = objects.modules.at(handle);
    void*& known = module->functions[name];
    if (known == nullptr) known = objects.functions.add(load_function(module, name));
    out(function) = known;
  });
}

int hipModuleUnload(void* handle) {
  return call(__func__, [&] {
    objects.modules.remove(handle)->is_loaded = false;
    objects.functions.remove_if([](const Function& each) { return !each.module->is_loaded; });
  });
}

int hipModuleLaunchKernel(void* function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                          unsigned block_x, unsigned block_y, unsigned block_z,
                          unsigned shared_bytes, void* stream, void** parameters, void** extra) {
  return call(__func__, [&] {
    launch(objects.functions.at(function),
           {{grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes},
           live_stream(stream), parameters, extra);
  });
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace standin::amd
