#include "standins/hip/launch.hpp"

#include <algorithm>
#include <cstring>

#include "standins/hip/codes.hpp"
#include "standins/hip/executor/decode.hpp"
#include "standins/hip/source.hpp"

namespace standin::amd {
namespace {

void check_geometry(const Function& function, const Geometry& geometry) {
  constexpr std::array<uint64_t, 3> kMostBlocks = {INT32_MAX, 1 << 16, 1 << 16};
  uint64_t threads = 1;
  for (int axis = 0; axis < 3; ++axis) {
    const uint64_t blocks = geometry.grid[axis], size = geometry.block[axis];
    if (blocks == 0 || size == 0) refuse(kInvalidValue, "a dimension is 0");
    if (blocks > kMostBlocks[axis]) refuse(kInvalidValue, "{} blocks are too many", blocks);
    if (blocks * size > UINT32_MAX) {
      refuse(kInvalidConfiguration, "{} blocks of {} threads reach 2^32", blocks, size);
    }
    threads *= size;
    if (threads > kMostThreads) refuse(kInvalidValue, "a block has over {} threads", kMostThreads);
  }
  if (threads > function.kernel.most_threads || threads < function.program.least_threads) {
    refuse(kLaunchFailed, "a block of {} threads is outside the launch bounds, {} to {}", threads,
           function.program.least_threads, function.kernel.most_threads);
  }
  if (const uint64_t bytes = function.kernel.static_shared_bytes + geometry.shared_bytes;
      bytes > kMostSharedBytes) {
    refuse(kInvalidValue, "{} bytes of shared memory are too many", bytes);
  }
}

const std::byte* buffer_in(void** extra, const KernelInfo& kernel) {
  const auto marker = [&](int i) { return reinterpret_cast<uintptr_t>(extra[i]); };
  if (marker(0) != 1 || extra[1] == nullptr || marker(2) != 2 || extra[3] == nullptr ||
      marker(4) != 3) {
    refuse(kInvalidValue, "extra must be {{1, buffer, 2, &size, 3}}");
  }
  // HIP reads what the metadata says, whatever size it is given.
  if (const size_t size = *static_cast<size_t*>(extra[3]); size < kernel.argument_bytes()) {
    refuse(kInvalidValue, "the buffer has {} bytes, and the arguments take {}", size,
           kernel.argument_bytes());
  }
  return static_cast<const std::byte*>(extra[1]);
}

std::vector<std::byte> copy_arguments(const KernelInfo& kernel, void** parameters, void** extra) {
  constexpr int kFirstWithParameters = 50'600'000;
  if (parameters != nullptr && extra != nullptr) {
    refuse(kInvalidValue, "both kernelParams and extra are given");
  }
  if (parameters != nullptr &&
      Runtime::get().machine.config.driver_version < kFirstWithParameters) {
    refuse(kInvalidValue, "this release promises nothing of kernelParams; use extra");
  }
  const std::byte* buffer = extra != nullptr ? buffer_in(extra, kernel) : nullptr;
  std::vector<std::byte> segment(kernel.argument_bytes(), std::byte{kPoison});
  for (size_t i = 0; i < kernel.arguments.size(); ++i) {
    const auto [offset, bytes] = kernel.arguments[i];
    const void* value = parameters != nullptr ? parameters[i] : nullptr;
    if (buffer != nullptr) value = buffer + offset;
    if (value == nullptr) refuse(kInvalidValue, "argument {} is missing", i);
    std::memcpy(&segment[offset], value, bytes);
  }
  return segment;
}

}  // namespace

std::shared_ptr<Module> load_module(const void* image) {
  if (image == nullptr) refuse(kInvalidValue, "the image is null");
  const Runtime& runtime = Runtime::get();
  CodeObject object = read_code_object(image);
  const int newest = runtime.machine.config.driver_version >= kRocm63 ? 6 : 5;
  if (object.version < 4 || object.version > newest) {
    refuse(kInvalidImage, "the code object is of version {}, and this release loads 4 to {}",
           object.version, newest);
  }
  if (!object.runs_on(runtime.target_id())) {
    refuse(kNoBinaryForGpu, "code for {} cannot run on {}", object.target_id, runtime.target_id());
  }
  return std::make_shared<Module>(Module{Runtime::current_device(), std::move(object)});
}

std::shared_ptr<Function> load_function(const std::shared_ptr<Module>& module,
                                        const std::string& name) {
  const CodeObject& object = module->object;
  const auto kernel = std::ranges::find(object.kernels, name, &KernelInfo::name);
  if (kernel == object.kernels.end()) refuse(kNotFound, "the module has no kernel {}", name);
  const std::string bitcode =
      object.source.empty() ? object.bitcode : bitcode_of_source(object, *kernel);
  return std::make_shared<Function>(Function{module, *kernel, decode(bitcode, *kernel)});
}

void launch(const std::shared_ptr<Function>& function, const Geometry& geometry, Stream& stream,
            void** parameters, void** extra) {
  const int device = function->module->device;
  if (stream.device != device) {
    refuse(kInvalidDevice, "the function is of device {}, and the stream of device {}", device,
           stream.device);
  }
  check_geometry(*function, geometry);
  Machine& machine = Runtime::get().machine;
  machine.enqueue(stream, [&machine, function, geometry, device,
                           arguments = copy_arguments(function->kernel, parameters, extra)] {
    try {
      if (!function->module->is_loaded) refuse(kLaunchFailed, "its module was unloaded first");
      execute(machine, device, function->kernel, function->program, geometry, arguments);
    } catch (const Failure& failure) {
      refuse(failure.code, "{}: {}", function->kernel.name, failure.why);
    }
  });
}

}  // namespace standin::amd
